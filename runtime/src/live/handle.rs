//! The way into a live run from other threads: signals, the progress bar and the HTTP API.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use weir_executor::Workflows;
use weir_ingest::inbox::Inbox;
use weir_ingest::record::{Item, Record};
use weir_schemas::rows::Row;

use super::owner::Watched;
use super::report::Report;
use crate::counts::Counts;
use crate::patient::Patient;
use crate::registry::Nudge;
use crate::task::Analysis;

/// Submissions that wait for the task may hold this much.
const MOST_SUBMITTED: usize = 16 << 20;

pub enum Submission {
    Record(Record),
    /// A stored reject, and what it reads as now. The caller sees to it that no reject is submitted twice.
    Replay {
        reject: Box<Row>,
        items: Vec<Item>,
    },
}

/// Gets what became of a submission's items, once they are durable and in the tables. If the run ends before that is
/// known, it is dropped.
pub type Receipt = Box<dyn FnOnce(Counts) + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The run is behind; try again soon.
    Busy,
    /// This process takes no events: it is a standby, is starting or stopping, or is part of a cluster.
    NotTaking,
}

#[derive(Default)]
struct Desk {
    /// The inbox of the run that takes submissions, if there is one.
    taker: Option<Inbox>,
    queue: VecDeque<(Submission, Receipt)>,
    bytes: usize,
}

#[derive(Default)]
pub struct Handle {
    stopped: Mutex<Option<Instant>>,
    desk: Mutex<Desk>,
    tasks: RwLock<BTreeMap<String, Arc<Watched>>>,
    /// The counts of tasks that this process no longer has.
    retired: Mutex<Counts>,
    /// Weak, so that the store closes with its run: SQLite then leaves one whole file.
    store: RwLock<Weak<Patient>>,
    workflows: RwLock<Arc<Workflows>>,
    nudge: Mutex<Nudge>,
    standing_by: AtomicBool,
}

impl Handle {
    /// Asks the run to commit what it has, write its open rows and end.
    pub fn stop(&self) {
        self.stopped.lock().get_or_insert_with(Instant::now);
        self.store.read().upgrade().iter().for_each(|store| store.hurry());
    }

    /// How long ago it was asked to stop.
    pub fn stopping_for(&self) -> Option<Duration> {
        self.stopped.lock().map(|since| since.elapsed())
    }

    pub fn submit(&self, submission: Submission, receipt: Receipt) -> Result<(), Refusal> {
        let mut desk = self.desk.lock();
        let inbox = desk.taker.clone().ok_or(Refusal::NotTaking)?;
        if desk.bytes > MOST_SUBMITTED {
            return Err(Refusal::Busy);
        }
        desk.bytes += match &submission {
            Submission::Record(record) => record.bytes(),
            Submission::Replay { reject, .. } => 2 * reject.cells.len(),
        };
        desk.queue.push_back((submission, receipt));
        inbox.wake();
        Ok(())
    }

    /// Whether the store answered its last call.
    pub fn is_store_up(&self) -> bool {
        self.store.read().upgrade().is_some_and(|store| store.is_up())
    }

    /// Whether this process owns a task, and so is no standby.
    pub fn is_working(&self) -> bool {
        !self.tasks.read().is_empty()
    }

    pub fn owns(&self, task: &str) -> bool {
        self.tasks.read().contains_key(task)
    }

    /// Whether it waits for a store that another live process holds.
    pub fn is_standing_by(&self) -> bool {
        self.standing_by.load(Ordering::Relaxed)
    }

    /// Returns once the run has the workflows that the store has now; after a second at the latest.
    pub fn refresh_workflows(&self) {
        let nudge = self.nudge.lock().clone();
        nudge.wait();
    }

    /// The workflows that are in force.
    pub fn workflows(&self) -> Arc<Workflows> {
        self.workflows.read().clone()
    }

    /// By task. Never waits for the store.
    pub fn reports(&self) -> BTreeMap<String, Report> {
        let report = |watched: &Watched| {
            let notifications = watched.courier.lock().iter().flat_map(|courier| courier.stats()).collect();
            Report { notifications, ..watched.report.lock().clone() }
        };
        self.tasks.read().iter().map(|(name, watched)| (name.clone(), report(watched))).collect()
    }

    /// All that this process has committed. The numbers never fall.
    pub fn counts(&self) -> Counts {
        let tasks = self.tasks.read();
        let mut counts = self.retired.lock().clone();
        tasks.values().for_each(|watched| counts.add(&watched.report.lock().counts));
        counts
    }

    /// Looks at a task's windows in memory. `None` if this process does not own it, or it stays busy for `patience`.
    pub fn inspect<T>(&self, task: &str, patience: Duration, look: impl FnOnce(&Analysis) -> T) -> Option<T> {
        let watched = self.tasks.read().get(task)?.clone();
        let task = watched.task.try_read_for(patience)?;
        Some(look(task.analysis()))
    }

    pub(crate) fn set_standing_by(&self, standing_by: bool) {
        self.standing_by.store(standing_by, Ordering::Relaxed);
    }

    pub(crate) fn set_nudge(&self, nudge: Nudge) {
        *self.nudge.lock() = nudge;
    }

    pub(crate) fn set_store(&self, store: Arc<Patient>) {
        *self.store.write() = Arc::downgrade(&store);
    }

    pub(crate) fn set_workflows(&self, workflows: Arc<Workflows>) {
        *self.workflows.write() = workflows;
    }

    pub(crate) fn add_task(&self, name: &str, watched: Arc<Watched>) {
        self.tasks.write().insert(name.into(), watched);
    }

    pub(crate) fn remove_task(&self, name: &str) {
        let mut tasks = self.tasks.write();
        if let Some(watched) = tasks.remove(name) {
            self.retired.lock().add(&watched.report.lock().counts);
        }
    }

    /// Starts to take submissions, or stops and drops those that wait.
    pub(crate) fn set_taker(&self, taker: Option<Inbox>) {
        *self.desk.lock() = Desk { taker, ..Desk::default() };
    }

    pub(crate) fn take_submissions(&self) -> VecDeque<(Submission, Receipt)> {
        let mut desk = self.desk.lock();
        desk.bytes = 0;
        std::mem::take(&mut desk.queue)
    }
}
