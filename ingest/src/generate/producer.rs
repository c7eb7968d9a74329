//! Sends records to the configured source as Rengine's producers do: with gzip, and with no key.

use std::sync::OnceLock;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use weir_schemas::config::Kafka;
use weir_schemas::{Error, Result};
use weir_support::kafka::{client_config, refused_settings, set_default};

use crate::source::kafka;

/// After this a record counts as lost, which bounds every wait here.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);
const POLL_EVERY: u64 = 64;

/// Keeps the first record that was lost. Records are many, so none has a channel of its own.
#[derive(Default)]
struct FirstFailure(OnceLock<KafkaError>);

impl ClientContext for FirstFailure {}

impl ProducerContext for FirstFailure {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.0.get_or_init(|| error.clone());
        }
    }
}

/// Writes sample records to Kafka.
pub struct Producer {
    producer: BaseProducer<FirstFailure>,
    topic: String,
    sent: u64,
}

impl Producer {
    /// Connects for the source's first topic. Like any producer, it has the brokers make the topic if they do that.
    pub fn connect(settings: &Kafka) -> Result<Self> {
        let topic = settings.topics.first().ok_or_else(|| Error::usage("source.kafka.topics is empty"))?.clone();
        let mut config = client_config(&settings.brokers, &settings.properties);
        config.set("compression.type", "gzip").set("compression.level", "1").set("enable.idempotence", "true");
        // Else a burst goes to one partition, and the others, which end earlier, hold the watermark back.
        set_default(&mut config, "sticky.partitioning.linger.ms", 0);
        config.set("queue.buffering.max.kbytes", "32768");
        config.set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
        let producer = config.create_with_context(FirstFailure::default());
        let producer: BaseProducer<_> = producer.map_err(refused_settings)?;
        // Asking for the topic has the brokers make it, which takes a moment. The check below says what is wrong.
        for _ in 0..20 {
            let Ok(metadata) = producer.client().fetch_metadata(Some(&topic), Duration::from_secs(2)) else { break };
            if metadata.topics().iter().all(|topic| topic.error().is_none()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        kafka::check(&Kafka { topics: vec![topic.clone()], ..settings.clone() })?;
        Ok(Self { producer, topic, sent: 0 })
    }

    /// Queues a record, and waits while the queue is full. Fails if an earlier record was lost.
    pub fn send(&mut self, record: &[u8]) -> Result<()> {
        while let Err((error, _)) = self.producer.send(BaseRecord::<(), _>::to(&self.topic).payload(record)) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(self.lost(&error));
            }
            self.poll(Duration::from_millis(10))?;
        }
        self.sent += 1;
        if self.sent.is_multiple_of(POLL_EVERY) { self.poll(Duration::ZERO) } else { Ok(()) }
    }

    /// Returns once the brokers have every record.
    pub fn finish(self) -> Result<()> {
        self.producer.flush(2 * DELIVERY_TIMEOUT).map_err(|error| self.lost(&error))?;
        self.poll(Duration::ZERO)
    }

    fn poll(&self, timeout: Duration) -> Result<()> {
        self.producer.poll(timeout);
        match self.producer.context().0.get() {
            Some(error) => Err(self.lost(error)),
            None => Ok(()),
        }
    }

    fn lost(&self, error: &KafkaError) -> Error {
        Error::failure(format!("Kafka did not take all records for the topic {}", self.topic))
            .detail(error)
            .hint("check that the brokers are up, and that this user may write to the topic")
    }
}
