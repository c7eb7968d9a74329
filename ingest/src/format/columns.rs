//! Matches the columns of a table with those that `map` names, and writes a row's members.

use std::cmp::Reverse;
use std::collections::HashSet;

use weir_schemas::error::closest;
use weir_schemas::json;

/// How many of a table's columns a message lists.
const MAX_LISTED: usize = 20;

/// The columns that the configuration names.
#[derive(Default)]
pub struct Wanted {
    /// Those of each mapping, by which the header is found.
    pub of_mappings: Vec<Vec<String>>,
    /// Those that hold values. A table need not have them.
    pub of_values: Vec<String>,
}

impl Wanted {
    fn all(&self) -> impl Iterator<Item = &String> {
        self.of_mappings.iter().flatten().chain(&self.of_values)
    }
}

/// A name without what a match ignores.
fn folded(name: &str) -> String {
    name.trim().to_lowercase()
}

/// The names that a wanted column may have. `a.b` is a column of that name, or is within the column `a`.
fn spellings(column: &str) -> impl Iterator<Item = &str> {
    [column].into_iter().chain(column.split_once('.').map(|(outer, _)| outer))
}

/// For each mapping that names columns, those that a header has and those that it lacks.
fn compare<'a>(header: &[String], wanted: &'a Wanted) -> impl Iterator<Item = (Vec<&'a String>, Vec<&'a String>)> {
    let present: HashSet<String> = header.iter().map(|name| folded(name)).collect();
    let naming = wanted.of_mappings.iter().filter(|columns| !columns.is_empty());
    let is_present = move |column: &str| spellings(column).any(|name| present.contains(&folded(name)));
    naming.map(move |columns| columns.iter().partition(|column| is_present(column)))
}

/// Whether a row has all the columns of some mapping.
pub fn is_header(row: &[String], wanted: &Wanted) -> bool {
    compare(row, wanted).any(|(_, missing)| missing.is_empty())
}

/// The columns of a table, as the members of its records.
pub struct Columns {
    /// For each column, what goes before its value: `{"name":` or `,"name":`.
    pub keys: Vec<Vec<u8>>,
    /// If no mapping has all its columns: a sentence on what the nearest one lacks.
    pub missing: Option<String>,
}

impl Columns {
    pub fn new(header: &[String], wanted: &Wanted) -> Self {
        let key = |(place, name): (usize, &String)| {
            let mut key = String::from(if place == 0 { "{" } else { "," });
            json::push_string(&mut key, name);
            (key + ":").into_bytes()
        };
        let names = member_names(header, wanted);
        Self { keys: names.iter().enumerate().map(key).collect(), missing: describe_missing(&names, wanted) }
    }

    /// Where the column is whose member has this name.
    pub fn place_of(&self, name: &str) -> Option<usize> {
        let mut member = String::new();
        json::push_string(&mut member, name);
        self.keys.iter().position(|key| key[1..key.len() - 1] == *member.as_bytes())
    }
}

/// Each column gets a name of its own, in the configuration's spelling if that names it.
fn member_names(header: &[String], wanted: &Wanted) -> Vec<String> {
    let mut names: Vec<String> = header.iter().map(|name| name.trim().into()).collect();
    let is_wanted = |name: &str| wanted.all().flat_map(|column| spellings(column)).any(|it| it == name);
    for column in wanted.all() {
        for spelling in spellings(column) {
            if names.iter().any(|name| name == spelling) {
                break;
            }
            if let Some(name) = names.iter_mut().find(|name| folded(name) == folded(spelling) && !is_wanted(name)) {
                *name = spelling.into();
                break;
            }
        }
    }
    let mut used = HashSet::new();
    for (place, name) in names.iter_mut().enumerate() {
        if name.is_empty() {
            *name = format!("column_{}", place + 1);
        }
        while !used.insert(name.clone()) {
            *name = format!("{name}_{}", place + 1);
        }
    }
    names
}

fn describe_missing(names: &[String], wanted: &Wanted) -> Option<String> {
    if is_header(names, wanted) {
        return None;
    }
    let (_, missing) =
        compare(names, wanted).min_by_key(|(present, missing)| (Reverse(present.len()), missing.len()))?;
    let describe = |column: &&String| match closest(column, names.iter().map(String::as_str)) {
        Some(near) => format!("`{column}` (did you mean `{near}`?)"),
        None => format!("`{column}`"),
    };
    let missing: Vec<String> = missing.iter().map(describe).collect();
    let listed = names[..names.len().min(MAX_LISTED)].join(", ");
    let more = if names.len() > MAX_LISTED { ", ..." } else { "" };
    Some(format!("has no column {}, which `map` names; its columns are {listed:.600}{more}", missing.join(" or ")))
}

/// Appends UTF-8 text as a JSON string.
#[inline]
pub fn push_text(out: &mut Vec<u8>, text: &[u8]) {
    if json::plain_until(text, 0) >= text.len() {
        out.push(b'"');
        out.extend_from_slice(text);
        out.push(b'"');
    } else {
        let mut escaped = String::with_capacity(text.len() + 16);
        json::push_string(&mut escaped, &String::from_utf8_lossy(text));
        out.extend_from_slice(escaped.as_bytes());
    }
}
