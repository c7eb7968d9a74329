//! The watermark: the lowest among the partitions that are neither idle nor finished. It never falls.
//!
//! Plain data that the caller steps. Every step costs one pass over the partitions, at most.

use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::config::{IdleAdvance, Time};

/// Whether a partition holds the watermark back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PartitionStatus {
    /// It does.
    #[default]
    Active,
    /// It is read to its end and has been quiet, so it does not.
    Idle,
    /// Nothing more will come from it.
    Finished,
}

struct Partition {
    /// The highest event time so far.
    high: Millis,
    status: PartitionStatus,
}

/// Follows the event time of each partition, and gives the watermark: the time before which no more events are expected.
///
/// ```
/// use weir_aggregator::{PartitionStatus, WatermarkTracker};
/// use weir_schemas::config::Config;
///
/// // By default, events may be 5 seconds out of order.
/// let mut tracker = WatermarkTracker::new(&Config::default().time, i64::MIN);
/// tracker.extend_to(2);
/// tracker.observe(0, 60_000);
/// tracker.observe(1, 20_000);
/// assert_eq!(tracker.watermark(), 15_000);
///
/// // An idle partition no longer holds it back.
/// tracker.set(1, 20_000, PartitionStatus::Idle);
/// assert_eq!(tracker.watermark(), 55_000);
/// ```
pub struct WatermarkTracker {
    out_of_order: Millis,
    idle_advance: IdleAdvance,
    partitions: Vec<Partition>,
    watermark: Millis,
}

impl WatermarkTracker {
    /// `watermark` is where the last run left it, or `Millis::MIN`.
    pub fn new(time: &Time, watermark: Millis) -> Self {
        let (out_of_order, idle_advance) = (time.out_of_order.millis(), time.idle_advance);
        Self { out_of_order, idle_advance, partitions: Vec::new(), watermark }
    }

    /// Makes sure that there are this many partitions. New ones are active, and have had no event.
    pub fn extend_to(&mut self, partitions: usize) {
        let length = self.partitions.len().max(partitions);
        self.partitions.resize_with(length, || Partition { high: Millis::MIN, status: PartitionStatus::Active });
    }

    /// The watermark; `Millis::MIN` until there is one.
    pub fn watermark(&self) -> Millis {
        self.watermark
    }

    /// The partition's highest event time.
    pub fn high(&self, partition: usize) -> Millis {
        self.partitions[partition].high
    }

    /// Whether the partition holds the watermark back.
    pub fn status(&self, partition: usize) -> PartitionStatus {
        self.partitions[partition].status
    }

    /// The partition's own watermark.
    pub fn watermark_of(&self, partition: usize) -> Millis {
        self.high(partition).saturating_sub(self.out_of_order)
    }

    /// The partition has given an event that counts as `time`.
    pub fn observe(&mut self, partition: usize, time: Millis) {
        self.set(partition, time, PartitionStatus::Active);
    }

    /// Makes the partition hold the watermark back again, without moving it.
    pub fn hold(&mut self, partition: usize) {
        self.partitions[partition].status = PartitionStatus::Active;
    }

    /// Makes the watermark at least this.
    pub fn raise(&mut self, watermark: Millis) {
        self.watermark = self.watermark.max(watermark);
    }

    /// Whether no partition holds the watermark back, and some may yet go on.
    pub fn is_idle(&self) -> bool {
        let any = |status| self.partitions.iter().any(|partition| partition.status == status);
        !any(PartitionStatus::Active) && any(PartitionStatus::Idle)
    }

    /// The highest event time of any partition.
    pub fn highest(&self) -> Millis {
        self.partitions.iter().map(|partition| partition.high).max().unwrap_or(Millis::MIN)
    }

    /// Raises the partition's highest time to `high`, and sets its status.
    pub fn set(&mut self, partition: usize, high: Millis, status: PartitionStatus) {
        let partition = &mut self.partitions[partition];
        if high > partition.high || status != partition.status {
            *partition = Partition { high: high.max(partition.high), status };
            let active = self.partitions.iter().filter(|partition| partition.status == PartitionStatus::Active);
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

    fn two_partitions(idle_advance: IdleAdvance) -> WatermarkTracker {
        let mut tracker = WatermarkTracker::new(&Time { idle_advance, ..Config::default().time }, Millis::MIN);
        tracker.extend_to(2);
        tracker.observe(0, 100_000);
        assert_eq!(tracker.watermark(), Millis::MIN);
        tracker.observe(1, 20_000);
        tracker
    }

    #[test]
    fn the_slowest_active_partition_sets_a_watermark_that_never_falls() {
        let mut tracker = two_partitions(IdleAdvance::OpenWindows);
        assert_eq!(tracker.watermark(), 15_000);
        tracker.set(1, Millis::MIN, PartitionStatus::Idle);
        assert_eq!(tracker.watermark(), 95_000);
        tracker.observe(1, 30_000);
        tracker.observe(0, 200_000);
        tracker.drift(1000, Millis::MAX);
        assert_eq!(tracker.watermark(), 95_000);
    }

    #[test]
    fn when_all_are_idle_time_passes_only_as_far_as_it_is_needed() {
        for (idle_advance, end) in [(IdleAdvance::OpenWindows, 96_500), (IdleAdvance::Always, 98_000)] {
            let mut tracker = two_partitions(idle_advance);
            tracker.set(0, Millis::MIN, PartitionStatus::Idle);
            tracker.set(1, Millis::MIN, PartitionStatus::Idle);
            let watermarks = [0; 4].map(|_| {
                tracker.drift(1000, 96_500);
                tracker.watermark()
            });
            assert_eq!((watermarks[0], watermarks[1], watermarks[3]), (95_000, 96_000, end));
        }
    }
}
