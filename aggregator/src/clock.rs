//! The watermark: the lowest among the partitions that are neither idle nor finished. It never falls.
//!
//! Plain data that the caller steps. Every step costs one pass over the partitions, at most.

use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::config::{IdleAdvance, Time};

/// Whether a partition holds the watermark back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    #[default]
    Active,
    Idle,
    Finished,
}

struct Partition {
    /// The highest event time so far.
    high: Millis,
    presence: Presence,
}

pub struct Clock {
    out_of_order: Millis,
    idle_advance: IdleAdvance,
    partitions: Vec<Partition>,
    watermark: Millis,
}

impl Clock {
    /// `watermark` is where the last run left it, or `Millis::MIN`.
    pub fn new(time: &Time, watermark: Millis) -> Self {
        let (out_of_order, idle_advance) = (time.out_of_order.millis(), time.idle_advance);
        Self { out_of_order, idle_advance, partitions: Vec::new(), watermark }
    }

    /// Makes sure that there are this many partitions. New ones are active, and have had no event.
    pub fn extend_to(&mut self, partitions: usize) {
        let length = self.partitions.len().max(partitions);
        self.partitions.resize_with(length, || Partition { high: Millis::MIN, presence: Presence::Active });
    }

    pub fn watermark(&self) -> Millis {
        self.watermark
    }

    pub fn high(&self, partition: usize) -> Millis {
        self.partitions[partition].high
    }

    pub fn presence(&self, partition: usize) -> Presence {
        self.partitions[partition].presence
    }

    pub fn watermark_of(&self, partition: usize) -> Millis {
        self.high(partition).saturating_sub(self.out_of_order)
    }

    /// The partition has given an event that counts as `time`.
    pub fn observe(&mut self, partition: usize, time: Millis) {
        self.set(partition, time, Presence::Active);
    }

    /// Makes the partition hold the watermark back again, without moving it.
    pub fn hold(&mut self, partition: usize) {
        self.partitions[partition].presence = Presence::Active;
    }

    pub fn raise(&mut self, watermark: Millis) {
        self.watermark = self.watermark.max(watermark);
    }

    /// Whether no partition holds the watermark back, and some may yet go on.
    pub fn is_idle(&self) -> bool {
        let any = |presence| self.partitions.iter().any(|partition| partition.presence == presence);
        !any(Presence::Active) && any(Presence::Idle)
    }

    /// The highest event time of any partition.
    pub fn highest(&self) -> Millis {
        self.partitions.iter().map(|partition| partition.high).max().unwrap_or(Millis::MIN)
    }

    /// Raises the partition's highest time to `high`, and sets its presence.
    pub fn set(&mut self, partition: usize, high: Millis, presence: Presence) {
        let partition = &mut self.partitions[partition];
        if high > partition.high || presence != partition.presence {
            *partition = Partition { high: high.max(partition.high), presence };
            let active = self.partitions.iter().filter(|partition| partition.presence == Presence::Active);
            if let Some(lowest) = active.map(|partition| partition.high).min() {
                self.watermark = self.watermark.max(lowest.saturating_sub(self.out_of_order));
            }
        }
    }

    /// `elapsed` of wall-clock time has passed. If all partitions are idle, the watermark moves on by as much, though
    /// by default not beyond `awaited`: the watermark that closes the last window with events and ends the last wait.
    pub fn drift(&mut self, elapsed: Millis, awaited: Millis) {
        if !self.is_idle() {
            return;
        }
        let highest = self.highest().saturating_sub(self.out_of_order);
        if highest > self.watermark {
            self.watermark = highest;
        } else if self.watermark > Millis::MIN {
            let limit = if self.idle_advance == IdleAdvance::Always { Millis::MAX } else { awaited };
            self.watermark = self.watermark.max((self.watermark + elapsed).min(limit));
        }
    }
}

#[cfg(test)]
mod tests {
    use weir_schemas::config::Config;

    use super::*;

    fn two_partitions(idle_advance: IdleAdvance) -> Clock {
        let mut clock = Clock::new(&Time { idle_advance, ..Config::default().time }, Millis::MIN);
        clock.extend_to(2);
        clock.observe(0, 100_000);
        assert_eq!(clock.watermark(), Millis::MIN);
        clock.observe(1, 20_000);
        clock
    }

    #[test]
    fn the_slowest_active_partition_sets_a_watermark_that_never_falls() {
        let mut clock = two_partitions(IdleAdvance::OpenWindows);
        assert_eq!(clock.watermark(), 15_000);
        clock.set(1, Millis::MIN, Presence::Idle);
        assert_eq!(clock.watermark(), 95_000);
        clock.observe(1, 30_000);
        clock.observe(0, 200_000);
        clock.drift(1000, Millis::MAX);
        assert_eq!(clock.watermark(), 95_000);
    }

    #[test]
    fn when_all_are_idle_time_passes_only_as_far_as_it_is_needed() {
        for (idle_advance, end) in [(IdleAdvance::OpenWindows, 96_500), (IdleAdvance::Always, 98_000)] {
            let mut clock = two_partitions(idle_advance);
            clock.set(0, Millis::MIN, Presence::Idle);
            clock.set(1, Millis::MIN, Presence::Idle);
            let watermarks = [0; 4].map(|_| {
                clock.drift(1000, 96_500);
                clock.watermark()
            });
            assert_eq!((watermarks[0], watermarks[1], watermarks[3]), (95_000, 96_000, end));
        }
    }
}
