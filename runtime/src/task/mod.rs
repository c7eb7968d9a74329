//! A task: one ordered input, and one checkpoint. Steps in, commits out, with no thread, socket or clock.
//!
//! A commit holds the positions, counts, state and rows of exactly the steps before it. The only way out is the `Read`
//! that the caller lends, for rows that have left memory; they are read in batches, ahead of the events that need them.

mod analysis;
mod intake;
mod positions;
pub(crate) mod recipe;
mod step;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use weir_aggregator::{Clock, Moment};
use weir_executor::{Errors, Workflows};
use weir_ingest::files::Mark;
pub use weir_ingest::gate::Read;
use weir_ingest::record::Item;
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::config::Config;
use weir_schemas::rows::Rows;
use weir_schemas::table::{Table, Tables};
use weir_schemas::{Millis, Result};
use weir_store::Store;

pub use self::analysis::{Analysis, Filter, Remarks};
use self::intake::Intake;
use self::positions::Positions;
pub use self::step::{Step, counted_time};
use crate::counts::Counts;
use crate::exchange::{Batch, Inlet, Load, Outlet, Seat};
use crate::journal::{Commit, Journal, Outbox, Pointer, Post};
use crate::notify::Notices;
use crate::progress::{Frontier, Progress, known, widen};
use crate::shards::{Stage, shard_of};

/// The name of the one task of a process that is not in a cluster.
pub const MAIN: &str = "main";

/// Events are prefetched for until this many windows are wanted.
const MOST_WANTED: usize = 16_384;

/// Which part of the work a task does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Both stages, for every key.
    Whole,
    Shard(Seat),
}

impl Role {
    pub fn task(self) -> String {
        match self {
            Self::Whole => MAIN.into(),
            Self::Shard(seat) => seat.task(),
        }
    }

    /// Whether it does stage 2.
    pub fn judges(self) -> bool {
        !matches!(self, Self::Shard(Seat { stage: Stage::Ingest, .. }))
    }

    /// Whether the windows or join rows of this key are the task's.
    pub fn has(self, key: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Shard(seat) => shard_of(key, seat.shards) == seat.shard,
        }
    }
}

/// Why [`Task::work`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// Every step is done.
    Drained,
    /// The commit is as large as it may be: seal it.
    Full,
}

/// How much there is to commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unsealed {
    Nothing,
    /// Only time has passed.
    Time,
    Data,
}

pub struct Task {
    config: Arc<Config>,
    intake: Intake,
    analysis: Analysis,
    clock: Clock,
    positions: Positions,
    notices: Notices,
    role: Role,
    /// In a cluster: the task's input, and for stage 1, its way to stage 2.
    inlet: Option<Inlet>,
    outlet: Option<Outlet>,

    steps: VecDeque<Step>,
    /// For this many of the steps, all that they need is in memory.
    ready: usize,
    /// Set while open rows are being written.
    refreshing: bool,

    /// As of the last commit.
    progress: Progress,
    /// Those of the runs before this one.
    earlier_errors: Vec<Errors>,
    /// The commit that is being built.
    commit: u64,
    run: u64,
    counts: Counts,
    changes: Changes,
    rows: Vec<Rows>,
    unsealed: Unsealed,
    /// A commit is full at about this size.
    pub commit_bytes: usize,
}

/// What a sealed commit adds to its run.
pub struct Sealed {
    pub commit: Commit,
    pub counts: Counts,
}

impl Task {
    /// Loads the task of a journal that was just claimed, and publishes what its earlier owners had not.
    pub fn recover(config: &Arc<Config>, role: Role, journal: &mut Journal, post: Post<'_>) -> Result<Self> {
        let commit_bytes = match role {
            // A commit's batch for one shard has to fit a Kafka record.
            Role::Shard(_) => 6 << 20,
            // Each transaction rewrites the pages that it touches, so fewer are better.
            Role::Whole if journal.store().is_transactional() => 12 << 20,
            // HBase gains nothing from more.
            Role::Whole => 8 << 20,
        };
        let mut task = Self::new(config, role, journal.pointer(), commit_bytes);
        journal.recover(&mut |change| task.restore(change), post)?;
        task.analysis.restored();
        task.analysis.set_watermark(task.clock.watermark());
        Ok(task)
    }

    fn new(config: &Arc<Config>, role: Role, pointer: &Pointer, commit_bytes: usize) -> Self {
        let (tables, mut progress) = (Tables::of(config), pointer.progress.clone());
        // An aggregation that this run leaves out misses its events, should it come back.
        let mut earlier = std::mem::take(&mut progress.aggregations);
        for aggregation in &config.aggregations {
            let outdated = progress.events.is_some() && !recipe::is_current(config, aggregation, &earlier);
            let recipe = recipe::of(config, aggregation);
            let frontier = Frontier { recipe, outdated, ..earlier.remove(&aggregation.name).unwrap_or_default() };
            progress.aggregations.insert(aggregation.name.clone(), frontier);
        }
        let (name, mut clock) = (&role.task(), Clock::new(&config.time, progress.watermark.unwrap_or(Millis::MIN)));
        let seat = if let Role::Shard(seat) = role { Some(seat) } else { None };
        Self {
            config: config.clone(),
            role,
            inlet: seat.map(|seat| Inlet::new(seat, config, &progress, &mut clock)),
            outlet: seat.filter(|seat| seat.stage == Stage::Ingest).map(Outlet::new),
            intake: Intake::new(config, &tables, name, &progress),
            analysis: Analysis::new(config, &tables),
            clock,
            positions: Positions::new(&progress),
            notices: Notices::new(config, name),
            steps: VecDeque::new(),
            ready: 0,
            refreshing: false,
            earlier_errors: progress.workflow_errors.clone(),
            progress,
            commit: pointer.commit + 1,
            run: pointer.epoch,
            counts: Counts::default(),
            changes: Changes::default(),
            rows: Vec::new(),
            unsealed: Unsealed::Nothing,
            commit_bytes,
        }
    }

    fn restore(&mut self, change: Change<'_>) -> Result<()> {
        if change.is_in(Space::Files) { self.positions.restore(change) } else { self.analysis.restore(change) }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Where earlier runs left each file.
    pub fn marks(&self) -> Vec<Mark> {
        self.positions.marks()
    }

    /// The events of this run that gave no value, by type.
    pub fn valueless(&self) -> &BTreeMap<String, u64> {
        &self.intake.valueless
    }

    /// How many items were ever stored, duplicates, rejected and empty, sealed or not.
    pub fn taken(&self) -> [u64; 4] {
        let (sealed, more) = (&self.progress.counts, &self.counts);
        [
            sealed.stored + more.stored,
            sealed.duplicate + more.duplicate,
            sealed.rejected + more.rejected,
            sealed.empty + more.empty,
        ]
    }

    pub fn unsealed(&self) -> Unsealed {
        if self.analysis.pending_bytes() > 0 { Unsealed::Data } else { self.unsealed }
    }

    pub fn set_workflows(&mut self, workflows: Arc<Workflows>, now: Millis) {
        self.analysis.set_workflows(workflows, now);
        self.ready = 0;
    }

    /// Notes where a lane's source ends, for `status`.
    pub fn set_end(&mut self, lane: usize, end: Option<u64>) {
        self.positions.set_end(lane, end);
    }

    pub fn feed(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.steps.extend(steps);
    }

    /// Forgets the steps that have not been taken, and ends a refresh. The next run takes up both.
    pub fn abandon(&mut self) {
        (self.steps, self.ready, self.refreshing) = (VecDeque::new(), 0, false);
    }

    /// Takes steps until there are none or the commit is full. Commits up to `published` are in the tables.
    pub fn work(&mut self, read: Read<'_>, now: Millis, published: u64) -> Result<Pause> {
        let moment = Moment { now, commit: self.commit, run: self.run };
        if self.intake.trim(published) | self.analysis.trim(published) {
            self.ready = 0;
        }
        loop {
            let sending = self.outlet.as_ref().map_or(0, Outlet::pending_bytes);
            let room = self.commit_bytes.saturating_sub(self.intake.pending_bytes() + sending);
            if self.analysis.is_due() && !self.analysis.settle(read, moment, room)? {
                return Ok(Pause::Full);
            }
            self.refreshing = self.refreshing && !self.analysis.refresh(now, room);
            if self.refreshing || self.analysis.pending_bytes() >= room {
                return Ok(Pause::Full);
            }
            if self.ready == 0 {
                self.prefetch(read, now)?;
            }
            let Some(step) = self.steps.pop_front() else { return Ok(Pause::Drained) };
            self.ready -= 1;
            self.take(step, read, moment)?;
            self.analysis.set_watermark(self.clock.watermark());
        }
    }

    fn prefetch(&mut self, read: Read<'_>, now: Millis) -> Result<()> {
        if let Some(time) = self.progress.whole_from(&self.config, now) {
            self.analysis.aggregations_mut().for_each(|aggregation| aggregation.set_whole_from(time));
        }
        let mut ready = 0;
        for step in &self.steps {
            ready += 1;
            if step.events().map(|event| self.analysis.want(event, &|_, key| self.role.has(key))).last()
                > Some(MOST_WANTED)
            {
                break;
            }
        }
        self.analysis.load(read)?;
        self.intake.prefetch(&mut self.steps.range(..ready).flat_map(Step::parsed), read)?;
        self.ready = ready;
        Ok(())
    }

    fn take(&mut self, step: Step, read: Read<'_>, moment: Moment) -> Result<()> {
        let mut change = Unsealed::Data;
        match step {
            Step::Lanes(lanes) => {
                self.clock.extend_to(lanes);
                change = Unsealed::Nothing;
            }
            Step::Begin { lane, name, origin, start } => {
                // The lane's last file may have moved since it was saved.
                self.positions.save(&self.clock, &mut self.changes);
                let high = self.positions.begin(lane, name, origin, start);
                self.clock.observe(lane, high);
            }
            Step::Record { lane, record } => {
                for item in record.items {
                    let capped = self.config.time.cap_by_receipt;
                    let time = item.parsed().map(|parsed| counted_time(&parsed.event, record.received, capped));
                    self.take_item(item, read, moment)?;
                    if let Some(time) = time {
                        self.clock.observe(lane, time);
                        self.analysis.set_watermark(self.clock.watermark());
                    }
                }
                self.positions.advance(lane, record.next);
            }
            Step::Replay { reject, items } => {
                items.into_iter().try_for_each(|item| self.take_item(item, read, moment))?;
                self.intake.mark_replayed(&reject, moment.now);
            }
            Step::Presence { lane, presence } => self.clock.set(lane, Millis::MIN, presence),
            Step::Tick(elapsed) => {
                let before = self.clock.watermark();
                self.clock.drift(elapsed, self.analysis.awaited());
                change = if self.clock.watermark() > before { Unsealed::Time } else { Unsealed::Nothing };
            }
            Step::Batch(batch) => change = self.take_batch(*batch, read, moment)?,
            Step::Watermark(watermark) => self.clock.raise(watermark),
            Step::Refresh => (self.refreshing, change) = (true, Unsealed::Nothing),
            Step::End => self.analysis.end(),
        }
        self.unsealed = self.unsealed.max(change);
        Ok(())
    }

    fn take_batch(&mut self, mut batch: Batch, read: Read<'_>, moment: Moment) -> Result<Unsealed> {
        let is_news = self.inlet.as_mut().map(|inlet| inlet.admit(&mut batch, &mut self.clock)).transpose()?;
        if is_news != Some(true) {
            return Ok(Unsealed::Time);
        }
        let Batch { header, load, .. } = batch;
        let has_records = match load {
            Load::Items(items) => {
                items.into_iter().try_for_each(|(_, item)| self.take_item(item, read, moment))?;
                header.to > header.from
            }
            Load::Events(events) => {
                for event in &events {
                    self.settle_now(read, moment)?;
                    widen(&mut self.intake.events, event.time()..event.time() + 1);
                    self.analysis.add(event, &|_, key| self.role.has(key), moment);
                }
                !events.is_empty()
            }
        };
        let passed = self.inlet.as_mut().map_or(0, |inlet| inlet.follow(&header, &mut self.clock));
        match &mut self.outlet {
            Some(outlet) => {
                self.clock.drift(0, Millis::MIN);
                outlet.drift(passed);
            }
            // Other shards may have windows where this one has none, and its episodes end as those close.
            None => self.clock.drift(passed, self.analysis.awaited().max(self.analysis.closing(self.clock.highest()))),
        }
        Ok(if has_records { Unsealed::Data } else { Unsealed::Time })
    }

    /// Something is due only between the events of one record or batch, where no commit can come.
    fn settle_now(&mut self, read: Read<'_>, moment: Moment) -> Result<()> {
        if self.analysis.is_due() { self.analysis.settle(read, moment, usize::MAX).map(drop) } else { Ok(()) }
    }

    fn take_item(&mut self, item: Item, read: Read<'_>, moment: Moment) -> Result<()> {
        self.settle_now(read, moment)?;
        match (self.intake.take(item, moment.commit, moment.now, &mut self.counts), &mut self.outlet) {
            (Some(event), Some(outlet)) => outlet.send(event, |event, visit| self.analysis.keys(event, visit)),
            (Some(event), None) => self.analysis.add(&event, &|_, _| true, moment),
            (None, _) => {}
        }
        Ok(())
    }

    /// For a backtrack that is applied: adds its rows to the commit, and lets it change the windows to match.
    pub fn rewrite(&mut self, rows: Vec<Rows>, change: impl FnOnce(&mut Analysis, &mut Progress)) {
        self.rows.extend(rows);
        change(&mut self.analysis, &mut self.progress);
        (self.unsealed, self.ready) = (Unsealed::Data, 0);
    }

    pub fn seal(&mut self, now: Millis) -> Sealed {
        let (mut rows, mut changes) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.changes));
        let mut counts = std::mem::take(&mut self.counts);
        self.intake.seal(&mut rows);
        let alerts = self.analysis.seal(&mut rows, &mut changes, &mut counts, now);
        let mut notices = Rows::new(Arc::new(Table::system()));
        self.notices.enqueue(&alerts, self.commit, &mut notices);
        rows.push(notices);
        self.positions.save(&self.clock, &mut changes);

        let progress = &mut self.progress;
        progress.created.get_or_insert(now);
        progress.counts.add(&counts);
        progress.watermark = known(self.clock.watermark());
        progress.events.clone_from(&self.intake.events);
        progress.firing = self.analysis.executor().firing();
        progress.workflow_errors.clone_from(&self.earlier_errors);
        self.analysis.executor().errors().into_iter().for_each(|errors| errors.add_to(&mut progress.workflow_errors));
        progress.joins_wait = self.analysis.joins_wait();
        self.positions.describe(&self.clock, progress);
        for aggregation in self.analysis.aggregations() {
            let frontier = progress.aggregations.entry(aggregation.name().into()).or_default();
            (frontier.first_open, frontier.newest) = (aggregation.first_open(), aggregation.newest());
            (frontier.oldest_open, frontier.open_keys) = (aggregation.oldest_open(), aggregation.open_keys());
            frontier.open_written = !aggregation.has_unwritten();
        }
        self.inlet.iter().for_each(|inlet| inlet.describe(&self.clock, progress));
        let high = progress.watermark.map_or(Millis::MIN, |time| time + self.config.time.out_of_order.millis());
        let messages = self.outlet.as_mut().map(|outlet| outlet.seal(high, self.clock.is_idle(), &mut progress.sent));
        let outbox = Outbox { rows, messages: messages.unwrap_or_default() };
        let commit = Commit { number: self.commit, outbox, changes, progress: progress.clone() };
        (self.commit, self.unsealed) = (self.commit + 1, Unsealed::Nothing);
        Sealed { commit, counts }
    }
}
