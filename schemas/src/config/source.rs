//! `source`: the brokers that a run reads.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Kafka, Mqtt, Pulsar, RabbitMq};

/// Where events come from when no file is given.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// Reads Kafka topics; `{}` gives the defaults.
    pub kafka: Option<Kafka>,
    /// Reads Pulsar topics; `{}` gives the defaults.
    pub pulsar: Option<Pulsar>,
    /// Reads MQTT topics.
    pub mqtt: Option<Mqtt>,
    /// Reads RabbitMQ queues; `{}` gives the defaults.
    pub rabbitmq: Option<RabbitMq>,
}

impl Source {
    /// Whether it names no broker.
    pub fn is_empty(&self) -> bool {
        self.kafka.is_none() && self.beside_kafka().is_empty()
    }

    /// The keys of the other brokers that it names.
    pub(super) fn beside_kafka(&self) -> Vec<&'static str> {
        let all =
            [("pulsar", self.pulsar.is_some()), ("mqtt", self.mqtt.is_some()), ("rabbitmq", self.rabbitmq.is_some())];
        all.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect()
    }

    /// The files that the `tls` settings name.
    pub(super) fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let settings = [
            self.pulsar.as_mut().and_then(|pulsar| pulsar.tls.as_mut()),
            self.mqtt.as_mut().and_then(|mqtt| mqtt.tls.as_mut()),
            self.rabbitmq.as_mut().and_then(|rabbitmq| rabbitmq.tls.as_mut()),
        ];
        settings.into_iter().flatten().flat_map(|tls| [&mut tls.ca, &mut tls.cert, &mut tls.key]).flatten()
    }
}
