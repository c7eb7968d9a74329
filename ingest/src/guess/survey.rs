//! The fields of some sample records, each with the values that it had.

use std::borrow::Cow;

use weir_schemas::json;
use weir_schemas::path::{JsonPath, Step};

const MAX_DEPTH: usize = 6;
/// Records whose keys are data, such as ids, have no end of fields.
const MAX_FIELDS: usize = 1000;

/// One path, and what the records have there.
pub struct Column {
    pub path: JsonPath,
    /// The number of each record that has it, and its JSON text. Nulls are left out.
    pub cells: Vec<(usize, String)>,
}

impl Column {
    /// Its values as text: strings without their quotes.
    pub fn texts(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.cells.iter().map(|(_, json)| json::text(json).unwrap_or(json.into()))
    }

    /// Whether nearly all of its values pass a test.
    pub fn mostly(&self, test: impl Fn(&str) -> bool) -> bool {
        self.texts().filter(|text| test(text)).count() * 10 >= self.cells.len() * 9
    }

    /// Whether nearly all of its values are JSON numbers.
    pub fn is_numeric(&self) -> bool {
        self.cells.iter().filter(|(_, json)| json::is_number(json)).count() * 10 >= self.cells.len() * 9
    }

    /// How many different values it has.
    pub fn distinct(&self) -> usize {
        self.texts().collect::<foldhash::HashSet<_>>().len()
    }

    /// The words of its last key, in lower case: `sourceIPAddress` gives source, ip and address.
    pub fn words(&self) -> Vec<String> {
        self.keys().next_back().map(words).unwrap_or_default()
    }

    /// The words of all its keys.
    pub fn all_words(&self) -> Vec<String> {
        self.keys().flat_map(words).collect()
    }

    fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.0.iter().filter_map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None })
    }
}

fn words(key: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in key.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty()) {
        let letters: Vec<char> = run.chars().collect();
        let mut word = String::new();
        for (place, letter) in letters.iter().enumerate() {
            let is_next_small = letters.get(place + 1).is_some_and(|next| next.is_lowercase());
            if place > 0 && letter.is_uppercase() && (letters[place - 1].is_lowercase() || is_next_small) {
                words.push(std::mem::take(&mut word));
            }
            word.extend(letter.to_lowercase());
        }
        words.push(word);
    }
    words
}

/// What some records hold, in the order in which it first appears.
#[derive(Default)]
pub struct Survey {
    pub records: usize,
    /// The strings, numbers and booleans.
    pub scalars: Vec<Column>,
    /// The arrays of objects. Each cell is one element.
    pub arrays: Vec<Column>,
}

impl Survey {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a str>) -> Self {
        let mut survey = Self::default();
        for record in records {
            survey.visit(record, &mut Vec::new());
            survey.records += 1;
        }
        survey
    }

    fn visit(&mut self, json: &str, steps: &mut Vec<Step>) {
        let json = json::held(json).unwrap_or(json.into());
        match json.as_bytes().first() {
            Some(b'{') if steps.len() < MAX_DEPTH => {
                for (key, value) in json::members(&json) {
                    steps.push(Step::Key(key.into()));
                    self.visit(value, steps);
                    steps.pop();
                }
            }
            Some(b'[') => {
                for element in json::elements(&json).filter(|element| element.starts_with('{')) {
                    add(&mut self.arrays, steps, self.records, element);
                }
            }
            Some(b'{' | b'n') | None => {}
            _ if json == "\"\"" => {}
            _ => add(&mut self.scalars, steps, self.records, &json),
        }
    }
}

fn add(columns: &mut Vec<Column>, steps: &[Step], record: usize, json: &str) {
    let cell = (record, json.to_owned());
    if let Some(column) = columns.iter_mut().find(|column| column.path.0 == steps) {
        column.cells.push(cell);
    } else if columns.len() < MAX_FIELDS && !steps.is_empty() {
        columns.push(Column { path: JsonPath(steps.into()), cells: vec![cell] });
    }
}
