//! Stores and rows, for tests that go straight to a store.

use std::ops::ControlFlow;
use std::sync::Arc;

use weir_schemas::config::Config;
use weir_schemas::packed::Datum;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Table, ods};
use weir_schemas::time::zone::TextTime;
use weir_schemas::{Millis, Result, rowkey};
use weir_store::Visit;

use super::stack;

/// A configuration on HBase through Thrift, in a new schema whose tables exist. `hbase` and `rest` are further settings.
pub fn on_hbase(hbase: &str, rest: &str) -> Config {
    with_tables(&format!("thrift: ['{}'], {hbase}", stack::thrift()), rest)
}

/// The same by HBase's own RPC.
pub fn on_hbase_natively(hbase: &str, rest: &str) -> Config {
    with_tables(&format!("rpc: ['{}'], {hbase}", stack::master()), rest)
}

fn with_tables(hbase: &str, rest: &str) -> Config {
    let store = format!("store: {{schema: {}, hbase: {{{hbase}}}}}", stack::unique_name());
    let config = Config::parse(&format!("{store}\n{rest}")).unwrap();
    stack::run_script(&weir_store::ddl(&config));
    config
}

/// Puts a row with these columns, and NULL in the others.
pub fn put(rows: &mut Rows, key: &str, given: &[(usize, Datum)]) {
    let columns = rows.table.columns.len();
    rows.pack(key, &[], |row| {
        for column in 0..columns {
            row.datum(given.iter().find(|(place, _)| *place == column).map_or(&Datum::Null, |(_, value)| value));
        }
    });
}

pub fn text(text: &str) -> Datum {
    Datum::Text(text.into())
}

/// Sorted ODS rows, one for each time, whose principal is their number.
pub fn events(table: &Arc<Table>, offset: Millis, times: &[Millis], body: &str) -> Rows {
    let mut rows = Rows::new(table.clone());
    for (number, time) in times.iter().enumerate() {
        let principal = format!("é{number}");
        let given = [
            (ods::BODY, text(body)),
            (ods::SOURCE_TIME, text(TextTime::new(time + offset).as_str())),
            (ods::TYPE, text("t")),
            (ods::PRINCIPAL, text(&principal)),
            (ods::EVENT_TIME, Datum::Int(*time)),
            (ods::VALUE, Datum::Double(-1.5 * number as f64)),
        ];
        put(&mut rows, &rowkey::event(time + offset, &principal, "t", [""; 3]), &given);
    }
    rows.sort_dedup();
    rows
}

/// What a store gives back for these writes.
pub fn as_stored(rows: &Rows, stamp: Millis) -> Vec<Row> {
    let key = |key: &[u8]| String::from_utf8(key.into()).unwrap();
    rows.iter().map(|it| Row { key: key(it.key), cells: it.cells.into(), state: it.state.into(), stamp }).collect()
}

/// The first rows of a scan.
pub fn first(limit: usize, scan: impl FnOnce(Visit<'_>) -> Result<()>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut visit = |row| {
        rows.push(row);
        if rows.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    scan(&mut visit).unwrap();
    rows
}
