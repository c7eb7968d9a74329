//! HBase through its Thrift 1 gateways.

mod login;
mod mutations;
mod pool;

use std::collections::BTreeMap;

use hbase_thrift::hbase::{Mutation, THbaseSyncClient, TRowResult, TScan};
use weir_schemas::{Millis, Result};

use self::pool::{Pool, Repeat};
use super::kerberos::Login;
use super::{Batch, Cell, FAMILY, Filter, Page, RawRow, Transport};

pub struct Thrift(Pool);

impl Thrift {
    pub fn new(addresses: &[String], login: Option<Login>) -> Self {
        Self(Pool::new(addresses, login))
    }
}

/// A gateway names a cell `family:qualifier`.
fn column(family: &str, qualifier: &[u8]) -> Vec<u8> {
    [family.as_bytes(), b":", qualifier].concat()
}

fn raw_rows(results: Vec<TRowResult>, family: &str) -> Vec<RawRow> {
    let prefix = column(family, b"");
    let raw = |result: TRowResult| {
        let cells = result.columns.unwrap_or_default().into_iter().filter_map(|(name, cell)| {
            let qualifier = name.strip_prefix(&prefix[..])?.into();
            Some(Cell { qualifier, value: cell.value.unwrap_or_default(), stamp: cell.timestamp.unwrap_or_default() })
        });
        RawRow { key: result.row.unwrap_or_default(), cells: cells.collect() }
    };
    results.into_iter().map(raw).collect()
}

impl Transport for Thrift {
    fn mutate(&self, table: &str, batch: &dyn Batch, stamp: Millis) -> Result<()> {
        self.0.call(table, Repeat::Harmless, |client| mutations::send(client, table, batch, stamp))
    }

    fn get(&self, table: &str, keys: &[Vec<u8>]) -> Result<Vec<RawRow>> {
        let results = self
            .0
            .call(table, Repeat::Harmless, |client| client.get_rows(table.into(), keys.into(), BTreeMap::new()))?;
        Ok(raw_rows(results, FAMILY))
    }

    /// A scanner lives in one gateway and expires, so none is kept between calls.
    fn scan(&self, table: &str, page: &Page<'_>) -> Result<Vec<RawRow>> {
        let columns: Vec<_> = page.qualifiers.iter().map(|qualifier| column(page.family, qualifier)).collect();
        let filter_string = match page.filter {
            Some(Filter::LengthsOnly) => Some("KeyOnlyFilter(true)".into()),
            // A gateway sends no sign of life while it passes over rows, so such a scan would look like a stall.
            Some(Filter::KeyContains(_)) | None => None,
        };
        let (start, stop, limit) = (page.keys.start.to_vec(), page.keys.end.to_vec(), page.limit as i32);
        // `TScan::default()` sets each field to zero, which the gateway refuses.
        let bare = TScan::new(start, stop, None, None, limit, None, None, None, None, None);
        let scan = TScan { columns: (!columns.is_empty()).then_some(columns), filter_string, ..bare };
        let results = self.0.call(table, Repeat::Harmless, |client| {
            let scanner = client.scanner_open_with_scan(table.into(), scan.clone(), BTreeMap::new())?;
            let rows = client.scanner_get_list(scanner, limit)?;
            client.scanner_close(scanner).map(|()| rows)
        })?;
        Ok(raw_rows(results, page.family))
    }

    fn check_and_put(&self, table: &str, key: &[u8], qualifier: &[u8], expected: &[u8], new: &[u8]) -> Result<bool> {
        self.0.call(table, Repeat::Never, |client| {
            let column = column(FAMILY, qualifier);
            let new = Mutation::new(false, column.clone(), new.to_vec(), true);
            client.check_and_put(table.into(), key.into(), column, expected.into(), new, BTreeMap::new())
        })
    }

    fn parallelism(&self) -> usize {
        4
    }

    fn addresses(&self) -> String {
        self.0.addresses()
    }
}
