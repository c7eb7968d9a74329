//! The Phoenix statements that make a configuration's tables, and bring existing ones up to date.

use weir_schemas::config::{Config, Layout};
use weir_schemas::table::{Column, ColumnType, Table, TableRole, Tables};
use weir_schemas::time::span::SECOND;

use super::Form;
use super::transport::FAMILY;
use crate::quoted;

/// HBase's "forever". Phoenix 5.2 takes no word for it, and leaves an old TTL alone if none is given.
const FOREVER: i64 = i32::MAX as i64;

const HEADER: &str = "\
-- The tables of weir, for Phoenix. Safe to run again, as you should after a change of aggregations,
-- measures, joins or retention: it adds what is missing, and sets the TTL of tables that exist.
-- If you remove a retention, Phoenix 5.3 and later also need ALTER TABLE ... SET TTL=FOREVER.
";

fn definition(column: &Column) -> String {
    let kind = match column.kind {
        ColumnType::Text => "VARCHAR",
        ColumnType::Int => "BIGINT",
        ColumnType::Double => "DOUBLE",
    };
    format!("{} {kind}", quoted(&column.name))
}

/// In seconds.
fn ttl(table: &Table) -> i64 {
    table.retention.map_or(FOREVER, |retention| ((retention + SECOND - 1) / SECOND).clamp(1, FOREVER))
}

fn create(name: &str, table: &Table, form: Form) -> String {
    let columns: String = table.columns.iter().map(|column| format!(",\n  {}", definition(column))).collect();
    let storage = match form.layout {
        Layout::Packed => {
            "IMMUTABLE_ROWS=true, IMMUTABLE_STORAGE_SCHEME=SINGLE_CELL_ARRAY_WITH_OFFSETS, COLUMN_ENCODED_BYTES=1"
        }
        Layout::Columns => "COLUMN_ENCODED_BYTES=0",
    };
    let mut options = vec![format!("DEFAULT_COLUMN_FAMILY='{FAMILY}'"), storage.into()];
    if table.role == TableRole::System {
        // Its blobs are compressed already. Without this setting, Phoenix makes HBase flush the deleted ones too, and
        // keep them until a major compaction.
        options.push(r#""phoenix.table.ttl.enabled"=false"#.into());
    } else {
        options.push(format!("COMPRESSION='SNAPPY', DATA_BLOCK_ENCODING='FAST_DIFF', TTL={}", ttl(table)));
    }
    if table.role == TableRole::Events {
        // Its rows are never replaced, so merging its files early frees nothing. HBase's default is 3.
        options.push(r#""hbase.hstore.compaction.min"=8"#.into());
    }
    if form.salt > 0 {
        options.push(format!("SALT_BUCKETS={}", form.salt));
    }
    let split =
        if table.role == TableRole::Events && form.salt == 0 { "\n  SPLIT ON ('250', '500', '750')" } else { "" };
    let options = options.join(",\n  ");
    format!("\nCREATE TABLE IF NOT EXISTS {name} (\n  \"ROW\" VARCHAR PRIMARY KEY{columns}\n) {options}{split};\n")
}

/// Each statement ends a line with `;`. A configuration with no HBase gets the default layout.
pub fn ddl(config: &Config) -> String {
    let (schema, hbase) = (quoted(&config.store.schema), config.store.hbase.as_ref());
    let mut script = HEADER.to_owned();
    if hbase.is_none_or(|hbase| hbase.namespace_mapping) {
        script += &format!("\nCREATE SCHEMA IF NOT EXISTS {schema};\n");
    }
    let form = hbase.map_or(Form { layout: Layout::Packed, salt: 0 }, Form::from);
    for table in Tables::of(config).all() {
        let name = format!("{schema}.{}", quoted(&table.name));
        script += &create(&name, table, form.of(table));
        // From Phoenix 5.3 on, the TTL is in the catalog, which `CREATE` leaves alone if the table exists. The
        // statement takes seconds, so a table with no retention is spared it.
        if table.retention.is_some() {
            script += &format!("ALTER TABLE {name} SET TTL={};\n", ttl(table));
        }
        // One at a time: Phoenix skips a whole statement if any of its columns exists.
        for measure in &table.columns[table.fixed_columns()..] {
            script += &format!("ALTER TABLE {name} ADD IF NOT EXISTS {};\n", definition(measure));
        }
    }
    script
}
