//! Where a task stood when a version of a reference table took effect in it. A backtrack goes by these.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::time::assigner::Index;

use super::topology::Sharding;

/// Stored, as part of the commit in which the version took effect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Effect {
    pub version: u64,
    /// `None` for a task that has every key.
    pub shard: Option<Shard>,
    /// Sequences and joins had done their work up to this time.
    pub watermark: Millis,
    /// Whether any of them had work left.
    pub is_waiting: bool,
    /// The time of the newest event that the task had taken.
    pub newest_event: Millis,
    /// By the aggregation's name: the first window that had not closed.
    pub first_open: BTreeMap<String, Index>,
}

/// The keys of one task of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub shard: u32,
    pub shards: u32,
    pub sharding: Sharding,
}
