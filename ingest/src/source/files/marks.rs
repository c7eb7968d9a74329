//! What earlier runs have taken of each file.
//!
//! A run in the file's own order leaves one mark: all before it is taken. A run with `--sort` takes items from all over
//! its files, in the order of their [`key`], so it leaves these marks, each before the next:
//!
//! 1. A *cursor* of zero, which claims the next number for this sort.
//! 2. For each file, where its sorted part ends, under a head made of the file's, the sort's number and the file's rank.
//! 3. The cursor again, as it moves: the key of the last item that was taken.
//! 4. For each file, an ordinary mark at its end. From then on the others do not matter.
//!
//! So after a kill any run can tell which items of a file were taken, whatever other files it has, and sorted or not.
//! The heads and the keys are stored.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Mark;
use super::cutter::Heads;
use crate::format::cut;
use crate::record::{Position, Record};

const RANK_BITS: u32 = 20;
const OFFSET_BITS: u32 = 42;
const ITEM_BITS: u32 = 24;
/// After the year 2100.
const LAST_TIME: i64 = (1 << 42) - 1;

/// The most files in one sort, and the longest text of each: 4 TiB.
pub const MAX_RANK: u64 = (1 << RANK_BITS) - 1;
pub const MAX_OFFSET: u64 = (1 << OFFSET_BITS) - 1;

/// Orders records of one item by event time, then by their file's rank among the files, and then as they stand in it.
///
/// What is no event comes last. So an event that was rejected as `future`, and is not after a restart, is not passed over.
pub fn key(record: &Record, rank: u64) -> u128 {
    let time = record.items.iter().find_map(|item| item.parsed()).map_or(LAST_TIME, |parsed| parsed.event.time());
    let key = (time.clamp(0, LAST_TIME) as u128) << RANK_BITS | u128::from(rank);
    let key = key << OFFSET_BITS | u128::from(record.next.offset);
    key << ITEM_BITS | u128::from(cut::items_before(record.next))
}

/// Orders the positions of one file.
pub fn place(position: Position) -> (u64, u32) {
    (position.offset, cut::items_before(position))
}

/// The head under which a sort keeps its cursor, as the digest of a position.
pub fn cursor_head(sort: u64) -> u64 {
    xxh3_64_with_seed(b"weir run --sort", sort)
}

/// The head under which a sort keeps the end of a file.
pub fn part_head(head: u64, sort: u64, rank: u64) -> u64 {
    xxh3_64_with_seed(&head.to_le_bytes(), sort) & !MAX_RANK | rank
}

/// The part of a file that an earlier run sorted, and how far that run got.
#[derive(Clone, Copy)]
pub struct SortedPart {
    pub end: Position,
    rank: u64,
    cursor: u128,
}

impl SortedPart {
    pub fn has_taken(&self, record: &Record) -> bool {
        place(record.next) <= place(self.end) && key(record, self.rank) <= self.cursor
    }
}

/// What is known of the files that begin with one record.
#[derive(Default)]
pub struct Known {
    pub positions: Vec<Position>,
    pub sorted: Vec<SortedPart>,
}

pub struct Marks {
    by_head: BTreeMap<u64, Vec<Position>>,
    /// By the number of the sort.
    cursors: Vec<u128>,
}

impl Marks {
    pub fn new(marks: Vec<Mark>) -> Self {
        let mut by_head = BTreeMap::<u64, Vec<Position>>::new();
        for mark in marks {
            by_head.entry(mark.head).or_default().push(mark.position);
        }
        let cursor = |sort| by_head.get(&cursor_head(sort))?.iter().map(|position| position.digest).max();
        Self { cursors: (0..).map_while(cursor).collect(), by_head }
    }

    /// The number that no sort has had.
    pub fn next_sort(&self) -> u64 {
        self.cursors.len() as u64
    }

    pub fn of(&self, heads: Heads) -> Known {
        let mut known = Known::default();
        for head in heads.earlier.into_iter().chain([heads.now]) {
            known.positions.extend(self.by_head.get(&head).into_iter().flatten());
            for (sort, cursor) in (0..).zip(&self.cursors) {
                for (part, ends) in self.by_head.range(part_head(head, sort, 0)..=part_head(head, sort, MAX_RANK)) {
                    let rank = part & MAX_RANK;
                    known.sorted.extend(ends.iter().map(|end| SortedPart { end: *end, rank, cursor: *cursor }));
                }
            }
        }
        known
    }
}
