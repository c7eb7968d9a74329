//! What needs no token: the probes, and the API's description. None of it waits for the store.

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use serde_json::json;
use weir_schemas::Error;

use crate::app::Shared;
use crate::problem::Reply;

pub const DESCRIPTION: &str = include_str!("../../openapi.json");

pub async fn health() -> impl IntoResponse {
    Json(json!({"status": "ok"}))
}

pub async fn readiness(State(app): Shared) -> Reply {
    let obstacle = match &app.run {
        Some(run) if run.stopping_for().is_some() => "weir is stopping",
        _ if app.is_starting() => "weir is starting",
        _ if !app.is_store_up() => "the store is away",
        _ => return Ok(Json(json!({"status": "ready", "role": app.role().name()}))),
    };
    Err(Error::unavailable(obstacle).into())
}

pub async fn description() -> impl IntoResponse {
    ([(CONTENT_TYPE, "application/json")], DESCRIPTION)
}
