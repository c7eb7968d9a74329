//! Settings for watermarks and lateness.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::time::span::{MINUTE, SECOND, Span};

/// When windows close, and what becomes of events that come after that.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Time {
    /// How far a partition's watermark trails its highest event time.
    pub out_of_order: Span,
    /// How long after its end a window still takes events that workflows see.
    pub allowed_lateness: Span,
    /// What an event does to windows that have expired. Default: repair.
    pub too_late: TooLate,
    /// How long a partition that is read to its end may hold the watermark back.
    pub idle: Span,
    /// How far the watermark moves while all partitions are idle. Default: open_windows.
    pub idle_advance: IdleAdvance,
    /// Whether an event moves the watermark no further than the time it was received.
    pub cap_by_receipt: bool,
    /// Events this far past the wall clock are rejected.
    pub future: Span,
    /// How often changed open windows are written while caught up; or `off`.
    #[serde(deserialize_with = "span_or_off")]
    pub refresh: Option<Span>,
}

impl Default for Time {
    fn default() -> Self {
        Self {
            out_of_order: Span(5 * SECOND),
            allowed_lateness: Span(10 * MINUTE),
            too_late: TooLate::Repair,
            idle: Span(30 * SECOND),
            idle_advance: IdleAdvance::OpenWindows,
            cap_by_receipt: true,
            future: Span(10 * MINUTE),
            refresh: Some(Span(10 * SECOND)),
        }
    }
}

fn span_or_off<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Span>, D::Error> {
    match String::deserialize(deserializer)?.as_str() {
        // A YAML 1.1 tool that rewrites the file turns `off` into `false`.
        "off" | "false" => Ok(None),
        text => text.parse().map(Some).map_err(|problem| Error::custom(format!("{problem}, or write off"))),
    }
}

/// What an event does that comes after the allowed lateness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TooLate {
    /// Corrects the stored rows, and raises no alert.
    Repair,
    /// Leaves the stored rows as they are.
    SetAside,
}

/// How far event time moves while no events come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdleAdvance {
    /// Until the windows that hold events have closed and no join waits.
    OpenWindows,
    /// On and on, at the pace of the wall clock.
    Always,
}
