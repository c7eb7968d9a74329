//! The bounded queues between the threads that read sources and the task: one lane for each partition.
//!
//! Lanes are separate so that the task can take from the partition that is furthest behind while the others wait.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use weir_schemas::Error;

use crate::record::{Position, Record};

/// All lanes together hold about this much; each has an equal share. More would push the events out of the processor's
/// cache while they wait.
const CAPACITY: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// `head` is a hash of the file's first record, by which a copy of it is found again.
    File {
        head: u64,
    },
    /// Standard input, HTTP or a replay: no position is remembered.
    Stream,
    Kafka {
        topic: String,
        partition: i32,
    },
}

#[derive(Debug)]
pub enum Delivery {
    /// What the records that follow come from, and where they start. A lane of files has one for each file.
    Begin {
        name: String,
        origin: Origin,
        start: Position,
    },
    Records(Vec<Record>),
    /// Everything that the partition holds for now has been delivered.
    CaughtUp,
    /// The source cannot tell whether there is more, as when its broker is away. This is not idleness.
    Unreachable,
    /// The file that began last has been read to its end.
    End,
    /// Nothing more will come on this lane.
    Finished,
}

#[derive(Default)]
struct Queue {
    deliveries: VecDeque<(Delivery, usize)>,
    bytes: usize,
    finished: bool,
    /// Kafka's high watermark, or a file's length in the units of [`Position::offset`], if it is known.
    end: Option<u64>,
}

#[derive(Default)]
struct State {
    queues: Vec<Queue>,
    unfinished: usize,
    /// Whether anything happened since the task last waited.
    news: bool,
    failure: Option<Error>,
    closed: bool,
}

impl State {
    fn has_room(&self, lane: usize) -> bool {
        self.queues[lane].bytes <= CAPACITY / self.unfinished.max(1)
    }
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    arrived: Condvar,
    taken: Condvar,
}

#[derive(Clone, Default)]
pub struct Inbox(Arc<Shared>);

impl Inbox {
    /// Adds a lane. Open all that exist before sending on any: the watermark waits only for lanes that it knows.
    pub fn open_lane(&self) -> Lane {
        let mut state = self.0.state.lock();
        state.queues.push(Queue::default());
        state.unfinished += 1;
        Lane { inbox: self.clone(), index: state.queues.len() - 1 }
    }

    pub fn lanes(&self) -> usize {
        self.0.state.lock().queues.len()
    }

    pub fn take(&self, lane: usize) -> Option<Delivery> {
        let mut state = self.0.state.lock();
        let (delivery, bytes) = state.queues[lane].deliveries.pop_front()?;
        state.queues[lane].bytes -= bytes;
        self.0.taken.notify_all();
        Some(delivery)
    }

    /// Where the lane's source ends, as last reported.
    pub fn end(&self, lane: usize) -> Option<u64> {
        self.0.state.lock().queues[lane].end
    }

    /// Returns when something has happened since the last call, or after `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let mut state = self.0.state.lock();
        if !state.news {
            self.0.arrived.wait_for(&mut state, timeout);
        }
        state.news = false;
    }

    /// Ends a [`Self::wait`].
    pub fn wake(&self) {
        self.0.state.lock().news = true;
        self.0.arrived.notify_all();
    }

    /// For a reader with several lanes: returns when the task has taken something, or after `timeout`.
    pub fn wait_for_room(&self, timeout: Duration) {
        self.0.taken.wait_for(&mut self.0.state.lock(), timeout);
    }

    /// Stops the run with a source's error. The first one is kept.
    pub fn fail(&self, error: Error) {
        self.0.state.lock().failure.get_or_insert(error);
        self.wake();
    }

    pub fn failure(&self) -> Option<Error> {
        self.0.state.lock().failure.clone()
    }

    /// Tells the readers to stop.
    pub fn close(&self) {
        self.0.state.lock().closed = true;
        self.0.taken.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.0.state.lock().closed
    }
}

/// The sending end of one partition.
#[derive(Clone)]
pub struct Lane {
    inbox: Inbox,
    index: usize,
}

impl Lane {
    pub fn index(&self) -> usize {
        self.index
    }

    pub fn has_room(&self) -> bool {
        self.inbox.0.state.lock().has_room(self.index)
    }

    /// Blocks until the lane has room. False if the inbox was closed.
    pub fn wait_for_room(&self) -> bool {
        let mut state = self.inbox.0.state.lock();
        self.inbox.0.taken.wait_while(&mut state, |state| !state.closed && !state.has_room(self.index));
        !state.closed
    }

    /// Never blocks: ask for room before reading more.
    pub fn send(&self, delivery: Delivery) {
        let bytes = match &delivery {
            Delivery::Records(records) => records.iter().map(Record::bytes).sum(),
            _ => size_of::<Delivery>(),
        };
        let mut state = self.inbox.0.state.lock();
        if matches!(delivery, Delivery::Finished) && !std::mem::replace(&mut state.queues[self.index].finished, true) {
            state.unfinished -= 1;
        }
        state.queues[self.index].deliveries.push_back((delivery, bytes));
        state.queues[self.index].bytes += bytes;
        state.news = true;
        self.inbox.0.arrived.notify_all();
    }

    pub fn report_end(&self, end: u64) {
        self.inbox.0.state.lock().queues[self.index].end = Some(end);
    }
}
