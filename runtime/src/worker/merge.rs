//! Turns the partitions of an inbox into one order of steps, and decides when a partition is idle.
//!
//! The partition with the lowest watermark goes first, so that a backlog opens few windows. Files are merged strictly, event
//! by event, so their results never depend on timing.

use std::collections::VecDeque;

use weir_aggregator::PartitionStatus;
use weir_ingest::record::{Item, Record};
use weir_ingest::source::Resume;
use weir_ingest::source::inbox::{Delivery, Inbox, Origin};
use weir_schemas::Millis;
use weir_schemas::config::Time;
use weir_schemas::time::span::{MINUTE, SECOND};

use crate::task::{Step, counted_time};

/// A live partition that has nothing to give right now holds back only those that are this far ahead, and only this long.
const LEAD: Millis = MINUTE;
const TIMEOUT: Millis = SECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Reading,
    CaughtUp,
    Unreachable,
}

#[derive(Default)]
struct PartitionQueue {
    /// `None` until it has begun.
    origin: Option<Origin>,
    records: VecDeque<Record>,
    high: Option<Millis>,
    position: u64,
    state: State,
    status: PartitionStatus,
    finished: bool,
    /// Whether its senders wait for its records to be acknowledged. It then goes first, whatever its event times.
    is_urgent: bool,
    /// How long it has given no event, and no record of any kind.
    quiet: Millis,
    empty: Millis,
    /// Whether it has been at its end since the last refresh.
    was_at_end: bool,
}

impl PartitionQueue {
    fn is_strict(&self) -> bool {
        matches!(self.origin, None | Some(Origin::File { .. }))
    }

    fn is_expected(&self) -> bool {
        !self.finished && self.state == State::Reading && (self.is_strict() || self.empty < TIMEOUT)
    }
}

pub struct Merger {
    inbox: Inbox,
    /// Where earlier runs stopped, so that a restart does not change the order.
    resume: Resume,
    partitions: Vec<PartitionQueue>,
    idle: Millis,
    cap_by_receipt: bool,
    waits_for_none: bool,
}

impl Merger {
    pub fn new(inbox: Inbox, time: &Time, resume: Resume) -> Self {
        Self {
            inbox,
            resume,
            partitions: Vec::new(),
            idle: time.idle.millis(),
            cap_by_receipt: time.cap_by_receipt,
            waits_for_none: false,
        }
    }

    /// Up to about `limit` steps. `elapsed` is how much time counts as having passed since the last call.
    pub fn steps(&mut self, limit: usize, elapsed: Millis) -> Vec<Step> {
        self.partitions.resize_with(self.inbox.partitions(), PartitionQueue::default);
        let mut steps = vec![Step::Lanes(self.partitions.len())];
        for partition in 0..self.partitions.len() {
            self.refill(partition, &mut steps);
            self.age(partition, elapsed, &mut steps);
        }
        let limit = steps.len() + limit;
        while steps.len() < limit
            && let Some(partition) = self.next_partition()
            && let Some(record) = self.partitions[partition].records.pop_front()
        {
            steps.push(self.step_of(partition, record));
            self.refill(partition, &mut steps);
        }
        // Time passes only once every record that is known of has been taken.
        if self.partitions.iter().all(|partition| partition.records.is_empty()) {
            steps.push(Step::Tick(elapsed));
        }
        steps
    }

    fn step_of(&mut self, index: usize, record: Record) -> Step {
        let partition = &mut self.partitions[index];
        partition.position = record.next.offset;
        partition.empty = 0;
        for item in &record.items {
            if let Item::Event(parsed) = item {
                partition.high =
                    partition.high.max(Some(counted_time(&parsed.event, record.received, self.cap_by_receipt)));
                partition.quiet = 0;
                partition.status = PartitionStatus::Active;
            }
        }
        Step::Record { lane: index, record }
    }

    fn next_partition(&self) -> Option<usize> {
        let partitions = || self.partitions.iter().enumerate();
        let (index, next) = partitions()
            .filter(|(_, partition)| !partition.records.is_empty())
            .min_by_key(|(_, partition)| (!partition.is_urgent, partition.high))?;
        if next.is_urgent {
            return Some(index);
        }
        let is_awaited = |(other, partition): (usize, &PartitionQueue)| {
            let is_behind = || match partition.is_strict() {
                true => (partition.high, other) < (next.high, index),
                false => partition.high.map(|high| high + LEAD) < next.high,
            };
            partition.records.is_empty() && partition.is_expected() && is_behind()
        };
        (self.waits_for_none || !partitions().any(is_awaited)).then_some(index)
    }

    /// Takes deliveries until the partition has records, or the inbox has no more for it.
    fn refill(&mut self, index: usize, steps: &mut Vec<Step>) {
        let partition = &mut self.partitions[index];
        while partition.records.is_empty() && !partition.finished {
            match self.inbox.take(index) {
                Some(Delivery::Begin { name, origin, start }) => {
                    partition.high = partition.high.max(self.resume.high(&origin, start));
                    partition.is_urgent |= origin == Origin::Queue;
                    partition.origin = Some(origin.clone());
                    partition.position = start.offset;
                    steps.push(Step::Begin { lane: index, name, origin, start });
                }
                Some(Delivery::Records(records)) => {
                    partition.records = records.into();
                    partition.state = State::Reading;
                }
                Some(Delivery::CaughtUp) => {
                    partition.state = State::CaughtUp;
                    partition.was_at_end = true;
                }
                Some(Delivery::Unreachable) => {
                    partition.state = State::Unreachable;
                    partition.quiet = 0;
                    if std::mem::take(&mut partition.status) == PartitionStatus::Idle {
                        steps.push(Step::Presence { lane: index, presence: PartitionStatus::Active });
                    }
                }
                Some(Delivery::End) => {}
                // A broker's partition goes on after this run, so it keeps its say in the watermark.
                Some(Delivery::Finished) if partition.origin.as_ref().is_some_and(Origin::outlasts_run) => {
                    partition.finished = true;
                    partition.state = State::CaughtUp;
                }
                Some(Delivery::Finished) => {
                    partition.finished = true;
                    partition.status = PartitionStatus::Finished;
                    steps.push(Step::Presence { lane: index, presence: PartitionStatus::Finished });
                }
                None => {
                    partition.was_at_end |=
                        !partition.is_strict() && self.inbox.end(index).is_some_and(|end| partition.position >= end);
                    return;
                }
            }
        }
    }

    fn age(&mut self, index: usize, elapsed: Millis, steps: &mut Vec<Step>) {
        let partition = &mut self.partitions[index];
        partition.quiet += elapsed;
        partition.empty += elapsed;
        if partition.state == State::CaughtUp
            && partition.status == PartitionStatus::Active
            && partition.quiet >= self.idle
        {
            partition.status = PartitionStatus::Idle;
            steps.push(Step::Presence { lane: index, presence: PartitionStatus::Idle });
        }
    }

    /// From now on, waits for no partition: the readers have stopped.
    pub fn stop_waiting(&mut self) {
        self.waits_for_none = true;
    }

    /// Takes this partition's records before those whose senders do not wait.
    pub fn prefer(&mut self, index: usize) {
        self.partitions.resize_with(self.partitions.len().max(index + 1), PartitionQueue::default);
        self.partitions[index].is_urgent = true;
        // Beside another source it may never be used, as when the API is there only for the console.
        if index > 0 {
            self.partitions[index].quiet = self.idle;
        }
    }

    /// Whether these partitions have given all that they ever will.
    pub fn have_finished(&self, mut partitions: impl Iterator<Item = usize>) -> bool {
        partitions.all(|partition| self.partitions.get(partition).is_some_and(|partition| partition.finished))
    }

    /// Whether every partition has been at its end since this last said so.
    pub fn take_caught_up(&mut self) -> bool {
        let caught_up = self
            .partitions
            .iter()
            .all(|partition| partition.was_at_end || partition.finished || partition.state != State::Reading);
        if caught_up {
            for partition in &mut self.partitions {
                partition.was_at_end = false;
            }
        }
        caught_up
    }
}
