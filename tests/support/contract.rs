//! What every store promises: one suite for the store in memory, for SQLite, and for HBase in each layout with and without salt.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Table, Tables, dws, rejected};
use weir_schemas::time::span::{DAY, HOUR, SECOND};
use weir_schemas::time::zone::now;
use weir_store::memory::MemoryStore;
use weir_store::{Access, Sql, Store};

use super::stack;
use super::tables::{as_stored, events, first};

pub const SETTINGS: &str = "
timezone: '+08:00'
retention: {rejected: 1d}
aggregations: [{name: 10m, size: 10m, measures: {spent: {sum: value}, model: {last: id}}}]";
const TIME: Millis = 1_740_787_200_000;
const ALL: usize = usize::MAX;

pub struct Contract {
    store: Arc<dyn Store>,
    tables: Tables,
    config: Config,
    /// `None` for the store in memory, which has no SQL.
    folder: Option<tempfile::TempDir>,
    stamp: Millis,
}

/// A DWS row with a count, and the name of each measure of text as its value.
fn window(table: &Arc<Table>, key: &str, count: Option<i64>, state: &[u8]) -> Rows {
    let mut rows = Rows::new(table.clone());
    rows.pack(key, state, |row| {
        for column in &table.columns {
            match column.name.as_str() {
                "count" => row.int(count),
                "spent" | "gone" => row.double(-2.5),
                "model" => row.text("model"),
                _ => row.null(),
            };
        }
    });
    rows
}

impl Contract {
    pub fn check(config: Config) {
        let folder = tempfile::tempdir().unwrap();
        let store = weir_store::open(&config, folder.path(), Access::Own).unwrap();
        Self::check_store(store, config, Some(folder));
    }

    pub fn check_in_memory(config: Config) {
        Self::check_store(Arc::new(MemoryStore::default()), config, None);
    }

    fn check_store(store: Arc<dyn Store>, config: Config, folder: Option<tempfile::TempDir>) {
        let contract = Self { store, tables: Tables::of(&config), config, folder, stamp: now() };
        contract.the_newest_stamp_wins_whole();
        contract.columns_go_by_name();
        contract.keys_scan_in_order();
        contract.events_scan_in_time_order();
        contract.expired_rows_are_gone_and_payloads_stay_raw();
        contract.system_rows_swap_and_hold_blobs();
    }

    fn write(&self, rows: &Rows, later: Millis) {
        self.store.write(std::slice::from_ref(rows), self.stamp + later).unwrap();
    }

    fn get(&self, table: &Table, key: &str) -> Option<Row> {
        self.store.get(table, &[key.into()]).unwrap().remove(0)
    }

    fn has_sql(&self) -> bool {
        self.folder.is_some()
    }

    /// `{}` in the query stands for the table.
    fn sql(&self, table: &Table, query: &str) -> Vec<Value> {
        let query = query.replace("{}", &format!(r#""{}"."{}""#, self.config.store.schema, table.name));
        if self.config.store.hbase.is_some() {
            return stack::phoenix(&query);
        }
        let session = Sql::open(&self.config, self.folder.as_ref().unwrap().path()).unwrap();
        let mut query = session.prepare(&query).unwrap();
        let names = query.columns();
        query.rows().map(|row| names.iter().zip(row.unwrap()).map(|(name, it)| (name, json!(it))).collect()).collect()
    }

    fn the_newest_stamp_wins_whole(&self) {
        let table = &self.tables.windows[0];
        let row = |count, state: &[u8]| window(table, "a", count, state);
        let holds = |rows: &Rows, later| assert_eq!(self.get(table, "a"), as_stored(rows, self.stamp + later).pop());
        let mut delete = Rows::new(table.clone());
        delete.delete("a");

        self.write(&row(Some(1), b"one"), 2);
        self.write(&row(Some(2), b"older"), 1);
        self.write(&delete, 1);
        holds(&row(Some(1), b"one"), 2);
        self.write(&row(Some(3), b"equal"), 2);
        holds(&row(Some(3), b"equal"), 2);
        self.write(&row(None, b""), 3);
        holds(&row(None, b""), 3);
        self.write(&delete, 4);
        assert_eq!(self.get(table, "a"), None);
        assert!(!self.has_sql() || self.sql(table, "select * from {}").is_empty());
        self.write(&row(Some(-5), b"back"), 5);
        holds(&row(Some(-5), b"back"), 5);

        if !self.has_sql() {
            return;
        }
        let shown = self.sql(table, r#"select * from {} where "count" < 0 order by "spent""#).remove(0);
        let names = dws::COLUMNS.iter().map(|(name, _)| *name).chain(["spent", "model"]);
        assert!(shown.as_object().unwrap().keys().eq(["ROW"].into_iter().chain(names)), "{shown}");
        assert_eq!(json!([shown["ROW"], shown["count"], shown["avg"], shown["spent"]]), json!(["a", -5, null, -2.5]));
        let grouped = r#"select "model", count(*) as "n" from {} where "ROW" = 'a' and "avg" is null group by "model""#;
        assert_eq!(self.sql(table, grouped), [json!({"model": "model", "n": 1})]);
    }

    /// As when an outbox from before a change of measures is published.
    fn columns_go_by_name(&self) {
        let today = &self.tables.windows[0];
        let earlier =
            SETTINGS.replace("spent: {sum: value}, model: {last: id}", "model: {last: id}, gone: {max: value}");
        let earlier = Tables::of(&Config::parse(&earlier).unwrap()).windows.remove(0);
        self.write(&window(today, "b", Some(1), b""), 0);
        self.write(&window(&earlier, "b", Some(7), b""), 1);
        // A store with SQL has today's columns alone. The store in memory takes any.
        let gone = if self.has_sql() { None } else { Some(-2.5) };
        for (table, measure, expected) in [(today, "spent", None), (&earlier, "gone", gone)] {
            let (row, place) = (self.get(table, "b").unwrap(), |name| table.column(name).unwrap());
            let cells = row.cells();
            assert_eq!(
                (cells.int(dws::COUNT), cells.text(place("model")), cells.double(place(measure))),
                (Some(7), "model", expected)
            );
        }
    }

    fn keys_scan_in_order(&self) {
        let table = &self.tables.windows[0];
        let mut rows = Rows::new(table.clone());
        for number in 0..2500 {
            rows.push(window(table, &format!("k{number:04}温"), Some(number), b"s").get(0));
        }
        self.write(&rows, 0);
        let stored = as_stored(&rows, self.stamp);
        let scan = |keys: Range<&str>, limit| first(limit, |visit| self.store.scan(table, keys, visit));
        assert!(scan("k".."l", ALL) == stored);
        assert_eq!(scan(&stored[10].key..&stored[13].key, ALL), stored[10..13]);
        assert_eq!(scan("k0100".."~", 3), stored[100..103]);
        assert_eq!(scan("".."b", ALL).len(), 1);
        assert_eq!((scan("l".."k", ALL), scan("".."", ALL)), (vec![], vec![]));

        let mut keys: Vec<_> = stored.iter().rev().map(|row| row.key.clone()).collect();
        keys.extend(["absent".into(), stored[0].key.clone(), String::new()]);
        let expected = stored.iter().rev().cloned().map(Some).chain([None, Some(stored[0].clone()), None]);
        assert!(self.store.get(table, &keys).unwrap().into_iter().eq(expected));
    }

    fn events_scan_in_time_order(&self) {
        let table = &self.tables.events;
        let scan = |period, limit| first(limit, |visit| self.store.scan_events(table, period, visit));
        assert_eq!(scan(Millis::MIN..Millis::MAX, ALL), []);

        let mut random = fastrand::Rng::with_seed(7);
        let mut times: Vec<_> = (0..1500).map(|_| TIME + random.i64(0..20 * SECOND)).collect();
        // A whole-second clock, a new year, and both ends of the century.
        times.extend((0..2500).map(|number| TIME + number / 5 * SECOND));
        times.extend([TIME - 60 * DAY, 946_684_800_000 - 8 * HOUR, 4_102_444_799_999 - 8 * HOUR]);
        let rows = events(table, 8 * HOUR, &times, "body");
        // Larger than the share of memory that one millisecond's rows get.
        let large = events(table, 8 * HOUR, &[TIME + 7 * HOUR + 1, TIME + 8 * HOUR + 1], &"温".repeat(100_000));
        self.store.write(&[rows.clone(), large.clone()], self.stamp).unwrap();

        let time = |row: &Row| Event::from(row.clone()).time();
        let mut stored = [as_stored(&rows, self.stamp), as_stored(&large, self.stamp)].concat();
        stored.sort_by_cached_key(|row| (time(row), row.key.clone()));
        let exact = time(&stored[700])..time(&stored[900]);
        for period in [Millis::MIN..Millis::MAX, exact, TIME + 4999..Millis::MAX, 0..TIME, TIME..TIME, 0..1] {
            let expected = stored.iter().filter(|row| period.contains(&time(row)));
            assert!(scan(period.clone(), ALL).iter().eq(expected), "{period:?}");
        }
        let unordered = |period, limit| first(limit, |visit| self.store.scan_events_unordered(table, period, visit));
        let mut found = unordered(TIME + 4999..Millis::MAX, ALL);
        found.sort_by_cached_key(|row| (time(row), row.key.clone()));
        assert!(found.iter().eq(stored.iter().filter(|row| time(row) >= TIME + 4999)));
        assert_eq!(unordered(0..Millis::MAX, 10).len(), 10);
        assert_eq!(scan(0..Millis::MAX, 10), stored[..10]);
        assert_eq!(self.get(table, &stored[50].key).as_ref(), Some(&stored[50]));
        if !self.has_sql() {
            return;
        }
        assert_eq!(self.sql(table, r#"select count(*) as "n" from {}"#), [json!({"n": stored.len()})]);
        let by_key = format!(r#"select "eventTime" from {{}} where "ROW" = '{}'"#, stored[50].key);
        assert_eq!(self.sql(table, &by_key), [json!({"eventTime": time(&stored[50])})]);
    }

    fn expired_rows_are_gone_and_payloads_stay_raw(&self) {
        let table = &self.tables.rejects;
        for (key, later) in [("expired", -DAY - HOUR), ("kept", HOUR - DAY)] {
            let mut rows = Rows::new(table.clone());
            rows.pack(key, &[], |row| {
                row.text("invalid_json").text("").null().bytes(b"caf\xe9\0!").int(1).null();
            });
            self.write(&rows, later);
        }
        assert_eq!(self.get(table, "expired"), None);
        let [kept] = &first(ALL, |visit| self.store.scan(table, "".."~", visit))[..] else { panic!() };
        assert_eq!(kept.cells().bytes(rejected::PAYLOAD), b"caf\xe9\0!");
        if !self.has_sql() {
            return;
        }
        let shown = self.sql(table, r#"select "detail", "payload" from {}"#);
        assert_eq!(shown, [json!({"detail": null, "payload": "caf\u{fffd}\0!"})]);
    }

    fn system_rows_swap_and_hold_blobs(&self) {
        let (store, table) = (&self.store, &self.tables.system);
        let swap = |expected: Option<&[u8]>, new: &[u8]| store.swap("p/", expected, new, &[], self.stamp).unwrap();
        assert_eq!([swap(Some(b"1"), b"2"), swap(None, b"1"), swap(None, b"2")], [false, true, false]);
        assert_eq!([swap(Some(b"2"), b"3"), swap(Some(b"1"), b"2")], [false, true]);
        assert_eq!(self.get(table, "p/").unwrap().state, b"2");

        let mut blobs = Rows::new(table.clone());
        blobs.put("p/1", &[], &vec![1; 4 << 20]);
        blobs.put("p/2", &[], &vec![2; 4 << 20]);
        self.write(&blobs, 0);
        assert_eq!(store.list("p/".."p0").unwrap(), ["p/", "p/1", "p/2"]);
        assert!(first(ALL, |visit| store.scan(table, "p/1".."p0", visit)) == as_stored(&blobs, self.stamp));
        blobs.delete("p/1");
        blobs.sort_dedup();
        self.write(&blobs, 1);
        assert!(swap(Some(b"2"), b""));
        assert_eq!(store.list("p/".."p0").unwrap(), ["p/2"]);

        let mut seen = Rows::new(self.tables.seen.clone());
        seen.put("print", &[], b"1");
        let with = |expected| store.swap("p/", expected, b"3", std::slice::from_ref(&seen), self.stamp);
        if store.is_transactional() {
            assert!(!with(Some(b"2")).unwrap() && self.get(&seen.table, "print").is_none());
            assert!(with(None).unwrap());
        } else {
            assert!(with(None).is_err());
            self.write(&seen, 0);
        }
        assert_eq!(self.get(&seen.table, "print"), as_stored(&seen, self.stamp).pop());
    }
}
