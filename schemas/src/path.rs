//! Paths into events, such as `body.items[0].price`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::event::Event;

/// What a path found.
#[derive(Clone, Debug, PartialEq)]
pub enum Field<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// A JSON number, digit for digit.
    Number(&'a str),
    Text(Cow<'a, str>),
    /// The JSON text of an object or an array.
    Json(Cow<'a, str>),
}

/// A path into any JSON: `a.b[0]["c d"]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Key(String),
    Index(usize),
}

/// A path that starts with one of an event's names: `id`, `eventType`, `time`, `principal`, `principals`, `value`,
/// `body`, `attributes`, `location`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(JsonPath);

impl Path {
    pub fn principal() -> Self {
        Self(JsonPath(vec![Step::Key("principal".into())]))
    }

    /// Fails if the first step is none of an event's names.
    pub fn new(_steps: Vec<Step>) -> Result<Self, String> {
        todo!()
    }

    /// `None` if the event has nothing there.
    pub fn get<'a>(&self, _event: &'a Event) -> Option<Field<'a>> {
        todo!()
    }

    /// What keys and `distinct` compare. `None` if it is missing, null or empty.
    pub fn text<'a>(&self, _event: &'a Event) -> Option<Cow<'a, str>> {
        todo!()
    }

    /// A number, or text read as values are.
    pub fn number(&self, _event: &Event) -> Option<f64> {
        todo!()
    }
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(_text: &str) -> Result<Self, String> {
        todo!()
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::new(text.parse::<JsonPath>()?.0)
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::text_setting!(JsonPath, "A path into the record, such as device.id or readings[0].time.");
crate::text_setting!(Path, "A path into the event, such as principal, body.amount or location.ipAddress.");
