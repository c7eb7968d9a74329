//! What Phoenix's catalog says of a schema's tables. Rows written to a table of another form would be invisible or
//! wrong in SQL, so weir uses only the tables that its own DDL made.

use std::collections::{BTreeMap, HashMap};

use weir_schemas::config::{self, Layout};
use weir_schemas::table::{Column, ColumnType, Table};
use weir_schemas::{Error, ErrorKind, Result};

use super::Form;
use super::transport::{FAMILY, Page, RawRow, Transport, missing_table};
use crate::{changed_type, layout_name, place_of};

const PAGE_ROWS: usize = 2000;
const FIELDS: [&[u8]; 7] = [
    b"COLUMN_QUALIFIER",
    b"DATA_TYPE",
    b"ENCODING_SCHEME",
    b"IMMUTABLE_STORAGE_SCHEME",
    b"IS_NAMESPACE_MAPPED",
    b"LINK_TYPE",
    b"SALT_BUCKETS",
];
/// The `LINK_TYPE` of a row that leads from a table to one of its indexes.
const INDEX_LINK: u8 = 1;
/// The one-byte qualifier of the first column, which is element 1 of a packed row.
const FIRST_QUALIFIER: u8 = 0x8b;

/// One table of the catalog.
#[derive(Default)]
pub struct Entry {
    /// The name in HBase.
    pub physical: String,
    /// `None` if it is neither of weir's layouts.
    layout: Option<Layout>,
    salt: u16,
    namespace_mapped: bool,
    key: Vec<String>,
    /// When packed, in the order of the elements; a dropped column leaves a nameless one.
    pub columns: Vec<Column>,
    /// Columns of a family or type that weir does not use.
    foreign: Vec<String>,
    indexes: Vec<String>,
}

pub struct Catalog {
    schema: String,
    address: String,
    tables: HashMap<String, Entry>,
}

fn field<'a>(row: &'a RawRow, name: &str) -> Option<&'a [u8]> {
    row.value(name.as_bytes()).filter(|value| !value.is_empty())
}

/// Phoenix's whole numbers of any width: big-endian, with the top bit flipped.
fn number(row: &RawRow, name: &str) -> Option<i64> {
    let (first, rest) = field(row, name)?.split_first()?;
    Some(rest.iter().fold(i64::from((first ^ 0x80) as i8), |number, byte| number << 8 | i64::from(*byte)))
}

fn read_rows(transport: &dyn Transport, catalog: &str, schema: &str) -> Result<Vec<RawRow>> {
    let (mut start, mut rows) = (format!("\0{schema}\0t_").into_bytes(), Vec::new());
    loop {
        let stop = format!("\0{schema}\0t`");
        let keys = &start[..]..stop.as_bytes();
        let page = transport
            .scan(catalog, &Page { keys, family: "0", qualifiers: &FIELDS, filter: None, limit: PAGE_ROWS })?;
        let last = page.get(PAGE_ROWS - 1).map(|row| row.key.clone());
        rows.extend(page);
        let Some(last) = last else { return Ok(rows) };
        start = [&last[..], b"\0"].concat();
    }
}

impl Catalog {
    pub fn read(transport: &dyn Transport, schema: &str, namespace_mapping: bool) -> Result<Self> {
        // Phoenix can map users' schemas and not its own, so the catalog may have either name.
        let [likely, other] = if namespace_mapping { [':', '.'] } else { ['.', ':'] };
        let read = |separator| read_rows(transport, &format!("SYSTEM{separator}CATALOG"), schema);
        let rows = match read(likely) {
            Err(error) if error.kind == ErrorKind::Usage => read(other).map_err(|_| error)?,
            rows => rows?,
        };
        let mut tables: HashMap<String, Entry> = HashMap::new();
        let mut columns: HashMap<String, BTreeMap<Vec<u8>, Column>> = HashMap::new();
        for row in &rows {
            // Tenant, schema, table, and then for a column its name and family.
            let key = String::from_utf8_lossy(&row.key);
            let mut parts = key.split('\0').skip(2);
            let [table, name, family] = [(); 3].map(|()| parts.next().unwrap_or_default());
            let entry = tables.entry(table.into()).or_default();
            let kind = match number(row, "DATA_TYPE") {
                Some(12) => Some(ColumnType::Text),
                Some(-5) => Some(ColumnType::Int),
                Some(8) => Some(ColumnType::Double),
                _ => None,
            };
            match (name, family, kind) {
                ("", "", _) => entry.describe(row, schema, table),
                ("", index, _) if field(row, "LINK_TYPE") == Some(&[INDEX_LINK]) => entry.indexes.push(index.into()),
                ("", _, _) => {}
                (_, "", Some(ColumnType::Text)) => entry.key.push(name.into()),
                (_, FAMILY, Some(kind)) => {
                    let qualifier = field(row, "COLUMN_QUALIFIER").unwrap_or(name.as_bytes());
                    columns
                        .entry(table.into())
                        .or_default()
                        .insert(qualifier.into(), Column { name: name.into(), kind });
                }
                _ => entry.foreign.push(name.into()),
            }
        }
        for (table, entry) in &mut tables {
            entry.arrange(columns.remove(table).unwrap_or_default());
        }
        Ok(Self { schema: schema.into(), address: transport.addresses(), tables })
    }

    /// The entry of a table, if it has the form that the configuration gives it.
    pub fn entry(&self, table: &Table, hbase: &config::HBase) -> Result<&Entry> {
        let name = || format!("\"{}\".\"{}\"", self.schema, table.name);
        let entry = self.tables.get(&table.name).ok_or_else(|| missing_table(&name(), &self.address))?;
        let differs = |setting: &str, found: &dyn std::fmt::Display| {
            Error::usage(format!("table {} at {} was made with `{setting}: {found}`", name(), self.address))
                .hint(format!("set `store.hbase.{setting}` to {found}, or make new tables in another `store.schema`"))
        };
        let form = Form::from(hbase).of(table);
        let misfit = table.columns.iter().any(|column| entry.foreign.contains(&column.name));
        match entry.layout {
            None => Err(self.foreign(table)),
            _ if misfit || entry.key != ["ROW"] => Err(self.foreign(table)),
            Some(layout) if layout != form.layout => Err(differs("layout", &layout_name(layout))),
            _ if entry.salt != form.salt => Err(differs("salt_buckets", &entry.salt)),
            _ if entry.namespace_mapped != hbase.namespace_mapping => {
                Err(differs("namespace_mapping", &entry.namespace_mapped))
            }
            _ => Ok(entry),
        }
    }

    /// Checks a table's form, and that it has every column.
    pub fn check(&self, table: &Table, hbase: &config::HBase) -> Result<()> {
        let stored = self.tables.get(&table.name).map_or(&[][..], |entry| &entry.columns);
        let lacking = table.columns.iter().enumerate().find(|(_, column)| place_of(column, stored).is_none());
        // `weir schema` adds only measures, so a table that lacks another column is not its work.
        if let Some((place, column)) = lacking
            && self.tables.contains_key(&table.name)
            && place < table.fixed_columns()
        {
            let cause = format!("it has no column `{}` of the right type", column.name);
            return Err(self.foreign(table).detail(cause));
        }
        self.entry(table, hbase)?;
        match lacking {
            None => Ok(()),
            Some((_, column)) if stored.iter().any(|other| other.name == column.name) => {
                Err(changed_type(table, column))
            }
            Some((_, column)) => {
                Err(Error::usage(format!("table {} at {} has no column `{}`", table.name, self.address, column.name))
                    .hint("run the statements that `weir schema` prints in Phoenix; they add what is missing"))
            }
        }
    }

    /// Phoenix keeps an index current only for the rows that it writes itself.
    pub fn warn_of_indexes(&self, table: &Table) {
        let (schema, name) = (&self.schema, &table.name);
        for index in self.tables.get(name).iter().flat_map(|entry| &entry.indexes) {
            tracing::warn!(
                "\"{schema}\".\"{name}\" has the Phoenix index {index}, which weir's writes do not update, so queries \
                 that use it miss rows; drop the index"
            );
        }
    }

    fn foreign(&self, table: &Table) -> Error {
        let (schema, name, address) = (&self.schema, &table.name, &self.address);
        Error::usage(format!("table \"{schema}\".\"{name}\" at {address} was not made by `weir schema`"))
            .hint("choose another `store.schema`, or drop the table; then run what `weir schema` prints in Phoenix")
    }
}

impl Entry {
    fn describe(&mut self, row: &RawRow, schema: &str, table: &str) {
        self.layout = match (number(row, "IMMUTABLE_STORAGE_SCHEME"), number(row, "ENCODING_SCHEME")) {
            (Some(2), Some(1)) => Some(Layout::Packed),
            (Some(1) | None, Some(0) | None) => Some(Layout::Columns),
            _ => None,
        };
        self.salt = number(row, "SALT_BUCKETS").unwrap_or(0) as u16;
        self.namespace_mapped = field(row, "IS_NAMESPACE_MAPPED") == Some(&[1]);
        self.physical = format!("{schema}{}{table}", if self.namespace_mapped { ':' } else { '.' });
    }

    fn arrange(&mut self, by_qualifier: BTreeMap<Vec<u8>, Column>) {
        for (qualifier, column) in by_qualifier {
            let place = match (self.layout, &qualifier[..]) {
                (Some(Layout::Packed), [qualifier]) => usize::from(qualifier.wrapping_sub(FIRST_QUALIFIER)),
                _ => self.columns.len(),
            };
            let gap = Column { name: String::new(), kind: ColumnType::Text };
            self.columns.resize(self.columns.len().max(place + 1), gap);
            self.columns[place] = column;
        }
    }
}
