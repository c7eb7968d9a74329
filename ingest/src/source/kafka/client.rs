//! The source's consumers, and errors that say which address failed and what to do.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use weir_schemas::Error;
use weir_support::kafka::{ClientFailure, Listener};

/// A consumer that remembers its last failure.
pub type Client = BaseConsumer<Listener>;

/// Takes the reason for the client's last failure, if it gave one.
pub fn last_reason(client: &Client) -> Option<String> {
    client.context().take_failure().map(|failure| failure.reason)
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
    let failure = client.context().last_failure();
    let ClientFailure { code, reason } =
        failure.unwrap_or_else(|| ClientFailure { code: None, reason: error.to_string() });
    match code {
        Some(RDKafkaErrorCode::Authentication) => Error::failure(format!("Kafka at {brokers} refused the SASL login"))
            .hint(
                "check sasl.mechanism in source.kafka.properties, and sasl.username and sasl.password, or the \
                 sasl.kerberos or sasl.oauthbearer settings",
            ),
        Some(RDKafkaErrorCode::SSL) => Error::failure(format!("the TLS handshake with Kafka at {brokers} failed"))
            .hint("check ssl.ca.location in source.kafka.properties, and that this port speaks TLS"),
        _ => Error::unavailable(format!("cannot reach Kafka at {brokers}")).hint(
            "check source.kafka.brokers, that the broker is up and its advertised address can be reached from here, \
             and security.protocol in source.kafka.properties if it needs TLS or SASL",
        ),
    }
    .detail(reason)
}
