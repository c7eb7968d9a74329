//! One key's partial matches: each is a choice of events that has taken the first steps of the sequence.
//!
//! Any event that fits may be chosen, so their number could grow very fast. But two partial matches have the same future
//! if they are equally long, and agree on the events that a later `where` reads. Of those, only the latest is needed.

use std::cmp::Ordering;
use std::sync::Arc;

use smallvec::SmallVec;
use weir_schemas::Millis;
use weir_schemas::event::Event;
use weir_schemas::expr::TableRow;
use weir_schemas::sequence::{Pattern, Taken, names_step};

use crate::EvalErrors;

/// A key holds no more than this. The oldest give way.
pub const MAX_PARTIAL_MATCHES: usize = 1000;

/// The numbers of its events, which rise with event time.
pub(super) type Partial = SmallVec<[u64; 4]>;

/// What follows from a pattern, by the length of a partial match.
pub(super) struct Plan {
    pub pattern: Arc<Pattern>,
    /// How many events a match has.
    length: usize,
    /// The step that comes next.
    next_step: Vec<usize>,
    /// The places of the events that still matter.
    telling: Vec<Vec<usize>>,
    /// By step: whether its `where` reads an earlier one.
    looks_back: Vec<bool>,
}

impl Plan {
    pub fn new(pattern: Arc<Pattern>) -> Self {
        let steps = &pattern.steps;
        let mut next_step: Vec<usize> = Vec::new();
        for (place, step) in steps.iter().enumerate() {
            next_step.extend(std::iter::repeat_n(place, step.events().max(1)));
        }
        let has_absent = steps.iter().any(|step| step.is_absent);
        let names = |later: usize, earlier| {
            earlier < later && steps[later].test.as_ref().is_some_and(|test| names_step(test, earlier))
        };
        // With `absent`, each first event is a beginning of its own.
        let tells = |length: usize, place: usize| {
            has_absent && place == 0 || (next_step[length]..steps.len()).any(|later| names(later, next_step[place]))
        };
        Self {
            length: next_step.len() - usize::from(has_absent),
            telling: (0..next_step.len())
                .map(|length| (0..length).filter(|place| tells(length, *place)).collect())
                .collect(),
            looks_back: (0..steps.len()).map(|later| (0..later).any(|earlier| names(later, earlier))).collect(),
            next_step,
            pattern,
        }
    }

    pub fn has_absent(&self) -> bool {
        self.length < self.next_step.len()
    }

    /// Equal for partial matches that have the same future.
    fn compare_futures(&self, a: &Partial, b: &Partial) -> Ordering {
        let telling = self.telling[a.len()].iter();
        a.len().cmp(&b.len()).then_with(|| telling.clone().map(|place| a[*place]).cmp(telling.map(|place| b[*place])))
    }
}

/// The later one has the later last event, or else the later one before that, and so on.
fn compare_lateness(a: &Partial, b: &Partial) -> Ordering {
    a.iter().rev().cmp(b.iter().rev())
}

pub(super) struct Held {
    pub number: u64,
    pub time: Millis,
    pub event: Event,
    pub is_saved: bool,
}

#[derive(Default)]
pub(super) struct Partials {
    pub all: Vec<Partial>,
    /// The events that they hold, by number.
    pub events: Vec<Held>,
}

impl Partials {
    fn held(&self, number: u64) -> &Held {
        &self.events[self.events.partition_point(|held| held.number < number)]
    }

    pub fn events_of(&self, partial: &Partial) -> SmallVec<[&Event; 8]> {
        partial.iter().map(|number| &self.held(*number).event).collect()
    }

    /// The last time at which an event can still belong to it.
    pub fn deadline(&self, partial: &Partial, plan: &Plan) -> Millis {
        self.held(partial[0]).time + plan.pattern.within
    }

    /// The earliest of their deadlines. Call [`Self::release`] first.
    pub fn next_deadline(&self, plan: &Plan) -> Option<Millis> {
        self.events.first().map(|held| held.time + plan.pattern.within)
    }

    /// The earliest deadline of those that wait only for an absent step.
    pub fn next_unanswered(&self, plan: &Plan) -> Option<Millis> {
        let whole = self.all.iter().filter(|partial| partial.len() == plan.length);
        whole.map(|partial| self.deadline(partial, plan)).min()
    }

    /// Takes the key's next event. Gives the match that it completes, after which there are no partial ones.
    pub fn take<'a>(
        &mut self,
        plan: &Plan,
        key: &str,
        held: Held,
        tables: TableRow<'a, '_>,
        errors: &mut EvalErrors,
    ) -> Option<Partial> {
        let (pattern, event_type) = (&*plan.pattern, held.event.event_type());
        let mut answers: SmallVec<[Option<bool>; 8]> = smallvec::smallvec![None; pattern.steps.len()];
        let mut next = Vec::with_capacity(self.all.len() + 2);
        let mut answered: SmallVec<[u64; 4]> = SmallVec::new();
        for partial in std::mem::take(&mut self.all).into_iter().chain([Partial::new()]) {
            let place = plan.next_step[partial.len()];
            let step = &pattern.steps[place];
            let is_of_type = step.event_type == event_type;
            let fits = is_of_type
                && answers[place].unwrap_or_else(|| {
                    let events = if plan.looks_back[place] { self.events_of(&partial) } else { SmallVec::new() };
                    let taken = Taken { pattern, key, events: &events };
                    errors.or_false(taken.test(place, &held.event, &|table, key| tables(table, key)))
                });
            if is_of_type && !plan.looks_back[place] {
                answers[place] = Some(fits);
            }
            if fits && !step.is_absent {
                next.push(partial.iter().copied().chain([held.number]).collect::<Partial>());
            }
            if fits && step.is_absent {
                answered.push(partial[0]);
            }
            let is_over = fits && step.is_absent || is_of_type && step.is_next;
            if !is_over && !partial.is_empty() {
                next.push(partial);
            }
        }
        if !answered.is_empty() {
            // A beginning that has been answered takes no more events.
            answered.sort_unstable();
            let was_whole = |partial: &Partial| partial.len() == plan.length && !partial.contains(&held.number);
            next.retain(|partial| was_whole(partial) || answered.binary_search(&partial[0]).is_err());
        }
        self.events.push(held);
        let whole = next.iter().filter(|partial| partial.len() == plan.next_step.len());
        if let Some(found) = whole.max_by(|a, b| compare_lateness(a, b)) {
            return Some(found.clone());
        }
        // Latest first. An earlier one is kept only if it began later, and so may last longer.
        next.sort_unstable_by(|a, b| plan.compare_futures(a, b).then_with(|| compare_lateness(b, a)));
        next.dedup_by(|partial, kept| plan.compare_futures(partial, kept).is_eq() && partial[0] <= kept[0]);
        self.all = next;
        None
    }

    /// Drops the oldest beyond the limit, and says how many that were.
    pub fn drop_excess(&mut self) -> usize {
        let excess = self.all.len().saturating_sub(MAX_PARTIAL_MATCHES);
        if excess > 0 {
            self.all.sort_unstable_by(|a, b| b.cmp(a));
            self.all.truncate(MAX_PARTIAL_MATCHES);
        }
        excess
    }

    /// Ends those whose deadline is no later than `time`; with `only_whole`, just those that wait for an absent step.
    /// Gives the latest of those for each first event, in order.
    pub fn expire(&mut self, plan: &Plan, time: Millis, only_whole: bool) -> Vec<Partial> {
        let mut unanswered = Vec::new();
        for partial in std::mem::take(&mut self.all) {
            let is_whole = partial.len() == plan.length;
            if self.deadline(&partial, plan) > time || only_whole && !is_whole {
                self.all.push(partial);
            } else if is_whole {
                unanswered.push(partial);
            }
        }
        unanswered.sort_unstable_by(|a, b| a[0].cmp(&b[0]).then_with(|| compare_lateness(b, a)));
        unanswered.dedup_by_key(|partial| partial[0]);
        // A beginning matches once, also if its shorter choices outlast the end of a file.
        self.all.retain(|partial| unanswered.binary_search_by_key(&partial[0], |found| found[0]).is_err());
        unanswered
    }

    /// Lets go of the events that no partial match has.
    pub fn release(&mut self, mut released: impl FnMut(Held)) {
        let mut numbers: SmallVec<[u64; 16]> = self.all.iter().flatten().copied().collect();
        numbers.sort_unstable();
        for held in self.events.extract_if(.., |held| numbers.binary_search(&held.number).is_err()) {
            released(held);
        }
    }
}
