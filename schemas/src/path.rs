//! Paths into events, such as `body.items[0].price`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use crate::event::{Event, LOCATION};
use crate::table::ods;
use crate::{extra, json, value};

/// What a path into an event may start with.
pub const EVENT_NAMES: [&str; 9] =
    ["id", "eventType", "time", "principal", "principals", "value", "body", "attributes", "location"];

/// What a path found.
#[derive(Clone, Debug, PartialEq)]
pub enum Field<'a> {
    /// JSON's `null`.
    Null,
    /// True or false.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Double(f64),
    /// A JSON number, digit for digit.
    Number(&'a str),
    /// A string.
    Text(Cow<'a, str>),
    /// The JSON text of an object or an array; or of a number that was found inside a string.
    Json(Cow<'a, str>),
}

impl<'a> Field<'a> {
    /// Reads the text of one valid JSON value.
    #[inline]
    pub fn of(json: &'a str) -> Self {
        match json.as_bytes().first() {
            Some(b'"') => json::text(json).map_or(Self::Null, Self::Text),
            Some(b'{' | b'[') => Self::Json(json.into()),
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') | None => Self::Null,
            Some(_) => Self::Number(json),
        }
    }

    /// Turns text that holds a JSON object into that object, as is done for bodies.
    #[inline]
    #[must_use]
    pub fn or_held_object(self) -> Self {
        match self {
            Self::Text(text) if text.trim_ascii_start().starts_with('{') && json::is_valid(&text) => {
                Self::Json(match text {
                    Cow::Borrowed(text) => text.trim_ascii().into(),
                    Cow::Owned(text) => text.trim_ascii().to_owned().into(),
                })
            }
            other => other,
        }
    }

    /// What keys and `distinct` compare. `None` for null and for empty text.
    pub fn into_text(self) -> Option<Cow<'a, str>> {
        match self {
            Self::Null => None,
            Self::Number(digits) => Some(digits.into()),
            Self::Text(text) => Some(text).filter(|text| !text.is_empty()),
            Self::Json(text) => Some(json::compact(&text).into_owned().into()),
            Self::Bool(_) | Self::Int(_) | Self::Double(_) => Some(self.to_json().into_owned().into()),
        }
    }

    /// A number, or text read as values are.
    #[inline]
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(*number as f64),
            Self::Double(number) => Some(*number),
            Self::Number(digits) => value::parse(digits),
            Self::Text(text) => value::parse(text),
            Self::Json(digits) if json::is_number(digits) => value::parse(digits),
            Self::Null | Self::Bool(_) | Self::Json(_) => None,
        }
    }

    /// Its JSON text.
    pub fn to_json(&self) -> Cow<'_, str> {
        match self {
            Self::Null => "null".into(),
            Self::Bool(flag) => flag.to_string().into(),
            Self::Int(number) => number.to_string().into(),
            Self::Double(number) => number.to_string().into(),
            Self::Number(digits) => Cow::Borrowed(digits),
            Self::Json(text) => Cow::Borrowed(text),
            Self::Text(text) => {
                let mut quoted = String::new();
                json::push_string(&mut quoted, text);
                quoted.into()
            }
        }
    }

    /// What lies further in, also inside text that holds a JSON object or array. If there is no member for the first
    /// step, one that is named like all the steps, with their dots, will do.
    #[inline]
    pub fn walk(self, steps: &[Step]) -> Option<Self> {
        let json = match self {
            _ if steps.is_empty() => return Some(self),
            Self::Json(json) => json,
            Self::Text(text) if json::is_container(&text) => text,
            _ => return None,
        };
        match json {
            Cow::Borrowed(json) => Some(match find(json, steps)? {
                Cow::Borrowed(found) => Self::of(found),
                Cow::Owned(found) => Self::copy_of(found),
            }),
            Cow::Owned(json) => Some(Self::copy_of(find(&json, steps)?.into_owned())),
        }
    }

    /// Like [`Self::of`]. A number stays JSON text, which keeps its digits.
    fn copy_of(json: String) -> Self {
        match Field::of(&json) {
            Field::Text(text) => Self::Text(text.into_owned().into()),
            Field::Bool(truth) => Self::Bool(truth),
            Field::Null => Self::Null,
            _ => Self::Json(json.into()),
        }
    }
}

fn find<'a>(json: &'a str, steps: &[Step]) -> Option<Cow<'a, str>> {
    let (first, rest) = steps.split_first()?;
    match json::step(json, first) {
        Some(found) => json::reach(found, rest),
        None => json::member(json, &json::dotted_name(steps)?).map(Cow::Borrowed),
    }
}

/// A path into any JSON: `a.b[0]["c d"]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath(pub Vec<Step>);

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Into a member of an object.
    Key(String),
    /// Into an item of an array, from 0.
    Index(usize),
}

/// A path that starts with one of an event's names: `id`, `eventType`, `time`, `principal`, `principals`, `value`,
/// `body`, `attributes`, `location`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(JsonPath);

impl Path {
    /// The path `principal`.
    pub fn principal() -> Self {
        Self(JsonPath(vec![Step::Key("principal".into())]))
    }

    /// Whether it is the path `principal`.
    #[inline]
    pub fn is_principal(&self) -> bool {
        matches!(self.steps(), [Step::Key(name)] if name == "principal")
    }

    /// Fails if the first step is none of an event's names.
    pub fn new(steps: Vec<Step>) -> Result<Self, String> {
        let path = JsonPath(steps);
        let first = match path.0.first() {
            Some(Step::Key(name)) => name.as_str(),
            _ => "",
        };
        if EVENT_NAMES.contains(&first) {
            return Ok(Self(path));
        }
        let meant = match first {
            "type" => Some("eventType"),
            "labels" => Some("attributes"),
            _ => crate::error::closest(first, EVENT_NAMES),
        };
        let advice = match meant {
            Some(name) => format!("did you mean `{name}`?"),
            None => format!("start it with one of {}, as in `body.{path}`", EVENT_NAMES.join(", ")),
        };
        Err(format!("`{path}` is not a path into an event; {advice}"))
    }

    /// Its steps, the first of which names a part of the event.
    pub fn steps(&self) -> &[Step] {
        &self.0.0
    }

    /// `None` if the event has nothing there. `principal` and `principals` are always there, though maybe empty.
    pub fn get<'a>(&self, event: &'a Event) -> Option<Field<'a>> {
        let (Step::Key(name), rest) = self.steps().split_first()? else { return None };
        let column = |column| Some(event.cells().text(column)).filter(|text| !text.is_empty()).map(Cow::Borrowed);
        let root = match (name.as_str(), rest) {
            ("body", _) => event.body()?,
            ("principal", _) => Field::Text(event.principal().into()),
            ("value", _) => Field::Double(event.value()?),
            ("attributes", _) => Field::Json(column(ods::ATTRIBUTES)?),
            ("id", _) => Field::Text(column(ods::ID)?),
            ("eventType", _) => Field::Text(event.event_type().into()),
            ("time", _) => Field::Int(event.time()),
            ("principals", _) => Field::Json(event.principals().into()),
            ("location", []) => Field::Json(event.location()?.into()),
            ("location", [Step::Key(key), rest @ ..]) => {
                let field = match LOCATION.iter().find(|field| field.name == key) {
                    Some(field) => event.location_field(field)?,
                    None => Field::of(event.extra().sent(extra::LOCATION, key)?),
                };
                return field.walk(rest);
            }
            _ => return None,
        };
        root.walk(rest)
    }

    /// What keys and `distinct` compare. `None` if it is missing, null or empty.
    pub fn text<'a>(&self, event: &'a Event) -> Option<Cow<'a, str>> {
        self.get(event)?.into_text()
    }

    /// A number, or text read as values are.
    pub fn number(&self, event: &Event) -> Option<f64> {
        self.get(event)?.number()
    }
}

/// Whether a key can hold this character without quotes.
fn is_bare(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '-' | '@' | '$')
}

/// Takes `[0]`, `["key"]` or `['key']` off the text after its `[`.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    if text.starts_with('"') {
        let mut keys = serde_json::Deserializer::from_str(text).into_iter::<String>();
        let key = keys.next()?.ok()?;
        Some((Step::Key(key), text[keys.byte_offset()..].strip_prefix(']')?))
    } else if let Some(quoted) = text.strip_prefix('\'') {
        quoted.split_once("']").map(|(key, rest)| (Step::Key(key.into()), rest))
    } else {
        let (index, rest) = text.split_once(']')?;
        Some((Step::Index(index.parse().ok()?), rest))
    }
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a path; write it like body.items[0].price or body[\"unit price\"]");
        let mut rest = text.trim();
        rest = rest.strip_prefix("$.").unwrap_or(rest);
        let mut steps = Vec::new();
        while steps.is_empty() || !rest.is_empty() {
            let step;
            (step, rest) = if let Some(inside) = rest.strip_prefix('[') {
                bracketed(inside).ok_or_else(wrong)?
            } else {
                let name = if steps.is_empty() { rest } else { rest.strip_prefix('.').ok_or_else(wrong)? };
                match name.split_at(name.find(|c| !is_bare(c)).unwrap_or(name.len())) {
                    ("", _) => return Err(wrong()),
                    (key, tail) => (Step::Key(key.into()), tail),
                }
            };
            steps.push(step);
        }
        Ok(Self(steps))
    }
}

impl FromStr for Path {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `tables.devices[principal]` is no path, and the advice for tables says more than that.
        if text.trim_start().starts_with("tables.") {
            return Err(crate::expr::NO_TABLES.into());
        }
        Self::new(text.parse::<JsonPath>()?.0)
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(place, step)| match step {
            Step::Index(index) => write!(f, "[{index}]"),
            Step::Key(key) if !key.is_empty() && key != "$" && key.chars().all(is_bare) => {
                write!(f, "{}{key}", if place == 0 { "" } else { "." })
            }
            Step::Key(key) => write!(f, "[{}]", Field::Text(key.into()).to_json()),
        })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

crate::text_setting!(JsonPath, "A path into the record, such as device.id or readings[0].time.");
crate::text_setting!(Path, "A path into the event, such as principal, body.amount or location.ipAddress.");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_read_and_print() {
        for text in ["a", "a.b[0].c-d", r#"["a b"][1]["x.\"]"]"#, "温度.@t"] {
            assert_eq!(text.parse::<JsonPath>().unwrap().to_string(), text);
        }
        assert_eq!("$.a['b']".parse::<JsonPath>().unwrap().to_string(), "a.b");
        for text in ["", "a.", ".a", "a..b", "a[", "a[-1]", "a[0]b", "a + b"] {
            assert!(text.parse::<JsonPath>().is_err(), "{text}");
        }
    }

    #[test]
    fn an_unknown_name_gets_advice() {
        assert!("type".parse::<Path>().unwrap_err().contains("`eventType`"));
        assert!("amount".parse::<Path>().unwrap_err().contains("`body.amount`"));
    }
}
