//! Lets a commit fall between the items of one record, so that a large array is bounded as a file is.
//!
//! The record's position then stays before it. The state says how many items were taken, and the next owner skips those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::Result;
use weir_schemas::stored::changes::{Change, Changes};
use weir_schemas::stored::types;

/// Stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Partial {
    /// The position that follows the record.
    next: u64,
    /// How many of its items have been taken.
    taken: usize,
}

#[derive(Default)]
pub(super) struct PartialRecords {
    /// The record that is being taken, with its source.
    current: Option<(String, Partial)>,
    /// What the checkpoint has, by source.
    saved: BTreeMap<String, Partial>,
}

impl PartialRecords {
    pub fn restore(&mut self, source: &str, change: Change<'_>) -> Result<()> {
        self.saved.insert(source.into(), change.decode_value_as(types::PARTIAL_RECORD)?);
        Ok(())
    }

    /// How many items of the record before `next` an earlier owner has taken.
    pub fn taken(&self, source: &str, next: u64) -> usize {
        self.saved.get(source).filter(|partial| partial.next == next).map_or(0, |partial| partial.taken)
    }

    /// Begins a record, and gives how many of its items to skip.
    pub fn begin(&mut self, source: &str, next: u64) -> usize {
        let taken = self.taken(source, next);
        self.current = Some((source.into(), Partial { next, taken }));
        taken
    }

    pub fn count_item(&mut self) {
        if let Some((_, partial)) = &mut self.current {
            partial.taken += 1;
        }
    }

    pub fn end(&mut self) {
        self.current = None;
    }

    pub fn is_inside_record(&self) -> bool {
        self.current.is_some()
    }

    /// `position_of` says how far a source has been taken, if this run reads it.
    pub fn save(&mut self, changes: &mut Changes, position_of: impl Fn(&str) -> Option<u64>) {
        for (source, _) in self.saved.extract_if(.., |source, partial| position_of(source) >= Some(partial.next)) {
            changes.put_partial(&source, None::<&Partial>);
        }
        if let Some((source, partial)) = &self.current
            && partial.taken > 0
        {
            changes.put_partial(source, Some(partial));
            self.saved.insert(source.clone(), *partial);
        }
    }
}
