//! How every Kafka client of weir is made: the source's, the sink's, the cluster's and the generator's.

use std::collections::BTreeMap;
use std::sync::mpsc;

// Linked in place of zlib. librdkafka inflates each gzip batch twice, and this does that in less time.
use libz_rs_sys as _;
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use weir_schemas::{Error, Result};

/// The settings that every client starts from. The user's `properties` come last, so they win.
pub fn client_config(brokers: &str, properties: &BTreeMap<String, String>) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("client.id", "weir").set("socket.keepalive.enable", "true");
    config.set("reconnect.backoff.max.ms", "2000").set("log.connection.close", "false");
    config.extend(properties.clone());
    if uses_tls(&config) && certificates_of_environment().is_none() {
        // The bundled OpenSSL does not know where this system keeps its certificates. With `probe`, librdkafka tries
        // the usual places, unless `ssl.ca.pem` gives the certificates.
        set_default(&mut config, "ssl.ca.location", "probe");
    }
    let uses_oidc = config.get("sasl.oauthbearer.token.endpoint.url").is_some();
    if uses_oidc && config.get("https.ca.pem").is_none() {
        set_default(&mut config, "https.ca.location", certificates_of_environment().unwrap_or("probe".into()));
    }
    if config.get("sasl.kerberos.keytab").is_none() && config.get("sasl.kerberos.kinit.cmd").is_none() {
        // The ticket cache is used as it is. librdkafka would run `kinit` with no keytab, every minute.
        set_default(&mut config, "sasl.kerberos.min.time.before.relogin", 0);
    }
    config
}

fn uses_tls(config: &ClientConfig) -> bool {
    config.get("security.protocol").is_some_and(|protocol| protocol.to_ascii_lowercase().contains("ssl"))
}

/// OpenSSL reads these variables by itself, and probing would override them.
fn certificates_of_environment() -> Option<String> {
    ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().filter_map(|name| std::env::var(name).ok()).find(|path| !path.is_empty())
}

/// Sets a property unless the user has set it.
pub fn set_default(config: &mut ClientConfig, key: &str, value: impl ToString) {
    if config.get(key).is_none() {
        config.set(key, value.to_string());
    }
}

/// Makes a consumer, a producer or an admin client that reports to a [`Listener`].
pub fn create<C: FromClientConfigAndContext<Listener>>(config: &ClientConfig) -> Result<C> {
    config.create_with_context(Listener::default()).map_err(refused_settings)
}

/// The error for a client that cannot be made from the properties of `source.kafka`.
pub fn refused_settings(error: KafkaError) -> Error {
    let mut hint =
        String::from("source.kafka.properties takes librdkafka's names, such as security.protocol and sasl.username");
    if !cfg!(feature = "kafka-logins") {
        hint += "; Kerberos and OIDC need a build with the feature kafka-logins";
    }
    Error::usage("Kafka's client refuses its settings").detail(describe(&error)).hint(hint)
}

/// Puts an error into words. The error's own text would end with the refused value, which may be a password.
pub fn describe(error: &KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, cause, key, _) => format!("{key}: {cause}"),
        other => other.to_string(),
    }
}

/// What last went wrong between a client and the brokers.
#[derive(Clone, Debug)]
pub struct ClientFailure {
    /// librdkafka's code, if it gave one.
    pub code: Option<RDKafkaErrorCode>,
    /// librdkafka's words.
    pub reason: String,
}

/// Receives a client's callbacks.
///
/// It logs at debug level only, since every client would repeat the same outage. It keeps the last failure, whose reason
/// librdkafka gives only to a callback. For a producer, it sends each record's outcome to the channel that came with it.
#[derive(Debug, Default)]
pub struct Listener(Mutex<Option<ClientFailure>>);

impl Listener {
    /// The last failure, which stays until it is taken.
    pub fn last_failure(&self) -> Option<ClientFailure> {
        self.0.lock().clone()
    }

    /// Takes the last failure.
    pub fn take_failure(&self) -> Option<ClientFailure> {
        self.0.lock().take()
    }
}

impl ClientContext for Listener {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        // The first only sums up earlier errors, and the second is not an error.
        if !matches!(code, Some(RDKafkaErrorCode::AllBrokersDown | RDKafkaErrorCode::PartitionEOF)) {
            tracing::debug!("librdkafka: {reason}");
            *self.0.lock() = Some(ClientFailure { code, reason: reason.into() });
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = Box<mpsc::Sender<KafkaResult<()>>>;

    fn delivery(&self, result: &DeliveryResult<'_>, outcomes: Self::DeliveryOpaque) {
        let outcome = match result {
            Ok(_) => Ok(()),
            Err((error, _)) => Err(error.clone()),
        };
        // The sender of the record may have given up waiting.
        let _ = outcomes.send(outcome);
    }
}
