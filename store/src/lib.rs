//! Where the tables live: HBase through its Thrift server, or an embedded SQLite file.
//!
//! A store makes one attempt per call, and never retries for long: an `Unavailable` error means that the caller may
//! try again, and that any part of a write may have landed or may still land.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use weir_schemas::config::Config;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::Table;
use weir_schemas::{Millis, Result};

/// Takes the rows of a scan one by one, and may end it early.
pub type Visit<'a> = &'a mut dyn FnMut(Row) -> ControlFlow<()>;

/// Reads never give a row that is past its table's retention.
pub trait Store: Send + Sync {
    /// Writes settled rows at one timestamp. A write with an older stamp than a row's last loses; an equal one wins.
    fn write(&self, rows: &[Rows], stamp: Millis) -> Result<()>;

    /// The rows of these keys, in the same order.
    fn get(&self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>>;

    /// Visits the rows of a key range in key order. Not for ODS, whose keys are in no useful order.
    fn scan(&self, table: &Table, keys: Range<&str>, visit: Visit<'_>) -> Result<()>;

    /// The keys in a range of the system table, in order, without reading their state.
    fn list(&self, keys: Range<&str>) -> Result<Vec<String>>;

    /// Visits the ODS rows of a period, ordered by event time and then by key, in memory that does not grow with it.
    fn scan_events(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()>;

    /// Sets the state of one row of the system table if it is now `expected` (`None`: absent), and says whether it did.
    /// A store that [is transactional](Store::is_transactional) writes `with` in the same step; others take none.
    fn swap(&self, key: &str, expected: Option<&[u8]>, new: &[u8], with: &[Rows], stamp: Millis) -> Result<bool>;

    /// Whether [`Store::swap`] can write rows too, so that a commit needs no outbox.
    fn is_transactional(&self) -> bool;

    /// Names the store in messages: its folder, or its schema and gateways.
    fn describe(&self) -> String;
}

/// What a command means to do with the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Look-ups. An embedded store that does not exist is an error.
    Read,
    /// Changes to the system table beside a run, such as publishing a workflow. Creates an embedded store.
    Admin,
    /// Running a task. The embedded store takes its file lock, or fails with `ErrorKind::Held`, naming the holder.
    Own,
}

/// Opens the configured store, or else the embedded one in the folder `data`, and checks its tables and settings.
pub fn open(_config: &Config, _data: &Path, _access: Access) -> Result<Arc<dyn Store>> {
    todo!()
}
