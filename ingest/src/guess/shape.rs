//! Finds the arrays that hold a wrapper's events.

use weir_schemas::config::map::RecordPath;
use weir_schemas::path::JsonPath;

use super::survey::{Column, Survey};
use super::times;

const MAX_ELEMENTS: usize = 2000;
const MAX_ARRAYS: usize = 6;
/// What arrays of events are often called.
const BATCHES: [&str; 12] = [
    "records",
    "events",
    "readings",
    "measurements",
    "metrics",
    "samples",
    "points",
    "data",
    "features",
    "logs",
    "results",
    "values",
];

/// The record, and then the elements of each array on the way to the events.
pub struct Shape {
    pub levels: Vec<Survey>,
    pub arrays: Vec<JsonPath>,
    /// For each array, the number of the record or element that holds each of its elements.
    holders: Vec<Vec<usize>>,
}

/// A field at one of the levels.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub depth: usize,
    pub column: &'a Column,
    /// How many records or elements its level has.
    pub among: usize,
}

impl Shape {
    pub fn of(records: &[String]) -> Self {
        Self::below(Survey::of(records.iter().map(String::as_str)), 0)
    }

    fn below(survey: Survey, depth: usize) -> Self {
        let mut arrays: Vec<_> = survey.arrays.iter().filter(|_| depth < MAX_ARRAYS).collect();
        arrays.sort_by_key(|array| std::cmp::Reverse(array.cells.len()));
        let has_own_time = has_time(&survey);
        let inner = arrays.into_iter().take(4).find_map(|array| {
            let is_batch = array.words().last().is_some_and(|word| BATCHES.contains(&word.as_str()));
            let is_document = depth == 0 && survey.records == 1 && array.cells.len() > 1;
            // An event may well have a list of its own, such as an order's history.
            if has_own_time && !is_batch && !is_document {
                return None;
            }
            let elements = array.cells.iter().take(MAX_ELEMENTS).map(|(_, json)| json.as_str());
            let inner = Self::below(Survey::of(elements), depth + 1);
            let has_numbers = inner.levels[0].scalars.iter().any(Column::is_numeric);
            let holds_events =
                inner.levels.iter().any(has_time) || is_batch && has_numbers || is_document && !has_own_time;
            holds_events.then(|| (array.path.clone(), array.cells.iter().map(|(holder, _)| *holder).collect(), inner))
        });
        let Some((path, holders, mut inner)) = inner else {
            return Self { levels: vec![survey], arrays: Vec::new(), holders: Vec::new() };
        };
        inner.levels.insert(0, survey);
        inner.arrays.insert(0, path);
        inner.holders.insert(0, holders);
        inner
    }

    /// The number of the record or element at `depth` in which an event lies.
    pub fn holder_of(&self, event: usize, depth: usize) -> usize {
        self.holders[depth..].iter().rev().fold(event, |element, holders| holders[element])
    }

    /// Every field, the event's own first.
    pub fn places(&self) -> impl Iterator<Item = Place<'_>> {
        let levels = self.levels.iter().enumerate().rev();
        levels.flat_map(|(depth, level)| {
            level.scalars.iter().map(move |column| Place { depth, column, among: level.records })
        })
    }

    /// Whether a field is the event's own, and so in its body.
    pub fn is_own(&self, place: Place<'_>) -> bool {
        place.depth == self.arrays.len()
    }

    /// A field's path, as `map` wants it.
    pub fn path(&self, place: Place<'_>) -> String {
        let (starts_at_record, rest) = (!self.is_own(place), place.column.path.clone());
        let arrays = if starts_at_record { self.arrays[..place.depth].to_vec() } else { Vec::new() };
        RecordPath { starts_at_record, arrays, rest }.to_string()
    }

    /// The setting `each`, if it is needed.
    pub fn each(&self) -> Option<String> {
        let (rest, arrays) = self.arrays.split_last()?;
        Some(RecordPath { starts_at_record: false, arrays: arrays.into(), rest: rest.clone() }.to_string())
    }
}

fn has_time(survey: &Survey) -> bool {
    survey.scalars.iter().any(|column| column.cells.len() * 2 > survey.records && times::spelling_of(column).is_some())
}
