//! What the first release stored still opens, and goes on as it did there. The fixture's README describes the files.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Arc, mpsc};

use flate2::read::GzDecoder;
use serde_json::{Value, json};
use tempfile::TempDir;
use weir_executor::Workflow;
use weir_executor::sinks::Sink;
use weir_ingest::record::{Item, Reason};
use weir_runtime::checkpoint::Outbox;
use weir_runtime::task::exchange::{Batch, Load};
use weir_schemas::config::Config;
use weir_schemas::rows::Rows;
use weir_schemas::stored::keys;
use weir_schemas::stored::types::{self, STORE_FORMAT};
use weir_schemas::table::{Table, Tables};
use weir_store::{Access, Store};

use crate::support::receiver::Receiver;

/// The webhook's address when the store was made. Nothing is sent there.
const FIRST_URL: &str = "http://127.0.0.1:18931/";
const EVENT_TIME: i64 = 1_740_823_200_000;
const WALL_CLOCK: [&str; 4] = ["updateTime", "firedAt", "resolvedAt", "publishedAt"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}

fn config(url: &str) -> Config {
    Config::parse(&read("weir.yaml").replace("${WEBHOOK_URL}", url)).unwrap()
}

fn objects(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A copy of the release's store, and a webhook that takes everything.
struct Upgraded {
    data: TempDir,
    url: String,
    delivered: mpsc::Receiver<Value>,
}

impl Upgraded {
    fn new() -> Self {
        let data = tempfile::tempdir().unwrap();
        let mut packed = GzDecoder::new(File::open(fixture("weir.db.gz")).unwrap());
        std::io::copy(&mut packed, &mut File::create(data.path().join("weir.db")).unwrap()).unwrap();
        let receiver = Receiver::start();
        let url = receiver.url.clone();
        let (sender, delivered) = mpsc::channel();
        std::thread::spawn(move || {
            for request in receiver.into_requests() {
                let _ = sender.send(serde_json::from_str(&request.body).unwrap());
                request.answer(200);
            }
        });
        let upgraded = Self { data, url, delivered };
        upgraded.move_queue();
        upgraded
    }

    fn store(&self) -> Arc<dyn Store> {
        weir_store::open(&config(&self.url), self.data.path(), Access::Admin).unwrap()
    }

    /// A queue is named after its sink's address, and a test cannot count on one port being free.
    fn move_queue(&self) {
        let [old, new] = [FIRST_URL, &self.url].map(|url| keys::sink_queue("main", &Sink::all(&config(url))[0].id));
        let store = self.store();
        let mut moved = Rows::new(Arc::new(Table::system()));
        let mut stamp = 0;
        let mut visit = |row: weir_schemas::rows::Row| {
            moved.put(&row.key.replace(&old, &new), &[], &row.state);
            moved.delete(&row.key);
            stamp = row.stamp;
            ControlFlow::Continue(())
        };
        store.scan(&Table::system(), old.as_str()..format!("{old}~").as_str(), &mut visit).unwrap();
        assert_eq!(moved.len(), 8, "the same address must name the same queue");
        moved.sort_dedup();
        store.write(&[moved], stamp).unwrap();
    }

    fn output(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
        command.args(arguments).arg("--json").arg("--data").arg(self.data.path());
        command.current_dir(fixture("")).env("WEBHOOK_URL", &self.url).output().unwrap()
    }

    fn weir(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.output(arguments);
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        objects(&String::from_utf8(output.stdout).unwrap())
    }
}

/// Whether `found` has all that `expected` has. It may have more fields.
fn holds(found: &Value, expected: &Value) -> bool {
    match expected {
        Value::Object(fields) => fields.iter().all(|(name, value)| match name.as_str() {
            "trace" => holds(&objects(found[name].as_str().unwrap())[0], &objects(value.as_str().unwrap())[0]),
            _ if WALL_CLOCK.contains(&name.as_str()) => found[name].is_null() == value.is_null(),
            _ => found.get(name).is_some_and(|field| holds(field, value)),
        }),
        Value::Array(items) => found.as_array().is_some_and(|found| {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| holds(found, item))
        }),
        _ => found == expected,
    }
}

fn assert_as_released(name: &str, found: &[Value]) {
    let expected = objects(&read(&format!("expected/{name}.jsonl")));
    assert_eq!(found.len(), expected.len(), "{name}");
    for (found, expected) in found.iter().zip(&expected) {
        assert!(holds(found, expected), "{name}\n   found: {found}\nexpected: {expected}");
    }
}

#[test]
fn the_types_that_the_release_stored_are_not_taken_for_missing() {
    let store = Upgraded::new();
    let file = store.data.path().join("other.jsonl");
    fs::write(&file, json!({"type": "other", "observedTime": EVENT_TIME}).to_string()).unwrap();
    let summary = store.weir(&["run", "--keep-open", file.to_str().unwrap()]).pop().unwrap();
    assert_eq!((&summary["stored"], &summary["notes"]), (&json!(1), &json!([])));
    assert_eq!(store.weir(&["status"])[0]["notes"], json!([]));
}

#[test]
fn the_store_goes_on_as_it_does_in_the_release() {
    let store = Upgraded::new();
    assert_eq!(store.weir(&["verify"]).pop().unwrap()["rows_changed"], 0);
    assert_eq!(store.weir(&["run", "--keep-open", "first.jsonl"]).pop().unwrap()["read"], 0);
    let counts = store.weir(&["run", "second.jsonl"]).pop().unwrap();
    assert_as_released("counts", &[counts]);
    for line in read("queries.txt").lines() {
        let (name, query) = line.split_once(' ').unwrap();
        assert_as_released(name, &store.weir(&["sql", query]));
    }
    assert_as_released("workflows", &store.weir(&["workflow", "list"]));
    assert_eq!(store.weir(&["verify"]).pop().unwrap()["rows_changed"], 0);
}

#[test]
fn queued_notices_are_sent_and_their_episodes_resolve() {
    let store = Upgraded::new();
    store.weir(&["run", "second.jsonl"]);
    let delivered: Vec<Value> = store.delivered.try_iter().collect();
    assert_eq!(delivered.len(), 12);
    let (queued, later) = delivered.split_at(4);
    let mut names: Vec<_> = queued.iter().map(|notice| format!("{} {}", notice["name"], notice["key"])).collect();
    names.sort();
    assert_eq!(names, [r#""hot" "boiler-1""#, r#""spike" "boiler-1""#, r#""spike" "boiler:2""#, r#""unpaid" "B""#]);
    for notice in queued {
        assert_eq!(notice["state"], "firing");
        assert!(later.iter().any(|end| end["alertId"] == notice["alertId"] && end["state"] == "resolved"), "{notice}");
    }
    let hot = queued.iter().find(|notice| notice["name"] == "hot").unwrap();
    assert!(holds(hot, &json!({"workflowVersion": "1:7", "severity": "critical", "labels": {"team": "boilers"}})));
}

#[test]
fn a_store_or_a_task_of_a_later_format_is_refused() {
    for key in [keys::SETTINGS.to_owned(), keys::manifest("main")] {
        let upgraded = Upgraded::new();
        let store = upgraded.store();
        let old = store.get(&Table::system(), std::slice::from_ref(&key)).unwrap().remove(0).unwrap();
        let mut new: Value = serde_json::from_slice(&old.state).unwrap();
        new["format"] = json!(STORE_FORMAT + 1);
        assert!(store.swap(&key, Some(&old.state), new.to_string().as_bytes(), &[], old.stamp).unwrap());

        let output = upgraded.output(&["run", "second.jsonl"]);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("upgrade weir"), "{output:?}");
    }
}

#[test]
fn workflows_keep_their_digests() {
    let digests = read("digests.txt");
    assert_eq!(digests.lines().count(), 5);
    for line in digests.lines() {
        let (file, digest) = line.split_once(' ').unwrap();
        assert_eq!(Workflow::read(&fixture(file), &config(FIRST_URL)).unwrap().digest(), digest, "{file}");
    }
}

#[test]
fn an_outbox_reads_and_is_written_the_same() {
    let bytes = fs::read(fixture("outbox.bin")).unwrap();
    let outbox: Outbox = types::OUTBOX.decode(&bytes).unwrap();
    let expiring = Tables::of(&Config::parse("retention: {ods: 30d}").unwrap());
    let Tables { rejects, late, windows, joined, alerts, seen, system, .. } = Tables::of(&config(FIRST_URL));
    let tables: Vec<_> = outbox.rows.iter().map(|rows| &rows.table).collect();
    assert_eq!(tables, [&expiring.events, &system, &rejects, &late, &windows[1], &joined[0], &alerts, &seen]);
    assert_eq!(outbox.rows[0].get(0).key, b"000250301180000:boiler-1:reading:::");
    assert_eq!(outbox.rows[1].get(0).state, b"state");
    assert!(outbox.rows[1].get(1).is_delete());
    assert_eq!(outbox.messages[0].stamp, EVENT_TIME + 60_000);
    assert_eq!(outbox.messages[0].bytes, fs::read(fixture("batch-of-events.bin")).unwrap());
    assert_eq!(types::OUTBOX.encode(&outbox), bytes);
}

/// Reads a batch, and checks that it would be written the same. Compression may differ.
fn batch(name: &str) -> Batch {
    let bytes = fs::read(fixture(name)).unwrap();
    let batch = Batch::decode(&bytes, 0, 0).unwrap();
    assert_eq!(
        types::BATCH.encode(&(&batch.header, &batch.load)),
        lz4_flex::decompress_size_prepended(&bytes).unwrap()
    );
    batch
}

#[test]
fn a_batch_of_items_reads_and_is_written_the_same() {
    let Batch { header, load: Load::Items(items), .. } = batch("batch-of-items.bin") else { panic!() };
    assert_eq!((header.generation, &*header.sender, header.topic), (77, "events/2", Some(("events".into(), 3))));
    assert_eq!((header.from, header.to, header.end), (39, 42, Some(50)));
    assert_eq!((header.high, header.idle, header.elapsed), (EVENT_TIME, false, 1250));
    let [(40, Item::Event(parsed)), (41, Item::Reject(reject)), (42, Item::Empty)] = &items[..] else { panic!() };
    assert_eq!((parsed.event.time(), parsed.event.value()), (EVENT_TIME, Some(81.5)));
    assert!(parsed.fingerprint.is_some());
    assert_eq!(
        (reject.reason, &*reject.origin, &*reject.payload),
        (Reason::InvalidJson, "events/2@40", &b"{broken"[..])
    );
}

#[test]
fn a_batch_of_events_reads_and_is_written_the_same() {
    let Batch { header, load: Load::Events(events), .. } = batch("batch-of-events.bin") else { panic!() };
    assert_eq!((header.generation, &*header.sender, header.topic), (77, "ingest-0", None));
    assert_eq!((header.from, header.to, header.end), (4, 5, None));
    assert_eq!((header.high, header.idle, header.elapsed), (EVENT_TIME, true, 500));
    assert_eq!((events.len(), events[0].principal(), events[0].value()), (1, "boiler-1", Some(81.5)));
}
