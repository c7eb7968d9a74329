//! Makes a topic on a broker that creates the ones which a producer asks about, as that of `deploy/stack` does.

use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseProducer, Producer};

/// Returns the number of partitions, once each has a leader.
pub fn create(brokers: &str, name: &str) -> Result<usize> {
    let producer: BaseProducer = ClientConfig::new().set("bootstrap.servers", brokers).create()?;
    for _ in 0..300 {
        let metadata = producer.client().fetch_metadata(Some(name), Duration::from_secs(30))?;
        let partitions = metadata.topics().first().map_or(&[][..], |topic| topic.partitions());
        if !partitions.is_empty() && partitions.iter().all(|partition| partition.leader() >= 0) {
            return Ok(partitions.len());
        }
        thread::sleep(Duration::from_millis(100));
    }
    bail!("Kafka at {brokers} did not create the topic {name}")
}
