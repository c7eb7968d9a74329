//! The bare scan: four connections fetch a period's 1,000 key ranges, and only count the rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;

use anyhow::Result;
use hbase_thrift::hbase::{THbaseSyncClient, TScan};
use weir_schemas::{Millis, rowkey};

use crate::gateway::{self, CONNECTIONS, Ods};

const PAGE_ROWS: i32 = 2_000;

/// The period's ends are whole seconds.
pub fn period(period: Range<Millis>, ods: &Ods) -> Result<usize> {
    let period = &period;
    thread::scope(|scope| {
        let workers: Vec<_> = (0..CONNECTIONS).map(|first| scope.spawn(move || share(first, period, ods))).collect();
        workers.into_iter().map(gateway::join).sum()
    })
}

/// One connection's part of the ranges. Each millisecond of the second has a range, since keys start with it.
fn share(first: usize, period: &Range<Millis>, ods: &Ods) -> Result<usize> {
    let (mut client, mut rows) = (ods.connect()?, 0);
    for millisecond in (first..1000).step_by(CONNECTIONS) {
        let bound = |time| Some(format!("{millisecond:03}{}", rowkey::time_bound(time)).into_bytes());
        let scan = TScan {
            start_row: bound(period.start),
            stop_row: bound(period.end),
            timestamp: None,
            columns: Some(vec![b"info:1".into()]),
            caching: Some(PAGE_ROWS),
            filter_string: None,
            batch_size: None,
            sort_columns: None,
            reversed: None,
            cache_blocks: None,
        };
        let scanner = client.scanner_open_with_scan(ods.table(), scan, BTreeMap::new()).map_err(gateway::refused)?;
        loop {
            let page = client.scanner_get_list(scanner, PAGE_ROWS).map_err(gateway::refused)?;
            rows += page.len();
            if page.len() < PAGE_ROWS as usize {
                break;
            }
        }
        client.scanner_close(scanner).map_err(gateway::refused)?;
    }
    Ok(rows)
}
