//! Users' SQL on the embedded store. It can read the store and nothing else, and change nothing.

use std::path::{Path, PathBuf};

use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, Statement};
use weir_schemas::config::Config;
use weir_schemas::error::closest;
use weir_schemas::packed::Datum;
use weir_schemas::{Error, Result};

use super::file::ReadConnection;
use super::{Sqlite, file};
use crate::{Access, quoted, settings};

/// The pragmas that only describe tables.
const PRAGMAS: [&str; 3] = ["table_info", "table_xinfo", "table_list"];

/// A read-only session, in which the tables are in the schema `store.schema`.
pub struct Sql {
    reader: ReadConnection,
    folder: PathBuf,
}

/// A statement that has been checked, and not yet run.
pub struct Query<'a> {
    sql: &'a Sql,
    statement: Statement<'a>,
}

impl Sql {
    /// Opens the embedded store in `folder`, also while a run writes it.
    pub fn open(config: &Config, folder: &Path) -> Result<Self> {
        if config.store.hbase.is_some() {
            return Err(Error::usage("`weir sql` reads the embedded store, and this configuration names HBase")
                .hint("send SQL to Phoenix, or use `weir events`, `windows`, `alerts` or `rejects`"));
        }
        settings::check_format(&Sqlite::open(config, folder, Access::Read)?)?;
        let connect = || {
            let mut reader = ReadConnection::open(folder)?;
            let schema = &config.store.schema;
            if !schema.eq_ignore_ascii_case("main") {
                let path = ValueRef::Text(reader.location.as_os_str().as_encoded_bytes());
                reader.db.execute(&format!("ATTACH ? AS {}", quoted(schema)), [path])?;
            }
            reader.db.authorizer(Some(authorize))?;
            Ok(reader)
        };
        Ok(Self { reader: connect().map_err(|error| file::explain(folder, error))?, folder: folder.into() })
    }

    /// Checks one statement. It is refused if it would write or attach.
    pub fn prepare(&self, text: &str) -> Result<Query<'_>> {
        let statement = self.reader.db.prepare(text).map_err(|error| self.explain(error))?;
        if !statement.readonly() {
            return Err(refusal());
        }
        Ok(Query { sql: self, statement })
    }

    fn explain(&self, error: rusqlite::Error) -> Error {
        let cause = match &error {
            rusqlite::Error::MultipleStatement => return Error::failure("`weir sql` runs one statement at a time"),
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        let code = error.sqlite_error_code();
        if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::SystemIoFailure | ErrorCode::DatabaseBusy)) {
            return file::explain(&self.folder, error);
        }
        if cause.starts_with("not authorized") || cause.starts_with("cannot modify") {
            return refusal();
        }
        let hint = if cause.starts_with("no such table") {
            self.names("SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB 't_sys_*'")
                .map(|tables| format!("the tables are {}", tables.join(", ")))
        } else {
            cause.strip_prefix("no such column: ").and_then(|rest| {
                let typed = rest.split(" - ").next()?.rsplit('.').next()?.trim_matches('"');
                let all = "SELECT c.name FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'view'";
                Some(format!("did you mean \"{}\"?", closest(typed, self.names(all)?.iter().map(String::as_str))?))
            })
        };
        Error { hint, ..Error::failure(format!("the SQL failed: {cause}")) }
    }

    fn names(&self, query: &str) -> Option<Vec<String>> {
        self.reader.db.prepare(query).and_then(|mut query| query.query_map([], |row| row.get(0))?.collect()).ok()
    }
}

impl Query<'_> {
    /// The names of the result's columns.
    pub fn columns(&self) -> Vec<String> {
        self.statement.column_names().map(String::from).collect()
    }

    /// Runs the query, and gives each row as SQLite finds it. Bad UTF-8 becomes U+FFFD.
    pub fn rows(&mut self) -> impl Iterator<Item = Result<Vec<Datum>>> {
        let (sql, columns) = (self.sql, self.statement.column_count());
        let rows = self.statement.raw_query();
        let overtaken = std::iter::once_with(|| sql.reader.is_outdated(&sql.folder)).filter(|is_outdated| *is_outdated);
        rows.mapped(move |row| (0..columns).map(|column| row.get_ref(column).map(datum)).collect())
            .map(|row| row.map_err(|error| sql.explain(error)))
            .chain(overtaken.map(|_| Err(Error::failure("a run changed the store during the query").hint("try again"))))
    }
}

fn datum(value: ValueRef<'_>) -> Datum {
    match value {
        ValueRef::Null => Datum::Null,
        ValueRef::Integer(value) => Datum::Int(value),
        ValueRef::Real(value) => Datum::Double(value),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Datum::Text(String::from_utf8_lossy(bytes).into_owned()),
    }
}

fn authorize(context: AuthContext<'_>) -> Authorization {
    match context.action {
        AuthAction::Select | AuthAction::Read { .. } | AuthAction::Function { .. } | AuthAction::Recursive => {
            Authorization::Allow
        }
        AuthAction::Pragma { pragma_name, .. } if PRAGMAS.iter().any(|name| name.eq_ignore_ascii_case(pragma_name)) => {
            Authorization::Allow
        }
        _ => Authorization::Deny,
    }
}

fn refusal() -> Error {
    Error::failure("`weir sql` is read-only").hint("give one SELECT statement")
}
