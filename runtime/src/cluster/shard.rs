//! One task of a cluster, on its own thread: claims it, and drives it from its partition of an internal topic.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message, Offset, TopicPartitionList};
use weir_ingest::kafka::{refused_settings, set_default};
use weir_schemas::config::Config;
use weir_schemas::{Error, ErrorKind, Millis, Result};

use super::Cluster;
use super::topics::{self, Quiet, refused};
use crate::exchange::Seat;
use crate::journal::Journal;
use crate::live::driver::{Driver, Fed, Input};
use crate::live::owner::{self, Owner};
use crate::live::{self, Report};
use crate::shards::{Record, Stage};
use crate::task::{Role, Step};

/// Tasks are many and each is small, so they gather more before they commit.
const LINGER: Duration = Duration::from_millis(400);
/// Compressed bytes for one turn.
const TURN: usize = 256 << 10;

/// Runs the task until `dismissed`. The assignment overrides a lease once. A task that is then taken away may belong to
/// another instance by now, and waits for its lease like a standby.
pub fn run(cluster: &Cluster, seat: Seat, dismissed: &AtomicBool) -> Result<Report> {
    let name = seat.task();
    let mut claimed = owner::open(&cluster.store, &name).and_then(|mut journal| journal.claim().map(|()| journal));
    loop {
        match claimed.and_then(|journal| own(cluster, seat, journal, dismissed)) {
            Err(error) if error.kind == ErrorKind::Held && dismissed.load(Ordering::Relaxed) => {
                return Ok(Report::default());
            }
            Err(error) if error.kind == ErrorKind::Held => tracing::debug!("{name}: {error}"),
            outcome => return outcome,
        }
        claimed = owner::claim(&cluster.store, &name, &mut |_| match dismissed.load(Ordering::Relaxed) {
            true => Err(Error::new(ErrorKind::Held, "dismissed")),
            false => Ok(()),
        });
    }
}

fn own(cluster: &Cluster, seat: Seat, journal: Journal, dismissed: &AtomicBool) -> Result<Report> {
    if Record::read(&*cluster.store)? != Some(cluster.record) {
        return Err(Error::failure("`weir migrate` has taken the store out of this cluster"));
    }
    let mut owner = recover(cluster, seat, journal)?;
    let is_over = |_| dismissed.load(Ordering::Relaxed);
    let mut feed = Feed::open(cluster, seat, &owner, &is_over)?;
    let (name, handle) = (seat.task(), &*cluster.handle);
    handle.add_task(&name, owner.watched.clone());
    let driven = Driver { config: &cluster.config, handle, owner: &mut owner, linger: LINGER }.run(&mut feed);
    let closed = driven.and_then(|()| owner.close(live::notification_patience(handle)));
    handle.remove_task(&name);
    closed
}

pub fn recover(cluster: &Cluster, seat: Seat, journal: Journal) -> Result<Owner> {
    let mut config = Config::clone(&cluster.config);
    // An instance may have every shard.
    config.memory.recent_events /= seat.shards as usize;
    config.memory.closed_windows /= seat.shards as usize;
    config.notify.retain(|_| seat.stage == Stage::Aggregate);
    let topics = cluster.topics.clone();
    Owner::recover(
        &Arc::new(config),
        Role::Shard(seat),
        journal,
        Arc::new(move |messages| topics.send(Stage::Aggregate, messages)),
    )
}

/// A task's partition of its topic.
pub struct Feed<'a> {
    consumer: Option<BaseConsumer<Quiet>>,
    seat: Seat,
    /// Says, from the next offset if that is known, whether to read no more.
    is_over: &'a dyn Fn(Option<u64>) -> bool,
    next: Option<u64>,
    steps: Vec<Step>,
    bytes: usize,
    failure: Option<Error>,
    was_at_end: bool,
    stopped: bool,
}

impl<'a> Feed<'a> {
    pub fn open(
        cluster: &Cluster,
        seat: Seat,
        owner: &Owner,
        is_over: &'a dyn Fn(Option<u64>) -> bool,
    ) -> Result<Self> {
        let (topic, next) = (topics::name(&cluster.kafka, seat.stage), owner.watched.task.read().progress().input);
        let mut config = topics::client(&cluster.kafka);
        config.set("group.id", &topic).set("enable.auto.commit", "false").set("auto.offset.reset", "error");
        config.set("enable.partition.eof", "true");
        for (key, value) in [
            ("queued.max.messages.kbytes", 512),
            ("max.partition.fetch.bytes", 512 << 10),
            ("fetch.queue.backoff.ms", 20),
        ] {
            set_default(&mut config, key, value);
        }
        let consumer: BaseConsumer<Quiet> = config.create_with_context(Quiet).map_err(refused_settings)?;
        let (mut list, start) =
            (TopicPartitionList::new(), next.map_or(Offset::Beginning, |next| Offset::Offset(next as i64)));
        list.add_partition_offset(&topic, seat.shard as i32, start)
            .and_then(|()| consumer.assign(&list))
            .map_err(refused)?;
        let consumer = Some(consumer);
        Ok(Self {
            consumer,
            seat,
            is_over,
            next,
            steps: Vec::new(),
            bytes: 0,
            failure: None,
            was_at_end: false,
            stopped: false,
        })
    }

    /// False if nothing came.
    fn poll(&mut self, timeout: Duration) -> bool {
        let Some(polled) = self.consumer.as_ref().and_then(|consumer| consumer.poll(timeout)) else { return false };
        match polled {
            Ok(message) => match topics::decode(&message) {
                Ok(batch) => {
                    (self.next, self.bytes) = (Some(batch.next), self.bytes + message.payload().map_or(0, <[u8]>::len));
                    self.steps.push(Step::Batch(Box::new(batch)));
                }
                Err(error) => self.failure = Some(error),
            },
            Err(KafkaError::PartitionEOF(_)) => self.was_at_end = true,
            Err(KafkaError::MessageConsumption(
                code @ (Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::TopicAuthorizationFailed),
            )) => {
                let error = Error::failure(format!("{} cannot read on in its internal topic", self.seat.task()));
                self.failure = Some(error.detail(code).hint("docs/operations.md says how to go on"));
            }
            Err(error @ KafkaError::MessageConsumptionFatal(_)) => self.failure = Some(refused(error)),
            Err(_) => {}
        }
        true
    }
}

impl Input for Feed<'_> {
    fn feed(&mut self, owner: &mut Owner, _: Millis) -> Result<Fed> {
        let is_over = self.stopped || (self.is_over)(self.next);
        while !is_over && self.failure.is_none() && self.bytes < TURN && self.poll(Duration::ZERO) {}
        self.failure.take().map_or(Ok(()), Err)?;
        let fed = if self.bytes < TURN { Fed::Nothing } else { Fed::Records };
        self.bytes = 0;
        owner.watched.task.write().feed(self.steps.drain(..));
        Ok(if is_over { Fed::Ended } else { fed })
    }

    fn wait(&mut self, _: Duration) {
        self.poll(LINGER / 2);
    }

    fn take_caught_up(&mut self) -> bool {
        std::mem::take(&mut self.was_at_end)
    }

    fn stop(&mut self) {
        self.stopped = true;
    }
}

impl Drop for Feed<'_> {
    fn drop(&mut self) {
        let consumer = self.consumer.take();
        // Closing a client can hang.
        let _ = live::spawn("close", move || drop(consumer));
    }
}
