//! Backtracks as jobs. They only compare: nothing is written or sent. Jobs live in this process, and are bounded in
//! number and in size.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_executor::{Workflow, Workflows};
use weir_runtime::backtrack::{self, Change, Control, Difference, Request, Summary};
use weir_schemas::window::split_series;
use weir_schemas::zone::now;
use weir_schemas::{Error, Millis, Result, rowkey};

use super::lookups::period;
use super::workflows::{DRAFT, compile, not_found, unprocessable};
use crate::app::{App, Pool, Shared};
use crate::problem::{Problem, Reply, parse};

const MOST_RUNNING: usize = 2;
const MOST_KEPT: usize = 20;
/// Of rows, and again of alerts.
const MOST_DIFFERENCES: usize = 1000;

/// Newest first.
#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Arc<Job>>>);

struct Job {
    id: u64,
    request: Request,
    started_at: Millis,
    control: Control,
    findings: Mutex<Findings>,
}

#[derive(Default)]
struct Findings {
    rows: Vec<Difference>,
    alerts: Vec<Difference>,
    truncated: bool,
    end: Option<End>,
}

struct End {
    at: Millis,
    /// `None` if it was cancelled.
    outcome: Option<Result<Summary>>,
}

impl Jobs {
    fn add(&self, request: Request) -> Reply<Arc<Job>> {
        let mut jobs = self.0.lock();
        if jobs.iter().filter(|job| job.is_running()).count() >= MOST_RUNNING {
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("{MOST_RUNNING} backtracks are running"))
                .hint("wait for one to end, or cancel it"));
        }
        let id = jobs.front().map_or(1, |newest| newest.id + 1);
        if let Some(oldest) = jobs.iter().rposition(|job| !job.is_running()).filter(|_| jobs.len() >= MOST_KEPT) {
            jobs.remove(oldest);
        }
        let job =
            Arc::new(Job { id, request, started_at: now(), control: Control::default(), findings: Mutex::default() });
        jobs.push_front(job.clone());
        Ok(job)
    }

    fn find(&self, id: u64) -> Reply<Arc<Job>> {
        self.0.lock().iter().find(|job| job.id == id).cloned().ok_or_else(|| {
            Problem::new(StatusCode::NOT_FOUND, format!("there is no backtrack {id}"))
                .hint(format!("a process keeps its last {MOST_KEPT}, until it ends"))
        })
    }
}

impl Job {
    fn is_running(&self) -> bool {
        self.findings.lock().end.is_none()
    }

    fn run(&self, app: &App, workflows: &Arc<Workflows>) {
        let mut note = |difference| {
            let Findings { rows, alerts, truncated, .. } = &mut *self.findings.lock();
            let kept = if matches!(difference, Difference::Row(_)) { rows } else { alerts };
            *truncated |= kept.len() == MOST_DIFFERENCES;
            kept.extend((kept.len() < MOST_DIFFERENCES).then_some(difference));
            Ok(())
        };
        let compare =
            || backtrack::compare(&app.config, &*app.store()?, workflows, &self.request, &self.control, &mut note);
        let outcome = catch_unwind(AssertUnwindSafe(compare)).unwrap_or_else(|_| Err(Error::failure("weir hit a bug")));
        let outcome = (outcome.is_ok() || !self.control.is_cancelled()).then_some(outcome);
        self.findings.lock().end = Some(End { at: now(), outcome });
    }

    fn to_json(&self, with_differences: bool) -> Value {
        let findings = self.findings.lock();
        let (state, summary, error) = match findings.end.as_ref().map(|end| &end.outcome) {
            None => ("running", None, None),
            Some(None) => ("cancelled", None, None),
            Some(Some(Ok(summary))) => ("done", Some(summary), None),
            Some(Some(Err(error))) => ("failed", None, Some(Problem::from(error.clone()).to_json())),
        };
        let workflow = self.request.workflow.as_ref().map(|workflow| match workflow.id() {
            id if workflow.origin() == DRAFT => format!("{}:draft", id.workflow),
            id => id.to_string(),
        });
        let bound = |time: Millis| (time != Millis::MIN && time != Millis::MAX).then_some(time);
        let mut shown = json!({
            "id": self.id, "state": state, "workflow": workflow,
            "from": bound(self.request.period.start), "to": bound(self.request.period.end),
            "startedAt": self.started_at, "endedAt": findings.end.as_ref().map(|end| end.at),
            "progress": if summary.is_some() { 1.0 } else { self.control.share() },
            "summary": summary, "notes": summary.map_or(&[][..], |summary| &summary.notes),
            "truncated": findings.truncated, "error": error,
        });
        if with_differences {
            shown["differences"] = findings.alerts.iter().chain(&findings.rows).map(describe).collect();
        }
        shown
    }
}

fn describe(difference: &Difference) -> Value {
    match difference {
        Difference::Row(row) => {
            let (key, event_type) = split_series(row.row.split_once(':').unwrap_or_default().1);
            json!({"kind": "row_changed", "key": rowkey::decode(key), "type": rowkey::decode(event_type),
                "windowStart": row.window_start, "late": row.late, "aggregation": row.aggregation, "columns": row.columns})
        }
        Difference::Alert(alert) => {
            let kind = if alert.change == Change::Removed { "alert_removed" } else { "alert_added" };
            json!({"kind": kind, "key": alert.principals, "type": alert.event_type, "windowStart": alert.window_start,
                "late": alert.late, "alertId": alert.alert_id, "message": alert.message})
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Asked {
    source: Option<String>,
    workflow: Option<String>,
    from: Option<Value>,
    to: Option<Value>,
}

impl Asked {
    /// Blocks. Reads the workflows anew, so that a version just published elsewhere is known.
    fn resolve(self, app: &App) -> Reply<(Request, Arc<Workflows>)> {
        let text = |time: Value| if let Value::String(text) = time { text } else { time.to_string() };
        let period = period(&app.config, self.from.map(text).as_deref(), self.to.map(text).as_deref())?;
        let workflows = app.poll_workflows()?;
        let workflow = match (self.source, self.workflow) {
            (Some(_), Some(_)) => return Err(Error::usage("give `source` or `workflow`, not both").into()),
            (Some(source), None) => Some(compile(&source, &app.config)),
            (None, Some(which)) => {
                let (listed, document) = app.registry()?.show(&which).map_err(not_found)?;
                Some(Workflow::stored(listed.version.id, &document.content, &document.source, &app.config))
            }
            (None, None) => None,
        };
        let workflow = workflow.transpose().map_err(unprocessable)?.map(Arc::new);
        Ok((Request { period, workflow, verify: false }, workflows))
    }
}

pub async fn start(State(app): Shared, body: Bytes) -> Reply<(StatusCode, Json<Value>)> {
    let (request, workflows) = app.work(Pool::Calls, move |app| parse::<Asked>(&body)?.resolve(app)).await?;
    let job = app.jobs.add(request)?;
    let shown = job.to_json(true);
    tokio::task::spawn_blocking(move || job.run(&app, &workflows));
    Ok((StatusCode::ACCEPTED, Json(shown)))
}

pub async fn list(State(app): Shared) -> Json<Value> {
    Json(json!({"items": app.jobs.0.lock().iter().map(|job| job.to_json(false)).collect::<Value>()}))
}

pub async fn one(State(app): Shared, Path(id): Path<u64>) -> Reply {
    Ok(Json(app.jobs.find(id)?.to_json(true)))
}

pub async fn cancel(State(app): Shared, Path(id): Path<u64>) -> Reply {
    let job = app.jobs.find(id)?;
    job.control.cancel();
    Ok(Json(job.to_json(true)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_bounded_and_a_running_one_is_never_forgotten() {
        let jobs = Jobs::default();
        let add = || jobs.add(Request { period: 0..1, workflow: None, verify: false });
        let first = add().unwrap();
        for _ in 0..2 * MOST_KEPT {
            let job = add().unwrap();
            assert!(add().is_err());
            job.findings.lock().end = Some(End { at: 0, outcome: None });
        }
        assert_eq!(jobs.0.lock().len(), MOST_KEPT);
        assert!(jobs.find(first.id).is_ok() && jobs.find(first.id + 1).is_err());
    }
}
