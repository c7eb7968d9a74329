//! What a task has seen that may point to a mistake in the settings. The notes are worded from this.
//!
//! It is part of the manifest, as JSON, so never rename a field. No result depends on it, and an older weir may drop it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::time::span::MINUTE;

/// While events keep coming, a fault that has not come again for this long counts as mended.
const MENDED_AFTER: Millis = 60 * MINUTE;
/// Of one type. Two are enough for a note.
pub(crate) const MAX_UNITS: usize = 5;

/// What one task has seen, or all of a store's tasks together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// Of all runs together.
    pub(crate) types: Types,
    /// Of the last run that stored events.
    pub(crate) faults: Faults,
    /// The wall clock at the last commit that had events.
    pub(crate) last_events: Millis,
}

impl Evidence {
    /// Puts together that of several tasks. `types` are those of the ones that have stored events.
    pub(crate) fn of_all<'a>(types: impl Iterator<Item = &'a Types>, tasks: &[&Self]) -> Self {
        let last_events = tasks.iter().map(|task| task.last_events).max().unwrap_or_default();
        let mut all = Self { types: Types::none(), faults: Faults::default(), last_events };
        types.for_each(|more| all.types.add(more));
        // A shard that gets no more events cannot tell that its faults have stopped.
        for task in tasks {
            let mut faults = task.faults.clone();
            faults.forget_mended(last_events);
            all.faults.add(&faults);
        }
        all.faults.forget_mended(last_events);
        all
    }
}

/// The types of the stored events, as far as they are known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Types {
    pub names: BTreeSet<String>,
    /// False once there are too many to list, and in a store that a weir without this list has written to.
    pub is_complete: bool,
    /// Types that a setting named while the list was complete, and that have not come since.
    pub awaited: BTreeSet<String>,
}

impl Types {
    /// Those of a store with no events.
    pub fn none() -> Self {
        Self { is_complete: true, ..Self::default() }
    }

    /// Whether it is certain that no event of this type was stored.
    pub fn lacks(&self, name: &str) -> bool {
        !self.names.contains(name) && (self.is_complete || self.awaited.contains(name))
    }

    /// Takes in those of another shard.
    pub fn add(&mut self, other: &Self) {
        let awaited = self.awaited.union(&other.awaited).filter(|name| self.lacks(name) && other.lacks(name));
        self.awaited = awaited.cloned().collect();
        self.is_complete &= other.is_complete;
        self.names.extend(other.names.iter().cloned());
    }
}

/// What went wrong. Each entry is filed under the text of its setting, so it is no longer found once that is edited.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Faults {
    /// How often the path of a principal or a key was missing.
    pub keys: BTreeMap<String, Tally>,
    /// How often a type gave no value.
    pub values: BTreeMap<String, Tally>,
    /// The units that a type's values came with.
    pub units: BTreeMap<String, BTreeMap<String, Sightings>>,
    /// Text that an expression compared with a number.
    pub comparisons: BTreeMap<String, Comparison>,
}

/// How many events lacked something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tally {
    pub read: u64,
    pub missing: u64,
    /// The wall clock when one last did.
    pub last_missing: Millis,
}

impl Tally {
    /// Of the events of one commit.
    pub fn at(now: Millis, read: u64, missing: u64) -> Self {
        Self { read, missing, last_missing: if missing > 0 { now } else { 0 } }
    }

    fn add(&mut self, other: &Self) {
        self.read += other.read;
        self.missing += other.missing;
        self.last_missing = self.last_missing.max(other.last_missing);
    }
}

/// The wall clock when a unit first came, and when it last did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Sightings {
    pub first: Millis,
    pub last: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Comparison {
    pub text: String,
    /// The wall clock when it last happened.
    pub last: Millis,
}

impl Faults {
    /// Takes in those of another commit or task.
    pub fn add(&mut self, other: &Self) {
        for (mine, theirs) in [(&mut self.keys, &other.keys), (&mut self.values, &other.values)] {
            for (setting, tally) in theirs {
                mine.entry(setting.clone()).or_default().add(tally);
            }
        }
        for (setting, theirs) in &other.units {
            let mine = self.units.entry(setting.clone()).or_default();
            for (unit, more) in theirs {
                if let Some(seen) = mine.get_mut(unit) {
                    *seen = Sightings { first: seen.first.min(more.first), last: seen.last.max(more.last) };
                } else if mine.len() < MAX_UNITS {
                    mine.insert(unit.clone(), *more);
                }
            }
        }
        for (setting, theirs) in &other.comparisons {
            let mine = self.comparisons.entry(setting.clone()).or_insert_with(|| theirs.clone());
            mine.last = mine.last.max(theirs.last);
        }
    }

    /// Forgets what has stopped happening.
    pub fn forget_mended(&mut self, now: Millis) {
        let is_recent = |time: Millis| now - time < MENDED_AFTER;
        for tallies in [&mut self.keys, &mut self.values] {
            tallies.retain(|_, tally| tally.missing == 0 || is_recent(tally.last_missing));
        }
        self.comparisons.retain(|_, comparison| is_recent(comparison.last));
        for units in self.units.values_mut() {
            // A change of unit is news for a while, however long ago the old one last came.
            if !units.values().any(|seen| is_recent(seen.first)) {
                let latest = units.values().map(|seen| seen.last).max();
                units.retain(|_, seen| is_recent(seen.last) || Some(seen.last) == latest);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unit(name: &str, now: Millis) -> Faults {
        let units = [(name.into(), Sightings { first: now, last: now })].into();
        Faults { units: [("t".into(), units)].into(), ..Faults::default() }
    }

    #[test]
    fn a_fault_is_forgotten_an_hour_after_it_last_came() {
        let mut faults = Faults { keys: [("k".into(), Tally::at(0, 9, 9))].into(), ..Faults::default() };
        faults.add(&Faults { keys: [("k".into(), Tally::at(50 * MINUTE, 1, 0))].into(), ..Faults::default() });
        faults.forget_mended(59 * MINUTE);
        assert_eq!((faults.keys["k"].read, faults.keys["k"].missing), (10, 9));
        faults.forget_mended(60 * MINUTE);
        assert!(faults.keys.is_empty());
    }

    #[test]
    fn a_change_of_unit_is_kept_for_an_hour_even_after_a_long_pause() {
        let mut faults = unit("ms", 0);
        for (minute, expected) in [(500, &["ms", "s"][..]), (559, &["ms", "s"]), (560, &["s"])] {
            faults.add(&unit("s", minute * MINUTE));
            faults.forget_mended(minute * MINUTE);
            assert_eq!(faults.units["t"].keys().collect::<Vec<_>>(), expected, "{minute}");
        }
    }

    #[test]
    fn the_faults_of_a_shard_with_no_more_events_end_too() {
        let faults = Faults { keys: [("k".into(), Tally::at(0, 9, 9))].into(), ..unit("ms", 0) };
        let idle = Evidence { faults, ..Evidence::default() };
        for (minute, keys, units) in [(59, 1, 2), (61, 0, 1)] {
            let mut busy = Evidence { faults: unit("s", 0), last_events: minute * MINUTE, ..Evidence::default() };
            busy.faults.add(&unit("s", minute * MINUTE));
            let all = Evidence::of_all(std::iter::empty(), &[&idle, &busy]).faults;
            assert_eq!((all.keys.len(), all.units["t"].len()), (keys, units));
        }
    }

    #[test]
    fn shards_lack_a_type_only_if_each_is_sure() {
        let set = |names: &[&str]| names.iter().map(ToString::to_string).collect();
        let mut all = Types { names: set(&["a"]), ..Types::none() };
        all.add(&Types { names: set(&["b"]), is_complete: false, awaited: set(&["a", "c"]) });
        assert_eq!(["a", "b", "c", "d"].map(|name| all.lacks(name)), [false, false, true, false]);
    }
}
