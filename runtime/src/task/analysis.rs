//! Stage 2: a stored event goes to the aggregations and joins, and what they make goes to the workflows.
//!
//! Live runs, backtracks and `workflow test` all drive this, so they cannot disagree. The order of calls is
//! [`Analysis::set_watermark`], [`Analysis::settle`] until it is done, [`Analysis::want`] and [`Analysis::load`] for the
//! next events, and [`Analysis::add`] for each.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use weir_aggregator::{Aggregation, Faults, Join, Moment, Side, Timeliness};
use weir_executor::alert::Alert;
use weir_executor::{Errors, Executor, Workflows};
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::grid::Index;
use weir_schemas::rows::Rows;
use weir_schemas::table::Tables;
use weir_schemas::window::{Windows, split_series};
use weir_schemas::zone::TextTime;
use weir_schemas::{Millis, Result, rowkey};

use super::Read;
use crate::counts::{Counts, JoinCounts, WindowCounts};
use crate::progress::widen;

/// Windows are closed, and their history is read, this many at a time.
const CLOSE_AT_ONCE: usize = 512;

/// Says whether an event is to be taken under a key: a series, or a join's key.
pub type Filter<'a> = &'a dyn Fn(&Event, &str) -> bool;

/// What a run has to tell beyond its counts.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Events that came too late for a window, so that no workflow saw them there, and the starts of their windows.
    pub unjudged: u64,
    pub unjudged_windows: Option<Range<Millis>>,
    /// Of those, the ones whose row was not repaired because of retention.
    pub beyond_retention: u64,
    /// Expressions that had no answer: those of the configuration, by where they stand, and those of workflows.
    pub faults: BTreeMap<String, Faults>,
    pub workflow_errors: Vec<Errors>,
}

impl Remarks {
    /// Adds those of another task.
    pub fn join(&mut self, other: Self) {
        self.unjudged += other.unjudged;
        other.unjudged_windows.into_iter().for_each(|windows| widen(&mut self.unjudged_windows, windows));
        self.beyond_retention += other.beyond_retention;
        for (place, faults) in other.faults {
            self.faults.entry(place).or_insert(Faults { count: 0, example: faults.example }).count += faults.count;
        }
        other.workflow_errors.into_iter().for_each(|errors| errors.add_to(&mut self.workflow_errors));
    }
}

struct Windowed {
    aggregation: Aggregation,
    counts: WindowCounts,
    wanted: Vec<(Index, String)>,
    /// Workflows do not see earlier windows.
    judged_from: Index,
}

pub struct Analysis {
    windowed: Vec<Windowed>,
    joins: Vec<(Join, JoinCounts)>,
    executor: Executor,
    workflows: Arc<Workflows>,
    watermark: Millis,
    /// Whether something may have to close before the next event.
    due: bool,
    /// Whether every waiting left event is to be given as unmatched.
    ending: bool,
    late: Rows,
    alerts: Rows,
    remarks: Remarks,
    offset: Millis,
    cache_bytes: usize,
    series: String,
}

impl Analysis {
    pub fn new(config: &Config, tables: &Tables) -> Self {
        let windowed = config.aggregations.iter().zip(&tables.windows).map(|(settings, table)| Windowed {
            aggregation: Aggregation::new(config, settings, table.clone()),
            counts: WindowCounts::default(),
            wanted: Vec::new(),
            judged_from: Index::MIN,
        });
        let joins = config.joins.iter().zip(&tables.joined).map(|(join, table)| Join::new(config, join, table.clone()));
        Self {
            windowed: windowed.collect(),
            joins: joins.map(|join| (join, JoinCounts::default())).collect(),
            executor: Executor::new(config, tables),
            workflows: Arc::default(),
            watermark: Millis::MIN,
            due: true,
            ending: false,
            late: Rows::new(tables.late.clone()),
            alerts: Rows::new(tables.alerts.clone()),
            remarks: Remarks::default(),
            offset: config.offset(),
            cache_bytes: config.memory.closed_windows / config.aggregations.len().max(1),
            series: String::new(),
        }
    }

    pub fn aggregations(&self) -> impl Iterator<Item = &Aggregation> {
        self.windowed.iter().map(|windowed| &windowed.aggregation)
    }

    pub fn aggregations_mut(&mut self) -> impl Iterator<Item = &mut Aggregation> {
        self.due = true;
        self.windowed.iter_mut().map(|windowed| &mut windowed.aggregation)
    }

    pub fn into_aggregations(self) -> impl Iterator<Item = Aggregation> {
        self.windowed.into_iter().map(|windowed| windowed.aggregation)
    }

    pub fn executor(&self) -> &Executor {
        &self.executor
    }

    pub fn executor_mut(&mut self) -> &mut Executor {
        &mut self.executor
    }

    /// Takes back one entry of the checkpoint. Call [`Self::restored`] after the last.
    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        if change.is_in(Space::Episodes) {
            return self.executor.restore(change);
        }
        self.aggregations_mut().try_for_each(|aggregation| aggregation.restore(change))?;
        self.joins.iter_mut().try_for_each(|(join, _)| join.restore(change))
    }

    pub fn restored(&mut self) {
        self.aggregations_mut().for_each(Aggregation::restored);
    }

    pub fn workflows(&self) -> &Arc<Workflows> {
        &self.workflows
    }

    /// Events that were wanted before this have to be wanted again.
    pub fn set_workflows(&mut self, workflows: Arc<Workflows>, now: Millis) {
        let matchers = workflows.matchers();
        self.aggregations_mut().for_each(|aggregation| aggregation.set_matchers(&matchers));
        self.executor.set_workflows(workflows.clone(), now);
        self.workflows = workflows;
    }

    /// For a start in the middle of history: hides from the workflows the windows that began before `time`.
    pub fn judge_from(&mut self, time: Millis) {
        for windowed in &mut self.windowed {
            windowed.judged_from = windowed.aggregation.grid().first_starting_from(time);
        }
    }

    pub fn set_watermark(&mut self, watermark: Millis) {
        if watermark > self.watermark {
            self.watermark = watermark;
            for windowed in &mut self.windowed {
                self.due |= windowed.aggregation.set_watermark(watermark);
            }
            self.due |= self.joins.iter().any(|(join, _)| join.is_due(watermark));
        }
    }

    /// The watermark at which every window with events has closed, and no join waits.
    pub fn awaited(&self) -> Millis {
        let windows = self.aggregations().filter(|aggregation| aggregation.open_keys() > 0);
        let ends = windows.filter_map(|aggregation| Some(aggregation.grid().end(aggregation.newest()?)));
        ends.chain(self.joins.iter().filter_map(|(join, _)| join.awaited())).max().unwrap_or(Millis::MIN)
    }

    /// The watermark that closes every window that holds `time`.
    pub fn closing(&self, time: Millis) -> Millis {
        let ends =
            self.aggregations().map(|aggregation| aggregation.grid().end(*aggregation.grid().containing(time).end()));
        ends.max().unwrap_or(Millis::MIN)
    }

    /// Visits each series and join key that an event may be taken under.
    pub fn keys(&mut self, event: &Event, visit: &mut dyn FnMut(&str)) {
        for windowed in &self.windowed {
            if windowed.aggregation.series_of(event, &mut self.series) {
                visit(&self.series);
            }
        }
        for (join, _) in &self.joins {
            [Side::Left, Side::Right]
                .into_iter()
                .filter_map(|side| join.key_of(event, side))
                .for_each(|key| visit(&key));
        }
    }

    pub fn joins_wait(&self) -> bool {
        self.joins.iter().any(|(join, _)| join.awaited().is_some())
    }

    /// The input has ended: every window up to the last with events is due, and so is every waiting left event.
    pub fn end(&mut self) {
        for aggregation in self.aggregations_mut() {
            aggregation.newest().into_iter().for_each(|newest| aggregation.close_before(newest + 1));
        }
        self.end_joins();
    }

    pub fn end_joins(&mut self) {
        (self.ending, self.due) = (true, true);
    }

    pub fn is_due(&self) -> bool {
        self.due
    }

    /// Closes what is due. False if it stopped because `room` bytes are pending: commit, and call it again.
    pub fn settle(&mut self, read: Read<'_>, moment: Moment, room: usize) -> Result<bool> {
        for place in 0..self.windowed.len() {
            while self.due && !self.close_some(place, read, moment)? {
                if self.pending_bytes() >= room {
                    return Ok(false);
                }
            }
        }
        for place in 0..self.joins.len() {
            while self.due && self.release_one(place, moment.now) {
                if self.pending_bytes() >= room {
                    return Ok(false);
                }
            }
        }
        if std::mem::take(&mut self.due) {
            self.executor.join_watermark(self.watermark);
        }
        self.ending = false;
        Ok(true)
    }

    /// True when no window of this aggregation is due.
    fn close_some(&mut self, place: usize, read: Read<'_>, moment: Moment) -> Result<bool> {
        let windowed = &mut self.windowed[place];
        let closing = windowed.aggregation.closing(CLOSE_AT_ONCE);
        let index = windowed.aggregation.first_open();
        let unexpired = windowed.aggregation.first_unexpired().min(index);
        for (series, history) in self.executor.waking(place, index, CLOSE_AT_ONCE) {
            windowed.want(series, index - history as Index..index);
        }
        windowed.load(read)?;
        if !self.executor.advance(place, index, unexpired, &windowed.aggregation.view(), CLOSE_AT_ONCE, moment.now) {
            return Ok(false);
        }
        let Some((_, closing)) = closing else { return Ok(true) };
        let judged = index >= windowed.judged_from;
        let interest = |executor: &Executor, series: &str| {
            let event_type = rowkey::decode(split_series(series).1);
            executor.interest(place, &event_type).filter(|_| judged)
        };
        for series in &closing {
            let history = interest(&self.executor, series).map_or(0, |interest| interest.history);
            windowed.want(series, index - history as Index..index);
        }
        windowed.load(read)?;
        for series in &closing {
            let window = windowed.aggregation.close_next(moment);
            if let Some(window) = window.filter(|_| interest(&self.executor, series).is_some()) {
                self.executor.closed(place, &window, &windowed.aggregation.view(), moment.now);
            }
        }
        Ok(false)
    }

    /// Ends one wait or hold of a join. False if there is none to end.
    fn release_one(&mut self, place: usize, now: Millis) -> bool {
        let (join, counts) = &mut self.joins[place];
        match join.next_unmatched(if self.ending { Millis::MAX } else { self.watermark }) {
            Some(row) => {
                counts.unmatched += 1;
                self.executor.joined(place, &row, now);
                true
            }
            None => join.release_next(self.watermark),
        }
    }

    /// Notes the closed windows that an event needs and that are not in memory. Gives how many are wanted in all.
    pub fn want(&mut self, event: &Event, filter: Filter<'_>) -> usize {
        let time = event.time();
        for (place, windowed) in self.windowed.iter_mut().enumerate() {
            let history = self.executor.interest(place, event.event_type()).map(|interest| interest.history);
            let windows = windowed.aggregation.to_load(time, history);
            if !windows.is_empty()
                && windowed.aggregation.series_of(event, &mut self.series)
                && filter(event, &self.series)
            {
                windowed.want(&self.series, windows);
            }
        }
        self.windowed.iter().map(|windowed| windowed.wanted.len()).sum()
    }

    pub fn load(&mut self, read: Read<'_>) -> Result<()> {
        self.windowed.iter_mut().try_for_each(|windowed| windowed.load(read))
    }

    /// Nothing may be due, and what the event wants must be loaded.
    pub fn add(&mut self, event: &Event, filter: Filter<'_>, moment: Moment) {
        let late_key =
            |name: &str| format!("{}:{name}:{}", TextTime::new(event.time() + self.offset).as_str(), event.key);
        let mut list_as_late = |name: &str| {
            self.late.pack(&late_key(name), &[], |row| {
                row.text(&event.key).text(name).int(self.watermark);
            });
        };
        let (mut unjudged, mut beyond_retention) = (false, false);
        for (place, Windowed { aggregation, counts, judged_from, .. }) in self.windowed.iter_mut().enumerate() {
            if !aggregation.series_of(event, &mut self.series) || !filter(event, &self.series) {
                continue;
            }
            let Some(added) = aggregation.add(event, &self.series, moment) else { continue };
            match added.timeliness {
                Timeliness::OnTime => counts.on_time += 1,
                Timeliness::Late => counts.late += 1,
                Timeliness::TooLate => counts.too_late += 1,
            }
            if added.missed_any {
                list_as_late(aggregation.name());
                (unjudged, beyond_retention) = (true, beyond_retention || added.beyond_retention);
                let [first, last] = <[Index; 2]>::from(aggregation.grid().containing(event.time()).into_inner());
                let starts = aggregation.grid().start(first)..aggregation.grid().start(last + 1);
                widen(&mut self.remarks.unjudged_windows, starts);
            }
            let Some(interest) = self.executor.interest(place, event.event_type()) else { continue };
            let view = aggregation.view();
            for window in added.revised.filter_map(|index| view.window(&self.series, index)) {
                self.executor.revised(place, &window, &view, moment.now);
                // That may set a timer on a window that has already closed.
                self.due = true;
            }
            let open = *added.open.start().max(judged_from)..=*added.open.end();
            if interest.on_update && !open.is_empty() {
                self.executor.updated(place, &self.series, open, &view, moment.now);
            }
        }
        self.remarks.unjudged += u64::from(unjudged);
        self.remarks.beyond_retention += u64::from(beyond_retention);

        for (place, (join, counts)) in self.joins.iter_mut().enumerate() {
            for side in [Side::Left, Side::Right] {
                let Some(key) = join.key_of(event, side).filter(|key| filter(event, key)) else { continue };
                if join.is_too_late(event.time(), self.watermark) {
                    counts.too_late += 1;
                    list_as_late(join.name());
                    break;
                }
                for pair in join.add(event, side, &key) {
                    counts.pairs += 1;
                    self.executor.joined(place, &pair, moment.now);
                }
                self.due |= join.is_due(self.watermark);
            }
        }
    }

    /// Writes the open rows that changed. False if it stopped because `room` bytes are pending.
    pub fn refresh(&mut self, now: Millis, room: usize) -> bool {
        for place in 0..self.windowed.len() {
            while self.windowed[place].aggregation.refresh_next(now) {
                if self.pending_bytes() >= room {
                    return false;
                }
            }
        }
        true
    }

    /// About how much [`Self::seal`] would give.
    pub fn pending_bytes(&self) -> usize {
        let windows = self.aggregations().map(Aggregation::pending_bytes);
        let joins = self.joins.iter().map(|(join, _)| join.pending_bytes());
        windows.chain(joins).sum::<usize>() + self.executor.pending_bytes() + self.late.bytes()
    }

    /// Ends a commit. Adds its rows, those of the aggregations first and in their order, and gives each firing and
    /// resolving.
    pub fn seal(
        &mut self,
        rows: &mut Vec<Rows>,
        changes: &mut Changes,
        counts: &mut Counts,
        now: Millis,
    ) -> Vec<Alert> {
        let mut sealed = Counts::default();
        for Windowed { aggregation, counts, .. } in &mut self.windowed {
            let (written, changed) = aggregation.seal(changes, now);
            rows.push(written);
            sealed
                .aggregations
                .insert(aggregation.name().into(), WindowCounts { rows: changed, ..std::mem::take(counts) });
            for (version, faults) in aggregation.take_match_faults() {
                self.executor.note_error(version, faults.count, &faults.example);
            }
        }
        for (join, counts) in &mut self.joins {
            rows.push(join.seal(changes));
            sealed.joins.insert(join.name().into(), std::mem::take(counts));
        }
        let alerts = self.executor.drain(changes);
        alerts.iter().for_each(|alert| alert.write(&mut self.alerts));
        sealed.alerts = alerts.iter().filter(|alert| alert.resolved_at.is_none()).count() as u64;
        rows.extend([self.alerts.take(), self.late.take()]);
        counts.add(&sealed);
        alerts
    }

    /// If it says that it evicted anything, events have to be wanted again.
    pub fn trim(&mut self, published: u64) -> bool {
        let limit = self.cache_bytes;
        self.windowed.iter_mut().fold(false, |any, windowed| windowed.aggregation.trim(limit, published) | any)
    }

    pub fn remarks(&self) -> Remarks {
        let aggregations = self.aggregations().map(|each| (format!("aggregation {}", each.name()), each.faults()));
        let joins = self.joins.iter().map(|(join, _)| (format!("join {}", join.name()), join.faults()));
        let faults = aggregations.chain(joins).filter(|(_, faults)| faults.count > 0);
        let faults = faults.map(|(place, faults)| (place, faults.clone())).collect();
        Remarks { faults, workflow_errors: self.executor.errors(), ..self.remarks.clone() }
    }
}

impl Windowed {
    fn want(&mut self, series: &str, windows: Range<Index>) {
        let missing = windows.filter(|index| self.aggregation.is_missing(series, *index));
        self.wanted.extend(missing.map(|index| (index, series.to_owned())));
    }

    fn load(&mut self, read: Read<'_>) -> Result<()> {
        if self.wanted.is_empty() {
            return Ok(());
        }
        let mut wanted = std::mem::take(&mut self.wanted);
        wanted.sort_unstable();
        wanted.dedup();
        let grid = self.aggregation.grid();
        let keys: Vec<_> = wanted.iter().map(|(index, series)| grid.row_key(*index, series)).collect();
        let rows = read(self.aggregation.table(), &keys)?;
        wanted.iter().zip(rows).try_for_each(|((index, series), row)| self.aggregation.load(series, *index, row))
    }
}
