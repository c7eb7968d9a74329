//! One record of a file before it is parsed, and the positions that follow it and its parts.

use crate::parse::MAX_EVENT_BYTES;
use crate::record::{Position, Reason};

pub struct Cut {
    pub content: Content,
    /// The line on which it starts, or its row in a Parquet file. From 1.
    pub line: u64,
    /// Of a streamed document: the number of its first element in their array, from 1.
    pub element: Option<u64>,
    pub next: Position,
    /// The text ends within it, so if it is broken it may still be being written.
    pub ends_text: bool,
    /// What to tell the user when it is read.
    pub warning: Option<String>,
}

pub enum Content {
    Json(Vec<u8>),
    /// JSON with spaces in place of its comments, and the same as it was written.
    Commented {
        json: Vec<u8>,
        written: Vec<u8>,
    },
    Broken {
        reason: Reason,
        detail: String,
        written: Vec<u8>,
    },
    /// It only moves the position.
    Nothing,
}

impl Cut {
    pub fn new(content: Content, line: u64, next: Position) -> Self {
        Self { content, line, element: None, next, ends_text: false, warning: None }
    }
}

impl Content {
    pub fn broken(reason: Reason, detail: impl Into<String>, written: &[u8]) -> Self {
        Self::Broken { reason, detail: detail.into(), written: written[..written.len().min(MAX_EVENT_BYTES)].to_vec() }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Json(bytes) | Self::Commented { json: bytes, .. } | Self::Broken { written: bytes, .. } => {
                bytes.len()
            }
            Self::Nothing => 0,
        }
    }
}

/// The top 32 bits of the digest of an inner position. Stored.
const INNER: u128 = 0x7765_6972;
/// Stands for all of a record's items. No record is long enough to have this many.
pub const ALL_ITEMS: u32 = (1 << 24) - 1;

/// The position after the first `items` of the record that ends at `end`.
///
/// Such an *inner* position lies within a record or a document. An offset is not enough to go on from there, so a
/// reader gets back to it by cutting the text again.
pub fn inner(end: Position, items: u32) -> Position {
    Position { offset: end.offset, digest: INNER << 96 | u128::from(items) << 64 | u128::from(end.digest as u64) }
}

pub fn is_inner(position: Position) -> bool {
    position.digest >> 96 == INNER
}

/// How many items of the record that ends at its offset lie before a position.
pub fn items_before(position: Position) -> u32 {
    if is_inner(position) { (position.digest >> 64) as u32 } else { ALL_ITEMS }
}
