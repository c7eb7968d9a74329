//! Makes a Kafka topic.

use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};

/// Returns the number of partitions, once each has a leader.
pub fn create(brokers: &str, name: &str, partitions: i32) -> Result<usize> {
    let admin: AdminClient<_> = ClientConfig::new().set("bootstrap.servers", brokers).create()?;
    let topic = NewTopic::new(name, partitions, TopicReplication::Fixed(-1));
    let mut answer = std::pin::pin!(admin.create_topics([&topic], &AdminOptions::new()));
    while answer.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        thread::sleep(Duration::from_millis(10));
    }
    for _ in 0..300 {
        let metadata = admin.inner().fetch_metadata(Some(name), Duration::from_secs(30))?;
        let partitions = metadata.topics().first().map_or(&[][..], |topic| topic.partitions());
        if !partitions.is_empty() && partitions.iter().all(|partition| partition.leader() >= 0) {
            return Ok(partitions.len());
        }
        thread::sleep(Duration::from_millis(100));
    }
    bail!("Kafka at {brokers} did not create the topic {name}")
}
