//! The `map` and `values` that `weir init` writes: a guess from sample records.

mod roles;
mod shape;
mod survey;
#[cfg(test)]
mod tests;
mod times;

use std::collections::BTreeMap;
use std::fmt::Write;

use weir_schemas::Result;
use weir_schemas::config::Config;
use weir_schemas::path::{Field, JsonPath, Step};
use weir_schemas::time::zone::CENTURY;

use self::roles::{Roles, Time};
use self::shape::{Place, Shape};
use crate::parse::Parser;
use crate::record::Item;

/// A configuration, and what was guessed for it.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    /// The settings `map` and `values`, with comments.
    pub yaml: String,
    /// Each setting, and a sentence on it.
    pub choices: Vec<(String, String)>,
}

/// Takes records that are valid JSON. `name` becomes the type if they have none.
pub fn guess(records: &[String], name: &str) -> Result<Guess> {
    let mut guess = Guess::default();
    let parser = Parser::new(&Config::default())?;
    let is_event =
        |record: &&String| matches!(parser.items(record.as_bytes(), CENTURY.end, &String::new)[..], [Item::Event(_)]);
    if records.iter().filter(is_event).count() * 2 > records.len() {
        guess.yaml = "# The records are RengineEvents, which need no `map`.\n".into();
        guess.choices.push(("map".into(), "none: the records are RengineEvents".into()));
        return Ok(guess);
    }

    let shape = Shape::of(records);
    let mut roles = Roles::new(&shape);
    let time = roles.time();
    let (event_type, address) = (roles.event_type(), roles.address());
    let (principal, id) = (roles.principal(), roles.id());
    let coordinates = roles.coordinate("latitude lat").zip(roles.coordinate("longitude lon lng long"));

    guess.yaml += "# Where each record keeps the fields of an event.\nmap:\n";
    if let Some(each) = shape.each() {
        guess.set("each", &scalar(&each), "each element of this array is one event");
    }
    match event_type {
        Some(place) => guess.set_path("type", &shape, place, "the kind of event"),
        None => guess.set(
            "type",
            &format!("{{value: {}}}", scalar(name)),
            "no field names a kind of event, so all get this one",
        ),
    }
    guess.set_time(&shape, time);
    match principal {
        Some(place) => guess.set_path("principal", &shape, place, "who or what an event is about"),
        None => guess.leave_out("principal", "no field names a user or a device, so events are not told apart by one"),
    }
    match id {
        Some(place) => guess.set_path("id", &shape, place, "an event that is sent twice counts once"),
        None => guess.leave_out("id", "no field looks like an id, so a record that is sent twice counts twice"),
    }
    if let Some(place) = address {
        guess.set_path("ip_address", &shape, place, "the address for GeoIP");
    }
    if let Some((latitude, longitude)) = coordinates {
        let [latitude, longitude] = [latitude, longitude].map(|place| scalar(&shape.path(place)));
        guess.set("location", &format!("{{latitude: {latitude}, longitude: {longitude}}}"), "where an event happened");
    }
    guess.set_values(&shape, &roles, event_type, name);
    Ok(guess)
}

impl Guess {
    fn set(&mut self, key: &str, value: &str, why: &str) {
        _ = writeln!(self.yaml, "  # {}.\n  {key}: {value}", capitalized(why));
        self.choices.push((key.into(), format!("{value}: {why}")));
    }

    fn set_path(&mut self, key: &str, shape: &Shape, place: Place<'_>, why: &str) {
        self.set(key, &scalar(&shape.path(place)), why);
    }

    fn leave_out(&mut self, key: &str, why: &str) {
        _ = writeln!(self.yaml, "  # {}.\n  # {key}: PATH", capitalized(why));
        self.choices.push((key.into(), format!("none: {why}")));
    }

    fn set_time(&mut self, shape: &Shape, time: Option<Time<'_>>) {
        let Some(Time { place, clock, spelling }) = time else {
            return self.set("time", "{expr: received}", "no field holds a time, so an event gets the time it is read");
        };
        let path = scalar(&shape.path(place));
        let source = clock.map(|clock| {
            let root = if shape.arrays.is_empty() { "record" } else { "item" };
            let [date, clock] = [place, clock].map(|place| indexed(root, &place.column.path));
            format!("expr: {}", scalar(&format!("{date} + \" \" + {clock}")))
        });
        let value = match (source, &spelling.format) {
            (None, None) => path,
            (Some(source), None) => format!("{{{source}}}"),
            (source, Some(format)) => {
                format!("{{{}, format: {}}}", source.unwrap_or(format!("path: {path}")), scalar(format))
            }
        };
        let mut why = String::from("when an event happened");
        if let Some(other) = &spelling.other_format {
            _ = write!(why, ". Check which is the day: the sample also fits \"{other}\"");
        }
        if spelling.is_local {
            why += ". It has no offset, so it is read in `timezone` (UTC by default) unless you add a `zone`";
        }
        self.set("time", &value, &why);
    }

    fn set_values(&mut self, shape: &Shape, roles: &Roles<'_>, event_type: Option<Place<'_>>, name: &str) {
        let readings = roles.readings();
        let events = shape.levels.last().map_or(0, |level| level.records);
        // Each type, with the numbers of its events.
        let mut types: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        match event_type {
            None => _ = types.insert(name.into(), (0..events).collect()),
            Some(place) => {
                let mut names = vec![None; place.among];
                for ((record, _), name) in place.column.cells.iter().zip(place.column.texts()) {
                    names[*record] = Some(name);
                }
                for event in 0..events {
                    if let Some(name) = &names[shape.holder_of(event, place.depth)] {
                        types.entry(name.to_string()).or_default().push(event);
                    }
                }
            }
        }
        let mut lines = String::new();
        let mut paths = Vec::new();
        for (name, events) in &types {
            let has = |cells: &[(usize, String)]| {
                cells.iter().filter(|(event, _)| events.binary_search(event).is_ok()).count()
            };
            let Some(column) = readings.iter().find(|column| has(&column.cells) * 2 > events.len()) else { continue };
            let path = in_body(&column.path);
            _ = writeln!(lines, "  {}: {}", scalar(name), scalar(&path));
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        let others: Vec<_> =
            readings.iter().map(|column| in_body(&column.path)).filter(|it| !paths.contains(it)).take(8).collect();
        let others = if others.is_empty() { String::new() } else { format!(". Other numbers: {}", others.join(", ")) };
        let why = "the number that avg, min, max and variance measure";
        if lines.is_empty() {
            self.yaml +=
                "\n# No field looks like a reading, so events are only counted.\n# values:\n#   TYPE: body.PATH\n";
            self.choices
                .push(("values".into(), "none: no field looks like a reading, so events are only counted".into()));
            return;
        }
        // `body.value` is the default, also for the types that the sample lacks.
        if paths == ["body.value"] {
            lines = lines.lines().take(1).map(|line| format!("# values:\n# {line}\n")).collect();
        } else {
            lines.insert_str(0, "values:\n");
        }
        _ = write!(self.yaml, "\n# For each type, {why}; by default body.value{others}.\n{lines}");
        self.choices.push(("values".into(), format!("{}: {why}{others}", paths.join(", "))));
    }
}

fn in_body(path: &JsonPath) -> String {
    JsonPath([&[Step::Key("body".into())], &path.0[..]].concat()).to_string()
}

/// A path as CEL writes it, whatever its keys.
fn indexed(root: &str, path: &JsonPath) -> String {
    let step = |step: &Step| match step {
        Step::Key(key) => format!("[{}]", Field::Text(key.into()).to_json()),
        Step::Index(index) => format!("[{index}]"),
    };
    [root.to_owned()].into_iter().chain(path.0.iter().map(step)).collect()
}

fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Text as a YAML value that means just that text.
fn scalar(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_alphabetic() || c == '$')
        && text.chars().all(|c| c.is_alphanumeric() || "_.$-".contains(c));
    let is_keyword =
        ["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&text.to_lowercase().as_str());
    if is_word && !is_keyword {
        return text.into();
    }
    // `${` would name a variable of the environment.
    let text = text.replace("${", "$${");
    if !text.contains(char::is_control) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    Field::Text(text.into()).to_json().into_owned()
}
