//! The probes. They need no token, and neither waits for the store.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use serde_json::json;
use tokio::time::{sleep, timeout};
use weir_schemas::Error;
use weir_schemas::table::Tables;

use crate::app::{App, Shared};
use crate::problem::Reply;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// A table that takes longer over one small read is away.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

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

/// Keeps asking HBase for a row of ODS. That table can be offline while the others answer, and while no event comes.
pub async fn follow_ods(app: Arc<App>) {
    if app.config.store.hbase.is_none() {
        return;
    }
    app.wait_for_start().await;
    let table = Tables::of(&app.config).events;
    loop {
        let (asker, table) = (app.clone(), table.clone());
        let mut probe = tokio::task::spawn_blocking(move || asker.store()?.get(&table, &["probe".into()]));
        let probed = timeout(PROBE_TIMEOUT, &mut probe).await;
        app.is_ods_up.store(matches!(probed, Ok(Ok(Ok(_)))), Ordering::Relaxed);
        if probed.is_err() {
            let _ = probe.await;
        }
        sleep(PROBE_INTERVAL).await;
    }
}
