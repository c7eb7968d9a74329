//! A window on a stream of text, which knows its line and the hash of everything before it.

use std::io::{self, Read};

use xxhash_rust::xxh3::Xxh3;

pub struct Text<R> {
    input: R,
    /// How much is asked of `input` at a time.
    chunk: usize,
    buffer: Vec<u8>,
    /// The part of `buffer` that is read and not yet passed.
    window: std::ops::Range<usize>,
    ended: bool,
    /// What ended the input early.
    pub error: Option<io::Error>,
    hash: Xxh3,
    pub offset: u64,
    /// From 1.
    pub line: u64,
    /// The blanks that the current line starts with, and whether it has had anything else.
    pub indent: usize,
    pub line_has_text: bool,
}

impl<R: Read> Text<R> {
    pub fn new(input: R, chunk: usize) -> Self {
        Self {
            input,
            chunk: chunk.max(1),
            buffer: Vec::new(),
            window: 0..0,
            ended: false,
            error: None,
            hash: Xxh3::new(),
            offset: 0,
            line: 1,
            indent: 0,
            line_has_text: false,
        }
    }

    /// What can be looked at without reading.
    #[inline]
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.window.clone()]
    }

    /// The byte `ahead` of the window's start, reading as far as it takes. `None` past the end.
    #[inline]
    pub fn peek(&mut self, ahead: usize) -> Option<u8> {
        while ahead >= self.window.len() {
            self.read_more()?;
        }
        Some(self.buffer[self.window.start + ahead])
    }

    #[cold]
    fn read_more(&mut self) -> Option<()> {
        if self.ended {
            return None;
        }
        if self.window.start > 0 {
            self.buffer.copy_within(self.window.clone(), 0);
            self.window = 0..self.window.len();
        }
        let wanted = self.window.end + self.chunk;
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        }
        match self.input.read(&mut self.buffer[self.window.end..wanted]) {
            Ok(0) => self.ended = true,
            Ok(count) => self.window.end += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => (self.ended, self.error) = (true, Some(error)),
        }
        Some(())
    }

    /// Moves past bytes of the window, and gives them.
    #[inline]
    pub fn pass(&mut self, count: usize) -> &[u8] {
        let passed = &self.buffer[self.window.start..][..count];
        self.window.start += count;
        self.offset += count as u64;
        self.hash.update(passed);
        let mut last_line = passed;
        if let Some(newline) = memchr::memrchr(b'\n', passed) {
            self.line += 1 + memchr::memchr_iter(b'\n', &passed[..newline]).count() as u64;
            (self.indent, self.line_has_text, last_line) = (0, false, &passed[newline + 1..]);
        }
        if !self.line_has_text {
            let blanks = last_line.iter().take_while(|byte| is_blank(**byte)).count();
            self.indent += blanks;
            self.line_has_text = blanks < last_line.len();
        }
        passed
    }

    /// Moves to an offset. False if the text ends before it.
    pub fn pass_to(&mut self, offset: u64) -> bool {
        while self.offset < offset && self.peek(0).is_some() {
            self.pass((offset - self.offset).min(self.window.len() as u64) as usize);
        }
        self.offset == offset
    }

    /// Gives back the memory that a long record took.
    pub fn shrink(&mut self) {
        self.buffer = self.window().to_vec();
        self.window = 0..self.buffer.len();
    }

    /// The hash of all that was passed.
    pub fn digest(&self) -> u128 {
        self.hash.digest128()
    }
}

/// Space within a line.
#[inline]
pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}
