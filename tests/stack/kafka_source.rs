//! The Kafka source against a real broker.

use std::sync::Arc;

use rdkafka::admin::{AdminOptions, NewPartitions};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;
use weir_ingest::generate::{self, Plan};
use weir_ingest::parse::Parser;
use weir_ingest::source::inbox::{Delivery, Inbox};
use weir_ingest::source::kafka::{self, ReadOptions, Reader};
use weir_schemas::config::{Config, Kafka, Start};
use weir_schemas::{ErrorKind, Result};

use crate::support::job::{self, Job, MINUTE, TEN};
use crate::support::source_contract::{event, label};
use crate::support::stack;
use crate::topics::{
    TIMEOUT, admin, block_on, client, delete_before, reading, send, send_events, settings, topic, wait_for,
};

struct Source {
    inbox: Inbox,
    reader: Reader,
}

impl Source {
    /// `position` is that of partition 0.
    fn start(settings: &Kafka, position: Option<u64>, until_caught_up: bool) -> Result<Self> {
        let positions = position.map(|offset| ((settings.topics[0].clone(), 0), offset)).into_iter().collect();
        let (inbox, parser) = (Inbox::default(), Arc::new(Parser::new(&Config::default())?));
        let options = ReadOptions { only: None, positions, until_caught_up };
        Ok(Self { reader: kafka::start(settings, &options, parser, Arc::new(()), &inbox)?, inbox })
    }

    /// What a partition gives until it is at its end: ids, reasons for rejects and `empty`; and the position there.
    fn read(&self, partition: usize) -> (Vec<String>, u64) {
        let (mut labels, mut position) = (Vec::new(), 0);
        loop {
            let take = || self.inbox.failure().map_or_else(|| self.inbox.take(partition), |error| panic!("{error}"));
            match wait_for(take) {
                Delivery::Begin { start, .. } => position = start.offset,
                Delivery::Records(records) => {
                    position = records.last().unwrap().next.offset;
                    labels.extend(records.iter().flat_map(|record| &record.items).map(label));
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
    producer.init_transactions(TIMEOUT).unwrap();
    for (id, end) in
        [("kept", BaseProducer::commit_transaction as fn(_, _) -> _), ("aborted", BaseProducer::abort_transaction)]
    {
        producer.begin_transaction().unwrap();
        send(&producer, &settings, 0, &[Some(event(id))]);
        end(&producer, TIMEOUT).unwrap();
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
    delete_before(&settings, 2);
    for (position, cause) in [(1, "1 records were deleted"), (9, "made anew")] {
        let error = Source::start(&settings, Some(position), true).err().unwrap().to_string();
        assert!(error.contains(cause) && error.contains("auto.offset.reset: earliest"), "{error}");
    }
    for reset in ["earliest", "latest"] {
        settings.properties.insert("auto.offset.reset".into(), reset.into());
        assert_eq!([1, 9].map(|position| read_all(&settings, Some(position))), ["c", "c"]);
    }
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
    wait_for(|| (source.inbox.partitions() == 2).then_some(()));
    send_events(&settings, 1, &["b"]);
    assert_eq!(wait_for(|| source.read(1).0.pop()), "b");
}

#[test]
fn a_full_partition_holds_no_other_back() {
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

#[test]
fn a_timestamp_before_2000_does_not_hold_the_watermark() {
    let settings = topic(1);
    let producer: BaseProducer = client().create().unwrap();
    let text = job::event(TEN + 60 * MINUTE, "a", json!(1)).to_string();
    // In seconds, as some producers give it.
    producer.send(BaseRecord::<(), _>::to(&settings.topics[0]).payload(&text).timestamp(TEN / 1000)).unwrap();
    producer.flush(TIMEOUT).unwrap();
    let source = Source::start(&settings, None, true).unwrap();
    let received = wait_for(|| match source.inbox.take(0)? {
        Delivery::Records(records) => Some(records[0].received),
        _ => None,
    });
    assert!(received > TEN + 60 * MINUTE, "{received}");
}

#[test]
fn tls_trusts_the_systems_certificates_unless_the_environment_names_others() {
    let (plain, (brokers, authority)) = (topic(1), stack::secure_brokers());
    send_events(&plain, 0, &["a"]);
    let properties = json!({"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", "sasl.username": "weir",
        "sasl.password": "weir-secret", "debug": "security"});
    let job = Job::embedded(reading(&Kafka { brokers, ..plain }, properties));

    // The stack's authority is not among the system's, so only the log can show that those were loaded.
    let run = job.start_after("unset SSL_CERT_FILE SSL_CERT_DIR; export WEIR_LOG=debug", &["--until-caught-up"]);
    assert_eq!(run.exit_code(), Some(1));
    let log = job.log();
    assert!(log.contains("Setting default CA certificate location") && log.contains("verify failed"), "{log:.5000}");

    job.start_after(&format!("export SSL_CERT_FILE='{authority}'"), &["--until-caught-up"]).ends();
    assert_eq!(job.read(), 1);
}
