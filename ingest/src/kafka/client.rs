//! Kafka clients, and errors that say which address failed and what to do.

use std::collections::BTreeMap;
use std::time::Duration;

// Linked in place of zlib. librdkafka inflates each gzip batch twice, and this does that in less time.
use libz_rs_sys as _;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};
use weir_schemas::{Error, Result};

pub type Client = BaseConsumer<Listener>;

/// The settings of any of weir's Kafka clients. `properties` come last, so they win.
pub fn client_config(brokers: &str, properties: &BTreeMap<String, String>) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("client.id", "weir").set("socket.keepalive.enable", "true");
    config.set("reconnect.backoff.max.ms", "2000").set("log.connection.close", "false");
    config.extend(properties.clone());
    config
}

/// Sets what the user has not.
pub fn set_default(config: &mut ClientConfig, key: &str, value: impl ToString) {
    if config.get(key).is_none() {
        config.set(key, value.to_string());
    }
}

pub fn create(config: &ClientConfig) -> Result<Client> {
    config.create_with_context(Listener::default()).map_err(refused_settings)
}

pub fn refused_settings(error: KafkaError) -> Error {
    // The error's own text would repeat the value, which may be a password.
    let detail = match error {
        KafkaError::ClientConfig(_, cause, key, _) => format!("{key}: {cause}"),
        other => other.to_string(),
    };
    Error::usage("Kafka's client refuses its settings")
        .detail(detail)
        .hint("source.kafka.properties takes librdkafka's names, such as security.protocol and sasl.username")
}

/// Keeps the reason for the last failure, which librdkafka gives only to a callback.
#[derive(Default)]
pub struct Listener(Mutex<Option<(Option<RDKafkaErrorCode>, String)>>);

impl ClientContext for Listener {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        // The first only sums up earlier errors, and the second is none.
        if !matches!(code, Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF)) {
            tracing::debug!("librdkafka: {reason}");
            *self.0.lock() = Some((code, reason.into()));
        }
    }
}

impl ConsumerContext for Listener {}

/// Takes the reason for the client's last failure, if it gave one.
pub fn last_reason(client: &Client) -> Option<String> {
    client.context().0.lock().take().map(|(_, reason)| reason)
}

/// Lets a client that has no partitions hand its logs and errors to the [`Listener`].
pub fn serve(client: &Client) {
    for _ in 0..1000 {
        if client.poll(Duration::from_millis(1)).is_none() {
            break;
        }
    }
}

/// Why a call got no answer. Refusals, which waiting will not mend, are failures; the rest is unavailability.
pub fn no_answer(client: &Client, brokers: &str, error: &KafkaError) -> Error {
    serve(client);
    let (code, reason) = client.context().0.lock().clone().unwrap_or_else(|| (None, error.to_string()));
    match code {
        Some(RDKafkaErrorCode::Authentication) => Error::failure(format!("Kafka at {brokers} refused the SASL login"))
            .hint("check sasl.mechanism, sasl.username and sasl.password in source.kafka.properties"),
        Some(RDKafkaErrorCode::SSL) => Error::failure(format!("the TLS handshake with Kafka at {brokers} failed"))
            .hint("check ssl.ca.location in source.kafka.properties, and that this port speaks TLS"),
        _ => Error::unavailable(format!("cannot reach Kafka at {brokers}")).hint(
            "check source.kafka.brokers, that the broker is up and its advertised address can be reached from here, \
             and security.protocol in source.kafka.properties if it needs TLS or SASL",
        ),
    }
    .detail(reason)
}
