//! Makes each recomputed row count its matches by the version that the stored row names.

use std::ops::{ControlFlow, Range};

use weir_aggregator::Aggregation;
use weir_executor::Subject;
use weir_schemas::table::dws;
use weir_schemas::time::assigner::Index;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use super::Request;
use super::rows::{READ_AHEAD, series_of};

/// Reads one aggregation's stored rows a little ahead of the events, and keeps nothing of them but their versions.
pub struct Versions {
    /// The type whose rows all go to the requested version.
    requested: Option<String>,
    /// Whether a row with no version keeps none, rather than getting the active one.
    keeps_none: bool,
    /// The windows that have yet to be read.
    unread: Range<Index>,
    /// Events from this time on may be in one of those.
    read_until: Millis,
}

impl Versions {
    /// `place` is the aggregation's in the configuration.
    pub fn new(request: &Request, place: usize, windows: Range<Index>) -> Self {
        let requested = request.workflow.iter().filter(|it| it.has_match()).find_map(|it| match it.subject() {
            Subject::Windows { index, event_type, .. } if *index == place => Some(event_type.clone()),
            _ => None,
        });
        let read_until = if windows.is_empty() { Millis::MAX } else { Millis::MIN };
        Self { requested, keeps_none: request.verify, unread: windows, read_until }
    }

    pub fn is_behind(&self, time: Millis) -> bool {
        time >= self.read_until
    }

    /// Assigns the versions of every window that an event at `time` can be in.
    pub fn read_through(&mut self, time: Millis, store: &dyn Store, recomputed: &mut Aggregation) -> Result<()> {
        let (assigner, table) = (*recomputed.assigner(), recomputed.table().clone());
        while self.is_behind(time) {
            let (start, end) = (assigner.key_bound(self.unread.start), assigner.key_bound(self.unread.end));
            let (mut rows, mut last, mut next) = (0, Index::MIN, None);
            store.scan(&table, &start..end.as_str().max(&start), &mut |row| {
                let cells = row.cells();
                let index = assigner.first_starting_from(cells.int(dws::WINDOW_START).unwrap_or_default());
                // It stops only between windows.
                if rows >= READ_AHEAD && index > last {
                    next = Some(index);
                    return ControlFlow::Break(());
                }
                rows += 1;
                last = index;
                let version = cells.text(dws::MATCHES_VERSION).parse().ok();
                let is_requested = self.requested.as_deref() == Some(cells.text(dws::TYPE));
                if !is_requested && (version.is_some() || self.keeps_none) {
                    recomputed.assign(series_of(&row.key), index, version);
                }
                ControlFlow::Continue(())
            })?;
            self.unread.start = next.unwrap_or(self.unread.end);
            self.read_until = next.map_or(Millis::MAX, |next| assigner.start(next));
        }
        Ok(())
    }
}
