//! How a table lies in the file. `_name` holds its rows, with their stamps and state; the view `name` shows users the
//! documented columns of the rows that have not expired. Both are plain SQL, which any SQLite tool can read.
//!
//! ODS is keyed by `(_second, ROW)`, where `_second` is the `yyMMddHHmmss` in `ROW`. That is event-time order, so a
//! commit appends, and since `ROW` gives `_second`, a row is found by its key with no index.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension};
use weir_schemas::rowkey::EVENT_TIME_DIGITS;
use weir_schemas::rows::head;
use weir_schemas::table::{Column, ColumnType, Table, TableRole, Tables};
use weir_schemas::{Error, Result};

use crate::{changed_type, place_of, quoted};

/// The columns that a table has beside the documented ones.
const OWN_COLUMNS: [&str; 4] = ["_second", "ROW", "_stamp", "_state"];

/// Always true. It lets the query planner derive the whole primary key from `"ROW" = '...'`.
const SECOND_OF_ROW: &str = r#""_second" = CAST(substr("ROW", 4, 12) AS INTEGER)"#;

/// The `_second` of an ODS key.
pub fn second(key: &[u8]) -> i64 {
    let digits = key.iter().take(EVENT_TIME_DIGITS).skip(3).take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |second, digit| second * 10 + i64::from(digit - b'0'))
}

/// Orders ODS keys as the table does, by moving their milliseconds behind their second.
pub fn rank_by_time(key: &[u8]) -> u128 {
    (head(key) >> 8 << 8).rotate_left(24)
}

fn type_name(kind: ColumnType) -> &'static str {
    match kind {
        ColumnType::Text => "TEXT",
        ColumnType::Int => "INTEGER",
        ColumnType::Double => "REAL",
    }
}

fn definition(column: &Column) -> String {
    format!("{} {}", quoted(&column.name), type_name(column.kind))
}

/// A table as the file has it. It keeps the columns of measures that are no longer configured.
pub struct Stored {
    /// Quoted.
    pub name: String,
    pub columns: Vec<Column>,
    /// Whether the primary key starts with `_second`.
    pub by_time: bool,
}

impl Stored {
    pub fn new(table: &Table) -> Self {
        let name = quoted(&format!("_{}", table.name));
        Self { name, columns: table.columns.clone(), by_time: table.role == TableRole::Events }
    }

    pub fn load(db: &Connection, table: &Table) -> rusqlite::Result<Option<Self>> {
        let mut query = db.prepare_cached("SELECT name, type FROM pragma_table_info('_' || ?)")?;
        let found = query.query_map([&table.name], |row| {
            let declared: String = row.get(1)?;
            let kind = [ColumnType::Int, ColumnType::Double].into_iter().find(|kind| type_name(*kind) == declared);
            Ok(Column { name: row.get(0)?, kind: kind.unwrap_or(ColumnType::Text) })
        })?;
        let mut columns = found.collect::<rusqlite::Result<Vec<_>>>()?;
        let exists = !columns.is_empty();
        columns.retain(|column| !OWN_COLUMNS.contains(&column.name.as_str()));
        Ok(exists.then(|| Self { columns, ..Self::new(table) }))
    }

    /// The columns of the primary key.
    pub fn key(&self) -> &'static str {
        if self.by_time { r#""_second", "ROW""# } else { r#""ROW""# }
    }

    /// Stands for a primary key, whose `ROW` is parameter `first + 1`, and whose `_second`, if any, is `first`.
    pub fn key_parameters(&self, first: usize) -> String {
        if self.by_time { format!("?{first}, ?{}", first + 1) } else { format!("?{}", first + 1) }
    }

    pub fn check_types(&self, table: &Table) -> Result<()> {
        for column in table.columns.iter().filter(|column| place_of(column, &self.columns).is_none()) {
            match self.columns.iter().find(|stored| stored.name.eq_ignore_ascii_case(&column.name)) {
                Some(stored) if stored.name == column.name => return Err(changed_type(table, column)),
                Some(_) => return Err(clash(&column.name)),
                None => {}
            }
        }
        Ok(())
    }
}

fn clash(name: &str) -> Error {
    Error::usage(format!("the name `{name}` is taken: the embedded store does not tell upper from lower case"))
        .hint("choose another name")
}

pub fn check_names(tables: &Tables) -> Result<()> {
    fn distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<()> {
        let mut seen = HashSet::new();
        names.find(|name| !seen.insert(name.to_ascii_lowercase())).map_or(Ok(()), |name| Err(clash(name)))
    }
    distinct(tables.all().map(|table| table.name.as_str()))?;
    tables.all().try_for_each(|table| {
        distinct(OWN_COLUMNS.into_iter().chain(table.columns.iter().map(|column| column.name.as_str())))
    })
}

fn create(db: &Connection, table: &Table) -> rusqlite::Result<Stored> {
    let stored = Stored::new(table);
    let second = if stored.by_time { r#""_second" INTEGER, "# } else { "" };
    let columns: String = table.columns.iter().map(|column| definition(column) + ", ").collect();
    // Large values stay out of the key's tree, where each comparison would load them whole.
    let storage = if matches!(table.role, TableRole::System | TableRole::Rejects) { "" } else { " WITHOUT ROWID" };
    let (name, key) = (&stored.name, stored.key());
    db.execute_batch(&format!(
        r#"CREATE TABLE {name} ({second}"ROW" TEXT, "_stamp" INTEGER, "_state" BLOB, {columns}PRIMARY KEY ({key})){storage}"#
    ))?;
    Ok(stored)
}

fn view(stored: &Stored, table: &Table) -> String {
    let columns: String = stored.columns.iter().map(|column| format!(", {}", quoted(&column.name))).collect();
    // Other tools run this too, and before SQLite 3.42 `unixepoch('subsec')` is NULL, which would hide every row.
    let now = "(julianday('now') - 2440587.5) * 86400000";
    let kept = table.retention.map(|retention| format!(r#""_stamp" >= {now} - {retention}"#));
    let conditions: Vec<_> = stored.by_time.then(|| SECOND_OF_ROW.to_owned()).into_iter().chain(kept).collect();
    let filter = if conditions.is_empty() { String::new() } else { format!(" WHERE {}", conditions.join(" AND ")) };
    format!(r#"CREATE VIEW {} AS SELECT "ROW"{columns} FROM {}{filter}"#, quoted(&table.name), stored.name)
}

/// Makes a table or adds its missing columns. The view of a table that is whole changes only with `set_retention`.
pub fn add(db: &Connection, table: &Table, set_retention: bool) -> rusqlite::Result<()> {
    let found = Stored::load(db, table)?;
    let mut refresh = set_retention || found.is_none();
    let mut stored = found.map_or_else(|| create(db, table), Ok)?;
    for column in &table.columns {
        if place_of(column, &stored.columns).is_none() {
            db.execute_batch(&format!("ALTER TABLE {} ADD COLUMN {}", stored.name, definition(column)))?;
            stored.columns.push(column.clone());
            refresh = true;
        }
    }
    let wanted = view(&stored, table);
    let current = db.query_row("SELECT sql FROM sqlite_schema WHERE name = ?", [&table.name], |row| row.get(0));
    if refresh && current.optional()? != Some(wanted.clone()) {
        db.execute_batch(&format!("DROP VIEW IF EXISTS {}; {wanted}", quoted(&table.name)))?;
    }
    Ok(())
}
