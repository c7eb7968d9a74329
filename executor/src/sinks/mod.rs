//! Sending alerts to Kafka, webhooks and Alertmanager.
//!
//! A sender makes one attempt, in bounded time, and says of each alert whether it arrived, may arrive later or never
//! will. Nothing that it says holds a URL or a secret. Queueing and trying again are the caller's.

mod encode;
mod http;
#[cfg_attr(not(feature = "kafka"), path = "without_kafka.rs")]
mod kafka;
mod proxy;

use std::collections::BTreeSet;
use std::time::Duration;

use weir_schemas::Result;
use weir_schemas::config::{Config, Notify, Target};
use xxhash_rust::xxh3::xxh3_64;

use self::http::{Alertmanager, Webhook};
use self::kafka::Topic;
use crate::alert::Alert;

/// How often Alertmanager must hear again of an episode that still fires.
pub const REPEAT_EVERY: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why an alert did not arrive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The sink is down, busy or wrongly set up: the same alert may do later.
    Retry(String),
    /// The sink will never take this alert.
    Reject(String),
}

/// Whether one alert arrived.
pub type Outcome = std::result::Result<(), Failure>;

/// One entry of `notify`.
#[derive(Clone, Debug)]
pub struct Sink {
    /// Names its queue. It follows from the address, so it outlives a new place in the list, secret or template.
    pub id: String,
    /// For people: `notify[0].webhook`.
    pub name: String,
    /// With the brokers and properties that it takes from the source.
    settings: Notify,
}

impl Sink {
    /// The sinks of a configuration, in its order.
    pub fn all(config: &Config) -> Vec<Self> {
        let mut taken = BTreeSet::new();
        let sinks = config.notify.iter().enumerate().map(|(index, written)| {
            let mut identity = address(&written.target);
            if config.notify.iter().filter(|other| address(&other.target) == identity).count() > 1 {
                identity += &particulars(written);
            }
            // Entries that are alike in all of that may swap queues.
            while !taken.insert(identity.clone()) {
                identity.push('+');
            }
            let mut settings = written.clone();
            if let (Target::Kafka { brokers: brokers @ None, properties, .. }, Some(source)) =
                (&mut settings.target, &config.source.kafka)
            {
                *brokers = Some(source.brokers.clone());
                *properties = source.properties.clone().into_iter().chain(properties.clone()).collect();
            }
            let name = format!("notify[{index}].{}", written.target.kind());
            Self { id: format!("{:016x}", xxh3_64(identity.as_bytes())), name, settings }
        });
        sinks.collect()
    }

    /// It wants an episode's end if it wanted its start or any rise.
    pub fn wants(&self, alert: &Alert) -> bool {
        let Notify { labels, max_age, .. } = &self.settings;
        let took_earlier = || alert.resolved_at.is_some() && alert.raised_from().iter().any(|lower| self.takes(lower));
        !alert.shadow
            && alert.fired_at.saturating_sub(alert.window_end) <= max_age.millis()
            && (self.takes(&alert.severity) || took_earlier())
            && labels.iter().all(|(name, value)| alert.labels.get(name) == Some(value))
    }

    fn takes(&self, severity: &str) -> bool {
        self.settings.severity.is_empty() || self.settings.severity.iter().any(|wanted| wanted == severity)
    }

    /// What goes into its queue for an alert, if it wants that.
    pub fn notice(&self, alert: &Alert) -> Option<Alert> {
        if !self.wants(alert) {
            return None;
        }
        let mut lower = alert.raised_from();
        // Alertmanager is told to end those, and should not hear of one that it never had.
        if matches!(self.settings.target, Target::Alertmanager { .. }) {
            lower.retain(|severity| self.takes(severity));
        }
        Some(alert.without_trace(lower))
    }

    /// Whether firing episodes must be sent again, each [`REPEAT_EVERY`].
    pub fn repeats(&self) -> bool {
        matches!(self.settings.target, Target::Alertmanager { .. })
    }

    /// Fails only for wrong settings: a sink that is down is found out by sending.
    pub fn sender(&self) -> Result<Sender> {
        Ok(Sender(match &self.settings.target {
            Target::Kafka { topic, brokers, properties } => {
                Route::Kafka(Topic::new(&self.name, topic, brokers.as_deref().unwrap_or_default(), properties)?)
            }
            Target::Webhook { url, secret, body, headers } => {
                Route::Webhook(Webhook::new(&self.name, url, secret.as_deref(), body.as_deref(), headers)?)
            }
            Target::Alertmanager { url } => Route::Alertmanager(Alertmanager::new(&self.name, url)?),
        }))
    }
}

fn address(target: &Target) -> String {
    let place = match target {
        Target::Kafka { topic, .. } => topic,
        Target::Webhook { url, .. } | Target::Alertmanager { url } => url,
    };
    format!("{} {place}", target.kind())
}

/// What tells apart entries with one address.
fn particulars(settings: &Notify) -> String {
    let rest = match &settings.target {
        Target::Kafka { brokers, .. } => serde_json::json!(brokers),
        Target::Webhook { body, headers, .. } => serde_json::json!([body, headers]),
        Target::Alertmanager { .. } => serde_json::Value::Null,
    };
    serde_json::json!([settings.severity, settings.labels, settings.max_age, rest]).to_string()
}

/// A connection to one sink.
pub struct Sender(Route);

enum Route {
    Kafka(Topic),
    Webhook(Webhook),
    Alertmanager(Alertmanager),
}

impl Sender {
    /// Sends alerts in order, and gives the outcomes of the first one or more; only the last can be a `Retry`.
    /// Where each takes a call of its own, it goes on to the next only while `go_on` says so.
    pub fn send(&mut self, alerts: &[Alert], go_on: &dyn Fn() -> bool) -> Vec<Outcome> {
        match &mut self.0 {
            Route::Kafka(topic) => until_retry(topic.send(alerts).into_iter(), &|| true),
            Route::Webhook(webhook) => until_retry(alerts.iter().map(|alert| webhook.send(alert)), go_on),
            Route::Alertmanager(server) => match server.send(alerts) {
                // It does not say which one it refused.
                Err(Failure::Reject(_)) => until_retry(alerts.chunks(1).map(|one| server.send(one)), go_on),
                outcome => until_retry(std::iter::repeat_n(outcome, alerts.len()), &|| true),
            },
        }
    }

    /// How long the sink's last answer asked to be left alone, in a `Retry-After` header.
    pub fn retry_after(&self) -> Option<Duration> {
        match &self.0 {
            Route::Kafka(_) => None,
            Route::Webhook(webhook) => webhook.endpoint.retry_after,
            Route::Alertmanager(server) => server.endpoint.retry_after,
        }
    }
}

fn until_retry(attempts: impl Iterator<Item = Outcome>, go_on: &dyn Fn() -> bool) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for outcome in attempts {
        outcomes.push(outcome);
        if matches!(outcomes.last(), Some(Err(Failure::Retry(_)))) || !go_on() {
            break;
        }
    }
    outcomes
}
