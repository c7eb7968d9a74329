//! The units that one type's values came with, such as the `ms` of `"120ms"`.

use weir_schemas::config::ValueRule;
use weir_schemas::event::Event;
use weir_schemas::path::{Field, Path};
use weir_schemas::table::ods;

use crate::checkpoint::evidence::MAX_UNITS;

/// Longer text after a number is cut.
const MAX_UNIT_BYTES: usize = 24;
/// Finding a value inside JSON a second time is work. After so many in a row with no unit, only a sample is looked at.
const PLAIN_RUN: u64 = 1000;
/// A prime, so that it does not fall in step with senders that take turns.
const SAMPLE_EVERY: u64 = 17;

/// Where a type has its value.
enum Place {
    /// The body itself, or this member of it.
    Default(Path),
    Path(Path),
    /// An expression gives it, and may well convert the units.
    Computed,
}

pub(super) struct Units {
    place: Place,
    /// As they were written, since the last commit.
    seen: Vec<String>,
    /// How many values inside JSON have come since the last that was seen to have a unit.
    plain: u64,
}

impl Units {
    pub fn new(rule: Option<&ValueRule>) -> Self {
        let place = match rule {
            Some(ValueRule { expr: Some(_), .. }) => Place::Computed,
            // The path `value` stands for the default.
            Some(ValueRule { path: Some(path), .. }) if path.to_string() != "value" => Place::Path(path.clone()),
            _ => Place::Default("body.value".parse().expect("it is a path")),
        };
        Self { place, seen: Vec::new(), plain: 0 }
    }

    /// Takes an event that has a value.
    #[inline]
    pub fn add(&mut self, event: &Event) {
        let body = event.cells().bytes(ods::BODY);
        let path = match &self.place {
            Place::Computed => return,
            Place::Default(_) if !body.trim_ascii_start().starts_with(b"{") => {
                self.add_text(body);
                return;
            }
            Place::Default(path) | Place::Path(path) => path,
        };
        self.plain += 1;
        if (self.plain <= PLAIN_RUN || self.plain.is_multiple_of(SAMPLE_EVERY))
            && let Some(Field::Text(text)) = path.get(event)
            && self.add_text(text.as_bytes())
        {
            self.plain = 0;
        }
    }

    /// False if the text has no unit. A unit has no digit, so it is all that follows the last one.
    #[inline]
    fn add_text(&mut self, text: &[u8]) -> bool {
        let start = text.iter().rposition(u8::is_ascii_digit).map_or(text.len(), |last| last + 1);
        let unit = &text[start..];
        let is_new = !unit.is_empty() && !self.seen.iter().any(|seen| seen.as_bytes() == unit);
        // One unit may be written in several ways.
        if is_new && self.seen.len() < 4 * MAX_UNITS {
            self.seen.push(String::from_utf8_lossy(&unit[..unit.len().min(4 * MAX_UNIT_BYTES)]).into_owned());
        }
        !unit.is_empty()
    }

    /// The units since the last call, each in one spelling.
    pub fn take(&mut self) -> Vec<String> {
        self.seen.drain(..).map(|written| spelling(&written)).filter(|unit| !unit.is_empty()).collect()
    }
}

/// `(℃)` and ` °C` are one unit. Case counts: `Mb` is not `MB`.
fn spelling(written: &str) -> String {
    let unit = written.trim_matches(|c: char| c.is_whitespace() || "()[].".contains(c));
    let unit = unit.replace('℃', "°C").replace('℉', "°F").replace('\u{3bc}', "µ");
    unit[..unit.floor_char_boundary(MAX_UNIT_BYTES)].into()
}
