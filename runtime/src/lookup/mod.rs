//! Look-ups of events, windows, alerts and rejects, on either store. Each reads only the key ranges of its period,
//! gives rows oldest first, and can resume after any row that it gave.

mod phoenix;
mod render;

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use weir_ingest::record::Reason;
use weir_schemas::config::{Aggregation, Config};
use weir_schemas::event::Event;
use weir_schemas::rows::Row;
use weir_schemas::span::SECOND;
use weir_schemas::table::{Table, Tables, alert, dws, ods, rejected};
use weir_schemas::{Error, Millis, Result, rowkey};
use weir_store::{Store, Visit};

pub use render::{csv_line, json_object};

/// After this many rows of other keys, a new scan that skips them is cheaper than reading on.
const MISSES_BEFORE_SEEK: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Events,
    Windows,
    Alerts,
    Rejects,
}

#[derive(Clone, Debug)]
pub struct Filter {
    /// Of the event time, the window's start, or when the reject was received.
    pub period: Range<Millis>,
    /// For windows and alerts, the key. For rejects, this and `event_type` are text that the payload holds.
    pub principal: Option<String>,
    pub event_type: Option<String>,
    /// For windows the default is the first. For events: those that it counts. For alerts: those on its windows.
    pub aggregation: Option<String>,
    pub reason: Option<String>,
    /// A cursor: the `ROW` after which to go on.
    pub after: Option<String>,
}

impl Default for Filter {
    fn default() -> Self {
        let period = Millis::MIN..Millis::MAX;
        Self { period, principal: None, event_type: None, aggregation: None, reason: None, after: None }
    }
}

/// What a column of text must be. Empty text is NULL.
enum Test {
    OneOf(Vec<String>),
    Contains(String),
}

impl Test {
    fn passes(&self, found: &[u8]) -> bool {
        match self {
            Self::OneOf(texts) => texts.iter().any(|text| text.as_bytes() == found),
            Self::Contains(text) => String::from_utf8_lossy(found).contains(text),
        }
    }
}

pub struct Lookup<'a> {
    config: &'a Config,
    subject: Subject,
    table: Arc<Table>,
    filter: Filter,
    aggregation: Option<&'a Aggregation>,
    /// The column that the period is about.
    time: usize,
    tests: Vec<(usize, Test)>,
}

fn unknown(what: &str, name: &str, known: &[&str]) -> Error {
    Error::usage(format!("there is no {what} `{name}`")).hint(format!("choose one of: {}", known.join(", ")))
}

impl<'a> Lookup<'a> {
    pub fn new(config: &'a Config, subject: Subject, filter: Filter) -> Result<Self> {
        let names: Vec<_> = config.aggregations.iter().map(|each| each.name.as_str()).collect();
        let find =
            |name| names.iter().position(|known| *known == name).ok_or_else(|| unknown("aggregation", name, &names));
        let named = filter.aggregation.as_deref().map(find).transpose()?;
        let place = named.or((subject == Subject::Windows).then_some(0));
        let aggregation = place.and_then(|place| config.aggregations.get(place));

        let tables = Tables::of(config);
        let (table, time, principal, event_type) = match subject {
            Subject::Events => (tables.events, ods::EVENT_TIME, ods::PRINCIPAL, ods::TYPE),
            Subject::Windows => {
                let table = place.and_then(|place| tables.windows.get(place)).cloned();
                let none = || Error::usage("the configuration has no aggregations");
                (table.ok_or_else(none)?, dws::WINDOW_START, dws::PRINCIPALS, dws::TYPE)
            }
            Subject::Alerts => (tables.alerts, alert::WINDOW_START, alert::PRINCIPALS, alert::TYPE),
            Subject::Rejects => (tables.rejects, rejected::RECEIVED_AT, rejected::PAYLOAD, rejected::PAYLOAD),
        };
        let test = |text: &String| match subject {
            Subject::Rejects => Test::Contains(text.clone()),
            _ => Test::OneOf(vec![text.clone()]),
        };
        let given = [(principal, &filter.principal), (event_type, &filter.event_type)];
        let mut tests: Vec<_> =
            given.iter().filter_map(|(column, text)| Some((*column, test(text.as_ref()?)))).collect();
        match (subject, aggregation) {
            (Subject::Events, Some(it)) if !it.types.is_empty() => {
                tests.push((ods::TYPE, Test::OneOf(it.types.clone())))
            }
            (Subject::Alerts, Some(it)) => {
                tests.push((alert::TRACE, Test::Contains(format!(r#""aggregation":"{}""#, it.name))));
            }
            (Subject::Rejects, Some(_)) => return Err(Error::usage("a reject belongs to no aggregation")),
            _ => {}
        }
        if let Some(reason) = &filter.reason {
            let reasons = Reason::ALL.map(Reason::name);
            match subject {
                _ if !reasons.contains(&reason.as_str()) => return Err(unknown("reason", reason, &reasons)),
                Subject::Rejects => tests.push((rejected::REASON, Test::OneOf(vec![reason.clone()]))),
                _ => return Err(Error::usage("only rejects have a reason")),
            }
        }
        Ok(Self { config, subject, table, filter, aggregation, time, tests })
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Visits the rows that match.
    pub fn scan(&self, store: &dyn Store, visit: Visit<'_>) -> Result<()> {
        match self.subject {
            Subject::Events => self.scan_events(store, visit),
            _ => self.scan_keys(store, visit),
        }
    }

    /// Up to `limit` rows, and the cursor of the next page if there is one.
    pub fn page(&self, store: &dyn Store, limit: usize) -> Result<(Vec<Row>, Option<String>)> {
        let (mut rows, mut more) = (Vec::new(), false);
        self.scan(store, &mut |row| {
            more = rows.len() == limit;
            rows.extend((!more).then_some(row));
            if more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let next = rows.last().filter(|_| more).map(|row| row.key.clone());
        Ok((rows, next))
    }

    fn matches(&self, row: &Row) -> bool {
        let cells = row.cells();
        cells.int(self.time).is_some_and(|time| self.filter.period.contains(&time))
            && self.tests.iter().all(|(column, test)| test.passes(cells.bytes(*column)))
    }

    fn scan_events(&self, store: &dyn Store, visit: Visit<'_>) -> Result<()> {
        let mut period = self.filter.period.clone();
        let mut resumed = None;
        if let Some(after) = &self.filter.after {
            let wrong = || Error::usage(format!("`{after}` is not the ROW of an event"));
            let time = rowkey::event_time(after).ok_or_else(wrong)? - self.config.offset();
            period.start = period.start.max(time);
            resumed = Some((Some(time), after));
        }
        let counted = self.aggregation.and_then(|aggregation| aggregation.filter.as_ref());
        store.scan_events(&self.table, period, &mut |row| {
            let wanted = resumed.is_none_or(|last| (row.cells().int(ods::EVENT_TIME), &row.key) > last)
                && self.matches(&row)
                && counted.is_none_or(|test| test.test(&Event::from(row.clone())) == Ok(true));
            if wanted { visit(row) } else { ControlFlow::Continue(()) }
        })
    }

    fn scan_keys(&self, store: &dyn Store, visit: Visit<'_>) -> Result<()> {
        let Range { start, end } = self.keys();
        let series = self.series_prefix();
        let mut next =
            Some(self.filter.after.as_ref().map(|after| format!("{after}\0")).unwrap_or_default().max(start));
        while let Some(start) = next.take() {
            let mut misses = 0;
            store.scan(&self.table, &start..&end, &mut |row| {
                if self.matches(&row) {
                    misses = 0;
                    return visit(row);
                }
                misses += 1;
                next = series.as_ref().filter(|_| misses >= MISSES_BEFORE_SEEK).and_then(|it| seek(&row.key, it));
                if next.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
        }
        Ok(())
    }

    /// The keys of the period, in a table whose keys start with the time.
    fn keys(&self) -> Range<String> {
        let Range { start, end } = self.filter.period;
        if let (Subject::Windows, Some(aggregation)) = (self.subject, self.aggregation) {
            let grid = self.config.grid(aggregation);
            return grid.key_bound(grid.first_starting_from(start))..grid.key_bound(grid.first_starting_from(end));
        }
        let offset = if self.subject == Subject::Rejects { self.config.offset() } else { 0 };
        rowkey::time_bound(start.saturating_add(offset))..rowkey::time_bound(end.saturating_add(offset + SECOND - 1))
    }

    /// What follows the time in the DWS keys of the wanted key: its encoded parts, each before a `:`. `None` if no key
    /// is wanted, or if its text does not say where its parts end.
    fn series_prefix(&self) -> Option<String> {
        let paths = self.aggregation.filter(|_| self.subject == Subject::Windows)?.key.len();
        rowkey::series(self.filter.principal.as_deref()?, paths, "")
    }
}

/// The next key after a DWS row at which the rows of a series can start; `None` among those rows.
fn seek(key: &str, series: &str) -> Option<String> {
    match key.split_once(':')? {
        (_, found) if found.starts_with(series) => None,
        (window, found) if found < series => Some(format!("{window}:{series}")),
        (window, _) => Some(format!("{window};")),
    }
}
