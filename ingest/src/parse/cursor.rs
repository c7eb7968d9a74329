//! A place in a record while `map` reads it: the record, and the element of each array on the way to one event.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};

use weir_schemas::Millis;
use weir_schemas::config::map::MapExpr;
use weir_schemas::expr::{Input, Value};
use weir_schemas::json;
use weir_schemas::path::{Field, JsonPath, Step};

use super::Envelope;
use super::draft::present;
use super::frame::Frame;
use super::scan::{Key, Scanner};

/// A record or an element, with its members found in one pass.
pub struct Cursor<'a> {
    pub json: &'a str,
    /// Its members, and theirs, but not those that lie in an array.
    members: Vec<Member<'a>>,
    /// Whether `json` may have space between its tokens.
    pub has_spaces: bool,
    /// What holds the array that this is an element of.
    pub outer: Option<&'a Cursor<'a>>,
    /// 0 for the record.
    depth: usize,
    /// What elements have asked of it, by the path's address. Without these, each would search all of it again.
    found: Memo<Option<Box<str>>>,
    values: Memo<Value<'static>>,
    /// The record around an element of its array, once one has been rejected.
    pub frame: OnceCell<Frame>,
}

struct Member<'a> {
    /// The number of the object that it lies in. The outermost is 0.
    holder: u32,
    /// Its own number, if it is an object.
    number: Option<u32>,
    name: Cow<'a, str>,
    json: &'a str,
}

/// Takes the object with the number `holder`. `objects` counts those within the outermost.
fn index<'a>(scanner: &mut Scanner<'a>, holder: u32, objects: &mut u32, members: &mut Vec<Member<'a>>) -> Option<()> {
    scanner.object(&[], |scanner, key| {
        let Key::Other(name) = key else { return None };
        let (number, json) = if scanner.peek()? == b'{' {
            *objects += 1;
            let number = *objects;
            (Some(number), scanner.text_of(|scanner| index(scanner, number, objects, members))?)
        } else {
            (None, scanner.value()?)
        };
        members.push(Member { holder, number, name, json });
        Some(())
    })
}

type Memo<T> = RefCell<Vec<(usize, T)>>;

fn remember<T: Clone>(memo: &Memo<T>, path: &JsonPath, find: impl FnOnce() -> T) -> T {
    let address = std::ptr::from_ref(path).addr();
    if let Some((_, known)) = memo.borrow().iter().find(|(known, _)| *known == address) {
        return known.clone();
    }
    let found = find();
    memo.borrow_mut().push((address, found.clone()));
    found
}

impl<'a> Cursor<'a> {
    /// `None` if the text is not JSON, or nests too deep.
    pub fn new(json: &'a str, outer: Option<&'a Cursor<'a>>) -> Option<Self> {
        let (mut scanner, mut members) = (Scanner::new(json), Vec::new());
        if scanner.peek()? == b'{' {
            members.reserve(32);
            index(&mut scanner, 0, &mut 0, &mut members)?;
        } else {
            scanner.value()?;
        }
        if scanner.peek().is_some() {
            return None;
        }
        let (depth, has_spaces) = (outer.map_or(0, |outer| outer.depth + 1), scanner.has_spaces);
        Some(Self {
            json,
            members,
            has_spaces,
            outer,
            depth,
            found: Memo::default(),
            values: Memo::default(),
            frame: OnceCell::new(),
        })
    }

    /// If a name is repeated, the last wins.
    fn member(&self, holder: u32, name: &str) -> Option<&Member<'a>> {
        self.members.iter().rev().find(|member| member.holder == holder && member.name == name)
    }

    /// The JSON text of its member `value`.
    pub fn value_member(&self) -> Option<&'a str> {
        self.member(0, "value").map(|member| member.json)
    }

    fn at(&self, depth: usize) -> &Self {
        self.outer.filter(|_| self.depth > depth).map_or(self, |outer| outer.at(depth))
    }

    /// The JSON text at the end of a path from here. It may be `null`.
    pub fn find(&self, steps: &[Step]) -> Option<Cow<'a, str>> {
        let Some((Step::Key(first), mut rest)) = steps.split_first().filter(|_| !self.members.is_empty()) else {
            return json::reach(self.json, steps);
        };
        let Some(mut member) = self.member(0, first) else {
            return self.member(0, &json::dotted_name(steps)?).map(|member| member.json.into());
        };
        while let (Some(holder), [Step::Key(name), more @ ..]) = (member.number, rest) {
            (member, rest) = (self.member(holder, name)?, more);
        }
        json::reach(member.json, rest)
    }

    /// The same for a path that starts at `depth`.
    pub fn find_from(&self, depth: usize, path: &JsonPath) -> Option<Cow<'a, str>> {
        if depth == self.depth {
            return self.find(&path.0);
        }
        let start = self.at(depth);
        remember(&start.found, path, || start.find(&path.0).map(Into::into)).map(|json| json.into_string().into())
    }

    fn value(&self, steps: &[Step]) -> Value<'a> {
        let value = match self.find(steps) {
            Some(Cow::Borrowed(json)) => present(Some(json)).map(|json| Value::of_field(Field::of(json))),
            Some(Cow::Owned(json)) => Some(Value::of_field(Field::of(&json)).into_owned()),
            None => None,
        };
        value.unwrap_or(Value::Null)
    }

    /// The value of an expression here. It is null if the expression needs something that is missing.
    pub fn evaluate(&self, expr: &MapExpr, context: &Context<'_>) -> Result<Value<'static>, String> {
        let envelope = context.envelope;
        let lossy = |bytes| Value::Text(String::from_utf8_lossy(bytes));
        let variables = |number| match number {
            MapExpr::TOPIC => envelope.topic.into(),
            MapExpr::KEY => envelope.key.map_or(Value::Null, lossy),
            MapExpr::HEADERS => {
                // Of a header that is repeated, the last counts.
                let last: foldhash::HashMap<_, _> = envelope.headers.iter().copied().collect();
                Value::map(last.into_iter().map(|(name, value)| (name.to_owned().into(), lossy(value).into_owned())))
            }
            MapExpr::RECEIVED => {
                context.has_read_received.set(true);
                envelope.received.unwrap_or(context.now).into()
            }
            _ => match &expr.0.members()[number - MapExpr::MEMBERS] {
                (MapExpr::RECORD, path) if self.depth > 0 => {
                    let record = self.at(0);
                    remember(&record.values, path, || record.value(&path.0).into_owned())
                }
                (_, path) => self.value(&path.0),
            },
        };
        expr.0.find(Input { events: [None, None], variables: &variables }).map(Value::into_owned)
    }
}

/// What is known of a record beside its text.
pub struct Context<'a> {
    pub envelope: &'a Envelope<'a>,
    pub now: Millis,
    /// Set whenever an expression reads `received`.
    pub has_read_received: Cell<bool>,
}
