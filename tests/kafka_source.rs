//! The Kafka source against a real broker.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use weir_ingest::generate::{self, Plan};
use weir_ingest::inbox::{Delivery, Inbox};
use weir_ingest::kafka::{self, Reader};
use weir_ingest::parse::Parser;
use weir_ingest::record::Item;
use weir_schemas::config::{Config, Kafka, Start};
use weir_schemas::table::ods;
use weir_schemas::{ErrorKind, Result};

use crate::support::stack;

const PATIENCE: Duration = Duration::from_secs(60);

fn wait_for<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(began.elapsed() < PATIENCE, "nothing came; start the servers with `deploy/stack up`");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    wait_for(|| match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    })
}

fn client() -> ClientConfig {
    kafka::client_config(&stack::brokers(), &BTreeMap::new())
}

fn admin() -> AdminClient<DefaultClientContext> {
    client().create().unwrap()
}

fn settings(name: &str) -> Kafka {
    let text = format!("source: {{kafka: {{brokers: '{}', topics: [{name}], group: {name}}}}}", stack::brokers());
    Config::parse(&text).unwrap().source.kafka.unwrap()
}

/// The settings for a new topic and a new group.
pub fn topic(partitions: i32) -> Kafka {
    let name = stack::unique_name();
    let new = NewTopic::new(&name, partitions, TopicReplication::Fixed(1));
    block_on(admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for(|| kafka::check(&settings(&name)).ok());
    settings(&name)
}

fn event(id: &str) -> String {
    format!(r#"{{"id": "{id}", "type": "t", "source": {{"time": 1740823200000}}}}"#)
}

fn send(producer: &BaseProducer, to: &Kafka, partition: i32, values: &[Option<String>]) {
    for value in values {
        let mut record = BaseRecord::<(), String>::to(&to.topics[0]).partition(partition);
        record.payload = value.as_ref();
        producer.send(record).map_err(|(error, _)| error).unwrap();
    }
    producer.flush(PATIENCE).unwrap();
}

fn send_events(to: &Kafka, partition: i32, ids: &[&str]) {
    send(&client().create().unwrap(), to, partition, &ids.iter().map(|id| Some(event(id))).collect::<Vec<_>>());
}

struct Source {
    inbox: Inbox,
    reader: Reader,
}

impl Source {
    /// `position` is that of partition 0.
    fn start(settings: &Kafka, position: Option<u64>, until_caught_up: bool) -> Result<Self> {
        let positions = position.map(|offset| ((settings.topics[0].clone(), 0), offset)).into_iter().collect();
        let (inbox, parser) = (Inbox::default(), Arc::new(Parser::new(&Config::default())?));
        Ok(Self { reader: kafka::start(settings, &positions, until_caught_up, parser, &inbox)?, inbox })
    }

    /// What a lane gives until it is at its end: ids, reasons for rejects and `empty`; and the position there.
    fn read(&self, lane: usize) -> (Vec<String>, u64) {
        let (mut labels, mut position) = (Vec::new(), 0);
        loop {
            let take = || self.inbox.failure().map_or_else(|| self.inbox.take(lane), |error| panic!("{error}"));
            match wait_for(take) {
                Delivery::Begin { start, .. } => position = start.offset,
                Delivery::Records(records) => {
                    position = records.last().unwrap().next.offset;
                    labels.extend(records.iter().flat_map(|record| &record.items).map(|item| match item {
                        Item::Event(parsed) => parsed.event.cells().text(ods::ID).to_owned(),
                        Item::Reject(reject) => reject.reason.name().into(),
                        Item::Empty => "empty".into(),
                    }));
                }
                Delivery::CaughtUp | Delivery::Finished => return (labels, position),
                Delivery::Unreachable | Delivery::End => {}
            }
        }
    }
}

fn read_all(settings: &Kafka, position: Option<u64>) -> String {
    Source::start(settings, position, true).unwrap().read(0).0.join(" ")
}

#[test]
fn every_codec_and_every_kind_of_value_is_read() {
    let settings = topic(1);
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        // The padding makes it worth packing.
        let producer = client().set("compression.type", codec).create().unwrap();
        send(&producer, &settings, 0, &[Some(event(codec) + &" ".repeat(1000))]);
    }
    let array = format!("[{}, 5]", event("a"));
    send(&client().create().unwrap(), &settings, 0, &[None, Some(String::new()), Some("{".into()), Some(array)]);
    assert_eq!(read_all(&settings, None), "gzip snappy lz4 zstd empty empty invalid_json a invalid_event");
}

#[test]
fn an_aborted_transaction_is_passed_over() {
    let settings = topic(1);
    let producer: BaseProducer = client().set("transactional.id", &settings.group).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for (id, end) in
        [("kept", BaseProducer::commit_transaction as fn(_, _) -> _), ("aborted", BaseProducer::abort_transaction)]
    {
        producer.begin_transaction().unwrap();
        send(&producer, &settings, 0, &[Some(event(id))]);
        end(&producer, PATIENCE).unwrap();
    }
    // The last marker is written some time after the producer is answered.
    let labels = wait_for(|| match Source::start(&settings, None, true).unwrap().read(0) {
        (labels, 4) => Some(labels),
        _ => None,
    });
    assert_eq!(labels, ["kept"]);
}

#[test]
fn a_partition_starts_at_its_position_else_at_the_group_else_at_start() {
    let settings = topic(1);
    send_events(&settings, 0, &["a", "b", "c"]);
    assert_eq!(read_all(&Kafka { start: Start::Latest, ..settings.clone() }, None), "");
    assert_eq!(read_all(&Kafka { start: Start::At(1_000_000_000_000), ..settings.clone() }, None), "a b c");
    assert_eq!(read_all(&Kafka { start: Start::At(4_000_000_000_000), ..settings.clone() }, None), "");
    let Source { reader, .. } = Source::start(&settings, None, true).unwrap();
    reader.committed(vec![(settings.topics[0].clone(), 0, 2)]);
    reader.stop();
    wait_for(|| (read_all(&settings, None) == "c").then_some(()));
    assert_eq!(read_all(&settings, Some(1)), "b c");
}

#[test]
fn a_lost_offset_stops_the_run_and_names_a_way_on() {
    let mut settings = topic(1);
    send_events(&settings, 0, &["a", "b", "c"]);
    let mut before = TopicPartitionList::new();
    before.add_partition_offset(&settings.topics[0], 0, Offset::Offset(2)).unwrap();
    block_on(admin().delete_records(&before, &AdminOptions::new())).unwrap();
    for (position, cause) in [(1, "1 records were deleted"), (9, "made anew")] {
        let error = Source::start(&settings, Some(position), true).err().unwrap().to_string();
        assert!(error.contains(cause) && error.contains("auto.offset.reset: earliest"), "{error}");
    }
    settings.properties.insert("auto.offset.reset".into(), "earliest".into());
    assert_eq!([1, 9].map(|position| read_all(&settings, Some(position))), ["c", "c"]);
}

#[test]
fn new_records_and_new_partitions_are_picked_up() {
    let settings = Kafka { start: Start::Latest, ..topic(1) };
    let source = Source::start(&settings, None, false).unwrap();
    assert!(source.read(0).0.is_empty());
    send_events(&settings, 0, &["a"]);
    assert_eq!(source.read(0), (vec!["a".into()], 1));
    let more = NewPartitions::new(&settings.topics[0], 2);
    block_on(admin().create_partitions([&more], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for(|| (source.inbox.lanes() == 2).then_some(()));
    send_events(&settings, 1, &["b"]);
    assert_eq!(wait_for(|| source.read(1).0.pop()), "b");
}

#[test]
fn a_full_lane_holds_no_other_back() {
    let settings = topic(2);
    let large = event("large").replace("\"type\"", &format!("\"body\": \"{}\", \"type\"", "x".repeat(500_000)));
    send(&client().create().unwrap(), &settings, 0, &vec![Some(large); 60]);
    let source = Source::start(&settings, None, false).unwrap();
    assert!(source.read(1).0.is_empty());
    send_events(&settings, 1, &["small"]);
    assert_eq!(source.read(1).0, ["small"]);
    assert_eq!(source.read(0).0.len(), 60);
}

#[test]
fn generated_events_arrive() {
    let settings = topic(1);
    let mut producer = generate::Producer::connect(&settings).unwrap();
    let plan = Plan { events: 500, ..Plan::default() };
    plan.emit(false, |record| producer.send(record.unwrap())).unwrap();
    producer.finish().unwrap();
    assert_eq!(read_all(&settings, None).split(' ').filter(|id| id.len() == 32).count(), 500);
}

#[test]
fn first_contact_says_what_is_wrong() {
    let error = kafka::check(&settings(&stack::unique_name())).unwrap_err();
    assert!(error.message.contains("has no topic"), "{error}");

    // It listens, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let brokers = silent.local_addr().unwrap().to_string();
    let error = kafka::check(&Kafka { brokers: brokers.clone(), ..settings("t") }).unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains(&brokers), "{error}");

    let properties = [("sasl.pasword".into(), "hunter2".into())].into();
    let error = kafka::check(&Kafka { properties, ..settings("t") }).unwrap_err();
    assert!(error.kind == ErrorKind::Usage && !error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_sasl_ssl_listener_is_read() {
    let plain = topic(1);
    send_events(&plain, 0, &["a"]);
    let (brokers, authority) = stack::secure_brokers();
    let secure = |password: &str, authority: Option<&str>| {
        let login = [("security.protocol", "SASL_SSL"), ("sasl.mechanism", "PLAIN"), ("sasl.username", "weir")];
        let properties = login
            .into_iter()
            .chain([("sasl.password", password)])
            .chain(authority.map(|file| ("ssl.ca.location", file)));
        let properties = properties.map(|(key, value)| (key.into(), value.into())).collect();
        Kafka { brokers: brokers.clone(), properties, ..plain.clone() }
    };
    assert_eq!(read_all(&secure("weir-secret", Some(&authority)), None), "a");
    for (settings, cause) in [(secure("wrong", Some(&authority)), "SASL"), (secure("weir-secret", None), "TLS")] {
        let error = kafka::check(&settings).unwrap_err();
        assert!(error.message.contains(cause) && error.message.contains(&brokers), "{error}");
    }
}
