//! Chooses a file's format, and gives its records whichever that is.

use std::fs::File;
use std::io;

use weir_schemas::path::JsonPath;
use weir_schemas::{Error, Result};

use crate::format::columns::Wanted;
use crate::format::cut::Cut;
use crate::format::detect::{self, Input};
use crate::format::json::{Records, Text};
use crate::format::{csv, parquet};
use crate::record::Position;

/// How much of a file is looked at to tell that it is in a format that weir does not read.
const SAMPLE: usize = 64 << 10;

/// The format of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON Lines, an array, or objects that follow one another.
    Json,
    /// CSV or TSV.
    Csv {
        /// A comma, a semicolon or a tab.
        separator: u8,
    },
    /// Apache Parquet.
    Parquet,
}

impl std::fmt::Display for Format {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Json => "JSON",
            Self::Csv { separator: b';' } => "CSV with semicolons",
            Self::Csv { separator: b'\t' } => "TSV (CSV with tabs)",
            Self::Csv { .. } => "CSV",
            Self::Parquet => "Parquet",
        })
    }
}

/// The hashes under which a file's positions are kept.
#[derive(Clone, Copy)]
pub struct Heads {
    /// That of its first record. A table's header is not enough, since many files have the same.
    pub now: u64,
    /// That of a table's header, which it had while its first row had no line end.
    pub earlier: Option<u64>,
}

/// What `map` asks of a file.
#[derive(Default)]
pub struct Layout {
    pub columns: Wanted,
    pub wrappers: Vec<Vec<JsonPath>>,
}

pub enum Rows {
    Json(Box<Records<Input>>),
    Csv(Box<csv::Rows<Input>>),
    Parquet(Box<parquet::Rows>),
}

pub struct Cutter {
    pub name: String,
    pub rows: Rows,
    /// Whether a later run can come back for what is left unread.
    pub can_grow: bool,
    /// How many bytes the text is shorter than the file, if that is known.
    pub shorter_by: Option<u64>,
}

pub fn unreadable(name: &str, error: &io::Error) -> Error {
    let hint = match error.kind() {
        io::ErrorKind::NotFound => "check the path; `-` reads standard input",
        io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            "the gzip data is damaged or cut short; get the whole file, and run again"
        }
        _ => "check the file and its permissions, and run again",
    };
    Error::failure(format!("cannot read {name}")).detail(error).hint(hint)
}

impl Cutter {
    /// Reads `chunk` bytes at a time. With no layout, the text is taken for JSON.
    pub fn of_text(name: &str, input: Input, chunk: usize, can_grow: bool, layout: Option<&Layout>) -> Result<Self> {
        let decoded = detect::decode(input).map_err(|error| unreadable(name, &error))?;
        let mut text = Text::new(decoded.text, chunk);
        let rows = match layout {
            None => Rows::Json(Records::new(text, &[], can_grow).into()),
            Some(layout) => match detect::table_header(&mut text, &layout.columns, !can_grow) {
                Some(header) => Rows::Csv(csv::Rows::new(text, &header, &layout.columns).into()),
                None => Rows::Json(Records::new(text, &layout.wrappers, can_grow).into()),
            },
        };
        Ok(Self { name: name.into(), rows, can_grow, shorter_by: decoded.shorter_by })
    }

    pub fn of_parquet(name: &str, file: File, wanted: &Wanted) -> Result<Self> {
        let rows = Rows::Parquet(parquet::Rows::open(name, file, wanted)?.into());
        Ok(Self { name: name.into(), rows, can_grow: true, shorter_by: None })
    }

    pub fn format(&self) -> Format {
        match &self.rows {
            Rows::Json(_) => Format::Json,
            Rows::Csv(rows) => Format::Csv { separator: rows.separator() },
            Rows::Parquet(_) => Format::Parquet,
        }
    }

    /// Fails if what is taken for JSON is in another format. A stream is judged by what has arrived.
    pub fn check_format(&mut self) -> Result<()> {
        if let Rows::Json(records) = &mut self.rows {
            let text = &mut records.splitter.text;
            text.peek(if self.can_grow { SAMPLE } else { 0 });
            if !self.can_grow && text.peek(0).is_some_and(|first| !matches!(first, b'{' | b'[')) {
                // The first bytes come alone: see `detect::decode`.
                text.peek(3);
            }
            detect::check(&self.name, text.window())?;
        }
        self.check_input()
    }

    /// Fails if the input has ended early.
    pub fn check_input(&self) -> Result<()> {
        let error = match &self.rows {
            Rows::Json(records) => &records.splitter.text.error,
            Rows::Csv(rows) => &rows.text.error,
            Rows::Parquet(_) => &None,
        };
        error.as_ref().map_or(Ok(()), |error| Err(unreadable(&self.name, error)))
    }

    /// If it is a table that lacks columns that `map` names: a sentence that says so.
    pub fn missing_columns(&self) -> Option<String> {
        let missing = match &self.rows {
            Rows::Json(_) => &None,
            Rows::Csv(rows) => &rows.columns.missing,
            Rows::Parquet(rows) => &rows.columns.missing,
        };
        missing.as_ref().map(|missing| format!("{} {missing}", self.name))
    }

    /// The offset of the last position in a file of this size, if that is known.
    pub fn end(&self, size: u64) -> Option<u64> {
        match &self.rows {
            Rows::Parquet(rows) => Some(rows.count),
            _ => Some(size.saturating_sub(self.shorter_by?)),
        }
    }

    /// Takes one that is at its start.
    pub fn heads(mut self) -> Result<Heads> {
        Ok(match &mut self.rows {
            Rows::Json(records) => Heads { now: records.head(), earlier: None },
            Rows::Parquet(rows) => Heads { now: rows.next()?.map_or(0, |cut| cut.next.digest as u64), earlier: None },
            Rows::Csv(rows) => {
                let of_header = rows.position().digest as u64;
                match rows.next() {
                    Some(first) if !first.ends_text => {
                        Heads { now: first.next.digest as u64, earlier: Some(of_header) }
                    }
                    _ => Heads { now: of_header, earlier: None },
                }
            }
        })
    }

    /// Moves on to a position between records, and says whether all up to it is what was read before.
    pub fn resume(&mut self, position: Position) -> Result<bool> {
        let is_same = match &mut self.rows {
            Rows::Json(records) => records.splitter.resume(position),
            Rows::Csv(rows) => rows.resume(position),
            Rows::Parquet(rows) => rows.resume(position)?,
        };
        self.check_input().map(|()| is_same)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Cut>> {
        let cut = match &mut self.rows {
            Rows::Json(records) => records.next(),
            Rows::Csv(rows) => rows.next(),
            Rows::Parquet(rows) => rows.next()?,
        };
        if cut.is_none() {
            self.check_input()?;
        }
        Ok(cut)
    }
}
