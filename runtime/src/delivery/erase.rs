//! Removes a person from the stored notices, beside workers that are sending them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use weir_executor::alert::Alert;
use weir_schemas::stored::{keys, types};
use weir_schemas::table::Table;
use weir_schemas::time::zone::now;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use super::BATCH;
use crate::checkpoint::system;
use crate::task::notices::Keys;
use crate::unique;

/// The stamp of an erasure's new copy of a notice. It may land late, so whoever deletes the notice uses this stamp too.
pub(super) fn rewrite_stamp(stamp: Millis) -> Millis {
    stamp + 1
}

/// What is to become of one stored notice.
#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub(crate) enum Erasure {
    Keep,
    /// Its sink hears no more of the episode.
    Remove,
    /// The new alert must have the same id.
    Replace(Alert),
}

/// Tells a worker that what it has read may have been erased since. Stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LastErasure {
    began: u64,
    pub is_under_way: bool,
}

impl LastErasure {
    pub fn read(store: &dyn Store) -> Result<Self> {
        let row = system::get(store, keys::NOTICE_ERASURE)?;
        row.map_or(Ok(Self::default()), |row| types::NOTICE_ERASURE.decode(&row.state))
    }

    fn write(self, store: &dyn Store) -> Result<()> {
        system::put(store, keys::NOTICE_ERASURE, &types::NOTICE_ERASURE.encode(&self))
    }
}

/// Visits every stored notice of every task and sink, and gives how many were removed or replaced.
pub(crate) fn erase(store: &dyn Store, change: &mut dyn FnMut(&Alert) -> Erasure, dry_run: bool) -> Result<u64> {
    let began = unique::time_and_nonce().0;
    if !dry_run {
        LastErasure { began, is_under_way: true }.write(store)?;
    }
    let (mut count, mut records) = (0, Records::default());
    // In the order in which a notice passes through them, each listed only when its turn has come.
    for kind in ["queue", "firing"] {
        let mut keys = system::list(store, keys::ALL_SINKS)?;
        keys.retain(|key| key.split('/').nth(3) == Some(kind));
        for keys in keys.chunks(BATCH) {
            count += erase_rows(store, keys, change, dry_run, &mut records)?;
        }
    }
    if !dry_run {
        // A worker deletes any `told` that is newer and so outlasts this.
        system::delete(store, &Vec::from_iter(records.keys), records.newest.max(now()))?;
        LastErasure { began, is_under_way: false }.write(store)?;
    }
    Ok(count)
}

/// The rows under `firing` and `told` of the episodes whose notices were removed, whether or not they exist: a worker that
/// has ended may have one on its way.
#[derive(Default)]
struct Records {
    keys: BTreeSet<String>,
    newest: Millis,
}

fn erase_rows(
    store: &dyn Store,
    keys: &[String],
    change: &mut dyn FnMut(&Alert) -> Erasure,
    dry_run: bool,
    records: &mut Records,
) -> Result<u64> {
    let (mut count, mut removed) = (0, system::rows());
    for row in store.get(&Table::system(), keys)?.into_iter().flatten() {
        let Ok(alert) = types::NOTICE.decode::<Alert>(&row.state) else { continue };
        match change(&alert) {
            Erasure::Keep => continue,
            Erasure::Remove => {
                removed.delete(&row.key);
                records.newest = records.newest.max(rewrite_stamp(row.stamp));
                if let [_, task, sink, ..] = row.key.split('/').collect::<Vec<_>>()[..] {
                    let keys = Keys::new(task, sink);
                    records.keys.extend([keys.firing, keys.told].map(|prefix| format!("{prefix}{}", alert.id)));
                }
            }
            // This stamp wins over a commit that is published again, and loses to a worker's delete.
            Erasure::Replace(new) if !dry_run => {
                let mut rows = system::rows();
                rows.put(&row.key, &[], &types::NOTICE.encode(&new));
                store.write(&[rows], rewrite_stamp(row.stamp))?;
            }
            Erasure::Replace(_) => {}
        }
        count += 1;
    }
    if !dry_run && !removed.is_empty() {
        store.write(&[removed], records.newest)?;
    }
    Ok(count)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use weir_executor::sinks::Sink;
    use weir_schemas::config::Config;
    use weir_schemas::table::Tables;
    use weir_store::memory::MemoryStore;

    use super::*;
    use crate::delivery::batch::Fate;
    use crate::delivery::queue::{Ends, Queues};
    use crate::task::Notices;
    use crate::testing::alert;

    fn without_kim(alert: &Alert) -> Erasure {
        if alert.key == "kim" {
            Erasure::Remove
        } else {
            Erasure::Replace(Alert { message: "-".into(), ..alert.clone() })
        }
    }

    #[test]
    fn a_notice_that_waits_and_one_that_was_sent_both_count() {
        let (store, keys) = (MemoryStore::default(), Keys::new("main", "sink"));
        let notice = alert("kim");
        for key in [keys.entry(1, 0), format!("{}{}", keys.firing, notice.id)] {
            system::put(&store, &key, &types::NOTICE.encode(&notice)).unwrap();
        }
        assert_eq!([true, false, true].map(|dry_run| erase(&store, &mut without_kim, dry_run).unwrap()), [2, 2, 0]);
    }

    #[test]
    fn a_killed_erasures_late_write_does_not_bring_a_notice_back() {
        let store = MemoryStore::default();
        let mut rows = system::rows();
        rows.put(&Keys::new("main", "sink").entry(1, 0), &[], &types::NOTICE.encode(&alert("kim")));
        store.write(&[rows.clone()], 7).unwrap();
        assert_eq!(erase(&store, &mut without_kim, false).unwrap(), 1);
        store.write(&[rows], rewrite_stamp(7)).unwrap();
        assert!(system::list(&store, keys::ALL_SINKS).unwrap().is_empty());
    }

    #[test]
    fn a_notice_stays_erased_whenever_its_worker_saves() {
        for saves_first in [true, false] {
            let config = Config::parse("notify: [{webhook: {url: 'http://127.0.0.1:1'}}]").unwrap();
            let store: Arc<dyn Store> = Arc::new(MemoryStore::default());
            let mut rows = system::rows();
            Notices::new(&config, "main").enqueue(&[alert("kim"), alert("a shop")], 1, &mut rows);
            store.write(&[rows], 1).unwrap();
            let (sink, alerts) = (Sink::all(&config).remove(0), Tables::of(&config).alerts);
            let mut queues = Queues::new(Arc::downgrade(&store), sink, &["main".into()], alerts);
            let sources: Vec<_> = queues.collect(0, 1).unwrap().into_iter().map(|item| item.source).collect();
            let mut batch = queues.load(&sources, &Ends { before: 0, of: &|_| false }).unwrap();
            batch.settle(0, Fate::Held, 1);
            batch.settle(1, Fate::Sent(0), 1);
            queues.plan(&batch);
            if saves_first {
                queues.save().unwrap();
            }
            assert_eq!(erase(&*store, &mut without_kim, true).unwrap(), 2);
            assert_eq!(erase(&*store, &mut without_kim, false).unwrap(), 2);
            queues.save().unwrap();

            let mut left = Vec::new();
            let mut note = |alert: &Alert| {
                left.push(format!("{} {}", alert.key, alert.message));
                Erasure::Keep
            };
            assert_eq!(erase(&*store, &mut note, true).unwrap(), 0);
            assert_eq!(left, ["a shop -"]);
        }
    }
}
