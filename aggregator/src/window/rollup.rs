//! A cache of merged closed windows, so that a long period costs no more to read than a short one.
//!
//! A rollup has a pivot. It keeps the merge from each earlier window up to the pivot, and from the pivot up to each later
//! one. So any period round the pivot is two merges. Once periods have moved past the pivot, it starts again, which
//! comes to one merge for each window.

use std::ops::Range;

use foldhash::HashMap;
use weir_schemas::period::PeriodRequest;
use weir_schemas::time::assigner::Index;

use super::accumulator::Accumulator;
use super::closed::Closed;
use crate::measure::Definition;

/// A period's length and offset, in windows.
type Shape = (Index, Index);

fn shape_of(request: &PeriodRequest) -> Shape {
    (request.windows.end - request.windows.start, request.offset)
}

struct Rollup {
    shape: Shape,
    /// The windows that it has taken in.
    known: Range<Index>,
    pivot: Index,
    /// The windows with events before the pivot, newest first, each merged with those before it here.
    older: Vec<(Index, Accumulator)>,
    /// The same from the pivot on, oldest first.
    newer: Vec<(Index, Accumulator)>,
}

impl Rollup {
    fn new(shape: Shape, pivot: Index) -> Self {
        Self { shape, known: pivot..pivot, pivot, older: Vec::new(), newer: Vec::new() }
    }

    fn serves(&self, windows: &Range<Index>) -> bool {
        (windows.start..=windows.end).contains(&self.pivot)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + bytes_of(&self.older) + bytes_of(&self.newer)
    }
}

fn bytes_of(merges: &[(Index, Accumulator)]) -> usize {
    merges.iter().map(|(_, merged)| merged.bytes()).sum()
}

/// Appends a window, merged with the last that is there. Gives its size.
fn push(merges: &mut Vec<(Index, Accumulator)>, index: Index, window: &Accumulator, measures: &[Definition]) -> usize {
    let mut merged = merges.last().map(|(_, merged)| merged.clone()).unwrap_or_default();
    merged.merge_window(window, measures);
    let bytes = merged.bytes();
    if merges.len() == merges.capacity() {
        merges.reserve_exact(1 + merges.len() / 4);
    }
    merges.push((index, merged));
    bytes
}

#[derive(Default)]
struct OfSeries {
    rollups: Vec<Rollup>,
    last_used: u64,
}

/// What a series takes beside its name and its rollups.
const SERIES_BYTES: usize = 96;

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

    /// Merges closed windows. Late events are expected from `first_unexpired` on.
    pub fn merge(
        &mut self,
        request: &PeriodRequest,
        windows: Range<Index>,
        first_unexpired: Index,
        closed: &Closed,
        measures: &[Definition],
    ) -> Accumulator {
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
        // A late event after the pivot undoes little, and one before it undoes everything.
        let pivot = first_unexpired.clamp(windows.start.midpoint(windows.end), windows.end);
        let place = series.rollups.iter().position(|rollup| rollup.shape == shape).unwrap_or_else(|| {
            self.bytes += size_of::<Rollup>();
            series.rollups.reserve_exact(1);
            series.rollups.push(Rollup::new(shape, pivot));
            series.rollups.len() - 1
        });
        let rollup = &mut series.rollups[place];
        if !rollup.serves(&windows) {
            self.bytes -= bytes_of(&rollup.older) + bytes_of(&rollup.newer);
            *rollup = Rollup::new(shape, pivot);
        }
        if windows.start < rollup.known.start {
            for (index, entry) in closed.newest(name, windows.start..rollup.known.start) {
                self.bytes += push(&mut rollup.older, index, &entry.accumulator, measures);
            }
            rollup.known.start = windows.start;
        }
        if windows.end > rollup.known.end {
            for (index, entry) in closed.newest(name, rollup.known.end..windows.end).rev() {
                self.bytes += push(&mut rollup.newer, index, &entry.accumulator, measures);
            }
            rollup.known.end = windows.end;
        }
        let older = &rollup.older[..rollup.older.partition_point(|(index, _)| *index >= windows.start)];
        let newer = &rollup.newer[..rollup.newer.partition_point(|(index, _)| *index < windows.end)];
        let mut merged = Accumulator::default();
        for (_, half) in older.last().into_iter().chain(newer.last()) {
            merged.merge_window(half, measures);
        }
        merged
    }

    /// Forgets what a closed window that has changed was merged into.
    pub fn revise(&mut self, series: &str, index: Index) {
        let Some(series) = self.by_series.get_mut(series) else { return };
        for rollup in series.rollups.iter_mut().filter(|rollup| rollup.known.contains(&index)) {
            if index >= rollup.pivot {
                let kept = rollup.newer.partition_point(|(known, _)| *known < index);
                self.bytes -= bytes_of(&rollup.newer.split_off(kept));
                rollup.known.end = index;
            } else {
                let kept = rollup.older.partition_point(|(known, _)| *known > index);
                self.bytes -= bytes_of(&rollup.older.split_off(kept));
                rollup.known.start = index + 1;
            }
        }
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
            self.bytes -= SERIES_BYTES + name.len() + series.rollups.iter().map(Rollup::bytes).sum::<usize>();
        }
    }
}
