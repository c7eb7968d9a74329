//! Moving queues and firing episodes to the tasks of a new topology.
//!
//! The rows are copied before the topology changes and deleted after it. So a move that is cut short loses none.
//! It leaves rows under tasks that do not run, which the next move deletes: by then their episodes may have ended.

use std::collections::HashMap;

use weir_executor::alert::Alert;
use weir_schemas::rows::Row;
use weir_schemas::stored::changes::{Changes, Space};
use weir_schemas::stored::{keys, types};
use weir_schemas::table::Table;
use weir_schemas::time::zone::now;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use super::Intents;
use super::erase::rewrite_stamp;
use crate::checkpoint::topology::{Stage, Topology};
use crate::checkpoint::{Manifest, system};
use crate::on_call::watchdog;
use crate::task::notices::Keys;

const BATCH: usize = 500;

/// The sinks' rows, as a move finds them.
pub(crate) struct Handover {
    /// Those of the old tasks.
    originals: Vec<String>,
    /// Those of tasks that do not run.
    leftovers: Vec<String>,
    intents: Intents,
    /// A delete with it hides every row that has been read.
    stamp: Millis,
}

impl Handover {
    /// The move must have claimed the old tasks.
    pub fn find(store: &dyn Store, old: Topology) -> Result<Self> {
        let mut all = system::list(store, keys::ALL_SINKS)?;
        all.retain(|key| !key.starts_with(&keys::sinks(watchdog::TASK)));
        let running = old.tasks(Stage::Aggregate);
        let prefixes: Vec<_> = running.iter().map(|task| keys::sinks(task)).collect();
        let (originals, leftovers): (_, Vec<_>) =
            all.into_iter().partition(|key| prefixes.iter().any(|prefix| key.starts_with(prefix)));
        let intents = Intents::read(store, |task| running.iter().all(|it| it != task))?;
        let mut stamp = intents.newest();
        for batch in leftovers.chunks(BATCH) {
            stamp = store.get(&Table::system(), batch)?.iter().flatten().fold(stamp, |all, row| all.max(row.stamp));
        }
        Ok(Self { originals, leftovers, intents, stamp: rewrite_stamp(stamp) })
    }

    /// Copies each notice to the task that gets its episode, so that an end still follows its firing.
    ///
    /// `states` are those of the new tasks, whose next commit must add no notices and have a stamp after `stamp`.
    /// `still_owns` fails once the move has lost the old tasks. What it took for leftovers may then be live.
    pub fn copy(
        &mut self,
        store: &dyn Store,
        topology: Topology,
        states: &[Changes],
        stamp: Millis,
        mut still_owns: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        still_owns()?;
        system::delete(store, &self.leftovers, self.stamp)?;
        self.intents.withdraw(store)?;
        let tasks = topology.tasks(Stage::Aggregate);
        let manifests = Manifest::read_all(store, &tasks)?;
        let owners = owners_of_episodes(states)?;
        let shard_of = |id: &str| owners.get(id).copied().unwrap_or_else(|| topology.place_of(id));

        // A sink's `done` row sorts before its queue.
        let (mut last_sent, mut entries, mut newest) = (String::new(), 0, stamp.max(self.stamp));
        for batch in self.originals.chunks(BATCH) {
            let mut copies = vec![system::rows(); tasks.len()];
            for Row { key, state, stamp, .. } in store.get(&Table::system(), batch)?.into_iter().flatten() {
                newest = newest.max(rewrite_stamp(stamp));
                let [_, task, sink, ..] = key.split('/').collect::<Vec<_>>()[..] else { continue };
                let old = Keys::new(task, sink);
                if key == old.done {
                    last_sent = types::LAST_SENT.decode(&state)?;
                    continue;
                }
                if let Some(id) = key.strip_prefix(&old.told) {
                    let shard = shard_of(id);
                    copies[shard].put(&format!("{}{id}", Keys::new(&tasks[shard], sink).told), &[], &state);
                    continue;
                }
                // A damaged notice could not be sent by any task.
                let Ok(alert) = types::NOTICE.decode::<Alert>(&state) else { continue };
                let shard = shard_of(&alert.id);
                let new = Keys::new(&tasks[shard], sink);
                if key.starts_with(&old.firing) {
                    copies[shard].put(&format!("{}{}", new.firing, alert.id), &[], &state);
                } else if !last_sent.starts_with(&old.queue) || key > last_sent {
                    copies[shard].put(&new.entry(manifests[shard].commit + 1, entries), &[], &state);
                    entries += 1;
                }
            }
            // Senders stamp by the clock, and an earlier move may have deleted these keys with such a stamp.
            let stamp = manifests.iter().fold(newest.max(now()), |all, manifest| all.max(manifest.stamp)) + 1;
            for (rows, task) in copies.iter_mut().zip(&tasks).filter(|(rows, _)| !rows.is_empty()) {
                rows.sort_dedup();
                self.intents.record(store, task, rows, stamp)?;
            }
            // Whoever takes the tasks from here on finds the intents.
            still_owns()?;
            copies.into_iter().filter(|rows| !rows.is_empty()).try_for_each(|rows| store.write(&[rows], stamp))?;
        }
        self.stamp = newest;
        Ok(())
    }

    /// Call it once the new topology is recorded.
    pub fn delete_originals(self, store: &dyn Store) -> Result<()> {
        system::delete(store, &self.originals, self.stamp)?;
        self.intents.delete(store)
    }
}

/// The place in `states` of each firing episode, by its alert's id.
fn owners_of_episodes(states: &[Changes]) -> Result<HashMap<String, usize>> {
    let mut owners = HashMap::new();
    for (shard, state) in states.iter().enumerate() {
        for change in Changes::parse(state.as_bytes())?
            .into_iter()
            .filter(|change| change.is_in(Space::Episodes) && change.rule_key().is_none())
        {
            // The other entries of this space do not read as an alert, or not as one with a notice's id.
            if let Ok(alert) = change.decode_value::<Alert>() {
                owners.insert(alert.id, shard);
            }
        }
    }
    Ok(owners)
}

#[cfg(test)]
mod tests {
    use weir_schemas::config::Config;
    use weir_store::memory::MemoryStore;

    use super::*;
    use crate::task::Notices;
    use crate::testing::alert;

    #[test]
    fn a_move_keeps_no_copy_of_one_that_was_cut_short() {
        let config = Config::parse("notify: [{webhook: {url: 'http://127.0.0.1:1'}}]").unwrap();
        let (store, old, new) = (MemoryStore::default(), Topology(None), Topology(Some(1)));
        let enqueue = |task, key, commit| {
            let mut rows = system::rows();
            Notices::new(&config, task).enqueue(&[alert(key)], commit, &mut rows);
            store.write(&[rows], now()).unwrap();
        };
        enqueue("aggregate-0", "ended since", 7);
        enqueue("main", "waiting", 1);

        let mut handover = Handover::find(&store, old).unwrap();
        handover.copy(&store, new, &[Changes::default()], 0, || Ok(())).unwrap();
        handover.delete_originals(&store).unwrap();
        let [row] = &system::get_under(&store, keys::ALL_SINKS).unwrap()[..] else { panic!("not one notice") };
        assert!(row.key.starts_with(&keys::sinks("aggregate-0")));
        assert_eq!(types::NOTICE.decode::<Alert>(&row.state).unwrap().key, "waiting");
        assert!(system::list(&store, keys::INTENTS).unwrap().is_empty());
    }

    #[test]
    fn a_copy_that_lands_after_the_next_move_stays_hidden() {
        let start_a_move = |store: &MemoryStore| {
            let mut handover = Handover::find(store, Topology(None)).unwrap();
            handover.copy(store, Topology(Some(1)), &[Changes::default()], 0, || Ok(())).unwrap();
        };
        let (first, notice) = (MemoryStore::default(), alert("kim"));
        system::put(&first, &(Keys::new("main", "sink").firing + &notice.id), &types::NOTICE.encode(&notice)).unwrap();
        start_a_move(&first);

        // In this store the episode has ended, and the first move's copy comes late.
        let store = MemoryStore::default();
        let land = |prefix: &str, restamp: fn(Millis) -> Millis| {
            let [row] = &system::get_under(&first, prefix).unwrap()[..] else { panic!("not one row under {prefix}") };
            let mut rows = system::rows();
            rows.put(&row.key, &[], &row.state);
            store.write(&[rows], restamp(row.stamp)).unwrap();
        };
        land(keys::INTENTS, |stamp| stamp);
        start_a_move(&store);
        land(&keys::sinks("aggregate-0"), |stamp| stamp);
        land(&keys::sinks("aggregate-0"), rewrite_stamp);
        assert!(system::list(&store, keys::ALL_SINKS).unwrap().is_empty());
    }

    #[test]
    fn a_move_gets_past_a_damaged_intent() {
        let store = MemoryStore::default();
        system::put(&store, &keys::intent("aggregate-0", 1, 2), b"damaged").unwrap();
        let mut handover = Handover::find(&store, Topology(None)).unwrap();
        handover.copy(&store, Topology(Some(1)), &[Changes::default()], 0, || Ok(())).unwrap();
        handover.delete_originals(&store).unwrap();
        assert!(system::list(&store, keys::INTENTS).unwrap().is_empty());
    }

    #[test]
    fn two_moves_with_one_stamp_keep_both_intents() {
        let store = MemoryStore::default();
        for (mut intents, key) in ["a", "b"].map(|key| (Intents::read(&store, |_| true).unwrap(), key)) {
            let mut copies = system::rows();
            copies.put(key, &[], b"notice");
            intents.record(&store, "aggregate-0", &copies, 7).unwrap();
        }
        assert_eq!(system::list(&store, keys::INTENTS).unwrap().len(), 2);
    }
}
