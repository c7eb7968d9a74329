//! Reference tables in memory: the block lists and registers that expressions read as `tables.NAME`.
//!
//! A table is named by its place among the configuration's `tables`, in the order of their names.

mod rows;

use std::sync::Arc;

pub use self::rows::TableRows;
use crate::Millis;
use crate::time::assigner::Index;

/// What an evaluation waits for, which decides the version of a table that a backtrack gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The arrival of an event with this time.
    Event(Millis),
    /// The watermark's passing of this time.
    Watermark(Millis),
    /// The end of a wait for an event that has not come, which the end of a file brings forward.
    Deadline {
        /// The time of the event that the wait followed.
        last_event: Millis,
        /// When it runs out.
        deadline: Millis,
    },
    /// The close of this window, in the aggregation at this place in the configuration.
    Window(usize, Index),
}

/// When an evaluation happens, and for which key.
#[derive(Clone, Copy, Debug)]
pub struct Moment<'a> {
    /// What it waits for.
    pub clock: Clock,
    /// The series, or the key of a join, an event or a sequence.
    pub owner: Owner<'a>,
}

/// What a cluster finds the shard of some work by.
#[derive(Clone, Copy, Debug)]
pub enum Owner<'a> {
    /// An encoded `key:type`.
    Series(&'a str),
    /// A join's key as it is, or another key encoded as in a series.
    Key(&'a str),
}

/// Where expressions find table rows.
pub trait TableSource: Send + Sync {
    /// A row as a JSON object. Only a backtrack's source looks at `moment`.
    fn row(&self, table: usize, key: &str, moment: Moment<'_>) -> Option<&str>;
}

/// One version of a table.
#[derive(Clone, Debug, Default)]
pub struct TableVersion {
    /// How many changes the table has had. It is empty before the first.
    pub number: u64,
    /// Its rows.
    pub rows: TableRows,
}

/// Every table as it stood at one time, in the order of their names. Those that are left out are empty.
#[derive(Clone, Debug, Default)]
pub struct TableSet(pub Vec<Arc<TableVersion>>);

impl TableSet {
    /// A row as a JSON object.
    pub fn get(&self, table: usize, key: &str) -> Option<&str> {
        self.0.get(table)?.rows.get(key)
    }
}

impl TableSource for TableSet {
    fn row(&self, table: usize, key: &str, _: Moment<'_>) -> Option<&str> {
        self.get(table, key)
    }
}
