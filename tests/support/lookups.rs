//! A store with rows of every table, for the tests of look-ups.

use std::path::Path;
use std::sync::Arc;

use serde_json::json;
use weir_schemas::config::Config;
use weir_schemas::packed::Datum::Int;
use weir_schemas::rows::Rows;
use weir_schemas::table::{Tables, alert, dws};
use weir_schemas::time::span::MINUTE;
use weir_schemas::time::zone;
use weir_schemas::{Millis, rowkey};
use weir_store::{Access, Store};

use super::tables::{events, put, text};

pub const SETTINGS: &str = "timezone: '+08:00'";
/// 2025-03-01T00:00Z.
pub const TIME: Millis = 1_740_787_200_000;
pub const ODD_KEY: &str = "0700:'\\\n\u{1b}";

pub fn filled(config: &Config, folder: &Path) -> Arc<dyn Store> {
    let (tables, assigner) = (Tables::of(config), config.assigner(&config.aggregations[0]));
    let times = [-1, 999, 999, 999, 1000, 1001, 2000].map(|time| TIME + time);
    let [mut windows, mut alerts, mut rejects] =
        [&tables.windows[0], &tables.alerts, &tables.rejects].map(|it| Rows::new(it.clone()));
    for start in (0..4).map(|number| TIME + number * 10 * MINUTE) {
        for key in (0..1400).map(|number| format!("{number:04}")).chain([ODD_KEY.into(), String::new()]) {
            let mut row = assigner.row_key(assigner.first_starting_from(start), "");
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
    rows.iter_mut().for_each(Rows::sort_dedup);
    let store = weir_store::open(config, folder, Access::Own).unwrap();
    store.write(&rows, zone::now()).unwrap();
    store
}
