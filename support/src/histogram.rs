//! Counts durations in fixed buckets, as Prometheus's histograms do.

use std::time::Duration;

/// The upper bound of each bucket, in microseconds: from a decision in memory to a commit that waited out an outage.
const BOUNDS: [u64; 17] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000,
    5_000_000, 10_000_000, 30_000_000,
];

/// How many durations there were of each length.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    /// The last has those that are over every bound.
    buckets: [u64; BOUNDS.len() + 1],
    sum: Duration,
}

impl Histogram {
    /// Counts one duration.
    pub fn observe(&mut self, duration: Duration) {
        self.buckets[BOUNDS.partition_point(|bound| Duration::from_micros(*bound) < duration)] += 1;
        self.sum += duration;
    }

    /// Takes in the durations of another.
    pub fn add(&mut self, other: &Self) {
        for (bucket, more) in self.buckets.iter_mut().zip(other.buckets) {
            *bucket += more;
        }
        self.sum += other.sum;
    }

    /// Each bound, with the number of durations that were no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        let up_to = |(place, bound)| (Duration::from_micros(bound), self.buckets[..=place].iter().sum());
        BOUNDS.into_iter().enumerate().map(up_to)
    }

    /// The number of durations.
    pub fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// All durations together.
    pub fn sum(&self) -> Duration {
        self.sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_holds_its_bound_and_all_below() {
        let (mut histogram, mut other) = (Histogram::default(), Histogram::default());
        histogram.observe(Duration::from_micros(100));
        histogram.observe(Duration::from_micros(101));
        other.observe(Duration::from_secs(31));
        histogram.add(&other);
        let counts: Vec<_> = histogram.cumulative().map(|(_, count)| count).collect();
        assert_eq!((counts[0], counts[1], counts[16]), (1, 2, 2));
        assert_eq!((histogram.count(), histogram.sum()), (3, Duration::from_micros(31_000_201)));
    }
}
