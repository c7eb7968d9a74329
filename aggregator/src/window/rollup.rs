//! A cache of each key's recent closed windows, merged so that a long period costs no more to read than a short one.
//!
//! A rollup is a queue made of two stacks, which meet at its pivot. Each window before the pivot is kept merged with all
//! up to the pivot, and the later ones have one running merge. So any period round the pivot is a few merges. Once
//! periods have moved past the pivot, it gets a later one, which comes to one more merge for each window.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use weir_schemas::period::PeriodRequest;
use weir_schemas::time::assigner::Index;

use super::accumulator::Accumulator;
use super::closed::Closed;
use crate::measure::Definition;

/// The running merge leaves out up to this many of the newest windows, where late events are likeliest.
const LATE_WINDOWS: Index = 4;
/// What a series takes beside its name and its rollups.
const SERIES_BYTES: usize = 96;

/// A period's length and offset, in windows.
type Shape = (Index, Index);

fn shape_of(request: &PeriodRequest) -> Shape {
    (request.windows.end - request.windows.start, request.offset)
}

/// What a rollup needs of its aggregation, for one series.
pub struct Source<'a> {
    pub closed: &'a Closed,
    pub measures: &'a [Definition],
    /// The series' earlier windows have closed.
    pub first_open: Index,
    /// Late events are expected from this window on.
    pub first_unexpired: Index,
}

impl Source<'_> {
    /// A late event after the pivot undoes little, and one before it undoes everything.
    fn pivot_for(&self, windows: &Range<Index>) -> Index {
        self.first_unexpired.clamp(windows.start.midpoint(windows.end), windows.end)
    }
}

/// Windows with events, oldest first, and the memory that they take.
#[derive(Default)]
struct Stack {
    windows: VecDeque<(Index, Accumulator)>,
    bytes: usize,
}

impl Stack {
    fn make_room(&mut self, window: &Accumulator) {
        self.bytes += window.bytes();
        if self.windows.len() == self.windows.capacity() {
            self.windows.reserve_exact(1 + self.windows.len() / 4);
        }
    }

    /// Adds a later window, as it is.
    fn push(&mut self, index: Index, window: &Accumulator, measures: &[Definition]) {
        let mut copy = Accumulator::default();
        copy.merge_window(window, measures);
        self.make_room(&copy);
        self.windows.push_back((index, copy));
    }

    /// Adds an earlier window, merged with all that are here.
    fn push_merged(&mut self, index: Index, window: &Accumulator, measures: &[Definition]) {
        let mut merged = self.windows.front().map(|(_, merged)| merged.clone()).unwrap_or_default();
        merged.merge_window(window, measures);
        self.make_room(&merged);
        self.windows.push_front((index, merged));
    }

    fn drop_before(&mut self, first: Index) {
        while let Some((_, window)) = self.windows.pop_front_if(|(index, _)| *index < first) {
            self.bytes -= window.bytes();
        }
    }

    fn drop_from(&mut self, end: Index) {
        while let Some((_, window)) = self.windows.pop_back_if(|(index, _)| *index >= end) {
            self.bytes -= window.bytes();
        }
    }
}

struct Rollup {
    shape: Shape,
    /// The windows that it has taken in. It has no end if it is given each window that closes.
    known: Range<Index>,
    pivot: Index,
    older: Stack,
    newer: Stack,
    /// The merge of the first `run` windows of `newer`, which lie before `run_end`.
    running: Accumulator,
    run: usize,
    run_end: Index,
}

impl Rollup {
    fn new(shape: Shape, pivot: Index) -> Self {
        let (older, newer, running) = Default::default();
        Self { shape, known: pivot..pivot, pivot, older, newer, running, run: 0, run_end: pivot }
    }

    fn serves(&self, windows: &Range<Index>) -> bool {
        self.pivot <= windows.end && windows.start <= self.known.end
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.older.bytes + self.newer.bytes + self.running.bytes()
    }

    fn restart_run(&mut self) {
        self.running = Accumulator::default();
        self.run = 0;
        self.run_end = self.pivot;
    }

    fn take_in(&mut self, series: &str, windows: &Range<Index>, source: &Source<'_>) {
        if windows.start < self.known.start {
            for (index, entry) in source.closed.newest(series, windows.start..self.known.start) {
                self.older.push_merged(index, &entry.accumulator, source.measures);
            }
            self.known.start = windows.start;
        }
        if windows.end > self.known.end {
            for (index, entry) in source.closed.newest(series, self.known.end..windows.end).rev() {
                self.newer.push(index, &entry.accumulator, source.measures);
            }
            self.known.end = windows.end;
        }
        if self.known.end >= source.first_open {
            self.known.end = Index::MAX;
        }
    }

    /// Lets go of what is too old for this period and for those of late events, and keeps the pivot inside it.
    fn move_to(&mut self, windows: &Range<Index>, source: &Source<'_>) {
        let lateness = (source.first_open - source.first_unexpired).clamp(0, LATE_WINDOWS);
        self.known.start = self.known.start.max(windows.start - lateness - 1);
        if windows.start > self.pivot {
            self.known.start = self.known.start.max(self.pivot);
            self.pivot = source.pivot_for(windows);
            self.older.drop_before(Index::MAX);
            self.newer.drop_before(self.known.start);
            for (index, window) in self.newer.windows.iter().rev().filter(|(index, _)| *index < self.pivot) {
                self.older.push_merged(*index, window, source.measures);
            }
            self.newer.drop_before(self.pivot);
            self.newer.windows.shrink_to(self.newer.windows.len() + 1);
            self.restart_run();
        }
        self.older.drop_before(self.known.start);
    }

    fn merge(&mut self, windows: &Range<Index>, source: &Source<'_>) -> Accumulator {
        let settled = source.first_unexpired.clamp(windows.end - LATE_WINDOWS, windows.end);
        while let Some((index, window)) = self.newer.windows.get(self.run).filter(|(index, _)| *index < settled) {
            self.running.merge_window(window, source.measures);
            self.run += 1;
            self.run_end = index + 1;
        }
        let (mut merged, mut rest) = (Accumulator::default(), 0);
        if self.run_end <= windows.end {
            merged.clone_from(&self.running);
            rest = self.run;
        }
        let older = self.older.windows.iter().find(|(index, _)| *index >= windows.start);
        let newer = self.newer.windows.range(rest..).take_while(|(index, _)| *index < windows.end);
        for (_, part) in older.into_iter().chain(newer) {
            merged.merge_window(part, source.measures);
        }
        merged
    }

    fn forget(&mut self, index: Index) {
        if index < self.pivot {
            self.known.start = index + 1;
            self.older.drop_before(index + 1);
        } else {
            self.known.end = index;
            self.newer.drop_from(index);
            if index < self.run_end {
                self.restart_run();
            }
        }
    }

    /// Whether nothing has read it for so long that it only grows.
    fn is_abandoned(&self, closing: Index) -> bool {
        let (length, offset) = self.shape;
        self.newer.windows.front().is_some_and(|(first, _)| *first < closing - 2 * length - offset)
    }
}

#[derive(Default)]
struct OfSeries {
    rollups: Vec<Rollup>,
    last_used: u64,
}

impl OfSeries {
    fn bytes(&self) -> usize {
        self.rollups.iter().map(Rollup::bytes).sum()
    }
}

#[derive(Default)]
pub struct Rollups {
    by_series: HashMap<String, OfSeries>,
    uses: u64,
    bytes: usize,
}

impl Rollups {
    /// The two stretches of these closed windows that [`Self::merge`] would take from the cache of closed windows.
    pub fn lacks(&self, request: &PeriodRequest, windows: Range<Index>) -> [Range<Index>; 2] {
        let rollups = self.by_series.get(&request.series).map_or(&[][..], |series| &series.rollups);
        match rollups.iter().find(|rollup| rollup.shape == shape_of(request) && rollup.serves(&windows)) {
            Some(rollup) => [windows.start..rollup.known.start, rollup.known.end..windows.end],
            None => [windows, 0..0],
        }
    }

    /// Merges closed windows.
    pub fn merge(&mut self, request: &PeriodRequest, windows: Range<Index>, source: &Source<'_>) -> Accumulator {
        let (name, shape) = (request.series.as_str(), shape_of(request));
        let series = match self.by_series.get_mut(name) {
            Some(series) => series,
            None => {
                self.bytes += SERIES_BYTES + name.len();
                self.by_series.entry(name.into()).or_default()
            }
        };
        self.uses += 1;
        series.last_used = self.uses;
        self.bytes -= series.bytes();
        let place = series.rollups.iter().position(|rollup| rollup.shape == shape).unwrap_or_else(|| {
            series.rollups.reserve_exact(1);
            series.rollups.push(Rollup::new(shape, source.pivot_for(&windows)));
            series.rollups.len() - 1
        });
        let rollup = &mut series.rollups[place];
        if !rollup.serves(&windows) {
            *rollup = Rollup::new(shape, source.pivot_for(&windows));
        }
        rollup.take_in(name, &windows, source);
        rollup.move_to(&windows, source);
        let merged = rollup.merge(&windows, source);
        self.bytes += series.bytes();
        merged
    }

    #[inline]
    fn change(&mut self, series: &str, change: impl FnOnce(&mut Vec<Rollup>)) {
        if let Some(series) = self.by_series.get_mut(series) {
            self.bytes -= series.bytes();
            change(&mut series.rollups);
            self.bytes += series.bytes();
        }
    }

    /// Takes a window that has closed.
    #[inline]
    pub fn close(&mut self, series: &str, index: Index, window: &Accumulator, measures: &[Definition]) {
        self.change(series, |rollups| {
            rollups.retain(|rollup| !rollup.is_abandoned(index));
            for rollup in rollups.iter_mut().filter(|rollup| rollup.known.end == Index::MAX) {
                rollup.newer.push(index, window, measures);
            }
        });
    }

    /// Forgets what a closed window that has changed was merged into.
    pub fn revise(&mut self, series: &str, index: Index) {
        self.change(series, |rollups| {
            for rollup in rollups.iter_mut().filter(|rollup| rollup.known.contains(&index)) {
                rollup.forget(index);
            }
        });
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Forgets the quarter of the series that were used longest ago, and at least one.
    pub fn evict(&mut self) {
        let mut uses: Vec<_> = self.by_series.values().map(|series| series.last_used).collect();
        uses.sort_unstable();
        let Some(newest_gone) = uses.get(uses.len() / 4) else { return };
        for (name, series) in self.by_series.extract_if(|_, series| series.last_used <= *newest_gone) {
            self.bytes -= SERIES_BYTES + name.len() + series.bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_of_different_lengths_do_not_push_each_other_out() {
        let (closed, mut rollups) = (Closed::new(0), Rollups::default());
        let source = Source { closed: &closed, measures: &[], first_open: 100, first_unexpired: 100 };
        let request = |windows| PeriodRequest { aggregation: 0, series: "a".into(), windows, offset: 0 };
        for windows in [0..100, 98..100] {
            rollups.merge(&request(windows.clone()), windows, &source);
        }
        assert!(rollups.lacks(&request(0..100), 0..100).iter().all(Range::is_empty));
    }

    #[test]
    fn a_stack_grows_by_a_share_of_its_length() {
        let (mut stack, mut capacities) = (Stack::default(), Vec::new());
        for index in 0..1000 {
            stack.push(index, &Accumulator::default(), &[]);
            capacities.push(stack.windows.capacity());
        }
        capacities.dedup();
        assert!(capacities.len() < 40 && stack.windows.capacity() <= 1250, "{capacities:?}");
    }
}
