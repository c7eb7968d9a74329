//! Drives one task through owners that crash, pause, wake up again and overlap, until one of them ends cleanly.
//!
//! Each owner reads the partitions in an order of its own, so what happened is known only afterwards: every commit
//! names the history that led to it, and the last manifest's is the one that the tables must show.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use weir_schemas::time::span::DAY;
use weir_schemas::{ErrorKind, Millis, Result};
use weir_store::Store;

use super::input::START;
use super::runner::{self, Process};
use super::scenario::{Act, Scenario};
use super::store::{Connection, Server};
use super::{Omission, check, one_in};
use crate::checkpoint::progress::{Offset, Progress};
use crate::checkpoint::topology::MAIN;
use crate::checkpoint::{Manifest, WallClock};
use crate::task::{Pause, driver};

/// The topic whose offset is the number of a commit's history.
const HISTORIES: &str = "histories";
const MAX_MOVES: u32 = 100_000;

struct State {
    rng: Rng,
    /// Those that are not in the middle of a move, the newest last.
    owners: Vec<(Process, Arc<Connection>)>,
    histories: Vec<Vec<Act>>,
    moves: u32,
    has_ended: bool,
    verifications_left: u32,
}

pub struct World {
    pub scenario: Arc<Scenario>,
    pub omission: Option<Omission>,
    server: Arc<Server>,
    time: Arc<AtomicI64>,
    state: Mutex<State>,
}

impl World {
    pub fn new(scenario: Arc<Scenario>, server: Arc<Server>, rng: Rng, omission: Option<Omission>) -> Arc<Self> {
        let state = Mutex::new(State {
            rng,
            owners: Vec::new(),
            histories: Vec::new(),
            moves: 0,
            has_ended: false,
            verifications_left: 2,
        });
        Arc::new(Self { scenario, omission, server, time: Arc::new(AtomicI64::new(START + DAY)), state })
    }

    /// A wall clock that is wrong by `skew`.
    pub fn clock(&self, skew: Millis) -> WallClock {
        let time = self.time.clone();
        Arc::new(move || time.load(Ordering::Relaxed) + skew)
    }

    pub fn attach(&self, progress: &mut Progress, history: Vec<Act>) {
        let histories = &mut self.state.lock().histories;
        progress.offsets.insert(HISTORIES.into(), [(0, Offset { next: histories.len() as u64, high: None })].into());
        histories.push(history);
    }

    pub fn history_of(&self, progress: &Progress) -> Vec<Act> {
        let number = progress.offsets.get(HISTORIES).map(|offsets| offsets[&0].next as usize);
        number.map(|number| self.state.lock().histories[number].clone()).unwrap_or_default()
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::read(&self.server.connect_soundly(), MAIN).unwrap()
    }

    /// Gives the history that was committed.
    pub fn run(self: &Arc<Self>) -> Vec<Act> {
        while self.turn() {}
        self.server.quiesce();
        self.history_of(&self.manifest().progress)
    }

    /// One owner makes one move. False once the run has ended and every owner is gone.
    fn turn(self: &Arc<Self>) -> bool {
        let mut state = self.state.lock();
        state.moves += 1;
        assert!(state.moves < MAX_MOVES, "the run does not end");
        self.time.fetch_add(if one_in(&mut state.rng, 20) { 700 } else { 0 }, Ordering::Relaxed);
        let Some(newest) = state.owners.len().checked_sub(1) else {
            let has_ended = state.has_ended;
            drop(state);
            if !has_ended {
                self.take_over();
            }
            return !has_ended;
        };
        let place = if one_in(&mut state.rng, 6) { state.rng.usize(..=newest) } else { newest };
        let (runner, connection) = state.owners.remove(place);
        let is_overtaken = one_in(&mut state.rng, 300);
        drop(state);

        let outcome = survived(runner.advance(self), &connection);
        let mut state = self.state.lock();
        match outcome {
            Some(Some(runner)) => {
                let place = place.min(state.owners.len());
                state.owners.insert(place, (runner, connection));
            }
            Some(None) => state.has_ended = true,
            None => {}
        }
        drop(state);
        if is_overtaken {
            self.take_over();
        }
        self.sometimes_verify();
        true
    }

    /// At any moment, and with the run going on inside its calls.
    fn sometimes_verify(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.verifications_left > 0 && one_in(&mut state.rng, 150) {
            state.verifications_left -= 1;
            drop(state);
            let world = self.clone();
            check::verify(&self.scenario, &self.server.connect_slowly(move || world.go_on()));
        }
    }

    /// A new process claims the task, whether or not its owner is alive.
    fn take_over(self: &Arc<Self>) {
        let world = Arc::downgrade(self);
        let connection = Arc::new(self.server.connect(move || world.upgrade().unwrap().go_on()));
        let rng = self.state.lock().rng.fork();
        // Even after a clean end it may find more to do, and die doing it.
        self.state.lock().has_ended = false;
        if let Some(runner) = survived(Process::start(self, connection.clone(), rng), &connection) {
            self.state.lock().owners.push((runner, connection));
        }
    }

    /// What happens while a process stands still in a call: the others go on, or one takes its place.
    fn go_on(self: &Arc<Self>) {
        let turns = self.state.lock().rng.usize(1..80);
        for _ in 0..turns {
            self.turn();
        }
    }

    /// One more run, with no fault and nothing to read, which deletes what the dead have left.
    pub fn tidy(&self) {
        let store = Arc::new(self.server.connect_soundly());
        let (log, ..) = runner::recover(&self.scenario, store, &self.clock(0), 0, |_| Vec::new()).unwrap();
        log.release().unwrap();
    }
}

/// A process may die of a crash, or of having been taken over, and of nothing else.
pub fn survived<T>(result: Result<T>, connection: &Connection) -> Option<T> {
    match result {
        Err(error) if error.kind != ErrorKind::Held && !connection.has_crashed() => panic!("an owner failed: {error}"),
        _ if connection.has_crashed() => None,
        result => result.ok(),
    }
}

/// The same history in one commit of one owner, which has no fault and forgets nothing.
pub fn run_straight(scenario: &Scenario, history: &[Act]) -> Arc<Server> {
    let (server, now) = (Server::new(Rng::with_seed(0), None), START + DAY);
    let (store, clock): (Arc<dyn Store>, WallClock) = (Arc::new(server.connect_soundly()), Arc::new(move || now));
    let (mut log, mut task, _) = runner::recover(scenario, store.clone(), &clock, 0, |_| Vec::new()).unwrap();
    for act in history {
        runner::perform(scenario, &mut task, *act, now);
        // What the one commit has changed is pinned, so all that is ever read is absent.
        assert_eq!(driver::advance(&mut task, &mut &*store, now, 0).unwrap(), Pause::Drained);
    }
    log.commit(task.seal(now).commit).unwrap().publish(&*store, &|_| Ok(())).unwrap();
    server
}
