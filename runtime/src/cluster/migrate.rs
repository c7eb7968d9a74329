//! Moves a store between one process and a cluster, by dealing the checkpointed state out anew. No table changes.
//!
//! The new tasks are written first and the store's record of its topology last, so a move that is cut short has not
//! happened, and can be made again.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use weir_ingest::source::kafka::decode::partition_name;
use weir_schemas::config::Config;
use weir_schemas::stored::changes::{Change, Changes, Space};
use weir_schemas::{Error, ErrorKind, Millis, Result};
use weir_store::Store;
use weir_store::retry::RetryingStore;

use super::Cluster;
use super::shard::{self, Feed};
use crate::checkpoint::progress::{Offset, Progress, Sender, widen};
use crate::checkpoint::snapshot::Snapshot;
use crate::checkpoint::topology::{MAIN, Sharding, Stage, Topology, TopologyRecord};
use crate::checkpoint::{CheckpointLog, Manifest};
use crate::delivery::Handover;
use crate::registry::Registry;
use crate::task::driver::Driver;
use crate::task::{Command, Step, TaskScope};
use crate::worker::event_loop::EventLoop;
use crate::worker::runner::{self, TaskRunner, claim_unless_live};
use crate::worker::{self, Handle};

/// Divides the store as the configuration says. Gives how it was divided before.
pub fn migrate(config: &Arc<Config>, store: &Arc<dyn Store>) -> Result<Topology> {
    let record = TopologyRecord::read(&**store)?;
    let (wanted, stored) = (Topology::of(config), record.map(|record| record.division));
    if stored.is_none_or(|stored| stored.0.is_some() && wanted.0.is_some()) {
        wanted.require(&**store)?;
    }
    // The new shards have the names of the old ones, so the state goes by way of one task.
    if record.is_some_and(|record| record.sharding == Sharding::BySeries) {
        divide(config, store, Topology(None))?;
    }
    divide(config, store, wanted)?;
    Ok(stored.unwrap_or(wanted))
}

fn overtaken() -> Error {
    Error::new(ErrorKind::Held, "a run or another migration has been quicker")
        .hint("stop every instance, and try again")
}

pub(super) fn divide(config: &Arc<Config>, store: &Arc<dyn Store>, topology: Topology) -> Result<()> {
    let Some(old) = TopologyRecord::read(&**store)?.filter(|old| old.division != topology) else { return Ok(()) };
    let store = RetryingStore::new(store.clone());
    // Refuse a live cluster before fencing any of its tasks.
    for (task, _) in Snapshot::read_as(&*store, old.division)?.tasks {
        runner::await_free(&store, &task, &mut |holder| holder.map_or(Ok(()), Err))?;
    }
    drain_topics(config, &store, old)?;
    let snapshot = Snapshot::read_as(&*store, old.division)?;
    let progress = combined(config, &snapshot)?;
    let stamp = snapshot.tasks.iter().map(|(_, manifest)| manifest.stamp).max().unwrap_or_default();

    let mut states: Vec<Changes> = topology.tasks(Stage::Aggregate).iter().map(|_| Changes::default()).collect();
    let mut sources = Vec::new();
    for (task, manifest) in &snapshot.tasks {
        let mut log = claim_unless_live(&store, task)?;
        if log.manifest().commit != manifest.commit {
            return Err(Error::failure("a run has started meanwhile").hint("stop every instance, and try again"));
        }
        let has_windows = snapshot.stage(Stage::Aggregate).iter().any(|(name, _)| name == task);
        log.recover(&mut |change| if has_windows { deal(change, topology, &mut states) } else { Ok(()) }, &|_| Ok(()))?;
        sources.push(log);
    }
    if TopologyRecord::confirm(&*store)? != Some(old) {
        return Err(overtaken());
    }
    // A migration that overtakes this one takes the old tasks first. So if these are still its own once it has the new
    // ones, it overwrites nothing of the other's.
    let stages = if topology.0.is_some() { &[Stage::Aggregate, Stage::Ingest][..] } else { &[Stage::Aggregate] };
    let mut targets = Vec::new();
    for stage in stages {
        for (shard, task) in topology.tasks(*stage).iter().enumerate() {
            targets.push((claim_unless_live(&store, task)?, share(&progress, topology, *stage, shard, stamp)));
        }
    }
    let mut notices = Handover::find(&*store, old.division)?;
    let mut still_owns = || sources.iter_mut().try_for_each(CheckpointLog::claim);
    notices.copy(&*store, topology, &states, stamp, &mut still_owns)?;
    // Those of stage 1 have no state.
    let mut states = states.into_iter();
    for (log, progress) in targets {
        log.start_over(states.next().unwrap_or_default(), progress, stamp)?;
    }
    if !TopologyRecord::new(topology).replace(old, &*store, still_owns)? {
        return Err(overtaken());
    }
    notices.delete_originals(&*store)?;
    sources.into_iter().try_for_each(CheckpointLog::release)
}

/// Finishes all work that is on its way, and brings every task with windows to the same point.
fn drain_topics(config: &Arc<Config>, store: &Arc<RetryingStore>, record: TopologyRecord) -> Result<()> {
    let handle = Arc::<Handle>::default();
    handle.set_workflows(Registry::new(store.clone(), config.clone()).running_only().load()?);
    let Some(shards) = record.division.0 else {
        let runner =
            TaskRunner::recover(config, TaskScope::Whole, claim_unless_live(store, MAIN)?, Arc::new(|_| Ok(())))?;
        return runner.lend(handle.workflows(), |_| Ok(())).map(drop);
    };
    let _table_watcher = worker::watch_tables(config, store, &handle)?;
    let cluster = Cluster::open(config, store.clone(), record, handle)?;
    let recover = |stage: Stage, shard| {
        shard::recover(&cluster, cluster.assignment(stage, shard), claim_unless_live(store, &stage.task(shard))?)
    };
    for stage in [Stage::Ingest, Stage::Aggregate] {
        for shard in 0..shards {
            let (mut runner, offsets) = (recover(stage, shard)?, cluster.brokers.offsets(stage, shard)?);
            let is_over = |next: Option<u64>| next.unwrap_or(offsets.start) >= offsets.end;
            let mut feed = Feed::open(&cluster, cluster.assignment(stage, shard), &runner, &is_over)?;
            EventLoop { config, handle: &cluster.handle, runner: &mut runner, linger: Duration::MAX }.run(&mut feed)?;
            runner.close(Duration::ZERO)?;
        }
    }
    let snapshot = Snapshot::read_as(&**store, record.division)?;
    let furthest = combined(config, &snapshot)?;
    for shard in 0..shards {
        recover(Stage::Aggregate, shard)?.lend(cluster.handle.workflows(), |runner| {
            runner.finish(furthest.watermark.map(Step::Watermark))?;
            let newest = config.aggregations.iter().map(|each| furthest.aggregations.get(&each.name)?.newest);
            runner.execute(Command::SetNewest(newest.collect()))
        })?;
    }
    Ok(())
}

/// Gives an entry to the task that has its key, or to all if it has none.
fn deal(change: Change<'_>, topology: Topology, states: &mut [Changes]) -> Result<()> {
    if let Some(source) = change.partial_source() {
        return Err(Error::failure(format!("the last run stopped inside a record of {source}"))
            .hint("with the store's present configuration, run `weir run --until-caught-up`, and then try again"));
    }
    let route: fn(&str) -> &str = |series| Sharding::ByKey.route(series);
    let key = if change.is_in(Space::Episodes) {
        weir_executor::route_of(change, route)?
    } else if change.is_in(Space::Pane) {
        weir_aggregator::key_of(change)?.map(|series| route(&series).into())
    } else {
        weir_aggregator::key_of(change)?
    };
    match key {
        Some(key) => states[topology.place_of(&key)].push(change),
        None => states.iter_mut().for_each(|state| state.push(change)),
    }
    Ok(())
}

/// The progress of all tasks, as one process would have it.
fn combined(config: &Config, snapshot: &Snapshot) -> Result<Progress> {
    let mut whole = Progress { counts: snapshot.counts(), events: snapshot.events(), ..Progress::default() };
    whole.evidence = snapshot.evidence();
    whole.created = snapshot.tasks.iter().filter_map(|(_, manifest)| manifest.progress.created).min();
    for (_, Manifest { progress, .. }) in &snapshot.tasks {
        whole.repair = whole.repair.max(progress.repair);
        whole.has_gaps |= progress.has_gaps;
        if let Some(period) = progress.unmended.clone() {
            widen(&mut whole.unmended, period);
        }
    }
    for progress in snapshot.manifests(Stage::Aggregate).map(|manifest| &manifest.progress) {
        whole.watermark = whole.watermark.max(progress.watermark);
        whole.joins_wait |= progress.joins_wait;
        whole.sequences_wait |= progress.sequences_wait;
        whole.offsets.clone_from(&progress.offsets);
        whole.add_windows(progress);
    }
    let senders: BTreeSet<_> =
        snapshot.manifests(Stage::Ingest).flat_map(|manifest| manifest.progress.senders.keys()).collect();
    for topic in config.source.kafka.iter().flat_map(|kafka| &kafka.topics) {
        let number_of = |name: &str| name.strip_prefix(topic)?.strip_prefix('[')?.strip_suffix(']')?.parse().ok();
        for (partition, name) in senders.iter().filter_map(|name| Some((number_of(name)?, *name))) {
            let taken: Vec<_> =
                snapshot.manifests(Stage::Ingest).map(|manifest| manifest.progress.senders.get(name)).collect();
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

/// One new task's part of the whole.
fn share(whole: &Progress, topology: Topology, stage: Stage, shard: usize, stamp: Millis) -> Progress {
    let mut progress = whole.clone();
    let Some(shards) = topology.0 else { return progress };
    if (stage, shard) != (Stage::Aggregate, 0) {
        (progress.counts, progress.firing, progress.workflow_errors) = Default::default();
        progress.earlier_rejects = Some(whole.counts.rejected);
        progress.evidence.faults = Default::default();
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
