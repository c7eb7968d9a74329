//! Notifications: at least once, in order, across restarts, and never in the pipeline's way.
//!
//! [`crate::task::Notices`] adds an alert to the queue of each sink that wants it, in the commit that stores the alert. A
//! [`Dispatcher`] has a thread for each sink, which sends what has been published and then deletes it.

mod handover;
mod queue;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use weir_executor::sinks::Sink;
use weir_schemas::Result;
use weir_schemas::config::Config;
use weir_schemas::table::Tables;
use weir_store::Store;
use weir_support::thread;

#[cfg(feature = "kafka")]
pub(crate) use self::handover::Handover;
use self::queue::Queue;
use self::worker::{Worker, WorkerHandle};
use crate::task::notices::Keys;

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
}

/// Sends a task's queues. Dropping it stops it at once; what is left stays in the store.
pub struct Dispatcher {
    handles: Vec<Arc<WorkerHandle>>,
    /// The threads hold it weakly, so that one in a hung call does not keep the embedded store locked.
    _store: Arc<dyn Store>,
}

impl Dispatcher {
    /// Nothing is taken from a queue before the first [`Self::wake`], so call that once recovery is done.
    pub fn start(config: &Config, store: Arc<dyn Store>, task: &str) -> Result<Self> {
        let sinks = Sink::all(config);
        let senders = sinks.iter().map(Sink::sender).collect::<Result<Vec<_>>>()?;
        if !sinks.is_empty() && queue::has_strays(&*store, task, &sinks).unwrap_or(false) {
            tracing::warn!(
                "unsent notifications wait for an address that `notify` no longer lists; put it back to send them"
            );
        }
        let mut dispatcher = Self { handles: Vec::new(), _store: store.clone() };
        for (sink, sender) in sinks.into_iter().zip(senders) {
            let handle = Arc::new(WorkerHandle::new(&sink.name));
            let queue = Queue::new(Arc::downgrade(&store), Keys::new(task, &sink.id), Tables::of(config).alerts);
            let worker = Worker::new(sink, sender, queue, handle.clone());
            thread::spawn("notify", move || worker.run())?;
            dispatcher.handles.push(handle);
        }
        Ok(dispatcher)
    }

    /// Says that every row of the commits up to this one is in the store.
    pub fn wake(&self, published_commit: u64) {
        for handle in &self.handles {
            handle.update(|state| state.published = state.published.max(Some(published_commit)));
        }
    }

    /// How each sink is doing, in the order of the configuration.
    pub fn stats(&self) -> Vec<SinkStats> {
        self.handles.iter().map(|handle| handle.stats()).collect()
    }

    /// Returns once the queues are empty, or after `timeout`, even if a call hangs.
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
