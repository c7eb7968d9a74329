//! Deletes expired rows in bounded steps. No index on the stamp is kept: a cursor goes round each table, faster than
//! rows are added to it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension};
use weir_schemas::rows::Rows;
use weir_schemas::table::{Table, Tables};

use super::read::Position;
use super::schema::Stored;
use crate::oldest_stamp;

const PAUSE: Duration = Duration::from_secs(1);
/// How many rows of a table one step looks at.
const FEWEST_ROWS: usize = 10_000;
const MAX_ROWS: usize = 200_000;

#[derive(Default)]
pub struct Sweeper {
    cursors: Vec<Cursor>,
}

struct Cursor {
    table: Arc<Table>,
    next: Position,
    /// Twice the rows written since the last step.
    owed: usize,
    last_step: Option<Instant>,
}

impl Sweeper {
    pub fn new(tables: &Tables) -> Self {
        let expiring = tables.all().filter(|table| table.retention.is_some()).cloned();
        let cursor = |table| Cursor { table, next: Position::default(), owed: 0, last_step: None };
        Self { cursors: expiring.map(cursor).collect() }
    }

    /// Takes the steps that are due, in the transaction that wrote `written`.
    pub fn step(&mut self, db: &Connection, written: &[Rows]) -> rusqlite::Result<()> {
        for cursor in &mut self.cursors {
            let own = written.iter().filter(|rows| rows.table.name == cursor.table.name);
            cursor.owed += 2 * own.map(Rows::len).sum::<usize>();
            if cursor.owed >= MAX_ROWS / 2 || cursor.last_step.is_none_or(|last| last.elapsed() >= PAUSE) {
                cursor.step(db)?;
            }
        }
        Ok(())
    }
}

impl Cursor {
    fn step(&mut self, db: &Connection) -> rusqlite::Result<()> {
        let stored = Stored::new(&self.table);
        let (name, key, from, to) = (&stored.name, stored.key(), stored.key_parameters(2), stored.key_parameters(4));
        let rows = std::mem::take(&mut self.owed).clamp(FEWEST_ROWS, MAX_ROWS) as i64;
        let start = std::mem::take(&mut self.next);
        self.last_step = Some(Instant::now());

        let ahead = format!(r#"SELECT "ROW" FROM {name} WHERE ({key}) >= ({from}) ORDER BY {key} LIMIT 1 OFFSET ?1"#);
        let delete = format!(r#"DELETE FROM {name} WHERE "_stamp" < ?1 AND ({key}) >= ({from})"#);
        let oldest = oldest_stamp(&self.table);
        match db.query_row(&ahead, (rows, start.second, &start.key), |row| row.get::<_, String>(0)).optional()? {
            Some(end) => {
                self.next = Position::of_key(&end);
                let parameters = (oldest, start.second, &start.key, self.next.second, &end);
                db.execute(&format!("{delete} AND ({key}) < ({to})"), parameters)?
            }
            None => db.execute(&delete, (oldest, start.second, &start.key))?,
        };
        Ok(())
    }
}
