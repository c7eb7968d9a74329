//! Many rows on standard output, as they come: JSON Lines, CSV, or a table for people.

use std::io::{self, BufWriter, StdoutLock, Write};

use weir_runtime::query::lookup::{csv_line, json_object};
use weir_schemas::packed::Datum;

use crate::output;

/// A table's columns are sized to this many rows at a time.
const TABLE_ROWS: usize = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Csv,
    Table,
}

impl Format {
    pub fn of(json: bool, csv: bool) -> Self {
        match (json, csv) {
            (true, _) => Self::Json,
            (_, true) => Self::Csv,
            _ => Self::Table,
        }
    }
}

pub struct Listing {
    format: Format,
    names: Vec<String>,
    out: BufWriter<StdoutLock<'static>>,
    /// The rows of a table that are not printed yet.
    held: Vec<Vec<String>>,
}

impl Listing {
    pub fn start(format: Format, names: Vec<String>) -> io::Result<Self> {
        let mut listing = Self { format, names, out: BufWriter::new(io::stdout().lock()), held: Vec::new() };
        if format == Format::Csv {
            listing.row(&listing.names.iter().cloned().map(Datum::Text).collect::<Vec<_>>())?;
        }
        Ok(listing)
    }

    pub fn line(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "{text}")
    }

    pub fn row(&mut self, values: &[Datum]) -> io::Result<()> {
        match self.format {
            Format::Json => self.line(&json_object(&self.names, values)),
            Format::Csv => self.line(&csv_line(values)),
            Format::Table => {
                if self.held.len() == TABLE_ROWS {
                    self.print_table()?;
                }
                self.held.push(values.iter().map(readable).collect());
                Ok(())
            }
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.format == Format::Table {
            self.print_table()?;
        }
        self.out.flush()
    }

    fn print_table(&mut self) -> io::Result<()> {
        let text = output::table(&self.names).add_rows(self.held.drain(..)).trim_fmt();
        self.line(&text)
    }
}

/// Control characters are escaped, so that a row stays on its line and an event cannot steer the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect()
}

fn readable(value: &Datum) -> String {
    match value {
        Datum::Null => String::new(),
        Datum::Int(number) => number.to_string(),
        Datum::Double(number) => format!("{number:?}").trim_end_matches(".0").into(),
        Datum::Text(text) => printable(text),
    }
}
