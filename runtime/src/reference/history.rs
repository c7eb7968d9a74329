//! A table as it stood at each of a range of versions, for backtracks.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use weir_schemas::Result;
use weir_store::Store;

use super::contents::Contents;
use super::log::{Kind, Log};

/// A key's row from each version on that changed it, oldest first.
type Revisions = Vec<(u64, Option<Box<str>>)>;

/// One version in full, and only those rows of later ones that changed.
#[derive(Default)]
pub struct History {
    oldest: u64,
    /// The first version from `oldest` on that has rows.
    base: Contents,
    later: HashMap<Box<str>, Revisions>,
}

impl History {
    /// Reads these versions, as far as the store has them. Version 0 is the empty table.
    pub fn load(store: &dyn Store, name: &str, versions: RangeInclusive<u64>) -> Result<Self> {
        let log = Log::new(store, name);
        let snapshots = log.versions(Kind::Snapshot, 0)?;
        let head = log.head()?;
        let first = head.min(*versions.start());
        let snapshot = match snapshots.iter().rfind(|snapshot| **snapshot <= first) {
            Some(snapshot) => *snapshot,
            None if log.versions(Kind::Change, 0)?.first() == Some(&1) => 0,
            None => snapshots.first().copied().unwrap_or(0),
        };
        let mut base = Contents::of_snapshot(log, snapshot)?;
        base.advance(log, first)?;
        let (oldest, last) = (base.number(), head.min(*versions.end()));
        // A first load is the whole table, which takes far less room as the base.
        while base.version.rows.is_empty() && base.number() < last {
            base.advance(log, base.number() + 1)?;
        }
        let mut later = HashMap::<Box<str>, Revisions>::new();
        log.records(Kind::Change, base.number() + 1..=last, |version, record| {
            log.edits(&record, &mut |edit| {
                let revisions = later.entry(edit.key.into()).or_insert_with(|| Vec::with_capacity(1));
                revisions.push((version, edit.row.map(Box::from)));
            })
        })?;
        Ok(Self { oldest, base, later })
    }

    /// The first version that it has. That is later than the first one asked for if those were pruned.
    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    /// A key's row at a version. A version that it does not have reads as the nearest one that it has.
    pub fn get(&self, version: u64, key: &str) -> Option<&str> {
        if version.max(self.oldest) < self.base.number() {
            return None;
        }
        let revisions = self.later.get(key).map_or(&[][..], Vec::as_slice);
        match revisions[..revisions.partition_point(|(from, _)| *from <= version)].last() {
            Some((_, row)) => row.as_deref(),
            None => self.base.version.rows.get(key),
        }
    }
}
