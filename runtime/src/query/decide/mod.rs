//! Decisions: a workflow's flow on one key's window, or on one event.
//!
//! What the flow reads is copied out of memory and judged afterwards, so a slow flow never holds up the pipeline.

mod event;
mod periods;
mod window;

use std::time::Duration;

use serde::Serialize;
use weir_executor::Decision;
use weir_schemas::Millis;
use weir_schemas::window::VersionId;

pub use self::event::EventQuestion;
pub use self::window::{Key, Question};

/// How long a task may be busy before the caller is told so.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Short enough for a thread that serves other requests too.
const GLANCE: Duration = Duration::from_micros(200);

/// Where a decision's windows came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The process that owns the key, which has every acknowledged event.
    Memory,
    /// The table, whose open rows trail by up to `time.refresh`.
    Store,
}

/// A decision, and what it rests on.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The flow's result, outputs and trace.
    pub decision: Decision,
    /// The version that decided.
    pub version: VersionId,
    /// The event time that was decided on. A judged window is the earliest that holds it.
    pub as_of: Millis,
    /// Where the windows came from.
    pub source: Source,
}
