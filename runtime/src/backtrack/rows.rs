//! Compares one aggregation's recomputed rows with the stored ones, which it reads a little ahead of the events.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use weir_aggregator::Aggregation;
use weir_executor::Subject;
use weir_schemas::grid::{Grid, Index};
use weir_schemas::packed::{Cells, Datum};
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::dws;
use weir_schemas::zone::iso;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use super::{Change, Request, RowDifference, Summary, Values};
use crate::snapshot::Snapshot;

/// Stored rows are read at least this many at a time, and always in whole windows.
const READ_AHEAD: usize = 4096;
const NOT_COMPARED: [usize; 4] = [dws::UPDATE_TIME, dws::CLOSED, dws::REVISION, dws::MATCHES_VERSION];

/// Which version counts the matches of a stored row.
pub struct Versions {
    /// The type whose rows all go to the requested version.
    requested: Option<String>,
    /// Whether a row with no version keeps none, rather than getting the active one.
    keeps_none: bool,
}

impl Versions {
    pub fn new(request: &Request, aggregation: usize) -> Self {
        let requested = request.workflow.iter().filter(|it| it.has_match()).find_map(|it| match it.subject() {
            Subject::Windows { index, event_type, .. } if *index == aggregation => Some(event_type.clone()),
            _ => None,
        });
        Self { requested, keeps_none: request.verify }
    }
}

pub struct Comparison<'a> {
    snapshot: &'a Snapshot,
    name: String,
    grid: Grid,
    versions: Versions,
    /// The windows that are recomputed, and the first of them that the table cannot be held to.
    windows: Range<Index>,
    compared_before: Index,
    /// The live run's, if it has run this aggregation.
    first_open: Option<Index>,
    /// Stored rows that no recomputed one has met yet. All of the windows before `loaded_before` have been read.
    stored: BTreeMap<String, Row>,
    loaded_before: Index,
    /// Events from this time on are in windows that have not been read.
    loaded_until: Millis,
    /// Whether every row has been recomputed.
    ended: bool,
    applies: bool,
    rewritten: Rows,
    open_deletes: Rows,
}

pub fn series_of(row_key: &str) -> &str {
    row_key.split_once(':').map_or("", |(_, series)| series)
}

impl<'a> Comparison<'a> {
    pub fn new(
        aggregation: &Aggregation,
        snapshot: &'a Snapshot,
        period: &Range<Millis>,
        versions: Versions,
        applies: bool,
        notes: &mut Vec<String>,
    ) -> Self {
        let (grid, name, first_open) =
            (*aggregation.grid(), aggregation.name(), snapshot.first_open(aggregation.name()));
        let mut windows = grid.first_starting_from(period.start)..grid.first_starting_from(period.end);
        let mut compared_before = windows.end;
        let newest = snapshot.events().map_or(Index::MIN, |events| *grid.containing(events.end - 1).end());
        match first_open.filter(|first_open| *first_open < windows.end && windows.start.max(*first_open) <= newest) {
            // Open windows share their panes, so they are replaced all together.
            Some(first_open) if applies => windows = windows.start.min(first_open)..windows.end.max(newest + 1),
            Some(first_open) if !snapshot.has_open_rows(name) => {
                let time =
                    iso(grid.start(first_open).max(snapshot.events().unwrap_or_default().start - grid.size()), 0);
                notes.push(format!("{name}: windows from {time} on are open and not all written, so are not compared"));
                compared_before = first_open;
            }
            _ => {}
        }
        Self {
            snapshot,
            name: name.into(),
            grid,
            versions,
            compared_before: if applies { windows.end } else { compared_before },
            windows,
            first_open,
            stored: BTreeMap::new(),
            loaded_before: Index::MIN,
            loaded_until: Millis::MIN,
            ended: false,
            applies,
            rewritten: Rows::new(aggregation.table().clone()),
            open_deletes: Rows::new(aggregation.table().clone()),
        }
    }

    /// The times of the events in its windows.
    pub fn span(&self) -> Range<Millis> {
        if self.windows.is_empty() {
            0..0
        } else {
            self.grid.start(self.windows.start)..self.grid.end(self.windows.end - 1)
        }
    }

    /// The windows of the warm-up, from `time` on, are counted by their rows' versions too.
    pub fn start_at(&mut self, time: Millis) {
        self.loaded_before = self.grid.first_starting_from(time).min(self.windows.start);
    }

    /// The recomputed windows before this one are to be closed in the end.
    pub fn closes_before(&self, recomputed: &Aggregation) -> Index {
        let all = recomputed.newest().map_or(Index::MIN, |newest| newest + 1);
        self.first_open.unwrap_or(all).min(self.windows.end)
    }

    pub fn is_loaded_before(&self, time: Millis) -> bool {
        time >= self.loaded_until
    }

    /// Reads the stored rows of every window that an event at `time` can be in.
    pub fn load_through(&mut self, time: Millis, store: &dyn Store, recomputed: &mut Aggregation) -> Result<()> {
        while self.is_loaded_before(time) {
            self.load_more(store, recomputed)?;
        }
        Ok(())
    }

    /// Once every row has been recomputed: reads some more. False if there were no more.
    pub fn load_rest(&mut self, store: &dyn Store, recomputed: &mut Aggregation) -> Result<bool> {
        self.ended = true;
        let more = self.loaded_until < Millis::MAX;
        if more {
            self.load_more(store, recomputed)?;
        }
        Ok(more)
    }

    fn index_of(&self, cells: Cells<'_>) -> Index {
        self.grid.first_starting_from(cells.int(dws::WINDOW_START).unwrap_or_default())
    }

    fn load_more(&mut self, store: &dyn Store, recomputed: &mut Aggregation) -> Result<()> {
        let keys = self.grid.key_bound(self.loaded_before)..self.grid.key_bound(self.windows.end);
        let (mut rows, mut last, mut next) = (0, Index::MIN, None);
        let table = self.rewritten.table.clone();
        store.scan(&table, &keys.start..keys.end.as_str().max(&keys.start), &mut |row| {
            let (cells, index) = (row.cells(), self.index_of(row.cells()));
            if rows >= READ_AHEAD && index > last {
                next = Some(index);
                return ControlFlow::Break(());
            }
            (rows, last) = (rows + 1, index);
            let version = cells.text(dws::MATCHES_VERSION).parse().ok();
            let is_requested = self.versions.requested.as_deref() == Some(cells.text(dws::TYPE));
            if !self.ended && !is_requested && (version.is_some() || self.versions.keeps_none) {
                recomputed.assign(series_of(&row.key), index, version);
            }
            if (self.windows.start..self.compared_before).contains(&index) {
                self.stored.insert(row.key.clone(), Row { state: Vec::new(), ..row });
            }
            ControlFlow::Continue(())
        })?;
        self.loaded_before = next.unwrap_or(self.windows.end);
        self.loaded_until = next.map_or(Millis::MAX, |next| self.grid.start(next));
        Ok(())
    }

    /// A row that the live run wrote after the snapshot may rightly hold events that the recomputed one does not.
    fn is_newer(&self, row: &Row) -> bool {
        row.stamp > self.snapshot.stamp_of(series_of(&row.key))
    }

    /// Takes the next recomputed rows. Those of all windows before `first_open` have then come.
    pub fn compare(&mut self, recomputed: &Rows, first_open: Index, summary: &mut Summary) -> Vec<RowDifference> {
        let mut differences = Vec::new();
        for row in recomputed.iter() {
            let (key, cells) = (str::from_utf8(row.key).unwrap_or_default(), Cells::new(row.cells));
            if !(self.windows.start..self.compared_before).contains(&self.index_of(cells)) {
                continue;
            }
            summary.rows += 1;
            let stored = self.stored.remove(key);
            if stored.as_ref().is_some_and(|stored| self.is_newer(stored)) {
                continue;
            }
            let difference = self.difference(key, stored.as_ref().map(Row::cells), Some(cells));
            if self.applies && cells.int(dws::CLOSED) == Some(1) {
                let revision = stored.and_then(|stored| stored.cells().int(dws::REVISION));
                let revision = revision.map_or(0, |revision| revision + i64::from(difference.is_some()));
                let cells = cells.replacing(dws::REVISION, |row| {
                    row.int(revision);
                });
                self.rewritten.put(key, &cells, row.state);
            }
            differences.extend(difference);
        }
        let rest = if self.ended { BTreeMap::new() } else { self.stored.split_off(&self.grid.key_bound(first_open)) };
        for (key, row) in std::mem::replace(&mut self.stored, rest) {
            if !self.is_newer(&row) {
                differences.extend(self.difference(&key, Some(row.cells()), None));
                let is_open = self.first_open.is_some_and(|first_open| self.index_of(row.cells()) >= first_open);
                if is_open { &mut self.open_deletes } else { &mut self.rewritten }.delete(&key);
            }
        }
        summary.rows_changed += differences.len() as u64;
        differences
    }

    fn difference(&self, key: &str, stored: Option<Cells<'_>>, recomputed: Option<Cells<'_>>) -> Option<RowDifference> {
        let table = &self.rewritten.table;
        let (change, places) = match (stored, recomputed) {
            (Some(stored), Some(recomputed)) => {
                let differs =
                    |place: &usize| !NOT_COMPARED.contains(place) && stored.bytes(*place) != recomputed.bytes(*place);
                (Change::Changed, (0..table.columns.len()).filter(differs).collect())
            }
            (None, _) => (Change::Added, vec![dws::COUNT]),
            (_, None) => (Change::Removed, vec![dws::COUNT]),
        };
        let value = |cells: Option<Cells<'_>>, place: usize| {
            cells.map_or(Datum::Null, |it| it.datum(place, table.columns[place].kind))
        };
        let column = |place: &usize| {
            let values = Values { stored: value(stored, *place), recomputed: value(recomputed, *place) };
            (table.columns[*place].name.clone(), values)
        };
        (!places.is_empty()).then(|| RowDifference {
            change,
            aggregation: self.name.clone(),
            row: key.into(),
            window_start: stored.or(recomputed).and_then(|cells| cells.int(dws::WINDOW_START)).unwrap_or_default(),
            columns: places.iter().map(column).collect(),
            late: false,
        })
    }

    /// The closed rows to write, and to delete, if the backtrack is applied.
    pub fn take_rewritten(&mut self) -> Rows {
        self.rewritten.take()
    }

    /// If the open windows were recomputed whole: deletes for those that turned out to have no events.
    pub fn into_open_deletes(self) -> Option<Rows> {
        let newest = *self.grid.containing(self.snapshot.events()?.end - 1).end();
        let first_open = self.first_open?;
        (self.windows.start <= first_open && first_open <= newest && newest < self.windows.end)
            .then_some(self.open_deletes)
    }
}
