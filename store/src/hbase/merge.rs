//! Reads many key ranges as one ordered stream, in bounded memory.
//!
//! Each range in each salt bucket is a *lane*, whose rows are in order already; a period of ODS has 1,000 a bucket.
//! A *survey* first passes over all lanes with scans that run on from one into the next, so that empty and short
//! lanes cost no call of their own. Then the lanes are merged, while other threads refill those that run low.

use std::cmp::{Ordering, Reverse};
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{self, AtomicBool};
use std::sync::mpsc::{self, Receiver, Sender};

use parking_lot::Mutex;
use weir_schemas::rowkey::EVENT_TIME_DIGITS;
use weir_schemas::rows::Row;
use weir_schemas::{Error, Result};

use super::cells::Found;
use super::scan::{FIRST_ROWS, Part, Place, Scan, after, size, usual_size};
use super::{CALL_BYTES, CONNECTIONS, in_parallel};
use crate::Visit;

/// Shared among the lanes. They fill and drain in turn, so about three quarters of it is held at a time.
const BUFFER_BYTES: usize = 128 << 20;
/// A call costs about as much as this many rows.
const ROWS_PER_CALL_SAVED: usize = 64;
/// Lanes drain at the same pace. First refills of this many sizes keep them from all running low at once.
const STAGGER: usize = 4;

#[derive(Clone, Copy)]
pub enum Order {
    Key,
    /// By the second in an ODS key, and then by the key, which starts with the millisecond.
    EventTime,
}

#[derive(Default)]
struct Lane {
    bucket: u8,
    /// The keys that have not been fetched. Empty once all have.
    unread: Range<String>,
    rows: VecDeque<Row>,
    bytes: usize,
    /// The usual size of a row; 0 until one has been seen.
    row_bytes: usize,
    /// The bytes that have been taken from it.
    drained: usize,
    refills: usize,
    refilling: bool,
}

impl Lane {
    fn start(&self) -> Place<'_> {
        (self.bucket, &self.unread.start)
    }

    fn end(&self) -> Place<'_> {
        (self.bucket, &self.unread.end)
    }

    fn is_read(&self) -> bool {
        self.unread.is_empty()
    }

    /// Takes in the next rows of its range, which `are_all` that remain or not. Those that find no room stay unread.
    fn fill(&mut self, page: Vec<Found>, are_all: bool, room: usize) {
        match page.last() {
            _ if are_all => self.unread.start.clone_from(&self.unread.end),
            Some(last) => self.unread.start = after(&last.row.key),
            None => {}
        }
        if !page.is_empty() {
            self.row_bytes = usual_size(&page);
        }
        for Found { row, .. } in page.into_iter().filter(|found| found.live) {
            if self.bytes + size(&row) > room {
                self.unread.start = row.key;
                return;
            }
            self.bytes += size(&row);
            self.rows.push_back(row);
        }
    }
}

impl Scan<'_> {
    /// `ranges` are in order, and do not overlap.
    pub fn run(&self, ranges: &[Range<String>], order: Order, visit: Visit<'_>) -> Result<()> {
        let all = self.parts(ranges);
        let room = BUFFER_BYTES / 4 * 3 / all.len().max(1);
        let groups: Vec<_> = all.chunks(all.len().div_ceil(CONNECTIONS).max(1)).collect();
        let surveyed = in_parallel(&groups, |group| {
            let lane =
                |(bucket, range): &Part<'_>| Lane { bucket: *bucket, unread: (*range).clone(), ..Lane::default() };
            let mut lanes: Vec<_> = group.iter().map(lane).collect();
            self.survey(&mut lanes, room).map(|()| lanes)
        })?;
        let lanes = surveyed.into_iter().flatten().filter(|lane| !(lane.rows.is_empty() && lane.is_read()));
        self.merge(lanes.collect(), order, visit)
    }

    /// Gives each lane its first rows, or finds that it has none, in one call a lane at most.
    fn survey(&self, mut lanes: &mut [Lane], room: usize) -> Result<()> {
        let mut limit = FIRST_ROWS.min(self.most_rows);
        while let (Some(first), Some(last)) = (lanes.first(), lanes.last()) {
            let page = self.page(first.start(), last.end(), limit)?;
            let reached = page.get(limit - 1).map(|found| (found.bucket, found.row.key.clone()));
            let reached = reached.as_ref().map(|(bucket, key)| (*bucket, key.as_str()));
            let touched = lanes.partition_point(|lane| reached.is_none_or(|reached| lane.start() <= reached)).max(1);
            let (row_bytes, mut page, mut kept) = (usual_size(&page), page.into_iter().peekable(), 0);
            let (passed, rest) = lanes.split_at_mut(touched);
            for lane in passed {
                let below_end = std::iter::from_fn(|| page.next_if(|it| (it.bucket, &*it.row.key) < lane.end()));
                let own: Vec<_> = below_end.filter(|it| (it.bucket, &*it.row.key) >= lane.start()).collect();
                lane.fill(own, reached.is_none_or(|reached| lane.end() <= reached), room);
                kept += lane.rows.len();
            }
            lanes = rest;
            // Longer scans pay while the calls that they save outweigh the rows that they read in vain.
            limit = if (touched - 1) * ROWS_PER_CALL_SAVED > limit - kept {
                (limit * 2).min(self.rows_in(CALL_BYTES, row_bytes))
            } else {
                (kept + kept / 4 + 1).min(self.rows_in(room, row_bytes))
            };
        }
        Ok(())
    }

    fn merge(&self, lanes: Vec<Lane>, order: Order, visit: Visit<'_>) -> Result<()> {
        // Both queues hold one entry a lane at most.
        let ((requests, queue), (reply, replies)) = (mpsc::channel::<Request>(), mpsc::channel());
        let (queue, over) = (Mutex::new(queue), AtomicBool::new(false));
        let refill = |reply: Sender<Reply>| {
            let next = || queue.lock().recv().ok().filter(|_| !over.load(atomic::Ordering::Relaxed));
            while let Some(Request { lane, bucket, keys, limit }) = next() {
                let page = self.page((bucket, &keys.start), (bucket, &keys.end), limit);
                let _ = reply.send(page.map(|page| (lane, page.len() < limit, page)));
            }
        };
        std::thread::scope(|scope| {
            for reply in
                std::iter::repeat_n(reply, lanes.iter().filter(|lane| !lane.is_read()).take(CONNECTIONS).count())
            {
                scope.spawn(|| refill(reply));
            }
            let outcome =
                Merge { scan: self, order, live: lanes.len(), lanes, drained: 0, requests, replies }.run(visit);
            over.store(true, atomic::Ordering::Relaxed);
            outcome
        })
    }
}

struct Request {
    lane: usize,
    bucket: u8,
    keys: Range<String>,
    limit: usize,
}

/// A lane, whether these are its last rows, and the rows.
type Reply = Result<(usize, bool, Vec<Found>)>;

/// A lane's next row; or, while it has none at hand, a key that its next row cannot be below.
#[derive(PartialEq)]
struct Head {
    second: [u8; 12],
    row: Row,
    is_bound: bool,
    lane: usize,
}

impl Eq for Head {}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.second, &self.row.key, self.lane).cmp(&(other.second, &other.row.key, other.lane))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

struct Merge<'a> {
    scan: &'a Scan<'a>,
    order: Order,
    lanes: Vec<Lane>,
    /// The lanes that have rows left.
    live: usize,
    drained: usize,
    requests: Sender<Request>,
    replies: Receiver<Reply>,
}

impl Merge<'_> {
    fn run(mut self, visit: Visit<'_>) -> Result<()> {
        let mut heads: BinaryHeap<_> = (0..self.lanes.len()).filter_map(|lane| self.head(lane)).collect();
        while let Some(Reverse(Head { row, is_bound, lane, .. })) = heads.pop() {
            if is_bound {
                self.await_rows(lane)?;
            } else if visit(row).is_break() {
                break;
            }
            heads.extend(self.head(lane));
        }
        Ok(())
    }

    fn head(&mut self, index: usize) -> Option<Reverse<Head>> {
        let lane = &mut self.lanes[index];
        let (row, is_bound) = match lane.rows.pop_front() {
            Some(row) => {
                lane.bytes -= size(&row);
                lane.drained += size(&row);
                self.drained += size(&row);
                (row, false)
            }
            None if lane.is_read() => {
                self.live -= 1;
                return None;
            }
            None => (Row { key: lane.unread.start.clone(), ..Row::default() }, true),
        };
        // Rows that are larger than their lane's room are fetched only when their turn has come.
        let (lane, room) = (&self.lanes[index], self.room(index));
        if lane.bytes <= room / 8 && lane.row_bytes <= room {
            self.request(index);
        }
        let mut second = [0; 12];
        if let Order::EventTime = self.order {
            let digits = row.key.bytes().take(EVENT_TIME_DIGITS).skip(3);
            second.iter_mut().zip(digits).for_each(|(slot, digit)| *slot = digit);
        }
        Some(Reverse(Head { second, row, is_bound, lane: index }))
    }

    /// An equal share of the buffer; or more for a lane that has given most of the rows, as with whole-second clocks.
    fn room(&self, index: usize) -> usize {
        let share = self.lanes[index].drained as f64 / (self.drained + CALL_BYTES) as f64;
        (BUFFER_BYTES / self.live.max(1)).max((share * (BUFFER_BYTES / 4) as f64) as usize).min(CALL_BYTES)
    }

    fn request(&mut self, index: usize) {
        if self.lanes[index].refilling || self.lanes[index].is_read() {
            return;
        }
        let parts = if self.lanes[index].refills == 0 { index % STAGGER + 1 } else { STAGGER };
        let bytes = self.room(index) * parts / STAGGER;
        let lane = &mut self.lanes[index];
        (lane.refilling, lane.refills) = (true, lane.refills + 1);
        let limit = self.scan.rows_in(bytes, lane.row_bytes);
        // If the threads have gone, waiting for the reply reports it.
        let _ = self.requests.send(Request { lane: index, bucket: lane.bucket, keys: lane.unread.clone(), limit });
    }

    fn await_rows(&mut self, index: usize) -> Result<()> {
        if self.lanes[index].rows.is_empty() {
            self.request(index);
        }
        while self.lanes[index].rows.is_empty() && self.lanes[index].refilling {
            let gone = |_| Error::failure("the threads of a scan have stopped");
            let (filled, are_all, page) = self.replies.recv().map_err(gone)??;
            self.lanes[filled].refilling = false;
            self.lanes[filled].fill(page, are_all, usize::MAX);
        }
        Ok(())
    }
}
