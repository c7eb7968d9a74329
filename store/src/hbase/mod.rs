//! The store in HBase, through its Thrift 1 gateways, in tables that Phoenix made and can query.
//!
//! A write returns once all of it is in HBase's write-ahead log. HBase's cost is per cell and per call, so rows go
//! sorted, in few large calls, over several connections at once.

mod catalog;
mod cells;
pub mod ddl;
mod merge;
mod mutations;
mod pool;
mod scan;

use std::collections::{BTreeMap, HashMap};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering};

use hbase_thrift::hbase::{Mutation, THbaseSyncClient, TRowResult, TScan};
use weir_schemas::config::{self, Config, Layout};
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Role, Table, Tables};
use weir_schemas::{Error, Millis, Result, rowkey};

use self::catalog::Catalog;
use self::cells::{Codec, STATE};
use self::merge::Order;
use self::pool::{Pool, Repeat};
use self::scan::Scan;
use crate::{Store, Visit};

const FAMILY: &str = "info";
const CONNECTIONS: usize = 4;
const CALL_ROWS: usize = 2000;
const CALL_CELLS: usize = 16_000;
const CALL_BYTES: usize = 4 << 20;
const WARM_ROWS: usize = 32;
const GET_ROWS: Range<usize> = 50..500;
/// A system row may be a blob of megabytes, and its size is not known until it is read.
const SYSTEM_READ_ROWS: usize = 8;

/// How a table lies in HBase.
#[derive(Clone, Copy)]
struct Form {
    layout: Layout,
    /// The number of buckets; 0 for no salt.
    salt: u16,
}

impl From<&config::HBase> for Form {
    fn from(hbase: &config::HBase) -> Self {
        Self { layout: hbase.layout, salt: hbase.salt_buckets }
    }
}

impl Form {
    /// weir's own tables have no columns to pack, and no salt.
    fn of(self, table: &Table) -> Self {
        if table.columns.is_empty() { Self { layout: Layout::Columns, salt: 0 } } else { self }
    }
}

pub struct HBase {
    pool: Pool,
    catalog: Catalog,
    settings: config::HBase,
    schema: String,
    /// What `timezone` adds to the times in ODS keys.
    offset: Millis,
}

impl HBase {
    pub fn open(config: &Config, settings: &config::HBase) -> Result<Self> {
        let (pool, schema) = (Pool::new(&settings.thrift), config.store.schema.clone());
        let catalog = Catalog::read(&pool, &schema, settings.namespace_mapping)?;
        Tables::of(config).all().try_for_each(|table| catalog.check(table, settings))?;
        Ok(Self { pool, catalog, settings: settings.clone(), schema, offset: config.offset() })
    }

    fn codec(&self, table: &Table) -> Result<Codec<'_>> {
        Ok(Codec::new(table, self.catalog.entry(table, &self.settings)?, Form::from(&self.settings).of(table)))
    }

    fn scan_of(&self, table: &Table) -> Result<Scan<'_>> {
        let most_rows = if table.role == Role::System { SYSTEM_READ_ROWS } else { CALL_ROWS };
        Ok(Scan { pool: &self.pool, codec: self.codec(table)?, most_rows, filter: None })
    }
}

/// The rows of one call: the salt byte of each, and its place in the [`Rows`].
type Call = Vec<(u8, usize)>;

fn cut_into_calls(codec: &Codec<'_>, rows: &Rows) -> Vec<Call> {
    let mut order: Call = rows.iter().enumerate().map(|(place, write)| (codec.bucket(write.key), place)).collect();
    order.sort_unstable();
    let most_rows = CALL_ROWS.min(CALL_CELLS / codec.cells_per_row());
    let (mut calls, mut bytes) = (Vec::<Call>::new(), 0);
    for (bucket, place) in order {
        let write = rows.get(place);
        let size = write.key.len() + write.cells.len() + write.state.len();
        bytes += size;
        match calls.last_mut() {
            Some(call) if call.len() < most_rows && bytes <= CALL_BYTES => call.push((bucket, place)),
            _ => {
                calls.push(vec![(bucket, place)]);
                bytes = size;
            }
        }
    }
    calls
}

impl Store for HBase {
    fn write(&self, rows: &[Rows], stamp: Millis) -> Result<()> {
        let filled = rows.iter().filter(|rows| !rows.is_empty());
        let tables = filled.map(|rows| Ok((self.codec(&rows.table)?, rows))).collect::<Result<Vec<_>>>()?;
        let calls = tables
            .iter()
            .flat_map(|(codec, rows)| cut_into_calls(codec, rows).into_iter().map(move |call| (codec, *rows, call)));
        in_parallel(&calls.collect::<Vec<_>>(), |(codec, rows, call)| {
            self.pool.call(codec.physical, Repeat::Harmless, |client| {
                mutations::send(client, codec.physical, call.len(), stamp, |out| {
                    call.chunks(WARM_ROWS).try_for_each(|chunk| {
                        chunk.iter().for_each(|(_, place)| rows.get(*place).warm());
                        chunk.iter().try_for_each(|(bucket, place)| codec.encode(*bucket, rows.get(*place), out))
                    })
                })
            })
        })
        .map(drop)
    }

    fn get(&self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        let codec = self.codec(table)?;
        let each = match table.role {
            Role::System => SYSTEM_READ_ROWS,
            _ => keys.len().div_ceil(CONNECTIONS).clamp(GET_ROWS.start, GET_ROWS.end),
        };
        let answers = in_parallel(&keys.chunks(each).collect::<Vec<_>>(), |keys| {
            let results = self.pool.call(codec.physical, Repeat::Harmless, |client| {
                // HBase refuses the empty key, which no row has.
                let named = keys.iter().map(String::as_bytes).filter(|key| !key.is_empty());
                let stored = named.map(|key| codec.stored_key(codec.bucket(key), key)).collect();
                client.get_rows(codec.physical.into(), stored, BTreeMap::new())
            })?;
            // Absent rows are left out of the answer.
            let found = results.into_iter().map(|result| codec.decode(result)).collect::<Result<Vec<_>>>()?;
            let live: HashMap<_, _> = found.iter().filter(|it| it.live).map(|it| (&it.row.key, &it.row)).collect();
            Ok(keys.iter().map(|key| live.get(key).copied().cloned()).collect::<Vec<_>>())
        })?;
        Ok(answers.into_iter().flatten().collect())
    }

    fn scan(&self, table: &Table, keys: Range<&str>, visit: Visit<'_>) -> Result<()> {
        self.scan_of(table)?.run(&[keys.start.into()..keys.end.into()], Order::Key, visit)
    }

    fn list(&self, keys: Range<&str>) -> Result<Vec<String>> {
        // This filter gives each cell's length in place of its value.
        let (filter, empty) = (Some("KeyOnlyFilter(true)"), [0; 4]);
        let scan = Scan { filter, most_rows: CALL_ROWS, ..self.scan_of(&Table::system())? };
        let mut listed = Vec::new();
        scan.run(&[keys.start.into()..keys.end.into()], Order::Key, &mut |row| {
            listed.extend((row.state != empty).then_some(row.key));
            ControlFlow::Continue(())
        })?;
        Ok(listed)
    }

    fn scan_events(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        self.scan_of(table)?.run(&rowkey::event_ranges(&period, self.offset), Order::EventTime, visit)
    }

    fn scan_events_unordered(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        self.scan_of(table)?.run_unordered(&rowkey::event_ranges(&period, self.offset), visit)
    }

    fn unordered_pays_from(&self) -> Option<u64> {
        // A merge that has 1,000 ranges to buffer gets about this many rows from 1,000 calls.
        Some(250_000)
    }

    fn swap(&self, key: &str, expected: Option<&[u8]>, new: &[u8], with: &[Rows], _stamp: Millis) -> Result<bool> {
        if with.iter().any(|rows| !rows.is_empty()) {
            return Err(Error::failure("HBase cannot write rows in one step with a swap"));
        }
        let table = self.codec(&Table::system())?.physical;
        self.pool.call(table, Repeat::Never, |client| {
            let expected = expected.unwrap_or_default().into();
            let new = Mutation::new(false, STATE.to_vec(), new.to_vec(), true);
            client.check_and_put(table.into(), key.into(), STATE.into(), expected, new, BTreeMap::new())
        })
    }

    fn is_transactional(&self) -> bool {
        false
    }

    fn describe(&self) -> String {
        format!("schema \"{}\" in HBase at {}", self.schema, self.pool.addresses())
    }
}

/// A scan with no other field set. `TScan::default()` sets each to zero, which the gateway refuses.
fn between(start: Vec<u8>, stop: Vec<u8>) -> TScan {
    TScan::new(start, stop, None, None, None, None, None, None, None, None)
}

/// The first rows of a range; fewer than `limit` means all. A scanner lives in one gateway and expires, so none is
/// kept between calls.
fn fetch(pool: &Pool, table: &str, scan: TScan, limit: usize) -> Result<Vec<TRowResult>> {
    let scan = TScan { caching: Some(limit as i32), ..scan };
    pool.call(table, Repeat::Harmless, |client| {
        let scanner = client.scanner_open_with_scan(table.into(), scan.clone(), BTreeMap::new())?;
        let rows = client.scanner_get_list(scanner, limit as i32)?;
        client.scanner_close(scanner).map(|()| rows)
    })
}

/// Gives the results in the order of the jobs. After a failure no further job is started.
fn in_parallel<J: Sync, R: Send>(jobs: &[J], work: impl Fn(&J) -> Result<R> + Sync) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = places.map_while(|place| Some(work(jobs.get(place)?).map(|result| (place, result))));
        done.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(jobs.len(), Ordering::Relaxed))
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..jobs.len().min(CONNECTIONS)).map(|_| scope.spawn(worker)).collect();
        let mut done = worker()?;
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_unstable_by_key(|(place, _)| *place);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
