//! How records and time travel between the parts of a cluster. Plain data, with no Kafka in it.
//!
//! A sender is a source partition or a stage-1 task, never an instance. Each of its batches goes to every shard, and
//! covers a range of its offsets or batch numbers. A task checkpoints how far it has taken each sender, so it drops what
//! comes twice, from a restart or from two writers at once, and sees a gap. Watermarks ride in the same batches.

mod inlet;
mod outlet;
mod splitter;

use serde::{Deserialize, Serialize};
use weir_ingest::record::{Item, Parsed};
use weir_schemas::event::Event;
use weir_schemas::{Millis, Result, codec};

pub use self::inlet::Inlet;
pub use self::outlet::Outlet;
pub use self::splitter::Splitter;
use crate::journal::Message;
use crate::shards::Stage;

/// One task of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub stage: Stage,
    pub shard: u32,
    pub shards: u32,
    /// See [`crate::shards::Record::generation`].
    pub generation: u64,
}

impl Seat {
    pub fn task(&self) -> String {
        self.stage.task(self.shard)
    }
}

/// Stored, in outboxes and internal topics.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub generation: u64,
    pub sender: String,
    /// For a source partition: its topic, and how many partitions that has. The watermark waits for all of them.
    pub topic: Option<(String, i32)>,
    /// It follows the batch that ended at `from`. A mere tick of the clock has `from == to`.
    pub from: u64,
    pub to: u64,
    /// Where the source partition ends, for `status`.
    pub end: Option<u64>,
    /// The sender's highest event time after this batch.
    pub high: Millis,
    pub idle: bool,
    /// The time that has passed at the sender since its last batch. Only readers make time: no tick, no progress.
    pub elapsed: Millis,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Load {
    /// For stage 1, each with the offset that follows its record.
    Items(Vec<(u64, Item)>),
    /// For stage 2.
    Events(Vec<Event>),
}

/// A batch as a task gets it.
#[derive(Debug)]
pub struct Batch {
    pub header: Header,
    pub load: Load,
    /// Of the commit that sent it.
    pub stamp: Millis,
    /// The offset that follows it in the task's input.
    pub next: u64,
}

fn message(shard: usize, header: &Header, load: &Load) -> Message {
    Message { shard: shard as u32, stamp: 0, bytes: lz4_flex::compress_prepend_size(&codec::encode(&(header, load))) }
}

impl Batch {
    pub fn decode(bytes: &[u8], stamp: Millis, next: u64) -> Result<Self> {
        let (header, load) = codec::decode(&lz4_flex::decompress_size_prepended(bytes).map_err(codec::damaged)?)?;
        Ok(Self { header, load, stamp, next })
    }

    pub fn parsed(&self) -> impl Iterator<Item = &Parsed> {
        let items = if let Load::Items(items) = &self.load { &items[..] } else { &[] };
        items.iter().filter_map(|(_, item)| item.parsed())
    }

    pub fn stored(&self) -> &[Event] {
        if let Load::Events(events) = &self.load { events } else { &[] }
    }
}
