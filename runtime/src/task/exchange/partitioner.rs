//! The reader's side: turns the records of source partitions into batches for the stage-1 tasks, by principal.
//!
//! It has no checkpoint. A new reader starts where the task that is furthest behind stands, and the others drop repeats.

use std::collections::BTreeMap;

use weir_aggregator::PartitionStatus;
use weir_ingest::record::{Item, Record};
use weir_schemas::Millis;

use super::{Header, Load, message};
use crate::checkpoint::Message;
use crate::checkpoint::topology::shard_of;
use crate::task::counted_time;

/// A partition's records are sent once there are this many bytes of them, or they have waited this long.
const BATCH_BYTES: usize = 2 << 20;
const LINGER: Millis = 200;
/// With no records, the time is sent this often.
const TICK: Millis = 1000;

struct Partition {
    header: Header,
    began: u64,
    items: Vec<Vec<(u64, Item)>>,
    bytes: usize,
}

/// Collects the next batch of each source partition for each shard.
pub struct Partitioner {
    shards: u32,
    generation: u64,
    cap_by_receipt: bool,
    partitions: BTreeMap<usize, Partition>,
}

impl Partitioner {
    /// A partitioner with no partitions yet.
    pub fn new(shards: u32, generation: u64, cap_by_receipt: bool) -> Self {
        Self { shards, generation, cap_by_receipt, partitions: BTreeMap::new() }
    }

    /// `topic` has the partition's topic and how many partitions that has; `from` is the offset that it resumes at.
    pub fn begin(&mut self, number: usize, sender: String, topic: (String, i32), from: u64) {
        let (generation, topic, high) = (self.generation, Some(topic), Millis::MIN);
        let header = Header { generation, sender, topic, from, to: from, end: None, high, idle: false, elapsed: TICK };
        self.partitions.insert(
            number,
            Partition { header, began: from, items: (0..self.shards).map(|_| Vec::new()).collect(), bytes: 0 },
        );
    }

    /// Takes a partition's next record. Batches that are full are added to `messages`.
    pub fn take(&mut self, number: usize, record: Record, messages: &mut Vec<Message>) {
        let Some(partition) = self.partitions.get_mut(&number) else { return };
        let (header, next) = (&mut partition.header, record.next.offset);
        header.to = header.to.max(next);
        partition.bytes += record.bytes();
        for item in record.items {
            let shard = match item.parsed() {
                Some(parsed) => {
                    header.high = header.high.max(counted_time(&parsed.event, record.received, self.cap_by_receipt));
                    header.idle = false;
                    shard_of(parsed.event.principal(), self.shards)
                }
                None => (next % u64::from(self.shards)) as u32,
            };
            partition.items[shard as usize].push((next, item));
        }
        if partition.bytes >= BATCH_BYTES {
            partition.flush(messages);
        }
    }

    /// Notes whether a partition is idle, for its next batch.
    pub fn set_presence(&mut self, number: usize, presence: PartitionStatus) {
        if let Some(partition) = self.partitions.get_mut(&number) {
            partition.header.idle = presence == PartitionStatus::Idle;
        }
    }

    /// Lets time pass, and sends what is due. `end_of` says where each partition ends.
    pub fn tick(&mut self, elapsed: Millis, end_of: &dyn Fn(usize) -> Option<u64>, messages: &mut Vec<Message>) {
        for (number, partition) in &mut self.partitions {
            let header = &mut partition.header;
            header.elapsed += elapsed;
            if header.elapsed >= if header.to > header.from { LINGER } else { TICK } {
                header.end = end_of(*number);
                partition.flush(messages);
            }
        }
    }

    /// Adds the batches of every partition that has unsent records to `messages`.
    pub fn flush(&mut self, messages: &mut Vec<Message>) {
        let waiting = self.partitions.values_mut().filter(|partition| partition.header.to > partition.header.from);
        waiting.for_each(|partition| partition.flush(messages));
    }

    /// Each partition, with the offset that it began at and the one that it has been sent up to.
    pub fn ahead(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        self.partitions
            .values()
            .map(|partition| (partition.header.sender.as_str(), partition.began, partition.header.from))
    }
}

impl Partition {
    fn flush(&mut self, messages: &mut Vec<Message>) {
        for (shard, items) in self.items.iter_mut().enumerate() {
            messages.push(message(shard, &self.header, &Load::Items(std::mem::take(items))));
        }
        (self.header.from, self.header.elapsed, self.bytes) = (self.header.to, 0, 0);
    }
}
