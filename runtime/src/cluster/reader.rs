//! Reads this instance's source partitions, and sends their records to the stage-1 tasks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_ingest::inbox::{Inbox, Origin};
use weir_ingest::kafka::{self, decode::partition_name};
use weir_schemas::table::Table;
use weir_schemas::zone::now;
use weir_schemas::{ErrorKind, Result, codec};
use weir_store::Store;

use super::Cluster;
use super::group::Partitions;
use crate::exchange::Splitter;
use crate::live::driver::Stopwatch;
use crate::live::merge::Merger;
use crate::shards::Stage;
use crate::snapshot::Snapshot;
use crate::task::Step;

/// Reading pauses while stage 1 is this many records behind on these partitions, or stage 2 this many batches behind.
const MOST_RECORDS_AHEAD: u64 = 500_000;
const MOST_BATCHES_AHEAD: u64 = 256;
const TURN: usize = 8192;
const NAP: Duration = Duration::from_millis(50);

/// Runs until `dismissed`, and waits out the brokers' outages.
pub fn run(cluster: &Cluster, partitions: &Partitions, dismissed: &AtomicBool) -> Result<()> {
    while !dismissed.load(Ordering::Relaxed) {
        match read(cluster, partitions, dismissed) {
            Err(error) if error.kind == ErrorKind::Unavailable => tracing::warn!("{error}"),
            outcome => outcome?,
        }
    }
    Ok(())
}

/// The row that fixes where a partition starts, since `latest` would be elsewhere for each reader.
fn start_key(cluster: &Cluster, name: &str) -> String {
    format!("start/{:016x}/{name}", cluster.record.generation)
}

/// Where each partition resumes: at the task that is furthest behind on it.
fn positions(cluster: &Cluster, partitions: &Partitions) -> Result<BTreeMap<(String, i32), u64>> {
    let snapshot = Snapshot::read_as(&*cluster.store, cluster.record.division)?;
    let names: Vec<_> = partitions.iter().map(|(topic, partition)| partition_name(topic, *partition)).collect();
    let keys: Vec<_> = names.iter().map(|name| start_key(cluster, name)).collect();
    let mut positions = BTreeMap::new();
    for ((partition, name), start) in partitions.iter().zip(&names).zip(cluster.store.get(&Table::system(), &keys)?) {
        let start = start.map(|row| codec::decode(&row.state)).transpose()?;
        positions.extend(snapshot.taken(name).or(start).map(|position| (partition.clone(), position)));
    }
    Ok(positions)
}

/// Returns early, to be called again, if another reader has fixed another start.
fn read(cluster: &Cluster, partitions: &Partitions, dismissed: &AtomicBool) -> Result<()> {
    let (config, inbox, positions) = (&cluster.config, Inbox::default(), positions(cluster, partitions)?);
    let all = kafka::check(&cluster.kafka)?;
    let _reader = kafka::start_on(&cluster.kafka, Some(partitions), &positions, false, cluster.parser.clone(), &inbox)?;
    let mut splitter = Splitter::new(cluster.shards, cluster.record.generation, config.time.cap_by_receipt);
    let (mut merger, mut stopwatch, mut messages) =
        (Merger::new(inbox.clone(), &config.time), Stopwatch::start(), Vec::new());
    while !dismissed.load(Ordering::Relaxed) {
        inbox.failure().map_or(Ok(()), Err)?;
        let elapsed = stopwatch.lap();
        if is_too_far_ahead(cluster, &splitter) {
            std::thread::sleep(NAP);
            continue;
        }
        let mut is_busy = false;
        for step in merger.steps(TURN, elapsed) {
            match step {
                Step::Begin { lane, name, origin: Origin::Kafka { topic, partition }, start } => {
                    let count = all.keys().filter(|(other, _)| *other == topic).count() as i32;
                    let position = positions.get(&(topic.clone(), partition)).copied();
                    let (key, offset) = (start_key(cluster, &name), codec::encode(&start.offset));
                    if position.is_none() && !cluster.store.swap(&key, None, &offset, &[], now())? {
                        return Ok(());
                    }
                    splitter.begin(lane, name, (topic, count.max(partition + 1)), position.unwrap_or(start.offset));
                }
                Step::Record { lane, record } => {
                    splitter.take(lane, record, &mut messages);
                    is_busy = true;
                }
                Step::Presence { lane, presence } => splitter.set_presence(lane, presence),
                _ => {}
            }
        }
        splitter.tick(elapsed, &|lane| inbox.end(lane), &mut messages);
        cluster.topics.send(Stage::Ingest, &std::mem::take(&mut messages))?;
        if !is_busy {
            inbox.wait(NAP);
        }
    }
    splitter.flush(&mut messages);
    cluster.topics.send(Stage::Ingest, &messages)
}

fn is_too_far_ahead(cluster: &Cluster, splitter: &Splitter) -> bool {
    let snapshot = cluster.snapshot.read();
    let ahead = splitter.ahead().map(|(name, began, sent)| sent.saturating_sub(snapshot.taken(name).unwrap_or(began)));
    ahead.sum::<u64>() > MOST_RECORDS_AHEAD || snapshot.batches_behind(&snapshot) > MOST_BATCHES_AHEAD
}
