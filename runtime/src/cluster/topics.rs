//! The two internal topics: making them, writing to them, and deleting what has been read.
//!
//! They keep records for ever, so that no outage outlasts their retention. weir deletes what a checkpoint has passed.

use std::sync::mpsc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, TopicPartitionList};
use weir_ingest::kafka::{client_config, refused_settings, set_default};
use weir_schemas::config::Kafka;
use weir_schemas::{Error, Millis, Result, codec};

use crate::exchange::Batch;
use crate::journal::Message;
use crate::shards::Stage;

const CALL: Duration = Duration::from_secs(10);
/// A batch is a few megabytes before compression, and then one more record.
const LARGEST_BATCH: &str = "16777216";

/// The topic that a stage's tasks read, and the group that hands them out.
pub fn name(kafka: &Kafka, stage: Stage) -> String {
    format!("{}-{}", kafka.group, stage.name())
}

pub fn client(kafka: &Kafka) -> ClientConfig {
    client_config(&kafka.brokers, &kafka.properties)
}

pub fn refused(cause: KafkaError) -> Error {
    Error::failure("Kafka's client cannot go on").detail(cause)
}

/// Outages are reported by the source's reader; librdkafka would repeat them for each client.
pub struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
    }
}

impl rdkafka::consumer::ConsumerContext for Quiet {}

impl ProducerContext for Quiet {
    type DeliveryOpaque = Box<mpsc::Sender<Option<KafkaError>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, outcome: Self::DeliveryOpaque) {
        let _ = outcome.send(result.as_ref().err().map(|(error, _)| error.clone()));
    }
}

pub struct Topics {
    kafka: Kafka,
    admin: AdminClient<Quiet>,
    producer: ThreadedProducer<Quiet>,
    /// Only to wait for the admin client's answers.
    executor: Mutex<tokio::runtime::Runtime>,
}

impl Topics {
    /// Makes the topics that are missing, and checks the others.
    pub fn open(kafka: &Kafka, shards: u32) -> Result<Self> {
        let mut producer = client(kafka);
        // Idempotence keeps each partition in order through retries, and those never end.
        producer.set("enable.idempotence", "true").set("acks", "all").set("message.timeout.ms", "0");
        producer.set("message.max.bytes", LARGEST_BATCH).set("compression.type", "none");
        set_default(&mut producer, "queue.buffering.max.kbytes", 64 << 10);
        let executor = tokio::runtime::Builder::new_current_thread().build();
        let topics = Self {
            kafka: kafka.clone(),
            admin: client(kafka).create_with_context(Quiet).map_err(refused_settings)?,
            producer: producer.create_with_context(Quiet).map_err(refused_settings)?,
            executor: Mutex::new(executor.map_err(|cause| Error::failure("cannot start an executor").detail(cause))?),
        };
        [Stage::Ingest, Stage::Aggregate]
            .into_iter()
            .try_for_each(|stage| topics.ensure(&name(kafka, stage), shards))?;
        Ok(topics)
    }

    fn ensure(&self, topic: &str, shards: u32) -> Result<()> {
        // Asked for all topics, a broker makes none of its own accord.
        let partitions = || {
            let metadata = self.admin.inner().fetch_metadata(None, CALL).ok()?;
            Some(metadata.topics().iter().find(|found| found.name() == topic)?.partitions().len() as u32)
        };
        let found = match partitions() {
            Some(found) => found,
            None if self.create(topic, shards)? => shards,
            None => partitions().unwrap_or(shards),
        };
        if found == shards {
            return Ok(());
        }
        Err(Error::usage(format!("the internal topic {topic} has {found} partitions, and cluster.shards is {shards}"))
            .hint("if it is left from another cluster that has stopped for good, delete it; else name another source.kafka.group"))
    }

    /// False if another instance was quicker.
    fn create(&self, topic: &str, shards: u32) -> Result<bool> {
        let settings = [
            ("retention.ms", "-1"),
            ("retention.bytes", "-1"),
            ("cleanup.policy", "delete"),
            ("max.message.bytes", LARGEST_BATCH),
            ("segment.bytes", "134217728"),
        ];
        let new = NewTopic::new(topic, shards as i32, TopicReplication::Fixed(-1));
        let new = settings.iter().fold(new, |new, (key, value)| new.set(key, value));
        let options = AdminOptions::new().request_timeout(Some(CALL)).operation_timeout(Some(CALL));
        let cause =
            match self.executor.lock().block_on(self.admin.create_topics([&new], &options)).map(|mut all| all.pop()) {
                Ok(Some(Err((_, Code::TopicAlreadyExists)))) => return Ok(false),
                Ok(Some(Err((_, code)))) => code.to_string(),
                Ok(_) => return Ok(true),
                Err(error) => error.to_string(),
            };
        let settings: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={value}")).collect();
        Err(Error::failure(format!("cannot make the internal topic {topic} at {}", self.kafka.brokers))
            .detail(cause)
            .hint(format!("create it with {shards} partitions and {}, or grant Create on it", settings.join(", "))))
    }

    /// Returns when the brokers have every message, however long that takes.
    pub fn send(&self, stage: Stage, messages: &[Message]) -> Result<()> {
        let (topic, (outcome, outcomes)) = (name(&self.kafka, stage), mpsc::channel());
        let failed = |cause: KafkaError| {
            Error::failure(format!("cannot write to the internal topic {topic}")).detail(cause).hint(
                "nothing is lost; check that the topic exists, that weir may write to it, and its max.message.bytes",
            )
        };
        for message in messages {
            let stamp = message.stamp.to_be_bytes();
            let mut record = BaseRecord::with_opaque_to(&topic, Box::new(outcome.clone()));
            record = record.partition(message.shard as i32).key(&stamp[..]).payload(&message.bytes[..]);
            while let Err((error, returned)) = self.producer.send::<[u8], [u8]>(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    return Err(failed(error));
                }
                std::thread::sleep(Duration::from_millis(10));
                record = returned;
            }
        }
        drop(outcome);
        outcomes.into_iter().flatten().next().map_or(Ok(()), |cause| Err(failed(cause)))
    }

    /// Deletes the records of each shard before an offset.
    pub fn trim(&self, stage: Stage, before: impl Iterator<Item = (u32, u64)>) -> std::result::Result<(), KafkaError> {
        let (topic, mut list) = (name(&self.kafka, stage), TopicPartitionList::new());
        for (shard, offset) in before {
            list.add_partition_offset(&topic, shard as i32, Offset::Offset(offset as i64))?;
        }
        if list.count() == 0 {
            return Ok(());
        }
        let options = AdminOptions::new().request_timeout(Some(CALL));
        let trimmed = self.executor.lock().block_on(self.admin.delete_records(&list, &options))?;
        trimmed.elements().iter().try_for_each(|partition| partition.error())
    }

    /// The offsets of a shard's records.
    pub fn offsets(&self, stage: Stage, shard: u32) -> Result<std::ops::Range<u64>> {
        let marks = self.producer.client().fetch_watermarks(&name(&self.kafka, stage), shard as i32, CALL);
        marks.map(|(first, end)| first as u64..end as u64).map_err(refused)
    }
}

pub fn decode(message: &BorrowedMessage<'_>) -> Result<Batch> {
    let stamp = message.key().and_then(|key| key.try_into().ok()).map(Millis::from_be_bytes);
    let stamp = stamp.ok_or_else(|| codec::damaged(format!("{} has a record that is not weir's", message.topic())))?;
    Batch::decode(message.payload().unwrap_or_default(), stamp, message.offset() as u64 + 1)
}
