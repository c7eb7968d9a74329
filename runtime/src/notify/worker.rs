//! The thread that sends one sink's queue. It waits, reading nothing, unless there is work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_executor::alert::Alert;
use weir_executor::notify::{Failure, Outcome, REPEAT_EVERY, Sender, Sink};
use weir_schemas::Result;

use super::SinkStats;
use super::queue::{Entry, Queue};

/// Of a queue's entries, and of the episodes that are repeated. The oldest give way.
const CAPACITY: usize = 100_000;
const BATCH: usize = 500;
/// What has been sent is noted in the store at least this often.
const BATCH_TIME: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a worker and its courier share.
pub(super) struct Desk {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct State {
    pub published: Option<u64>,
    /// The worker is to stop once its queue is empty.
    pub finishing: bool,
    pub stopped: bool,
    stats: SinkStats,
}

impl Desk {
    pub fn new(name: &str) -> Self {
        let stats = SinkStats { name: name.into(), ..SinkStats::default() };
        Self { state: Mutex::new(State { stats, ..State::default() }), changed: Condvar::new() }
    }

    pub fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify_all();
    }

    pub fn stats(&self) -> SinkStats {
        self.state.lock().stats.clone()
    }

    pub fn wait_until_stopped(&self, patience: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| !state.stopped, patience);
    }
}

/// When to try the sink or the store again.
struct Backoff {
    /// Zero while all is well.
    pause: Duration,
    until: Instant,
}

impl Backoff {
    fn new() -> Self {
        Self { pause: Duration::ZERO, until: Instant::now() }
    }

    /// Says whether an outage begins with this.
    fn fail(&mut self) -> bool {
        let is_first = self.pause.is_zero();
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.until = Instant::now() + self.pause;
        is_first
    }

    /// Says whether an outage ends with this.
    fn succeed(&mut self) -> bool {
        !std::mem::take(&mut self.pause).is_zero()
    }

    /// Tries again at once, and soon after.
    fn hurry(&mut self) {
        *self = Self { pause: self.pause.min(FIRST_PAUSE), ..Self::new() };
    }
}

pub(super) struct Worker {
    sink: Sink,
    sender: Sender,
    queue: Queue,
    desk: Arc<Desk>,
    stats: SinkStats,
    sink_backoff: Backoff,
    store_backoff: Backoff,
    finishing: bool,
    /// The keys of the firing episodes that this round of repeats has yet to send.
    to_repeat: Vec<String>,
    next_round: Option<Instant>,
}

impl Worker {
    pub fn new(sink: Sink, sender: Sender, queue: Queue, desk: Arc<Desk>) -> Self {
        Self {
            next_round: sink.repeats().then(Instant::now),
            stats: desk.stats(),
            sink,
            sender,
            queue,
            desk,
            sink_backoff: Backoff::new(),
            store_backoff: Backoff::new(),
            finishing: false,
            to_repeat: Vec::new(),
        }
    }

    pub fn run(mut self) {
        while let Some(published) = self.wait_for_work() {
            match self.step(published) {
                Ok(()) => _ = self.store_backoff.succeed(),
                Err(error) => {
                    if self.store_backoff.fail() && !self.desk.state.lock().stopped {
                        tracing::warn!("{}: notifications wait for the store: {}", self.sink.name, error.message);
                    }
                    self.stats.last_error = Some(error.message);
                }
            }
            self.show_stats();
        }
        self.desk.update(|state| state.stopped = true);
    }

    fn show_stats(&mut self) {
        self.stats.queued = self.queue.len() as u64;
        self.desk.state.lock().stats = self.stats.clone();
    }

    /// Gives the last published commit, or `None` when it is time to stop.
    fn wait_for_work(&mut self) -> Option<u64> {
        let mut state = self.desk.state.lock();
        while !state.stopped {
            if state.finishing && !std::mem::replace(&mut self.finishing, true) {
                self.sink_backoff.hurry();
                self.store_backoff.hurry();
            }
            let due = if state.published > self.queue.listed {
                Some(self.store_backoff.until)
            } else if !self.queue.is_clear() {
                Some(self.store_backoff.until.max(self.sink_backoff.until))
            } else if self.finishing {
                break;
            } else {
                let repeat = self.to_repeat.first().map(|_| self.sink_backoff.until).or(self.next_round);
                repeat.map(|due| due.max(self.store_backoff.until).max(self.sink_backoff.until))
            };
            match due.zip(state.published) {
                Some((due, published)) if due <= Instant::now() => return Some(published),
                Some((due, _)) => _ = self.desk.changed.wait_until(&mut state, due),
                None => self.desk.changed.wait(&mut state),
            }
        }
        None
    }

    /// An error is the store's.
    fn step(&mut self, published: u64) -> Result<()> {
        self.queue.save()?;
        if Some(published) > self.queue.listed {
            self.queue.collect(published)?;
            self.trim()?;
            self.show_stats();
        }
        // The queue goes first: it may hold the end of an episode that would else be repeated.
        if self.queue.len() > 0 && self.sink_backoff.until <= Instant::now() {
            self.deliver()?;
        }
        self.queue.save()?;
        if self.sink_backoff.until <= Instant::now() {
            self.repeat()?;
        }
        Ok(())
    }

    fn trim(&mut self) -> Result<()> {
        while self.queue.len() > CAPACITY {
            let oldest = self.queue.oldest(BATCH.min(self.queue.len() - CAPACITY))?;
            self.queue.remove(&oldest);
            if count(&mut self.stats.dropped, oldest.len()) {
                let SinkStats { name, dropped, .. } = &self.stats;
                tracing::warn!(
                    "{name}: over {CAPACITY} notifications wait, so the oldest are dropped: {dropped} so far"
                );
            }
            self.queue.save()?;
        }
        Ok(())
    }

    fn deliver(&mut self) -> Result<()> {
        let oldest = self.queue.oldest(BATCH)?;
        let alerts: Vec<Alert> = oldest.iter().map_while(|entry| entry.alert.clone().ok()).collect();
        let outcomes = match oldest.first() {
            Some(Entry { alert: Err(error), .. }) => vec![Err(Failure::Reject(error.message.clone()))],
            _ => self.send(&alerts),
        };
        for (entry, outcome) in oldest.iter().zip(&outcomes) {
            if let Err(Failure::Reject(cause)) = outcome {
                self.stats.last_error = Some(cause.clone());
                if count(&mut self.stats.rejected, 1) {
                    let SinkStats { name, rejected, .. } = &self.stats;
                    let alert = entry.alert.as_ref().map_or(&entry.key, |alert| &alert.id);
                    tracing::warn!("{name}: gave up on alert {alert} ({rejected} so far): {cause}");
                }
            } else {
                self.stats.sent += 1;
            }
        }
        self.queue.remove(&oldest[..outcomes.len()]);
        Ok(())
    }

    /// Sends one batch of the firing episodes, if a round is due or under way.
    fn repeat(&mut self) -> Result<()> {
        if self.to_repeat.is_empty() && self.next_round.is_some_and(|due| due <= Instant::now()) {
            self.to_repeat = self.queue.firing()?;
            self.next_round = Some(Instant::now() + REPEAT_EVERY);
            if self.to_repeat.len() > CAPACITY {
                tracing::warn!("{}: over {CAPACITY} alerts fire, so the oldest are no longer repeated", self.sink.name);
            }
        }
        if self.to_repeat.is_empty() {
            return Ok(());
        }
        let excess = self.to_repeat.len().saturating_sub(CAPACITY);
        let count = BATCH.min(if excess > 0 { excess } else { self.to_repeat.len() });
        // If the filters have changed, an episode's end may never be queued: Alertmanager must be left to end it.
        let is_live = |entry: &Entry| excess == 0 && entry.alert.as_ref().is_ok_and(|alert| self.sink.wants(alert));
        let (live, stale): (Vec<_>, Vec<_>) = self.queue.read(&self.to_repeat[..count])?.into_iter().partition(is_live);
        self.queue.forget(&stale);
        let alerts: Vec<Alert> = live.iter().flat_map(|entry| entry.alert.clone()).collect();
        let settled = if alerts.is_empty() { 0 } else { self.send(&alerts).len() };
        self.to_repeat.splice(..count, live.into_iter().skip(settled).map(|entry| entry.key));
        Ok(())
    }

    /// Gives the outcomes of the first alerts, as far as they need no other attempt.
    fn send(&mut self, alerts: &[Alert]) -> Vec<Outcome> {
        let started = Instant::now();
        let go_on = || started.elapsed() < BATCH_TIME && !self.desk.state.lock().stopped;
        let mut outcomes = self.sender.send(alerts, &go_on);
        let retry = outcomes.pop_if(|outcome| matches!(outcome, Err(Failure::Retry(_))));
        if !outcomes.is_empty() {
            self.stats.last_error = None;
            if self.sink_backoff.succeed() {
                tracing::info!("{}: sending again", self.sink.name);
            }
        }
        if let Some(Err(Failure::Retry(cause))) = retry {
            if self.sink_backoff.fail() {
                tracing::warn!("{}: cannot send, and will keep trying: {cause}", self.sink.name);
            }
            self.stats.last_error = Some(cause);
        }
        outcomes
    }
}

/// Adds to a count, and says whether it is worth a line in the log: at first, and at each power of ten.
fn count(total: &mut u64, more: usize) -> bool {
    let before = total.checked_ilog10();
    *total += more as u64;
    total.checked_ilog10() > before
}
