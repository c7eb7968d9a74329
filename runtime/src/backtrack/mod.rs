//! Backtracking: recomputes a period from ODS with the live stage 2, and says how stored rows and alerts differ.
//!
//! Events are read in event-time order, or in [`stretches`] to the same effect, and stored rows just ahead of them, so
//! memory follows the open windows and not the period.
//!
//! Beside a live run it compares as of the run's last published commit, and leaves newer rows out.

mod alerts;
mod apply;
mod engine;
mod late;
mod rows;
mod stretches;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use serde::Serialize;
use weir_executor::{Workflow, Workflows};
use weir_schemas::config::Config;
use weir_schemas::packed::Datum;
use weir_schemas::{Millis, Result};
use weir_store::Store;

pub use self::apply::apply;
use self::engine::Engine;
use crate::snapshot::Snapshot;

/// What to recompute.
#[derive(Clone)]
pub struct Request {
    /// Selects windows by their start.
    pub period: Range<Millis>,
    /// The version to run, published or a draft. By default: the active ones, with each row's `matchesVersion`.
    pub workflow: Option<Arc<Workflow>>,
    /// Only check rows against ODS: run no workflow, and give a row with no `matchesVersion` none.
    pub verify: bool,
}

/// Shows another thread how far a backtrack has come, and lets it cancel.
#[derive(Default)]
pub struct Control {
    cancelled: AtomicBool,
    events: AtomicU64,
    share: AtomicU64,
}

impl Control {
    pub fn cancel(&self) {
        self.cancelled.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn events(&self) -> u64 {
        self.events.load(Ordering::Relaxed)
    }

    /// The share of the period that is done, from 0 to 1.
    pub fn share(&self) -> f64 {
        f64::from_bits(self.share.load(Ordering::Relaxed))
    }

    fn report(&self, events: u64, share: f64) {
        self.events.store(events, Ordering::Relaxed);
        self.share.store(share.clamp(0.0, 1.0).to_bits(), Ordering::Relaxed);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub events: u64,
    pub rows: u64,
    pub rows_changed: u64,
    pub alerts: u64,
    pub alerts_added: u64,
    pub alerts_removed: u64,
    /// What was left out, and why.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// From what is stored to what was recomputed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Difference {
    Row(RowDifference),
    Alert(AlertDifference),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RowDifference {
    pub change: Change,
    pub aggregation: String,
    #[serde(rename = "ROW")]
    pub row: String,
    pub window_start: Millis,
    /// Those that differ; for a row that is added or removed, `count`.
    pub columns: BTreeMap<String, Values>,
    /// Whether events that came too late explain it.
    pub late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Values {
    pub stored: Datum,
    pub recomputed: Datum,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AlertDifference {
    pub change: Change,
    pub alert_id: String,
    pub workflow_version: String,
    pub name: String,
    pub severity: String,
    pub principals: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub message: String,
    pub window_start: Millis,
    pub resolved_window_start: Option<Millis>,
    /// Whether late events changed the windows that it rests on, which the live run judged before they came.
    pub late: bool,
}

/// Takes each difference as it is found: rows in the order of their windows, then alerts. An error ends the backtrack.
pub type Listener<'a> = &'a mut dyn FnMut(Difference) -> Result<()>;

/// Changes nothing, and sends nothing.
pub fn compare(
    config: &Config,
    store: &dyn Store,
    workflows: &Arc<Workflows>,
    request: &Request,
    control: &Control,
    listener: Listener<'_>,
) -> Result<Summary> {
    let snapshot = Snapshot::read(store)?;
    Ok(Engine::new(config, store, &snapshot, workflows, request, listener, None)?.run(control)?.summary)
}
