//! What a Kafka reader tells the run that it works for, apart from records, and what it asks the run to remember.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::Result;

/// One record of a partition. Another record at its offset shows that the topic was made anew. Stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Landmark {
    /// Where the record is.
    pub offset: u64,
    /// Of its timestamp and value.
    pub hash: u64,
}

/// The run's side of a reader. Its methods are called from the reader's threads.
pub trait Observer: Send + Sync {
    /// The landmarks that were kept for these partitions, in the same order.
    fn landmarks(&self, partitions: &[String]) -> Result<Vec<Option<Landmark>>>;

    /// Keeps a partition's landmark for later runs, or forgets it.
    fn keep_landmark(&self, partition: &str, landmark: Option<Landmark>) -> Result<()>;

    /// So many offsets were deleted before they were read, and the reader has gone on after them.
    fn skipped(&self, records: u64);

    /// Gives the ends of the partitions that have just answered, and whether that was all of them.
    fn surveyed(&self, ends: &BTreeMap<(String, i32), u64>, is_whole: bool);
}

/// Remembers nothing, so a topic that was made anew between two runs is noticed only while it ends before the old position.
impl Observer for () {
    fn landmarks(&self, partitions: &[String]) -> Result<Vec<Option<Landmark>>> {
        Ok(vec![None; partitions.len()])
    }

    fn keep_landmark(&self, _: &str, _: Option<Landmark>) -> Result<()> {
        Ok(())
    }

    fn skipped(&self, _: u64) {}

    fn surveyed(&self, _: &BTreeMap<(String, i32), u64>, _: bool) {}
}
