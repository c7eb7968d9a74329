//! Notes: what a run says when it cannot be doing what its author meant.
//!
//! Tasks gather [`Evidence`] and commit it with their progress. This module holds that against the settings that are in
//! force, so any process can word the notes, and a note ends when its setting is mended.

pub(crate) mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Serialize, Serializer};
use weir_executor::Workflows;
use weir_schemas::config::Config;
use weir_schemas::error::closest;

use self::settings::KeyOwner;
use crate::checkpoint::evidence::{Evidence, Faults, Types};

/// A message lists no more names than this.
const MAX_LISTED: usize = 10;
const MAX_NEAR_MATCHES: usize = 3;

/// A likely mistake, with its remedy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Note {
    /// What sort of mistake it is.
    pub kind: Kind,
    /// Names the setting, and how to mend it.
    pub message: String,
    /// Tells it from other notes of its kind. Unlike the message, it stays the same while counts rise.
    #[serde(skip)]
    pub(crate) cause: String,
}

/// The sorts of mistake that weir notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Kind {
    /// The store has events, but none of a type that a workflow, aggregation or join names.
    TypeNeverSeen,
    /// The path of the principal or of a key was missing in over half of the events.
    MissingKey,
    /// An expression compared a number with text that holds a number.
    TextVsNumber,
    /// One type's values came with different units.
    MixedUnits,
    /// Events gave no value, where one is expected.
    NoValue,
}

impl Kind {
    /// The name that JSON and logs use.
    pub fn name(self) -> &'static str {
        match self {
            Self::TypeNeverSeen => "type_never_seen",
            Self::MissingKey => "missing_key",
            Self::TextVsNumber => "text_vs_number",
            Self::MixedUnits => "mixed_units",
            Self::NoValue => "no_value",
        }
    }
}

impl Serialize for Kind {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// One note for each kind and cause, in the order of the kinds.
pub fn of(evidence: &Evidence, config: &Config, workflows: &Workflows) -> Vec<Note> {
    let mut notes = types_never_seen(&evidence.types, config, workflows);
    notes.extend(missing_keys(&evidence.faults, config));
    notes.extend(comparisons(&evidence.faults, config, workflows));
    notes.extend(mixed_units(evidence, config));
    notes.extend(no_value(&evidence.faults, config, workflows));
    notes
}

fn types_never_seen(types: &Types, config: &Config, workflows: &Workflows) -> Vec<Note> {
    let mut notes = Vec::new();
    for (name, places) in settings::named_types(config, workflows) {
        if types.names.is_empty() || !types.lacks(&name) {
            continue;
        }
        let near = near_matches(&name, &types.names);
        let advice = if near.is_empty() {
            format!("The store has {}. Correct the name, or check what is sent.", listed(quoted(&types.names)))
        } else {
            format!("Did you mean {}? A type must match exactly, also in its case.", quoted(near).join(" or "))
        };
        let message = format!("No stored event has the type {name:?}, named by {}. {advice}", listed(places));
        notes.push(Note { kind: Kind::TypeNeverSeen, message, cause: name });
    }
    notes
}

/// The known types that differ only in case and punctuation. Failing those, the closest few.
fn near_matches<'a>(name: &str, known: &'a BTreeSet<String>) -> Vec<&'a str> {
    let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let known = || known.iter().map(String::as_str);
    let mut near: Vec<_> = known().filter(|other| letters(other) == letters(name)).take(MAX_NEAR_MATCHES).collect();
    if near.is_empty() {
        while near.len() < MAX_NEAR_MATCHES
            && let Some(next) = closest(name, known().filter(|other| !near.contains(other)))
        {
            near.push(next);
        }
    }
    near
}

fn missing_keys(faults: &Faults, config: &Config) -> Vec<Note> {
    let mut notes = Vec::new();
    for key in settings::keys(config) {
        let Some(tally) = faults.keys.get(&key.id).filter(|tally| 2 * tally.missing > tally.read) else { continue };
        let advice = match key.owner {
            KeyOwner::Map => "Those have no principal. Correct the path; `weir preview` shows what it finds.",
            KeyOwner::Aggregation => {
                "Those are grouped under an empty key. Correct the path, or leave them out with `types` or `where`."
            }
            KeyOwner::Join => "Those are never paired. Correct the path.",
        };
        let (missing, read) = (tally.missing, events(tally.read));
        let message = format!("{}: `{}` was missing in {missing} of {read}. {advice}", key.setting, key.path);
        notes.push(Note { kind: Kind::MissingKey, message, cause: key.id });
    }
    notes
}

fn comparisons(faults: &Faults, config: &Config, workflows: &Workflows) -> Vec<Note> {
    let mut notes = Vec::new();
    for expression in settings::expressions(config, workflows) {
        let Some(comparison) = faults.comparisons.get(&expression.id) else { continue };
        let message = format!(
            "{}: `{}` compared a number with the text {:?}, and text never equals a number. Put double() around the \
             text, or string() around the number.",
            expression.setting,
            expression.expr.to_string().trim(),
            comparison.text,
        );
        notes.push(Note { kind: Kind::TextVsNumber, message, cause: expression.id });
    }
    notes
}

fn mixed_units(evidence: &Evidence, config: &Config) -> Vec<Note> {
    let mut notes = Vec::new();
    for name in &evidence.types.names {
        let id = settings::value_id(config, name);
        let Some(units) = evidence.faults.units.get(&id).filter(|units| units.len() > 1) else { continue };
        let message = format!(
            "The values of type {name:?} came in different units: {}. weir reads the number and ignores its unit, so \
             avg and sum mix them. Send one unit, or convert them with an `expr` under `values` in weir.yaml.",
            listed(quoted(units.keys())),
        );
        notes.push(Note { kind: Kind::MixedUnits, message, cause: id });
    }
    notes
}

fn no_value(faults: &Faults, config: &Config, workflows: &Workflows) -> Option<Note> {
    let mut lacking = BTreeMap::new();
    for (name, places) in settings::expected_values(config, workflows) {
        if let Some(tally) = faults.values.get(&settings::value_id(config, &name)) {
            let entry = format!("{name:?} ({}, for {})", events(tally.missing), listed(places));
            lacking.insert(name, entry);
        }
    }
    let first = lacking.keys().next()?;
    let advice = match config.values.get(first) {
        Some(rule) if rule.valid.is_some() => {
            "Check the type's entry, and its `valid`, under `values` in weir.yaml.".into()
        }
        Some(_) => "Check the type's entry under `values` in weir.yaml.".into(),
        None => format!("Say in weir.yaml where the value is, like `values: {{{first:?}: body.amount}}`."),
    };
    let cause = quoted(lacking.keys()).concat();
    let types = lacking.values().map(String::as_str).collect::<Vec<_>>().join(", ");
    let message =
        format!("Events gave no value where one is expected: {types}. They are counted, but not averaged. {advice}");
    Some(Note { kind: Kind::NoValue, message, cause })
}

fn events(count: u64) -> String {
    format!("{count} event{}", if count == 1 { "" } else { "s" })
}

/// Quoting also escapes the control characters that an event may bring to a terminal.
fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    names.into_iter().map(|name| format!("{:?}", name.as_ref())).collect()
}

/// `a, b and c`.
fn listed(mut items: Vec<String>) -> String {
    if items.len() > MAX_LISTED {
        items.truncate(MAX_LISTED);
        items.push("more".into());
    }
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}
