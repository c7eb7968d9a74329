//! What only HBase needs: Phoenix's own bytes, its DDL, and gateways that fail.

use std::collections::BTreeMap;
use std::io::{BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use hbase_thrift::hbase::{HbaseSyncClient, THbaseSyncClient};
use serde_json::json;
use thrift::protocol::{TBinaryInputProtocol, TBinaryOutputProtocol};
use weir_schemas::config::{Config, HBase, Layout};
use weir_schemas::packed::Datum;
use weir_schemas::rows::Rows;
use weir_schemas::table::{Tables, ods};
use weir_schemas::time::zone::now;
use weir_schemas::{ErrorKind, Result};
use weir_store::{Access, Store};

use crate::support::proxy::Proxy;
use crate::support::stack::{self, phoenix};
use crate::support::tables::{events, first, on_hbase, put, text};

/// For the tests that change no table's definition.
static SHARED: LazyLock<Config> = LazyLock::new(|| on_hbase("layout: packed", ""));

pub fn open(config: &Config) -> Result<Arc<dyn Store>> {
    weir_store::open(config, Path::new(""), Access::Own)
}

pub fn changed(config: &Config, change: impl FnOnce(&mut HBase)) -> Config {
    let mut config = config.clone();
    change(config.store.hbase.as_mut().unwrap());
    config
}

fn through(addresses: &[&str]) -> Result<Arc<dyn Store>> {
    open(&changed(&SHARED, |hbase| hbase.thrift = addresses.iter().map(|address| address.to_string()).collect()))
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, words: &[&str]) {
    let error = outcome.err().expect("an error");
    let shown = error.to_string();
    assert!(error.kind == kind && error.hint.is_some() && words.iter().all(|word| shown.contains(word)), "{error:?}");
}

pub fn bare_client() -> impl THbaseSyncClient {
    let socket = TcpStream::connect(stack::thrift()).unwrap();
    let input = TBinaryInputProtocol::new(BufReader::new(socket.try_clone().unwrap()), true);
    HbaseSyncClient::new(input, TBinaryOutputProtocol::new(socket, true))
}

#[test]
fn a_packed_row_has_the_bytes_of_phoenixs_own_upsert() {
    let (store, table, schema) = (open(&SHARED).unwrap(), Tables::of(&SHARED).events, &SHARED.store.schema);
    let cells = |key: &str| {
        let row = bare_client().get_row(format!("{schema}:t_ods_event").into(), key.into(), BTreeMap::new());
        let cells = row.unwrap().remove(0).columns.unwrap();
        cells.into_iter().map(|(name, cell)| (name, cell.value.unwrap())).collect::<Vec<_>>()
    };
    // The starts of the elements widen at a body of 32,750 bytes or so.
    let lengths = [0, 5, 32_749, 32_750, 32_751, 32_752, 32_753, 40_000];
    for (length, extra) in lengths.into_iter().flat_map(|length| [(length, ""), (length, "é")]) {
        let (body, key) = ("b".repeat(length), format!("~{length}{extra}"));
        phoenix(&format!(
            r#"upsert into "{schema}"."t_ods_event" ("ROW", "body", "eventTime", "value", "extra")
               values ('{key} phoenix', '{body}', -199, -1.5, '{extra}')"#
        ));
        let mut rows = Rows::new(table.clone());
        let numbers = [(ods::EVENT_TIME, Datum::Int(-199)), (ods::VALUE, Datum::Double(-1.5))];
        put(&mut rows, &key, &[numbers, [(ods::BODY, text(&body)), (ods::EXTRA, text(extra))]].concat());
        store.write(&[rows], now()).unwrap();
        assert!(cells(&key) == cells(&format!("{key} phoenix")), "{key}");
    }
}

#[test]
fn a_period_is_read_without_the_rest_of_the_table() {
    let (proxy, table) = (Proxy::to(stack::thrift()), Tables::of(&SHARED).events);
    let times: Vec<_> = (0..100_000).map(|number| 1_740_787_200_000 + number).collect();
    let rows = [events(&table, 0, &times, "body")];
    open(&SHARED).unwrap().write(&rows, now()).unwrap();
    let store = through(&[&proxy.address]).unwrap();
    assert_eq!(first(usize::MAX, |visit| store.scan_events(&table, times[50_000]..times[53_000], visit)).len(), 3000);
    assert!(proxy.answered_bytes() < rows[0].bytes() / 5, "{} of {}", proxy.answered_bytes(), rows[0].bytes());
}

#[test]
fn a_wrong_port_gives_a_message() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let web_server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        let _ = socket.read_to_end(&mut Vec::new());
    });
    let config = Config::parse(&format!("store: {{hbase: {{thrift: ['{address}']}}}}")).unwrap();
    assert_fails(open(&config), ErrorKind::Unavailable, &[&address, "does not speak Thrift", "store.hbase.thrift"]);
    web_server.join().unwrap();
    assert_fails(open(&config), ErrorKind::Unavailable, &[&address, "refused"]);
}

#[test]
fn calls_spread_over_gateways_and_go_on_until_the_last_has_stopped() {
    let (one, other) = (Proxy::to(stack::thrift()), Proxy::to(stack::thrift()));
    let (store, address) = (through(&[&one.address, &other.address]).unwrap(), other.address.clone());
    let list = || store.list("settings".."settings~");
    assert!(list().is_ok() && one.answered_bytes() > 0 && other.answered_bytes() > 0);
    drop(one);
    (0..4).for_each(|_| assert_eq!(list().unwrap(), ["settings"]));
    drop(other);
    assert_fails(list(), ErrorKind::Unavailable, &[&address, "hbase thrift start"]);
}

#[test]
fn a_dropped_connection_goes_unnoticed_and_a_swap_is_never_sent_twice() {
    let proxy = Proxy::to(stack::thrift());
    let store = through(&[&proxy.address]).unwrap();
    proxy.drop_connections();
    assert!(store.swap("once", None, b"1", &[], now()).unwrap());

    // A second attempt would find "2", and answer that nothing was swapped.
    proxy.lose_next_answer();
    assert_fails(store.swap("once", Some(b"1"), b"2", &[], now()), ErrorKind::Unavailable, &[&proxy.address]);
    let state = || store.get(&Tables::of(&SHARED).system, &["once".into()]).unwrap().remove(0).unwrap().state;
    assert_eq!(state(), b"2");
    proxy.lose_next_answer();
    assert_eq!(state(), b"2");
}

#[test]
fn settings_that_contradict_the_tables_are_named() {
    open(&SHARED).unwrap();
    let refused = |config: &Config, words: &[&str]| assert_fails(open(config), ErrorKind::Usage, words);
    refused(&changed(&SHARED, |hbase| hbase.layout = Layout::Columns), &["t_ods_event", "layout: packed"]);
    refused(&changed(&SHARED, |hbase| hbase.salt_buckets = 4), &["t_ods_event", "salt_buckets: 0"]);
    refused(&changed(&SHARED, |hbase| hbase.namespace_mapping = false), &["namespace_mapping: true"]);
    refused(&Config { timezone: "+01:00".parse().unwrap(), ..SHARED.clone() }, &["`timezone` to UTC"]);
}

#[test]
fn the_ddl_adds_what_is_missing_and_keeps_the_ttl_in_step() {
    let measures = |measures: &str| format!("aggregations: [{{name: a, size: 1m, measures: {{{measures}}}}}]");
    let mut config = on_hbase("layout: packed", &(measures("old: {sum: value}") + "\nretention: {ods: 2d, dws: 90s}"));
    let schema = config.store.schema.clone();
    let (name, physical) =
        (format!(r#""{schema}"."t_dws_event_with_aggregated_of_a""#), "t_dws_event_with_aggregated_of_a");
    let ttl = |table: &str| {
        let mut families = bare_client().get_column_descriptors(format!("{schema}:{table}").into()).unwrap();
        families.remove(&b"info:"[..]).unwrap().time_to_live.unwrap()
    };
    assert_eq!([ttl(physical), ttl("t_sys_seen"), ttl("t_ads_alert")], [90, 172_800, i32::MAX]);
    assert_eq!(bare_client().get_table_regions(format!("{schema}:t_ods_event").into()).unwrap().len(), 4);

    config.aggregations = Config::parse(&measures("new: {last: id}")).unwrap().aggregations;
    config.retention.dws = None;
    assert_fails(open(&config), ErrorKind::Usage, &[physical, "`new`", "weir schema"]);
    stack::run_script(&weir_store::ddl(&config));
    assert_eq!(ttl(physical), i32::MAX);

    // A dropped column leaves a gap among the elements.
    phoenix(&format!(r#"alter table {name} drop column "old""#));
    let (store, table) = (open(&config).unwrap(), Tables::of(&config).windows.remove(0));
    let mut rows = Rows::new(table.clone());
    rows.pack("k", b"state", |row| {
        (1..table.columns.len()).fold(row, |row, _| row.null()).text("shown");
    });
    let rows = [rows];
    store.write(&rows, now()).unwrap();
    assert_eq!(phoenix(&format!(r#"select "new" from {name}"#)), [json!({"new": "shown"})]);
    assert_eq!(store.get(&table, &["k".into()]).unwrap()[0].as_ref().unwrap().cells, rows[0].get(0).cells);

    phoenix(&format!("drop table {name}"));
    let missing = [physical, "does not exist", &stack::thrift(), "weir schema"];
    assert_fails(open(&config), ErrorKind::Usage, &missing);
    assert_fails(store.write(&rows, now()), ErrorKind::Usage, &missing);
    phoenix(&format!(
        r#"create table {name} ("ROW" varchar primary key, "info"."count" varchar) COLUMN_ENCODED_BYTES=0"#
    ));
    assert_fails(open(&config), ErrorKind::Usage, &[physical, "was not made by `weir schema`"]);
}

#[test]
fn the_alter_statements_alone_bring_a_ttl_up_to_date() {
    let mut config = on_hbase("layout: packed", "");
    config.retention = Config::parse("retention: {ods: 2d}").unwrap().retention;
    let script = weir_store::ddl(&config);
    let alters: String = script.split_inclusive('\n').filter(|line| line.starts_with("ALTER")).collect();
    assert!(!alters.contains("t_ads_alert"), "{alters}");
    for _ in 0..2 {
        stack::run_script(&alters);
        let table = format!("{}:t_ods_event", config.store.schema);
        let mut families = bare_client().get_column_descriptors(table.into()).unwrap();
        assert_eq!(families.remove(&b"info:"[..]).unwrap().time_to_live, Some(172_800));
    }
    open(&config).unwrap();
}

#[test]
fn a_row_that_hbase_must_refuse_fails_before_anything_is_sent() {
    let (store, tables) = (open(&SHARED).unwrap(), Tables::of(&SHARED));
    let write = |key: &str, state_bytes: usize| {
        let mut rows = Rows::new(tables.system.clone());
        rows.put(&format!("beside {}", key.len() + state_bytes), &[], b"1");
        rows.put(key, &[], &vec![1; state_bytes]);
        store.write(&[rows], now())
    };
    let is_there = |key: &str| store.get(&tables.system, &[key.into()]).unwrap()[0].is_some();
    let longest_key = 32_767 - format!("{}:t_sys_state,,99999999999999", SHARED.store.schema).len();
    let largest_state = (10 << 20) - 31;
    for (key, state_bytes) in [("k".repeat(longest_key), 1), ("l".into(), largest_state)] {
        write(&key, state_bytes).unwrap();
        assert!(is_there(&key));
    }
    for (key, state_bytes) in
        [("k".repeat(longest_key + 1), 1), ("k".repeat(40_000), 1), ("m".into(), largest_state + 1)]
    {
        let error = write(&key, state_bytes).unwrap_err();
        assert!(error.kind == ErrorKind::Failure && error.message.contains("cannot take the row"), "{error}");
        assert!(!is_there(&key) && !is_there(&format!("beside {}", key.len() + state_bytes)));
        assert_eq!(store.swap(&key, None, &vec![1; state_bytes], &[], now()).unwrap_err().kind, ErrorKind::Failure);
    }
    // There is nothing to delete.
    write(&"k".repeat(40_000), 0).unwrap();

    let mut rows = Rows::new(tables.events.clone());
    put(&mut rows, "~large", &[(ods::BODY, text(&"b".repeat(13 << 20)))]);
    assert!(store.write(&[rows], now()).unwrap_err().message.contains("cannot take the row"));
}
