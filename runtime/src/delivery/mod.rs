//! Notifications: at least once, each episode's in order, across restarts, and never in the pipeline's way.
//!
//! [`crate::task::Notices`] adds an alert to the queue of each sink that wants it, in the commit that stores the alert. A
//! [`Dispatcher`] has a thread for each sink, which sends what has been published and then deletes it.
//!
//! Each task sends its own queues. But a group must be one message, and a rate limit holds for a whole cluster. So
//! there the instance that is on duty sends every task's queue for such a sink. It also sends the watchdog's.

mod batch;
mod erase;
mod handle;
mod handover;
mod health;
mod horizon;
mod intents;
mod line;
mod queue;
mod rounds;
mod setbacks;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use weir_executor::sinks::{Sender, Sink};
use weir_schemas::config::{Config, Notify, Target};
use weir_schemas::table::Tables;
use weir_schemas::time::zone::now;
use weir_schemas::{Millis, Result};
use weir_store::Store;
use weir_support::{Instant, simulation, thread};

pub(crate) use self::erase::{Erasure, erase};
use self::handle::WorkerHandle;
#[cfg(feature = "kafka")]
pub(crate) use self::handover::Handover;
use self::health::Tally;
pub use self::health::{SinkStatus, sinks};
pub(crate) use self::intents::Intents;
use self::queue::Queues;
use self::worker::Worker;
use crate::checkpoint::topology::{MAIN, Stage, Topology};
use crate::on_call::watchdog;

/// Of a sink's waiting notices, and of the firing episodes that a task remembers for it. The oldest give way.
const CAPACITY: usize = 100_000;
/// How many rows are read at a time.
const BATCH: usize = 500;
/// Stands for the instance that is on duty, where others have the name of their task.
const ON_DUTY: &str = "duty";

/// One sink's counts since the dispatcher started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SinkStats {
    /// Such as `notify[0].webhook`.
    pub name: String,
    /// Published and not yet sent.
    pub queued: u64,
    /// Repeats to Alertmanager are not counted.
    pub sent: u64,
    /// Refused for good.
    pub rejected: u64,
    /// Given up on because the queue was full.
    pub dropped: u64,
    /// The latest failure, until something is sent again.
    pub last_error: Option<String>,
    /// Those of `queued` that the receiver keeps refusing, and the later notices of their episodes.
    pub refused: u64,
    /// Episodes with a notice that waits for a mute to end.
    pub muted: u64,
}

/// Whether a cluster has one sender for this sink, in place of one for each task.
pub(crate) fn has_one_sender(notify: &Notify) -> bool {
    notify.group.is_some() || matches!(notify.target, Target::Slack { .. } | Target::DingTalk { .. })
}

fn sender_of(sink: &Sink) -> Result<Sender> {
    simulation::stand_in().map_or_else(|| sink.sender(), Ok)
}

/// Sends a task's queues. Dropping it stops it at once; what is left stays in the store.
pub struct Dispatcher {
    task: String,
    handles: Vec<Arc<WorkerHandle>>,
    /// The threads hold it weakly, so that one in a hung call does not keep the embedded store locked.
    store: Arc<dyn Store>,
    started_at: Millis,
}

impl Dispatcher {
    /// Nothing is taken from a queue before the first [`Self::wake`], so call that once recovery is done.
    pub fn start(config: &Config, store: Arc<dyn Store>, task: &str) -> Result<Self> {
        Self::start_as_of(config, store, task, now())
    }

    /// `started_at` is when the task was claimed. After a pause since then, later ends are a successor's to send.
    pub(crate) fn start_as_of(config: &Config, store: Arc<dyn Store>, task: &str, started_at: Millis) -> Result<Self> {
        let sinks = Sink::all(config);
        let senders = sinks.iter().map(sender_of).collect::<Result<Vec<_>>>()?;
        if !sinks.is_empty() && queue::has_strays(&*store, task, &sinks).unwrap_or(false) {
            tracing::warn!(
                "unsent notifications wait for an address that `notify` no longer lists; put it back to send them"
            );
        }
        // If this fails, the next owner takes this one for an older weir, and at worst sends an end too many.
        let _ = horizon::take_over(&*store, task);
        let mut dispatcher = Self { task: task.into(), handles: Vec::new(), store, started_at };
        for ((sink, sender), notify) in sinks.into_iter().zip(senders).zip(&config.notify) {
            if task == MAIN || !has_one_sender(notify) {
                dispatcher.add(config, notify, sink, sender, &[task.into()])?;
            }
        }
        Ok(dispatcher)
    }

    /// For the instance that is on duty. Call [`Self::wake_tasks`] in place of [`Self::wake`].
    pub(crate) fn on_duty(config: &Config, store: Arc<dyn Store>) -> Result<Self> {
        let mut dispatcher = Self { task: ON_DUTY.into(), handles: Vec::new(), store, started_at: now() };
        for (sink, notify) in Sink::all(config).into_iter().zip(&config.notify) {
            let mut tasks = vec![watchdog::TASK.into()];
            if config.cluster.is_some() && has_one_sender(notify) {
                tasks.extend(Topology::of(config).tasks(Stage::Aggregate));
            }
            let sender = sender_of(&sink)?;
            dispatcher.add(config, notify, sink, sender, &tasks)?;
        }
        Ok(dispatcher)
    }

    fn add(&mut self, config: &Config, notify: &Notify, sink: Sink, sender: Sender, tasks: &[String]) -> Result<()> {
        let handle = Arc::new(WorkerHandle::new(&sink.name));
        let queues = Queues::new(Arc::downgrade(&self.store), sink.clone(), tasks, Tables::of(config).alerts);
        let tally = Tally::new(&sink, &self.task);
        let takes_batches = matches!(notify.target, Target::Kafka { .. } | Target::Alertmanager { .. });
        let worker = Worker::new(sink, sender, takes_batches, queues, tally, handle.clone(), self.started_at);
        thread::spawn("notify", move || worker.run())?;
        self.handles.push(handle);
        Ok(())
    }

    /// Says that every row of the commits up to this one is in the store.
    pub fn wake(&self, published_commit: u64) {
        self.wake_tasks(&BTreeMap::from([(self.task.clone(), published_commit)]));
    }

    /// As [`Self::wake`], with the last published commit of each task.
    pub(crate) fn wake_tasks(&self, published: &BTreeMap<String, u64>) {
        for handle in &self.handles {
            handle.update(|state| {
                for (task, commit) in published {
                    let known = state.published.entry(task.clone()).or_default();
                    *known = (*known).max(*commit);
                }
            });
        }
    }

    /// How each sink is doing, in the order of the configuration.
    pub fn stats(&self) -> Vec<SinkStats> {
        self.handles.iter().map(|handle| handle.stats()).collect()
    }

    /// Returns once the queues are empty, or after `timeout`, even if a call hangs. Groups wait no longer.
    pub fn finish(self, timeout: Duration) -> Vec<SinkStats> {
        let started = Instant::now();
        for handle in &self.handles {
            handle.update(|state| state.finishing = true);
        }
        for handle in &self.handles {
            handle.wait_until_stopped(timeout.saturating_sub(started.elapsed()));
        }
        self.stats()
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        for handle in &self.handles {
            handle.update(|state| state.stopped = true);
        }
    }
}
