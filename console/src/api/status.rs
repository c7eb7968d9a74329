//! Where the pipeline stands, and why an alert fired: what `weir status` and `weir explain` say.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use weir_runtime::explain::{self, Explanation};
use weir_runtime::status::Status;
use weir_schemas::zone::now;

use crate::app::{Pool, Shared};
use crate::problem::{Problem, Reply};

const MOST_EVENTS: usize = 200;

pub async fn status(State(app): Shared) -> Reply {
    let status = app.work(Pool::Calls, |app| Ok(Status::read(&app.config, &*app.store()?)?)).await?;
    let mut shown = json!(status);
    for (place, aggregation) in app.config.aggregations.iter().enumerate() {
        let (shown, grid) = (&mut shown["aggregations"][place], app.config.grid(aggregation));
        (shown["size"], shown["slide"]) = (grid.size().into(), grid.slide().into());
        shown["key"] = aggregation.key.iter().map(ToString::to_string).collect();
        shown["measures"] = aggregation.measures.iter().map(|(name, _)| name.as_str()).collect();
        let oldest = status.aggregations[place].oldest_open.as_ref();
        shown["oldestOpen"] = json!(oldest.map(|window| {
            json!({"start": window.window_start, "end": window.window_end, "heldBy": window.held_by, "why": window.why})
        }));
    }
    shown["now"] = now().into();
    shown["version"] = env!("CARGO_PKG_VERSION").into();
    shown["timezone"] = json!(app.config.timezone);
    shown["role"] = app.role().name().into();
    shown["live"] = json!(app.run.as_ref().map(|run| run.counts()));
    Ok(Json(shown))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explained {
    alert: Map<String, Value>,
    trace: Value,
    source: String,
    events: Vec<Box<RawValue>>,
    more_events: bool,
}

pub async fn explain(State(app): Shared, Path(id): Path<String>) -> Reply<Json<Explained>> {
    let found = app.work(Pool::Scans, move |app| {
        let unknown = || Problem::new(StatusCode::NOT_FOUND, format!("there is no alert {id}"));
        explain::explain(&app.config, &app.store()?, &id, MOST_EVENTS)?.ok_or_else(unknown)
    });
    let Explanation { mut alert, workflow_source, events, more_events } = found.await?;
    let trace = alert["trace"].clone();
    // As in the list of alerts, where these are the table's text.
    for column in ["outputs", "trace"] {
        alert[column] = alert[column].to_string().into();
    }
    Ok(Json(Explained { alert, trace, source: workflow_source, events, more_events }))
}
