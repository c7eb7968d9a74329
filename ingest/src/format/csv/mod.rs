//! CSV and TSV: each row below the header is a record whose members are the columns.
//!
//! A position is just before a row's line end, so it holds however the file grows, and shows if that row itself has.

mod cell;
pub mod header;
mod row;

use std::io::Read;

use self::header::Header;
use self::row::{Extent, Row, gap, is_line_end, line_length};
use crate::format::columns::{Columns, Wanted};
use crate::format::cut::{Content, Cut};
use crate::format::json::Text;
use crate::parse::MAX_EVENT_BYTES;
use crate::record::{Position, Reason};

pub struct Rows<R> {
    pub text: Text<R>,
    pub columns: Columns,
    row: Row,
    /// What the names add to a row's JSON.
    key_bytes: usize,
}

impl<R: Read> Rows<R> {
    /// Takes a text that is at its start.
    pub fn new(mut text: Text<R>, header: &Header, wanted: &Wanted) -> Self {
        text.pass_to(header.end as u64);
        let columns = Columns::new(&header.names, wanted);
        let key_bytes = columns.keys.iter().map(|key| key.len() + "null".len()).sum();
        Self { text, columns, row: Row::new(header.separator), key_bytes }
    }

    pub fn separator(&self) -> u8 {
        self.row.separator
    }

    /// A cell of the row that was given last, as it was written but for its quotes.
    pub fn cell(&self, place: usize) -> &[u8] {
        self.row.cells().nth(place).unwrap_or_default()
    }

    pub fn position(&self) -> Position {
        Position { offset: self.text.offset, digest: self.text.digest() }
    }

    /// Moves to a position, and says whether the text up to it is the same as it was then.
    pub fn resume(&mut self, position: Position) -> bool {
        self.text.pass_to(position.offset) && self.position() == position
    }

    pub fn next(&mut self) -> Option<Cut> {
        if !is_line_end(self.text.peek(0)?) {
            return Some(self.pass_growth());
        }
        loop {
            while matches!(self.text.peek(0)?, b' ' | b'\n' | b'\r') {
                self.text.pass(gap(self.text.window()));
            }
            let extent = self.split();
            // What could not be read may be the rest of this row.
            if !extent.has_line_end && self.text.error.is_some() {
                return None;
            }
            if extent.has_stray_quote {
                return Some(self.pass_stray_quote(extent));
            } else if extent.length > MAX_EVENT_BYTES {
                return Some(self.pass_broken_line(Reason::TooLarge, "the row is over 1 MiB"));
            } else if !self.row.is_empty() {
                return Some(self.pass_row(extent));
            }
            self.text.pass(extent.length);
        }
    }

    /// Splits the row ahead, reading until it ends or is too long.
    fn split(&mut self) -> Extent {
        loop {
            let window = self.text.window();
            let seen = window.len().min(MAX_EVENT_BYTES + 1);
            let extent = self.row.split(&window[..seen]);
            if extent.has_line_end || seen > MAX_EVENT_BYTES || self.text.peek(seen).is_none() {
                return extent;
            }
        }
    }

    fn pass_row(&mut self, extent: Extent) -> Cut {
        let line = self.text.line;
        let (cells, width) = (self.row.cells().len(), self.columns.keys.len());
        let written = self.text.pass(extent.length);
        let content = if cells != width {
            let noun = if cells == 1 { "cell" } else { "cells" };
            let detail = format!("the row has {cells} {noun}, but the header has {width}");
            Content::broken(Reason::InvalidEvent, detail, written)
        } else if let Err(error) = str::from_utf8(written) {
            let detail = format!("the row is not UTF-8 at byte {}; save the file as UTF-8", error.valid_up_to() + 1);
            Content::broken(Reason::InvalidEvent, detail, written)
        } else {
            let mut json = Vec::with_capacity(self.key_bytes + extent.length);
            for (key, cell) in self.columns.keys.iter().zip(self.row.cells()) {
                json.extend_from_slice(key);
                cell::push(&mut json, cell, self.row.separator == b';');
            }
            json.push(b'}');
            Content::Json(json)
        };
        Cut { ends_text: !extent.has_line_end && cells <= width, ..Cut::new(content, line, self.position()) }
    }

    /// A stray quote costs its own line, and not the rows that it seems to enclose.
    fn pass_stray_quote(&mut self, extent: Extent) -> Cut {
        const DETAIL: &str = "a quote in the row is not closed, or not within 1 MiB";
        let mut lines = self.text.window()[..extent.length].split(|byte| is_line_end(*byte)).skip(1);
        let is_like_row =
            |line: &[u8]| memchr::memchr_iter(self.row.separator, line).count() + 1 >= self.columns.keys.len();
        if extent.has_line_end || extent.length > MAX_EVENT_BYTES || lines.any(is_like_row) {
            return self.pass_broken_line(Reason::InvalidEvent, DETAIL);
        }
        // It may be a cell of several lines that is still being written.
        let line = self.text.line;
        let length = self.text.window()[..extent.length].trim_ascii_end().len();
        let content = Content::broken(Reason::InvalidEvent, DETAIL, self.text.pass(length));
        Cut { ends_text: true, ..Cut::new(content, line, self.position()) }
    }

    fn pass_broken_line(&mut self, reason: Reason, detail: &str) -> Cut {
        let (line, window) = (self.text.line, self.text.window());
        let content = Content::broken(reason, detail, &window[..line_length(window).unwrap_or(window.len())]);
        self.pass_line();
        Cut::new(content, line, self.position())
    }

    /// The row before the position had no line end when it was read. To read it again would count it twice.
    fn pass_growth(&mut self) -> Cut {
        let line = self.text.line;
        self.pass_line();
        let warning = "this row has grown since an earlier run read it as the last one, with no line end; it stays \
                       stored as it was then";
        Cut { warning: Some(warning.into()), ..Cut::new(Content::Nothing, line, self.position()) }
    }

    fn pass_line(&mut self) {
        while self.text.peek(0).is_some_and(|byte| !is_line_end(byte)) {
            let window = self.text.window();
            self.text.pass(line_length(window).unwrap_or(window.len()));
        }
    }
}
