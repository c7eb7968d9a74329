//! Counts, for the notes, the events in which a part of an aggregation's key was missing.

use weir_schemas::path::Path;

/// Of the events that an aggregation has taken since the last commit.
#[derive(Clone, Debug)]
pub(in crate::task) struct KeyCounts {
    pub read: u64,
    /// A path's place in the key, and how many events lacked it.
    pub missing: Vec<(usize, u64)>,
}

impl KeyCounts {
    /// `principal` is left out. It is the default, events need not have one, and `map` answers for its own path.
    pub fn new(key: &[Path]) -> Self {
        let places = (0..key.len()).filter(|place| !key[*place].is_principal());
        Self { read: 0, missing: places.map(|place| (place, 0)).collect() }
    }

    /// Takes an event's encoded `key:type`, in which a path that was missing has left an empty part.
    #[inline]
    pub fn add(&mut self, series: &str) {
        self.read += 1;
        for (place, missing) in &mut self.missing {
            *missing += u64::from(series.split(':').nth(*place) == Some(""));
        }
    }

    /// Gives the counts, and starts again.
    pub fn take(&mut self) -> Self {
        let missing = self.missing.iter().map(|(place, _)| (*place, 0)).collect();
        std::mem::replace(self, Self { read: 0, missing })
    }
}
