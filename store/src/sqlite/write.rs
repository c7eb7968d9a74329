//! Rows into a table, in the order of its primary key and many to a statement, so that SQLite's cursor stays on the
//! page that it is filling.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use weir_schemas::Millis;
use weir_schemas::packed::Cells;
use weir_schemas::rows::{Rows, Write};
use weir_schemas::table::ColumnType;

use super::schema::{self, Stored};
use crate::{place_of, quoted};

/// Larger statements gain nothing: their parameters no longer fit the processor's cache.
const ROWS_PER_STATEMENT: usize = 16;

/// A write, after its `_second`.
type Keyed<'a> = (i64, Write<'a>);

pub fn rows(db: &Connection, stored: &Stored, rows: &Rows, stamp: Millis) -> rusqlite::Result<()> {
    let second = |write: &Write<'_>| if stored.by_time { schema::second(write.key) } else { 0 };
    let (deletes, mut puts): (Vec<Keyed<'_>>, Vec<_>) =
        rows.iter().map(|write| (second(&write), write)).partition(|(_, write)| write.is_delete());
    // Stable, so the rows of a second stay in key order.
    puts.sort_by_key(|(second, _)| *second);

    let columns = stored.columns.iter().map(|column| (place_of(column, &rows.table.columns), column.kind));
    let insert = Insert { stored, columns: columns.collect(), stamp };
    let (bulk, rest) = puts.split_at(puts.len() - puts.len() % ROWS_PER_STATEMENT);
    insert.run(db, bulk, ROWS_PER_STATEMENT)?;
    insert.run(db, rest, 1)?;

    if !deletes.is_empty() {
        let (name, key, given) = (&stored.name, stored.key(), stored.key_parameters(1));
        let mut delete =
            db.prepare_cached(&format!(r#"DELETE FROM {name} WHERE ({key}) = ({given}) AND "_stamp" <= ?3"#))?;
        for (second, write) in deletes {
            delete.execute((second, ValueRef::Text(write.key), stamp))?;
        }
    }
    Ok(())
}

struct Insert<'a> {
    stored: &'a Stored,
    /// For each stored column: its place in the rows, if they have it, and its type.
    columns: Vec<(Option<usize>, ColumnType)>,
    stamp: Millis,
}

impl Insert<'_> {
    /// Parameter 1 is the stamp. Then each row has its key, its state and its columns.
    fn sql(&self, rows: usize) -> String {
        let mut names = vec![quoted("_state")];
        names.extend(self.stored.columns.iter().map(|column| quoted(&column.name)));
        let row = format!("(?1{})", ", ?".repeat(1 + usize::from(self.stored.by_time) + names.len()));
        let updates: String = names.iter().map(|name| format!(", {name} = excluded.{name}")).collect();
        // OR FAIL spares each statement a journal of its own; the transaction rolls back as a whole.
        format!(
            r#"INSERT OR FAIL INTO {} ("_stamp", {}, {}) VALUES {}
               ON CONFLICT DO UPDATE SET "_stamp" = ?1{updates} WHERE "_stamp" <= ?1"#,
            self.stored.name,
            self.stored.key(),
            names.join(", "),
            vec![row; rows].join(", "),
        )
    }

    /// The number of `puts` is a multiple of `each`.
    fn run(&self, db: &Connection, puts: &[Keyed<'_>], each: usize) -> rusqlite::Result<()> {
        if puts.is_empty() {
            return Ok(());
        }
        let mut statement = db.prepare_cached(&self.sql(each))?;
        statement.raw_bind_parameter(1, self.stamp)?;
        // What each column's parameter holds. All start as NULL.
        let mut bound: Vec<&[u8]> = vec![&[]; each * self.columns.len()];
        for chunk in puts.chunks_exact(each) {
            let mut parameters = Parameters { statement: &mut statement, last: 1 };
            for (row, put) in chunk.iter().enumerate() {
                self.bind(&mut parameters, put, &mut bound[row * self.columns.len()..])?;
            }
            statement.raw_execute()?;
        }
        Ok(())
    }

    fn bind<'a>(
        &self,
        parameters: &mut Parameters<'_, '_>,
        (second, write): &Keyed<'a>,
        bound: &mut [&'a [u8]],
    ) -> rusqlite::Result<()> {
        if self.stored.by_time {
            parameters.set(ValueRef::Integer(*second))?;
        }
        parameters.set(ValueRef::Text(write.key))?;
        parameters.set(if write.state.is_empty() { ValueRef::Null } else { ValueRef::Blob(write.state) })?;
        let cells = Cells::new(write.cells);
        for ((place, kind), bound) in self.columns.iter().zip(bound) {
            // Binding copies, and many columns hardly vary from row to row.
            let Some(place) = place.filter(|place| cells.bytes(*place) != *bound) else {
                parameters.keep();
                continue;
            };
            *bound = cells.bytes(place);
            parameters.set(match kind {
                _ if bound.is_empty() => ValueRef::Null,
                ColumnType::Text => ValueRef::Text(bound),
                ColumnType::Int => cells.int(place).map_or(ValueRef::Null, ValueRef::Integer),
                ColumnType::Double => cells.double(place).map_or(ValueRef::Null, ValueRef::Real),
            })?;
        }
        Ok(())
    }
}

/// Steps through a statement's parameters.
struct Parameters<'a, 'db> {
    statement: &'a mut Statement<'db>,
    last: usize,
}

impl Parameters<'_, '_> {
    fn set(&mut self, value: ValueRef<'_>) -> rusqlite::Result<()> {
        self.last += 1;
        self.statement.raw_bind_parameter(self.last, value)
    }

    fn keep(&mut self) {
        self.last += 1;
    }
}
