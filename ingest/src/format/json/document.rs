//! Streams a document that is too large to hold, down the paths that `each` names.
//!
//! It gives small records of the document's own shape. Each has the members that stood before the array, and the array
//! with a few of its elements. So the parser reads them as it would read the whole.

use std::collections::VecDeque;
use std::io::Read;

use weir_schemas::json::{self, MAX_DEPTH, is_space};
use weir_schemas::path::{JsonPath, Step};

use super::{Piece, Reach, Splitter};
use crate::format::columns::push_text;
use crate::format::cut::{ALL_ITEMS, Content, Cut, inner};
use crate::parse::MAX_RECORD_BYTES;
use crate::record::{Position, Reason};

/// What the members before an array may take together, and what one element may. A record has the first, as much again
/// in elements, and one more element.
const MAX_PREFIX_BYTES: usize = MAX_RECORD_BYTES / 8;
const MAX_ELEMENT_BYTES: usize = MAX_RECORD_BYTES / 2;
/// How many members a warning names.
const MAX_NAMED: usize = 10;

#[derive(Clone, PartialEq)]
pub enum Hop {
    Step(Step),
    /// Into every element of an array.
    Each,
}

/// The hops from a value to the elements that are events.
pub type Way = Vec<Hop>;

/// The ways through the arrays of each mapping.
pub fn ways(wrappers: &[Vec<JsonPath>]) -> Vec<Way> {
    let mut all = Vec::new();
    for arrays in wrappers {
        let mut ways = vec![Way::new()];
        for path in arrays {
            let mut spellings = vec![path.0.iter().cloned().map(Hop::Step).collect::<Way>()];
            if path.0.len() > 1 {
                // A member may have the whole path as its name.
                spellings.push(vec![Hop::Step(Step::Key(path.to_string()))]);
            }
            let extend = |way: &Way| -> Vec<Way> {
                spellings.iter().map(|spelling| [way, &spelling[..], &[Hop::Each]].concat()).collect()
            };
            ways = ways.iter().flat_map(extend).collect();
        }
        all.extend(ways);
    }
    all
}

/// What is left of those ways that start with a hop.
fn after(ways: &[Way], hop: &Hop) -> Vec<Way> {
    ways.iter().filter(|way| way.first() == Some(hop)).map(|way| way[1..].to_vec()).collect()
}

/// An object or array that is open.
struct Level {
    closer: u8,
    /// Whether its elements are streamed. If not, it is only on the way to such an array.
    is_streamed: bool,
    /// From each of its elements if it is streamed, and otherwise from itself.
    ways: Vec<Way>,
    /// The length of the prefix without it.
    outer_bytes: usize,
    /// How many elements have been met.
    count: usize,
    /// Whether an array within it has been streamed to its end.
    is_past_array: bool,
}

impl Level {
    /// The level that a value opens, if the value starts with `first` and one of the ways leads into it.
    fn of(ways: Vec<Way>, first: u8, outer_bytes: usize) -> Option<Self> {
        let leads_in = |way: &Way| match way.first() {
            Some(Hop::Step(Step::Key(_))) => first == b'{',
            Some(_) => first == b'[',
            None => false,
        };
        if !ways.iter().any(leads_in) {
            return None;
        }
        let from_elements = after(&ways, &Hop::Each);
        let is_streamed = first == b'[' && !from_elements.is_empty();
        let ways = if is_streamed { from_elements } else { ways };
        Some(Self { closer: first + 2, is_streamed, ways, outer_bytes, count: 0, is_past_array: false })
    }
}

/// Elements that go into one record, with commas between them.
struct Group {
    elements: Vec<u8>,
    line: u64,
    first: Option<u64>,
    next: Position,
}

pub struct Document {
    levels: Vec<Level>,
    /// The JSON up to the innermost level's next value, without what has been streamed. Each value ends in a comma.
    prefix: Vec<u8>,
    group: Option<Group>,
    ready: VecDeque<Cut>,
    /// The members that no event could see: those after an array, and those that were too large.
    late: Vec<String>,
    oversized: Vec<String>,
    line: u64,
    was_in_array: bool,
    can_grow: bool,
}

impl Document {
    /// Starts on the object ahead. `None` if no way leads into an object.
    pub fn new<R: Read>(splitter: &mut Splitter<R>, ways: &[Way], can_grow: bool) -> Option<Self> {
        let level = Level::of(ways.to_vec(), b'{', 0)?;
        let mut document = Self {
            levels: Vec::new(),
            prefix: Vec::new(),
            group: None,
            ready: VecDeque::new(),
            late: Vec::new(),
            oversized: Vec::new(),
            line: splitter.text.line,
            was_in_array: std::mem::replace(&mut splitter.in_array, true),
            can_grow,
        };
        splitter.is_at_start = false;
        document.open(splitter, level);
        Some(document)
    }

    /// Whether it has given its last record.
    pub fn has_ended(&self) -> bool {
        self.levels.is_empty() && self.ready.is_empty()
    }

    pub fn next<R: Read>(&mut self, splitter: &mut Splitter<R>) -> Option<Cut> {
        while self.ready.is_empty() {
            let is_streamed = self.levels.last()?.is_streamed;
            let goes_on = match splitter.skip_between(b',') {
                None => None,
                Some(byte) if byte == b']' || byte == b'}' && !is_streamed => {
                    self.close(splitter);
                    Some(())
                }
                Some(first) if is_streamed => self.element(splitter, first),
                Some(first) => self.member(splitter, first),
            };
            if goes_on.is_none() {
                self.end_early(splitter);
            }
        }
        self.ready.pop_front()
    }

    fn open<R: Read>(&mut self, splitter: &mut Splitter<R>, level: Level) {
        self.prefix.extend_from_slice(splitter.text.pass(1));
        self.levels.push(level);
    }

    /// Takes the next value of a level that is on the way. `None` if the text ends within it.
    fn member<R: Read>(&mut self, splitter: &mut Splitter<R>, first: u8) -> Option<()> {
        let (line, outer_bytes) = (splitter.text.line, self.prefix.len());
        let level = self.levels.last_mut()?;
        let (step, name) = if level.closer == b']' {
            level.count += 1;
            (Step::Index(level.count - 1), format!("[{}]", level.count - 1))
        } else if let Some(name) = splitter.pass_key(first) {
            push_text(&mut self.prefix, name.as_bytes());
            self.prefix.push(b':');
            (Step::Key(name.clone()), name)
        } else {
            splitter.pass_loosely().then_some(())?;
            self.reject(splitter, line, Reason::InvalidJson, "a member of the document has no name".into());
            return Some(());
        };
        let first = splitter.skip_between(b' ')?;
        if let Some(inner) = Level::of(after(&level.ways, &Hop::Step(step)), first, outer_bytes) {
            self.open(splitter, inner);
            return Some(());
        }
        if level.is_past_array {
            remember(&mut self.late, &name);
        }

        let (room, mut length) = (MAX_PREFIX_BYTES.saturating_sub(self.prefix.len()), 0);
        if let Some(has_comments) = splitter.scan(&mut length, Reach::Within(room)) {
            let piece = Piece::whole(&splitter.text.window()[..length], line, has_comments);
            if let Some(text) = self.as_valid(&piece.json()) {
                self.prefix.extend(json::compact(text).bytes().chain([b',']));
                splitter.text.pass(length);
                return Some(());
            }
        }
        splitter.pass_loosely().then_some(())?;
        self.leave_out(outer_bytes);
        if length >= room {
            remember(&mut self.oversized, &name);
        } else {
            self.reject(splitter, line, Reason::InvalidJson, format!("the document's member {name:.60} is not JSON"));
        }
        Some(())
    }

    /// Takes the next element of a streamed array. `None` if the text ends within it.
    fn element<R: Read>(&mut self, splitter: &mut Splitter<R>, first: u8) -> Option<()> {
        let (line, mut length) = (splitter.text.line, 0);
        let level = self.levels.last_mut()?;
        level.count += 1;
        let scanned = splitter.scan(&mut length, Reach::Within(MAX_ELEMENT_BYTES));
        if let Some(has_comments) = scanned.filter(|_| splitter.may_end_at(length)) {
            // A number may yet get more digits.
            if first != b'{' {
                splitter.text.peek(length)?;
            }
            let json = Piece::whole(splitter.text.pass(length), line, has_comments).json().into_owned();
            self.add(json, line, inner(splitter.position(), ALL_ITEMS));
            return Some(());
        }
        splitter.text.peek(length + 1)?;
        let is_oversized = length >= MAX_ELEMENT_BYTES;
        if let Some(inner) = Level::of(level.ways.clone(), first, self.prefix.len())
            && (is_oversized || splitter.is_long())
        {
            self.flush();
            self.open(splitter, inner);
        } else if is_oversized {
            splitter.pass_loosely().then_some(())?;
            let detail = "the element is over 1 MiB, of which the first 1 MiB is kept";
            self.reject(splitter, line, Reason::TooLarge, detail.into());
        } else {
            // A word such as Python's NaN leaves the brackets sound. With other damage, the layout has to decide.
            let is_word = ["NaN", "Infinity"].iter().any(|word| splitter.has_word(length, word));
            let is_passed = if is_word { splitter.pass_loosely() } else { !splitter.pass_broken() };
            is_passed.then_some(())?;
            // The parser says what is wrong with it.
            self.add(splitter.kept.clone(), line, inner(splitter.position(), ALL_ITEMS));
        }
        Some(())
    }

    /// The text, if a record can hold it at the innermost level and still be read.
    fn as_valid<'a>(&self, json: &'a [u8]) -> Option<&'a str> {
        let text = str::from_utf8(json).ok()?;
        (json::is_valid(text) && json::depth(text) + self.levels.len() <= MAX_DEPTH).then_some(text)
    }

    /// Elements share a record until they are as long as the prefix, so that repeating it at most doubles the work. One
    /// that could spoil its record gets a record of its own.
    fn add(&mut self, element: Vec<u8>, line: u64, next: Position) {
        let is_alone = element.len() >= self.prefix.len() || self.as_valid(&element).is_none();
        if is_alone {
            self.flush();
        }
        if let Some(group) = &mut self.group {
            group.elements.push(b',');
            group.elements.extend(element);
            group.next = next;
        } else {
            let innermost = self.levels.last().filter(|level| level.ways.iter().all(Vec::is_empty));
            self.group =
                Some(Group { elements: element, line, first: innermost.map(|level| level.count as u64), next });
        }
        if is_alone || self.group.as_ref().is_some_and(|group| group.elements.len() >= self.prefix.len()) {
            self.flush();
        }
    }

    fn flush(&mut self) {
        if let Some(group) = self.group.take() {
            let record = self.record_with(&group.elements);
            self.ready.push_back(Cut { element: group.first, ..Cut::new(record, group.line, group.next) });
        }
    }

    fn record_with(&self, elements: &[u8]) -> Content {
        let mut json = Vec::with_capacity(self.prefix.len() + elements.len() + self.levels.len());
        json.extend_from_slice(self.prefix.strip_suffix(b",").unwrap_or(&self.prefix));
        json.extend_from_slice(elements);
        json.extend(self.levels.iter().rev().map(|level| level.closer));
        Content::Json(json)
    }

    /// Rejects what the splitter has kept.
    fn reject<R: Read>(&mut self, splitter: &Splitter<R>, line: u64, reason: Reason, detail: String) {
        self.flush();
        let content = Content::broken(reason, detail, &splitter.kept);
        self.ready.push_back(Cut::new(content, line, inner(splitter.position(), ALL_ITEMS)));
    }

    /// Takes the last value out of the prefix. In an array, the later ones keep their places.
    fn leave_out(&mut self, outer_bytes: usize) {
        self.prefix.truncate(outer_bytes);
        let is_counted = self.levels.last().is_some_and(|level| level.closer == b']' && !level.is_streamed);
        if is_counted && outer_bytes < MAX_PREFIX_BYTES {
            self.prefix.extend_from_slice(b"null,");
        }
    }

    fn close<R: Read>(&mut self, splitter: &mut Splitter<R>) {
        self.flush();
        splitter.text.pass(1);
        let [.., outer, level] = &self.levels[..] else { return self.end(splitter) };
        let is_empty = level.is_streamed && level.count == 0;
        let lacks_array = !level.is_streamed && !level.is_past_array;
        let is_plain_member = lacks_array && !outer.is_streamed;
        let (closer, outer_bytes) = (level.closer, level.outer_bytes);
        if is_empty || lacks_array && outer.is_streamed {
            // The parser counts it as empty.
            let next = inner(splitter.position(), ALL_ITEMS);
            self.ready.push_back(Cut::new(self.record_with(b""), splitter.text.line, next));
        }
        self.levels.pop();
        if is_plain_member {
            self.prefix.pop_if(|byte| *byte == b',');
            self.prefix.extend([closer, b',']);
        } else {
            self.leave_out(outer_bytes);
            if let Some(outer) = self.levels.last_mut() {
                outer.is_past_array = true;
            }
        }
    }

    fn end<R: Read>(&mut self, splitter: &mut Splitter<R>) {
        splitter.in_array = self.was_in_array;
        let cut = if self.levels.pop().is_some_and(|level| level.is_past_array) {
            Cut { warning: self.warning(), ..Cut::new(Content::Nothing, self.line, splitter.position()) }
        } else {
            let detail = "the record is too large to read whole, and has no array where `each` in `map` names one";
            Cut::new(Content::broken(Reason::TooLarge, detail, &self.prefix), self.line, splitter.position())
        };
        self.ready.push_back(cut);
    }

    fn end_early<R: Read>(&mut self, splitter: &mut Splitter<R>) {
        // Once the text has grown, the group would end elsewhere, and its position would not be found again.
        if !self.can_grow {
            self.flush();
        }
        self.levels.clear();
        self.ready.push_back(Cut { warning: self.warning(), ..pass_unfinished(splitter) });
    }

    fn warning(&self) -> Option<String> {
        let causes = [("follow the array", &self.late), ("are too large to keep", &self.oversized)];
        let causes = causes.iter().filter(|(_, names)| !names.is_empty());
        let causes: Vec<_> = causes.map(|(cause, names)| format!("that {cause} ({})", names.join(", "))).collect();
        if causes.is_empty() {
            return None;
        }
        Some(format!(
            "this document was too large to read whole, so `map` could not see the members {}; if a `$.` path or an \
             expression names one, put it first in the document, or split that into records of up to 16 MiB",
            causes.join(" and ")
        ))
    }
}

/// Passes what is left of a document within which the text ends.
pub fn pass_unfinished<R: Read>(splitter: &mut Splitter<R>) -> Cut {
    let line = splitter.text.line;
    let content = Content::broken(Reason::InvalidJson, "the document is cut short", splitter.text.window());
    splitter.text.pass_to(u64::MAX);
    Cut { ends_text: true, ..Cut::new(content, line, inner(splitter.position(), ALL_ITEMS)) }
}

fn remember(names: &mut Vec<String>, name: &str) {
    let name = format!("`{name:.60}`");
    if names.len() < MAX_NAMED && !names.contains(&name) {
        names.push(name);
    }
}

impl<R: Read> Splitter<R> {
    /// Passes spaces, comments and `separator`, and gives the next byte.
    fn skip_between(&mut self, separator: u8) -> Option<u8> {
        loop {
            let length = match self.text.peek(0)? {
                b'/' if self.is_comment(0) => self.find(0, |byte| byte == b'\n').0,
                byte if byte != separator && !is_space(byte) => return Some(byte),
                _ => self.text.window().iter().take_while(|byte| **byte == separator || is_space(**byte)).count(),
            };
            self.text.pass(length);
        }
    }

    fn has_word(&mut self, at: usize, word: &str) -> bool {
        (at..).zip(word.bytes()).all(|(at, letter)| self.text.peek(at) == Some(letter))
    }

    /// Passes a member's name and its colon, if those are ahead.
    fn pass_key(&mut self, first: u8) -> Option<String> {
        let mut length = 0;
        if first != b'"' || self.scan(&mut length, Reach::SIGHT).is_none() {
            return None;
        }
        let (colon, Some(b':')) = self.find(length, |byte| !is_space(byte)) else { return None };
        let name = json::text(&String::from_utf8_lossy(&self.text.window()[..length]))?.into_owned();
        self.text.pass(colon + 1);
        Some(name)
    }
}
