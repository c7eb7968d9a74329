//! Tells when a workflow that was started in the middle of history has come to the state that it would have had anyway.
//!
//! At the start, any key may be firing, building up to an episode or cooling down. A key's past stops mattering when
//!
//! - something would have ended its episode, and any cooldown has run out since it last could have fired; or
//! - it has been true for so long that it fires in any case, and that episode's cooldown has run out.
//!
//! When in doubt this says no, and the backtrack starts further back.

use foldhash::HashMap;
use weir_schemas::Millis;
use weir_schemas::time::assigner::{Index, WindowAssigner};

use crate::Workflow;
use crate::workflow::{AlertSettings, OnEmpty};

/// What is still unknown of one key.
#[derive(Clone, Copy)]
struct Doubt {
    last_seen: Index,
    /// The last window that could have fired.
    last_fired: Index,
    /// Whether an episode would have ended since then.
    has_ended: bool,
    /// How many windows in a row were true, and would have ended no episode.
    streak: Index,
}

/// All lengths are in windows, and rounded the cautious way.
pub(super) struct WarmUp {
    cooldown: Index,
    in_a_row: Index,
    /// So many empty windows end an episode. `None` if none do.
    ending_gap: Option<Index>,
    /// So many empty windows may fire a silence.
    silent_gap: Option<Index>,
    /// Of a key that has had no window yet.
    unseen: Doubt,
    /// `None` for a key whose state is known.
    keys: HashMap<String, Option<Doubt>>,
}

impl WarmUp {
    /// `first` is the first window that the workflow sees.
    pub fn new(workflow: &Workflow, settings: &AlertSettings, assigner: &WindowAssigner, first: Index) -> Self {
        let at_most = |length: Millis| if length == 0 { 1 } else { length / assigner.slide() + 2 };
        let outlasts_gaps = workflow.silent_for.is_some() || settings.on_empty == OnEmpty::Keep;
        let silent_gap = workflow.silent_for.map(|span| ((span.millis() - assigner.size()) / assigner.slide()).max(1));
        Self {
            cooldown: at_most(settings.cooldown.millis()),
            in_a_row: settings.in_a_row.into(),
            ending_gap: if outlasts_gaps { workflow.forget_after.map(|span| at_most(span.millis())) } else { Some(1) },
            silent_gap,
            unseen: Doubt { last_seen: first - 1, last_fired: first - 1, has_ended: false, streak: 0 },
            keys: HashMap::default(),
        }
    }

    /// A window with events has closed. `ends` is whether it would end an episode.
    pub fn closed(&mut self, series: &str, index: Index, is_true: bool, ends: bool) {
        let Some(doubt) = self.keys.get(series).copied().unwrap_or(Some(self.unseen)) else { return };
        let doubt = self.after_gap(doubt, index).and_then(|mut doubt| {
            doubt.last_seen = index;
            doubt.streak = if is_true && !ends { doubt.streak + 1 } else { 0 };
            if is_true {
                doubt.last_fired = index;
            }
            doubt.has_ended = !is_true && (ends || doubt.has_ended);
            self.unless_settled(doubt, index + 1)
        });
        self.keys.insert(series.into(), doubt);
    }

    /// What is unknown after the empty windows before `next`.
    fn after_gap(&self, mut doubt: Doubt, next: Index) -> Option<Doubt> {
        let gap = next - doubt.last_seen - 1;
        // A key that was not seen may have been silent since long before.
        let is_unseen = doubt.last_seen == self.unseen.last_seen;
        if self.silent_gap.is_some_and(|silent| gap >= silent || is_unseen) {
            doubt.last_fired = doubt.last_seen + self.ending_gap.map_or(gap, |forgotten| forgotten.min(gap));
            doubt.has_ended = false;
        }
        if self.ending_gap.is_some_and(|ending| gap >= ending) {
            doubt.has_ended = true;
        }
        if gap > 0 {
            doubt.streak = 0;
        }
        self.unless_settled(doubt, next)
    }

    fn unless_settled(&self, doubt: Doubt, next: Index) -> Option<Doubt> {
        let is_calm = doubt.has_ended && next >= doubt.last_fired + self.cooldown;
        let surely_fires = doubt.streak >= self.in_a_row + 2 * self.cooldown;
        if is_calm || surely_fires { None } else { Some(doubt) }
    }

    /// Whether every key's state is known, now that all windows before `first_open` have closed.
    pub fn is_over(&self, first_open: Index) -> bool {
        let mut doubts = self.keys.values().flatten().chain([&self.unseen]);
        first_open > self.unseen.last_seen && doubts.all(|doubt| self.after_gap(*doubt, first_open).is_none())
    }
}
