//! What a source delivers: parsed records, each with the position that follows it.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use weir_schemas::Millis;
use weir_schemas::event::Event;

/// One Kafka record, one record of a file, or one HTTP body. It is committed whole or not at all.
#[derive(Debug)]
pub struct Record {
    /// Where reading resumes once this record is committed.
    pub next: Position,
    /// The wall clock when it was read, or its Kafka timestamp if that is earlier.
    pub received: Millis,
    /// May be empty, to move the position past what is not a record.
    pub items: SmallVec<[Item; 1]>,
}

/// Stored in checkpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    /// The next Kafka offset; or how many bytes of a file's text were read.
    pub offset: u64,
    /// Files only: the hash of those bytes.
    pub digest: u128,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Item {
    Event(Parsed),
    Reject(Box<Reject>),
    Empty,
}

impl Item {
    pub fn parsed(&self) -> Option<&Parsed> {
        if let Self::Event(parsed) = self { Some(parsed) } else { None }
    }
}

/// An event that stage 1 has yet to see.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parsed {
    pub event: Event,
    /// Equal for duplicates. `None` if the event can have none.
    pub fingerprint: Option<u128>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    pub reason: Reason,
    /// Names the field and the cause.
    pub detail: String,
    /// The file and line, or the topic, partition and offset.
    pub origin: String,
    pub payload: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    InvalidJson,
    InvalidEvent,
    BadTime,
    Future,
    TooLarge,
}

impl Reason {
    pub const ALL: [Self; 5] = [Self::InvalidJson, Self::InvalidEvent, Self::BadTime, Self::Future, Self::TooLarge];

    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidJson => "invalid_json",
            Self::InvalidEvent => "invalid_event",
            Self::BadTime => "bad_time",
            Self::Future => "future",
            Self::TooLarge => "too_large",
        }
    }
}

impl Record {
    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let heap = |item: &Item| match item {
            Item::Event(parsed) => parsed.event.key.capacity() + parsed.event.cells.capacity(),
            Item::Reject(reject) => reject.payload.len() + 256,
            Item::Empty => 0,
        };
        size_of::<Self>() + self.items.iter().map(heap).sum::<usize>()
    }
}
