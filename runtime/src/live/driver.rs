//! The loop of a live task: takes steps from its input, and decides when to commit and when to refresh.
//!
//! Commits are large under load and prompt when idle: one is sealed when it is full, or when the store has nothing to do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weir_schemas::config::Config;
use weir_schemas::{Millis, Result};

use super::handle::Handle;
use super::owner::Owner;
use crate::task::{Pause, Step, Unsealed};

/// Under load, changes gather at most this long.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// A watermark that moves and closes nothing is only of interest to `status`.
const TIME_LINGER: Duration = Duration::from_secs(2);
const NAP: Duration = Duration::from_millis(25);
/// A longer gap between two turns is a stall, of the store or of this process. It is not time in which nothing came.
const LONGEST_TURN: Millis = 250;
/// After a signal, work that can wait for the next run goes on only this long.
const STOP_WORK: Duration = Duration::from_secs(5);

/// Where a task's steps come from.
pub trait Input {
    /// Feeds the task its next steps. `elapsed` is how much time counts as having passed since the last call.
    fn feed(&mut self, owner: &mut Owner, elapsed: Millis) -> Result<Fed>;
    /// Returns when there may be more, or after `timeout`.
    fn wait(&mut self, timeout: Duration);
    /// Whether it has been at its end since this last said so.
    fn take_caught_up(&mut self) -> bool;
    /// Reads no more. What it has read still comes from [`Self::feed`].
    fn stop(&mut self);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fed {
    Records,
    Nothing,
    /// Nothing more will come.
    Ended,
}

pub struct Driver<'a> {
    pub config: &'a Config,
    pub handle: &'a Handle,
    pub owner: &'a mut Owner,
    /// With the input at its end, changes gather this long.
    pub linger: Duration,
}

/// Measures the time that counts towards idleness.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn lap(&mut self) -> Millis {
        let elapsed = self.0.elapsed().as_millis() as u64;
        self.0 += Duration::from_millis(elapsed);
        LONGEST_TURN.min(elapsed as Millis)
    }
}

impl Driver<'_> {
    /// Runs until the input ends or the run is stopped, and then writes the open rows. The caller closes the owner.
    pub fn run(mut self, input: &mut dyn Input) -> Result<()> {
        let (mut stopwatch, [mut committed, mut refreshed]) = (Stopwatch::start(), [Instant::now(); 2]);
        loop {
            let stopping = self.handle.stopping_for().is_some();
            if stopping {
                input.stop();
            }
            self.follow_workflows()?;
            let fed = input.feed(self.owner, stopwatch.lap())?;
            let refresh = self.config.time.refresh.is_some_and(|every| refreshed.elapsed() >= every.duration());
            if refresh && input.take_caught_up() {
                self.owner.watched.task.write().feed([Step::Refresh]);
                refreshed = Instant::now();
            }
            let submitted = self.owner.pipeline.submitted();
            if !self.drain()? || fed == Fed::Ended || stopping && fed == Fed::Nothing {
                break;
            }
            if self.owner.pipeline.submitted() == submitted && self.is_time_to_commit(fed, committed.elapsed()) {
                self.owner.commit()?;
            }
            if self.owner.pipeline.submitted() > submitted {
                committed = Instant::now();
            }
            if fed == Fed::Nothing {
                input.wait(if self.owner.is_awaited() { Duration::from_millis(1) } else { NAP });
            }
        }
        self.owner.watched.task.write().feed([Step::Refresh]);
        self.drain().map(drop)
    }

    fn follow_workflows(&mut self) -> Result<()> {
        let workflows = self.handle.workflows();
        if !Arc::ptr_eq(&workflows, self.owner.watched.task.read().analysis().workflows()) {
            self.owner.set_workflows(workflows)?;
        }
        Ok(())
    }

    /// Works until the task has no steps. False if it had to leave some to the next run.
    fn drain(&mut self) -> Result<bool> {
        loop {
            if self.handle.stopping_for() > Some(STOP_WORK) {
                self.owner.watched.task.write().abandon();
                return Ok(false);
            }
            if self.owner.work()? == Pause::Drained {
                return Ok(true);
            }
            self.follow_workflows()?;
        }
    }

    fn is_time_to_commit(&self, fed: Fed, since_last: Duration) -> bool {
        let pipeline = &self.owner.pipeline;
        match self.owner.watched.task.read().unsealed() {
            _ if self.owner.is_awaited() => pipeline.has_room(),
            Unsealed::Data if fed == Fed::Nothing && pipeline.unpublished() == 0 => since_last >= self.linger,
            Unsealed::Data => pipeline.has_room() && since_last >= LONGEST_WAIT,
            Unsealed::Time => pipeline.has_room() && since_last >= TIME_LINGER,
            Unsealed::Nothing => false,
        }
    }
}
