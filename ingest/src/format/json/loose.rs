//! Follows a value by its brackets alone, for text that may be broken or is too long to hold.

use std::io::Read;

use weir_schemas::json::is_space;

use super::broken::STRIDE;
use super::text::is_blank;
use super::{Quotes, SIGHT, Splitter};

/// Counts open brackets, byte by byte.
#[derive(Default)]
struct Brackets {
    quotes: Quotes,
    depth: usize,
}

impl Brackets {
    /// Takes the next byte. True if that lies past the end of the value.
    fn is_past(&mut self, byte: u8) -> bool {
        if byte == b'\n' {
            // No string goes on past its line.
            self.quotes = Quotes::default();
        }
        if self.quotes.is_outside(byte) {
            match byte {
                b',' | b'}' | b']' if self.depth == 0 => return true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        false
    }
}

impl<R: Read> Splitter<R> {
    /// Whether the broken object ahead is longer than a reject can keep.
    pub(super) fn is_long(&mut self) -> bool {
        let mut brackets = Brackets::default();
        // The last byte that is no space, and the blanks of a line that has had nothing else.
        let (mut last, mut blanks) = (0, None);
        for at in 0..SIGHT {
            let Some(byte) = self.text.peek(at) else { return false };
            let is_outdented = blanks.is_some_and(|blanks| blanks <= self.text.indent);
            let starts_record = byte == b'{' && is_outdented && !matches!(last, b',' | b'[');
            if starts_record || brackets.is_past(byte) || brackets.depth == 0 {
                return false;
            }
            blanks = match byte {
                b'\n' => Some(0),
                _ if is_blank(byte) => blanks.map(|blanks| blanks + 1),
                _ => None,
            };
            if !is_space(byte) {
                last = byte;
            }
        }
        true
    }

    /// Passes the member or element ahead, keeping its start. False if the text ends within it.
    pub(super) fn pass_loosely(&mut self) -> bool {
        self.kept.clear();
        let (mut brackets, mut at) = (Brackets::default(), 0);
        while self.text.peek(at).is_some_and(|byte| !brackets.is_past(byte)) {
            at += 1;
            if at == STRIDE {
                self.keep(std::mem::take(&mut at));
            }
        }
        self.keep(at);
        self.text.peek(0).is_some()
    }
}

/// Makes valid JSON of the start of a document: it is cut within its outermost open array, after at most `most`
/// elements, and then closed. `None` if nothing in it is whole.
pub fn close_start(start: &[u8], most: usize) -> Option<Vec<u8>> {
    struct Open {
        closer: u8,
        commas: usize,
        /// The comma at which to cut it.
        cut: Option<usize>,
    }
    let (mut open, mut quotes) = (Vec::<Open>::new(), Quotes::default());
    for (at, byte) in start.iter().enumerate() {
        match (quotes.is_outside(*byte), byte, open.last_mut()) {
            (true, b'{' | b'[', _) => open.push(Open { closer: byte + 2, commas: 0, cut: None }),
            (true, b'}' | b']', _) => _ = open.pop(),
            (true, b',', Some(last)) if last.closer == b'}' || last.commas < most.max(1) => {
                last.commas += 1;
                last.cut = Some(at);
            }
            _ => {}
        }
    }
    let array = open.iter().position(|level| level.closer == b']' && level.cut.is_some());
    let level = array.or_else(|| open.iter().rposition(|level| level.cut.is_some()))?;
    let mut json = start[..open[level].cut?].to_vec();
    json.extend(open[..=level].iter().rev().map(|level| level.closer));
    Some(json)
}
