//! One aggregation: events in, DWS rows out.
//!
//! A row equals the GROUP BY of every event that was added to its window, whatever their order. An open window gathers
//! events in panes; a closed one is revised from the state beside its row, however old it is.
//!
//! The caller steps it: [`Aggregation::set_watermark`], then [`Aggregation::closing`] and [`Aggregation::close_next`]
//! until no window is due, then events. Before an event, it loads what [`Aggregation::is_missing`] reports.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::config::{self, Config, TooLate};
use weir_schemas::event::Event;
use weir_schemas::grid::{Grid, Index};
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Table, dws};
use weir_schemas::window::{Matcher, VersionId, Window, Windows};
use weir_schemas::zone::TextTime;
use weir_schemas::{Millis, Result, codec};

use crate::Faults;
use crate::closed::{Closed, Entry};
use crate::counters::Counters;
use crate::measure::Definition;
use crate::open::Open;
use crate::series::Rolling;
use crate::tally::{Reading, Tally};

/// When a step happens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    /// The wall clock.
    pub now: Millis,
    /// The commit that will hold the step's effects.
    pub commit: u64,
    /// Differs from one run to the next.
    pub run: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeliness {
    OnTime,
    Late,
    TooLate,
}

/// What became of an event.
pub struct Added {
    pub timeliness: Timeliness,
    /// Whether any of its windows had expired.
    pub missed_any: bool,
    /// Whether an expired window went unrepaired because of retention.
    pub beyond_retention: bool,
    /// The closed windows that it revised and that workflows should see again.
    pub revised: Range<Index>,
    pub open: RangeInclusive<Index>,
}

/// How far closing has come. Stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Frontier {
    /// Every window before this one has closed.
    first_open: Index,
    /// The last series that has closed in `first_open`, if a commit came in the middle of that window.
    closed_through: Option<Arc<str>>,
    /// Where `first_open` is going.
    target: Index,
    /// The last window that ever had an event.
    newest: Option<Index>,
}

pub struct Aggregation {
    settings: config::Aggregation,
    grid: Grid,
    offset: Millis,
    lateness: Millis,
    too_late: TooLate,
    measures: Vec<Definition>,
    counters: Counters,
    faults: Faults,

    frontier: Frontier,
    saved_frontier: Option<Frontier>,
    first_unexpired: Index,
    /// Earlier windows may have lost rows to retention, and are not repaired.
    first_whole: Index,
    /// No window closes or expires before the watermark gets here.
    next_change: Millis,

    open: Open,
    closed: Closed,
    revised: Vec<(Arc<str>, Index)>,
    revised_bytes: usize,
    rows: Rows,
    rows_changed: u64,
}

impl Aggregation {
    pub fn new(config: &Config, settings: &config::Aggregation, table: Arc<Table>) -> Self {
        let grid = config.grid(settings);
        let first_open = grid.first_ending_after(Millis::MIN);
        Self {
            settings: settings.clone(),
            grid,
            offset: config.offset(),
            lateness: config.lateness(settings.allowed_lateness),
            too_late: config.time.too_late,
            measures: settings.measures.iter().map(|(name, measure)| Definition::new(name, measure)).collect(),
            counters: Counters::default(),
            faults: Faults::default(),
            frontier: Frontier { first_open, closed_through: None, target: first_open, newest: None },
            saved_frontier: None,
            first_unexpired: first_open,
            first_whole: first_open,
            next_change: Millis::MIN,
            open: Open::default(),
            closed: Closed::new(first_open),
            revised: Vec::new(),
            revised_bytes: 0,
            rows: Rows::new(table),
            rows_changed: 0,
        }
    }

    pub fn name(&self) -> &str {
        &self.settings.name
    }

    pub fn grid(&self) -> &Grid {
        &self.grid
    }

    pub fn table(&self) -> &Arc<Table> {
        &self.rows.table
    }

    pub fn first_open(&self) -> Index {
        self.frontier.first_open
    }

    pub fn first_unexpired(&self) -> Index {
        self.first_unexpired
    }

    /// The oldest open window that has events.
    pub fn oldest_open(&self) -> Option<Index> {
        self.open.next_due()
    }

    /// The last window that ever had an event.
    pub fn newest(&self) -> Option<Index> {
        self.frontier.newest
    }

    /// The number of keys with an open window.
    pub fn open_keys(&self) -> usize {
        self.open.len()
    }

    pub fn set_matchers(&mut self, matchers: &[Matcher]) {
        self.counters.set(matchers.iter().filter(|matcher| matcher.aggregation == self.settings.name));
    }

    /// Windows that start before `time` may have lost rows to retention.
    pub fn set_whole_from(&mut self, time: Millis) {
        self.first_whole = self.grid.first_starting_from(time);
    }

    /// Says whether any window closes or expires.
    pub fn set_watermark(&mut self, watermark: Millis) -> bool {
        if watermark < self.next_change {
            return false;
        }
        let first_open = self.grid.first_ending_after(watermark);
        self.frontier.target = self.frontier.target.max(first_open);
        self.first_unexpired = self.grid.first_ending_after(watermark.saturating_sub(self.lateness));
        self.next_change = self.grid.end(first_open).min(self.grid.end(self.first_unexpired) + self.lateness);
        true
    }

    /// Makes every window before `index` due, whatever the watermark.
    pub fn close_before(&mut self, index: Index) {
        self.frontier.target = self.frontier.target.max(index);
    }

    /// The window that closes next, and up to `limit` of its series; `None` when no window is due.
    pub fn closing(&mut self, limit: usize) -> Option<(Index, Vec<Arc<str>>)> {
        while let Some(index) = self.open.next_due().filter(|index| *index < self.frontier.target) {
            self.open_from(index);
            let series = self.open.closing(index, limit);
            if !series.is_empty() {
                return Some((index, series));
            }
        }
        self.open_from(self.frontier.target);
        None
    }

    fn open_from(&mut self, index: Index) {
        if index > self.frontier.first_open {
            (self.frontier.first_open, self.frontier.closed_through) = (index, None);
        }
    }

    /// Closes the next of the series that [`Self::closing`] gave, and writes its row.
    pub fn close_next(&mut self, moment: Moment) -> Option<Window> {
        let (series, mut snapshot) = self.open.close_next()?;
        snapshot.tally.version = self.counters.assigned(&series, snapshot.index).unwrap_or(snapshot.tally.version);
        let entry = Entry { tally: snapshot.tally, run: moment.run, pinned_by: moment.commit, ..Entry::default() };
        let window = self.closed_window(&series, snapshot.index, &entry);
        self.write(&window, &codec::encode(&(&entry.tally, entry.run)), moment.now);
        self.rows_changed += u64::from(!snapshot.reported);
        self.closed.insert(series.clone(), snapshot.index, entry);
        self.frontier.closed_through = Some(series);
        Some(window)
    }

    /// See [`config::Aggregation::series_of`].
    pub fn series_of(&self, event: &Event, series: &mut String) -> bool {
        self.settings.series_of(event, series)
    }

    /// The first window that an event may still change.
    fn first_changeable(&self) -> Index {
        match self.too_late {
            TooLate::Repair => self.first_whole.min(self.first_unexpired),
            TooLate::SetAside => self.first_unexpired,
        }
    }

    /// The windows that may be in the store and not in memory, among those that an event at `time` would change, and
    /// those that a workflow with this `history` would then look at.
    pub fn to_load(&self, time: Millis, history: Option<usize>) -> Range<Index> {
        let windows = self.grid.containing(time);
        let changed = self.first_changeable().max(*windows.start());
        let judged = self.first_unexpired.max(*windows.start());
        let Some(history) = history.filter(|_| judged <= *windows.end()) else {
            return changed..self.closed.complete_from().min(windows.end() + 1);
        };
        // It may judge every open window again, and asks of a revised one whether a later one has events.
        let seen = judged.min(self.frontier.first_open) - history as Index;
        // No window is before the epoch, where `first_open` is until there is a watermark.
        changed.min(seen).max(0)..self.closed.complete_from()
    }

    /// Whether the window has to be read from the store before it is changed or looked at.
    pub fn is_missing(&self, series: &str, index: Index) -> bool {
        index < self.closed.complete_from() && !self.is_open(series, index) && self.closed.get(series, index).is_none()
    }

    fn is_open(&self, series: &str, index: Index) -> bool {
        let Frontier { first_open, closed_through, .. } = &self.frontier;
        index > *first_open || index == *first_open && closed_through.as_deref().is_none_or(|last| series > last)
    }

    /// Takes what the store has for a missing window.
    pub fn load(&mut self, series: &str, index: Index, row: Option<Row>) -> Result<()> {
        let mut entry = Entry::default();
        if let Some(row) = row.filter(|row| !row.state.is_empty()) {
            (entry.tally, entry.run) = codec::decode(&row.state)?;
            entry.revision = row.cells().int(dws::REVISION).unwrap_or_default();
        }
        self.closed.insert(series.into(), index, entry);
        Ok(())
    }

    /// Adds an event of `series`; `None` if `where` leaves it out. No window may be due.
    pub fn add(&mut self, event: &Event, series: &str, moment: Moment) -> Option<Added> {
        if self.settings.filter.as_ref().is_some_and(|filter| !self.faults.or_false(filter.test(event))) {
            return None;
        }
        let time = event.time();
        let (first, last) = self.grid.containing(time).into_inner();
        let (first_open, first_changeable) = (self.frontier.first_open, self.first_changeable());
        self.frontier.newest = self.frontier.newest.max(Some(last));

        let samples = self.measures.iter().map(|measure| measure.sample(event, &mut self.faults)).collect();
        let reading = Reading { time, value: event.value(), measures: &self.measures, samples };
        let assigned = self.counters.assigned(series, last);
        let mut verdicts = self.counters.judge(event, event.event_type());
        if last >= first_open {
            let version = assigned.unwrap_or(verdicts.active);
            self.open.add(series, ((first, last), first_open), version, &reading, &mut verdicts);
        }
        let closed = first.max(first_changeable)..first_open.min(last + 1);
        if !closed.is_empty() {
            let series = Arc::<str>::from(series);
            for index in closed.clone() {
                self.closed.update(&series, index, |entry| {
                    if entry.tally.is_empty() {
                        entry.tally = Tally::new(verdicts.active, 0);
                    }
                    let version = entry.tally.version;
                    entry.tally.add(&reading);
                    verdicts.count(&mut entry.tally, version.as_slice());
                    entry.revision += 1;
                    entry.pinned_by = moment.commit;
                    self.rows_changed += u64::from(std::mem::replace(&mut entry.run, moment.run) != moment.run);
                    if !std::mem::replace(&mut entry.unwritten, true) {
                        self.revised.push((series.clone(), index));
                        self.revised_bytes += 2 * entry.tally.bytes();
                    }
                });
            }
        }
        Some(Added {
            timeliness: match () {
                () if first >= first_open => Timeliness::OnTime,
                () if last < self.first_unexpired => Timeliness::TooLate,
                () => Timeliness::Late,
            },
            missed_any: first < self.first_unexpired,
            beyond_retention: first < first_changeable && self.too_late == TooLate::Repair,
            revised: closed.start.max(self.first_unexpired)..closed.end,
            open: first.max(first_open)..=last,
        })
    }

    pub fn has_unwritten(&self) -> bool {
        self.open.has_unwritten()
    }

    /// Writes the changed open rows of one more series. False if there was none.
    pub fn refresh_next(&mut self, now: Millis) -> bool {
        let Some((series, snapshots)) = self.open.next_unwritten() else { return false };
        for snapshot in snapshots {
            self.write(&self.window(&series, snapshot.index, &snapshot.tally), &[], now);
            self.rows_changed += u64::from(!snapshot.reported);
        }
        true
    }

    fn window(&self, series: &str, index: Index, tally: &Tally) -> Window {
        let (start, end) = (self.grid.start(index), self.grid.end(index));
        let matches_version = self.counters.assigned(series, index).unwrap_or(tally.version);
        Window { series: series.into(), index, start, end, matches_version, ..tally.read(&self.measures) }
    }

    fn closed_window(&self, series: &str, index: Index, entry: &Entry) -> Window {
        Window { closed: true, revision: entry.revision, ..self.window(series, index, &entry.tally) }
    }

    /// The first open window of a series with no events, as `version` would count it.
    pub fn empty_window(&self, series: &str, version: Option<VersionId>) -> Window {
        self.window(series, self.frontier.first_open, &Tally::new(version, 0))
    }

    fn write(&mut self, window: &Window, state: &[u8], now: Millis) {
        let version = window.matches_version.map(|version| version.to_string()).unwrap_or_default();
        self.rows.pack(&self.grid.row_key(window.index, &window.series), state, |row| {
            row.bytes(TextTime::new(now + self.offset).as_bytes()).int(window.count);
            row.double(window.avg).double(window.max).double(window.min).double(window.variance);
            row.int(window.matches()).text(&version).text(&window.key()).text(&window.event_type());
            row.int(window.start).int(window.end).int(window.value_count).double(window.sum);
            row.int(i64::from(window.closed)).int(window.revision);
            for measure in &window.measures {
                row.datum(measure);
            }
        });
    }

    pub fn view(&self) -> View<'_> {
        View { aggregation: self, series: RefCell::default(), rolling: RefCell::default() }
    }

    /// About how much [`Self::seal`] would give.
    pub fn pending_bytes(&self) -> usize {
        self.rows.bytes() + self.revised_bytes + self.open.unsaved_bytes()
    }

    /// Ends a commit: saves what changed, and gives the rows to write and how many of them are new to this run.
    pub fn seal(&mut self, changes: &mut Changes, now: Millis) -> (Rows, u64) {
        for (series, index) in std::mem::take(&mut self.revised) {
            self.closed.update(&series, index, |entry| entry.unwritten = false);
            if let Some(entry) = self.closed.get(&series, index) {
                self.write(&self.closed_window(&series, index, entry), &codec::encode(&(&entry.tally, entry.run)), now);
            }
        }
        self.revised_bytes = 0;
        self.open.save(&self.settings.name, changes);
        if self.saved_frontier.as_ref() != Some(&self.frontier) {
            changes.put(Space::Aggregation, &self.settings.name, &self.frontier);
            self.saved_frontier = Some(self.frontier.clone());
        }
        (self.rows.take(), std::mem::take(&mut self.rows_changed))
    }

    /// Evicts closed windows beyond `limit` bytes. If it says that it did, windows may be missing again.
    pub fn trim(&mut self, limit: usize, published: u64) -> bool {
        self.closed.trim(limit, published)
    }

    /// Takes back one entry of the checkpoint, if it is its own. Call [`Self::restored`] after the last.
    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        if change.is_in(Space::Pane) {
            self.open.restore(&self.settings.name, change)?;
        } else if change.is_in(Space::Aggregation) && change.decode_key::<&str>()? == self.settings.name {
            self.frontier = change.decode_value()?;
            self.saved_frontier = Some(self.frontier.clone());
        }
        Ok(())
    }

    pub fn restored(&mut self) {
        let Frontier { first_open, closed_through, newest, .. } = &self.frontier;
        self.open.reschedule(*first_open, closed_through.as_deref());
        if let Some(newest) = newest {
            self.closed = Closed::new((first_open + Index::from(closed_through.is_some())).min(newest + 1));
        }
    }

    /// Failed evaluations of `where` and `count_if`.
    pub fn faults(&self) -> &Faults {
        &self.faults
    }

    /// Failed evaluations of `match` since the last call.
    pub fn take_match_faults(&mut self) -> BTreeMap<VersionId, Faults> {
        std::mem::take(&mut self.counters.faults)
    }

    /// For backtracks: makes a window that has no events yet name `version`, whichever is active.
    pub fn assign(&mut self, series: &str, index: Index, version: Option<VersionId>) {
        self.counters.assign(series, index, version);
    }

    /// For backtracks, whose events come in order: drops the closed windows before `index`.
    pub fn forget_before(&mut self, index: Index) {
        self.closed.forget_before(index);
        self.counters.forget_assigned_before(index);
    }

    /// For backtracks that are applied: rows up to the window `newest` have been rewritten from outside, and `open`, if
    /// given, is a recomputed copy of this aggregation whose open windows replace these. No window may be due.
    pub fn rewritten(&mut self, newest: Option<Index>, open: Option<Self>) {
        self.frontier.newest = self.frontier.newest.max(newest);
        self.closed = Closed::new(self.frontier.first_open);
        if let Some(recomputed) = open {
            self.open.replace(recomputed.open);
        }
    }
}

/// The windows of an aggregation, for workflows. Asking for a key's open windows in order merges each pane once.
pub struct View<'a> {
    aggregation: &'a Aggregation,
    /// The series that was asked for last, and what was merged for it.
    series: RefCell<Option<Arc<str>>>,
    rolling: RefCell<Option<Box<Rolling>>>,
}

impl Windows for View<'_> {
    fn window(&self, series: &str, index: Index) -> Option<Window> {
        let aggregation = self.aggregation;
        if !aggregation.is_open(series, index) {
            let entry = aggregation.closed.get(series, index).filter(|entry| !entry.tally.is_empty())?;
            return Some(aggregation.closed_window(series, index, entry));
        }
        let open = aggregation.open.get(series)?;
        let (name, rolling) = (&mut *self.series.borrow_mut(), &mut *self.rolling.borrow_mut());
        if name.as_deref() != Some(series) {
            (*name, *rolling) = (Some(open.name.clone()), None);
        }
        let tally = Rolling::merge(rolling, &open.panes, index);
        (!tally.is_empty()).then(|| aggregation.window(series, index, &tally))
    }

    fn open(&self, series: &str) -> Vec<Index> {
        self.aggregation.open.get(series).map(|open| open.windows(open.due, |_| true)).unwrap_or_default()
    }
}
