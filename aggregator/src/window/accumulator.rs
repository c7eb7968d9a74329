//! The mergeable state of a set of events. Merging is exact, so the way that a set was split never shows.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_schemas::Millis;
use weir_schemas::packed::Datum;
use weir_schemas::window::{VersionId, Window};

use crate::measure::exact::{self, ExactSum};
use crate::measure::{Definition, Sample, State, Tag};

/// What one event adds to an accumulator, read once for all its windows.
pub struct Reading<'a> {
    pub time: Millis,
    pub value: Option<f64>,
    pub measures: &'a [Definition],
    pub samples: SmallVec<[Sample<'a>; 4]>,
}

/// Stored, in checkpoints and beside closed DWS rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Accumulator {
    count: u64,
    values: u64,
    min: f64,
    max: f64,
    sum: ExactSum,
    squares: ExactSum,
    /// The version that was active at the first event.
    pub version: Option<VersionId>,
    /// Of two accumulators, the one with the lower number got its first event first.
    born: u64,
    matches: SmallVec<[(VersionId, i64); 1]>,
    /// Not a `Vec`, which would put a series in the allocator's next size class.
    measures: Box<[(Tag, State)]>,
}

impl Accumulator {
    pub fn new(version: Option<VersionId>, born: u64) -> Self {
        Self { version, born, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn born(&self) -> u64 {
        self.born
    }

    pub fn add(&mut self, reading: &Reading<'_>) {
        self.count += 1;
        if let Some(value) = reading.value {
            self.widen(1, value, value);
            self.sum.add(value);
            self.squares.add_square(value);
        }
        for (definition, sample) in reading.measures.iter().zip(&reading.samples) {
            let place =
                self.place_of(definition.tag).unwrap_or_else(|| self.add_measure(definition.tag, definition.empty()));
            definition.add(&mut self.measures[place].1, sample, reading.time);
        }
    }

    pub fn add_matches(&mut self, version: VersionId, count: i64) {
        match self.matches.iter_mut().find(|(counter, _)| *counter == version) {
            Some((_, total)) => *total += count,
            None => self.matches.push((version, count)),
        }
    }

    fn widen(&mut self, values: u64, min: f64, max: f64) {
        (self.min, self.max) = if self.values == 0 { (min, max) } else { (self.min.min(min), self.max.max(max)) };
        self.values += values;
    }

    /// Gives its place.
    fn add_measure(&mut self, tag: Tag, state: State) -> usize {
        self.measures = std::mem::take(&mut self.measures).into_iter().chain([(tag, state)]).collect();
        self.measures.len() - 1
    }

    fn place_of(&self, tag: Tag) -> Option<usize> {
        self.measures.iter().position(|(known, _)| *known == tag)
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.is_empty() && (self.is_empty() || other.born < self.born) {
            (self.version, self.born) = (other.version, other.born);
        }
        self.count += other.count;
        if other.values > 0 {
            self.widen(other.values, other.min, other.max);
            self.sum.merge(&other.sum);
            self.squares.merge(&other.squares);
        }
        for (version, count) in &other.matches {
            self.add_matches(*version, *count);
        }
        for (tag, state) in &other.measures {
            match self.place_of(*tag) {
                Some(place) => self.measures[place].1.merge(state),
                None => _ = self.add_measure(*tag, state.clone()),
            }
        }
    }

    /// The aggregates, in a window that has no name or place yet.
    pub fn read(&self, measures: &[Definition]) -> Window {
        let measure = |definition: &Definition| match self.place_of(definition.tag) {
            Some(place) => definition.read(&self.measures[place].1),
            None if self.is_empty() => definition.read(&definition.empty()),
            // The events came before the measure did.
            None => Datum::Null,
        };
        let mut window = Window {
            count: self.count as i64,
            value_count: self.values as i64,
            matches_version: self.version,
            counted: self.matches.clone(),
            measures: measures.iter().map(measure).collect(),
            ..Window::default()
        };
        if self.values > 0 {
            let (sum, avg, variance) = if self.min == self.max {
                (self.min * self.values as f64, self.min, 0.0)
            } else {
                (self.sum.over(1), self.sum.over(self.values), exact::variance(self.values, &self.sum, &self.squares))
            };
            (window.sum, window.avg, window.variance) = (Some(sum), Some(avg), Some(variance));
            (window.min, window.max) = (Some(self.min), Some(self.max));
        }
        window
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let measures = self.measures.iter().map(|(_, state)| size_of::<(Tag, State)>() + state.heap_bytes());
        size_of::<Self>() + self.sum.heap_bytes() + self.squares.heap_bytes() + measures.sum::<usize>()
    }
}
