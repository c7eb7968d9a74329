//! Moves a store between one process and a cluster, by dealing the checkpointed state out anew. No table changes.
//!
//! The new tasks are written first and the store's record of its division last, so a move that is cut short has not
//! happened, and can be made again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use weir_ingest::kafka::decode::partition_name;
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::config::Config;
use weir_schemas::{Error, Millis, Result};
use weir_store::Store;

use super::Cluster;
use super::shard::{self, Feed};
use crate::journal::Journal;
use crate::live::Handle;
use crate::live::driver::Driver;
use crate::live::owner::{self, Owner};
use crate::patient::Patient;
use crate::progress::{Offset, Progress, Sender};
use crate::registry::Registry;
use crate::shards::{Division, Record, Stage};
use crate::snapshot::Snapshot;
use crate::task::{MAIN, Role, Step};

/// Divides the store as the configuration says. Gives how it was divided before.
pub fn migrate(config: &Arc<Config>, store: &Arc<dyn Store>) -> Result<Division> {
    let (wanted, stored) = (Division::of(config), Record::read(&**store)?.map(|record| record.division));
    if stored.is_none_or(|stored| stored.0.is_some() && wanted.0.is_some()) {
        wanted.require(&**store)?;
    }
    divide(config, store, wanted)?;
    Ok(stored.unwrap_or(wanted))
}

fn claim(store: &Arc<Patient>, task: &str) -> Result<Journal> {
    owner::claim(store, task, &mut |holder| holder.map_or(Ok(()), Err))
}

pub(super) fn divide(config: &Arc<Config>, store: &Arc<dyn Store>, division: Division) -> Result<()> {
    let Some(old) = Record::read(&**store)?.filter(|old| old.division != division) else { return Ok(()) };
    let store = Patient::new(store.clone());
    // Refuse a live cluster before fencing any of its tasks.
    for (task, _) in Snapshot::read_as(&*store, old.division)?.tasks {
        owner::await_free(&store, &task, &mut |holder| holder.map_or(Ok(()), Err))?;
    }
    settle(config, &store, old)?;
    let snapshot = Snapshot::read_as(&*store, old.division)?;
    let progress = combined(config, &snapshot)?;
    let stamp = snapshot.tasks.iter().map(|(_, pointer)| pointer.stamp).max().unwrap_or_default();

    let mut states: Vec<Changes> = division.tasks(Stage::Aggregate).iter().map(|_| Changes::default()).collect();
    let mut sources = Vec::new();
    for (task, pointer) in &snapshot.tasks {
        let mut journal = claim(&store, task)?;
        if journal.pointer().commit != pointer.commit {
            return Err(Error::failure("a run has started meanwhile").hint("stop every instance, and try again"));
        }
        let has_windows = snapshot.stage(Stage::Aggregate).iter().any(|(name, _)| name == task);
        journal
            .recover(&mut |change| if has_windows { deal(change, division, &mut states) } else { Ok(()) }, &|_| {
                Ok(())
            })?;
        sources.push(journal);
    }
    for (shard, (task, state)) in division.tasks(Stage::Aggregate).iter().zip(states).enumerate() {
        let progress = share(&progress, division, Stage::Aggregate, shard, stamp);
        claim(&store, task)?.start_over(state, progress, stamp)?;
    }
    for (shard, task) in division.tasks(Stage::Ingest).iter().enumerate().filter(|_| division.0.is_some()) {
        claim(&store, task)?.start_over(
            Changes::default(),
            share(&progress, division, Stage::Ingest, shard, stamp),
            stamp,
        )?;
    }
    // This fails if anyone has taken one of the old tasks since it was read.
    sources.iter_mut().try_for_each(Journal::claim)?;
    if !Record::new(division).replace(Some(old), &*store)? {
        return Err(Error::failure("another migration has been quicker"));
    }
    sources.into_iter().try_for_each(Journal::release)
}

/// Finishes all work that is on its way, and brings every task with windows to the same point.
fn settle(config: &Arc<Config>, store: &Arc<Patient>, record: Record) -> Result<()> {
    let handle = Arc::<Handle>::default();
    handle.set_workflows(Registry::new(store.clone(), config.clone()).load()?);
    let Some(shards) = record.division.0 else {
        let owner = Owner::recover(config, Role::Whole, claim(store, MAIN)?, Arc::new(|_| Ok(())))?;
        return owner.lend(handle.workflows(), |_| Ok(())).map(drop);
    };
    let cluster = Cluster::open(config, store.clone(), record, handle)?;
    let recover =
        |stage: Stage, shard| shard::recover(&cluster, cluster.seat(stage, shard), claim(store, &stage.task(shard))?);
    for stage in [Stage::Ingest, Stage::Aggregate] {
        for shard in 0..shards {
            let (mut owner, offsets) = (recover(stage, shard)?, cluster.topics.offsets(stage, shard)?);
            let is_over = |next: Option<u64>| next.unwrap_or(offsets.start) >= offsets.end;
            let mut feed = Feed::open(&cluster, cluster.seat(stage, shard), &owner, &is_over)?;
            Driver { config, handle: &cluster.handle, owner: &mut owner, linger: Duration::MAX }.run(&mut feed)?;
            owner.close(Duration::ZERO)?;
        }
    }
    let snapshot = Snapshot::read_as(&**store, record.division)?;
    let furthest = combined(config, &snapshot)?;
    for shard in 0..shards {
        recover(Stage::Aggregate, shard)?.lend(cluster.handle.workflows(), |owner| {
            owner.finish(furthest.watermark.map(Step::Watermark))?;
            owner.watched.task.write().rewrite(Vec::new(), |analysis, _| {
                for aggregation in analysis.aggregations_mut() {
                    let frontier = furthest.aggregations.get(aggregation.name());
                    aggregation.rewritten(frontier.and_then(|frontier| frontier.newest), None);
                }
            });
            Ok(())
        })?;
    }
    Ok(())
}

/// Gives an entry to the task that has its key, or to all if it has none.
fn deal(change: Change<'_>, division: Division, states: &mut [Changes]) -> Result<()> {
    let key =
        if change.is_in(Space::Episodes) { weir_executor::key_of(change) } else { weir_aggregator::key_of(change) }?;
    match key {
        Some(key) => states[division.place_of(&key)].push(change),
        None => states.iter_mut().for_each(|state| state.push(change)),
    }
    Ok(())
}

/// The progress of all tasks, as one process would have it.
fn combined(config: &Config, snapshot: &Snapshot) -> Result<Progress> {
    let mut whole = Progress { counts: snapshot.counts(), events: snapshot.events(), ..Progress::default() };
    whole.created = snapshot.tasks.iter().filter_map(|(_, pointer)| pointer.progress.created).min();
    for progress in snapshot.pointers(Stage::Aggregate).map(|pointer| &pointer.progress) {
        whole.watermark = whole.watermark.max(progress.watermark);
        whole.joins_wait |= progress.joins_wait;
        whole.offsets.clone_from(&progress.offsets);
        whole.add_windows(progress);
    }
    let senders: BTreeSet<_> =
        snapshot.pointers(Stage::Ingest).flat_map(|pointer| pointer.progress.senders.keys()).collect();
    for topic in config.source.kafka.iter().flat_map(|kafka| &kafka.topics) {
        let numbered = (0..MOST_PARTITIONS).map(|partition| (partition, partition_name(topic, partition)));
        for (partition, name) in numbered.filter(|(_, name)| senders.contains(name)) {
            let taken: Vec<_> =
                snapshot.pointers(Stage::Ingest).map(|pointer| pointer.progress.senders.get(&name)).collect();
            let (Some(Some(first)), true) =
                (taken.first(), taken.iter().all(|it| it.map(|it| it.next) == taken[0].map(|it| it.next)))
            else {
                return Err(Error::failure(format!("the cluster did not stop cleanly: its shards differ on {name}"))
                    .hint("with the cluster's configuration, run `weir run --until-caught-up`, and then try again"));
            };
            whole
                .offsets
                .entry(topic.clone())
                .or_default()
                .insert(partition, Offset { next: first.next, high: first.high });
        }
    }
    Ok(whole)
}

const MOST_PARTITIONS: i32 = 100_000;

/// One new task's part of the whole.
fn share(whole: &Progress, division: Division, stage: Stage, shard: usize, stamp: Millis) -> Progress {
    let mut progress = whole.clone();
    let Some(shards) = division.0 else { return progress };
    if (stage, shard) != (Stage::Aggregate, 0) {
        (progress.counts, progress.firing, progress.workflow_errors) = Default::default();
        progress.aggregations.values_mut().for_each(|frontier| frontier.open_keys = 0);
    }
    progress.senders = match stage {
        Stage::Aggregate => {
            (0..shards).map(|shard| (Stage::Ingest.task(shard), Sender { stamp, ..Sender::default() })).collect()
        }
        Stage::Ingest => (whole.offsets.iter())
            .flat_map(|(topic, partitions)| {
                partitions.iter().map(move |(number, offset)| (partition_name(topic, *number), offset))
            })
            .map(|(name, offset)| (name, Sender { next: offset.next, high: offset.high, stamp }))
            .collect(),
    };
    progress
}
