//! A cache of closed windows, whose truth is the state beside their DWS rows.
//!
//! From `complete_from` on, a window that is not here has no events, so nothing recent reads the store. An entry stays
//! until the commit that last changed it is published: before that, the store would give an older row.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use weir_schemas::grid::Index;

use crate::tally::Tally;

#[derive(Default)]
pub struct Entry {
    /// Empty if the store has no such row.
    pub tally: Tally,
    pub revision: i64,
    /// The last run that counted the row as changed.
    pub run: u64,
    pub pinned_by: u64,
    /// Whether its row has yet to be written.
    pub unwritten: bool,
}

impl Entry {
    fn bytes(&self, series: &str) -> usize {
        96 + series.len() + self.tally.bytes()
    }
}

pub struct Closed {
    windows: BTreeMap<Index, HashMap<Arc<str>, Box<Entry>>>,
    complete_from: Index,
    bytes: usize,
    /// What was published at the last sweep, if that could not free enough.
    stuck_at: Option<u64>,
}

impl Closed {
    pub fn new(complete_from: Index) -> Self {
        Self { windows: BTreeMap::new(), complete_from, bytes: 0, stuck_at: None }
    }

    pub fn complete_from(&self) -> Index {
        self.complete_from
    }

    pub fn get(&self, series: &str, index: Index) -> Option<&Entry> {
        self.windows.get(&index)?.get(series).map(|entry| &**entry)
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

    /// If over `limit`, evicts the oldest windows that are not pinned. Says whether it evicted any.
    pub fn trim(&mut self, limit: usize, published: u64) -> bool {
        if self.bytes <= limit || self.stuck_at == Some(published) {
            return false;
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
        self.bytes < before
    }

    /// Drops windows that nothing will ask for again.
    pub fn forget_before(&mut self, index: Index) {
        while let Some(oldest) = self.windows.first_entry().filter(|oldest| *oldest.key() < index) {
            self.bytes -= oldest.remove().iter().map(|(series, entry)| entry.bytes(series)).sum::<usize>();
        }
    }
}
