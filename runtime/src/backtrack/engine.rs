//! Feeds a period's events to stage 2, and what comes out of it to the comparisons.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use weir_aggregator::{Aggregation, Moment};
use weir_executor::{Subject, Workflows};
use weir_schemas::changes::Changes;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::grid::Index;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Table, Tables};
use weir_schemas::zone::{iso, now};
use weir_schemas::{Error, Millis, Result, value};
use weir_store::{Store, Visit};

use super::alerts::Episodes;
use super::late::Lateness;
use super::rows::{Comparison, Versions};
use super::{Control, Difference, Listener, Request, Summary, stretches};
use crate::counts::Counts;
use crate::shards::Stage;
use crate::snapshot::Snapshot;
use crate::task::{Analysis, counted_time};

/// Rows are compared, and written if they are applied, in batches of about this many bytes.
const BATCH: usize = 8 << 20;

/// Commits rewritten rows. It is also given the last window with events, of each aggregation.
pub type Writer<'a> = &'a mut dyn FnMut(Vec<Rows>, Vec<Option<Index>>) -> Result<()>;

pub struct Outcome {
    pub summary: Summary,
    /// For each aggregation whose open windows were recomputed whole: its copy, and deletes of rows with no events.
    pub open: Vec<Option<(Aggregation, Rows)>>,
}

pub struct Engine<'a> {
    config: &'a Config,
    store: &'a dyn Store,
    snapshot: &'a Snapshot,
    listener: Listener<'a>,
    writer: Option<Writer<'a>>,
    analysis: Analysis,
    comparisons: Vec<Comparison<'a>>,
    episodes: Episodes<'a>,
    lateness: Lateness<'a>,
    /// The events to read, and those of them that are not only a warm-up.
    scanned: Range<Millis>,
    counted: Range<Millis>,
    history: Index,
    order_matters: bool,
    /// The highest time that an event has counted for, and the live run's watermark.
    highest: Millis,
    watermark: Millis,
    moment: Moment,
    /// ODS rows whose value is not what `values` now gives.
    revalued: Rows,
    summary: Summary,
}

impl<'a> Engine<'a> {
    pub fn new(
        config: &'a Config,
        store: &'a dyn Store,
        snapshot: &'a Snapshot,
        workflows: &Arc<Workflows>,
        request: &Request,
        listener: Listener<'a>,
        writer: Option<Writer<'a>>,
    ) -> Result<Self> {
        let (tables, moment) = (Tables::of(config), Moment { now: now(), ..Moment::default() });
        let (mut summary, mut period) = (Summary::default(), request.period.clone());
        let stored = snapshot.events().unwrap_or_default();
        let longest = config.aggregations.iter().map(|aggregation| aggregation.size.millis()).max().unwrap_or_default();
        if let Some(whole) =
            snapshot.whole_from(config, moment.now).filter(|at| *at > period.start.max(stored.start - longest))
        {
            let time = iso(whole, config.offset());
            summary.notes.push(format!("windows before {time} are left alone: they may have lost rows to retention"));
            period.start = whole;
        }

        let workflows = request.workflow.clone().map_or(workflows.clone(), |chosen| Arc::new(workflows.only(chosen)));
        let running: Vec<_> = workflows.active().filter(|_| !request.verify).cloned().collect();
        let mut analysis = match running.iter().any(|workflow| matches!(workflow.subject(), Subject::Join { .. })) {
            true => Analysis::new(config, &tables),
            false => Analysis::new(&Config { joins: Vec::new(), ..config.clone() }, &tables),
        };
        if request.verify {
            analysis.aggregations_mut().for_each(|aggregation| aggregation.set_matchers(&workflows.matchers()));
        } else {
            analysis.set_workflows(workflows, moment.now);
        }

        let mut comparisons: Vec<_> = (analysis.aggregations().enumerate())
            .map(|(place, aggregation)| {
                let versions = Versions::new(request, place);
                Comparison::new(aggregation, snapshot, &period, versions, writer.is_some(), &mut summary.notes)
            })
            .collect();
        let episodes = Episodes::new(config, &running, period.clone());
        let spans = comparisons.iter().map(Comparison::span).chain(episodes.span_of_joins());
        let counted = spans.filter(|span| !span.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let counted = counted.unwrap_or_default();
        let warm_start = episodes.warm_up(store, snapshot, counted.start)?;
        analysis.judge_from(warm_start);
        comparisons.iter_mut().for_each(|comparison| comparison.start_at(warm_start));
        Ok(Self {
            config,
            store,
            snapshot,
            listener,
            writer,
            analysis,
            comparisons,
            episodes,
            lateness: Lateness::new(config, store, snapshot),
            scanned: warm_start.max(stored.start)..counted.end.min(stored.end),
            counted,
            history: running.iter().map(|workflow| workflow.history() as Index).max().unwrap_or_default(),
            order_matters: running.iter().any(|workflow| workflow.sees_order()),
            highest: Millis::MIN,
            watermark: snapshot.watermark().unwrap_or(Millis::MIN),
            moment,
            revalued: Rows::new(tables.events),
            summary,
        })
    }

    pub fn run(mut self, control: &Control) -> Result<Outcome> {
        if let Some(stretches) = self.stretches() {
            for stretch in stretches {
                self.read_unordered(stretch, control)?;
            }
        } else if !self.scanned.is_empty() {
            self.read_in_order(control)?;
        }
        self.close()?;
        for difference in self.episodes.differences(self.store, self.snapshot, &mut self.lateness, &mut self.summary)? {
            (self.listener)(Difference::Alert(difference))?;
        }
        for errors in self.analysis.executor().errors() {
            let (version, count, example) = (errors.version, errors.count, errors.example);
            self.summary.notes.push(format!("workflow {version}: {count} expression errors, such as: {example}"));
        }
        control.report(self.summary.events, 1.0);
        let open = self.analysis.into_aggregations().zip(self.comparisons);
        let open = open.map(|(aggregation, comparison)| Some((aggregation, comparison.into_open_deletes()?)));
        Ok(Outcome { summary: self.summary, open: open.collect() })
    }

    /// On average, over all that is stored.
    fn events_per_milli(&self) -> f64 {
        self.snapshot.events().map_or(0.0, |all| self.snapshot.counts().stored as f64 / (all.end - all.start) as f64)
    }

    fn stretches(&self) -> Option<Vec<Range<Millis>>> {
        let fewest = self.store.unordered_pays_from().filter(|_| !self.order_matters && !self.scanned.is_empty())?;
        stretches::cut(self.config, &self.scanned, self.events_per_milli(), fewest)
    }

    fn read_in_order(&mut self, control: &Control) -> Result<()> {
        let (store, table, period) = (self.store, self.revalued.table.clone(), self.scanned.clone());
        let scan = |visit: Visit<'_>| store.scan_events(&table, period, visit);
        self.read(scan, control, |engine, time| engine.advance().map(|()| time))
    }

    fn read_unordered(&mut self, stretch: Range<Millis>, control: &Control) -> Result<()> {
        let (store, table) = (self.store, self.revalued.table.clone());
        let (mut reached, step) = (stretch.start as f64, self.events_per_milli().recip());
        let scan = |visit: Visit<'_>| store.scan_events_unordered(&table, stretch.clone(), visit);
        self.read(scan, control, |engine, _| {
            reached += step;
            engine.settle().map(|()| stretch.end.min(reached as Millis))
        })?;
        self.advance()
    }

    /// Takes the events of a scan. `then` is given the time of each, and says which time the backtrack has reached.
    fn read(
        &mut self,
        scan: impl FnOnce(Visit<'_>) -> Result<()>,
        control: &Control,
        mut then: impl FnMut(&mut Self, Millis) -> Result<Millis>,
    ) -> Result<()> {
        let (mut outcome, Range { start, end }) = (Ok(()), self.scanned.clone());
        scan(&mut |row| {
            outcome = self.take(row).and_then(|time| then(self, time)).and_then(|reached| {
                control.report(self.summary.events, (reached - start) as f64 / (end - start) as f64);
                if control.is_cancelled() { Err(Error::failure("the backtrack was cancelled")) } else { Ok(()) }
            });
            if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        outcome
    }

    /// Gives the event's time.
    fn take(&mut self, row: Row) -> Result<Millis> {
        let (stamp, mut event) = (row.stamp, Event::from(row));
        let (time, value) = (event.time(), value::read(&event, &self.config.values));
        let counts = self.counted.contains(&time);
        if value != event.value() {
            event.set_value(value);
            if counts && self.writer.is_some() {
                self.revalued.put(&event.key, &event.cells, &[]);
            }
        }
        self.summary.events += u64::from(counts);
        if self.comparisons.iter().any(|comparison| comparison.is_loaded_before(time)) {
            for (comparison, aggregation) in self.comparisons.iter_mut().zip(self.analysis.aggregations_mut()) {
                comparison.load_through(time, self.store, aggregation)?;
            }
        }
        let snapshot = self.snapshot;
        self.analysis.add(&event, &|event, key| snapshot.has_taken(key, event.principal(), stamp), self.moment);
        self.highest = self.highest.max(counted_time(&event, Millis::MAX, self.config.time.cap_by_receipt));
        Ok(time)
    }

    /// Moves the watermark after the events so far. What the live run has not closed stays open here too.
    fn advance(&mut self) -> Result<()> {
        let watermark = self.highest.saturating_sub(self.config.time.out_of_order.millis());
        self.analysis.set_watermark(watermark.min(self.watermark));
        self.settle()
    }

    fn settle(&mut self) -> Result<()> {
        // No event comes after its window has closed, and no window is evicted, so none is asked for.
        let read = &mut |_: &Table, keys: &[String]| Ok(vec![None; keys.len()]);
        while self.analysis.is_due() && !self.analysis.settle(read, self.moment, BATCH)? {
            self.flush()?;
        }
        if self.analysis.pending_bytes() + self.revalued.bytes() >= BATCH { self.flush() } else { Ok(()) }
    }

    /// After the last event: closes what the live run has closed, and writes the rest as open.
    fn close(&mut self) -> Result<()> {
        self.analysis.set_watermark(self.watermark.min(self.counted.end));
        for (comparison, aggregation) in self.comparisons.iter().zip(self.analysis.aggregations_mut()) {
            aggregation.close_before(comparison.closes_before(aggregation));
        }
        if self.snapshot.pointers(Stage::Aggregate).all(|pointer| !pointer.progress.joins_wait) {
            self.analysis.end_joins();
        }
        self.settle()?;
        while !self.analysis.refresh(self.moment.now, BATCH) {
            self.flush()?;
        }
        self.flush()?;
        // What is stored and was not recomputed has no events.
        loop {
            let mut more = false;
            for (comparison, aggregation) in self.comparisons.iter_mut().zip(self.analysis.aggregations_mut()) {
                more |= comparison.load_rest(self.store, aggregation)?;
            }
            self.flush()?;
            if !more {
                return Ok(());
            }
        }
    }

    fn flush(&mut self) -> Result<()> {
        let mut rows = Vec::new();
        self.episodes.take(self.analysis.seal(
            &mut rows,
            &mut Changes::default(),
            &mut Counts::default(),
            self.moment.now,
        ));
        let (mut rewritten, mut newest) = (vec![self.revalued.take()], Vec::new());
        let aggregations = self.analysis.aggregations_mut();
        for ((comparison, aggregation), rows) in self.comparisons.iter_mut().zip(aggregations).zip(&rows) {
            for mut difference in comparison.compare(rows, aggregation.first_open(), &mut self.summary) {
                difference.late = self.lateness.explains_row(aggregation, &difference)?;
                (self.listener)(Difference::Row(difference))?;
            }
            aggregation.forget_before(aggregation.first_open() - self.history);
            rewritten.push(comparison.take_rewritten());
            newest.push(aggregation.newest());
        }
        self.writer.as_mut().map_or(Ok(()), |write| write(rewritten, newest))
    }
}
