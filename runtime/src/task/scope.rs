//! Which part of the work a task does, and how it is connected to the others.

use weir_aggregator::WatermarkTracker;
use weir_schemas::config::Config;

use super::exchange::{ExchangeReceiver, ExchangeSender, ShardAssignment};
use crate::checkpoint::progress::Progress;
use crate::checkpoint::topology::{MAIN, Sharding, Stage, shard_of};

/// Which part of the work a task does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskScope {
    /// Both stages, for every key.
    Whole,
    /// In a cluster: one stage, for the keys of one shard.
    Shard(ShardAssignment),
}

impl TaskScope {
    /// The task's name in the store.
    pub fn task(self) -> String {
        match self {
            Self::Whole => MAIN.into(),
            Self::Shard(assignment) => assignment.task(),
        }
    }

    /// Whether this task keeps windows and runs workflows. In a cluster, ingest tasks do not.
    pub fn judges(self) -> bool {
        !matches!(self, Self::Shard(ShardAssignment { stage: Stage::Ingest, .. }))
    }

    /// What the shard of a series is found by.
    pub fn sharding(self) -> Sharding {
        match self {
            Self::Whole => Sharding::default(),
            Self::Shard(assignment) => assignment.sharding,
        }
    }

    /// Whether a key, or a series' [route](Sharding::route), is the task's.
    pub fn has(self, key: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Shard(assignment) => shard_of(key, assignment.shards) == assignment.shard,
        }
    }
}

/// Where a task's input comes from, and where its stored events go.
pub(super) enum Wiring {
    /// Records come from sources, and stored events go to its own operators.
    Standalone,
    /// Records come in batches from the readers, and stored events go on to the aggregate tasks.
    Ingest(ExchangeReceiver, ExchangeSender),
    /// Stored events come in batches from the ingest tasks.
    Aggregate(ExchangeReceiver),
}

impl Wiring {
    pub fn new(scope: TaskScope, config: &Config, progress: &Progress, tracker: &mut WatermarkTracker) -> Self {
        let TaskScope::Shard(assignment) = scope else { return Self::Standalone };
        let receiver = ExchangeReceiver::new(assignment, config, progress, tracker);
        match assignment.stage {
            Stage::Ingest => Self::Ingest(receiver, ExchangeSender::new(assignment)),
            Stage::Aggregate => Self::Aggregate(receiver),
        }
    }

    pub fn receiver(&mut self) -> Option<&mut ExchangeReceiver> {
        match self {
            Self::Standalone => None,
            Self::Ingest(receiver, _) | Self::Aggregate(receiver) => Some(receiver),
        }
    }

    /// About how much it has to send with the next commit.
    pub fn pending_bytes(&self) -> usize {
        match self {
            Self::Ingest(_, sender) => sender.pending_bytes(),
            Self::Standalone | Self::Aggregate(_) => 0,
        }
    }
}
