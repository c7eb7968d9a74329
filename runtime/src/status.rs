//! `weir status`: where the pipeline stands, from its checkpoints, and what it is waiting for.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Serialize;
use weir_aggregator::Presence;
use weir_executor::Errors;
use weir_ingest::kafka::decode::partition_name;
use weir_schemas::config::{Aggregation, Config};
use weir_schemas::span::Span;
use weir_schemas::zone::{iso, now};
use weir_schemas::{Millis, Result};
use weir_store::Store;

use crate::counts::Counts;
use crate::progress::Partition;
use crate::shards::Stage;
use crate::snapshot::Snapshot;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub store: String,
    /// Whether any task has a live owner.
    pub running: bool,
    /// Of all runs together.
    pub counts: Counts,
    pub watermark: Option<Millis>,
    /// Holds the time of every stored event.
    pub events: Option<Range<Millis>>,
    /// The furthest behind first.
    pub partitions: Vec<PartitionStatus>,
    pub aggregations: Vec<AggregationStatus>,
    pub firing: usize,
    pub workflow_errors: Vec<WorkflowErrors>,
    pub tasks: Vec<TaskStatus>,
}

/// One workflow's expressions that had no answer, in all runs and versions together.
#[derive(Clone, Debug, Serialize)]
pub struct WorkflowErrors {
    pub id: u64,
    pub count: u64,
    /// The latest, and the version that gave it.
    pub example: String,
    pub version: u32,
}

#[derive(Clone, Debug, Serialize)]
pub struct PartitionStatus {
    #[serde(flatten)]
    pub partition: Partition,
    /// Kafka records, or bytes of a file, that are still to be read.
    pub lag: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AggregationStatus {
    pub name: String,
    pub open_keys: usize,
    pub oldest_open: Option<OpenWindow>,
    /// Whether some rows were made under earlier settings, and wait for `backtrack --apply`.
    pub outdated: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OpenWindow {
    pub window_start: Millis,
    pub window_end: Millis,
    /// The partition that holds the watermark back, if one does.
    pub held_by: Option<String>,
    pub why: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    pub name: String,
    /// `None` if no live process has it.
    pub holder: Option<String>,
    pub commits: u64,
    pub last_commit: Option<Millis>,
    pub watermark: Option<Millis>,
}

impl Status {
    /// Lags are as the run last saw them; [`Self::ask_kafka`] brings them up to date.
    pub fn read(config: &Config, store: &dyn Store) -> Result<Self> {
        let snapshot = Snapshot::read(store)?;
        let tasks: Vec<_> = (snapshot.tasks.iter())
            .map(|(name, pointer)| TaskStatus {
                name: name.clone(),
                holder: pointer
                    .lease
                    .as_ref()
                    .filter(|lease| lease.is_live(now()))
                    .map(|lease| lease.holder.to_string()),
                commits: pointer.commit,
                last_commit: (pointer.commit > 0).then_some(pointer.stamp),
                watermark: pointer.progress.watermark,
            })
            .collect();
        let judged = snapshot.judged();
        let workflow_errors = judged.workflow_errors.into_iter().map(|Errors { version, count, example }| {
            WorkflowErrors { id: version.workflow, count, example, version: version.version }
        });
        let mut status = Self {
            store: store.describe(),
            running: tasks.iter().any(|task| task.holder.is_some()),
            counts: snapshot.counts(),
            watermark: snapshot.watermark(),
            events: snapshot.events(),
            partitions: partitions(&snapshot),
            aggregations: Vec::new(),
            firing: judged.firing,
            workflow_errors: workflow_errors.collect(),
            tasks,
        };
        status.aggregations =
            config.aggregations.iter().map(|each| status.aggregation(config, each, &snapshot)).collect();
        Ok(status)
    }

    /// Takes the partitions' ends from the brokers, which matters when no run is keeping them current.
    pub fn ask_kafka(&mut self, config: &Config) -> Result<()> {
        let Some(settings) = &config.source.kafka else { return Ok(()) };
        for ((topic, number), end) in weir_ingest::kafka::check(settings)? {
            let name = partition_name(&topic, number);
            for PartitionStatus { partition, lag } in self.partitions.iter_mut().filter(|it| it.partition.name == name)
            {
                (partition.end, *lag) = (Some(end), Some(end.saturating_sub(partition.position)));
            }
        }
        Ok(())
    }

    fn aggregation(&self, config: &Config, aggregation: &Aggregation, snapshot: &Snapshot) -> AggregationStatus {
        let (frontier, grid) =
            (snapshot.windows().remove(&aggregation.name).unwrap_or_default(), config.grid(aggregation));
        AggregationStatus {
            name: aggregation.name.clone(),
            open_keys: frontier.open_keys,
            oldest_open: frontier.oldest_open.map(|index| self.open_window(config, grid.start(index), grid.end(index))),
            outdated: frontier.outdated,
        }
    }

    fn open_window(&self, config: &Config, window_start: Millis, window_end: Millis) -> OpenWindow {
        let time = |time| iso(time, config.offset());
        let partitions = || self.partitions.iter().map(|status| &status.partition);
        let holder = partitions().find(|it| it.state == Presence::Active && it.watermark < Some(window_end));
        let cause = match holder {
            Some(Partition { name, watermark: Some(watermark), .. }) => {
                format!("{name} holds it at {}, {} short", time(*watermark), Span(window_end - watermark))
            }
            Some(Partition { name, .. }) => {
                format!("{name} has given no event, and has not been idle for {}", config.time.idle)
            }
            None if partitions().all(|it| it.state == Presence::Finished) => "the last run left it open".into(),
            None if partitions().all(|it| it.state != Presence::Active) => {
                "every partition is idle, so the watermark moves at the pace of the wall clock".into()
            }
            None => match self.tasks.iter().min_by_key(|task| (task.holder.is_some(), task.watermark)) {
                Some(task) if self.tasks.len() > 1 => {
                    format!("the partitions are past it, and {} is behind", task.name)
                }
                _ => "its rows are being written".into(),
            },
        };
        let stopped = if self.running { "" } else { "; no run is going on" };
        let why = format!("it closes when the watermark reaches {}; {cause}{stopped}", time(window_end));
        OpenWindow { window_start, window_end, held_by: holder.map(|partition| partition.name.clone()), why }
    }
}

/// Each partition as the task that is furthest behind on it has it.
fn partitions(snapshot: &Snapshot) -> Vec<PartitionStatus> {
    let mut by_name = BTreeMap::<&str, &Partition>::new();
    for partition in snapshot.pointers(Stage::Ingest).flat_map(|pointer| &pointer.progress.partitions) {
        let known = by_name.entry(&partition.name).or_insert(partition);
        if partition.position < known.position {
            *known = partition;
        }
    }
    let mut partitions: Vec<_> = by_name.into_values().cloned().collect();
    partitions.sort_by_key(Partition::rank);
    let with_lag = |partition: Partition| PartitionStatus {
        // The blank space that ends a file is no record, and is left unread.
        lag: partition
            .end
            .map(|end| if partition.state == Presence::Finished { 0 } else { end.saturating_sub(partition.position) }),
        partition,
    };
    partitions.into_iter().map(with_lag).collect()
}
