//! The records of one file or stream, each with the position that follows it.

use std::io;

use smallvec::smallvec;
use weir_schemas::{Error, Millis, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::format::{self, Input};
use crate::parse::{MAX_EVENT_BYTES, Parser};
use crate::record::{Item, Position, Reason, Record};
use crate::split::{Splitter, Text};

/// How much of a file is looked at to tell its format.
const SAMPLE: usize = 64 << 10;

pub struct Reader {
    name: String,
    splitter: Splitter<Input>,
    /// Whether a later run can come back for what is left unread.
    can_grow: bool,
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

impl Reader {
    /// Reads `chunk` bytes at a time. A text that `can_grow` has its broken last line left unread.
    pub fn new(name: &str, input: Input, chunk: usize, can_grow: bool) -> Result<Self> {
        let decoded = format::decode(input).map_err(|error| unreadable(name, &error))?;
        let splitter = Splitter::new(Text::new(decoded.text, chunk), false);
        Ok(Self { name: name.into(), splitter, can_grow, shorter_by: decoded.shorter_by })
    }

    /// Fails if the text is in another format. A stream is judged by what has arrived.
    pub fn check_format(&mut self) -> Result<()> {
        let text = &mut self.splitter.text;
        text.peek(if self.can_grow { SAMPLE } else { 0 });
        if !self.can_grow && text.peek(0).is_some_and(|first| !matches!(first, b'{' | b'[')) {
            // The first bytes come alone: see `format::decode`.
            text.peek(3);
        }
        format::check(&self.name, text.window())?;
        self.check_input()
    }

    fn check_input(&self) -> Result<()> {
        self.splitter.text.error.as_ref().map_or(Ok(()), |error| Err(unreadable(&self.name, error)))
    }

    /// The hash of the first record.
    pub fn head(mut self) -> u64 {
        self.splitter.next().map_or(0, |piece| xxh3_64(piece.bytes))
    }

    /// Moves on to a position, and says whether the text up to it is what was read before.
    pub fn resume(&mut self, position: Position) -> Result<bool> {
        let is_same = self.splitter.resume(position);
        self.check_input().map(|()| is_same)
    }

    /// `None` at the end. `clock` is asked once the record has arrived.
    pub fn read(&mut self, parser: &Parser, clock: impl Fn() -> Millis) -> Result<Option<Record>> {
        let origin = |line| format!("{}:{line}", self.name);
        let one_line = self.splitter.next_line(|bytes, line| {
            let now = clock();
            match parser.event(bytes, now) {
                Ok(parsed) => Some((Item::Event(parsed), now)),
                Err(flaw) if flaw.reason == Reason::InvalidJson => None,
                Err(flaw) => Some((flaw.reject(bytes, origin(line)), now)),
            }
        });
        let (item, received) = match one_line {
            Some(read) => read,
            None => {
                let Some(piece) = self.splitter.next() else { return self.check_input().map(|()| None) };
                let (now, line) = (clock(), piece.line);
                let parsed = parser.event(&piece.json(), now);
                let is_broken = piece.bytes.len() > MAX_EVENT_BYTES
                    || parsed.as_ref().is_err_and(|flaw| flaw.reason == Reason::InvalidJson);
                let is_unfinished = piece.ends_text && is_broken;
                let item = parsed.map_or_else(|flaw| flaw.reject(piece.bytes, origin(line)), Item::Event);
                if is_unfinished {
                    self.check_input()?;
                }
                if is_unfinished && self.can_grow {
                    tracing::warn!(
                        "{}: the last line is broken and has no newline, so it is left unread; run again once it is whole",
                        origin(line)
                    );
                    return Ok(None);
                }
                (item, now)
            }
        };
        Ok(Some(Record { next: self.splitter.position(), received, items: smallvec![item] }))
    }
}
