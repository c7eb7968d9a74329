//! Hands the body of an HTTP request to the first source topic, which is a cluster's only way in.

use std::io::{Cursor, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};
use weir_schemas::config::Kafka;
use weir_schemas::{Error, Result, json};
use weir_support::kafka::{Listener, client_config, create, set_default};

use super::ForwardError;
use crate::format::detect;
use crate::format::json::{Splitter, Text};
use crate::parse::{MAX_EVENT_BYTES, MAX_RECORD_BYTES};

const CHUNK: usize = 64 << 10;
const CONTACT_TIMEOUT: Duration = Duration::from_secs(5);
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(20);
/// The client reports its own timeout a little late.
const GRACE: Duration = Duration::from_secs(5);
/// Far enough under a broker's usual limit that no batch of ordinary events meets it.
const BATCH_BYTES: usize = 256 << 10;

/// A producer for the first source topic.
pub struct Forwarder {
    producer: ThreadedProducer<Listener>,
    brokers: String,
    topic: String,
    /// How many bodies it has sent. Each goes whole to the next partition, so that its events keep their order.
    turn: AtomicUsize,
}

impl Forwarder {
    /// Fails if Kafka's client refuses the settings. It does not wait for a broker.
    pub fn new(settings: &Kafka) -> Result<Self> {
        let topic = settings.topics.first().ok_or_else(|| Error::usage("source.kafka.topics is empty"))?;
        let mut config = client_config(&settings.brokers, &settings.properties);
        config.set("enable.idempotence", "true").set("acks", "all");
        config.set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
        // The callers bound what waits.
        config.set("queue.buffering.max.messages", "0");
        // The broker decides what is too large, and measures it compressed.
        set_default(&mut config, "message.max.bytes", 2 * MAX_RECORD_BYTES);
        set_default(&mut config, "compression.type", "lz4");
        set_default(&mut config, "batch.size", BATCH_BYTES);
        let (brokers, topic) = (settings.brokers.clone(), topic.clone());
        Ok(Self { producer: create(&config)?, brokers, topic, turn: AtomicUsize::new(fastrand::usize(..1 << 16)) })
    }

    /// Sends each record of the body as a message of its own, and gives their number once the brokers have them all.
    /// A body may hold `most_records`, of `most_bytes` together.
    pub fn send(
        &self,
        body: Vec<u8>,
        most_records: usize,
        most_bytes: usize,
    ) -> std::result::Result<usize, ForwardError> {
        let records = split(body, most_records, most_bytes)?;
        if records.is_empty() {
            return Ok(0);
        }
        let (partition, (outcome, outcomes)) = (self.next_partition()?, mpsc::channel());
        for record in &records {
            let message = BaseRecord::with_opaque_to(&self.topic, Box::new(outcome.clone()));
            let sent = self.producer.send::<(), [u8]>(message.partition(partition).payload(record));
            sent.map_err(|(error, _)| self.refused(&error))?;
        }
        let deadline = Instant::now() + DELIVERY_TIMEOUT + GRACE;
        for _ in &records {
            let delivery = outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let delivery = delivery.unwrap_or(Err(KafkaError::MessageProduction(Code::MessageTimedOut)));
            delivery.map_err(|error| self.refused(&error))?;
        }
        Ok(records.len())
    }

    /// Asking the brokers first lets most outages be answered with the certainty that nothing was sent.
    fn next_partition(&self) -> Result<i32> {
        let away = |cause: String| {
            Error::unavailable(format!(
                "Kafka at {} cannot take events for {}, so none was sent",
                self.brokers, self.topic
            ))
            .detail(cause)
            .hint("send them again once it is back")
        };
        let client = self.producer.client();
        let metadata = client.fetch_metadata(Some(&self.topic), CONTACT_TIMEOUT).map_err(|error| {
            away(client.context().take_failure().map_or_else(|| error.to_string(), |failure| failure.reason))
        })?;
        let topic = metadata.topics().first().ok_or_else(|| away("there is no such topic".into()))?;
        let led: Vec<_> = topic.partitions().iter().filter(|partition| partition.leader() >= 0).collect();
        if led.is_empty() {
            return Err(away(
                topic.error().map_or("no partition has a leader".into(), |it| Code::from(it).to_string()),
            ));
        }
        Ok(led[self.turn.fetch_add(1, Ordering::Relaxed) % led.len()].id())
    }

    fn refused(&self, error: &KafkaError) -> ForwardError {
        if error.rdkafka_error_code() == Some(Code::MessageSizeTooLarge) {
            let message = format!("a record is larger than the topic {} allows; the others may be in it", self.topic);
            return ForwardError::TooLarge(Error::usage(message).hint("raise the topic's max.message.bytes"));
        }
        let message = format!("Kafka at {} did not confirm the events, which may or may not be in it", self.brokers);
        Error::unavailable(message).detail(error).hint("send them again: an event that has an id is stored once").into()
    }
}

/// Cuts a body as a file is cut. A broken record is passed on too, and becomes a reject when the topic is read.
fn split(body: Vec<u8>, most_records: usize, most_bytes: usize) -> std::result::Result<Vec<Vec<u8>>, ForwardError> {
    let unreadable = |cause: &std::io::Error| Error::usage("the body cannot be read").detail(cause);
    let too_large = |message: String| ForwardError::TooLarge(Error::usage(message).hint("send less at a time"));
    let mut text = Vec::new();
    let decoded = detect::decode(Box::new(Cursor::new(body))).map_err(|cause| unreadable(&cause))?;
    decoded.text.take(most_bytes as u64 + 1).read_to_end(&mut text).map_err(|cause| unreadable(&cause))?;
    if text.len() > most_bytes {
        return Err(too_large(format!("the body holds over {} MiB", most_bytes >> 20)));
    }
    // One object may be larger than an event, if `each` finds the events inside it.
    let whole = text.trim_ascii();
    if whole.starts_with(b"{") && whole.len() <= MAX_RECORD_BYTES && str::from_utf8(whole).is_ok_and(json::is_valid) {
        return Ok(vec![whole.into()]);
    }
    let (mut splitter, mut records) = (Splitter::new(Text::new(&text[..], CHUNK), false), Vec::new());
    while let Some(piece) = splitter.next() {
        if piece.bytes.len() > MAX_EVENT_BYTES {
            return Err(too_large(format!("record {} of the body is over 1 MiB", records.len() + 1)));
        }
        if records.len() == most_records {
            return Err(too_large(format!("the body holds over {most_records} records")));
        }
        records.push(piece.json().into_owned());
    }
    Ok(records)
}
