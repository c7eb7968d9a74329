//! Several instances. Kafka's consumer groups hand out the source partitions and the tasks, and HBase holds the state.
//!
//! weir has no membership or election of its own. An assignment only says who should work: if two instances both think
//! that they should, the pointer's epoch fences one task, and the exchange drops what two readers send twice.

mod group;
mod migrate;
mod reader;
mod shard;
mod topics;
mod worker;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use parking_lot::RwLock;
use rdkafka::consumer::CommitMode;
use weir_ingest::kafka::decode::partition_name;
use weir_ingest::parse::Parser;
use weir_schemas::config::{Config, Kafka};
use weir_schemas::{Error, Result};
use weir_store::{Access, Store};

use self::group::{Group, Partitions};
pub use self::migrate::migrate;
use self::topics::Topics;
use self::worker::Workers;
use crate::exchange::Seat;
use crate::live::{self, Handle, Options, Report};
use crate::patient::Patient;
use crate::shards::{Division, Record, Stage};
use crate::snapshot::Snapshot;

const POLL: Duration = Duration::from_millis(100);
const SURVEY: Duration = Duration::from_millis(500);
const TELL_GROUP: Duration = Duration::from_secs(2);
const TRIM: Duration = Duration::from_secs(60);
const LEAVE: Duration = Duration::from_secs(2);

/// What all threads of an instance share.
struct Cluster {
    config: Arc<Config>,
    kafka: Kafka,
    record: Record,
    shards: u32,
    store: Arc<Patient>,
    topics: Arc<Topics>,
    parser: Arc<Parser>,
    handle: Arc<Handle>,
    /// The pointers of all tasks, a moment ago.
    snapshot: RwLock<Snapshot>,
}

impl Cluster {
    fn open(config: &Arc<Config>, store: Arc<Patient>, record: Record, handle: Arc<Handle>) -> Result<Self> {
        let no_source =
            || Error::usage("a cluster's store needs source.kafka in the configuration, for its internal topics");
        let (kafka, shards) = (config.source.kafka.clone().ok_or_else(no_source)?, record.division.0.unwrap_or(1));
        Ok(Self {
            config: config.clone(),
            topics: Arc::new(Topics::open(&kafka, shards)?),
            parser: Arc::new(Parser::new(config)?),
            snapshot: RwLock::new(Snapshot::read_as(&*store, record.division)?),
            kafka,
            record,
            shards,
            store,
            handle,
        })
    }

    fn seat(&self, stage: Stage, shard: u32) -> Seat {
        Seat { stage, shard, shards: self.shards, generation: self.record.generation }
    }

    /// Keeps the snapshot fresh, and deletes what this instance's tasks have read.
    fn survey(&self, dismissed: &AtomicBool) -> Result<()> {
        let (mut trimmed, mut warned) = (Instant::now(), false);
        while !dismissed.load(Ordering::Relaxed) {
            std::thread::sleep(SURVEY);
            let snapshot = Snapshot::read_as(&*self.store, self.record.division)?;
            for stage in [Stage::Ingest, Stage::Aggregate].into_iter().filter(|_| trimmed.elapsed() >= TRIM) {
                let tasks = (0..).zip(snapshot.stage(stage)).filter(|(_, (name, _))| self.handle.owns(name));
                let read = tasks.filter_map(|(shard, (_, pointer))| Some((shard, pointer.progress.input?)));
                if let Err(cause) = self.topics.trim(stage, read)
                    && !std::mem::replace(&mut warned, true)
                {
                    let topic = topics::name(&self.kafka, stage);
                    tracing::warn!(
                        "cannot delete what has been read from {topic}, which grows until weir can: {cause}"
                    );
                }
            }
            if trimmed.elapsed() >= TRIM {
                trimmed = Instant::now();
            }
            *self.snapshot.write() = snapshot;
        }
        Ok(())
    }
}

/// What a thread of an instance does.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Read(Partitions),
    Own(Stage, u32),
    Survey,
}

impl Job {
    fn run(&self, cluster: &Cluster, dismissed: &AtomicBool) -> Result<Report> {
        match self {
            Self::Read(partitions) => reader::run(cluster, partitions, dismissed).map(|()| Report::default()),
            Self::Own(stage, shard) => shard::run(cluster, cluster.seat(*stage, *shard), dismissed),
            Self::Survey => cluster.survey(dismissed).map(|()| Report::default()),
        }
    }
}

/// For `--until-caught-up`: first stage 1 has to take these offsets, then stage 2 all that stage 1 had sent by then.
struct Goal {
    ends: BTreeMap<(String, i32), u64>,
    sent: Option<Snapshot>,
}

impl Goal {
    fn is_reached(&mut self, snapshot: &Snapshot, stages: &[Stage]) -> bool {
        let is_taken = |((topic, partition), end): (&(String, i32), &u64)| {
            snapshot.taken(&partition_name(topic, *partition)) >= Some(*end)
        };
        if self.sent.is_none() && (!stages.contains(&Stage::Ingest) || self.ends.iter().all(is_taken)) {
            self.sent = Some(snapshot.clone());
        }
        self.sent.as_ref().is_some_and(|sent| !stages.contains(&Stage::Aggregate) || snapshot.batches_behind(sent) == 0)
    }
}

/// Runs one instance until `handle` stops it.
pub(crate) fn run(config: &Arc<Config>, kafka: &Kafka, options: &Options, handle: &Arc<Handle>) -> Result<Report> {
    let ends = weir_ingest::kafka::check(kafka)?;
    let store = Patient::new(weir_store::open(config, &options.data, Access::Own)?);
    let record = Division::of(config).require(&*store)?;
    handle.set_store(store.clone());
    let _watcher = live::watch_workflows(config, &store, handle)?;
    let cluster = Arc::new(Cluster::open(config, store, record, handle.clone())?);
    live::warn_of_outdated_rows(config, options, &cluster.snapshot.read());

    let stages = options.stage.map_or(vec![Stage::Ingest, Stage::Aggregate], |stage| vec![stage]);
    let mut source =
        stages.contains(&Stage::Ingest).then(|| Group::join(kafka, &kafka.group, &kafka.topics)).transpose()?;
    let groups = stages.iter().map(|stage| {
        let name = topics::name(kafka, *stage);
        Ok((*stage, Group::join(kafka, &name, std::slice::from_ref(&name))?))
    });
    let mut groups = groups.collect::<Result<Vec<_>>>()?;
    let mut workers = Workers::new(cluster.clone());
    let mut goal = options.until_caught_up.then_some(Goal { ends, sent: None });
    let mut told = Instant::now();
    let tell = |source: &Option<Group>, mode| {
        let snapshot = cluster.snapshot.read().clone();
        source
            .iter()
            .for_each(|group| group.tell(|topic, partition| snapshot.taken(&partition_name(topic, partition)), mode));
    };

    let mut work = || {
        while handle.stopping_for().is_none()
            && !goal.as_mut().is_some_and(|goal| goal.is_reached(&cluster.snapshot.read(), &stages))
        {
            let mut jobs = vec![Job::Survey];
            let partitions = source.as_mut().map(Group::poll).transpose()?.filter(|partitions| !partitions.is_empty());
            jobs.extend(partitions.cloned().map(Job::Read));
            for (stage, group) in &mut groups {
                jobs.extend(group.poll()?.iter().map(|(_, shard)| Job::Own(*stage, *shard as u32)));
            }
            workers.assign(&jobs)?;
            if told.elapsed() >= TELL_GROUP {
                tell(&source, CommitMode::Async);
                told = Instant::now();
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    };
    let worked: Result<()> = work();
    let report = workers.finish();
    tell(&source, CommitMode::Async);
    // Leaving hands the work on at once, rather than after the session's timeout. But closing a client can hang.
    let (left, leaving) = mpsc::channel::<()>();
    for group in source.into_iter().chain(groups.into_iter().map(|(_, group)| group)) {
        let left = left.clone();
        live::spawn("leave", move || drop((group, left)))?;
    }
    drop(left);
    let _ = leaving.recv_timeout(LEAVE);
    worked.and(report).map(|report| Report { counts: handle.counts(), ..report })
}

/// Lends `work` a stopped cluster's store as that of one process, for the commands that rewrite rows of any shard.
pub(crate) fn as_one_process<T>(
    config: &Arc<Config>,
    store: &Arc<dyn Store>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let Record { division, .. } = Division::of(config).require(&**store)?;
    migrate::divide(config, store, Division(None))?;
    let outcome = work();
    migrate::divide(config, store, division)?;
    outcome
}
