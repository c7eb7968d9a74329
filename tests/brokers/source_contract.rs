//! The source contract, on each broker.

use std::sync::Arc;

use serde_json::{Value, json};
use weir_ingest::source::brokers::{Reading, sources};
use weir_ingest::source::{Guarantee, Source};
use weir_schemas::config::Config;

use crate::feed::{Broker, Feed};
use crate::support::source_contract::{Input, check, parser};

/// A feed on the broker that has this place in [`Broker::ALL`].
struct On<const BROKER: usize>(Feed);

fn source_of(settings: &Value) -> Box<dyn Source> {
    let reading = Reading { parser: parser(), until_caught_up: false, health: Arc::new(|_, _| {}) };
    sources(&Config::parse(&settings.to_string()).unwrap().source, &reading).unwrap().remove(0)
}

impl<const BROKER: usize> Input for On<BROKER> {
    const GUARANTEE: Guarantee = match Broker::ALL[BROKER] {
        Broker::Pulsar => Guarantee::Replayable,
        Broker::Mqtt | Broker::Rabbitmq => Guarantee::Acknowledged,
    };
    const ACKNOWLEDGES_IN_BULK: bool = true;

    fn holding(records: &[String]) -> Self {
        let feed = Feed::new(Broker::ALL[BROKER]);
        feed.publish(records);
        Self(feed)
    }

    fn source(&self) -> Box<dyn Source> {
        source_of(&self.0.settings(json!({})))
    }

    fn missing_source() -> Option<Box<dyn Source>> {
        let feed = Feed::missing(Broker::ALL[BROKER]);
        // Every MQTT topic exists.
        let fault =
            if feed.broker == Broker::Mqtt { json!({"username": "weir", "password": "wrong"}) } else { json!({}) };
        Some(source_of(&feed.settings(fault)))
    }
}

#[test]
fn pulsar() {
    let _shared = Broker::Pulsar.share();
    check::<On<{ Broker::Pulsar as usize }>>();
}

#[test]
fn mqtt() {
    let _shared = Broker::Mqtt.share();
    check::<On<{ Broker::Mqtt as usize }>>();
}

#[test]
fn rabbitmq() {
    let _shared = Broker::Rabbitmq.share();
    check::<On<{ Broker::Rabbitmq as usize }>>();
}
