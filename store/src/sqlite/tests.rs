//! What only the embedded store does. The integration tests hold the contract that it shares with HBase.

use std::path::Path;

use weir_schemas::config::{Config, Measure};
use weir_schemas::packed::Datum;
use weir_schemas::rows::Rows;
use weir_schemas::stored::types::STORE_FORMAT;
use weir_schemas::table::{Tables, ods};
use weir_schemas::time::span::{DAY, MINUTE, Span};
use weir_schemas::time::zone;
use weir_schemas::{ErrorKind, Millis, Result, rowkey};

use crate::{Access, Sql, open};

const TIME: Millis = 1_740_787_200_000;

fn events(config: &Config, times: impl Iterator<Item = Millis>) -> Rows {
    let mut rows = Rows::new(Tables::of(config).events);
    for time in times {
        rows.pack(&rowkey::event(time, "p", "t", [""; 3]), b"state", |row| {
            row.null().bytes(b"caf\xe9");
        });
    }
    rows.sort_dedup();
    rows
}

fn sql(config: &Config, folder: &Path, text: &str) -> Result<Vec<Vec<Datum>>> {
    Sql::open(config, folder)?.prepare(text)?.rows().collect()
}

fn refusal(config: &Config, folder: &Path, access: Access) -> (ErrorKind, String) {
    let error = open(config, folder, access).err().unwrap();
    (error.kind, error.to_string())
}

#[test]
fn one_process_owns_the_store_and_others_may_read_and_administer() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    assert!(refusal(&config, folder.path(), Access::Read).1.contains("there is no store"));
    let owner = open(&config, folder.path(), Access::Own).unwrap();
    let (kind, message) = refusal(&config, folder.path(), Access::Own);
    assert!(kind == ErrorKind::Held && message.contains(&format!("process {}", std::process::id())), "{message}");
    assert!(open(&config, folder.path(), Access::Admin).unwrap().swap("k", None, b"v", &[], 1).unwrap());
    let reader = open(&config, folder.path(), Access::Read).unwrap();
    assert_eq!(reader.list("k".."l").unwrap(), ["k"]);
    assert!(reader.swap("k", Some(b"v"), b"w", &[], 2).is_err());
    drop(owner);
    open(&config, folder.path(), Access::Own).unwrap();
}

#[test]
fn of_unsettled_writes_in_a_swap_the_last_of_each_key_counts() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    let store = open(&config, folder.path(), Access::Own).unwrap();
    let mut rows = Rows::new(Tables::of(&config).events);
    let keys = [TIME + 1000, TIME + 999, TIME].map(|time| rowkey::event(time, "p", "t", [""; 3]));
    rows.delete(&keys[0]);
    for state in ["first", "last"] {
        keys.iter().for_each(|key| rows.pack(key, state.as_bytes(), |row| _ = row.null()));
    }
    rows.delete(&keys[1]);
    assert!(store.swap("k", None, b"v", std::slice::from_ref(&rows), 1).unwrap());
    let states: Vec<_> = store.get(&rows.table, &keys).unwrap().into_iter().map(|row| Some(row?.state)).collect();
    assert_eq!(states, [Some(b"last".to_vec()), None, Some(b"last".to_vec())]);
    assert!(keys.is_sorted_by_key(|key| std::cmp::Reverse(super::schema::rank_by_time(key.as_bytes()))));
}

#[test]
fn a_large_commit_reaches_the_file_while_the_store_is_open() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    let store = open(&config, folder.path(), Access::Own).unwrap();
    let mut rows = Rows::new(Tables::of(&config).system);
    rows.put("large", &[], &vec![1; 9 << 20]);
    store.write(&[rows], 1).unwrap();
    let is_copied = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        folder.path().join("weir.db").metadata().unwrap().len() > 9 << 20
    };
    assert!((0..6000).any(is_copied));
    drop(store);
    assert!(!folder.path().join("weir.db-wal").exists());
}

#[test]
fn sql_shows_the_documented_columns_and_finds_a_key_without_a_scan() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    open(&config, folder.path(), Access::Own).unwrap().write(&[events(&config, TIME..TIME + 50)], 1).unwrap();
    let key = rowkey::event(TIME + 7, "p", "t", [""; 3]);
    let text = format!(r#"select * from "rengine"."t_ods_event" where "ROW"='{key}' limit 1; "#);

    let columns = Sql::open(&config, folder.path()).unwrap().prepare(&text).unwrap().columns();
    assert!(columns.iter().eq(["ROW"].iter().chain(ods::COLUMNS.iter().map(|(name, _)| name))));
    let rows = sql(&config, folder.path(), &text).unwrap();
    assert_eq!(rows[0][..3], [Datum::Text(key), Datum::Null, Datum::Text("caf\u{fffd}".into())]);
    let plan = format!("{:?}", sql(&config, folder.path(), &format!("explain query plan {text}")).unwrap());
    assert!(plan.contains("PRIMARY KEY (_second=? AND ROW=?)"), "{plan}");
}

#[test]
fn sql_refuses_everything_but_one_query() {
    let (config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    open(&config, folder.path(), Access::Own).unwrap();
    let copy = folder.path().join("copy.db");
    let failure = |text: &str| sql(&config, folder.path(), text).unwrap_err().to_string();
    for text in [
        "delete from rengine.t_ods_event",
        "delete from rengine._t_ods_event",
        "create temp table t (a)",
        "pragma journal_mode = off",
        "begin",
        &format!("attach '{}' as other", copy.display()),
        &format!("vacuum into '{}'", copy.display()),
    ] {
        assert!(failure(text).contains("read-only"), "{text}: {}", failure(text));
    }
    assert!(!copy.exists());
    assert!(failure("select 1; select 2").contains("one statement"));
    assert!(failure(" ").contains("empty"));
    assert!(failure(r#"select "evenTime" from t_ods_event"#).contains(r#"did you mean "eventTime""#));
    assert!(failure("select * from events").contains("t_ods_event_late"));
}

#[test]
fn expired_rows_are_hidden_from_sql_and_then_deleted_in_steps() {
    let (mut config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    let store = open(&config, folder.path(), Access::Own).unwrap();
    store.write(&[events(&config, TIME..TIME + 12_000)], zone::now() - 2 * DAY).unwrap();
    store.write(&[events(&config, TIME - 5..TIME)], zone::now()).unwrap();
    drop(store);
    config.retention.ods = Some(Span(DAY));
    open(&config, folder.path(), Access::Own).unwrap();
    let counts = "select (select count(*) from t_ods_event), (select count(*) from _t_ods_event)";
    assert_eq!(sql(&config, folder.path(), counts).unwrap(), [[Datum::Int(5), Datum::Int(2010)]]);
    open(&config, folder.path(), Access::Own).unwrap();
    assert_eq!(sql(&config, folder.path(), counts).unwrap(), [[Datum::Int(5), Datum::Int(5)]]);
}

#[test]
fn settings_may_grow_and_never_change() {
    let (mut config, folder) = (Config::default(), tempfile::tempdir().unwrap());
    let value = || "value".parse().unwrap();
    open(&config, folder.path(), Access::Own).unwrap();
    let mut added = config.aggregations[0].clone();
    (added.name, added.measures) = ("more".into(), vec![("m".into(), Measure::Sum(value()))]);
    config.aggregations.push(added);
    // Whole hours move no ten-minute window.
    config.aggregations[0].timezone = Some("+08:00".parse().unwrap());
    open(&config, folder.path(), Access::Own).unwrap();

    let refused = |named: &str, change: &dyn Fn(&mut Config)| {
        let mut changed = config.clone();
        change(&mut changed);
        let (kind, message) = refusal(&changed, folder.path(), Access::Own);
        assert!(kind == ErrorKind::Usage && message.contains(named), "{message}");
    };
    refused("`timezone` to UTC", &|config| config.timezone = "+08:00".parse().unwrap());
    refused("`size` to 10m", &|config| config.aggregations[1].size = Span(20 * MINUTE));
    refused("`slide` to 10m", &|config| config.aggregations[1].slide = Some(Span(MINUTE)));
    refused("`key` to [principal]", &|config| config.aggregations[0].key = vec![value()]);
    refused("`timezone` to UTC", &|config| config.aggregations[0].timezone = Some("+05:45".parse().unwrap()));
    refused("another type", &|config| config.aggregations[1].measures[0].1 = Measure::Last(value()));
    refused("`Count` is taken", &|config| config.aggregations[1].measures[0].0 = "Count".into());

    let mut newer = Rows::new(Tables::of(&config).system);
    newer.put("settings", &[], format!(r#"{{"format": {}}}"#, STORE_FORMAT + 1).as_bytes());
    open(&config, folder.path(), Access::Admin).unwrap().write(&[newer], Millis::MAX).unwrap();
    refused("upgrade weir", &|_| {});
}
