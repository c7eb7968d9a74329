//! The thread that sends one sink's queue. It waits, reading nothing, unless there is work.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use weir_executor::alert::Alert;
use weir_executor::sinks::{Failure, Outcome, REPEAT_EVERY, Sender, Sink};
use weir_schemas::time::zone;
use weir_schemas::{Millis, Result};
use weir_support::Backoff;

use super::SinkStats;
use super::queue::{Entry, Queue};

/// Of a queue's entries, and of the firing episodes that are remembered. The oldest give way.
const CAPACITY: usize = 100_000;
const BATCH: usize = 500;
/// What has been sent is noted in the store at least this often.
const BATCH_TIME: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What a worker and its dispatcher share.
pub(super) struct WorkerHandle {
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

impl WorkerHandle {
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

    pub fn wait_until_stopped(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.state.lock(), |state| !state.stopped, timeout);
    }
}

/// The search of the table of alerts for ends that the queue has missed. One whole round finds them all, provided that
/// no firing from before the start was still in the queue when it began.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    Due,
    InLastRound,
    Done,
}

pub(super) struct Worker {
    sink: Sink,
    sender: Sender,
    queue: Queue,
    handle: Arc<WorkerHandle>,
    stats: SinkStats,
    sink_backoff: Backoff,
    store_backoff: Backoff,
    finishing: bool,
    /// The keys of the firing episodes that this round has yet to visit.
    to_visit: Vec<String>,
    next_round: Instant,
    /// Ends from this time on are queued. An earlier one is not, if the sink was not configured then.
    started_at: Millis,
    missed_ends: Search,
}

impl Worker {
    pub fn new(sink: Sink, sender: Sender, queue: Queue, handle: Arc<WorkerHandle>) -> Self {
        Self {
            next_round: Instant::now(),
            started_at: zone::now(),
            missed_ends: Search::Due,
            stats: handle.stats(),
            sink,
            sender,
            queue,
            handle,
            sink_backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            store_backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            finishing: false,
            to_visit: Vec::new(),
        }
    }

    pub fn run(mut self) {
        while let Some(published) = self.wait_for_work() {
            match self.step(published) {
                Ok(()) => _ = self.store_backoff.succeed(),
                Err(error) => {
                    if self.store_backoff.fail() && !self.handle.state.lock().stopped {
                        tracing::warn!("{}: notifications wait for the store: {}", self.sink.name, error.message);
                    }
                    self.stats.last_error = Some(error.message);
                }
            }
            self.show_stats();
        }
        self.handle.update(|state| state.stopped = true);
    }

    fn show_stats(&mut self) {
        self.stats.queued = self.queue.len() as u64;
        self.handle.state.lock().stats = self.stats.clone();
    }

    /// Gives the last published commit, or `None` when it is time to stop.
    fn wait_for_work(&mut self) -> Option<u64> {
        let mut state = self.handle.state.lock();
        while !state.stopped {
            if state.finishing && !std::mem::replace(&mut self.finishing, true) {
                self.sink_backoff.retry_now();
                self.store_backoff.retry_now();
            }
            let ready_at = self.store_backoff.retry_at().max(self.sink_backoff.retry_at());
            let due = if state.published > self.queue.listed {
                self.store_backoff.retry_at()
            } else if !self.queue.is_clear() {
                ready_at
            } else if self.finishing && !self.may_owe_ends(state.published) {
                break;
            } else if self.to_visit.is_empty() && self.missed_ends == Search::Done {
                ready_at.max(self.next_round)
            } else {
                ready_at
            };
            match state.published {
                Some(published) if due <= Instant::now() => return Some(published),
                Some(_) => _ = self.handle.changed.wait_until(&mut state, due),
                None => self.handle.changed.wait(&mut state),
            }
        }
        None
    }

    /// Whether stopping should wait for the search for missed ends. It does not wait for a sink that is down.
    fn may_owe_ends(&self, published: Option<u64>) -> bool {
        let is_well = !self.sink_backoff.is_failing() && !self.store_backoff.is_failing();
        self.missed_ends != Search::Done && published.is_some() && is_well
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
        if self.queue.len() > 0 && self.sink_backoff.retry_at() <= Instant::now() {
            self.deliver()?;
        }
        self.queue.save()?;
        if self.sink_backoff.retry_at() <= Instant::now() {
            self.visit_firing()?;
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
        let mut oldest = self.queue.oldest(BATCH)?;
        if self.sink.repeats() && self.missed_ends == Search::Due {
            self.replace_ended(&mut oldest)?;
        }
        let alerts: Vec<Alert> = oldest.iter().map_while(|entry| entry.alert.clone().ok()).collect();
        let outcomes = match oldest.first() {
            Some(Entry { alert: Err(error), .. }) => vec![Err(Failure::Reject(error.message.clone()))],
            _ => self.send(&alerts),
        };
        for (entry, outcome) in oldest.iter().zip(&outcomes) {
            self.count_outcome(entry, outcome);
        }
        self.queue.remove(&oldest[..outcomes.len()]);
        Ok(())
    }

    /// Alertmanager would page someone for a firing that waited in the queue while its episode ended unseen.
    fn replace_ended(&self, entries: &mut [Entry]) -> Result<()> {
        let alerts = entries.iter().flat_map(|entry| &entry.alert);
        let ended: HashSet<_> = alerts.filter(|alert| alert.resolved_at.is_some()).map(|it| it.id.clone()).collect();
        let alerts = entries.iter_mut().flat_map(|entry| &mut entry.alert);
        self.queue.look_up_ends(alerts.filter(|it| it.fired_at < self.started_at && !ended.contains(&it.id)).collect())
    }

    fn start_round(&mut self) -> Result<()> {
        let is_last_search = self.missed_ends == Search::Due && self.queue.len() == 0;
        if !is_last_search && Instant::now() < self.next_round {
            return Ok(());
        }
        self.to_visit = self.queue.firing()?;
        self.next_round = Instant::now() + REPEAT_EVERY;
        if is_last_search {
            self.missed_ends = Search::InLastRound;
        }
        let excess = self.to_visit.len().saturating_sub(CAPACITY);
        if excess > 0 && self.sink.repeats() {
            tracing::warn!("{}: over {CAPACITY} alerts fire, so the oldest are no longer repeated", self.sink.name);
        }
        for keys in self.to_visit[..excess].chunks(BATCH) {
            let oldest = self.queue.read(keys)?;
            self.queue.forget(&oldest);
        }
        self.to_visit.drain(..excess);
        if !self.sink.repeats() && !is_last_search {
            self.to_visit.clear();
        }
        Ok(())
    }

    /// Takes one batch of the firing episodes, if a round is due or under way. It sends the ends that were missed, and
    /// repeats the rest to a sink that needs it.
    fn visit_firing(&mut self) -> Result<()> {
        if self.to_visit.is_empty() {
            self.start_round()?;
        }
        if !self.to_visit.is_empty() {
            self.visit_batch()?;
        }
        if self.to_visit.is_empty() && self.missed_ends == Search::InLastRound {
            self.missed_ends = Search::Done;
        }
        Ok(())
    }

    fn visit_batch(&mut self) -> Result<()> {
        let count = BATCH.min(self.to_visit.len());
        // If the filters have changed, an episode's end may never be queued: Alertmanager must be left to end it.
        let is_wanted = |entry: &Entry| entry.alert.as_ref().is_ok_and(|alert| self.sink.wants(alert));
        let entries = self.queue.read(&self.to_visit[..count])?;
        let (mut due, unwanted): (Vec<_>, Vec<_>) = entries.into_iter().partition(is_wanted);
        self.queue.forget(&unwanted);
        if self.missed_ends != Search::Done {
            self.queue.look_up_ends(due.iter_mut().flat_map(|entry| &mut entry.alert).collect())?;
        }
        if !self.sink.repeats() {
            due.retain(|entry| entry.resolved_at().is_some_and(|end| end < self.started_at));
        }
        let alerts: Vec<Alert> = due.iter().flat_map(|entry| entry.alert.clone()).collect();
        let outcomes = if alerts.is_empty() { Vec::new() } else { self.send(&alerts) };
        let unsent = due.split_off(outcomes.len());
        for (entry, outcome) in due.iter().zip(outcomes) {
            if entry.resolved_at().is_some() {
                self.count_outcome(entry, &outcome);
            }
        }
        due.retain(|entry| entry.resolved_at().is_some());
        self.queue.forget(&due);
        self.to_visit.splice(..count, unsent.into_iter().map(|entry| entry.key));
        Ok(())
    }

    fn count_outcome(&mut self, entry: &Entry, outcome: &Outcome) {
        let Err(Failure::Reject(cause)) = outcome else {
            self.stats.sent += 1;
            return;
        };
        self.stats.last_error = Some(cause.clone());
        if count(&mut self.stats.rejected, 1) {
            let SinkStats { name, rejected, .. } = &self.stats;
            let alert = entry.alert.as_ref().map_or(&entry.key, |alert| &alert.id);
            tracing::warn!("{name}: gave up on alert {alert} ({rejected} so far): {cause}");
        }
    }

    /// Gives the outcomes of the first alerts, as far as they need no other attempt.
    fn send(&mut self, alerts: &[Alert]) -> Vec<Outcome> {
        let started = Instant::now();
        let go_on = || started.elapsed() < BATCH_TIME && !self.handle.state.lock().stopped;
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
            if let Some(wait) = self.sender.retry_after() {
                self.sink_backoff.hold(wait);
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
