//! Cuts text into records: JSON Lines, arrays, or objects one after another, with `//` comments.
//!
//! A record ends where its JSON ends, however long it is. Where that is broken, the layout of the text decides (see
//! [`broken`]), so that one bad record costs that record alone. The cuts do not depend on how the text arrives, and no
//! more than a few times the largest record is held.

mod broken;
mod document;
mod loose;
mod records;
mod text;

use std::borrow::Cow;
use std::io::Read;

use weir_schemas::json::{MAX_DEPTH, is_space};

pub use self::records::Records;
pub use self::text::Text;
use self::text::is_blank;
use crate::parse::MAX_EVENT_BYTES;
use crate::record::Position;

pub const BOM: &[u8] = "\u{feff}".as_bytes();
/// How far ahead anything looks, except for the end of a record that `each` may read.
const SIGHT: usize = MAX_EVENT_BYTES + 1;

pub struct Piece<'a> {
    /// As they were written; of a record that is too large, only enough to show that.
    pub bytes: &'a [u8],
    pub line: u64,
    /// The text ends within its line, so if it is broken it may still be being written.
    pub ends_text: bool,
    /// Whether its structure is sound, and `bytes` are all of it.
    is_whole: bool,
    has_comments: bool,
}

impl<'a> Piece<'a> {
    fn whole(bytes: &'a [u8], line: u64, has_comments: bool) -> Self {
        Self { bytes, line, ends_text: false, is_whole: true, has_comments }
    }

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

/// The object that a line seems to be, without the comma that follows it in an array.
#[inline]
fn as_record(line: &[u8]) -> Option<&[u8]> {
    let line = line.trim_ascii();
    let line = line.strip_suffix(b",").unwrap_or(line);
    (line.len() <= MAX_EVENT_BYTES && line.starts_with(b"{") && line.ends_with(b"}")).then_some(line)
}

/// How far a scan goes.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// Not as far as this many bytes, and it passes nothing.
    Within(usize),
    /// To the value's end. It passes text as it goes, and keeps the start.
    End,
}

impl Reach {
    const SIGHT: Self = Self::Within(SIGHT);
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

    /// Whether an array of records has begun and not ended.
    pub fn is_in_array(&self) -> bool {
        self.in_array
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
        let line = as_record(&window[..memchr::memchr(b'\n', window)?])?;
        let length = line.len();
        let parsed = parse(line, self.text.line)?;
        self.text.pass(length);
        self.is_at_start = false;
        Some(parsed)
    }

    /// Each whole line after the current one that has been read, by its number, with what [`Self::next_line`] would
    /// offer there.
    pub fn lines_ahead(&self) -> impl Iterator<Item = (u64, Option<&[u8]>)> {
        let window = self.text.window();
        let mut newlines = memchr::memchr_iter(b'\n', window);
        let mut last = newlines.next().unwrap_or_default();
        let lines = newlines.map(move |newline| &window[std::mem::replace(&mut last, newline) + 1..newline]);
        (self.text.line + 1..).zip(lines.map(as_record))
    }

    pub fn next(&mut self) -> Option<Piece<'_>> {
        self.skip_to_record()?;
        let mut length = 0;
        let scanned = self.scan(&mut length, Reach::SIGHT);
        Some(self.pass_scanned(scanned, length))
    }

    /// Passes the record ahead, given what [`Self::scan`] has said of it.
    fn pass_scanned(&mut self, scanned: Option<bool>, length: usize) -> Piece<'_> {
        self.is_at_start = false;
        let line = self.text.line;
        match scanned {
            Some(has_comments) if self.may_end_at(length) => {
                let ends_text = self.after_blanks(length).1.is_none();
                Piece { ends_text, ..Piece::whole(self.text.pass(length), line, has_comments) }
            }
            _ => {
                let ends_text = if length >= SIGHT && self.is_document() {
                    self.pass_document()
                } else {
                    // One that is too long to parse is taken to be whole if its brackets are closed.
                    self.pass_broken() && (self.kept.len() < SIGHT || !self.open.is_empty())
                };
                Piece { bytes: &self.kept, line, ends_text, is_whole: false, has_comments: false }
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

    /// Follows the structure of the value ahead, and says whether it has comments. Its scalars are left to the parser.
    /// `at` is left at the value's end; or, with `None`, where the structure breaks or the text or the reach ends.
    fn scan(&mut self, at: &mut usize, reach: Reach) -> Option<bool> {
        self.open.clear();
        // The last token: a bracket, `,`, `:`, or `v` for a value.
        let (mut last, mut has_comments) = (b':', false);
        loop {
            let byte = self.peek_within(at, reach)?;
            let mut length = 1;
            last = match byte {
                // Else each of many lines that are cut after a `[` would be scanned through all the others.
                b'\n' if self.open.len() > MAX_DEPTH => return None,
                _ if is_space(byte) => last,
                b'/' if self.is_comment(*at) => {
                    length = self.find(*at, |byte| byte == b'\n').0 - *at;
                    has_comments = true;
                    last
                }
                b',' | b':' if last == b'v' => byte,
                b'}' | b']' if self.open.pop()? == byte - 2 => b'v',
                b',' | b':' | b'}' | b']' => return None,
                _ if last == b'v' => return None,
                b'{' | b'[' if last != b':' && self.open.last() == Some(&b'{') => return None,
                b'{' | b'[' if self.open.len() < SIGHT => {
                    self.open.push(byte);
                    byte
                }
                b'"' => {
                    self.find_closing_quote(at, reach)?;
                    b'v'
                }
                b'-' | b'0'..=b'9' | b'a'..=b'z' => {
                    let ends_scalar = |byte: u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'.' | b'+' | b'-');
                    length = self.find(*at, ends_scalar).0 - *at;
                    b'v'
                }
                _ => return None,
            };
            *at += length;
            if self.open.is_empty() {
                let is_too_long = matches!(reach, Reach::Within(limit) if *at >= limit);
                return (!is_too_long).then_some(has_comments);
            }
        }
    }

    /// The byte at `at`, if it is within reach. `at` moves back by any text that is passed.
    #[inline]
    fn peek_within(&mut self, at: &mut usize, reach: Reach) -> Option<u8> {
        match reach {
            Reach::Within(limit) if *at >= limit => return None,
            Reach::End if *at >= SIGHT => self.keep(std::mem::take(at)),
            _ => {}
        }
        self.text.peek(*at)
    }

    /// Moves `at` from a string's opening quote to its closing one.
    fn find_closing_quote(&mut self, at: &mut usize, reach: Reach) -> Option<()> {
        *at += 1;
        loop {
            match self.peek_within(at, reach)? {
                b'"' => return Some(()),
                b'\n' => return None,
                b'\\' if self.text.peek(*at + 1)? != b'\n' => *at += 2,
                _ => *at += 1,
            }
        }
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
