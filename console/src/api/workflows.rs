//! Workflow versions and drafts. A draft has no folder, so it can name no file; and workflows never read the environment.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_executor::Workflow;
use weir_runtime::registry::{Listed, Registry};
use weir_runtime::rehearsal;
use weir_schemas::config::Config;
use weir_schemas::window::{Standing, VersionId};
use weir_schemas::{Error, Result};

use crate::app::{Pool, Shared};
use crate::problem::{Problem, Reply, parse};

/// Stands for the file's name in errors.
pub const DRAFT: &str = "draft";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Draft {
    source: String,
    shadow: Option<bool>,
}

impl Draft {
    /// From JSON, or from the bare YAML if the request says that it is.
    fn read(headers: &HeaderMap, body: &[u8]) -> Reply<Self> {
        if !headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).is_some_and(|it| it.contains("yaml")) {
            return parse(body);
        }
        let source = str::from_utf8(body).map_err(|cause| Error::usage("the body is not UTF-8").detail(cause))?;
        Ok(Self { source: source.into(), shadow: None })
    }

    fn compile(&self, config: &Config) -> Result<Workflow> {
        let workflow = compile(&self.source, config)?;
        let Some(shadow) = self.shadow.filter(|shadow| *shadow != workflow.is_shadow()) else { return Ok(workflow) };
        let mut content = workflow.content().clone();
        content["shadow"] = shadow.into();
        Workflow::stored(workflow.id(), &content, &self.source, config)
    }
}

pub fn compile(source: &str, config: &Config) -> Result<Workflow> {
    Workflow::parse(DRAFT, source, None, config)
}

pub fn unprocessable(error: Error) -> Problem {
    Problem::with(StatusCode::UNPROCESSABLE_ENTITY)(error)
}

fn conflict(error: Error) -> Problem {
    Problem::with(StatusCode::CONFLICT)(error)
}

pub fn not_found(error: Error) -> Problem {
    Problem::with(StatusCode::NOT_FOUND)(Error { hint: Some("GET /api/v1/workflows lists them".into()), ..error })
}

/// One workflow, from all its versions.
fn describe(versions: &[Listed]) -> Value {
    let in_role = |standing| versions.iter().find(|listed| listed.standing == standing).map(|listed| &listed.version);
    let shown = in_role(Standing::Active).or(versions.last().map(|listed| &listed.version));
    let [active, shadow] = [Standing::Active, Standing::Shadow].map(|role| in_role(role).map(|it| it.id.version));
    json!({"id": shown.map(|it| it.id.workflow), "name": shown.map(|it| &it.name), "active": active, "shadow": shadow,
        "versions": versions.iter().map(Listed::to_json).collect::<Value>()})
}

fn id_of(registry: &Registry, which: &str) -> Reply<u64> {
    // `ID:VERSION` would seem to choose a version, where a whole workflow is meant.
    if which.parse::<VersionId>().is_ok() {
        return Err(not_found(Error::usage(format!("{which} is a version; give the workflow's id or name"))));
    }
    Ok(registry.show(which).map_err(not_found)?.0.version.id.workflow)
}

fn current(registry: &Registry, id: u64) -> Reply {
    let mut versions = registry.list()?;
    versions.retain(|listed| listed.version.id.workflow == id);
    Ok(Json(describe(&versions)))
}

pub async fn list(State(app): Shared) -> Reply {
    let versions = app.work(Pool::Calls, |app| Ok(app.registry()?.list()?)).await?;
    let workflows = versions.chunk_by(|a, b| a.version.id.workflow == b.version.id.workflow);
    Ok(Json(json!({"items": workflows.map(describe).collect::<Value>()})))
}

pub async fn one(State(app): Shared, Path(which): Path<String>) -> Reply {
    let found = app.work(Pool::Calls, move |app| {
        let registry = app.registry()?;
        current(&registry, id_of(&registry, &which)?)
    });
    found.await
}

pub async fn version(State(app): Shared, Path((which, version)): Path<(String, u32)>) -> Reply {
    let found = app.work(Pool::Calls, move |app| {
        let registry = app.registry()?;
        let id = VersionId { workflow: id_of(&registry, &which)?, version };
        registry.show(&id.to_string()).map_err(not_found)
    });
    let (listed, document) = found.await?;
    let mut shown = listed.to_json();
    (shown["source"], shown["content"]) = (document.source.into(), document.content);
    Ok(Json(shown))
}

pub async fn check(State(app): Shared, headers: HeaderMap, body: Bytes) -> Reply {
    let checked = app.work(Pool::Compiling, move |app| {
        Ok(match Draft::read(&headers, &body)?.compile(&app.config) {
            Ok(workflow) => json!({"ok": true, "errors": [], "warnings": workflow.warnings(), "workflow": {
                "id": workflow.id().workflow, "name": workflow.name(), "subject": workflow.subject().to_string(),
                "tests": workflow.tests().len()}}),
            Err(error) => json!({"ok": false, "errors": [located(&error)], "warnings": [], "workflow": null}),
        })
    });
    checked.await.map(Json)
}

/// Takes apart `draft:LINE: message`.
fn located(error: &Error) -> Value {
    let parts = error.message.strip_prefix(DRAFT).and_then(|rest| rest.strip_prefix(':')?.split_once(": "));
    let parts = parts.and_then(|(line, message)| Some((Some(line.parse::<usize>().ok()?), message)));
    let (line, message) = parts.unwrap_or((None, &error.message));
    json!({"line": line, "message": message, "hint": error.hint})
}

pub async fn test(State(app): Shared, headers: HeaderMap, body: Bytes) -> Reply {
    let outcomes = app.work(Pool::Compiling, move |app| {
        let workflow = compile(&Draft::read(&headers, &body)?.source, &app.config);
        workflow.and_then(|workflow| rehearsal::run(&workflow, &app.config)).map_err(unprocessable)
    });
    let outcomes = outcomes.await?;
    let tests = outcomes.iter().map(|it| json!({"name": it.test, "passed": it.passed, "problems": it.problems()}));
    Ok(Json(json!({"passed": outcomes.iter().all(|it| it.passed), "tests": tests.collect::<Value>()})))
}

pub async fn publish(State(app): Shared, headers: HeaderMap, body: Bytes) -> Reply<(StatusCode, Json<Value>)> {
    let workflow =
        app.work(Pool::Compiling, move |app| Draft::read(&headers, &body)?.compile(&app.config).map_err(unprocessable));
    let workflow = workflow.await?;
    let published = app.work(Pool::Calls, move |app| {
        let published = app.registry()?.publish(&workflow).map_err(conflict)?;
        if published.is_new {
            tracing::info!("published workflow {} through the API", published.id);
        }
        app.follow_change();
        Ok(published)
    });
    let published = published.await?;
    let answer = json!({"id": published.id.workflow, "version": published.id.version,
        "state": published.standing.name(), "new": published.is_new});
    Ok((if published.is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(answer)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Activation {
    version: u32,
}

pub async fn activate(State(app): Shared, Path(which): Path<String>, body: Bytes) -> Reply {
    let activated = app.work(Pool::Calls, move |app| {
        let (Activation { version }, registry) = (parse(&body)?, app.registry()?);
        let id = VersionId { workflow: id_of(&registry, &which)?, version };
        registry.show(&id.to_string()).map_err(not_found)?;
        registry.activate(id).map_err(conflict)?;
        tracing::info!("activated workflow {id} through the API");
        app.follow_change();
        current(&registry, id.workflow)
    });
    activated.await
}

pub async fn disable(State(app): Shared, Path(which): Path<String>) -> Reply {
    let disabled = app.work(Pool::Calls, move |app| {
        let registry = app.registry()?;
        let id = id_of(&registry, &which)?;
        registry.disable(id)?;
        tracing::info!("disabled workflow {id} through the API");
        app.follow_change();
        current(&registry, id)
    });
    disabled.await
}
