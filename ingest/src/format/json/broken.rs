//! Where a record ends if its JSON cannot say: it is broken, or too long to look at whole.
//!
//! Within its first line it ends where another record plainly starts. Past that line it goes on only as a
//! pretty-printed record would: through lines that are indented further, up to a closing bracket that is not.

use std::io::Read;

use weir_schemas::json::is_space;

use super::text::is_blank;
use super::{Quotes, Reach, SIGHT, Splitter};

/// How much of a long record is looked at before it is let go.
pub(super) const STRIDE: usize = 1 << 16;
/// Brackets that are open past this many are not followed.
const DEEPEST: usize = SIGHT;

/// Why the walk along a line stopped.
#[derive(PartialEq)]
enum Stop {
    NextRecord,
    /// With whether the record was left open there.
    Newline(bool),
    EndOfText,
}

impl<R: Read> Splitter<R> {
    /// Whether the record ahead, which is good JSON as far as can be seen, is one document of many lines.
    pub(super) fn is_document(&mut self) -> bool {
        // What follows a long line that is cut short may fit in by chance.
        let (newline, Some(b'\n')) = self.find(0, |byte| byte == b'\n') else { return false };
        // So do all the later elements of an array, after one that is cut at a `[`.
        let next = self.find(newline, |byte| !is_space(byte)).0;
        !self.in_array || self.first_key(next).is_none_or(|key| Some(key) != self.first_key(0))
    }

    /// Passes a long document by its brackets, keeping its start. True if the text ends within its last line.
    pub(super) fn pass_document(&mut self) -> bool {
        self.kept.clear();
        let (indent, mut at) = (self.text.indent, 0);
        if self.scan(&mut at, Reach::End).is_some() {
            self.keep(at);
            return false;
        }
        let good = self.text.window()[..at].trim_ascii_end().len();
        let breaks_at_line_start = self.text.window()[good..at].contains(&b'\n');
        self.keep(good);
        let mut is_in_line = !breaks_at_line_start;
        // From where it breaks, it goes on as any broken record does.
        loop {
            if is_in_line && self.keep_line(false, None) == Stop::EndOfText {
                return true;
            }
            let (at, Some(byte)) = self.find(0, |byte| !is_space(byte)) else { return false };
            let blanks = self.text.window()[..at].iter().rev().take_while(|byte| is_blank(**byte)).count();
            if blanks <= indent {
                if byte == b'}' {
                    self.keep(at + 1);
                }
                return false;
            }
            self.keep(at);
            is_in_line = true;
        }
    }

    /// Passes the record ahead, keeping its start. True if the text ends within its last line.
    pub(super) fn pass_broken(&mut self) -> bool {
        self.kept.clear();
        let (first, indent) = (self.text.peek(0), self.text.indent);
        // Members whose `{` is lost.
        let is_headless = first == Some(b'"') && !self.text.line_has_text && indent > 0;
        let is_lone_brace = first == Some(b'{') && matches!(self.after_blanks(1).1, Some(b'\n' | b'/'));
        let opening = self.first_key(0);
        let mut stop = self.keep_line(!is_headless, opening.as_deref());
        if stop == Stop::Newline(false) && !is_headless || !matches!(first, Some(b'{' | b'[' | b'"')) {
            return stop == Stop::EndOfText;
        }
        // Whether it is printed over several lines with no indentation, as its second line tells.
        let mut is_flat = None;
        while let Stop::Newline(_) = stop {
            let (at, Some(byte)) = self.find(0, |byte| !is_space(byte)) else { break };
            let blanks = self.text.window()[..at].iter().rev().take_while(|byte| is_blank(**byte)).count();
            let goes_on = match is_flat {
                None if byte == b'{' && first != Some(b'[') => false,
                Some(true) => byte != b'{' || !self.in_array && matches!(self.kept.last(), Some(b'[' | b',')),
                _ => {
                    let is_flat = *is_flat.get_or_insert(is_lone_brace && blanks == indent && byte == b'"');
                    is_flat || blanks > indent || blanks == indent && is_headless || self.is_comment(at)
                }
            };
            if !goes_on {
                if byte == b'}' || byte == b']' && first == Some(b'[') {
                    self.keep(at + 1);
                }
                break;
            }
            self.keep(at);
            stop = self.keep_line(false, opening.as_deref());
        }
        stop == Stop::EndOfText
    }

    pub(super) fn keep(&mut self, count: usize) {
        let room = SIGHT - self.kept.len();
        self.kept.extend_from_slice(&self.text.pass(count)[..count.min(room)]);
    }

    /// Keeps the rest of the line, less the blanks at its end, or only up to another record. `opening` is this
    /// record's first key. Past its first line, only a record that opens the same way counts.
    fn keep_line(&mut self, is_first: bool, opening: Option<&[u8]>) -> Stop {
        let mut quotes = Quotes::default();
        self.open.clear();
        // The place after the last byte that is not blank, and that byte.
        let (mut at, mut end, mut last) = (0, 0, None);
        let stop = loop {
            let Some(byte) = self.text.peek(at) else { break Stop::EndOfText };
            if byte == b'\n' {
                break Stop::Newline(!self.open.is_empty() && !quotes.in_string);
            }
            let splits = if is_first {
                last.is_some() && self.splits_at(at, last, quotes.in_string, opening)
            } else {
                self.in_array && byte == b',' && self.next_first_key(at).is_some_and(|key| Some(&*key) == opening)
            };
            if splits {
                break Stop::NextRecord;
            }
            // A quote where no string can start ends one: that mends the count after a lost quote.
            let is_stray = byte == b'"' && !quotes.in_string && !matches!(last, None | Some(b'{' | b'[' | b',' | b':'));
            if !is_stray && quotes.is_outside(byte) {
                match byte {
                    b'{' | b'[' if self.open.len() < DEEPEST => self.open.push(byte),
                    b'}' | b']' => _ = self.open.pop(),
                    _ => {}
                }
            }
            at += 1;
            if !is_blank(byte) {
                (end, last) = (at, Some(byte));
            }
            if at >= STRIDE {
                self.keep(at);
                (at, end) = (0, 0);
            }
        };
        self.keep(end);
        stop
    }

    /// Whether the byte at `at` is past the end of the record.
    fn splits_at(&mut self, at: usize, last: Option<u8>, in_string: bool, opening: Option<&[u8]>) -> bool {
        let (is_closed, in_list) = (self.open.is_empty() && !in_string, self.open.last() == Some(&b'['));
        let like_this_one = |key: &[u8]| Some(key) == opening;
        match self.text.peek(at) {
            Some(b'{') if last == Some(b'}') => self.first_key(at).is_some_and(|key| is_closed || like_this_one(&key)),
            Some(b',') if self.in_array => {
                is_closed || self.next_first_key(at).is_some_and(|key| in_string || !in_list || like_this_one(&key))
            }
            Some(b']') if self.in_array => {
                is_closed || (in_string || !in_list) && matches!(self.after_blanks(at + 1).1, None | Some(b'\n'))
            }
            _ => false,
        }
    }

    /// The first key of the object that follows the comma at `at` on its line.
    fn next_first_key(&mut self, at: usize) -> Option<Vec<u8>> {
        let next = self.after_blanks(at + 1).0;
        self.first_key(next)
    }

    /// The first key of the object that opens at `at`, if one does.
    fn first_key(&mut self, at: usize) -> Option<Vec<u8>> {
        self.text.peek(at).filter(|byte| *byte == b'{')?;
        let (quote, Some(b'"')) = self.find(at + 1, |byte| !is_space(byte)) else { return None };
        let (end, Some(b'"')) = self.find(quote + 1, |byte| matches!(byte, b'"' | b'\n')) else { return None };
        (self.after_blanks(end + 1).1 == Some(b':')).then(|| self.text.window()[quote + 1..end].to_vec())
    }
}
