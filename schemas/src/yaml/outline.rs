//! Where each setting of a YAML text lies, so that any error can name both the setting and its line.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// Keys under these are the user's own, and may be secrets out of place: they go by their parent's name.
const OPAQUE: [&str; 2] = [".properties", ".headers"];

/// The settings of a text in its order, named like `aggregations[0].size`.
pub struct Outline {
    places: Vec<Place>,
    /// The line of the first syntax error.
    broken_line: Option<usize>,
}

/// How a setting's value is written.
pub(super) enum Shape {
    Scalar { text: String, is_quoted: bool },
    List,
    Mapping,
    Alias,
}

impl Shape {
    fn of(event: &Event<'_>) -> Self {
        match event {
            Event::Scalar { value, style, .. } => {
                Self::Scalar { text: value.to_string(), is_quoted: !matches!(style, ScalarStyle::Plain { .. }) }
            }
            Event::SequenceStart { .. } => Self::List,
            Event::MappingStart { .. } => Self::Mapping,
            _ => Self::Alias,
        }
    }
}

struct Place {
    setting: String,
    /// Line and column, from 1.
    start: (usize, usize),
    shape: Shape,
}

/// A list or mapping that has not ended yet.
struct Open {
    setting: String,
    is_list: bool,
    nodes: usize,
    /// In a mapping, the setting that the last key named.
    entry: String,
}

impl Open {
    /// Names the next node; `text` is its text if it is a scalar.
    fn next(&mut self, text: &str) -> String {
        if self.is_list {
            self.entry = format!("{}[{}]", self.setting, self.nodes);
        } else if OPAQUE.iter().any(|name| self.setting.ends_with(name)) {
            self.entry.clone_from(&self.setting);
        } else if self.nodes.is_multiple_of(2) {
            self.entry = if self.setting.is_empty() { text.into() } else { format!("{}.{text}", self.setting) };
        }
        self.nodes += 1;
        self.entry.clone()
    }
}

impl Outline {
    /// Covers the text up to its first syntax error.
    pub fn of(text: &str) -> Self {
        let mut places = Vec::new();
        let mut open = Vec::<Open>::new();
        for parsed in Parser::new_from_str(text) {
            let (event, span) = match parsed {
                Ok(parsed) => parsed,
                Err(error) => return Self { places, broken_line: Some(error.marker().line()) },
            };
            if matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }) {
                open.pop();
            } else if event.is_node() {
                let text = event.scalar().map_or("", |(text, _)| text);
                let setting = open.last_mut().map(|parent| parent.next(text)).unwrap_or_default();
                let is_list = matches!(event, Event::SequenceStart { .. });
                if is_list || matches!(event, Event::MappingStart { .. }) {
                    open.push(Open { setting: setting.clone(), is_list, nodes: 0, entry: String::new() });
                }
                places.push(Place {
                    setting,
                    start: (span.start.line(), span.start.col() + 1),
                    shape: Shape::of(&event),
                });
            }
        }
        Self { places, broken_line: None }
    }

    /// The line of a setting, or else of the nearest one that holds it.
    pub fn line_of(&self, mut setting: &str) -> usize {
        loop {
            if let Some(place) = self.places.iter().find(|place| place.setting == setting) {
                return place.start.0;
            }
            match setting.rfind(['.', '[']) {
                Some(end) => setting = &setting[..end],
                None => return 1,
            }
        }
    }

    /// A setting's value as it is written, if that is a scalar.
    pub fn text_of(&self, setting: &str) -> Option<&str> {
        match &self.places.iter().rfind(|place| place.setting == setting)?.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(super) fn setting_at(&self, line: usize, column: usize) -> &str {
        self.places.iter().rfind(|place| place.start <= (line, column)).map_or("", |place| &place.setting)
    }

    /// The node that starts at this place or last before it. A mapping may start where its first key does.
    pub(super) fn shape_at(&self, line: usize, column: usize) -> Option<&Shape> {
        let start = self.places.iter().rfind(|place| place.start <= (line, column))?.start;
        self.places.iter().find(|place| place.start == start).map(|place| &place.shape)
    }

    pub(super) fn broken_line(&self) -> Option<usize> {
        self.broken_line
    }
}
