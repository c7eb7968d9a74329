//! The records of one file or stream, each with the position that follows it.
//!
//! A record in which `each` finds several items is given as one record for each, so that a commit may fall between them.

use std::collections::VecDeque;
use std::path::Path;

use smallvec::smallvec;
use weir_schemas::{Error, Millis, Result};

use super::cutter::{Cutter, Format, Layout, Rows};
use crate::format::columns::Wanted;
use crate::format::cut::{self, ALL_ITEMS, Content, Cut};
use crate::format::detect::Input;
use crate::parse::{Envelope, Items, MAX_EVENT_BYTES, Parser, pool};
use crate::record::{Item, Position, Reason, Record, Reject};

/// Lines are parsed ahead as if none were shorter than this, so that tiny ones take no more memory.
const SHORT_EVENT_BYTES: usize = 128;

/// Reads the records of one file or stream, and keeps the position after each.
pub struct Reader {
    pub(super) cutter: Cutter,
    names: Names,
    /// How many bytes the text is shorter than the file, if that is known.
    pub shorter_by: Option<u64>,
    /// JSON lines that were parsed before their turn, by their number. Some may turn out to lie within a longer record.
    lines_ahead: VecDeque<(u64, Items)>,
    /// The last line that [`Self::parse_ahead`] has looked at.
    looked_at: u64,
    /// Other records that were cut and parsed before their turn.
    cuts_ahead: VecDeque<ParsedCut>,
    /// The record that an inner position lies in, and how many of its items an earlier run took.
    resumed: Option<(Cut, u32)>,
    /// The record whose items are being given one by one.
    rest: Option<Rest>,
}

struct Names {
    /// As the user gave it.
    file: String,
    /// Without the folder.
    topic: String,
    is_parquet: bool,
}

struct ParsedCut {
    record: Record,
    line: u64,
    /// Whether it is broken, and the text ends within it.
    is_unfinished: bool,
    warning: Option<String>,
}

struct Rest {
    items: smallvec::IntoIter<[Item; 1]>,
    given: u32,
    end: Position,
    received: Millis,
}

impl Layout {
    pub fn of(parser: &Parser) -> Self {
        let columns = Wanted { of_mappings: parser.columns(), of_values: parser.value_columns() };
        Self { columns, wrappers: parser.wrappers() }
    }
}

fn is_invalid_json(items: &[Item]) -> bool {
    matches!(items, [Item::Reject(reject)] if reject.reason == Reason::InvalidJson)
}

impl Names {
    fn origin(&self, line: u64) -> String {
        if self.is_parquet { format!("{}, row {line}", self.file) } else { format!("{}:{line}", self.file) }
    }

    #[inline]
    fn parse(&self, parser: &Parser, json: &[u8], line: u64, now: Millis) -> Items {
        parser.record(json, &Envelope { topic: &self.topic, ..Envelope::default() }, now, &|| self.origin(line))
    }

    fn parse_cut(&self, parser: &Parser, cut: Cut, now: Millis) -> ParsedCut {
        let is_broken = matches!(cut.content, Content::Broken { .. });
        let mut items = match cut.content {
            Content::Json(json) => self.parse(parser, &json, cut.line, now),
            Content::Commented { json, written } => {
                let mut items = self.parse(parser, &json, cut.line, now);
                if let [Item::Reject(reject)] = &mut items[..]
                    && reject.payload == json[..json.len().min(MAX_EVENT_BYTES)]
                {
                    reject.payload = written[..reject.payload.len()].to_vec();
                }
                items
            }
            Content::Broken { reason, detail, written } => {
                let reject = Reject { reason, detail, origin: self.origin(cut.line), payload: written };
                smallvec![Item::Reject(reject.into())]
            }
            Content::Nothing => Items::new(),
        };
        if let Some(first) = cut.element {
            for (number, item) in (first..).zip(&mut items) {
                if let Item::Reject(reject) = item {
                    reject.origin = format!("{}, element {number}", self.origin(cut.line));
                }
            }
        }
        let is_unfinished = cut.ends_text && (is_broken || is_invalid_json(&items));
        let record = Record { next: cut.next, received: now, items };
        ParsedCut { record, line: cut.line, is_unfinished, warning: cut.warning }
    }
}

impl Reader {
    /// Reads JSON, `chunk` bytes at a time. A text that `can_grow` has its broken last line left unread.
    pub fn new(name: &str, input: Input, chunk: usize, can_grow: bool) -> Result<Self> {
        Cutter::of_text(name, input, chunk, can_grow, None).map(Self::of)
    }

    /// As [`Self::new`], but it also reads what the parser's `map` calls for: CSV, and documents of any size.
    pub fn for_parser(name: &str, input: Input, chunk: usize, can_grow: bool, parser: &Parser) -> Result<Self> {
        Cutter::of_text(name, input, chunk, can_grow, Some(&Layout::of(parser))).map(Self::of)
    }

    pub(super) fn of(cutter: Cutter) -> Self {
        let file = cutter.name.clone();
        let topic = Path::new(&file).file_name().map_or_else(|| file.clone(), |name| name.to_string_lossy().into());
        Self {
            names: Names { file, topic, is_parquet: cutter.format() == Format::Parquet },
            shorter_by: cutter.shorter_by,
            cutter,
            lines_ahead: VecDeque::new(),
            looked_at: 0,
            cuts_ahead: VecDeque::new(),
            resumed: None,
            rest: None,
        }
    }

    /// Fails if the text is in another format. A stream is judged by what has arrived.
    pub fn check_format(&mut self) -> Result<()> {
        self.cutter.check_format()
    }

    /// Fails also if it is a table, and there is no `map` to read that with.
    pub(super) fn check_for(&mut self, parser: &Parser) -> Result<()> {
        let (name, format) = (&self.names.file, self.cutter.format());
        if format == Format::Json || !parser.columns().is_empty() {
            return self.check_format();
        }
        let file = if Path::new(name).is_file() { name } else { "FILE" };
        Err(Error::failure(format!("{name} is {format}, and weir.yaml has no `map` that says what its columns mean"))
            .hint(format!("`weir init {file}` writes one")))
    }

    /// The hash of the first record.
    pub fn head(self) -> u64 {
        self.cutter.heads().map_or(0, |heads| heads.now)
    }

    /// Moves on to a position, and says whether the text up to it is what was read before.
    pub fn resume(&mut self, position: Position) -> Result<bool> {
        if !cut::is_inner(position) {
            return self.cutter.resume(position);
        }
        let mut last = self.resumed.take().map(|(cut, _)| cut);
        while last.as_ref().is_none_or(|cut| cut.next.offset < position.offset) {
            last = self.cutter.next()?;
            if last.is_none() {
                return Ok(false);
            }
        }
        self.resumed = last.map(|cut| (cut, cut::items_before(position)));
        Ok(self.resumed.as_ref().is_some_and(|(cut, taken)| cut::inner(cut.next, *taken) == position))
    }

    /// Parses about `bytes` of the next records on the pool, if those parsed before are used up. It changes no result.
    #[inline]
    pub(super) fn parse_ahead(&mut self, parser: &Parser, now: Millis, bytes: usize) -> Result<()> {
        if !self.cuts_ahead.is_empty() {
            return Ok(());
        }
        let splitter = match &self.cutter.rows {
            Rows::Json(records) if !records.is_in_document() => &records.splitter,
            _ => return self.cut_ahead(parser, now, bytes),
        };
        if splitter.text.line < self.looked_at {
            return Ok(());
        }
        let mut records = Vec::new();
        // An array on one long line is not searched again for each of its elements.
        self.looked_at = splitter.text.line + 1;
        for (line, record) in splitter.lines_ahead().take(bytes / SHORT_EVENT_BYTES) {
            self.looked_at = line;
            records.extend(record.map(|bytes| (line, bytes)));
        }
        let names = &self.names;
        self.lines_ahead =
            pool::parse_all(records, |(line, json)| (line, names.parse(parser, json, line, now)))?.into();
        Ok(())
    }

    fn cut_ahead(&mut self, parser: &Parser, now: Millis, bytes: usize) -> Result<()> {
        let (mut cuts, mut taken) = (Vec::new(), 0);
        while taken < bytes
            && let Some(cut) = self.cutter.next()?
        {
            taken += cut.content.bytes().max(SHORT_EVENT_BYTES);
            cuts.push(cut);
        }
        let names = &self.names;
        self.cuts_ahead = pool::parse_all(cuts, |cut| names.parse_cut(parser, cut, now))?.into();
        Ok(())
    }

    /// `None` at the end. `clock` is asked once the record has arrived.
    pub fn read(&mut self, parser: &Parser, clock: impl Fn() -> Millis) -> Result<Option<Record>> {
        if self.resumed.is_some()
            && let Some((cut, taken)) = self.resumed.take()
            && taken != ALL_ITEMS
        {
            let record = self.names.parse_cut(parser, cut, clock()).record;
            self.begin_rest(record, taken);
        }
        if self.rest.is_none() {
            match self.read_whole(parser, clock)? {
                Some(record) if record.items.len() > 1 => self.begin_rest(record, 0),
                record => return Ok(record),
            }
        }
        Ok(self.next_of_rest())
    }

    fn begin_rest(&mut self, mut record: Record, given: u32) {
        record.items.drain(..record.items.len().min(given as usize));
        self.rest = Some(Rest { items: record.items.into_iter(), given, end: record.next, received: record.received });
    }

    fn next_of_rest(&mut self) -> Option<Record> {
        let rest = self.rest.as_mut()?;
        let mut record =
            Record { next: rest.end, received: rest.received, items: rest.items.next().into_iter().collect() };
        rest.given += 1;
        if rest.items.len() > 0 {
            record.next = cut::inner(rest.end, rest.given);
        } else {
            self.rest = None;
        }
        Some(record)
    }

    #[inline]
    fn read_whole(&mut self, parser: &Parser, clock: impl Fn() -> Millis) -> Result<Option<Record>> {
        let parsed = if let Some(parsed) = self.cuts_ahead.pop_front() {
            parsed
        } else if let Some(record) = self.read_line(parser, &clock) {
            return Ok(Some(record));
        } else if let Some(cut) = self.cutter.next()? {
            self.names.parse_cut(parser, cut, clock())
        } else {
            return Ok(None);
        };
        if let Some(warning) = &parsed.warning {
            tracing::warn!("{}: {warning}", self.names.origin(parsed.line));
        }
        if parsed.is_unfinished {
            self.cutter.check_input()?;
        }
        if parsed.is_unfinished && self.cutter.can_grow {
            let what = match cut::is_inner(parsed.record.next) {
                true => "the document is cut short, so some or all of it",
                false => "the last line is broken and has no newline, so it",
            };
            tracing::warn!("{}: {what} is left unread; run again once it is whole", self.names.origin(parsed.line));
            return Ok(None);
        }
        Ok(Some(parsed.record))
    }

    /// The short way, for a JSON record that is one line.
    #[inline]
    fn read_line(&mut self, parser: &Parser, clock: impl Fn() -> Millis) -> Option<Record> {
        let splitter = match &mut self.cutter.rows {
            Rows::Json(records) if !records.is_in_document() => &mut records.splitter,
            _ => return None,
        };
        let (items, received) = splitter.next_line(|json, line| {
            let now = clock();
            while self.lines_ahead.pop_front_if(|(earlier, _)| *earlier < line).is_some() {}
            let ahead = self.lines_ahead.pop_front_if(|(next, _)| *next == line);
            let items = ahead.map_or_else(|| self.names.parse(parser, json, line, now), |(_, items)| items);
            (!is_invalid_json(&items)).then_some((items, now))
        })?;
        Some(Record { next: splitter.position(), received, items })
    }
}
