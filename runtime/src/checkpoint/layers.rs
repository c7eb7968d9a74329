//! A task's state in the store: layers of changes, where a newer entry hides an older one of the same key.
//!
//! A commit adds one layer, so it costs what changed. Compaction merges the newest layers, and reaches down to a large one
//! only when as much again lies on top of it, so over time it costs a constant for each byte that was committed.

use weir_schemas::Result;
use weir_schemas::stored::changes::Changes;

use super::blob::{Blob, CHUNK};

/// When layers are compacted.
#[derive(Clone, Copy, Debug)]
pub struct CompactionPolicy {
    /// Keeps the manifest small, and recovery to few reads.
    pub most_layers: usize,
    /// This much may lie on the oldest layer, beyond twice its size.
    pub slack_bytes: u64,
}

impl Default for CompactionPolicy {
    fn default() -> Self {
        Self { most_layers: 48, slack_bytes: 64 << 20 }
    }
}

impl CompactionPolicy {
    /// The first of the layers to merge, if it is time to.
    pub(super) fn first_to_compact(&self, layers: &[Blob]) -> Option<usize> {
        let above = |layer: usize| layers[layer + 1..].iter().map(|blob| blob.bytes).sum::<u64>();
        if 2 * layers.first()?.bytes + self.slack_bytes < above(0) {
            return Some(0);
        }
        if layers.len() <= self.most_layers {
            return None;
        }
        let last_pair = layers.len().checked_sub(2)?;
        Some((0..last_pair).find(|layer| layers[*layer].bytes <= above(*layer)).unwrap_or(last_pair))
    }
}

/// Cuts changes into chunks, between entries, so that each can be read alone.
pub(super) fn chunks(changes: &Changes) -> Result<Vec<&[u8]>> {
    let (mut chunks, mut rest, mut length) = (Vec::new(), changes.as_bytes(), 0);
    for change in Changes::parse(rest)? {
        length += change.encoded_len();
        if length >= CHUNK || length == rest.len() {
            chunks.extend(rest.split_off(..std::mem::take(&mut length)));
        }
    }
    Ok(chunks)
}
