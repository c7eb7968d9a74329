//! The reader's thread: takes each partition's messages from its own queue, for as long as its lane has room.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_schemas::{Error, Result, zone};

use super::client::{self, Client, Listener};
use super::survey::{Key, Offsets, Survey, list};
use super::{Control, decode, offsets};
use crate::inbox::{Delivery, Inbox, Lane, Origin};
use crate::parse::Parser;
use crate::record::Record;

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;
const ROOM_CHECK: Duration = Duration::from_millis(5);
/// A message that arrives wakes the thread at once; this is for all else.
const NAP: Duration = Duration::from_millis(100);

struct Partition {
    key: Key,
    queue: PartitionQueue<Listener>,
    lane: Lane,
    /// The offset after the last record that was sent.
    next: u64,
    /// With `until_caught_up`, the end as it was at the start.
    last: Option<u64>,
    is_reachable: bool,
    is_finished: bool,
}

/// What a turn at the partitions came to; the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Nothing,
    NoRoom,
    Read,
}

pub struct Poller {
    consumer: Arc<Client>,
    partitions: BTreeMap<Key, Partition>,
    parser: Arc<Parser>,
    inbox: Inbox,
    control: Arc<Control>,
    until_caught_up: bool,
    /// When a connection last failed. What a survey found before that proves nothing.
    failed_at: Instant,
    /// The last error that was logged, so that one that repeats is logged once.
    logged: Option<Code>,
}

impl Poller {
    pub fn new(
        consumer: Arc<Client>,
        parser: Arc<Parser>,
        inbox: Inbox,
        control: Arc<Control>,
        until_caught_up: bool,
    ) -> Self {
        let (partitions, failed_at) = (BTreeMap::new(), Instant::now());
        Self { consumer, partitions, parser, inbox, control, until_caught_up, failed_at, logged: None }
    }

    /// Opens a lane for each of these partitions, and starts to fetch them.
    pub fn assign(&mut self, starts: &Offsets, ends: &Offsets) -> Result<()> {
        let refused = |cause: String| Error::failure("cannot assign Kafka partitions").detail(cause);
        let lanes: Vec<_> = starts.iter().map(|_| self.inbox.open_lane()).collect();
        for ((key, &next), lane) in starts.iter().zip(lanes) {
            let (topic, partition) = key.clone();
            let name = decode::partition_name(&topic, partition);
            // Split before it is assigned, so that no message goes to the common queue.
            let mut queue =
                self.consumer.split_partition_queue(&topic, partition).ok_or_else(|| refused(name.clone()))?;
            let control = self.control.clone();
            queue.set_nonempty_callback(move || control.wake());
            let end = ends.get(key).copied().unwrap_or(next);
            lane.report_end(end);
            lane.send(Delivery::Begin {
                name,
                origin: Origin::Kafka { topic, partition },
                start: decode::position(next),
            });
            let last = self.until_caught_up.then_some(end);
            let partition =
                Partition { key: key.clone(), queue, lane, next, last, is_reachable: true, is_finished: false };
            self.partitions.insert(key.clone(), partition);
        }
        let assigned = list(starts.iter().map(|(key, start)| (key, Offset::Offset(*start as i64))));
        assigned.and_then(|list| self.consumer.incremental_assign(&list)).map_err(|error| refused(error.to_string()))
    }

    pub fn run(mut self, surveys: &Receiver<Survey>) -> Result<()> {
        while !self.control.is_stopped() && !self.inbox.is_closed() {
            self.serve_common_queue()?;
            for survey in surveys.try_iter() {
                self.learn(&survey)?;
            }
            let mut turn = Turn::Nothing;
            let batch_bytes = BATCH_BYTES.min((8 << 20) / self.partitions.len().max(1));
            for partition in self.partitions.values_mut().filter(|partition| !partition.is_finished) {
                turn = turn.max(partition.take_turn(&self.consumer, &self.parser, batch_bytes, &mut self.logged)?);
            }
            match turn {
                Turn::Read => {}
                Turn::NoRoom => self.inbox.wait_for_room(ROOM_CHECK),
                Turn::Nothing => self.control.nap(NAP),
            }
        }
        Ok(())
    }

    /// Takes the errors that belong to no partition.
    fn serve_common_queue(&mut self) -> Result<()> {
        while let Some(polled) = self.consumer.poll(Duration::ZERO) {
            match polled {
                Err(KafkaError::MessageConsumption(Code::AllBrokersDown | Code::BrokerTransportFailure)) => {
                    self.failed_at = Instant::now();
                    self.partitions.values_mut().for_each(Partition::lose);
                }
                Err(error @ KafkaError::MessageConsumptionFatal(_)) => return Err(fatal(&self.consumer, &error)),
                Err(_) => {}
                Ok(_) => return Err(Error::failure("a Kafka message came outside its partition's queue")),
            }
        }
        Ok(())
    }

    fn learn(&mut self, survey: &Survey) -> Result<()> {
        for (key, partition) in &mut self.partitions {
            match survey.ends.get(key) {
                Some(end) if survey.started > self.failed_at => partition.reach(*end),
                Some(_) => {}
                None => partition.lose(),
            }
        }
        let is_new = |key: &&Key| !self.until_caught_up && !self.partitions.contains_key(*key);
        let starts: Offsets = survey.ends.keys().filter(is_new).map(|key| (key.clone(), 0)).collect();
        for (topic, partition) in starts.keys() {
            tracing::info!("reading the new partition {}", decode::partition_name(topic, *partition));
        }
        if starts.is_empty() { Ok(()) } else { self.assign(&starts, &survey.ends) }
    }
}

fn fatal(consumer: &Client, error: &KafkaError) -> Error {
    Error::failure("reading from Kafka failed")
        .detail(client::last_reason(consumer).unwrap_or_else(|| error.to_string()))
}

impl Partition {
    fn lose(&mut self) {
        if std::mem::replace(&mut self.is_reachable, false) && !self.is_finished {
            self.lane.send(Delivery::Unreachable);
        }
    }

    fn reach(&mut self, end: u64) {
        self.lane.report_end(end);
        // librdkafka reports each end once, so after an outage in which nothing was written it says nothing.
        if !std::mem::replace(&mut self.is_reachable, true) && !self.is_finished && self.next >= end {
            self.lane.send(Delivery::CaughtUp);
        }
    }

    fn is_at_last(&self) -> bool {
        self.last.is_some_and(|last| self.next >= last)
    }

    /// Sends one batch, if there is room for it and anything to send.
    fn take_turn(
        &mut self,
        consumer: &Client,
        parser: &Parser,
        batch_bytes: usize,
        logged: &mut Option<Code>,
    ) -> Result<Turn> {
        if !self.lane.has_room() {
            return Ok(Turn::NoRoom);
        }
        let (mut records, mut bytes, mut stop, now) = (Vec::<Record>::new(), 0, None, zone::now());
        while records.len() < BATCH_RECORDS && bytes < batch_bytes && stop.is_none() && !self.is_at_last() {
            match self.queue.poll(Duration::ZERO) {
                Some(Ok(message)) => {
                    let record = decode::record(&message, parser, now);
                    (self.next, bytes) = (record.next.offset, bytes + record.bytes());
                    records.push(record);
                }
                Some(Err(error)) => stop = Some(error),
                None => break,
            }
        }
        let is_at_end = matches!(stop, Some(KafkaError::PartitionEOF(_)));
        if is_at_end && let Some(position) = self.position(consumer).filter(|position| *position > self.next) {
            self.next = position;
            records.push(decode::gap(position, now));
        }
        let turn = if records.is_empty() && stop.is_none() { Turn::Nothing } else { Turn::Read };
        if !records.is_empty() {
            self.lane.send(Delivery::Records(records));
        }
        if self.is_at_last() || is_at_end && self.last.is_some() {
            self.finish(consumer);
        } else if is_at_end && self.is_reachable {
            self.lane.send(Delivery::CaughtUp);
        } else if let Some(error) = stop.filter(|_| !is_at_end) {
            self.judge(consumer, &error, logged)?;
        }
        Ok(turn)
    }

    /// Unlike the last message's offset, this has passed transaction markers.
    fn position(&self, consumer: &Client) -> Option<u64> {
        match consumer.position().ok()?.find_partition(&self.key.0, self.key.1)?.offset() {
            Offset::Offset(offset) => Some(offset as u64),
            _ => None,
        }
    }

    fn finish(&mut self, consumer: &Client) {
        self.is_finished = true;
        self.lane.send(Delivery::Finished);
        // If this fails, fetching stops a little later, when the partition's queue is full.
        let _ = list([(&self.key, Offset::Invalid)]).and_then(|list| consumer.pause(&list));
    }

    /// Fails on what would lose records or never mend. librdkafka retries the rest.
    fn judge(&mut self, consumer: &Client, error: &KafkaError, logged: &mut Option<Code>) -> Result<()> {
        let name = decode::partition_name(&self.key.0, self.key.1);
        match error {
            KafkaError::MessageConsumption(Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) => {
                Err(offsets::lost(
                    &self.key,
                    self.next,
                    "records were deleted before they were read, or the topic was made anew",
                ))
            }
            KafkaError::MessageConsumptionFatal(_)
            | KafkaError::MessageConsumption(Code::BadCompression | Code::BadMessage | Code::NotImplemented) => {
                Err(fatal(consumer, error)
                    .hint(format!("look at {name} from offset {} with another consumer", self.next)))
            }
            _ => {
                if std::mem::replace(logged, error.rdkafka_error_code()) != error.rdkafka_error_code() {
                    tracing::warn!("cannot read {name} for now, and will keep trying: {error}");
                }
                self.lose();
                Ok(())
            }
        }
    }
}
