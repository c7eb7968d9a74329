//! The types that a task has stored, and what their values were like. It costs one look-up for each event.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::event::Event;

use super::units::Units;
use crate::checkpoint::evidence::{Faults, Sightings, Tally, Types};
use crate::notes::settings;

/// Beyond so many, only the types that a setting names are added.
const MAX_TYPES: usize = 200;

/// What the events of one type were like since the last commit.
struct Entry {
    valueless: u64,
    units: Units,
}

pub(super) struct TypeTable {
    config: Arc<Config>,
    known: Types,
    named: BTreeSet<String>,
    /// For those of the known types that this run has met.
    entries: HashMap<String, Entry>,
    /// Of all this run's commits.
    pub valueless: BTreeMap<String, u64>,
}

impl TypeTable {
    pub fn new(config: &Arc<Config>, known: Types) -> Self {
        Self {
            config: config.clone(),
            known,
            named: BTreeSet::new(),
            entries: HashMap::default(),
            valueless: BTreeMap::new(),
        }
    }

    pub fn known(&self) -> &Types {
        &self.known
    }

    /// These types are followed however many others come.
    pub fn set_named(&mut self, named: BTreeSet<String>) {
        self.known.awaited = named.iter().filter(|name| self.known.lacks(name)).cloned().collect();
        self.named = named;
    }

    #[inline]
    pub fn add(&mut self, event: &Event) {
        match self.entries.get_mut(event.event_type()) {
            Some(entry) if event.value().is_some() => entry.units.add(event),
            Some(entry) => entry.valueless += 1,
            None => self.add_first(event),
        }
    }

    #[inline(never)]
    fn add_first(&mut self, event: &Event) {
        let (name, known) = (event.event_type(), &mut self.known);
        let has_room = known.names.len() < MAX_TYPES;
        if has_room || known.names.contains(name) || known.awaited.contains(name) || self.named.contains(name) {
            known.names.insert(name.into());
            known.awaited.remove(name);
            self.entries.insert(name.into(), Entry { valueless: 0, units: Units::new(self.config.values.get(name)) });
            self.add(event);
        } else {
            known.is_complete = false;
        }
    }

    /// Hands over what it has seen since the last commit.
    pub fn seal(&mut self, faults: &mut Faults, now: Millis) {
        for (name, entry) in &mut self.entries {
            let (valueless, units) = (std::mem::take(&mut entry.valueless), entry.units.take());
            if valueless > 0 {
                *self.valueless.entry(name.clone()).or_default() += valueless;
                faults.values.insert(settings::value_id(&self.config, name), Tally::at(now, valueless, valueless));
            }
            if !units.is_empty() {
                let units = units.into_iter().map(|unit| (unit, Sightings { first: now, last: now }));
                faults.units.insert(settings::value_id(&self.config, name), units.collect());
            }
        }
    }

    /// All that a run keeps of earlier faults: the one unit that a type had, so that a change of it is noticed.
    pub fn usual_units(&self, mut earlier: Faults) -> Faults {
        let ids = self.known.names.iter().map(|name| settings::value_id(&self.config, name));
        let units = ids.filter_map(|id| earlier.units.remove_entry(&id)).filter(|(_, units)| units.len() == 1);
        Faults { units: units.collect(), ..Faults::default() }
    }
}
