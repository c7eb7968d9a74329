//! Which workflow versions count an event's matches.

use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use weir_schemas::event::Event;
use weir_schemas::expr::Expr;
use weir_schemas::grid::Index;
use weir_schemas::window::{Matcher, Standing, VersionId};

use crate::Faults;
use crate::tally::Tally;

#[derive(Default)]
struct OfType {
    active: Option<VersionId>,
    /// These count in every window, beside its own version.
    shadows: Vec<VersionId>,
}

#[derive(Default)]
pub struct Counters {
    by_type: HashMap<String, OfType>,
    tests: HashMap<VersionId, (String, Expr)>,
    /// Backtracks only: windows that are to name another version than the active one.
    assigned: BTreeMap<Index, HashMap<String, Option<VersionId>>>,
    pub faults: BTreeMap<VersionId, Faults>,
}

impl Counters {
    pub fn set<'a>(&mut self, matchers: impl Iterator<Item = &'a Matcher>) {
        self.by_type.clear();
        for matcher in matchers {
            self.tests.insert(matcher.version, (matcher.event_type.clone(), matcher.test.clone()));
            let of_type = self.by_type.entry(matcher.event_type.clone()).or_default();
            match matcher.standing {
                Standing::Active => of_type.active = Some(matcher.version),
                Standing::Shadow => of_type.shadows.push(matcher.version),
                Standing::Retired => {}
            }
        }
    }

    pub fn assign(&mut self, series: &str, index: Index, version: Option<VersionId>) {
        if let Some((version, (event_type, _))) = version.and_then(|version| self.tests.get_key_value(&version)) {
            let shadows = &mut self.by_type.entry(event_type.clone()).or_default().shadows;
            if !shadows.contains(version) {
                shadows.push(*version);
            }
        }
        self.assigned.entry(index).or_default().insert(series.into(), version);
    }

    pub fn assigned(&self, series: &str, index: Index) -> Option<Option<VersionId>> {
        self.assigned.get(&index)?.get(series).copied()
    }

    pub fn forget_assigned_before(&mut self, index: Index) {
        self.assigned = self.assigned.split_off(&index);
    }

    pub fn judge<'a>(&'a mut self, event: &'a Event, event_type: &str) -> Verdicts<'a> {
        let of_type = self.by_type.get(event_type);
        Verdicts {
            active: of_type.and_then(|of_type| of_type.active),
            shadows: of_type.map_or(&[], |of_type| &of_type.shadows),
            event,
            tests: &self.tests,
            faults: &mut self.faults,
            known: SmallVec::new(),
        }
    }
}

/// Whether one event matches; each version is asked at most once.
pub struct Verdicts<'a> {
    pub active: Option<VersionId>,
    shadows: &'a [VersionId],
    event: &'a Event,
    tests: &'a HashMap<VersionId, (String, Expr)>,
    faults: &'a mut BTreeMap<VersionId, Faults>,
    known: SmallVec<[(VersionId, bool); 2]>,
}

impl Verdicts<'_> {
    /// Counts the event under these versions, and under the shadows.
    pub fn count(&mut self, tally: &mut Tally, versions: &[VersionId]) {
        let shadows = self.shadows.iter().filter(|shadow| !versions.contains(shadow));
        for version in versions.iter().chain(shadows) {
            if self.matches(*version) {
                tally.add_matches(*version, 1);
            }
        }
    }

    fn matches(&mut self, version: VersionId) -> bool {
        if let Some((_, verdict)) = self.known.iter().find(|(known, _)| *known == version) {
            return *verdict;
        }
        let verdict = self.tests.get(&version).is_some_and(|(_, test)| {
            test.test(self.event).unwrap_or_else(|cause| self.faults.entry(version).or_default().or_false(Err(cause)))
        });
        self.known.push((version, verdict));
        verdict
    }
}
