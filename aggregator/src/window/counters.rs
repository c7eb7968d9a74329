//! Which workflow versions count an event's matches.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};

use foldhash::HashMap;
use smallvec::SmallVec;
use weir_schemas::event::Event;
use weir_schemas::expr::Expr;
use weir_schemas::time::assigner::Index;
use weir_schemas::window::{Matcher, Standing, VersionId};

use super::accumulator::Accumulator;
use crate::EvalErrors;

#[derive(Default)]
struct OfType {
    active: Option<VersionId>,
    /// These count in every window, beside its own version.
    shadows: Vec<VersionId>,
}

/// So many `match` expressions of retired versions are kept beyond those that open windows need.
const MAX_SPARE_TESTS: usize = 8;

/// Windows in a row, and the version that they are to name.
type Run = (Range<Index>, Option<VersionId>);

#[derive(Default)]
pub struct Counters {
    by_type: HashMap<String, OfType>,
    /// Each version's `match`; `None` for a version that cannot be had.
    tests: HashMap<VersionId, Option<Expr>>,
    /// The versions in `tests` that only rows have asked for.
    spare: BTreeSet<VersionId>,
    spare_limit: usize,
    /// Backtracks only: by series, the windows that are to name another version than the active one, in order.
    assigned: HashMap<String, Vec<Run>>,
    /// Every version that was ever assigned.
    assigned_versions: BTreeSet<VersionId>,
    pub errors: BTreeMap<VersionId, EvalErrors>,
}

impl Counters {
    pub fn set<'a>(&mut self, matchers: impl Iterator<Item = &'a Matcher>) {
        self.by_type.clear();
        self.tests.retain(|_, test| test.is_some());
        self.spare = self.tests.keys().copied().collect();
        for matcher in matchers {
            self.tests.insert(matcher.version, Some(matcher.test.clone()));
            self.spare.remove(&matcher.version);
            let of_type = self.by_type.entry(matcher.event_type.clone()).or_default();
            match matcher.standing {
                Standing::Active => of_type.active = Some(matcher.version),
                Standing::Shadow => of_type.shadows.push(matcher.version),
                Standing::Retired => {}
            }
        }
    }

    pub fn has_test(&self, version: VersionId) -> bool {
        self.tests.contains_key(&version)
    }

    pub fn add_test(&mut self, version: VersionId, test: Option<Expr>) {
        self.tests.insert(version, test);
        self.spare.insert(version);
    }

    pub fn has_too_many_tests(&self) -> bool {
        self.spare.len() > self.spare_limit.max(MAX_SPARE_TESTS)
    }

    /// Drops the tests of retired versions, but for these.
    pub fn keep_tests(&mut self, needed: &BTreeSet<VersionId>) {
        for version in self.spare.extract_if(.., |version| !needed.contains(version)) {
            self.tests.remove(&version);
        }
        self.spare_limit = self.spare.len() + MAX_SPARE_TESTS;
    }

    pub fn assign(&mut self, series: &str, index: Index, version: Option<VersionId>) {
        self.assigned_versions.extend(version);
        if !self.assigned.contains_key(series) {
            self.assigned.insert(series.into(), Vec::new());
        }
        let Some(runs) = self.assigned.get_mut(series) else { return };
        let place = runs.partition_point(|(windows, _)| windows.start <= index);
        match runs[..place].last_mut() {
            Some((windows, same)) if windows.end == index && *same == version => windows.end += 1,
            _ => runs.insert(place, (index..index + 1, version)),
        }
    }

    /// The runs that hold any of these windows of a series.
    pub fn runs(&self, series: &str, windows: RangeInclusive<Index>) -> &[Run] {
        if self.assigned.is_empty() {
            return &[];
        }
        let runs = self.assigned.get(series).map_or(&[][..], Vec::as_slice);
        let runs = &runs[..runs.partition_point(|(run, _)| run.start <= *windows.end())];
        &runs[runs.partition_point(|(run, _)| run.end <= *windows.start())..]
    }

    pub fn assigned(&self, series: &str, index: Index) -> Option<Option<VersionId>> {
        self.runs(series, index..=index).last().map(|(_, version)| *version)
    }

    pub fn lacks_assigned_test(&self) -> bool {
        self.assigned_versions.iter().any(|version| !self.has_test(*version))
    }

    pub fn forget_assigned_before(&mut self, index: Index) {
        self.assigned.retain(|_, runs| {
            runs.retain(|(windows, _)| windows.end > index);
            !runs.is_empty()
        });
    }

    /// `windows` are those of `series` that hold the event.
    pub fn judge<'a>(&'a mut self, event: &'a Event, series: &str, windows: RangeInclusive<Index>) -> Verdicts<'a> {
        let of_type = self.by_type.get(event.event_type());
        let mut beside: SmallVec<_> = of_type.map_or(&[][..], |of_type| &of_type.shadows).into();
        for version in self.runs(series, windows).iter().filter_map(|(_, version)| *version) {
            if !beside.contains(&version) {
                beside.push(version);
            }
        }
        Verdicts {
            active: of_type.and_then(|of_type| of_type.active),
            beside,
            event,
            tests: &self.tests,
            errors: &mut self.errors,
            known: SmallVec::new(),
        }
    }
}

/// Whether one event matches; each version is asked at most once.
pub struct Verdicts<'a> {
    pub active: Option<VersionId>,
    /// The shadows, and in a backtrack the versions that the event's windows are to name.
    beside: SmallVec<[VersionId; 2]>,
    event: &'a Event,
    tests: &'a HashMap<VersionId, Option<Expr>>,
    errors: &'a mut BTreeMap<VersionId, EvalErrors>,
    known: SmallVec<[(VersionId, bool); 2]>,
}

impl Verdicts<'_> {
    /// Counts the event under these versions, and under the shadows.
    pub fn count(&mut self, accumulator: &mut Accumulator, versions: &[VersionId]) {
        for version in versions {
            if self.matches(*version) {
                accumulator.add_matches(*version, 1);
            }
        }
        for place in 0..self.beside.len() {
            let version = self.beside[place];
            if !versions.contains(&version) && self.matches(version) {
                accumulator.add_matches(version, 1);
            }
        }
    }

    fn matches(&mut self, version: VersionId) -> bool {
        if let Some((_, verdict)) = self.known.iter().find(|(known, _)| *known == version) {
            return *verdict;
        }
        let verdict = self.tests.get(&version).and_then(Option::as_ref).is_some_and(|test| {
            test.test(self.event).unwrap_or_else(|cause| self.errors.entry(version).or_default().or_false(Err(cause)))
        });
        self.known.push((version, verdict));
        verdict
    }
}
