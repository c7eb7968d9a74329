//! What an aggregation needs from the store: closed windows that have left memory, and the `match` of the old versions
//! that they name. It says what is missing, and its caller supplies that.

use std::collections::BTreeSet;
use std::ops::Range;

use weir_schemas::expr::Expr;
use weir_schemas::rows::Row;
use weir_schemas::stored::types;
use weir_schemas::table::dws;
use weir_schemas::time::assigner::Index;
use weir_schemas::time::zone::CENTURY;
use weir_schemas::window::VersionId;
use weir_schemas::{Millis, Result};

use super::closed::Entry;
use super::{Aggregation, MAX_SERIES_BYTES};

/// Stored windows of one series to read, from the newest back, until `limit` with events are found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Missing {
    /// The encoded `key:type`.
    pub series: String,
    /// Where to look.
    pub windows: Range<Index>,
    /// How many are enough.
    pub limit: usize,
}

impl Aggregation {
    /// The closed windows that an event at `time` would change now.
    pub fn closed_holding(&self, time: Millis) -> Range<Index> {
        let windows = self.assigner.containing(time);
        self.first_changeable().max(*windows.start())..self.frontier.first_open.min(windows.end() + 1)
    }

    /// Every window from this one on is in memory, or has no events.
    pub fn complete_from(&self) -> Index {
        self.closed.complete_from()
    }

    /// What has to be read so that the series' newest `limit` closed windows among `windows` are in memory.
    pub fn missing(&self, series: &str, windows: Range<Index>, limit: usize) -> Option<Missing> {
        if windows.is_empty() || windows.start >= self.complete_from() || series.len() > MAX_SERIES_BYTES {
            return None;
        }
        // No event is older than the century.
        let first = windows.start.max(self.assigner.first_ending_after(CENTURY.start));
        let known_from = self.closed.known_from(series, windows.end);
        if known_from <= first {
            return None;
        }
        let found = self.closed.newest(series, known_from..windows.end).take(limit).count();
        (found < limit).then(|| Missing { series: series.into(), windows: first..known_from, limit: limit - found })
    }

    /// Takes a stored row that was missing. What is in memory is newer, and stays.
    pub fn supply(&mut self, series: &str, index: Index, row: &Row) -> Result<()> {
        if row.cells().int(dws::CLOSED) == Some(1) && !row.state.is_empty() && self.closed.get(series, index).is_none()
        {
            let (accumulator, run) = types::CLOSED_WINDOW.decode(&row.state)?;
            let revision = row.cells().int(dws::REVISION).unwrap_or_default();
            self.closed.insert(series.into(), index, Entry { accumulator, run, revision, ..Entry::default() });
        }
        Ok(())
    }

    /// Notes that every stored row of the series among `windows` has been [supplied](Self::supply).
    pub fn supplied(&mut self, series: &str, windows: Range<Index>) {
        self.closed.mark_known(series, windows);
    }

    /// The versions that open windows name, and whose `match` it lacks.
    pub fn missing_matchers(&self) -> BTreeSet<VersionId> {
        let mut versions = self.open.versions();
        versions.retain(|version| !self.counters.has_test(*version));
        versions
    }

    /// Whether a backtrack has [assigned](Self::assign) a version whose `match` it lacks.
    pub fn lacks_assigned_matcher(&self) -> bool {
        self.counters.lacks_assigned_test()
    }

    /// The further versions that an event of `series` at `time` would be counted by, and whose `match` it lacks.
    pub fn missing_matchers_at(&self, series: &str, time: Millis) -> impl Iterator<Item = VersionId> {
        let closed = self.closed.newest(series, self.closed_holding(time)).map(|(_, entry)| entry.accumulator.version);
        let assigned = self.counters.runs(series, self.assigner.containing(time)).iter().map(|(_, version)| *version);
        closed.chain(assigned).flatten().filter(|version| !self.counters.has_test(*version))
    }

    /// Takes the `match` of a version that was missing. With `None`, it matches nothing.
    pub fn supply_matcher(&mut self, version: VersionId, test: Option<Expr>) {
        self.counters.add_test(version, test);
    }
}
