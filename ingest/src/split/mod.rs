//! Cuts text into records: JSON Lines, arrays, or objects one after another, with `//` comments.
//!
//! A record ends where its JSON ends. Where that is broken or too long, the layout of the text decides (see
//! [`broken`]), so that one bad record costs that record alone. The cuts do not depend on how the text arrives, and no
//! more than a few times [`MAX_EVENT_BYTES`] is held.

mod broken;
mod text;

use std::borrow::Cow;
use std::io::Read;

use weir_schemas::json::{MAX_DEPTH, is_space};

pub use self::text::Text;
use self::text::is_blank;
use crate::parse::MAX_EVENT_BYTES;
use crate::record::Position;

pub const BOM: &[u8] = "\u{feff}".as_bytes();
/// How far ahead anything looks.
const SIGHT: usize = MAX_EVENT_BYTES + 1;

pub struct Piece<'a> {
    /// As they were written; of a record that is too large, only enough to show that.
    pub bytes: &'a [u8],
    pub line: u64,
    /// The text ends within its line, so if it is broken it may still be being written.
    pub ends_text: bool,
    has_comments: bool,
}

impl Piece<'_> {
    /// The bytes, with spaces in place of comments.
    pub fn json(&self) -> Cow<'_, [u8]> {
        if !self.has_comments {
            return self.bytes.into();
        }
        let (mut json, mut quotes) = (self.bytes.to_vec(), Quotes::default());
        for line in json.split_mut(|byte| *byte == b'\n') {
            if let Some(comment) = line.iter().position(|byte| quotes.is_outside(*byte) && *byte == b'/') {
                line[comment..].fill(b' ');
            }
        }
        json.into()
    }
}

/// Follows strings, byte by byte.
#[derive(Default)]
struct Quotes {
    in_string: bool,
    escaped: bool,
}

impl Quotes {
    /// Whether this byte is neither in a string nor one of its quotes.
    #[inline]
    fn is_outside(&mut self, byte: u8) -> bool {
        let was_inside = self.in_string;
        self.in_string ^= byte == b'"' && !self.escaped;
        self.escaped = self.in_string && byte == b'\\' && !self.escaped;
        !was_inside && !self.in_string
    }
}

pub struct Splitter<R> {
    pub text: Text<R>,
    in_array: bool,
    /// Whether no record was met yet.
    is_at_start: bool,
    /// The brackets that are open.
    open: Vec<u8>,
    /// The start of a broken record.
    kept: Vec<u8>,
}

impl<R: Read> Splitter<R> {
    pub fn new(text: Text<R>, in_array: bool) -> Self {
        Self { is_at_start: text.offset == 0, text, in_array, open: Vec::new(), kept: Vec::new() }
    }

    /// Just after the last record, before any newline or comma, so that it holds when the file grows in any way.
    /// The digest's lowest bit says whether that is within an array.
    pub fn position(&self) -> Position {
        Position { offset: self.text.offset, digest: self.text.digest() & !1 | u128::from(self.in_array) }
    }

    /// Moves to a position without cutting records, and says whether the text up to it is the same as it was then.
    pub fn resume(&mut self, position: Position) -> bool {
        (self.in_array, self.is_at_start) = (position.digest & 1 == 1, position.offset == 0);
        self.text.pass_to(position.offset) && self.position() == position
    }

    /// The short way: if the next record seems to be one line, offers that to `parse`, and moves past it if it is
    /// taken. `parse` must take nothing but JSON; then the cut is the one that [`Self::next`] would make.
    #[inline]
    pub fn next_line<T>(&mut self, parse: impl FnOnce(&[u8], u64) -> Option<T>) -> Option<T> {
        if self.skip_to_record()? != b'{' || self.text.line_has_text {
            return None;
        }
        let window = self.text.window();
        let line = window[..memchr::memchr(b'\n', window)?].trim_ascii_end();
        let line = line.strip_suffix(b",").unwrap_or(line);
        let length = line.len();
        if length > MAX_EVENT_BYTES || !line.ends_with(b"}") {
            return None;
        }
        let parsed = parse(line, self.text.line)?;
        self.text.pass(length);
        self.is_at_start = false;
        Some(parsed)
    }

    pub fn next(&mut self) -> Option<Piece<'_>> {
        self.skip_to_record()?;
        self.is_at_start = false;
        let line = self.text.line;
        match self.scan().filter(|(length, _)| self.may_end_at(*length)) {
            Some((length, has_comments)) => {
                let ends_text = self.after_blanks(length).1.is_none();
                Some(Piece { bytes: self.text.pass(length), line, ends_text, has_comments })
            }
            None => {
                // One that is too long to parse is taken to be whole if its brackets are closed.
                let ends_text = self.pass_broken() && (self.kept.len() < SIGHT || !self.open.is_empty());
                Some(Piece { bytes: &self.kept, line, ends_text, has_comments: false })
            }
        }
    }

    /// Passes what lies between records, and gives the next record's first byte.
    #[inline]
    fn skip_to_record(&mut self) -> Option<u8> {
        loop {
            let length = match self.text.peek(0)? {
                b'{' => return Some(b'{'),
                byte if is_space(byte) => self.text.window().iter().take_while(|byte| is_space(**byte)).count(),
                b',' if self.in_array || self.text.line_has_text => 1,
                b']' if self.in_array => {
                    self.in_array = false;
                    1
                }
                b'[' if !self.in_array && self.opens_array() => {
                    self.in_array = true;
                    1
                }
                b'/' if self.is_comment(0) => {
                    while self.text.peek(0)? != b'\n' {
                        let window = self.text.window();
                        self.text.pass(memchr::memchr(b'\n', window).unwrap_or(window.len()));
                    }
                    0
                }
                // As `cat` leaves between files.
                0xef if (0..BOM.len()).all(|at| self.text.peek(at) == Some(BOM[at])) => BOM.len(),
                byte => return Some(byte),
            };
            self.text.pass(length);
        }
    }

    /// Whether a `[` starts a list of records. If not, it is one record, such as `[1, 2]` or `[INFO] started`.
    fn opens_array(&mut self) -> bool {
        match self.after_blanks(1) {
            (_, None | Some(b'{' | b'\n' | b'/')) => true,
            (_, Some(b']')) => self.is_at_start,
            _ => self.is_at_start && self.find(1, |byte| matches!(byte, b'{' | b'\n')).1 == Some(b'{'),
        }
    }

    fn is_comment(&mut self, at: usize) -> bool {
        self.text.peek(at) == Some(b'/') && self.text.peek(at + 1) == Some(b'/')
    }

    /// The first wanted byte from `from` on, and its place; or the byte at which sight ends.
    #[inline]
    fn find(&mut self, from: usize, is_wanted: impl Fn(u8) -> bool) -> (usize, Option<u8>) {
        let mut at = from;
        loop {
            match self.text.peek(at) {
                Some(byte) if !is_wanted(byte) && at - from < SIGHT => at += 1,
                found => return (at, found),
            }
        }
    }

    fn after_blanks(&mut self, from: usize) -> (usize, Option<u8>) {
        self.find(from, |byte| !is_blank(byte))
    }

    /// The length of the value ahead and whether it has comments; `None` if its structure is broken or it is too long.
    /// Its scalars are left to the parser.
    fn scan(&mut self) -> Option<(usize, bool)> {
        self.open.clear();
        // The last token: a bracket, `,`, `:`, or `v` for a value.
        let (mut at, mut last, mut has_comments) = (0, b':', false);
        while at < SIGHT {
            let byte = self.text.peek(at)?;
            at += 1;
            last = match byte {
                // Else each of many lines that are cut after a `[` would be scanned through all the others.
                b'\n' if self.open.len() > MAX_DEPTH => return None,
                _ if is_space(byte) => continue,
                b'/' if self.is_comment(at - 1) => {
                    (at, has_comments) = (self.find(at, |byte| byte == b'\n').0, true);
                    continue;
                }
                b',' | b':' if last == b'v' => byte,
                b'}' | b']' if self.open.pop()? == byte - 2 => b'v',
                b',' | b':' | b'}' | b']' => return None,
                _ if last == b'v' => return None,
                b'{' | b'[' if last != b':' && self.open.last() == Some(&b'{') => return None,
                b'{' | b'[' => {
                    self.open.push(byte);
                    byte
                }
                b'"' => {
                    at = self.string_end(at)?;
                    b'v'
                }
                b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                    at = self.find(at, |byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'.' | b'+' | b'-')).0;
                    b'v'
                }
                _ => return None,
            };
            if self.open.is_empty() {
                return (at < SIGHT).then_some((at, has_comments));
            }
        }
        None
    }

    fn string_end(&mut self, mut at: usize) -> Option<usize> {
        while at < SIGHT {
            match self.text.peek(at)? {
                b'"' => return Some(at + 1),
                b'\n' => return None,
                b'\\' if self.text.peek(at + 1)? != b'\n' => at += 2,
                _ => at += 1,
            }
        }
        None
    }

    /// Whether what follows a value on its line can follow a record.
    fn may_end_at(&mut self, end: usize) -> bool {
        let is_object = self.text.peek(0) == Some(b'{');
        match self.after_blanks(end) {
            (_, None | Some(b'\n')) => true,
            (_, Some(b',' | b']')) if self.in_array => true,
            (_, Some(b'{')) => is_object,
            (at, Some(b',')) => is_object && matches!(self.after_blanks(at + 1).1, None | Some(b'\n' | b'{' | b'/')),
            (at, _) => self.is_comment(at),
        }
    }
}
