//! Owning a task: waiting for it, recovering it, and committing its work. Runs, replays and applied backtracks share this.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use weir_executor::Workflows;
use weir_schemas::config::Config;
use weir_schemas::zone::now;
use weir_schemas::{Error, ErrorKind, Result};
use weir_store::Store;

use super::pipeline::{Pipeline, Poster, Then};
use super::report::Report;
use crate::cluster;
use crate::journal::{Holder, Journal, TERM};
use crate::notify::Courier;
use crate::patient::Patient;
use crate::registry::Registry;
use crate::task::{MAIN, Pause, Read, Role, Sealed, Step, Task};

pub const HOLDER_CHECK: Duration = Duration::from_millis(200);
const LATELY: Duration = Duration::from_secs(2);

/// Asked before each pause, and ends the wait with an error. It gets one that names the holder once that is seen to be
/// alive; until then, it gets `None`.
pub type MayWait<'a> = &'a mut dyn FnMut(Option<Error>) -> Result<()>;

pub fn open(store: &Arc<Patient>, task: &str) -> Result<Journal> {
    Journal::open(store.clone(), task, Holder::this_process(), Arc::new(now))
}

/// Claims a task as soon as no one holds it.
pub fn claim(store: &Arc<Patient>, task: &str, may_wait: MayWait<'_>) -> Result<Journal> {
    loop {
        let mut journal = await_free(store, task, may_wait)?;
        match journal.claim() {
            Err(error) if error.kind == ErrorKind::Held => {}
            claimed => return claimed.map(|()| journal),
        }
    }
}

/// Gives a task's journal, unclaimed, once its lease is over.
pub fn await_free(store: &Arc<Patient>, task: &str, may_wait: MayWait<'_>) -> Result<Journal> {
    let mut watched: Option<(u64, Instant)> = None;
    loop {
        let journal = open(store, task)?;
        let turn = journal.pointer().turn;
        let renewed = watched.take_if(|(seen, _)| *seen != turn).is_some();
        // Our own watch bounds the wait even if the holder's clock was ahead.
        let lapsed = watched.get_or_insert((turn, Instant::now())).1.elapsed().as_millis() > TERM as u128;
        // The embedded store's file lock has already decided.
        let lease = journal.pointer().lease.as_ref().filter(|_| !store.is_transactional());
        match lease.filter(|lease| lease.is_live(now()) && !lapsed) {
            Some(lease) => may_wait(renewed.then(|| {
                Error::new(ErrorKind::Held, format!("{} is in use by {}", store.describe(), lease.holder))
                    .hint("one process writes a store at a time: stop that one, or wait for it to end")
            }))?,
            None => return Ok(journal),
        }
        std::thread::sleep(HOLDER_CHECK);
    }
}

/// What other threads can see of a task.
pub struct Watched {
    /// Locked while it works, which includes waiting for the store.
    pub task: RwLock<Task>,
    /// As of the last commit that is in the tables.
    pub report: Mutex<Report>,
    pub courier: Mutex<Option<Courier>>,
}

pub struct Owner {
    pub watched: Arc<Watched>,
    pub pipeline: Pipeline,
    pub(super) config: Arc<Config>,
    pub(super) role: Role,
    pub(super) store: Arc<Patient>,
    /// For the commit that is being built.
    waiting: Vec<Then>,
    last_read: Option<Instant>,
}

impl Owner {
    pub fn recover(config: &Arc<Config>, role: Role, mut journal: Journal, post: Poster) -> Result<Self> {
        let (store, published) = (journal.store().clone(), journal.pointer().commit);
        let task = Task::recover(config, role, &mut journal, &*post)?;
        let courier = Courier::start(config, store.plain().clone(), &role.task())?;
        courier.wake(published);
        let report = Mutex::new(Report { progress: task.progress().clone(), ..Report::default() });
        let watched = Arc::new(Watched { task: RwLock::new(task), report, courier: Mutex::new(Some(courier)) });
        let pipeline = Pipeline::start(journal, post)?;
        Ok(Self { watched, pipeline, config: config.clone(), role, store, waiting: Vec::new(), last_read: None })
    }

    /// For a command that changes the store while no run does: lends `work` the main task, or is refused.
    pub fn briefly<T>(
        config: &Arc<Config>,
        store: &Arc<dyn Store>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Report)> {
        cluster::as_one_process(config, store, || {
            let store = Patient::new(store.clone());
            let journal = claim(&store, MAIN, &mut |holder| holder.map_or(Ok(()), Err))?;
            let owner = Self::recover(config, Role::Whole, journal, Arc::new(|_| Ok(())))?;
            owner.lend(Registry::new(store, config.clone()).load()?, work)
        })
    }

    /// Lets `work` use the task between closing what is due and writing the open rows, and then lets go of it.
    pub fn lend<T>(
        mut self,
        workflows: Arc<Workflows>,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Report)> {
        self.set_workflows(workflows)?;
        self.finish([])?;
        let result = work(&mut self)?;
        self.finish([Step::Refresh])?;
        Ok((result, self.close(super::NOTIFICATION_PATIENCE)?))
    }

    /// Works through the task's steps until they are done, or one commit is full and on its way.
    pub fn work(&mut self) -> Result<Pause> {
        let published = self.pipeline.published()?;
        let read: Read<'_> =
            &mut |table, keys| self.store.get(table, keys).inspect(|_| self.last_read = Some(Instant::now()));
        let pause = self.watched.task.write().work(read, now(), published)?;
        if pause == Pause::Full {
            self.commit()?;
        }
        Ok(pause)
    }

    /// Whether events have lately needed rows from the store.
    pub fn is_reading(&self) -> bool {
        self.last_read.is_some_and(|last| last.elapsed() < LATELY)
    }

    /// Takes these steps, over as many commits as they need. What is left of the last is not yet committed.
    pub fn finish(&mut self, steps: impl IntoIterator<Item = Step>) -> Result<()> {
        self.watched.task.write().feed(steps);
        while self.work()? == Pause::Full {}
        Ok(())
    }

    /// Calls `then` once all steps so far are in the tables.
    pub fn when_published(&mut self, then: Then) {
        self.waiting.push(then);
    }

    pub fn is_awaited(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn commit(&mut self) -> Result<()> {
        self.pipeline.wait_for_room()?;
        let mut task = self.watched.task.write();
        let Sealed { commit, counts } = task.seal(now());
        let report = Report::of(&task, counts);
        drop(task);
        let (watched, waiting, number) = (self.watched.clone(), std::mem::take(&mut self.waiting), commit.number);
        let then = move || {
            watched.report.lock().follow(report);
            watched.courier.lock().iter().for_each(|courier| courier.wake(number));
            waiting.into_iter().for_each(|then| then());
        };
        self.pipeline.submit(commit, Box::new(then));
        Ok(())
    }

    /// Commits what is left, lets go of the task, and sends notifications for as long as `patience`.
    pub fn close(mut self, patience: Duration) -> Result<Report> {
        self.commit()?;
        self.pipeline.wait(0)?;
        let courier = self.watched.courier.lock().take();
        let notifications = courier.map(|courier| courier.finish(patience)).unwrap_or_default();
        self.pipeline.close()?;
        Ok(Report { notifications, ..self.watched.report.lock().clone() })
    }
}
