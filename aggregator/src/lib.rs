//! Watermarks, windows, measures, joins and DWS rows.
//!
//! Everything here is a synchronous state machine: events and watermarks in, rows and state changes out. Nothing reads
//! a clock or a socket, so live runs, backtracks and the simulator drive the same code.

mod aggregation;
mod clock;
mod closed;
mod counters;
mod distinct;
mod exact;
mod join;
mod measure;
mod open;
mod quantiles;
mod roster;
mod series;
mod tally;

use weir_schemas::changes::{Change, Space};

pub use aggregation::{Added, Aggregation, Moment, Timeliness, View};
pub use clock::{Clock, Presence};
pub use join::{Join, Side};

/// The series or join key that an entry of the checkpoint belongs to; `None` if it is not about one key.
pub fn key_of(change: Change<'_>) -> weir_schemas::Result<Option<String>> {
    if change.is_in(Space::Pane) {
        return open::series_of(change).map(Some);
    }
    change.is_in(Space::Join).then(|| join::key_of(change)).transpose()
}

/// Evaluations of an expression that had no answer, and so counted as false.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub count: u64,
    pub example: String,
}

impl Faults {
    fn or_false(&mut self, answer: Result<bool, String>) -> bool {
        answer.unwrap_or_else(|cause| {
            if self.count == 0 {
                self.example = cause;
            }
            self.count += 1;
            false
        })
    }
}

#[cfg(test)]
mod tests;
