//! Notifications: at least once, in order, across restarts, and never in the pipeline's way.
//!
//! [`Notices`] adds an alert to the queue of each sink that wants it, in the commit that stores the alert. A
//! [`Courier`] has a thread for each sink, which sends what has been published and then deletes it.

mod queue;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use weir_executor::alert::Alert;
use weir_executor::notify::Sink;
use weir_schemas::config::Config;
use weir_schemas::rows::Rows;
use weir_schemas::{Error, Result, codec};
use weir_store::Store;

use self::queue::{Keys, Queue};
use self::worker::{Desk, Worker};

/// Turns a task's alerts into queue entries.
#[derive(Clone, Debug)]
pub struct Notices(Vec<(Sink, Keys)>);

impl Notices {
    pub fn new(config: &Config, task: &str) -> Self {
        Self(Sink::all(config).into_iter().map(|sink| (sink.clone(), Keys::new(task, &sink.id))).collect())
    }

    /// Adds rows of the system table to a commit. Commit numbers must rise for ever within a task.
    /// It may be called several times for one commit, with the same `system`.
    pub fn enqueue(&self, alerts: &[Alert], commit: u64, system: &mut Rows) {
        for (sink, keys) in &self.0 {
            for alert in alerts.iter().filter(|alert| sink.wants(alert)) {
                let entry = codec::encode(&Alert { trace: String::new(), ..alert.clone() });
                system.put(&keys.entry(commit, system.len()), &[], &entry);
            }
        }
    }
}

/// One sink's counts since the courier started.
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
}

/// Sends a task's queues. Dropping it stops it at once; what is left stays in the store.
pub struct Courier {
    desks: Vec<Arc<Desk>>,
    /// The threads hold it weakly, so that one in a hung call does not keep the embedded store locked.
    _store: Arc<dyn Store>,
}

impl Courier {
    /// Nothing is taken from a queue before the first [`Self::wake`], so call that once recovery is done.
    pub fn start(config: &Config, store: Arc<dyn Store>, task: &str) -> Result<Self> {
        let sinks = Sink::all(config);
        let senders = sinks.iter().map(Sink::sender).collect::<Result<Vec<_>>>()?;
        if !sinks.is_empty() && queue::has_strays(&*store, task, &sinks).unwrap_or(false) {
            tracing::warn!(
                "unsent notifications wait for an address that `notify` no longer lists; put it back to send them"
            );
        }
        let mut courier = Self { desks: Vec::new(), _store: store.clone() };
        for (sink, sender) in sinks.into_iter().zip(senders) {
            let desk = Arc::new(Desk::new(&sink.name));
            let queue = Queue::new(Arc::downgrade(&store), Keys::new(task, &sink.id), sink.repeats());
            let worker = Worker::new(sink, sender, queue, desk.clone());
            let thread = std::thread::Builder::new().name("notify".into()).spawn(move || worker.run());
            thread.map_err(|error| Error::failure("cannot start a thread for notifications").detail(error))?;
            courier.desks.push(desk);
        }
        Ok(courier)
    }

    /// Says that every row of the commits up to this one is in the store.
    pub fn wake(&self, published_commit: u64) {
        for desk in &self.desks {
            desk.update(|state| state.published = state.published.max(Some(published_commit)));
        }
    }

    pub fn stats(&self) -> Vec<SinkStats> {
        self.desks.iter().map(|desk| desk.stats()).collect()
    }

    /// Returns once the queues are empty, or after `patience`, even if a call hangs.
    pub fn finish(self, patience: Duration) -> Vec<SinkStats> {
        let started = Instant::now();
        self.desks.iter().for_each(|desk| desk.update(|state| state.finishing = true));
        self.desks.iter().for_each(|desk| desk.wait_until_stopped(patience.saturating_sub(started.elapsed())));
        self.stats()
    }
}

impl Drop for Courier {
    fn drop(&mut self) {
        self.desks.iter().for_each(|desk| desk.update(|state| state.stopped = true));
    }
}
