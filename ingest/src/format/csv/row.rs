//! Splits one row into its cells.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

pub fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// How many spaces and line ends a text starts with.
pub fn gap(text: &[u8]) -> usize {
    text.iter().take_while(|byte| **byte == b' ' || is_line_end(**byte)).count()
}

/// The length of a text's first line, if that ends.
pub fn line_length(text: &[u8]) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', text)
}

/// How far a row reaches.
#[derive(Clone, Copy)]
pub struct Extent {
    /// Without its line end.
    pub length: usize,
    pub has_line_end: bool,
    /// Whether a quote is never closed, or is closed on a later line as no cell's quote is.
    pub has_stray_quote: bool,
}

/// The cells of the row that was split last.
pub struct Row {
    pub separator: u8,
    reader: Reader,
    unquoted: Vec<u8>,
    /// Each cell's place in `unquoted`, and whether it was in quotes.
    cells: Vec<(std::ops::Range<usize>, bool)>,
}

impl Row {
    pub fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { separator, reader, unquoted: Vec::new(), cells: Vec::new() }
    }

    /// Splits the row that a text starts with, after its [`gap`].
    pub fn split(&mut self, text: &[u8]) -> Extent {
        self.cells.clear();
        if self.unquoted.len() <= text.len() {
            self.unquoted.resize(text.len() + 1, 0);
        }
        match memchr::memchr3(b'\n', b'\r', b'"', text) {
            Some(length) if is_line_end(text[length]) => self.split_plain(&text[..length]),
            _ => self.split_quoted(text),
        }
    }

    /// The short way, for a whole line with no quote.
    fn split_plain(&mut self, line: &[u8]) -> Extent {
        self.unquoted[..line.len()].copy_from_slice(line);
        let mut start = 0;
        for end in memchr::memchr_iter(self.separator, line).chain([line.len()]) {
            self.cells.push((start..end, false));
            start = end + 1;
        }
        Extent { length: line.len(), has_line_end: true, has_stray_quote: false }
    }

    fn split_quoted(&mut self, text: &[u8]) -> Extent {
        self.reader.reset();
        let (mut at, mut filled, mut has_stray_quote) = (0, 0, false);
        loop {
            // People type a space after the separator, also before a quote.
            while text.get(at) == Some(&b' ') {
                at += 1;
            }
            let (result, read, mut written) = self.reader.read_field(&text[at..], &mut self.unquoted[filled..]);
            let is_ended = read > 0 && matches!(result, ReadFieldResult::Field { .. });
            let cell = &text[at..at + read - usize::from(is_ended)];
            let is_quoted = cell.first() == Some(&b'"');
            if is_quoted {
                let trimmed = cell.trim_ascii_end();
                let is_paired = memchr::memchr_iter(b'"', cell).count().is_multiple_of(2);
                if is_paired && trimmed.ends_with(b"\"") {
                    written = written.saturating_sub(cell.len() - trimmed.len());
                } else if !is_paired && !is_ended || line_length(cell).is_some() {
                    has_stray_quote = true;
                }
            }
            self.cells.push((filled..filled + written, is_quoted));
            if !is_ended || result == (ReadFieldResult::Field { record_end: true }) {
                return Extent { length: at + cell.len(), has_line_end: is_ended, has_stray_quote };
            }
            at += read;
            filled += written;
        }
    }

    /// Spaces round a cell count only within quotes.
    pub fn cells(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.cells.iter().map(|(place, is_quoted)| {
            let cell = &self.unquoted[place.clone()];
            if *is_quoted { cell } else { cell.trim_ascii() }
        })
    }

    pub fn is_empty(&self) -> bool {
        self.cells().all(<[u8]>::is_empty)
    }
}
