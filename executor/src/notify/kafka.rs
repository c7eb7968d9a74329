//! Writing alerts to a Kafka topic. One counts as sent once all in-sync replicas have it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc;
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use weir_schemas::{Error, Result};

use super::{Failure, Outcome, TIMEOUT, encode};
use crate::alert::Alert;

pub(super) struct Topic {
    name: String,
    settings: ClientConfig,
    /// Dropped after a failure, so that nothing left in it can overtake what is sent again.
    producer: Option<BaseProducer<Reporter>>,
}

/// Passes each record's outcome to the call that sent it.
struct Reporter;

impl ClientContext for Reporter {}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<mpsc::Sender<Outcome>>;

    fn delivery(&self, result: &DeliveryResult<'_>, report: Self::DeliveryOpaque) {
        // The call may have given up waiting.
        let _ = report.send(result.as_ref().map(|_| ()).map_err(|(error, _)| sorted(error)));
    }
}

fn sorted(error: &KafkaError) -> Failure {
    match error.rdkafka_error_code() {
        Some(code @ (Code::MessageSizeTooLarge | Code::InvalidRecord | Code::InvalidMessageSize)) => {
            Failure::Reject(code.to_string())
        }
        Some(Code::MessageTimedOut) => unanswered(),
        _ => Failure::Retry(cause(error)),
    }
}

fn unanswered() -> Failure {
    Failure::Retry(format!("no broker took it in {} s; check the brokers, the login and the topic", TIMEOUT.as_secs()))
}

fn cause(error: &KafkaError) -> String {
    match error {
        // Its own words end with the value, which may be a password.
        KafkaError::ClientConfig(_, _, property, _) => {
            format!("librdkafka refuses the property {property} or its value")
        }
        other => other.to_string(),
    }
}

impl Topic {
    pub fn new(sink: &str, name: &str, brokers: &str, properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = ClientConfig::new();
        // Java's partitioner, so that other producers put a key in the same partition.
        settings.set("client.id", "weir").set("partitioner", "murmur2_random");
        settings.set("enable.idempotence", "true");
        settings.extend(properties.clone());
        for alias in ["request.required.acks", "delivery.timeout.ms", "max.in.flight.requests.per.connection"] {
            settings.remove(alias);
        }
        settings.set("bootstrap.servers", brokers).set("acks", "all").set("max.in.flight", "1");
        settings.set("message.timeout.ms", TIMEOUT.as_millis().to_string());
        let producer = settings.create_with_context(Reporter).map_err(|error| {
            Error::usage(format!("{sink} cannot be set up")).detail(cause(&error)).hint("check its `properties`")
        })?;
        Ok(Self { name: name.into(), settings, producer: Some(producer) })
    }

    pub fn send(&mut self, alerts: &[Alert]) -> Vec<Outcome> {
        let producer = match self.producer.take().map_or_else(|| self.settings.create_with_context(Reporter), Ok) {
            Ok(producer) => producer,
            Err(error) => return vec![Err(Failure::Retry(cause(&error)))],
        };
        let produce = |alert: &Alert| {
            let ((report, outcome), event) = (mpsc::channel(), encode::event(alert).to_string());
            let record = BaseRecord::with_opaque_to(&self.name, Box::new(report)).key(&alert.id).payload(&event);
            producer.send(record).map(|()| outcome).map_err(|(error, _)| sorted(&error))
        };
        // librdkafka's own retries can swap records, so an episode's end waits until its firing is acknowledged.
        let mut episodes = BTreeSet::new();
        let reports: Vec<_> = alerts.iter().take_while(|alert| episodes.insert(&alert.id)).map(produce).collect();
        // A record with no report by then counts as unanswered.
        let _ = producer.flush(TIMEOUT + Duration::from_secs(2));
        let outcomes: Vec<Outcome> =
            reports.into_iter().map(|report| report?.try_recv().unwrap_or_else(|_| Err(unanswered()))).collect();
        if !outcomes.iter().any(|outcome| matches!(outcome, Err(Failure::Retry(_)))) {
            self.producer = Some(producer);
        }
        outcomes
    }
}
