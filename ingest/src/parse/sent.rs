//! One pass over a RengineEvent, which checks that it is JSON and finds the text of each member without copying it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use weir_schemas::event::LOCATION;
use weir_schemas::json::{self, Object};

use super::{Checked, Flaw, check_json};

/// How one of the three nested objects was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Missing,
    Null,
    Empty,
    Filled,
    /// Met, but not known to be an object or null.
    Other,
}

#[derive(Default)]
pub struct Level {
    pub shape: Shape,
    /// What goes to `extra`; at first, the members that weir does not know.
    pub kept: Object,
}

/// The JSON text of each member. If a key is repeated, the last wins.
#[derive(Default)]
pub struct Sent<'a> {
    pub id: Option<&'a str>,
    pub event_type: Option<&'a str>,
    pub observed_time: Option<&'a str>,
    pub body: Option<&'a str>,
    pub attributes: Option<&'a str>,
    pub labels: Option<&'a str>,
    pub time: Option<&'a str>,
    pub principals: Option<&'a str>,
    /// In the order of [`LOCATION`].
    pub place: [Option<&'a str>; LOCATION.len()],
    pub event: Level,
    pub source: Level,
    pub location: Level,
}

#[derive(Clone, Copy)]
enum Depth {
    Event,
    Source,
    Location,
}

impl<'a> Sent<'a> {
    /// Takes text that starts with `{`.
    pub fn read(&mut self, text: &'a str) -> Checked<()> {
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let read = deserializer.deserialize_map(Members { sent: self, depth: Depth::Event });
        let Err(error) = read.and_then(|()| deserializer.end()) else { return Ok(()) };
        check_json(text)?;
        let source = json::member(text, "source").unwrap_or_default();
        Err(match (self.source.shape, self.location.shape) {
            (Shape::Other, _) => Flaw::wrong_type("source", source, "an object"),
            (_, Shape::Other) => {
                Flaw::wrong_type("source.location", json::member(source, "location").unwrap_or_default(), "an object")
            }
            _ => Flaw::not_json(&error),
        })
    }

    fn level(&mut self, depth: Depth) -> &mut Level {
        match depth {
            Depth::Event => &mut self.event,
            Depth::Source => &mut self.source,
            Depth::Location => &mut self.location,
        }
    }

    #[inline]
    fn slot(&mut self, depth: Depth, key: &str) -> Option<&mut Option<&'a str>> {
        Some(match (depth, key) {
            (Depth::Event, "id") => &mut self.id,
            (Depth::Event, "type") => &mut self.event_type,
            (Depth::Event, "observedTime") => &mut self.observed_time,
            (Depth::Event, "body") => &mut self.body,
            (Depth::Event, "attributes") => &mut self.attributes,
            (Depth::Event, "labels") => &mut self.labels,
            (Depth::Source, "time") => &mut self.time,
            (Depth::Source, "principals") => &mut self.principals,
            (Depth::Location, _) => &mut self.place[LOCATION.iter().position(|field| field.name == key)?],
            _ => return None,
        })
    }

    /// Forgets an earlier member of the same name.
    fn clear(&mut self, depth: Depth) {
        (self.place, self.location) = Default::default();
        if let Depth::Source = depth {
            (self.time, self.principals, self.source) = Default::default();
        }
    }
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<'s, 'a> {
    sent: &'s mut Sent<'a>,
    depth: Depth,
}

impl<'a> DeserializeSeed<'a> for Members<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.sent.level(self.depth).shape != Shape::Missing {
            self.sent.clear(self.depth);
        }
        self.sent.level(self.depth).shape = Shape::Other;
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Members<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.sent.level(self.depth).shape = Shape::Null;
        Ok(())
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { sent, depth } = self;
        sent.level(depth).shape = Shape::Empty;
        while let Some(Key(key)) = map.next_key()? {
            sent.level(depth).shape = Shape::Filled;
            match (depth, &*key) {
                (Depth::Event, "source") => map.next_value_seed(Members { sent, depth: Depth::Source })?,
                (Depth::Source, "location") => map.next_value_seed(Members { sent, depth: Depth::Location })?,
                _ => {
                    let value = map.next_value::<&RawValue>()?.get();
                    match sent.slot(depth, &key) {
                        Some(slot) => *slot = Some(value),
                        None => sent.level(depth).kept.json(&key, value),
                    }
                }
            }
        }
        Ok(())
    }
}
