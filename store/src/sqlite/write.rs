//! Rows into a table, in the order of its primary key and many to a statement, so that SQLite's cursor stays on the
//! page that it is filling.

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement};
use weir_schemas::Millis;
use weir_schemas::packed::{self, Cells};
use weir_schemas::rows::{Rows, Write, head};
use weir_schemas::table::ColumnType;

use super::schema::{self, Stored};
use crate::{place_of, quoted};

/// Larger statements gain nothing: their parameters no longer fit the processor's cache.
const ROWS_PER_STATEMENT: usize = 16;

pub fn rows(db: &Connection, stored: &Stored, rows: &Rows, stamp: Millis) -> rusqlite::Result<()> {
    let in_order = rows.last_writes(if stored.by_time { schema::rank_by_time } else { head });
    let (deletes, puts): (Vec<_>, Vec<_>) = in_order.partition(Write::is_delete);

    let columns = stored.columns.iter().map(|column| (place_of(column, &rows.table.columns), column.kind));
    let insert = Insert { stored, columns: columns.collect(), stamp };
    let (bulk, rest) = puts.split_at(puts.len() - puts.len() % ROWS_PER_STATEMENT);
    insert.run(db, bulk, ROWS_PER_STATEMENT)?;
    insert.run(db, rest, 1)?;

    if !deletes.is_empty() {
        let (name, key, given) = (&stored.name, stored.key(), stored.key_parameters(1));
        let mut delete =
            db.prepare_cached(&format!(r#"DELETE FROM {name} WHERE ({key}) = ({given}) AND "_stamp" <= ?3"#))?;
        for write in deletes {
            delete.execute((schema::second(write.key), ValueRef::Text(write.key), stamp))?;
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
        let (key, values) = (1 + usize::from(self.stored.by_time), names.len());
        // In the order of the table, which spares SQLite a copy of each value.
        let row = |row: usize| {
            let first = 2 + row * (key + values);
            let keys = (first..first + key).map(|number| format!("?{number}, ")).collect::<String>();
            format!("({keys}?1{})", ", ?".repeat(values))
        };
        let updates: String = names.iter().map(|name| format!(", {name} = excluded.{name}")).collect();
        // OR FAIL spares each statement a journal of its own; the transaction rolls back as a whole.
        format!(
            r#"INSERT OR FAIL INTO {} ({}, "_stamp", {}) VALUES {}
               ON CONFLICT DO UPDATE SET "_stamp" = ?1{updates} WHERE "_stamp" <= ?1"#,
            self.stored.name,
            self.stored.key(),
            names.join(", "),
            (0..rows).map(row).collect::<Vec<_>>().join(", "),
        )
    }

    /// The number of `puts` is a multiple of `each`.
    fn run(&self, db: &Connection, puts: &[Write<'_>], each: usize) -> rusqlite::Result<()> {
        if puts.is_empty() {
            return Ok(());
        }
        let mut statement = db.prepare_cached(&self.sql(each))?;
        statement.raw_bind_parameter(1, self.stamp)?;
        // What each column's parameter holds. All start as NULL.
        let mut bound: Vec<&[u8]> = vec![&[]; each * self.columns.len()];
        for chunk in puts.chunks_exact(each) {
            chunk.iter().for_each(Write::warm);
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
        write: &Write<'a>,
        bound: &mut [&'a [u8]],
    ) -> rusqlite::Result<()> {
        if self.stored.by_time {
            parameters.set(ValueRef::Integer(schema::second(write.key)))?;
        }
        parameters.set(ValueRef::Text(write.key))?;
        parameters.set(if write.state.is_empty() { ValueRef::Null } else { ValueRef::Blob(write.state) })?;
        let cells = Cells::new(write.cells);
        for ((place, kind), bound) in self.columns.iter().zip(bound) {
            // Binding copies, and many columns hardly vary from row to row.
            let element = place.map_or(&[][..], |place| cells.bytes(place));
            if std::mem::replace(bound, element) == element {
                parameters.keep();
                continue;
            }
            parameters.set(match kind {
                _ if element.is_empty() => ValueRef::Null,
                ColumnType::Text => ValueRef::Text(element),
                ColumnType::Int => packed::int(element).map_or(ValueRef::Null, ValueRef::Integer),
                ColumnType::Double => packed::double(element).map_or(ValueRef::Null, ValueRef::Real),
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
    #[inline]
    fn set(&mut self, value: ValueRef<'_>) -> rusqlite::Result<()> {
        self.last += 1;
        self.statement.raw_bind_parameter(self.last, value)
    }

    fn keep(&mut self) {
        self.last += 1;
    }
}
