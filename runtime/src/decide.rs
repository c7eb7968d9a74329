//! Decisions: a workflow's flow on one key's oldest open window. Nothing here changes anything.
//!
//! The windows are copied out of memory and judged afterwards, so a slow flow never holds up the pipeline.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value as Json;
use weir_aggregator::Aggregation;
use weir_executor::{Decision, Subject, Workflow, Workflows};
use weir_schemas::config::Config;
use weir_schemas::grid::{Grid, Index};
use weir_schemas::rows::Row;
use weir_schemas::table::{Table, Tables, dws};
use weir_schemas::window::{VersionId, Window, Windows};
use weir_schemas::zone::{CENTURY, now};
use weir_schemas::{Error, Millis, Result, rowkey};
use weir_store::Store;

use crate::journal::Pointer;
use crate::live::Handle;
use crate::shards::Division;
use crate::task::Analysis;

/// A key's open rows are looked for in this many windows at a time, and no further than that many.
const WINDOWS_PER_READ: Index = 64;
const MOST_WINDOWS: Index = 4096;
/// How long a task may be busy before the caller is told so.
const PATIENCE: Duration = Duration::from_secs(2);
/// Short enough for a thread that serves other requests too.
const GLANCE: Duration = Duration::from_micros(200);

#[derive(Clone, Debug)]
pub enum Key {
    /// The whole key; several parts are joined by `:`.
    Joined(String),
    Parts(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Memory,
    Store,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub decision: Decision,
    pub version: VersionId,
    /// When the window was read from memory, or written to the store.
    pub as_of: Millis,
    pub source: Source,
}

pub struct Question {
    workflow: Arc<Workflow>,
    /// The aggregation's place in the configuration.
    place: usize,
    grid: Grid,
    series: String,
    /// The task that has the series.
    task: String,
    /// The version that would count the matches of a new row.
    counter: Option<VersionId>,
    args: Json,
}

/// One key's window, and those before it.
struct Found {
    window: Window,
    history: Vec<Window>,
    /// Earlier windows that only the store can have.
    missing: Vec<Index>,
}

impl Windows for Found {
    fn window(&self, _: &str, index: Index) -> Option<Window> {
        self.history.iter().find(|earlier| earlier.index == index).cloned()
    }

    fn open(&self, _: &str) -> Vec<Index> {
        vec![self.window.index]
    }
}

impl Question {
    pub fn new(config: &Config, all: &Workflows, workflow: &Arc<Workflow>, key: &Key, args: Json) -> Result<Self> {
        let Subject::Windows { index: place, event_type, .. } = workflow.subject() else {
            return Err(Error::usage(format!("`{}` judges a join, and has no window to decide on", workflow.name())));
        };
        let aggregation = &config.aggregations[*place];
        let parts: Vec<&str> = match key {
            Key::Joined(key) if aggregation.key.len() == 1 => vec![key],
            Key::Joined(key) => key.split(':').collect(),
            Key::Parts(parts) => parts.iter().map(String::as_str).collect(),
        };
        if parts.len() != aggregation.key.len() {
            let paths = aggregation.key.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let message = format!("the key of aggregation {} is [{paths}]", aggregation.name);
            let detail = format!("parts given: {}", parts.len());
            return Err(Error::usage(message).detail(detail).hint("send the key as a list, with one item for each"));
        }
        let series = rowkey::series_of_parts(&parts, event_type);
        let counter = all.active().find(|each| each.has_match() && each.subject() == workflow.subject());
        let counter = counter.map(|counter| counter.id());
        let (grid, task) = (config.grid(aggregation), Division::of(config).task_of(&series));
        Ok(Self { workflow: workflow.clone(), place: *place, grid, series, task, counter, args })
    }

    /// The answer, if this process has all that it needs in memory and can look at once.
    pub fn answer_at_once(&self, run: &Handle) -> Option<Answer> {
        let found = run.inspect(&self.task, GLANCE, |analysis| self.look(analysis))??;
        found.missing.is_empty().then(|| self.judge(&found, now(), Source::Memory))
    }

    /// May wait for the task and for the store. The owner of a key never answers from rows, which trail its memory.
    pub fn answer(&self, config: &Config, run: Option<&Handle>, store: &dyn Store) -> Result<Answer> {
        let table = &Tables::of(config).windows[self.place];
        let (mut found, as_of, source) = match run.filter(|run| run.owns(&self.task)) {
            Some(run) => {
                let busy = || Error::unavailable("the pipeline is waiting for the store").hint("try again");
                let found = run.inspect(&self.task, PATIENCE, |analysis| self.look(analysis)).flatten();
                (found.ok_or_else(busy)?, now(), Source::Memory)
            }
            None => {
                let (window, as_of) = self.stored_open(config, table, store)?;
                let missing = self.before(window.index).collect();
                (Found { window, history: Vec::new(), missing }, as_of, Source::Store)
            }
        };
        let earlier = self.read(table, store, &found.missing)?;
        found.history.extend(earlier.into_iter().map(|(window, _)| window));
        Ok(self.judge(&found, as_of, source))
    }

    fn judge(&self, found: &Found, as_of: Millis, source: Source) -> Answer {
        let decision = self.workflow.decide(&self.series, &found.window, found, &self.args);
        Answer { decision, version: self.workflow.id(), as_of, source }
    }

    fn before(&self, index: Index) -> Range<Index> {
        index - self.workflow.history() as Index..index
    }

    fn look(&self, analysis: &Analysis) -> Option<Found> {
        let aggregation = analysis.aggregations().nth(self.place)?;
        let view = aggregation.view();
        let oldest = view.open(&self.series).into_iter().find_map(|index| view.window(&self.series, index));
        let window = oldest.unwrap_or_else(|| {
            self.current(aggregation.empty_window(&self.series, self.counter), Some(aggregation.first_open()))
        });
        let history = self.before(window.index).filter_map(|index| view.window(&self.series, index)).collect();
        let missing = self.before(window.index).filter(|index| aggregation.is_missing(&self.series, *index)).collect();
        Some(Found { window, history, missing })
    }

    /// Makes an empty window the first open one; before there is a watermark, the wall clock stands in for it.
    fn current(&self, empty: Window, first_open: Option<Index>) -> Window {
        let first_open = first_open.filter(|index| self.grid.end(*index) > CENTURY.start);
        let index = first_open.unwrap_or_else(|| self.grid.first_ending_after(now()));
        Window { index, start: self.grid.start(index), end: self.grid.end(index), ..empty }
    }

    fn stored_open(&self, config: &Config, table: &Arc<Table>, store: &dyn Store) -> Result<(Window, Millis)> {
        // A process with no pipeline need not be told how the store is divided.
        let (settings, pointer) = (&config.aggregations[self.place], Pointer::read(store, &self.task)?);
        let frontier = pointer.progress.aggregations.get(&settings.name);
        if let Some((oldest, newest)) = frontier.and_then(|frontier| frontier.oldest_open.zip(frontier.newest)) {
            let end = (newest + 1).min(oldest + MOST_WINDOWS);
            for start in (oldest..end).step_by(WINDOWS_PER_READ as usize) {
                let indexes: Vec<_> = (start..end.min(start + WINDOWS_PER_READ)).collect();
                if let Some(open) = self.read(table, store, &indexes)?.into_iter().find(|(window, _)| !window.closed) {
                    return Ok(open);
                }
            }
        }
        let empty = Aggregation::new(config, settings, table.clone()).empty_window(&self.series, self.counter);
        Ok((self.current(empty, frontier.map(|frontier| frontier.first_open)), pointer.stamp))
    }

    /// The stored ones of these windows, each with the time of its last write.
    fn read(&self, table: &Table, store: &dyn Store, indexes: &[Index]) -> Result<Vec<(Window, Millis)>> {
        let indexes = indexes.iter().filter(|index| self.grid.end(**index) > CENTURY.start);
        let (indexes, keys): (Vec<_>, Vec<_>) =
            indexes.map(|index| (*index, self.grid.row_key(*index, &self.series))).unzip();
        let rows = if keys.is_empty() { Vec::new() } else { store.get(table, &keys)? };
        let window =
            |(index, row): (Index, Option<Row>)| row.map(|row| (self.window_of(table, index, &row), row.stamp));
        Ok(indexes.into_iter().zip(rows).filter_map(window).collect())
    }

    fn window_of(&self, table: &Table, index: Index, row: &Row) -> Window {
        let cells = row.cells();
        let matches_version = cells.text(dws::MATCHES_VERSION).parse().ok();
        let measures = table.columns.iter().enumerate().skip(table.fixed_columns());
        Window {
            series: self.series.clone(),
            index,
            start: self.grid.start(index),
            end: self.grid.end(index),
            count: cells.int(dws::COUNT).unwrap_or_default(),
            value_count: cells.int(dws::VALUE_COUNT).unwrap_or_default(),
            sum: cells.double(dws::SUM),
            avg: cells.double(dws::AVG),
            max: cells.double(dws::MAX),
            min: cells.double(dws::MIN),
            variance: cells.double(dws::VARIANCE),
            matches_version,
            counted: matches_version.zip(cells.int(dws::MATCHES)).into_iter().collect(),
            measures: measures.map(|(place, column)| cells.datum(place, column.kind)).collect(),
            closed: cells.int(dws::CLOSED) == Some(1),
            revision: cells.int(dws::REVISION).unwrap_or_default(),
        }
    }
}
