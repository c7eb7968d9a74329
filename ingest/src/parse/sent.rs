//! One pass over a RengineEvent, which checks that it is JSON and finds the text of each member without copying it.

use weir_schemas::event::LOCATION;
use weir_schemas::json::{self, Object};

use super::scan::Scanner;
use super::{Checked, Flaw, check_depth, check_json};

/// How one of the three nested objects was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    #[default]
    Missing,
    Null,
    Empty,
    Filled,
    /// Neither an object nor null.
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
    /// If not, each string is the text between its quotes.
    pub has_escapes: bool,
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
        let mut scanner = Scanner::new(text);
        if self.read_level(&mut scanner, Depth::Event).is_some() && scanner.peek().is_none() {
            self.has_escapes = scanner.has_escapes;
            return Ok(());
        }
        check_json(text)?;
        check_depth(text)?;
        let source = json::member(text, "source").unwrap_or_default();
        Err(match self.location.shape {
            Shape::Other => {
                Flaw::wrong_type("source.location", json::member(source, "location").unwrap_or_default(), "an object")
            }
            _ => Flaw::wrong_type("source", source, "an object"),
        })
    }

    fn read_level(&mut self, scanner: &mut Scanner<'a>, depth: Depth) -> Option<()> {
        if self.level(depth).shape != Shape::Missing {
            self.clear(depth);
        }
        if scanner.peek()? != b'{' {
            let is_null = scanner.value()? == "null";
            self.level(depth).shape = if is_null { Shape::Null } else { Shape::Other };
            return is_null.then_some(());
        }
        self.level(depth).shape = Shape::Empty;
        scanner.object(|scanner, key| {
            self.level(depth).shape = Shape::Filled;
            match (depth, key) {
                (Depth::Event, "source") => return self.read_level(scanner, Depth::Source),
                (Depth::Source, "location") => return self.read_level(scanner, Depth::Location),
                _ => {}
            }
            let value = scanner.value()?;
            match self.slot(depth, key) {
                Some(slot) => *slot = Some(value),
                None => self.level(depth).kept.json(key, value),
            }
            Some(())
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
