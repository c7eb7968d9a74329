//! Rows as HBase cells, in the form that Phoenix reads, and back.
//!
//! A row's state is one more cell, which Phoenix ignores. A row with no state is written without it: a state cell
//! that is older than the row's other cells is left over, and reads as none.

use std::collections::BTreeMap;

use hbase_thrift::hbase::{TCell, TRowResult};
use smallvec::SmallVec;
use weir_schemas::config::Layout;
use weir_schemas::packed::{Cells, Packer};
use weir_schemas::rows::{Row, Write};
use weir_schemas::table::{Role, Table};
use weir_schemas::{Error, Millis, Result};

use super::catalog::Entry;
use super::mutations::Mutations;
use super::{FAMILY, Form};
use crate::{oldest_stamp, place_of};

pub const STATE: &[u8] = b"info:~s";
const ARRAY: &[u8] = b"info:1";
/// Phoenix's "empty" cells, without which some queries miss a row.
const PACKED_MARK: &[u8] = b"info:\0\0\0\0";
const COLUMNS_MARK: &[u8] = b"info:_0";
const MARK: &[u8] = b"x";

/// A row as a scan or a get found it.
pub struct Found {
    /// 0 in a table with no salt.
    pub bucket: u8,
    pub row: Row,
    /// False if it has expired, or is only the remains of a row.
    pub live: bool,
}

/// Translates between the rows of one [`Table`] and the cells of the table that Phoenix made.
pub struct Codec<'a> {
    pub physical: &'a str,
    form: Form,
    /// For each stored column, its place in the table.
    to_stored: Vec<Option<usize>>,
    /// For each column of the table, its place among the stored ones.
    from_stored: Vec<Option<usize>>,
    /// Whether both are the identity, so that a packed row is copied as it is.
    same_order: bool,
    /// With a cell per column, the name of each stored one.
    names: Vec<Vec<u8>>,
    oldest: Millis,
    is_ods: bool,
}

fn repack<'a>(places: &[Option<usize>], capacity: usize, element: impl Fn(usize) -> &'a [u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(capacity);
    let mut packer = Packer::new(&mut packed);
    for place in places {
        packer.bytes(place.map_or(&[], &element));
    }
    packer.finish();
    drop(packer);
    packed
}

impl<'a> Codec<'a> {
    pub fn new(table: &Table, entry: &'a Entry, form: Form) -> Self {
        let named = entry.columns.iter().filter(|_| form.layout == Layout::Columns);
        Self {
            physical: &entry.physical,
            form,
            to_stored: entry.columns.iter().map(|column| place_of(column, &table.columns)).collect(),
            from_stored: table.columns.iter().map(|column| place_of(column, &entry.columns)).collect(),
            same_order: entry.columns == table.columns,
            names: named.map(|column| format!("{FAMILY}:{}", column.name).into()).collect(),
            oldest: oldest_stamp(table),
            is_ods: table.role == Role::Events,
        }
    }

    pub fn buckets(&self) -> impl Iterator<Item = u8> + use<> {
        (0..self.form.salt.max(1)).map(|bucket| bucket as u8)
    }

    /// Phoenix's salt byte; 0 in a table with no salt.
    pub fn bucket(&self, key: &[u8]) -> u8 {
        if self.form.salt == 0 {
            return 0;
        }
        let hash = key.iter().fold(1_i32, |hash, byte| hash.wrapping_mul(31).wrapping_add(i32::from(*byte as i8)));
        (hash % i32::from(self.form.salt)).unsigned_abs() as u8
    }

    pub fn stored_key(&self, bucket: u8, key: &[u8]) -> Vec<u8> {
        if self.form.salt == 0 { key.to_vec() } else { [&[bucket], key].concat() }
    }

    pub fn cells_per_row(&self) -> usize {
        2 + self.names.len()
    }

    /// The cells that a read asks for; none stands for all.
    pub fn wanted(&self) -> Option<Vec<Vec<u8>>> {
        // Each cell that is named costs HBase a seek in each row, and ODS has no state.
        let cells = if self.is_ods { &[ARRAY][..] } else { &[ARRAY, STATE] };
        (self.form.layout == Layout::Packed).then(|| cells.iter().map(|cell| cell.to_vec()).collect())
    }

    pub fn encode(&self, bucket: u8, write: Write<'_>, out: &mut Mutations<'_>) -> thrift::Result<()> {
        let salted;
        let key = if self.form.salt == 0 {
            write.key
        } else {
            salted = self.stored_key(bucket, write.key);
            &salted
        };
        if write.is_delete() {
            return out.delete(key, FAMILY.as_bytes());
        }
        let cells = Cells::new(write.cells);
        let repacked;
        let mut puts = SmallVec::<[(&[u8], &[u8]); 3]>::new();
        match self.form.layout {
            _ if self.from_stored.is_empty() => {}
            Layout::Packed if self.same_order => puts.extend([(PACKED_MARK, MARK), (ARRAY, write.cells)]),
            Layout::Packed => {
                repacked = repack(&self.to_stored, write.cells.len(), |place| cells.bytes(place));
                puts.extend([(PACKED_MARK, MARK), (ARRAY, &repacked)]);
            }
            Layout::Columns => {
                // NULLs are written too, as empty cells: an omitted cell would keep its old value.
                let values = self.to_stored.iter().map(|place| place.map_or(&[][..], |place| cells.bytes(place)));
                puts.extend(self.names.iter().map(Vec::as_slice).zip(values));
                puts.push((COLUMNS_MARK, MARK));
            }
        }
        if !write.state.is_empty() {
            puts.push((STATE, write.state));
        }
        out.put(key, &puts)
    }

    pub fn decode(&self, result: TRowResult) -> Result<Found> {
        let mut key = result.row.unwrap_or_default();
        let bucket = if self.form.salt > 0 && !key.is_empty() { key.remove(0) } else { 0 };
        let key = String::from_utf8(key).map_err(|error| {
            Error::failure(format!("table {} holds a row that weir did not write", self.physical))
                .detail(format!("its key is not UTF-8: {}", error.as_bytes().escape_ascii()))
                .hint("delete that row")
        })?;
        let mut found = result.columns.unwrap_or_default();
        let state = take(&mut found, STATE).filter(|(state, _)| !state.is_empty());
        let columns = match self.form.layout {
            _ if self.from_stored.is_empty() => state.as_ref().map(|(_, stamp)| (Vec::new(), *stamp)),
            Layout::Packed => take(&mut found, ARRAY).map(|(array, stamp)| (self.in_table_order(array), stamp)),
            Layout::Columns => take(&mut found, COLUMNS_MARK).map(|(_, stamp)| {
                let value = |place: usize| found.get(&self.names[place]).and_then(|cell| cell.value.as_deref());
                (repack(&self.from_stored, 256, |place| value(place).unwrap_or_default()), stamp)
            }),
        };
        let live = columns.as_ref().is_some_and(|(_, stamp)| *stamp >= self.oldest);
        let (cells, stamp) = columns.unwrap_or_default();
        let state = state.filter(|(_, written)| *written >= stamp).map(|(state, _)| state).unwrap_or_default();
        Ok(Found { bucket, row: Row { key, cells, state, stamp }, live })
    }

    fn in_table_order(&self, array: Vec<u8>) -> Vec<u8> {
        let cells = Cells::new(&array);
        // A row from before a column was added is shorter.
        if self.same_order && cells.columns() == self.from_stored.len() {
            return array;
        }
        repack(&self.from_stored, array.len(), |place| cells.bytes(place))
    }
}

fn take(cells: &mut BTreeMap<Vec<u8>, TCell>, name: &[u8]) -> Option<(Vec<u8>, Millis)> {
    cells.remove(name).map(|cell| (cell.value.unwrap_or_default(), cell.timestamp.unwrap_or_default()))
}
