//! Kafka's values in Confluent's framing, and its keys and headers. The registry is a stand-in on loopback.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use crate::support::job::{Job, TEN, event};
use crate::support::stack;
use crate::topics::{TIMEOUT, client, create};

/// An embedded store that reads a new topic of one partition.
fn job(registry: Option<String>, map: Value) -> (Job, String) {
    let topic = stack::unique_name();
    create(&topic, 1, &[]);
    let kafka = json!({"brokers": stack::brokers(), "topics": [topic], "group": topic, "schema_registry": registry});
    (Job::embedded(json!({"source": {"kafka": kafka}, "map": map})), topic)
}

fn framed(id: u32, data: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], data.as_ref()].concat()
}

fn produce(topic: &str, values: &[Vec<u8>]) {
    let producer: BaseProducer = client().set("enable.idempotence", "true").create().unwrap();
    for value in values {
        let headers = OwnedHeaders::new().insert(Header { key: "kind", value: Some("door") });
        producer.send(BaseRecord::to(topic).payload(value).key("k-1").headers(headers).timestamp(TEN)).unwrap();
    }
    producer.flush(TIMEOUT).unwrap();
}

fn details(job: &Job) -> Vec<String> {
    job.lines(0, &["rejects"]).iter().map(|reject| reject["detail"].as_str().unwrap().into()).collect()
}

#[test]
fn framed_json_needs_no_registry_and_a_binary_value_names_the_setting() {
    let (job, topic) = job(None, Value::Null);
    let text = |principal| event(TEN, principal, json!(1)).to_string();
    produce(&topic, &[framed(1, text("a")), text("b").into(), framed(2, [2, b'a', 0xff]), framed(1, "{\"type\"")]);
    let summary = job.last(&["run", "--until-caught-up"]);
    assert_eq!((&summary["stored"], &summary["rejected"]), (&json!(2), &json!(2)));
    let details = details(&job);
    assert!(details[0].contains("schema id 2") && details[0].contains("schema_registry"), "{details:?}");
    assert!(details[1].contains("not JSON") && !details[1].contains("schema_registry"), "{details:?}");
    let kept = job.sql(r#"select hex("payload") from @"t_ods_event_rejected" order by "ROW""#);
    assert_eq!(kept[0][0], "00000000020261FF");
}

#[test]
fn map_reads_a_message_s_topic_key_headers_and_timestamp() {
    let map = json!({"type": {"expr": "headers.kind"}, "principal": {"expr": "key"}, "id": {"expr": "topic"}, "time": {"expr": "received"}});
    let (job, topic) = job(None, map);
    produce(&topic, &[br#"{"open": true}"#.into()]);
    job.last(&["run", "--until-caught-up"]);
    assert_eq!(job.select("type principal id eventTime", "t_ods_event"), json!([["door", "k-1", topic, TEN]]));
}

#[cfg(not(feature = "avro"))]
#[test]
fn a_build_without_avro_refuses_a_registry() {
    let (job, _) = job(Some("http://127.0.0.1:1".into()), Value::Null);
    assert!(job.says(2, &["run"]).contains("--features avro"));
}

#[cfg(feature = "avro")]
mod avro {
    use std::sync::atomic::{AtomicU16, Ordering::SeqCst};
    use std::sync::{Arc, Mutex};
    use std::time::{Duration, Instant};

    use super::*;
    use crate::support::receiver::Receiver;

    /// Follows Confluent's documented API, and wants the login `key:se/cr@et`.
    struct Registry {
        url: String,
        /// Unless it is 200, every request is answered with it.
        status: Arc<AtomicU16>,
        paths: Arc<Mutex<Vec<String>>>,
    }

    fn document(path: &str) -> Option<Value> {
        let record = |name: &str, fields: Value| {
            json!({"type": "record", "name": name, "namespace": "shop", "fields": fields}).to_string()
        };
        let reference = |name: &str, subject: &str| json!([{"name": name, "subject": subject, "version": 3}]);
        let order = json!([
            {"name": "customer", "type": ["null", "string"]},
            {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
            {"name": "price", "type": "shop.Price"},
        ]);
        let amount = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
        let price = json!([{"name": "amount", "type": amount}, {"name": "currency", "type": "shop.Currency"}]);
        let currency = json!({"type": "enum", "name": "shop.Currency", "symbols": ["USD", "EUR"]});
        Some(match path.strip_prefix("/registry")? {
            "/schemas/ids/1" => {
                json!({"schema": record("Order", order), "references": reference("shop.Price", "a/price")})
            }
            "/subjects/a%2Fprice/versions/3" => {
                json!({"schema": record("Price", price), "references": reference("shop.Currency", "currency")})
            }
            "/subjects/currency/versions/3" => json!({"schema": currency.to_string()}),
            "/schemas/ids/2" => json!({"schema": "{}", "schemaType": "JSON"}),
            "/schemas/ids/3" => json!({"schema": "syntax = \"proto3\";", "schemaType": "PROTOBUF"}),
            _ => return None,
        })
    }

    impl Registry {
        fn start(status: u16) -> Self {
            let server = Receiver::start();
            let url = server.url.replace("://", "://key:se%2Fcr%40et@") + "/registry/";
            let (status, paths) = (Arc::new(AtomicU16::new(status)), Arc::<Mutex<Vec<String>>>::default());
            let registry = Self { url, status: status.clone(), paths: paths.clone() };
            std::thread::spawn(move || {
                for request in server.into_requests() {
                    paths.lock().unwrap().push(request.path.clone());
                    let has_login =
                        request.headers.get("authorization").is_some_and(|it| it == "Basic a2V5OnNlL2NyQGV0");
                    match (if has_login { status.load(SeqCst) } else { 401 }, document(&request.path)) {
                        (200, Some(document)) => request.answer_json(200, &document),
                        (200, None) => request.answer_json(404, &json!({"error_code": 40403, "message": "not found"})),
                        (status, _) => request.answer_json(status, &json!({"error_code": status, "message": "no"})),
                    }
                }
            });
            registry
        }

        fn job(&self) -> (Job, String) {
            job(Some(self.url.clone()), json!({"type": {"value": "order"}, "time": "at", "principal": "customer"}))
        }
    }

    /// 12.50 EUR, at ten, from a customer of one letter.
    fn order(customer: u8) -> Vec<u8> {
        framed(1, [2, 2, customer, 0x80, 0x84, 0xb0, 0x92, 0xaa, 0x65, 4, 0x04, 0xe2, 2])
    }

    #[test]
    fn avro_is_read_with_its_references_and_what_cannot_be_is_rejected_with_its_cause() {
        let registry = Registry::start(200);
        let (job, topic) = registry.job();
        let mut values = vec![order(b'a'), framed(2, json!({"customer": "j", "at": TEN}).to_string())];
        values.extend([framed(3, [0, 8, 1]), framed(9, [1]), framed(1, [2, 2]), framed(9, [2])]);
        values.extend(vec![order(b'b'); 2000]);
        produce(&topic, &values);
        let summary = job.last(&["run", "--until-caught-up"]);
        assert_eq!((&summary["stored"], &summary["rejected"]), (&json!(2002), &json!(4)));
        let body = r#"{"customer":"a","at":"2025-03-01T10:00:00Z","price":{"amount":12.50,"currency":"EUR"}}"#;
        let stored = job.sql(r#"select "body", "eventTime" from @"t_ods_event" where "principal" = 'a'"#);
        assert_eq!(stored, json!([[body, TEN]]));
        let causes = ["PROTOBUF", "does not know it", "not Avro of the schema id 1", "schema id 9"];
        for (detail, cause) in details(&job).iter().zip(causes) {
            assert!(detail.contains(cause) && !detail.contains("key:"), "{detail}");
        }
        assert_eq!(registry.paths.lock().unwrap().iter().filter(|path| path.ends_with("/ids/1")).count(), 1);
    }

    #[test]
    fn while_the_registry_is_away_nothing_is_rejected_and_a_signal_still_ends_the_run() {
        let registry = Registry::start(503);
        let (job, topic) = registry.job();
        produce(&topic, &[order(b'a'), order(b'b')]);
        let running = job.start(&[]);
        job.wait_until(|| job.log().contains("waiting for the schema registry") && job.log().contains("HTTP 503"));
        let signalled = Instant::now();
        running.stop();
        assert!(signalled.elapsed() < Duration::from_secs(10));

        registry.status.store(401, SeqCst);
        let running = job.start(&["--until-caught-up"]);
        job.wait_until(|| job.log().contains("refuses the login"));
        // This is not the registry's own word for an unknown id.
        registry.status.store(404, SeqCst);
        job.wait_until(|| job.log().contains("HTTP 404"));
        assert_eq!(job.read(), 0);
        registry.status.store(200, SeqCst);
        running.ends();
        assert_eq!((&job.counts()["stored"], &job.counts()["rejected"]), (&json!(2), &json!(0)));
        assert!(job.log().contains("answers again") && !job.log().contains("key:"), "{}", job.log());
    }
}
