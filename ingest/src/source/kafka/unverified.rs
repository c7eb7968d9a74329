//! A topic may be made anew and grow past weir's position between two checks of the landmarks. The records that were
//! read from it meanwhile must not count again when it is read from its start.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use rdkafka::Message;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Bounds the memory, should records keep coming while every check fails.
const MAX_BATCHES: usize = 4096;

/// What one partition has delivered since the last check that found its topic to be the same.
#[derive(Default)]
pub struct Unverified {
    /// The hashes of each batch's records, and when it was read.
    batches: VecDeque<(Instant, Vec<u64>)>,
    /// Those that may come again.
    repeats: HashSet<u64>,
}

pub fn hash(message: &impl Message) -> u64 {
    let stamp = message.timestamp().to_millis().unwrap_or_default() as u64;
    xxh3_64_with_seed(message.payload().unwrap_or_default(), stamp.rotate_left(32) ^ message.offset() as u64)
}

impl Unverified {
    pub fn add(&mut self, hashes: Vec<u64>) {
        if self.batches.len() == MAX_BATCHES {
            self.batches.pop_front();
        }
        self.batches.push_back((Instant::now(), hashes));
    }

    /// A check that began at this time has found the same topic.
    pub fn verify(&mut self, began: Instant) {
        self.batches.retain(|(read_at, _)| *read_at >= began);
    }

    /// The partition is read from its start again.
    pub fn expect_again(&mut self) {
        self.repeats = self.batches.drain(..).flat_map(|(_, hashes)| hashes).collect();
    }

    pub fn is_repeat(&mut self, hash: u64) -> bool {
        !self.repeats.is_empty() && self.repeats.remove(&hash)
    }
}
