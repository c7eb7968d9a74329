//! What the first release could leave in a checkpoint. The simulator checks the protocol itself.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_executor::alert::Alert;
use weir_schemas::config::Config;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::stored::{keys, types};
use weir_schemas::table::{Table, Tables, alert};
use weir_store::Store;
use weir_store::memory::MemoryStore;

use super::blob::{Blob, FORMAT_1_STAMP, Writer};
use super::manifest::Unpublished;
use super::topology::MAIN;
use super::{Manifest, Outbox};
use crate::testing::{TEN, TestRun, claim, event};

fn huge_alert() -> Alert {
    Alert {
        id: "250301100000-0".into(),
        version: "1:1".parse().unwrap(),
        name: "w".into(),
        severity: "warning".into(),
        labels: BTreeMap::new(),
        key: "a".into(),
        event_type: "t".into(),
        message: "kept".into(),
        shadow: false,
        window_start: TEN,
        window_end: TEN,
        resolved_window_start: None,
        fired_at: TEN,
        resolved_at: None,
        outputs: "{}".into(),
        trace: json!({"window": {"note": "x".repeat(13 << 20)}}).to_string(),
    }
}

/// A store whose last commit is durable and not yet published.
fn with_outbox(rows: Vec<Rows>) -> Arc<MemoryStore> {
    let mut system = Rows::new(Arc::new(Table::system()));
    let mut writer = Writer::new(Blob { epoch: 1, number: 1, chunks: 0, bytes: 0 }, MAIN, &mut system);
    types::OUTBOX.append(&mut writer, &Outbox { rows, messages: Vec::new() });
    let unpublished = vec![Unpublished { commit: 1, stamp: TEN, outbox: writer.finish() }];
    let manifest = Manifest { format: 1, epoch: 1, commit: 1, stamp: TEN, unpublished, ..Manifest::default() };
    let store = Arc::new(MemoryStore::default());
    store.write(&[system], FORMAT_1_STAMP).unwrap();
    assert!(store.swap(&keys::manifest(MAIN), None, &manifest.encode(), &[], TEN).unwrap());
    store
}

fn blobs(store: &MemoryStore) -> Vec<Row> {
    store.select(&Table::system(), |row| row.key.starts_with(&keys::blobs(MAIN)))
}

#[test]
fn an_outbox_with_rows_that_hbase_refuses_is_published_without_them() {
    let tables = Tables::of(&Config::default());
    let [mut alerts, mut notices, mut windows] =
        [&tables.alerts, &tables.system, &tables.windows[0]].map(|table| Rows::new(table.clone()));
    huge_alert().write(&mut alerts);
    notices.put("notice", &[], &types::NOTICE.encode(&huge_alert()));
    windows.put("fits", &[], b"state");
    windows.put(&"x".repeat(40_000), &[], b"state");
    let store = with_outbox(vec![alerts, notices, windows]);

    claim(&store).recover(&mut |_| Ok(()), &|_| Ok(())).unwrap();

    let stored = store.row(&tables.alerts, &huge_alert().id).unwrap();
    let trace: Value = serde_json::from_str(stored.cells().text(alert::TRACE)).unwrap();
    assert_eq!((stored.cells().text(alert::MESSAGE), &trace["cut"]), ("kept", &json!(true)));
    let notice: Alert = types::NOTICE.decode(&store.row(&tables.system, "notice").unwrap().state).unwrap();
    assert_eq!(notice.trace, trace.to_string());
    let kept: Vec<_> = store.select(&tables.windows[0], |_| true).into_iter().map(|row| row.key).collect();
    assert_eq!(kept, ["fits"]);
}

#[test]
fn blobs_with_the_timestamp_1_are_written_again_with_the_time() {
    let mut run = TestRun::new("{}");
    run.take([event("t", TEN, "a", 1)]);
    let store = run.restart("{}").store;
    assert!(!blobs(&store).is_empty() && blobs(&store).iter().all(|row| row.stamp > TEN));

    let old = Arc::new(MemoryStore::default());
    for row in store.select(&Table::system(), |_| true) {
        old.put(&Table::system(), Row { stamp: FORMAT_1_STAMP, ..row });
    }
    let mut log = claim(&old);
    log.recover(&mut |_| Ok(()), &|_| Ok(())).unwrap();
    log.compact().unwrap();
    log.release().unwrap();
    assert!(blobs(&old).iter().all(|row| row.stamp > TEN));
    let run = TestRun::on(old, "{}");
    assert_eq!(run.task.keyed_stage().aggregations().next().unwrap().open_keys(), 1);
}
