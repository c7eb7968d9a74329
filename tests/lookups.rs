//! Look-ups: their pages, their Phoenix queries, and what the commands print.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_runtime::lookup::{Filter, Lookup, Subject};
use weir_schemas::config::Config;
use weir_schemas::packed::Datum::Int;
use weir_schemas::rows::Rows;
use weir_schemas::span::MINUTE;
use weir_schemas::table::{Tables, alert, dws};
use weir_schemas::{Millis, rowkey, zone};
use weir_store::{Access, Store};

use crate::support::stack::phoenix;
use crate::support::tables::{events, on_hbase, put, text};

const SETTINGS: &str = "timezone: '+08:00'";
/// 2025-03-01T00:00Z.
const TIME: Millis = 1_740_787_200_000;
const ODD_KEY: &str = "0700:'\\\n\u{1b}";

fn filled(config: &Config, folder: &Path) -> Arc<dyn Store> {
    let (tables, grid) = (Tables::of(config), config.grid(&config.aggregations[0]));
    let times = [-1, 999, 999, 999, 1000, 1001, 2000].map(|time| TIME + time);
    let [mut windows, mut alerts, mut rejects] =
        [&tables.windows[0], &tables.alerts, &tables.rejects].map(|it| Rows::new(it.clone()));
    for start in (0..4).map(|number| TIME + number * 10 * MINUTE) {
        for key in (0..1400).map(|number| format!("{number:04}")).chain([ODD_KEY.into(), String::new()]) {
            let mut row = grid.row_key(grid.first_starting_from(start), "");
            rowkey::push_part(&mut row, &key);
            put(&mut windows, &(row + ":t"), &[(dws::WINDOW_START, Int(start)), (dws::PRINCIPALS, text(&key))]);
        }
        let trace = json!({"aggregation": if start == TIME { "10m" } else { "10min" }}).to_string();
        let given = [(alert::WINDOW_START, Int(start)), (alert::MESSAGE, text("=1+1")), (alert::TRACE, text(&trace))];
        put(&mut alerts, &format!("{}-a", rowkey::time_bound(start)), &given);
        rejects.pack(&format!("{}:r", rowkey::time_bound(start + config.offset())), &[], |row| {
            row.text(if start == TIME { "bad_time" } else { "invalid_json" }).null().null().bytes(b"{caf\xe9");
            row.int(start + 500).null();
        });
    }
    let mut rows = [events(&tables.events, config.offset(), &times, "5"), windows, alerts, rejects];
    rows.iter_mut().for_each(Rows::settle);
    let store = weir_store::open(config, folder, Access::Own).unwrap();
    store.write(&rows, zone::now()).unwrap();
    store
}

/// Look-ups, each with how many rows it finds.
fn cases() -> Vec<(Subject, Filter, usize)> {
    let within = |from, to| Filter { period: TIME + from..TIME + to, ..Filter::default() };
    let of = |principal: &str, filter| Filter { principal: Some(principal.into()), ..filter };
    vec![
        (Subject::Events, Filter::default(), 7),
        (Subject::Events, within(0, 2000), 5),
        (Subject::Events, within(5, 5), 0),
        (Subject::Events, of("é2", within(-MINUTE, MINUTE)), 1),
        (Subject::Windows, of(ODD_KEY, within(1, 30 * MINUTE)), 2),
        (Subject::Windows, of("", Filter::default()), 4),
        (Subject::Windows, of("1399", Filter { period: TIME + 1..Millis::MAX, ..Filter::default() }), 3),
        (Subject::Alerts, within(0, 20 * MINUTE + 1), 3),
        (Subject::Alerts, Filter { aggregation: Some("10m".into()), ..Filter::default() }, 1),
        (Subject::Rejects, within(501, 20 * MINUTE + 501), 2),
        (Subject::Rejects, of("caf", Filter { reason: Some("invalid_json".into()), ..Filter::default() }), 3),
    ]
}

/// Every matching key, read in pages of two.
fn paged(config: &Config, store: &dyn Store, subject: Subject, mut filter: Filter) -> Vec<String> {
    let mut keys = Vec::new();
    loop {
        let (page, next) = Lookup::new(config, subject, filter.clone()).unwrap().page(store, 2).unwrap();
        keys.extend(page.into_iter().map(|row| row.key));
        filter.after = next;
        if filter.after.is_none() {
            return keys;
        }
    }
}

#[test]
fn both_stores_and_the_printed_query_give_the_same_rows() {
    let folder = tempfile::tempdir().unwrap();
    let configs = [Config::parse(SETTINGS).unwrap(), on_hbase("salt_buckets: 2", SETTINGS)];
    let stores = configs.each_ref().map(|config| filled(config, folder.path()));
    for (subject, filter, count) in cases() {
        let sql = Lookup::new(&configs[1], subject, filter.clone()).unwrap().sql(None);
        let queried: Vec<_> = phoenix(&sql).iter().map(|row| row["ROW"].as_str().unwrap().to_owned()).collect();
        assert_eq!(queried.len(), count, "{subject:?} {filter:?}");
        for (config, store) in configs.iter().zip(&stores) {
            assert_eq!(paged(config, &**store, subject, filter.clone()), queried, "{subject:?} {filter:?}");
        }
        if filter.period != Filter::default().period {
            let plan = json!(phoenix(&format!("explain {sql}"))).to_string();
            assert!(!plan.contains("FULL SCAN"), "{plan:.400}");
        }
    }
}

#[test]
fn the_commands_print_json_csv_and_tables() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("weir.yaml"), SETTINGS).unwrap();
    let _running = filled(&Config::parse(SETTINGS).unwrap(), &home.path().join("weir-data"));
    let weir = |status, arguments: &[&str]| {
        let done = Command::new(env!("CARGO_BIN_EXE_weir")).args(arguments).current_dir(&home).output().unwrap();
        let printed = String::from_utf8([done.stdout, done.stderr].concat()).unwrap();
        assert_eq!(done.status.code(), Some(status), "{arguments:?}: {printed}");
        printed
    };
    let objects = |arguments: &[&str]| -> Vec<Value> {
        weir(0, &[arguments, &["--json"]].concat()).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    };

    let found = objects(&["events", "--from", "2025-03-01T08:00:01", "--to", "-2h", "--limit", "2"]);
    assert_eq!(found.iter().map(|event| &event["source"]["time"]).collect::<Vec<_>>(), [TIME + 1000, TIME + 1001]);
    assert_eq!(objects(&["windows"]).len(), 4 * 1402);
    let [reject] = &objects(&["rejects", "--reason", "bad_time"])[..] else { panic!() };
    assert_eq!([&reject["payload"], &reject["payloadBase64"]], ["{caf\u{fffd}", "e2NhZuk="]);
    assert_eq!(objects(&["sql", r#"select count(*) as "n" from "rengine"."t_ads_alert";"#]), [json!({"n": 4})]);
    assert_eq!(weir(0, &["sql", "select message from t_ads_alert limit 1", "--csv"]), "message\n'=1+1\n");
    assert!(weir(0, &["alerts", "--csv"]).starts_with("ROW,alertId,"));

    let table = weir(0, &["windows", "--principal", ODD_KEY]);
    assert!(table.contains("2025-03-01T08:10:00+08:00") && !table.contains('\u{1b}'), "{table}");
    assert!(weir(0, &["windows"]).contains("the first 100 rows"));
    assert!(weir(2, &["windows", "--aggregation", "5m"]).contains("choose one of: 10m"));
    assert!(weir(2, &["events", "--from", "yesterday"]).contains("is not a time"));
    assert!(weir(1, &["sql", "delete from t_ods_event"]).contains("read-only"));
    assert!(weir(1, &["alerts", "--data", "elsewhere"]).contains("there is no store in elsewhere"));
}
