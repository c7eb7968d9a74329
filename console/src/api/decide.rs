//! Decisions, in weir's own form and in that of Rengine's Java client.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, timeout_at};
use weir_executor::{Workflow, Workflows};
use weir_runtime::decide::{Answer, Key, Question, Source};
use weir_schemas::config::Scope;
use weir_schemas::zone::now;
use weir_schemas::{Error, Millis};

use crate::app::{App, Pool, Shared};
use crate::guard::bearer;
use crate::problem::{Problem, Reply, parse};

const MOST_SCENES: usize = 100;
const LONGEST_TIMEOUT_MILLIS: i64 = 30_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    key: Value,
    args: Option<Map<String, Value>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decided {
    result: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    outputs: Map<String, Value>,
    trace: Value,
    version: String,
    as_of: Millis,
    source: Source,
}

pub async fn decide(State(app): Shared, Path(workflow): Path<String>, body: Bytes) -> Reply<Json<Decided>> {
    let Asked { key, args } = parse(&body)?;
    let Answer { decision, version, as_of, source } = ask(&app, &workflow, &key_of(&key)?, args).await?;
    Ok(Json(Decided {
        result: decision.result.as_ref().ok().copied(),
        error: decision.result.err(),
        outputs: decision.outputs,
        trace: decision.trace,
        version: version.to_string(),
        as_of,
        source,
    }))
}

async fn ask(app: &Arc<App>, which: &str, key: &Key, args: Option<Map<String, Value>>) -> Reply<Answer> {
    let workflows = app.workflows().await?;
    let args = args.map_or(Value::Null, Value::Object);
    let question = Question::new(&app.config, &workflows, active(&workflows, which)?, key, args);
    let question = question.map_err(Problem::with(StatusCode::UNPROCESSABLE_ENTITY))?;
    match app.run.as_ref().and_then(|run| question.answer_at_once(run)) {
        Some(answer) => Ok(answer),
        None => {
            app.work(Pool::Calls, move |app| Ok(question.answer(&app.config, app.run.as_deref(), &*app.store()?)?))
                .await
        }
    }
}

/// By id, or else by name.
fn active<'a>(workflows: &'a Workflows, which: &str) -> Reply<&'a Arc<Workflow>> {
    let id = which.parse::<u64>().ok();
    if let Some(workflow) = workflows.active().find(|workflow| Some(workflow.id().workflow) == id) {
        return Ok(workflow);
    }
    let mut named = workflows.active().filter(|workflow| workflow.name() == which);
    match (named.next(), named.next()) {
        (Some(workflow), None) => Ok(workflow),
        (Some(_), Some(_)) => {
            Err(Problem::new(StatusCode::CONFLICT, format!("several workflows are named {which}")).hint("give its id"))
        }
        (None, _) => Err(Problem::new(StatusCode::NOT_FOUND, format!("no workflow {which} is active"))
            .hint("GET /api/v1/workflows lists them")),
    }
}

fn key_of(key: &Value) -> Reply<Key> {
    let text = |part: &Value| match part {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(Error::usage("`key` must be text or a number, or a list of those")),
    };
    Ok(match key {
        Value::Array(parts) => Key::Parts(parts.iter().map(text).collect::<Result<_, _>>()?),
        whole => Key::Joined(text(whole)?),
    })
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    client_secret: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Execution {
    request_id: Option<String>,
    scenes_codes: Vec<String>,
    timeout: Option<i64>,
    args: Option<Map<String, Value>>,
}

pub async fn execute(State(app): Shared, headers: HeaderMap, body: Bytes) -> Reply {
    // Parsed apart, so that no error quotes the secret, and so that a stranger is told nothing of the rest.
    let credentials = parse::<Credentials>(&body);
    let secret = credentials.as_ref().ok().and_then(|it| it.client_secret.as_deref()).filter(|it| !it.is_empty());
    app.tokens.check(bearer(&headers).or(secret), Scope::Decide)?;
    let Execution { request_id, scenes_codes, timeout, args } = parse(&body)?;
    if !(1..=MOST_SCENES).contains(&scenes_codes.len()) {
        Err(Error::usage(format!("`scenesCodes` must name 1 to {MOST_SCENES} workflows")))?;
    }
    let timeout =
        timeout.filter(|millis| (1..LONGEST_TIMEOUT_MILLIS).contains(millis)).unwrap_or(LONGEST_TIMEOUT_MILLIS);
    let deadline = Instant::now() + Duration::from_millis(timeout.unsigned_abs());
    let mut results = Vec::new();
    for code in &scenes_codes {
        let outcome = timeout_at(deadline, scene(&app, code, args.as_ref())).await;
        results.push(match outcome.unwrap_or_else(|_| Err(format!("no answer within {timeout} ms"))) {
            Ok(values) => json!({"scenesCode": code, "success": true, "valueMap": values, "reason": null}),
            Err(reason) => json!({"scenesCode": code, "success": false, "valueMap": {}, "reason": reason}),
        });
    }
    let succeeded = results.iter().filter(|result| result["success"] == true).count();
    let status = match succeeded {
        0 => "FAILED",
        all if all == results.len() => "SUCCESS",
        _ => "PART_SUCCESS",
    };
    let description = format!("{succeeded} of {} workflows ran without an error", results.len());
    Ok(Json(json!({
        "code": 200, "status": status, "requestId": request_id, "timestamp": now(), "message": description,
        "data": {"requestId": request_id, "description": description, "results": results},
    })))
}

/// The `valueMap`, or why there is none.
async fn scene(app: &Arc<App>, code: &str, args: Option<&Map<String, Value>>) -> Result<Map<String, Value>, String> {
    let reason = |problem: Problem| problem.message().to_owned();
    let key = key_of(args.and_then(|args| args.get("key")).ok_or("`args.key` is missing")?).map_err(reason)?;
    let mut decision = ask(app, code, &key, args.cloned()).await.map_err(reason)?.decision;
    decision.outputs.insert("result".into(), decision.result?.into());
    Ok(decision.outputs)
}
