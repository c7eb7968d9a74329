//! Pulsar, MQTT and RabbitMQ. Each is behind a Cargo feature of its name.
//!
//! They share all but their protocol. A broker lists its partitions and opens a session on each. One follower for each
//! partition parses what its session receives, passes acknowledgements back, and opens a new session after an outage.

#[cfg(feature = "broker")]
mod follower;
#[cfg(feature = "broker")]
mod message;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "broker")]
mod network;
#[cfg(feature = "pulsar")]
mod pulsar;
#[cfg(feature = "rabbitmq")]
mod rabbitmq;
#[cfg(feature = "broker")]
mod session;
#[cfg(feature = "broker")]
mod source;
#[cfg(any(feature = "mqtt", feature = "pulsar"))]
mod wire;

use std::sync::Arc;

use weir_schemas::{Result, config};

use super::Source;
use crate::parse::Parser;

/// Is told, with a partition's name, whether its broker answers.
pub type Health = Arc<dyn Fn(&str, bool) + Send + Sync>;

/// How a run reads its brokers.
#[derive(Clone)]
pub struct Reading {
    /// Turns messages into events.
    pub parser: Arc<Parser>,
    /// Whether each partition finishes once its backlog has been read.
    pub until_caught_up: bool,
    /// Hears of each outage, and of its end.
    pub health: Health,
}

/// A broker whose settings are usable. It has not been contacted yet.
pub(crate) trait Configured {
    fn check(&self) -> Result<()>;
    fn into_source(self: Box<Self>, reading: Reading) -> Box<dyn Source>;
}

fn configured(settings: &config::Source) -> Result<Vec<Box<dyn Configured>>> {
    let brokers = [
        settings.pulsar.as_ref().map(pulsar::configure),
        settings.mqtt.as_ref().map(mqtt::configure),
        settings.rabbitmq.as_ref().map(rabbitmq::configure),
    ];
    brokers.into_iter().flatten().collect()
}

/// Fails if one of these brokers does not answer, or this build cannot read it. It disturbs no run that is reading them.
pub fn check(settings: &config::Source) -> Result<()> {
    configured(settings)?.iter().try_for_each(|broker| broker.check())
}

/// A source, not yet started, for each broker of the settings other than Kafka.
pub fn sources(settings: &config::Source, reading: &Reading) -> Result<Vec<Box<dyn Source>>> {
    Ok(configured(settings)?.into_iter().map(|broker| broker.into_source(reading.clone())).collect())
}

/// Stands in for a broker's module in a build without its feature.
macro_rules! without {
    ($module:ident, $feature:literal) => {
        #[cfg(not(feature = $feature))]
        mod $module {
            pub fn configure<Settings>(_: &Settings) -> weir_schemas::Result<Box<dyn super::Configured>> {
                Err(weir_support::missing_feature(concat!("source.", $feature), $feature))
            }
        }
    };
}

without!(pulsar, "pulsar");
without!(mqtt, "mqtt");
without!(rabbitmq, "rabbitmq");
