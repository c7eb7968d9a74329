//! Reads the rows of a reference table's file, with the readers that events have: CSV, JSON Lines or a JSON array.
//!
//! Unlike a file of events, it is taken whole or not at all, so the first broken record is an error.

use std::io::Read;

use weir_schemas::{Error, Result};

use crate::format::columns::Wanted;
use crate::format::csv::{self, header::Header};
use crate::format::cut::{Content, Cut};
use crate::format::detect::{self, Input};
use crate::format::json::{Records, Text};
use crate::record::Reason;

const CHUNK: usize = 64 << 10;

/// One row of the file.
pub struct Line<'a> {
    /// The line on which it starts, from 1.
    pub number: u64,
    /// In CSV, the text of the key's cell.
    pub key_cell: Option<&'a str>,
    /// The row. From CSV it is an object with no spaces. Otherwise it is as it was written, and may be no JSON.
    pub json: &'a str,
}

type Visit<'a> = &'a mut dyn FnMut(Line<'_>) -> Result<()>;

/// Visits each row. `name` is for messages. What is wrong with the file is an error of usage.
pub fn read(name: &str, input: Box<dyn Read + Send>, key_column: &str, visit: Visit<'_>) -> Result<()> {
    let decoded = detect::decode(input).map_err(|cause| unreadable(name, &cause))?;
    let mut text = Text::new(decoded.text, CHUNK);
    let wanted = Wanted { of_mappings: vec![vec![key_column.into()]], of_values: Vec::new() };
    match detect::table_header(&mut text, &wanted, false) {
        Some(header) => read_csv(name, csv::Rows::new(text, &header, &wanted), &header, key_column, visit),
        None => read_json(name, text, key_column, visit),
    }
}

fn read_csv(name: &str, mut rows: csv::Rows<Input>, header: &Header, key_column: &str, visit: Visit<'_>) -> Result<()> {
    let Some(place) = rows.columns.place_of(key_column) else {
        return Err(no_key_column(name, rows.text.line, key_column, &header.names.join(", ")));
    };
    while let Some(cut) = rows.next() {
        if let Some(json) = json_of(name, &cut)? {
            visit(Line { number: cut.line, key_cell: Some(&String::from_utf8_lossy(rows.cell(place))), json })?;
        }
    }
    rows.text.error.map_or(Ok(()), |cause| Err(unreadable(name, &cause)))
}

fn read_json(name: &str, text: Text<Input>, key_column: &str, visit: Visit<'_>) -> Result<()> {
    let start = text.window().trim_ascii_start();
    if let Some((what, hint)) = detect::other_format(start) {
        let hint = if hint == detect::UNPACK { hint } else { "export it as CSV or JSON Lines" };
        return Err(Error::usage(format!("{name} is neither CSV nor JSON: it seems to be {what}")).hint(hint));
    }
    if !matches!(start, [] | [b'{' | b'[' | b'/', ..]) {
        let first_line = String::from_utf8_lossy(start.split(|byte| *byte == b'\n').next().unwrap_or_default());
        return Err(no_key_column(name, 1, key_column, first_line.trim_end()));
    }
    let mut records = Records::new(text, &[], false);
    while let Some(cut) = records.next() {
        if let Some(cause) = &records.splitter.text.error {
            return Err(unreadable(name, cause));
        }
        if let Some(json) = json_of(name, &cut)? {
            visit(Line { number: cut.line, key_cell: None, json })?;
        }
    }
    let splitter = records.splitter;
    if let Some(cause) = &splitter.text.error {
        return Err(unreadable(name, cause));
    }
    if splitter.is_in_array() {
        return Err(Error::usage(format!(
            "{name}:{}: the array has no end, so rows may be missing",
            splitter.text.line
        )));
    }
    Ok(())
}

fn json_of<'a>(name: &str, cut: &'a Cut) -> Result<Option<&'a str>> {
    let wrong = |problem: &str| Error::usage(format!("{name}:{}: {problem}", cut.line));
    match &cut.content {
        Content::Json(json) | Content::Commented { json, .. } => {
            str::from_utf8(json).map(Some).map_err(|_| wrong("the row is not UTF-8").hint("save the file as UTF-8"))
        }
        Content::Broken { reason: Reason::TooLarge, .. } => Err(wrong("the row is over 1 MiB")),
        Content::Broken { detail, .. } => Err(wrong(detail)),
        Content::Nothing => Ok(None),
    }
}

fn no_key_column(name: &str, line: u64, key_column: &str, header: &str) -> Error {
    Error::usage(format!("{name}:{line}: the header has no column `{key_column}`, which is the table's key"))
        .detail(format!("it reads: {header:.300}"))
        .hint("begin the file with a line that names its columns, or change the table's `key`")
}

fn unreadable(name: &str, cause: &std::io::Error) -> Error {
    Error::usage(format!("cannot read {name}: {cause}"))
}
