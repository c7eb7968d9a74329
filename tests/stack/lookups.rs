//! Look-ups: their pages on both stores, and their Phoenix queries.

use serde_json::json;
use weir_runtime::query::lookup::{Filter, Lookup, RowKind};
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::time::span::MINUTE;
use weir_store::Store;

use crate::support::job::{Job, TEN, event};
use crate::support::lookups::{ODD_KEY, SETTINGS, TIME, filled};
use crate::support::stack::phoenix;
use crate::support::tables::on_hbase_natively;

/// Look-ups, each with how many rows it finds.
fn cases() -> Vec<(RowKind, Filter, usize)> {
    let within = |from, to| Filter { period: TIME + from..TIME + to, ..Filter::default() };
    let of = |principal: &str, filter| Filter { principal: Some(principal.into()), ..filter };
    vec![
        (RowKind::Events, Filter::default(), 7),
        (RowKind::Events, within(0, 2000), 5),
        (RowKind::Events, within(5, 5), 0),
        (RowKind::Events, of("é2", within(-MINUTE, MINUTE)), 1),
        (RowKind::Windows, of(ODD_KEY, within(1, 30 * MINUTE)), 2),
        (RowKind::Windows, of("", Filter::default()), 4),
        (RowKind::Windows, of("1399", Filter { period: TIME + 1..Millis::MAX, ..Filter::default() }), 3),
        (RowKind::Alerts, within(0, 20 * MINUTE + 1), 3),
        (RowKind::Alerts, Filter { aggregation: Some("10m".into()), ..Filter::default() }, 1),
        (RowKind::Rejects, within(501, 20 * MINUTE + 501), 2),
        (RowKind::Rejects, of("caf", Filter { reason: Some("invalid_json".into()), ..Filter::default() }), 3),
    ]
}

/// Every matching key, read in pages of two.
fn paged(config: &Config, store: &dyn Store, subject: RowKind, mut filter: Filter) -> Vec<String> {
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
    let configs = [Config::parse(SETTINGS).unwrap(), on_hbase_natively("salt_buckets: 2", SETTINGS)];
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

/// It is here because it needs the system's `sqlite3`, which is older than weir's own.
#[test]
fn another_sqlite_sees_the_rows_of_a_table_with_retention() {
    let job = Job::embedded(serde_json::json!({"retention": {"ods": "30d"}}));
    job.run(&[event(TEN, "a", 1.into())], &[]);
    let mut sqlite = std::process::Command::new("sqlite3");
    let output = sqlite.arg(job.path("weir-data/weir.db")).arg("select count(*) from t_ods_event").output().unwrap();
    assert_eq!(output.stdout, b"1\n");
}
