//! The records of a JSON file. With `each`, a record may be larger than an event, and one that is larger still is streamed.

use std::io::Read;

use serde::de::IgnoredAny;
use weir_schemas::path::JsonPath;
use xxhash_rust::xxh3::xxh3_64;

use super::document::{self, Document, Way};
use super::{Piece, Reach, SIGHT, Splitter, Text, loose};
use crate::format::cut::{Content, Cut};
use crate::parse::{MAX_EVENT_BYTES, MAX_RECORD_BYTES};
use crate::record::Reason;

const TOO_LARGE: &str = "the event is over 1 MiB, of which the first 1 MiB is kept; if it holds many events in an \
                         array, name that array with `each` in `map`, as `weir init FILE` does";
const LARGE_AND_BROKEN: &str = "the record is broken, cut short or no object; its first 1 MiB is kept";

pub struct Records<R> {
    pub splitter: Splitter<R>,
    /// Empty with no `each`.
    ways: Vec<Way>,
    /// The one that is being streamed.
    document: Option<Document>,
    can_grow: bool,
}

impl<R: Read> Records<R> {
    pub fn new(text: Text<R>, wrappers: &[Vec<JsonPath>], can_grow: bool) -> Self {
        Self { splitter: Splitter::new(text, false), ways: document::ways(wrappers), document: None, can_grow }
    }

    pub fn is_in_document(&self) -> bool {
        self.document.is_some()
    }

    /// The hash of the first record, or of its start.
    pub fn head(&mut self) -> u64 {
        let has_each = !self.ways.is_empty();
        // Without `each`, a large first record was one reject. Once `each` is set, the file is new and is read again.
        let hash = |bytes: &[u8]| xxh3_64(bytes) ^ u64::from(has_each && bytes.len() >= SIGHT);
        if has_each && self.splitter.skip_to_record() == Some(b'{') {
            let mut length = 0;
            let is_whole = self.splitter.scan(&mut length, Reach::SIGHT).is_some();
            if length >= SIGHT || !is_whole && self.splitter.is_long() {
                return hash(&self.splitter.text.window()[..SIGHT]);
            }
        }
        self.splitter.next().map_or(0, |piece| hash(piece.bytes))
    }

    pub fn next(&mut self) -> Option<Cut> {
        if let Some(document) = &mut self.document {
            let cut = document.next(&mut self.splitter);
            self.document.take_if(|document| document.has_ended());
            return cut;
        }
        let first = self.splitter.skip_to_record()?;
        let has_each = !self.ways.is_empty();
        let limit = if has_each { MAX_RECORD_BYTES + 1 } else { SIGHT };
        let mut length = 0;
        let scanned = self.splitter.scan(&mut length, Reach::Within(limit));
        let may_wrap = has_each && first == b'{';
        if may_wrap && scanned.is_none() && self.is_unfinished(length) {
            return Some(document::pass_unfinished(&mut self.splitter));
        }
        if may_wrap && (length >= limit || self.is_long_and_broken(scanned, length)) {
            self.document = Document::new(&mut self.splitter, &self.ways, self.can_grow);
            if self.document.is_some() {
                return self.next();
            }
        }
        let piece = self.splitter.pass_scanned(scanned, length);
        let (line, ends_text, content) = (piece.line, piece.ends_text, content(&piece, has_each));
        if length >= SIGHT / 8 {
            self.splitter.text.shrink();
        }
        Some(Cut { ends_text, ..Cut::new(content, line, self.splitter.position()) })
    }

    /// Whether the text ends within a sound record of several lines. Were that a reject, a later run would go on from
    /// its middle.
    fn is_unfinished(&mut self, breaks_at: usize) -> bool {
        let text = &mut self.splitter.text;
        breaks_at <= MAX_RECORD_BYTES
            && text.peek(breaks_at).is_none()
            && memchr::memchr_iter(b'\n', text.window().trim_ascii_end()).count() > 1
    }

    /// Such a record is streamed, since its reject could not keep the good elements. One that only lacks its end is
    /// not: it may be small enough to read whole once it has been written.
    fn is_long_and_broken(&mut self, scanned: Option<bool>, length: usize) -> bool {
        match scanned {
            None => self.splitter.text.peek(length + 1).is_some() && self.splitter.is_long(),
            Some(_) if length < SIGHT => false,
            Some(has_comments) => {
                let piece = Piece::whole(&self.splitter.text.window()[..length], 0, has_comments);
                !str::from_utf8(&piece.json()).is_ok_and(|json| serde_json::from_str::<IgnoredAny>(json).is_ok())
            }
        }
    }

    /// The next record, whatever `each` says, and whether there may be more. Of one that is too large to hold it gives
    /// the start, with at most `most` elements of its array.
    pub fn next_sample(&mut self, most: usize) -> Option<(Vec<u8>, bool)> {
        self.splitter.skip_to_record()?;
        let mut length = 0;
        let scanned = self.splitter.scan(&mut length, Reach::Within(MAX_RECORD_BYTES + 1));
        if scanned.is_none() && (length >= SIGHT || self.splitter.is_long()) {
            let start = Piece::whole(&self.splitter.text.window()[..length], 0, true).json().into_owned();
            return Some((loose::close_start(&start, most)?, false));
        }
        Some((self.splitter.pass_scanned(scanned, length).json().into_owned(), true))
    }
}

fn content(piece: &Piece<'_>, has_each: bool) -> Content {
    if piece.has_comments {
        Content::Commented { json: piece.json().into_owned(), written: piece.bytes.to_vec() }
    } else if piece.is_whole || piece.bytes.len() <= MAX_EVENT_BYTES {
        Content::Json(piece.bytes.to_vec())
    } else if has_each {
        Content::broken(Reason::InvalidJson, LARGE_AND_BROKEN, piece.bytes)
    } else {
        Content::broken(Reason::TooLarge, TOO_LARGE, piece.bytes)
    }
}
