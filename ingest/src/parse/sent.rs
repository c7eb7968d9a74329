//! One pass over a RengineEvent, which checks that it is JSON and finds the text of each member without copying it.

use weir_schemas::event::LOCATION;
use weir_schemas::json::{self, Object};

use super::scan::{Key, Name, Scanner};
use super::{Checked, ParseError, check_depth, check_json};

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
    /// If not, each member is compact as it is.
    pub has_spaces: bool,
}

/// The members of each level, in the order in which Rengine's producers write them.
const EVENT: [Name; 7] = [
    Name::new("id"),
    Name::new("type"),
    Name::new("observedTime"),
    Name::new("body"),
    Name::new("source"),
    Name::new("attributes"),
    Name::new("labels"),
];
const SOURCE: [Name; 3] = [Name::new("time"), Name::new("principals"), Name::new("location")];
const PLACE: [Name; LOCATION.len()] = {
    let (mut names, mut place) = ([Name::new(""); LOCATION.len()], 0);
    while place < names.len() {
        names[place] = Name::new(LOCATION[place].name);
        place += 1;
    }
    names
};

impl Level {
    /// Takes an object or null. `known` takes the value of each of `names`, and gets its place among them.
    #[inline]
    fn read<'a>(
        &mut self,
        scanner: &mut Scanner<'a>,
        names: &[Name],
        mut known: impl FnMut(&mut Scanner<'a>, usize) -> Option<()>,
    ) -> Option<()> {
        if scanner.peek()? != b'{' {
            let is_null = scanner.value()? == "null";
            self.shape = if is_null { Shape::Null } else { Shape::Other };
            return is_null.then_some(());
        }
        self.shape = Shape::Empty;
        scanner.object(names, |scanner, key| {
            self.shape = Shape::Filled;
            match key {
                Key::Known(place) => known(scanner, place),
                Key::Other(key) => scanner.value().map(|value| self.kept.json(&key, value)),
            }
        })
    }
}

impl<'a> Sent<'a> {
    /// Takes text that starts with `{`.
    pub fn read(&mut self, text: &'a str) -> Checked<()> {
        let mut scanner = Scanner::new(text);
        if self.read_event(&mut scanner).is_some() && scanner.peek().is_none() {
            (self.has_escapes, self.has_spaces) = (scanner.has_escapes, scanner.has_spaces);
            return Ok(());
        }
        check_json(text)?;
        check_depth(text)?;
        let source = json::member(text, "source").unwrap_or_default();
        Err(match self.location.shape {
            Shape::Other => ParseError::wrong_type(
                "source.location",
                json::member(source, "location").unwrap_or_default(),
                "an object",
            ),
            _ => ParseError::wrong_type("source", source, "an object"),
        })
    }

    fn read_event(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        let mut event = Level::default();
        event.read(scanner, &EVENT, |scanner, place| {
            let slot = match place {
                0 => &mut self.id,
                1 => &mut self.event_type,
                2 => &mut self.observed_time,
                3 => &mut self.body,
                4 => return self.read_source(scanner),
                5 => &mut self.attributes,
                _ => &mut self.labels,
            };
            scanner.value().map(|value| *slot = Some(value))
        })?;
        self.event = event;
        Some(())
    }

    fn read_source(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        if self.source.shape != Shape::Missing {
            (self.time, self.principals, self.place, self.location) = Default::default();
        }
        let mut source = Level::default();
        source.read(scanner, &SOURCE, |scanner, place| {
            let slot = match place {
                0 => &mut self.time,
                1 => &mut self.principals,
                _ => return self.read_location(scanner),
            };
            scanner.value().map(|value| *slot = Some(value))
        })?;
        self.source = source;
        Some(())
    }

    fn read_location(&mut self, scanner: &mut Scanner<'a>) -> Option<()> {
        if self.location.shape != Shape::Missing {
            (self.place, self.location) = Default::default();
        }
        self.location
            .read(scanner, &PLACE, |scanner, place| scanner.value().map(|value| self.place[place] = Some(value)))
    }
}
