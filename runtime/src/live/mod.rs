//! `weir run`: the threads, clocks and sockets around a task.

pub(crate) mod driver;
mod handle;
pub(crate) mod merge;
pub(crate) mod owner;
pub(crate) mod pipeline;
mod report;
mod sources;
mod switch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use weir_ingest::parse::Parser;
use weir_schemas::config::Config;
use weir_schemas::{Error, ErrorKind, Result};
use weir_store::Access;

use self::driver::Driver;
pub use self::handle::{Handle, Receipt, Refusal, Submission};
use self::owner::{HOLDER_CHECK, MayWait, Owner};
pub use self::report::Report;
use self::sources::Sources;
use crate::cluster;
use crate::journal::Journal;
use crate::patient::Patient;
use crate::registry::{self, Registry, Watcher};
use crate::shards::{Division, Stage};
use crate::snapshot::Snapshot;
use crate::task::{MAIN, Role, recipe};

/// With the input at its end, changes gather this long before they are committed.
const LINGER: Duration = Duration::from_millis(100);
const NOTIFICATION_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The folder of the embedded store.
    pub data: PathBuf,
    /// What a suggested command needs to reach the same store, each flag after a space.
    pub flags: String,
    /// With none, the configured source is read.
    pub files: Vec<PathBuf>,
    pub keep_open: bool,
    pub until_caught_up: bool,
    /// Whether events may be submitted through the [`Handle`].
    pub listening: bool,
    /// In a cluster: the one stage that this instance does.
    pub stage: Option<Stage>,
}

/// Runs the pipeline until its input ends or `handle` stops it.
pub fn run(config: &Arc<Config>, options: &Options, handle: &Arc<Handle>) -> Result<Report> {
    let kafka = config.source.kafka.as_ref().filter(|_| options.files.is_empty());
    if options.files.is_empty() && kafka.is_none() && !options.listening {
        return Err(Error::usage("there is nothing to read")
            .hint("name files (`-` is standard input), set source.kafka in weir.yaml, or pass --listen"));
    }
    let run = Run { config, options, handle, parser: Arc::new(Parser::new(config)?), stands_by: kafka.is_some() };
    // Mistakes in files come first, before any server is asked.
    registry::read_files(&config.workflows, config)?;
    match (kafka, config.cluster) {
        (Some(kafka), Some(_)) => return cluster::run(config, kafka, options, handle),
        (None, Some(_)) => {
            return Err(Error::usage("a cluster reads only Kafka")
                .hint("send the events to its topic, or take `cluster` out of the configuration"));
        }
        (_, None) if options.stage.is_some() => {
            return Err(
                Error::usage("--role divides the work of a cluster").hint("set `cluster: {shards: 16}` in weir.yaml")
            );
        }
        (_, None) => kafka.map(weir_ingest::kafka::check).transpose()?,
    };

    let mut store = None;
    let mut report = Report::default();
    while let Some(journal) = run.claim(&mut store)? {
        match run.own(journal) {
            Err(error) if error.kind == ErrorKind::Held && run.stands_by => tracing::warn!("{error}"),
            outcome => {
                report = outcome?;
                break;
            }
        }
    }
    Ok(Report { counts: handle.counts(), ..report })
}

struct Run<'a> {
    config: &'a Arc<Config>,
    options: &'a Options,
    handle: &'a Arc<Handle>,
    parser: Arc<Parser>,
    /// Whether it waits for a store that another process holds.
    stands_by: bool,
}

impl Run<'_> {
    /// `None` if it was stopped while it waited.
    fn claim(&self, opened: &mut Option<Arc<Patient>>) -> Result<Option<Journal>> {
        let mut announced = false;
        let mut may_wait = |holder: Option<Error>| {
            match holder {
                _ if self.handle.stopping_for().is_some() => return Err(Error::new(ErrorKind::Held, "stopped")),
                Some(error) if !self.stands_by => return Err(error),
                Some(error) if !std::mem::replace(&mut announced, true) => {
                    self.handle.set_standing_by(true);
                    tracing::info!("{}; waiting as a standby", error.message);
                }
                _ => {}
            }
            Ok(())
        };
        match self.open(opened, &mut may_wait).and_then(|store| owner::claim(&store, MAIN, &mut may_wait)) {
            Err(error) if error.kind == ErrorKind::Held && self.handle.stopping_for().is_some() => Ok(None),
            claimed => claimed.map(Some),
        }
    }

    fn open(&self, opened: &mut Option<Arc<Patient>>, may_wait: MayWait<'_>) -> Result<Arc<Patient>> {
        loop {
            if let Some(store) = opened {
                return Ok(store.clone());
            }
            match weir_store::open(self.config, &self.options.data, Access::Own) {
                Err(error) if error.kind == ErrorKind::Held => {
                    may_wait(Some(error))?;
                    std::thread::sleep(HOLDER_CHECK);
                }
                store => self.handle.set_store(opened.insert(Patient::new(store?)).clone()),
            }
        }
    }

    fn own(&self, journal: Journal) -> Result<Report> {
        let store = journal.store().clone();
        self.handle.set_standing_by(false);
        let mut owner = Owner::recover(self.config, Role::Whole, journal, Arc::new(|_| Ok(())))?;
        Division(None).require(&*store)?;
        let _watcher = watch_workflows(self.config, &store, self.handle)?;
        let mut sources = Sources::start(self.config, self.options, &self.parser, self.handle, &owner)?;
        let watched = owner.watched.clone();
        self.handle.add_task(MAIN, watched.clone());
        warn_of_outdated_rows(self.config, self.options, &Snapshot::read_as(&*store, Division(None))?);
        let driven =
            Driver { config: self.config, handle: self.handle, owner: &mut owner, linger: LINGER }.run(&mut sources);
        let closed = driven.and_then(|()| owner.close(notification_patience(self.handle)));
        sources.tell_group(&watched);
        self.handle.remove_task(MAIN);
        sources.failure.take().map_or(closed, Err)
    }
}

/// Publishes the workflow files that changed, and from then on keeps `handle` up to date with the files and the store.
pub(crate) fn watch_workflows(config: &Arc<Config>, store: &Arc<Patient>, handle: &Arc<Handle>) -> Result<Watcher> {
    let files = registry::read_files(&config.workflows, config)?;
    let registry = Registry::new(store.plain().clone(), config.clone());
    handle.set_workflows(store.retry(|_| {
        registry.publish_changed(&files)?;
        registry.load()
    })?);
    let told = handle.clone();
    let watcher = Watcher::start(registry, &config.workflows, Box::new(move |workflows| told.set_workflows(workflows)));
    handle.set_nudge(watcher.nudge());
    Ok(watcher)
}

/// Resolves the episodes of workflows that have stopped. False if that is left to a run: one is live, or it is a cluster.
pub fn resolve_stopped(config: &Arc<Config>, data: &std::path::Path) -> Result<bool> {
    if config.cluster.is_some() {
        return Ok(false);
    }
    match weir_store::open(config, data, Access::Own).and_then(|store| Owner::briefly(config, &store, |_| Ok(()))) {
        Err(error) if error.kind == ErrorKind::Held => Ok(false),
        resolved => resolved.map(|_| true),
    }
}

pub(crate) fn warn_of_outdated_rows(config: &Config, options: &Options, snapshot: &Snapshot) {
    let frontiers = snapshot.windows();
    let is_outdated =
        |aggregation: &&_| snapshot.events().is_some() && !recipe::is_current(config, aggregation, &frontiers);
    let names: Vec<&str> = config.aggregations.iter().filter(is_outdated).map(|each| each.name.as_str()).collect();
    if !names.is_empty() {
        tracing::warn!(
            "the settings of the aggregation {} are newer than some stored events, so older rows may differ from ODS; \
             to recompute them, run `weir backtrack --apply{}` once this run has ended",
            names.join(", "),
            options.flags
        );
    }
}

/// How long an ending run goes on sending notifications. What is left is sent by the next.
pub(crate) fn notification_patience(handle: &Handle) -> Duration {
    if handle.stopping_for().is_some() { Duration::from_secs(1) } else { NOTIFICATION_PATIENCE }
}

pub(crate) fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Error::failure("cannot start a thread").detail(cause))
}

/// Turns a panic into an error, so that no other thread waits for this one for ever.
pub(crate) fn or_bug<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::failure("weir hit a bug").hint("nothing is lost: the next run goes on from the last commit"))
    })
}
