//! Topics on the stack's broker: making, filling and deleting them.

use std::collections::BTreeMap;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, ConfigSource, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use serde_json::{Value, json};
use weir_ingest::source::kafka;
use weir_schemas::config::{Config, Kafka};

use crate::support::job::{self, TEN};
use crate::support::source_contract::event;
use crate::support::stack;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < TIMEOUT, "nothing came; start the servers with `deploy/stack up`");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    wait_for(|| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    })
}

pub fn client() -> ClientConfig {
    weir_support::kafka::client_config(&stack::brokers(), &BTreeMap::new())
}

pub fn admin() -> AdminClient<DefaultClientContext> {
    client().create().unwrap()
}

pub fn settings(name: &str) -> Kafka {
    let text = format!("source: {{kafka: {{brokers: '{}', topics: [{name}], group: {name}}}}}", stack::brokers());
    Config::parse(&text).unwrap().source.kafka.unwrap()
}

/// The settings for a new topic and a new group.
pub fn topic(partitions: i32) -> Kafka {
    create(&stack::unique_name(), partitions, &[])
}

pub fn create(name: &str, partitions: i32, properties: &[(&str, &str)]) -> Kafka {
    let mut new = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
    new.config = properties.into();
    block_on(admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for(|| kafka::check(&settings(name)).ok());
    settings(name)
}

pub fn delete(name: &str) {
    block_on(admin().delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for(|| kafka::check(&settings(name)).err());
}

pub fn delete_before(settings: &Kafka, offset: i64) {
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&settings.topics[0], 0, Offset::Offset(offset)).unwrap();
    block_on(admin().delete_records(&before, &AdminOptions::new())).unwrap();
}

pub fn send(producer: &BaseProducer, to: &Kafka, partition: i32, values: &[Option<String>]) {
    for value in values {
        let mut record = BaseRecord::<(), String>::to(&to.topics[0]).partition(partition);
        record.payload = value.as_ref();
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

pub fn send_events(to: &Kafka, partition: i32, ids: &[&str]) {
    send(&client().create().unwrap(), to, partition, &ids.iter().map(|id| Some(event(id))).collect::<Vec<_>>());
}

/// The embedded store, fed by a topic.
pub fn reading(settings: &Kafka, properties: Value) -> Value {
    let (brokers, topics, group) = (&settings.brokers, &settings.topics, &settings.group);
    json!({"source": {"kafka": {"brokers": brokers, "topics": topics, "group": group, "properties": properties}}})
}

/// Events with no ids, which would count twice if they were read twice.
pub fn send_plain(to: &Kafka, principal: &str, count: i64) {
    let events: Vec<_> = (0..count).map(|n| Some(job::event(TEN + n, principal, json!(1)).to_string())).collect();
    send(&client().create().unwrap(), to, 0, &events);
}

/// Replaces all of a topic's own properties, and waits until the broker has them.
pub fn alter(name: &str, properties: &[(&str, &str)]) {
    let mut change = AlterConfig::new(ResourceSpecifier::Topic(name));
    change.entries = properties.iter().copied().collect();
    let admin = admin();
    block_on(admin.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    // The controller answers before the broker has heard of the change.
    wait_for(|| {
        let described = block_on(admin.describe_configs([&change.specifier], &AdminOptions::new())).unwrap().remove(0);
        let own = described.unwrap().entries.into_iter().filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let found: BTreeMap<_, _> = own.map(|entry| (entry.name, entry.value.unwrap_or_default())).collect();
        let wanted = properties.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        (found == wanted.collect()).then_some(())
    });
}
