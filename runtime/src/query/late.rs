//! Which events came too late for an aggregation, and what became of them.

use std::ops::Range;

use serde::Serialize;
use weir_schemas::config::{self, Aggregation, Config};
use weir_schemas::rows::Row;
use weir_schemas::table::{Tables, late, ods};
use weir_schemas::time::zone::TextTime;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use crate::checkpoint::snapshot::Snapshot;

/// What became of an event that came after its window had expired. No workflow saw it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TooLate {
    /// The window's row does not count it.
    SetAside,
    /// The window's row counts it.
    Repaired,
}

/// For each ODS row in `events`, whether it came too late for `aggregation`.
///
/// With sliding windows an event can miss only some of its windows. If `period` is exactly one window, the answer is
/// about that window; otherwise it is about the event's earliest.
pub fn too_late(
    config: &Config,
    store: &dyn Store,
    aggregation: &Aggregation,
    period: &Range<Millis>,
    events: &[Row],
) -> Result<Vec<Option<TooLate>>> {
    if events.is_empty() {
        return Ok(Vec::new());
    }
    let time_of = |event: &Row| event.cells().int(ods::EVENT_TIME).unwrap_or_default();
    let mut keys = Vec::new();
    for event in events {
        let second = TextTime::new(time_of(event) + config.offset());
        keys.push(format!("{}:{}:{}", second.as_str(), aggregation.name, event.key));
    }
    let listed = store.get(&Tables::of(config).late, &keys)?;

    let assigner = config.assigner(aggregation);
    let first = assigner.first_starting_from(period.start);
    let is_one_window = *period == (assigner.start(first)..assigner.end(first));
    let lateness = config.lateness(aggregation.allowed_lateness);
    let snapshot = Snapshot::read(store)?;
    let mut marks = Vec::new();
    for (event, row) in events.iter().zip(listed) {
        let Some(row) = row else {
            marks.push(None);
            continue;
        };
        let window = if is_one_window { first } else { *assigner.containing(time_of(event)).start() };
        let watermark = row.cells().int(late::WATERMARK).unwrap_or_default();
        // A row that retention may have taken is not repaired.
        let is_beyond_retention = Some(assigner.start(window)) < snapshot.whole_from(config, row.stamp);
        if assigner.end(window) > watermark.saturating_sub(lateness) {
            marks.push(None);
        } else if config.time.too_late == config::TooLate::SetAside || is_beyond_retention {
            marks.push(Some(TooLate::SetAside));
        } else {
            marks.push(Some(TooLate::Repaired));
        }
    }
    Ok(marks)
}
