//! One process that owns the task, or believes so. The threads of a live run are its moves, made in any order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use weir_aggregator::PartitionStatus;
use weir_ingest::record::{Position, Record};
use weir_ingest::source::inbox::Origin;
use weir_schemas::{Millis, Result};
use weir_store::Store;
use weir_store::retry::RetryingStore;
use weir_support::Shutdown;

use super::scenario::{Act, Scenario, release_after};
use super::world::World;
use super::{Omission, one_in, pick};
use crate::checkpoint::progress::Progress;
use crate::checkpoint::topology::MAIN;
use crate::checkpoint::{CheckpointLog, Commit, Committed, CompactionPolicy, Holder, Published, WallClock};
use crate::task::{Pause, Step, Task, TaskScope, driver};

pub const TOPIC: &str = "events";
const MAX_UNPUBLISHED: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Reading,
    /// The last acts are planned.
    Closing,
    /// The last commit is sealed.
    Closed,
}

pub struct Process {
    rng: Rng,
    clock: WallClock,
    log: CheckpointLog,
    shutdown: Shutdown,
    task: Task,
    /// The acts that the task has taken, in this process and before it; those that it has been fed; and those to come.
    history: Vec<Act>,
    fed: VecDeque<Act>,
    planned: VecDeque<Act>,
    /// Why the task last paused; `None` if it has to work before anything else.
    pause: Option<Pause>,
    phase: Phase,
    sealed: VecDeque<Commit>,
    committed: VecDeque<Committed>,
    unacknowledged: VecDeque<Published>,
    last_sealed: u64,
    published: u64,
}

/// Hands one act to a task.
pub fn perform(scenario: &Scenario, task: &mut Task, act: Act, now: Millis) {
    let step = match act {
        Act::Record { partition, offset } => {
            let sent = &scenario.partitions[partition][offset];
            let items = scenario.parser.items(sent.text.as_bytes(), now, &|| format!("{partition}@{offset}"));
            let next = Position { offset: offset as u64 + 1, digest: 0 };
            Step::Record { lane: partition, record: Record { next, received: sent.received, items } }
        }
        Act::Status { partition, presence } => Step::Presence { lane: partition, presence },
        Act::Tick(elapsed) => Step::Tick(elapsed),
        Act::Watermark(watermark) => Step::Watermark(watermark),
        Act::Refresh => Step::Refresh,
        Act::End => Step::End,
        Act::Release(place) => return task.set_workflows(scenario.releases[place].workflows.clone(), now),
    };
    task.feed([step]);
}

/// Claims the task, and sets it up as `history_of` its checkpoint left it, so that a restart changes no result.
pub fn recover(
    scenario: &Scenario,
    store: Arc<dyn Store>,
    clock: &WallClock,
    token: u64,
    history_of: impl Fn(&Task) -> Vec<Act>,
) -> Result<(CheckpointLog, Task, Vec<Act>)> {
    let holder = Holder { host: "simulated".into(), pid: 0, realm: None, token };
    let mut log =
        CheckpointLog::open(RetryingStore::with_longest_pause(store, Duration::ZERO), MAIN, holder, clock.clone())?;
    log.claim()?;
    let mut task = Task::recover(&scenario.config, TaskScope::Whole, &mut log, &|_| Ok(()))?;
    let mut history = history_of(&task);
    // A commit may have fallen inside the last record, which then comes again.
    let unfinished = history.pop_if(|act| !is_taken(task.progress(), *act));
    perform(scenario, &mut task, Act::Release(release_after(&history)), clock());

    // One more partition holds the watermark until every partition is back as it was.
    let brake = scenario.partitions.len();
    task.feed([Step::Lanes(brake + 1)]);
    for (lane, records) in scenario.partitions.iter().enumerate() {
        let offsets = task.progress().offsets.get(TOPIC);
        let offset = offsets.and_then(|offsets| offsets.get(&(lane as i32))).map_or(0, |offset| offset.next);
        let origin = Origin::Kafka { topic: TOPIC.into(), partition: lane as i32 };
        let has_begun = matches!(unfinished, Some(Act::Record { partition, offset }) if partition == lane
            && records[offset].has_event_among(task.items_taken(&lane.to_string(), offset as u64 + 1)));
        let presence = history.iter().rev().find_map(|act| match *act {
            Act::Status { partition, presence } if partition == lane => Some(presence),
            Act::Record { partition, offset } if partition == lane && records[offset].has_event() => {
                Some(PartitionStatus::Active)
            }
            _ => None,
        });
        task.feed([
            Step::Begin { lane, name: lane.to_string(), origin, start: Position { offset, digest: 0 } },
            Step::Presence {
                lane,
                presence: if has_begun { PartitionStatus::Active } else { presence.unwrap_or_default() },
            },
        ]);
    }
    task.feed([Step::Presence { lane: brake, presence: PartitionStatus::Finished }]);
    // A run that died while it ended finds its files at their end again.
    task.feed((unfinished.is_none() && history.last() == Some(&Act::End)).then_some(Step::End));
    if let Some(act) = unfinished {
        perform(scenario, &mut task, act, clock());
        history.push(act);
    }
    Ok((log, task, history))
}

/// False for a record that the task has not taken to its end.
fn is_taken(progress: &Progress, act: Act) -> bool {
    let Act::Record { partition, offset } = act else { return true };
    progress.offsets[TOPIC][&(partition as i32)].next > offset as u64
}

impl Process {
    pub fn start(world: &World, store: Arc<dyn Store>, mut rng: Rng) -> Result<Self> {
        let clock = world.clock(pick(&mut rng, &[0, 0, 5_000, -5_000, 3_600_000, -3_600_000]));
        let (mut log, mut task, history) =
            recover(&world.scenario, store, &clock, rng.u64(..), |task| world.history_of(task.progress()))?;
        log.folding = CompactionPolicy { most_layers: rng.usize(1..6), slack_bytes: pick(&mut rng, &[0, 1 << 20]) };
        let shutdown = Shutdown::default();
        log.stop_compacting_on(shutdown.clone());
        task.commit_bytes = pick(&mut rng, &[300, 1500, 3000, 6000, 1 << 20]);
        let published = log.manifest().commit;
        let (fed, planned, sealed, committed, unacknowledged) = Default::default();
        let (pause, phase, last_sealed) = (None, Phase::Reading, published);
        Ok(Self {
            rng,
            clock,
            log,
            shutdown,
            task,
            history,
            fed,
            planned,
            pause,
            phase,
            sealed,
            committed,
            unacknowledged,
            last_sealed,
            published,
        })
    }

    /// Makes one move. Gives itself back, unless it has ended cleanly.
    pub fn advance(mut self, world: &World) -> Result<Option<Self>> {
        match self.rng.u8(..12) {
            0..3 => self.commit()?,
            3 | 4 => self.publish()?,
            5 | 6 => self.unacknowledged.pop_front().into_iter().for_each(|done| self.log.acknowledge(done)),
            7 if one_in(&mut self.rng, 100) => self.shutdown.request(),
            7 if one_in(&mut self.rng, 4) => self.log.keep_lease()?,
            _ if self.phase != Phase::Closed => self.work(world)?,
            _ if self.published == self.last_sealed && self.unacknowledged.is_empty() => {
                return self.log.release().map(|()| None);
            }
            _ => {}
        }
        Ok(Some(self))
    }

    fn work(&mut self, world: &World) -> Result<()> {
        let is_done = self.phase == Phase::Closing && self.planned.is_empty();
        match self.pause {
            Some(Pause::Full) => _ = self.seal(world),
            Some(Pause::Drained) if is_done => self.phase = if self.seal(world) { Phase::Closed } else { self.phase },
            Some(Pause::Drained) if one_in(&mut self.rng, 3) => _ = self.seal(world),
            pause => {
                if pause.is_some() {
                    self.feed(&world.scenario);
                }
                let published =
                    if world.omission == Some(Omission::Pinning) { self.last_sealed } else { self.published };
                let mut store: &dyn Store = &**self.log.store();
                self.pause = Some(driver::advance(&mut self.task, &mut store, (self.clock)(), published)?);
                if self.pause == Some(Pause::Drained) {
                    self.history.extend(self.fed.drain(..));
                }
            }
        }
        Ok(())
    }

    /// Feeds some records, or one other act, which a drained task takes before it can be full.
    fn feed(&mut self, scenario: &Scenario) {
        if self.planned.is_empty() {
            self.planned = scenario.next_acts(&self.history, &mut self.rng).into();
        }
        if self.planned.is_empty() {
            self.planned.extend(scenario.ends.then_some(Act::End).into_iter().chain([Act::Refresh]));
            self.phase = Phase::Closing;
        }
        while let Some(act) = self.planned.pop_front() {
            perform(scenario, &mut self.task, act, (self.clock)());
            if !matches!(act, Act::Record { .. }) {
                return self.history.push(act);
            }
            self.fed.push_back(act);
        }
    }

    /// False if too many commits are on their way.
    fn seal(&mut self, world: &World) -> bool {
        if self.last_sealed - self.published >= MAX_UNPUBLISHED {
            return false;
        }
        let mut commit = self.task.seal((self.clock)()).commit;
        while let Some(act) = self.fed.pop_front_if(|act| is_taken(&commit.progress, *act)) {
            self.history.push(act);
        }
        let has_begun = |act: &mut Act| {
            let Act::Record { partition, offset } = *act else { return false };
            self.task.items_taken(&partition.to_string(), offset as u64 + 1) > 0
        };
        self.history.extend(self.fed.pop_front_if(has_begun));
        world.attach(&mut commit.progress, self.history.clone());
        self.last_sealed = commit.number;
        self.sealed.push_back(commit);
        self.pause = self.pause.filter(|pause| *pause == Pause::Drained);
        true
    }

    fn commit(&mut self) -> Result<()> {
        let Some(commit) = self.sealed.pop_front() else { return Ok(()) };
        self.committed.push_back(self.log.commit(commit)?);
        self.log.compact()
    }

    fn publish(&mut self) -> Result<()> {
        let Some(committed) = self.committed.pop_front() else { return Ok(()) };
        committed.publish(&**self.log.store(), &|_| Ok(()))?;
        self.published = committed.published.commit;
        self.unacknowledged.push_back(committed.published);
        Ok(())
    }
}
