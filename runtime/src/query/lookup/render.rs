//! Rows as JSON and as CSV.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};
use weir_schemas::event::Event;
use weir_schemas::packed::Datum;
use weir_schemas::rows::Row;
use weir_schemas::table::rejected;

use super::{Lookup, RowKind};

impl Lookup<'_> {
    /// `ROW`, and the table's columns.
    pub fn names(&self) -> Vec<String> {
        ["ROW".into()].into_iter().chain(self.table.columns.iter().map(|column| column.name.clone())).collect()
    }

    /// What SQL shows of a row, in the order of [`Self::names`].
    pub fn values(&self, row: &Row) -> Vec<Datum> {
        let columns = self.table.columns.iter().enumerate().map(|(place, it)| row.cells().datum(place, it.kind));
        [Datum::Text(row.key.clone())].into_iter().chain(columns).collect()
    }

    /// One line: an event as it was sent; any other row as an object of its columns.
    pub fn json(&self, row: Row) -> String {
        if self.subject == RowKind::Events {
            return Event::from(row).to_json();
        }
        let (mut names, mut values) = (self.names(), self.values(&row));
        if self.subject == RowKind::Rejects {
            names.push("payloadBase64".into());
            values.push(Datum::Text(STANDARD.encode(row.cells().bytes(rejected::PAYLOAD))));
        }
        json_object(&names, &values)
    }
}

/// A name that comes again, as in a join, gets `:2`, `:3`, so that no value is lost.
pub fn json_object(names: &[String], values: &[Datum]) -> String {
    let mut object = Map::with_capacity(names.len());
    for (name, value) in names.iter().zip(values) {
        let mut candidates = [name.clone()].into_iter().chain((2..=names.len()).map(|nth| format!("{name}:{nth}")));
        object.insert(candidates.find(|free| !object.contains_key(free)).unwrap_or_default(), json!(value));
    }
    Value::Object(object).to_string()
}

/// One RFC 4180 record, without its line end. Text that a spreadsheet would run as a formula gets a leading `'`.
pub fn csv_line(values: &[Datum]) -> String {
    let field = |value: &Datum| match value {
        // An empty line would be skipped.
        Datum::Null if values.len() == 1 => "\"\"".into(),
        Datum::Null => String::new(),
        Datum::Int(number) => number.to_string(),
        Datum::Double(number) => format!("{number:?}"),
        Datum::Text(text) => {
            let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
            let text = if is_formula { format!("'{text}") } else { text.clone() };
            // Some spreadsheets split at `;` or a tab, after which a formula could start.
            let is_plain = !text.is_empty() && !text.contains([',', '"', '\n', '\r', ';', '\t']);
            if is_plain { text } else { format!("\"{}\"", text.replace('"', "\"\"")) }
        }
    };
    values.iter().map(field).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_csv_and_no_value_is_lost_in_json() {
        let text = |text: &str| Datum::Text(text.into());
        let values = [text("=1+1"), text(" @a"), text("-3"), Datum::Double(-3.0), Datum::Null, text("a,\"b\"\n")];
        assert_eq!(csv_line(&values), "'=1+1,' @a,'-3,-3.0,,\"a,\"\"b\"\"\n\"");
        assert_eq!(json_object(&["a".into(), "a".into()], &[Datum::Int(1), Datum::Null]), r#"{"a":1,"a:2":null}"#);
    }
}
