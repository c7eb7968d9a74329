//! A cache of closed windows, whose truth is the state beside their DWS rows.
//!
//! From `complete_from` on, a window that is not here has no events, so nothing recent reads the store. Before it, the
//! same holds of the stretches that were read for a series. An entry stays until the commit that last changed it is
//! published: before that, the store would give an older row.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use weir_schemas::time::assigner::Index;

use super::accumulator::Accumulator;

#[derive(Default)]
pub struct Entry {
    pub accumulator: Accumulator,
    pub revision: i64,
    /// The last run that counted the row as changed.
    pub run: u64,
    pub pinned_by: u64,
    /// Whether its row has yet to be written.
    pub unwritten: bool,
}

impl Entry {
    fn bytes(&self, series: &str) -> usize {
        96 + series.len() + self.accumulator.bytes()
    }
}

pub struct Closed {
    windows: BTreeMap<Index, HashMap<Arc<str>, Box<Entry>>>,
    complete_from: Index,
    /// By series: the stretches of earlier windows that were read. They are sorted, and do not touch.
    known: HashMap<String, Vec<Range<Index>>>,
    known_bytes: usize,
    bytes: usize,
    /// What was published at the last sweep, if that could not free enough.
    stuck_at: Option<u64>,
}

impl Closed {
    pub fn new(complete_from: Index) -> Self {
        Self {
            windows: BTreeMap::new(),
            complete_from,
            known: HashMap::default(),
            known_bytes: 0,
            bytes: 0,
            stuck_at: None,
        }
    }

    pub fn complete_from(&self) -> Index {
        self.complete_from
    }

    pub fn get(&self, series: &str, index: Index) -> Option<&Entry> {
        self.windows.get(&index)?.get(series).map(|entry| &**entry)
    }

    /// The series' windows with events among `windows`, newest first.
    pub fn newest(&self, series: &str, windows: Range<Index>) -> impl DoubleEndedIterator<Item = (Index, &Entry)> {
        let windows = self.windows.range(windows.start..windows.end.max(windows.start)).rev();
        let entries = windows.filter_map(move |(index, entries)| Some((*index, &**entries.get(series)?)));
        entries.filter(|(_, entry)| !entry.accumulator.is_empty())
    }

    /// The first window from which all of the series' windows before `end` are known.
    pub fn known_from(&self, series: &str, end: Index) -> Index {
        let end = end.min(self.complete_from);
        let stretches = self.known.get(series).map_or(&[][..], Vec::as_slice);
        match stretches.get(stretches.partition_point(|stretch| stretch.end < end)) {
            Some(stretch) => stretch.start.min(end),
            None => end,
        }
    }

    /// Notes that every stored window of the series in this stretch is here.
    pub fn mark_known(&mut self, series: &str, mut read: Range<Index>) {
        self.known_bytes += 96 + series.len();
        let stretches = self.known.entry(series.into()).or_default();
        let first = stretches.partition_point(|stretch| stretch.end < read.start);
        let end = stretches.partition_point(|stretch| stretch.start <= read.end);
        if first < end {
            read = read.start.min(stretches[first].start)..read.end.max(stretches[end - 1].end);
        }
        stretches.splice(first..end, [read]);
    }

    pub fn insert(&mut self, series: Arc<str>, index: Index, entry: Entry) {
        self.update(&series, index, |slot| *slot = entry);
    }

    /// Changes an entry, which starts empty if there is none.
    pub fn update<T>(&mut self, series: &Arc<str>, index: Index, change: impl FnOnce(&mut Entry) -> T) -> T {
        let entry = self.windows.entry(index).or_default().entry(series.clone()).or_insert_with(|| {
            let entry = Box::<Entry>::default();
            self.bytes += entry.bytes(series);
            entry
        });
        self.bytes -= entry.bytes(series);
        let result = change(entry);
        self.bytes += entry.bytes(series);
        result
    }

    /// If over `limit`, evicts the oldest windows that are not pinned. Says whether it forgot anything.
    pub fn trim(&mut self, limit: usize, published: u64) -> bool {
        if self.bytes + self.known_bytes <= limit {
            return false;
        }
        let knew_any = std::mem::take(&mut self.known_bytes) > 0;
        self.known = HashMap::default();
        if self.stuck_at == Some(published) {
            return knew_any;
        }
        let (before, goal) = (self.bytes, limit / 4 * 3);
        for (index, entries) in &mut self.windows {
            if self.bytes <= goal {
                break;
            }
            for (series, entry) in entries.extract_if(|_, entry| entry.pinned_by <= published) {
                self.bytes -= entry.bytes(&series);
                self.complete_from = self.complete_from.max(index + 1);
            }
        }
        self.windows.retain(|_, entries| !entries.is_empty());
        self.stuck_at = (self.bytes > goal).then_some(published);
        knew_any || self.bytes < before
    }

    /// Drops windows that nothing will ask for again.
    pub fn forget_before(&mut self, index: Index) {
        while let Some(oldest) = self.windows.first_entry().filter(|oldest| *oldest.key() < index) {
            self.bytes -= oldest.remove().iter().map(|(series, entry)| entry.bytes(series)).sum::<usize>();
        }
    }
}
