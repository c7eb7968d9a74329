//! Alerts on their way from a commit to webhooks, Kafka and Alertmanager.

use std::net::TcpListener;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Message};
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_executor::alert::Alert;
use weir_ingest::parse::Parser;
use weir_ingest::record::Item;
use weir_runtime::notify::{Courier, Notices, SinkStats};
use weir_schemas::config::{Config, body};
use weir_schemas::rows::{Row, Rows};
use weir_schemas::span::HOUR;
use weir_schemas::table::Table;
use weir_schemas::{Error, Millis, Result, zone};
use weir_store::{Access, Store, Visit};

use crate::support::receiver::Receiver;
use crate::support::stack;

const PATIENCE: Duration = Duration::from_secs(60);
const TASK: &str = "main";

fn firing(id: &str) -> Alert {
    let now = zone::now();
    Alert {
        id: id.into(),
        version: "10001:9".parse().unwrap(),
        name: "overheat".into(),
        severity: "critical".into(),
        labels: [("team".into(), "boilers".into())].into(),
        key: "boiler-7".into(),
        event_type: "reading".into(),
        message: "hot".into(),
        shadow: false,
        window_start: now - HOUR,
        window_end: now,
        resolved_window_start: None,
        fired_at: now,
        resolved_at: None,
        outputs: r#"{"score":7}"#.into(),
        trace: "{}".into(),
    }
}

fn resolved(alert: &Alert) -> Alert {
    Alert { resolved_at: Some(zone::now()), resolved_window_start: Some(alert.window_end), ..alert.clone() }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never came to pass");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The embedded store, with writes that can be made to fail.
struct Faulty {
    store: Arc<dyn Store>,
    writes_to_fail: AtomicUsize,
}

impl Store for Faulty {
    fn write(&self, rows: &[Rows], stamp: Millis) -> Result<()> {
        match self.writes_to_fail.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(_) => Err(Error::unavailable("the store is down")),
            Err(_) => self.store.write(rows, stamp),
        }
    }

    fn get(&self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self.store.get(table, keys)
    }

    fn scan(&self, table: &Table, keys: Range<&str>, visit: Visit<'_>) -> Result<()> {
        self.store.scan(table, keys, visit)
    }

    fn list(&self, keys: Range<&str>) -> Result<Vec<String>> {
        self.store.list(keys)
    }

    fn scan_events(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        self.store.scan_events(table, period, visit)
    }

    fn swap(&self, key: &str, expected: Option<&[u8]>, new: &[u8], with: &[Rows], stamp: Millis) -> Result<bool> {
        self.store.swap(key, expected, new, with, stamp)
    }

    fn is_transactional(&self) -> bool {
        self.store.is_transactional()
    }

    fn describe(&self) -> String {
        self.store.describe()
    }
}

struct Task {
    config: Config,
    store: Arc<Faulty>,
    _folder: TempDir,
}

impl Task {
    fn new(settings: Value) -> Self {
        let (config, folder) = (Config::parse(&settings.to_string()).unwrap(), tempfile::tempdir().unwrap());
        if config.store.hbase.is_some() {
            stack::run_script(&weir_store::ddl(&config));
        }
        let store = weir_store::open(&config, folder.path(), Access::Own).unwrap();
        Self { config, store: Arc::new(Faulty { store, writes_to_fail: 0.into() }), _folder: folder }
    }

    fn with_webhook() -> (Self, Receiver) {
        let receiver = Receiver::start();
        (Self::new(json!({"notify": [{"webhook": {"url": format!("{}/hush", receiver.url)}}]})), receiver)
    }

    fn publish(&self, commit: u64, alerts: &[Alert]) {
        let mut system = Rows::new(Arc::new(Table::system()));
        Notices::new(&self.config, TASK).enqueue(alerts, commit, &mut system);
        system.settle();
        self.store.write(&[system], 1_800_000_000_000 + commit as Millis).unwrap();
    }

    fn courier(&self, published: u64) -> Courier {
        let courier = Courier::start(&self.config, self.store.clone(), TASK).unwrap();
        courier.wake(published);
        courier
    }

    fn rows(&self, kind: &str) -> usize {
        self.store.list("notify/".."notify0").unwrap().iter().filter(|key| key.contains(kind)).count()
    }
}

/// Answers the next request, and says which alert it held.
fn take(receiver: &Receiver, status: u16) -> String {
    receiver.next().answer(status).headers["x-weir-delivery"].clone()
}

fn counts(stats: &SinkStats) -> [u64; 4] {
    [stats.queued, stats.sent, stats.rejected, stats.dropped]
}

#[test]
fn a_webhook_gets_the_whole_alert_by_default() {
    let (task, receiver) = Task::with_webhook();
    task.publish(1, &[firing("a")]);
    let courier = task.courier(1);
    let request = receiver.next().answer(204);
    let body: Value = serde_json::from_str(&request.body).unwrap();
    assert!(body.as_object().unwrap().keys().eq(body::FIELDS));
    assert_eq!((&body["workflowVersion"], &body["outputs"]), (&json!("10001:9"), &json!({"score": 7})));
    assert_eq!(request.headers["content-type"], "application/json");
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 1, 0, 0]);
    assert_eq!(task.rows("/queue/"), 0);
}

#[test]
fn event_text_stays_text_in_each_format() {
    let message = "a\"b\\\n&c={key} ℃";
    let as_json = json!({"text": format!("firing: {message}")}).to_string();
    let form = json!({"Content-Type": "application/x-www-form-urlencoded"});
    for (template, headers, expected) in [
        (json!(r#"{"text":"{state}: {message}"}"#), json!({}), as_json.clone()),
        (json!({"text": "{state}: {message}"}), json!({}), as_json),
        (
            json!(r#"{"\"":[{message},{outputs.score},{labels.x}]}"#),
            json!({}),
            json!({"\"": [message, 7, null]}).to_string(),
        ),
        (json!("text={message}"), form, "text=a%22b%5C%0A%26c%3D%7Bkey%7D%20%E2%84%83".into()),
        (json!("[{labels.team}] {message}"), json!({}), format!("[boilers] {message}")),
    ] {
        let receiver = Receiver::start();
        let task =
            Task::new(json!({"notify": [{"webhook": {"url": receiver.url, "body": template, "headers": headers}}]}));
        task.publish(1, &[Alert { message: message.into(), ..firing("a") }]);
        let _courier = task.courier(1);
        assert_eq!(receiver.next().answer(200).body, expected);
    }
}

#[test]
fn the_body_that_is_sent_is_signed() {
    let receiver = Receiver::start();
    let url = receiver.url.replace("//", "//user:pass@");
    let task = Task::new(json!({"notify": [{"webhook": {"url": url, "secret": "Jefe", "body": "{message}"}}]}));
    task.publish(1, &[Alert { message: "what do ya want for nothing?".into(), ..firing("a") }]);
    let _courier = task.courier(1);
    let headers = receiver.next().answer(200).headers;
    // RFC 4231, test case 2.
    assert_eq!(headers["x-weir-signature"], "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    assert_eq!(headers["authorization"], "Basic dXNlcjpwYXNz");
}

#[test]
fn failures_are_retried_in_order_and_refusals_are_not() {
    let (task, receiver) = Task::with_webhook();
    task.publish(1, &[firing("a"), firing("b"), resolved(&firing("a"))]);
    let courier = task.courier(1);
    drop(receiver.next());
    for status in [503, 302, 401] {
        assert_eq!(receiver.next().answer(status).path, "/hush");
    }
    let request = receiver.next();
    assert_eq!(courier.stats()[0].last_error.as_deref(), Some("HTTP 401 Unauthorized"));
    assert_eq!(request.answer(200).headers["x-weir-delivery"], "a:firing");
    assert_eq!([take(&receiver, 400), take(&receiver, 200)], ["b:firing", "a:resolved"]);
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 2, 1, 0]);
}

#[test]
fn filters_shadows_and_old_episodes() {
    let receiver = Receiver::start();
    let sink = json!({"webhook": {"url": receiver.url}, "severity": "critical", "labels": {"team": "boilers"}});
    let task = Task::new(json!({"notify": [sink]}));
    let aged = |id, age| Alert { window_end: 0, fired_at: age, ..firing(id) };
    let alerts = [
        Alert { shadow: true, ..firing("shadow") },
        Alert { severity: "warning".into(), ..firing("mild") },
        Alert { labels: Default::default(), ..firing("unlabelled") },
        aged("old", HOUR + 1),
        aged("recent", HOUR),
    ];
    task.publish(1, &alerts);
    task.publish(2, &alerts.each_ref().map(resolved));
    let courier = task.courier(2);
    assert_eq!([take(&receiver, 200), take(&receiver, 200)], ["recent:firing", "recent:resolved"]);
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 2, 0, 0]);
}

#[test]
fn a_commit_that_may_be_written_in_part_is_left_alone() {
    let (task, receiver) = Task::with_webhook();
    task.publish(15, &[firing("a")]);
    task.publish(16, &[firing("b")]);
    let courier = task.courier(15);
    assert_eq!(take(&receiver, 200), "a:firing");
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 1, 0, 0]);
    assert!(receiver.is_quiet());
    let courier = task.courier(15);
    courier.wake(16);
    assert_eq!(take(&receiver, 200), "b:firing");
}

#[test]
fn a_firing_that_is_published_again_does_not_follow_its_end() {
    publish_twice(json!({}));
}

#[test]
fn the_queue_works_on_hbase() {
    publish_twice(json!({"schema": stack::unique_name(), "hbase": {"thrift": stack::thrift()}}));
}

fn publish_twice(store: Value) {
    let receiver = Receiver::start();
    let task = Task::new(json!({"store": store, "notify": [{"webhook": {"url": receiver.url}}]}));
    task.publish(1, &[firing("a")]);
    task.publish(2, &[resolved(&firing("a"))]);
    let courier = task.courier(2);
    assert_eq!([take(&receiver, 200), take(&receiver, 200)], ["a:firing", "a:resolved"]);
    courier.finish(PATIENCE);
    task.publish(1, &[firing("a")]);
    assert_eq!(counts(&task.courier(2).finish(PATIENCE)[0]), [0; 4]);
    assert_eq!(task.rows("/queue/"), 0);
}

#[test]
fn a_hung_sink_holds_up_nothing_and_keeps_its_queue_in_a_new_place() {
    let (hung, well) = (Receiver::start(), Receiver::start());
    let mut task = Task::new(json!({"notify": [{"webhook": {"url": hung.url}}, {"webhook": {"url": well.url}}]}));
    task.publish(1, &[firing("a")]);
    let courier = task.courier(1);
    let _unanswered = hung.next();
    assert_eq!(take(&well, 200), "a:firing");
    eventually(|| courier.stats()[1].sent == 1);
    let stats = courier.finish(Duration::ZERO);
    assert_eq!((counts(&stats[0]), &stats[0].last_error), ([1, 0, 0, 0], &None));

    task.config.notify.reverse();
    let courier = task.courier(1);
    assert_eq!(take(&hung, 200), "a:firing");
    assert_eq!(courier.finish(PATIENCE).iter().map(|stats| stats.sent).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_store_outage_loses_and_repeats_nothing() {
    let (task, receiver) = Task::with_webhook();
    task.publish(1, &[firing("a")]);
    task.publish(2, &[firing("b")]);
    task.store.writes_to_fail.store(3, SeqCst);
    let courier = task.courier(1);
    assert_eq!(take(&receiver, 200), "a:firing");
    courier.wake(2);
    assert_eq!(take(&receiver, 200), "b:firing");
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 2, 0, 0]);
    assert_eq!(task.rows("/queue/"), 0);
}

#[test]
fn a_full_queue_drops_its_oldest() {
    let (task, receiver) = Task::with_webhook();
    task.publish(1, &(0..100_700).map(|number| firing(&number.to_string())).collect::<Vec<_>>());
    let courier = task.courier(1);
    assert_eq!(take(&receiver, 503), "700:firing");
    assert_eq!(counts(&courier.stats()[0]), [100_000, 0, 0, 700]);
    assert_eq!(task.rows("/queue/"), 100_000);
}

#[test]
fn kafka_gets_events_keyed_by_the_alert() {
    let topic = stack::unique_name();
    let source = json!({"kafka": {"brokers": stack::brokers(), "properties": {"fetch.min.bytes": 1, "acks": 0}}});
    let task = Task::new(json!({"source": source, "notify": [{"kafka": {"topic": topic}}]}));
    let alert = firing("a");
    task.publish(1, &[alert.clone(), Alert { message: "x".repeat(2 << 20), ..firing("huge") }, resolved(&alert)]);
    assert_eq!(counts(&task.courier(1).finish(PATIENCE)[0]), [0, 2, 1, 0]);

    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", stack::brokers()).set("group.id", &topic).set("auto.offset.reset", "earliest");
    let consumer: BaseConsumer = settings.create().unwrap();
    consumer.subscribe(&[&topic]).unwrap();
    let mut records = Vec::new();
    eventually(|| {
        records.extend(consumer.poll(Duration::ZERO).map(|record| record.unwrap().detach()));
        records.len() == 2
    });
    for (record, state) in records.iter().zip(["firing", "resolved"]) {
        let items = Parser::new(&task.config).unwrap().items(record.payload().unwrap(), zone::now(), &String::new);
        let [Item::Event(parsed)] = &items[..] else { panic!("weir cannot read its own alert: {items:?}") };
        let event: Value = serde_json::from_str(&parsed.event.to_json()).unwrap();
        assert_eq!(record.key(), Some(&b"a"[..]));
        assert_eq!((&event["type"], &event["body"]["state"]), (&json!("weir_alert"), &json!(state)));
        assert_eq!(event["source"]["principals"], json!(["boiler-7"]));
    }
}

#[test]
fn a_wrong_kafka_property_is_named_without_its_value() {
    let kafka = json!({"brokers": stack::brokers(), "properties": {"sasl.pasword": "hush"}});
    let task = Task::new(json!({"notify": [{"kafka": kafka}]}));
    let error = Courier::start(&task.config, task.store.clone(), TASK).err().unwrap().to_string();
    assert!(error.contains("sasl.pasword") && !error.contains("hush"), "{error}");
}

struct Alertmanager {
    process: Child,
    url: String,
    _folder: TempDir,
}

impl Alertmanager {
    fn start(address: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("am.yml"), "route: {receiver: none}\nreceivers: [{name: none}]\n").unwrap();
        let process = Command::new("prometheus-alertmanager")
            .args([
                "--config.file=am.yml",
                "--storage.path=.",
                "--cluster.listen-address=",
                "--web.listen-address",
                address,
            ])
            .current_dir(folder.path())
            .stderr(Stdio::null())
            .spawn()
            .expect("install Debian's prometheus-alertmanager");
        Self { process, url: format!("http://{address}/api/v2/alerts"), _folder: folder }
    }

    fn active(&self) -> Vec<Value> {
        let answer = ureq::get(&self.url).call().and_then(|mut answer| answer.body_mut().read_to_string());
        answer.map_or_else(|_| Vec::new(), |text| serde_json::from_str(&text).unwrap())
    }
}

impl Drop for Alertmanager {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn alertmanager_hears_of_an_episode_until_it_ends_even_after_restarts() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let task = Task::new(json!({"notify": [{"alertmanager": {"url": format!("http://{address}/")}}]}));
    let alert = Alert { labels: [("1st.line".into(), "℃".into())].into(), key: String::new(), ..firing("a") };
    let server = Alertmanager::start(&address);
    task.publish(1, std::slice::from_ref(&alert));
    assert_eq!(counts(&task.courier(1).finish(PATIENCE)[0]), [0, 1, 0, 0]);
    let shown = &server.active()[0];
    assert_eq!(
        shown["labels"],
        json!({"alertname": "overheat", "alert_id": "a", "severity": "critical", "workflow": "10001",
            "type": "reading", "_1st_line": "℃"})
    );
    assert!(shown["endsAt"].as_str().unwrap() > zone::iso(alert.fired_at + 120_000, 0).as_str());

    drop(server);
    let (server, courier) = (Alertmanager::start(&address), task.courier(1));
    eventually(|| server.active().len() == 1);
    task.publish(2, &[resolved(&alert)]);
    courier.wake(2);
    assert_eq!(counts(&courier.finish(PATIENCE)[0]), [0, 1, 0, 0]);
    assert_eq!((server.active().len(), task.rows("/firing/")), (0, 0));
}
