//! A decision on the earliest window that holds one key's newest event. Nothing here changes anything.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;
use weir_aggregator::{Aggregation, Missing};
use weir_executor::workflow::Requests;
use weir_executor::{Subject, Workflow, Workflows};
use weir_schemas::config::Config;
use weir_schemas::period::{Period, PeriodRequest};
use weir_schemas::reference::{Clock, TableSet};
use weir_schemas::rows::Row;
use weir_schemas::table::{Table, Tables, dws};
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::time::zone::{CENTURY, now};
use weir_schemas::window::{VersionId, Window, Windows};
use weir_schemas::{Error, Millis, Result, rowkey};
use weir_store::Store;

use super::periods::{self, Owners};
use super::{Answer, GLANCE, Source, TIMEOUT};
use crate::checkpoint::Manifest;
use crate::checkpoint::progress::known;
use crate::checkpoint::topology::{Sharding, Topology};
use crate::task::KeyedStage;
use crate::task::reads::WindowReads;
use crate::worker::Handle;

/// The key that a decision is about.
#[derive(Clone, Debug)]
pub enum Key {
    /// The whole key; several parts are joined by `:`.
    Joined(String),
    /// One item for each path of the aggregation's key.
    Parts(Vec<String>),
}

/// A request for a decision, checked against the configuration.
pub struct Question {
    workflow: Arc<Workflow>,
    /// The aggregation's place in the configuration.
    place: usize,
    assigner: WindowAssigner,
    series: String,
    topology: Topology,
    tables: Arc<TableSet>,
    /// The version that would count the matches of a new row.
    counter: Option<VersionId>,
    args: Json,
    at: Option<Millis>,
}

/// One key's window, and those before it.
struct Found {
    as_of: Millis,
    window: Window,
    /// Newest first.
    history: Vec<Window>,
    /// The answers to the workflow's reads.
    periods: Vec<Option<Period>>,
}

impl Windows for Found {
    fn window(&self, _: &str, index: Index) -> Option<Window> {
        self.history.iter().find(|earlier| earlier.index == index).cloned()
    }

    fn open(&self, _: &str) -> Vec<Index> {
        vec![self.window.index]
    }

    fn newest_closed(&self, _: &str, _: Range<Index>, _: usize) -> Vec<Window> {
        self.history.clone()
    }

    fn period(&self, request: PeriodRequest) -> Option<Period> {
        self.periods.iter().flatten().find(|period| period.request == request).cloned()
    }
}

/// What a look into memory has found, and what only the store has.
struct Glance {
    found: Found,
    lacks_window: bool,
    lacks_history: Option<Missing>,
}

fn no_window(workflow: &Workflow) -> Error {
    let name = workflow.name();
    match workflow.subject() {
        Subject::Events { .. } => {
            Error::usage(format!("`{name}` judges single events")).hint("give `event` in place of `key`")
        }
        Subject::Sequence => Error::usage(format!("`{name}` judges a sequence, and has no window to decide on")),
        _ => Error::usage(format!("`{name}` judges a join, and has no window to decide on")),
    }
}

impl Question {
    /// Fails if the workflow has no windows, or the key has the wrong number of parts.
    pub fn new(config: &Config, all: &Workflows, workflow: &Arc<Workflow>, key: &Key, args: Json) -> Result<Self> {
        let Subject::Windows { index: place, event_type, .. } = workflow.subject() else {
            return Err(no_window(workflow));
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
        let (assigner, topology, tables) = (config.assigner(aggregation), Topology::of(config), Arc::default());
        Ok(Self {
            workflow: workflow.clone(),
            place: *place,
            assigner,
            series,
            topology,
            tables,
            counter,
            args,
            at: None,
        })
    }

    /// Gives the rules these reference tables. By default they are empty.
    #[must_use]
    pub fn with_tables(self, tables: Arc<TableSet>) -> Self {
        Self { tables, ..self }
    }

    fn task(&self, sharding: Sharding) -> String {
        self.topology.task_of(sharding.route(&self.series))
    }

    fn requests(&self, window: &Window) -> Requests {
        self.workflow.window_requests(&self.series, window.start..window.end, &*self.tables, Clock::Event(window.start))
    }

    /// `None` unless the stage has all of it in memory.
    fn find_in(&self, stage: &KeyedStage) -> Option<Found> {
        let Glance { found, lacks_window: false, lacks_history: None } = self.look(stage, None)?? else { return None };
        Some(Found { periods: periods::in_memory(stage, &self.requests(&found.window), None)?, ..found })
    }

    /// The answer, if the stage has all that it needs in memory.
    pub(crate) fn answer_in(&self, stage: &KeyedStage) -> Option<Answer> {
        Some(self.judge(&self.find_in(stage)?, Source::Memory))
    }

    /// Asks about this event time. By default it is the later of the watermark and the key's newest event.
    #[must_use]
    pub fn at(self, time: Option<Millis>) -> Self {
        Self { at: time, ..self }
    }

    /// The answer, if this process has all that it needs in memory and can look at once.
    pub fn answer_at_once(&self, run: &Handle) -> Option<Answer> {
        let found = run.inspect(&self.task(run.sharding()), GLANCE, |stage| self.find_in(stage))??;
        Some(self.judge(&found, Source::Memory))
    }

    /// May wait for the task and for the store. The owner of a key never answers from open rows, which trail its memory.
    pub fn answer(&self, config: &Config, run: Option<&Handle>, store: &dyn Store) -> Result<Answer> {
        let owners = Owners::new(config, run, store)?;
        let task = self.task(owners.sharding);
        let (mut found, source) = match run.filter(|run| run.owns(&task)) {
            Some(run) => (self.find_in_run(config, run, &task, store)?, Source::Memory),
            None => (self.read_all(config, &task, store)?, Source::Store),
        };
        found.periods = owners.fetch(&self.requests(&found.window), None)?;
        Ok(self.judge(&found, source))
    }

    fn find_in_run(&self, config: &Config, run: &Handle, task: &str, store: &dyn Store) -> Result<Found> {
        let table = &Tables::of(config).windows[self.place];
        let look = |time| {
            let glance = run.inspect(task, TIMEOUT, |stage| self.look(stage, time)).flatten();
            glance.ok_or_else(periods::busy)
        };
        let mut glance = look(None)?;
        if glance.is_none() {
            glance = look(Some(self.stored_time(config, task, table, store)?))?;
        }
        let Glance { mut found, lacks_window, lacks_history } = glance.expect("it was given the time");
        if lacks_window && let Some(stored) = self.read_one(table, store, found.window.index)? {
            found.window = stored;
        }
        if let Some(Missing { windows, limit, .. }) = lacks_history {
            found.history.retain(|earlier| earlier.index >= windows.end);
            found.history.extend(self.read(table, store, windows, limit)?);
        }
        Ok(found)
    }

    fn judge(&self, found: &Found, source: Source) -> Answer {
        let decision = self.workflow.decide_window(&found.window, found, &self.args, &self.tables);
        Answer { decision, version: self.workflow.id(), as_of: found.as_of, source }
    }

    fn before(&self, index: Index) -> Range<Index> {
        index - self.workflow.history() as Index..index
    }

    /// The time to decide on. Before there is a watermark or an event, the wall clock stands in.
    fn time(&self, watermark: Option<Millis>, newest_event: Option<Millis>) -> Millis {
        self.at.or(watermark.max(newest_event)).unwrap_or_else(now)
    }

    /// `Some(None)` if the time has to be given, because only the store knows the key's newest event.
    fn look(&self, stage: &KeyedStage, time: Option<Millis>) -> Option<Option<Glance>> {
        let aggregation = stage.aggregations().nth(self.place)?;
        let (view, series) = (aggregation.view(), self.series.as_str());
        let mut newest = view.newest_time(series).or(time);
        if newest.is_none() && self.at.is_none() {
            // The end of a file closes windows that lie beyond the watermark.
            let beyond = self.assigner.first_ending_after(stage.watermark())..aggregation.first_open();
            if aggregation.missing(series, beyond.clone(), 1).is_some() {
                return Some(None);
            }
            newest = view.newest_closed(series, beyond, 1).first().map(|window| window.start);
        }
        let as_of = self.time(known(stage.watermark()), newest);
        let index = self.assigner.first_ending_after(as_of);
        let window = view.window(series, index);
        let closed_before = |windows: Range<Index>| windows.start..windows.end.min(aggregation.first_open());
        let lacks_window =
            window.is_none() && aggregation.missing(series, closed_before(index..index + 1), 1).is_some();
        let (earlier, limit) = (closed_before(self.before(index)), self.workflow.history_limit());
        let found = Found {
            as_of,
            window: window.unwrap_or_else(|| self.empty(aggregation, index)),
            history: view.newest_closed(series, earlier.clone(), limit),
            periods: Vec::new(),
        };
        Some(Some(Glance { found, lacks_window, lacks_history: aggregation.missing(series, earlier, limit) }))
    }

    fn empty(&self, aggregation: &Aggregation, index: Index) -> Window {
        let (start, end) = (self.assigner.start(index), self.assigner.end(index));
        Window { index, start, end, ..aggregation.empty_window(&self.series, self.counter) }
    }

    /// Rows do not hold their events' times, so the start of the key's newest window stands for its newest event.
    fn stored_time(&self, config: &Config, task: &str, table: &Arc<Table>, store: &dyn Store) -> Result<Millis> {
        // A process with no pipeline need not be told how the store is divided.
        let progress = Manifest::read(store, task)?.progress;
        let frontier = progress.aggregations.get(&config.aggregations[self.place].name);
        let mut newest_event = None;
        if let (None, Some(newest)) = (self.at, frontier.and_then(|frontier| frontier.newest)) {
            let oldest = progress.watermark.or(progress.events.map(|events| events.start)).unwrap_or(CENTURY.start);
            let windows = self.assigner.first_ending_after(oldest)..newest + 1;
            newest_event = self.read(table, store, windows, 1)?.first().map(|window| window.start);
        }
        Ok(self.time(progress.watermark, newest_event))
    }

    fn read_all(&self, config: &Config, task: &str, store: &dyn Store) -> Result<Found> {
        let table = &Tables::of(config).windows[self.place];
        let as_of = self.stored_time(config, task, table, store)?;
        let index = self.assigner.first_ending_after(as_of);
        let empty = || self.empty(&Aggregation::new(config, &config.aggregations[self.place], table.clone()), index);
        let window = self.read_one(table, store, index)?.unwrap_or_else(empty);
        // Open rows are no history, and the newest may be open, so it reads on until it has enough closed ones.
        let (mut earlier, mut history) = (self.before(index), Vec::new());
        while history.len() < self.workflow.history_limit() {
            let rows = self.read(table, store, earlier.clone(), self.workflow.history_limit() - history.len())?;
            let Some(oldest) = rows.last() else { break };
            earlier.end = oldest.index;
            history.extend(rows.into_iter().filter(|window| window.closed));
        }
        Ok(Found { as_of, window, history, periods: Vec::new() })
    }

    fn read_one(&self, table: &Arc<Table>, store: &dyn Store, index: Index) -> Result<Option<Window>> {
        Ok(self.read(table, store, index..index + 1, 1)?.pop())
    }

    /// The key's newest `limit` stored windows among these, newest first.
    fn read(
        &self,
        table: &Arc<Table>,
        mut store: &dyn Store,
        windows: Range<Index>,
        limit: usize,
    ) -> Result<Vec<Window>> {
        // Row keys hold the years of one century.
        let first = windows.start.max(self.assigner.first_ending_after(CENTURY.start));
        let windows = first..windows.end.min(self.assigner.first_starting_from(CENTURY.end));
        if windows.is_empty() {
            return Ok(Vec::new());
        }
        let mut reads = WindowReads::new(table.clone(), self.assigner);
        reads.wanted.push(Missing { series: self.series.clone(), windows, limit });
        reads.fetch(&mut store)?;
        reads.rows.sort_by_key(|(_, index, _)| -index);
        Ok(reads.rows.iter().take(limit).map(|(_, index, row)| self.window_of(table, *index, row)).collect())
    }

    fn window_of(&self, table: &Table, index: Index, row: &Row) -> Window {
        let cells = row.cells();
        let matches_version = cells.text(dws::MATCHES_VERSION).parse().ok();
        let measures = table.columns.iter().enumerate().skip(table.fixed_columns());
        Window {
            series: self.series.clone(),
            index,
            start: self.assigner.start(index),
            end: self.assigner.end(index),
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
