//! Rows out of a table, by primary key, packed in the order of the columns that the caller knows.

use std::ops::Range;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};
use weir_schemas::Millis;
use weir_schemas::packed::Packer;
use weir_schemas::rows::Row;
use weir_schemas::table::Table;

use super::schema::{self, Stored};
use crate::{oldest_stamp, place_of, quoted};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;
/// Where the columns start in a result, after the key, the stamp and the state.
const FIRST_COLUMN: usize = 3;

/// A place in the order of a primary key. Only ODS looks at `second`.
#[derive(Default)]
pub struct Position {
    pub second: i64,
    pub key: String,
}

impl Position {
    pub fn of_key(key: &str) -> Self {
        Self { second: schema::second(key.as_bytes()), key: key.into() }
    }
}

pub struct Reader<'a> {
    stored: &'a Stored,
    /// For each column asked for, its place in a result.
    places: Vec<Option<usize>>,
    oldest: Millis,
}

impl<'a> Reader<'a> {
    pub fn new(stored: &'a Stored, table: &Table) -> Self {
        let places = table.columns.iter().map(|column| Some(FIRST_COLUMN + place_of(column, &stored.columns)?));
        Self { stored, places: places.collect(), oldest: oldest_stamp(table) }
    }

    /// Parameter 1 is the oldest stamp.
    fn select(&self, condition: &str) -> String {
        let columns: String = self.stored.columns.iter().map(|column| format!(", {}", quoted(&column.name))).collect();
        let name = &self.stored.name;
        format!(r#"SELECT "ROW", "_stamp", "_state"{columns} FROM {name} WHERE "_stamp" >= ?1 AND {condition}"#)
    }

    fn row(&self, found: &rusqlite::Row<'_>, scratch: &mut Vec<u8>) -> rusqlite::Result<Row> {
        scratch.clear();
        if !self.places.is_empty() {
            let mut packer = Packer::new(scratch);
            for place in &self.places {
                match place.map_or(Ok(ValueRef::Null), |place| found.get_ref(place))? {
                    ValueRef::Null => packer.null(),
                    ValueRef::Integer(value) => packer.int(value),
                    ValueRef::Real(value) => packer.double(value),
                    ValueRef::Text(bytes) | ValueRef::Blob(bytes) => packer.bytes(bytes),
                };
            }
            packer.finish();
        }
        let state: Option<Vec<u8>> = found.get(2)?;
        Ok(Row { key: found.get(0)?, cells: scratch.clone(), state: state.unwrap_or_default(), stamp: found.get(1)? })
    }

    pub fn get(&self, db: &Connection, keys: &[String]) -> rusqlite::Result<Vec<Option<Row>>> {
        // One snapshot, so that the file is locked once and not for each key.
        let snapshot = db.unchecked_transaction()?;
        let condition = format!("({}) = ({})", self.stored.key(), self.stored.key_parameters(2));
        let mut query = snapshot.prepare_cached(&self.select(&condition))?;
        let mut scratch = Vec::new();
        let get = |key: &String| {
            let parameters = (self.oldest, schema::second(key.as_bytes()), key);
            query.query_row(parameters, |found| self.row(found, &mut scratch)).optional()
        };
        keys.iter().map(get).collect()
    }

    /// The first rows of a range, and where the next page starts if there is one.
    pub fn page(&self, db: &Connection, range: &Range<Position>) -> rusqlite::Result<(Vec<Row>, Option<Position>)> {
        let (key, from, to) = (self.stored.key(), self.stored.key_parameters(2), self.stored.key_parameters(4));
        let condition = format!("({key}) >= ({from}) AND ({key}) < ({to}) ORDER BY {key}");
        let mut query = db.prepare_cached(&self.select(&condition))?;
        let Range { start, end } = range;
        let mut results = query.query((self.oldest, start.second, &start.key, end.second, &end.key))?;
        let (mut page, mut bytes, mut scratch) = (Vec::new(), 0, Vec::new());
        while let Some(found) = results.next()? {
            if page.len() == PAGE_ROWS || bytes >= PAGE_BYTES {
                return Ok((page, Some(Position::of_key(&found.get::<_, String>(0)?))));
            }
            let row = self.row(found, &mut scratch)?;
            bytes += row.cells.len() + row.state.len();
            page.push(row);
        }
        Ok((page, None))
    }
}
