//! Which records a Kafka reader is to read.

use std::collections::{BTreeMap, BTreeSet};

/// Which records to read. A partition is named by its topic and its number.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// In a cluster, this instance's share of the partitions. `None` reads them all.
    pub only: Option<BTreeSet<(String, i32)>>,
    /// The next offset of each partition that has been read before.
    pub positions: BTreeMap<(String, i32), u64>,
    /// Whether each partition finishes where it ended at the start.
    pub until_caught_up: bool,
}
