//! The source contract, on Kafka.

use std::sync::Arc;

use weir_ingest::source::{Guarantee, KafkaSource, Source};
use weir_schemas::config::Kafka;

use crate::support::source_contract::{Input, check, parser};
use crate::support::stack;
use crate::topics::{client, send, settings, topic};

struct Topic(Kafka);

impl Input for Topic {
    const GUARANTEE: Guarantee = Guarantee::Replayable;

    fn holding(records: &[String]) -> Self {
        let (settings, values) = (topic(1), records.iter().cloned().map(Some).collect::<Vec<_>>());
        send(&client().create().unwrap(), &settings, 0, &values);
        Self(settings)
    }

    fn source(&self) -> Box<dyn Source> {
        Box::new(KafkaSource::new(self.0.clone(), false, parser(), Arc::new(())))
    }

    fn missing_source() -> Option<Box<dyn Source>> {
        Some(Self(settings(&stack::unique_name())).source())
    }
}

#[test]
fn kafka() {
    check::<Topic>();
}
