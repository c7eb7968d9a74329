//! The types and keys that an aggregation has rows for, found by reading its table from the newest window backwards.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::ops::{ControlFlow, Range};

use weir_schemas::config::{Aggregation, Config};
use weir_schemas::rows::Row;
use weir_schemas::table::{Table, dws};
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::{Millis, Result, rowkey};
use weir_store::Store;

use super::lookup::{Filter, Lookup, RowKind};
use crate::checkpoint::snapshot::Snapshot;

const MAX_TYPES: usize = 1000;

/// What to look for.
#[derive(Clone, Debug, Default)]
pub struct Search {
    /// The default is the first.
    pub aggregation: Option<String>,
    /// Only series of this type.
    pub event_type: Option<String>,
    /// Text that the key must hold. A key that is exactly this comes first.
    pub contains: String,
    /// How many series to give.
    pub limit: usize,
}

/// One key and type, as its newest window has it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    /// The event type.
    pub event_type: String,
    /// The key; several parts are joined by `:`.
    pub key: String,
    /// The start of its newest window.
    pub window_start: Millis,
    /// The events in that window.
    pub count: i64,
}

/// What a search found.
#[derive(Clone, Debug, Default)]
pub struct Found {
    /// Exact matches first, and then those with the newest windows.
    pub items: Vec<Series>,
    /// The types of all rows that were read, whether or not they fit the search.
    pub types: BTreeSet<String>,
    /// Whether more series may fit.
    pub truncated: bool,
    /// Whether there may be more types.
    pub more_types: bool,
}

/// Bounds the work of one search.
#[derive(Clone, Copy)]
struct Budget {
    /// Rows of the wanted type, or of any if none is given.
    wanted_rows: usize,
    /// Rows of all types, and again the rows that are asked for by key.
    all_rows: usize,
    /// Rows that are held at once to be put in order.
    slice_rows: usize,
}

const BUDGET: Budget = Budget { wanted_rows: 50_000, all_rows: 500_000, slice_rows: 4096 };

/// Lists series until the table's oldest row, or until the budget of rows is spent.
pub fn search(config: &Config, store: &dyn Store, search: &Search) -> Result<Found> {
    search_within(config, store, search, BUDGET)
}

fn search_within(config: &Config, store: &dyn Store, search: &Search, budget: Budget) -> Result<Found> {
    let filter = Filter { aggregation: search.aggregation.clone(), ..Filter::default() };
    let lookup = Lookup::new(config, RowKind::Windows, filter)?;
    let aggregation = lookup.aggregation().expect("a look-up of windows has an aggregation");
    let assigner = config.assigner(aggregation);
    let newest = Snapshot::read(store)?.windows().get(&aggregation.name).and_then(|frontier| frontier.newest);
    let oldest = lookup.page(store, 1)?.0.pop();
    let (Some(oldest), Some(newest)) = (oldest, newest) else { return Ok(Found::default()) };
    let oldest = assigner.first_starting_from(Series::of(&oldest).window_start);

    let rows = Rows { store, table: lookup.table(), aggregation, assigner, budget };
    let mut collector = Collector::new(search);
    let unread = rows.read_backwards(oldest..newest + 1, &mut collector)?;
    if !unread.is_empty() {
        collector.found.truncated = true;
        collector.found.more_types = true;
        if !search.contains.is_empty() && collector.exact.is_empty() {
            rows.find_exact(unread, &mut collector)?;
        }
    }
    Ok(collector.finish())
}

impl Series {
    fn of(row: &Row) -> Self {
        let cells = row.cells();
        Self {
            event_type: cells.text(dws::TYPE).into(),
            key: cells.text(dws::PRINCIPALS).into(),
            window_start: cells.int(dws::WINDOW_START).unwrap_or_default(),
            count: cells.int(dws::COUNT).unwrap_or_default(),
        }
    }
}

/// Takes rows, newest window first, and keeps the first of each series.
struct Collector<'a> {
    search: &'a Search,
    found: Found,
    exact: Vec<Series>,
    seen: HashSet<(String, String)>,
    wanted_rows: usize,
    all_rows: usize,
}

impl<'a> Collector<'a> {
    fn new(search: &'a Search) -> Self {
        Self { search, found: Found::default(), exact: Vec::new(), seen: HashSet::new(), wanted_rows: 0, all_rows: 0 }
    }

    fn add(&mut self, series: Series) {
        let Self { search, found, .. } = self;
        self.all_rows += 1;
        if !found.types.contains(&series.event_type) {
            if found.types.len() < MAX_TYPES {
                found.types.insert(series.event_type.clone());
            } else {
                found.more_types = true;
            }
        }
        if search.event_type.as_ref().is_some_and(|wanted| *wanted != series.event_type) {
            return;
        }
        self.wanted_rows += 1;
        if !series.key.contains(&search.contains) {
            return;
        }
        let name = (series.key.clone(), series.event_type.clone());
        if self.seen.contains(&name) {
            return;
        }
        if !search.contains.is_empty() && series.key == search.contains {
            self.seen.insert(name);
            self.exact.push(series);
        } else if found.items.len() < search.limit {
            self.seen.insert(name);
            found.items.push(series);
        } else {
            found.truncated = true;
        }
    }

    fn has_spent(&self, budget: Budget) -> bool {
        self.wanted_rows >= budget.wanted_rows || self.all_rows >= budget.all_rows
    }

    fn finish(self) -> Found {
        let mut found = self.found;
        found.items.splice(..0, self.exact);
        if found.items.len() > self.search.limit {
            found.items.truncate(self.search.limit);
            found.truncated = true;
        }
        found
    }
}

/// One aggregation's table.
struct Rows<'a> {
    store: &'a dyn Store,
    table: &'a Table,
    aggregation: &'a Aggregation,
    assigner: WindowAssigner,
    budget: Budget,
}

impl Rows<'_> {
    /// Gives the windows that were not read whole. Stores scan forwards only, so this reads slices, each of which is
    /// put in order in memory. Slices grow where rows are few, so a gap costs little.
    fn read_backwards(&self, mut unread: Range<Index>, collector: &mut Collector<'_>) -> Result<Range<Index>> {
        let mut width = 1;
        while !unread.is_empty() && !collector.has_spent(self.budget) {
            let windows = unread.start.max(unread.end - width)..unread.end;
            let rows_before = collector.all_rows;
            if width == 1 {
                // One window needs no sorting, and may be larger than a slice.
                self.scan(&windows, &mut |series| {
                    collector.add(series);
                    !collector.has_spent(self.budget)
                })?;
                if collector.has_spent(self.budget) {
                    break;
                }
            } else {
                let mut slice = Vec::new();
                self.scan(&windows, &mut |series| {
                    slice.push(series);
                    slice.len() <= self.budget.slice_rows
                })?;
                if slice.len() > self.budget.slice_rows {
                    width = (width / 4).max(1);
                    continue;
                }
                slice.sort_by_key(|series| Reverse(series.window_start));
                for series in slice {
                    collector.add(series);
                }
            }
            unread.end = windows.start;
            if collector.all_rows - rows_before <= self.budget.slice_rows / 4 {
                width *= 2;
            }
        }
        Ok(unread)
    }

    /// Visits the rows of these windows for as long as `visit` says to go on.
    fn scan(&self, windows: &Range<Index>, visit: &mut dyn FnMut(Series) -> bool) -> Result<()> {
        let start = self.assigner.key_bound(windows.start);
        let end = self.assigner.key_bound(windows.end);
        self.store.scan(self.table, &start..&end, &mut |row| {
            if visit(Series::of(&row)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }

    /// Asks for the rows of the exact key by their row keys, which reads nothing of the other keys.
    fn find_exact(&self, unread: Range<Index>, collector: &mut Collector<'_>) -> Result<()> {
        let search = collector.search;
        let types = match &search.event_type {
            Some(wanted) => vec![wanted],
            None => collector.found.types.iter().collect(),
        };
        let paths = self.aggregation.key.len();
        let names: Vec<_> = types.into_iter().filter_map(|it| rowkey::series(&search.contains, paths, it)).collect();
        if names.is_empty() {
            return Ok(());
        }
        let row_keys = unread.rev().flat_map(|index| names.iter().map(move |name| self.assigner.row_key(index, name)));
        let mut row_keys = row_keys.take(self.budget.all_rows);
        while collector.exact.is_empty() {
            let batch: Vec<_> = row_keys.by_ref().take(self.budget.slice_rows).collect();
            if batch.is_empty() {
                break;
            }
            for row in self.store.get(self.table, &batch)?.into_iter().flatten() {
                collector.add(Series::of(&row));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use weir_store::Access;

    use super::*;
    use crate::worker::Options;

    const TIME: Millis = 1_740_787_200_000;
    const WINDOW: Millis = 600_000;
    const SMALL: Budget = Budget { wanted_rows: 40, all_rows: 1000, slice_rows: 8 };

    /// `old` and `dev-1` had events long ago; `dev-10` to `dev-12` have them in each of the last 30 windows.
    fn finder(budget: Budget) -> impl Fn(Option<&str>, &str, usize) -> Found {
        let folder = tempfile::tempdir().unwrap();
        let mut events = vec![("quiet", "old".into(), 0), ("quiet", "old".into(), 1), ("t", "dev-1".into(), 2)];
        for window in 470..500 {
            events.extend((10..13).map(|number| ("t", format!("dev-{number}"), window)));
        }
        let line = |(kind, key, window): &(&str, String, Millis)| {
            json!({"type": kind, "observedTime": TIME + window * WINDOW, "source": {"principals": [key]}}).to_string()
        };
        let file = folder.path().join("events.jsonl");
        std::fs::write(&file, events.iter().map(line).collect::<Vec<_>>().join("\n")).unwrap();
        let config = Arc::new(Config::default());
        let options = Options { data: folder.path().join("data"), files: vec![file], ..Options::default() };
        crate::run::run(&config, &options, &Arc::default()).unwrap();
        move |event_type, contains, limit| {
            let store = weir_store::open(&config, &folder.path().join("data"), Access::Read).unwrap();
            let event_type = event_type.map(Into::into);
            let search = Search { aggregation: None, event_type, contains: contains.into(), limit };
            search_within(&config, &*store, &search, budget).unwrap()
        }
    }

    fn newest(found: &Found) -> Vec<(&str, Millis)> {
        found.items.iter().map(|series| (&*series.key, (series.window_start - TIME) / WINDOW)).collect()
    }

    #[test]
    fn every_series_is_found_with_its_newest_window() {
        let found = finder(Budget { wanted_rows: 1000, ..SMALL })(None, "", 10);
        assert_eq!(newest(&found), [("dev-10", 499), ("dev-11", 499), ("dev-12", 499), ("dev-1", 2), ("old", 1)]);
        assert_eq!((found.types.len(), found.truncated, found.more_types), (2, false, false));
    }

    #[test]
    fn an_exact_key_and_a_named_type_are_found_beyond_the_budget() {
        let find = finder(SMALL);
        let found = find(None, "dev-1", 2);
        assert_eq!(newest(&found), [("dev-1", 2), ("dev-10", 499)]);
        assert_eq!((found.types.len(), found.truncated, found.more_types), (1, true, true));
        assert_eq!(newest(&find(Some("quiet"), "", 2)), [("old", 1)]);
    }
}
