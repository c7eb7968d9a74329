//! Turns the lanes of an inbox into one order of steps, and decides when a partition is idle.
//!
//! The lane with the lowest watermark goes first, so that a backlog opens few windows. Files are merged strictly, event
//! by event, so their results never depend on timing.

use std::collections::VecDeque;

use weir_aggregator::Presence;
use weir_ingest::inbox::{Delivery, Inbox, Origin};
use weir_ingest::record::{Item, Record};
use weir_schemas::Millis;
use weir_schemas::config::Time;
use weir_schemas::span::{MINUTE, SECOND};

use crate::task::{Step, counted_time};

/// A live lane that has nothing to give right now holds back only those that are this far ahead, and only this long.
const LEAD: Millis = MINUTE;
const PATIENCE: Millis = SECOND;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Reading,
    CaughtUp,
    Unreachable,
}

#[derive(Default)]
struct Lane {
    /// `None` until it has begun.
    origin: Option<Origin>,
    records: VecDeque<Record>,
    high: Option<Millis>,
    position: u64,
    state: State,
    presence: Presence,
    finished: bool,
    /// How long it has given no event, and no record of any kind.
    quiet: Millis,
    empty: Millis,
    /// Whether it has been at its end since the last refresh.
    was_at_end: bool,
}

impl Lane {
    fn is_strict(&self) -> bool {
        matches!(self.origin, None | Some(Origin::File { .. }))
    }

    fn is_expected(&self) -> bool {
        !self.finished && self.state == State::Reading && (self.is_strict() || self.empty < PATIENCE)
    }
}

pub struct Merger {
    inbox: Inbox,
    lanes: Vec<Lane>,
    idle: Millis,
    cap_by_receipt: bool,
    hurried: bool,
}

impl Merger {
    pub fn new(inbox: Inbox, time: &Time) -> Self {
        Self { inbox, lanes: Vec::new(), idle: time.idle.millis(), cap_by_receipt: time.cap_by_receipt, hurried: false }
    }

    /// Up to about `limit` steps. `elapsed` is how much time counts as having passed since the last call.
    pub fn steps(&mut self, limit: usize, elapsed: Millis) -> Vec<Step> {
        self.lanes.resize_with(self.inbox.lanes(), Lane::default);
        let mut steps = vec![Step::Lanes(self.lanes.len())];
        for lane in 0..self.lanes.len() {
            self.refill(lane, &mut steps);
            self.age(lane, elapsed, &mut steps);
        }
        let limit = steps.len() + limit;
        while steps.len() < limit
            && let Some(lane) = self.next_lane()
            && let Some(record) = self.lanes[lane].records.pop_front()
        {
            steps.push(self.step_of(lane, record));
            self.refill(lane, &mut steps);
        }
        // Time passes only once every record that is known of has been taken.
        if self.lanes.iter().all(|lane| lane.records.is_empty()) {
            steps.push(Step::Tick(elapsed));
        }
        steps
    }

    /// The step of a record, whether it came through the lane's queue or past it.
    pub fn step_of(&mut self, index: usize, record: Record) -> Step {
        let lane = &mut self.lanes[index];
        (lane.position, lane.empty) = (record.next.offset, 0);
        for item in &record.items {
            if let Item::Event(parsed) = item {
                lane.high = lane.high.max(Some(counted_time(&parsed.event, record.received, self.cap_by_receipt)));
                (lane.quiet, lane.presence) = (0, Presence::Active);
            }
        }
        Step::Record { lane: index, record }
    }

    fn next_lane(&self) -> Option<usize> {
        let lanes = || self.lanes.iter().enumerate();
        let (index, next) = lanes().filter(|(_, lane)| !lane.records.is_empty()).min_by_key(|(_, lane)| lane.high)?;
        let is_awaited = |(other, lane): (usize, &Lane)| {
            let is_behind = || match lane.is_strict() {
                true => (lane.high, other) < (next.high, index),
                false => lane.high.map(|high| high + LEAD) < next.high,
            };
            lane.records.is_empty() && lane.is_expected() && is_behind()
        };
        (self.hurried || !lanes().any(is_awaited)).then_some(index)
    }

    /// Takes deliveries until the lane has records, or the inbox has no more for it.
    fn refill(&mut self, index: usize, steps: &mut Vec<Step>) {
        let lane = &mut self.lanes[index];
        while lane.records.is_empty() && !lane.finished {
            match self.inbox.take(index) {
                Some(Delivery::Begin { name, origin, start }) => {
                    (lane.origin, lane.position) = (Some(origin.clone()), start.offset);
                    steps.push(Step::Begin { lane: index, name, origin, start });
                }
                Some(Delivery::Records(records)) => (lane.records, lane.state) = (records.into(), State::Reading),
                Some(Delivery::CaughtUp) => (lane.state, lane.was_at_end) = (State::CaughtUp, true),
                Some(Delivery::Unreachable) => {
                    (lane.state, lane.quiet) = (State::Unreachable, 0);
                    if std::mem::take(&mut lane.presence) == Presence::Idle {
                        steps.push(Step::Presence { lane: index, presence: Presence::Active });
                    }
                }
                Some(Delivery::End) => {}
                // A Kafka partition goes on after this run, so it keeps its say in the watermark.
                Some(Delivery::Finished) if matches!(lane.origin, Some(Origin::Kafka { .. })) => {
                    (lane.finished, lane.state) = (true, State::CaughtUp);
                }
                Some(Delivery::Finished) => {
                    (lane.finished, lane.presence) = (true, Presence::Finished);
                    steps.push(Step::Presence { lane: index, presence: Presence::Finished });
                }
                None => {
                    lane.was_at_end |=
                        !lane.is_strict() && self.inbox.end(index).is_some_and(|end| lane.position >= end);
                    return;
                }
            }
        }
    }

    fn age(&mut self, index: usize, elapsed: Millis, steps: &mut Vec<Step>) {
        let lane = &mut self.lanes[index];
        lane.quiet += elapsed;
        lane.empty += elapsed;
        if lane.state == State::CaughtUp && lane.presence == Presence::Active && lane.quiet >= self.idle {
            lane.presence = Presence::Idle;
            steps.push(Step::Presence { lane: index, presence: Presence::Idle });
        }
    }

    /// From now on, waits for no lane: the readers have stopped.
    pub fn hurry(&mut self) {
        self.hurried = true;
    }

    /// Lets a lane that may never be used be idle from its start.
    pub fn presume_quiet(&mut self, lane: usize) {
        self.lanes.resize_with(self.lanes.len().max(lane + 1), Lane::default);
        self.lanes[lane].quiet = self.idle;
    }

    /// Whether these lanes have given all that they ever will.
    pub fn have_finished(&self, mut lanes: impl Iterator<Item = usize>) -> bool {
        lanes.all(|lane| self.lanes.get(lane).is_some_and(|lane| lane.finished))
    }

    /// Whether every lane has been at its end since this last said so.
    pub fn take_caught_up(&mut self) -> bool {
        let caught_up = self.lanes.iter().all(|lane| lane.was_at_end || lane.finished || lane.state != State::Reading);
        if caught_up {
            self.lanes.iter_mut().for_each(|lane| lane.was_at_end = false);
        }
        caught_up
    }
}
