//! What a workflow remembers of one key, and when it must look at that key again.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use weir_schemas::Result;
use weir_schemas::stored::changes::Change;
use weir_schemas::stored::types;
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::time::span::Span;

use crate::Workflow;
use crate::workflow::{AlertSettings, OnEmpty};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct KeyState {
    /// The newest closed windows with events, oldest first, and whether each was true. As many as `for` needs.
    recent: Vec<(Index, bool)>,
    /// The last window that fired.
    pub fired: Option<Index>,
    /// The last window that resolved an episode. Those before it belong to that episode, or came before it.
    pub resolved: Option<Index>,
    /// The first window that resolves the episode if it closes empty.
    pub quiet_from: Index,
    /// With `on_empty: evaluate`, where `recent` has empty windows too: the last with events. It is stored after the
    /// rest if it is set, where the first release does not look.
    #[serde(skip)]
    pub seen: Option<Index>,
}

/// When a key next needs attention, if no window with its events closes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    /// At the close of this window the key has been silent long enough.
    Fire(Index),
    /// This window is to be judged if it closes empty.
    Judge(Index),
    /// At the close of this window, with no events, the episode ends.
    Resolve(Index),
    /// At the close of this window the key has been silent for `forget_after`.
    Forget(Index),
    /// Once this window has expired, the key's state says nothing that matters.
    Drop(Index),
}

impl Due {
    pub fn window(self) -> Index {
        let (Self::Fire(index) | Self::Judge(index) | Self::Resolve(index) | Self::Forget(index) | Self::Drop(index)) =
            self;
        index
    }
}

impl KeyState {
    pub fn decode(change: Change<'_>) -> Result<Self> {
        let with_seen =
            change.decode_value_as(types::KEY_STATE).map(|(state, seen)| Self { seen: Some(seen), ..state });
        with_seen.or_else(|_| change.decode_value_as(types::KEY_STATE))
    }

    /// All that stays of a forgotten key until its windows expire, so that a late event fires none of them again.
    pub fn forgotten(floor: Option<Index>) -> Self {
        Self { resolved: floor, ..Self::default() }
    }

    /// All that stays of this key when its workflow stops; `None` if none of its windows has fired.
    pub fn spent(&self) -> Option<Self> {
        self.fired.map(|fired| fired + 1).max(self.resolved).map(|floor| Self::forgotten(Some(floor)))
    }

    /// The newest closed window with events.
    pub fn newest(&self) -> Option<Index> {
        self.recent.last().map(|(index, _)| *index)
    }

    /// Whether a verdict on this window would be remembered.
    pub fn reaches(&self, index: Index, settings: &AlertSettings) -> bool {
        self.recent.len() < settings.in_a_row as usize || self.recent.first().is_none_or(|first| first.0 <= index)
    }

    pub fn record(&mut self, index: Index, is_true: bool, settings: &AlertSettings) {
        match self.recent.binary_search_by_key(&index, |(index, _)| *index) {
            Ok(place) => self.recent[place].1 = is_true,
            Err(place) => self.recent.insert(place, (index, is_true)),
        }
        self.recent.drain(..self.recent.len().saturating_sub(settings.in_a_row as usize));
    }

    /// Whether the newest window completes `for` true ones in a row.
    pub fn is_ripe(&self, settings: &AlertSettings) -> bool {
        let Some(first) = self.recent.len().checked_sub(settings.in_a_row as usize) else { return false };
        let streak = &self.recent[first..];
        let adjacent = || streak.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0);
        streak.iter().all(|(_, is_true)| *is_true) && (settings.on_empty == OnEmpty::Keep || adjacent())
    }

    /// The first window that may start a new episode.
    pub fn floor(&self, settings: &AlertSettings, assigner: &WindowAssigner) -> Index {
        let cooled =
            |fired| assigner.first_starting_from(assigner.start(fired) + settings.cooldown.millis()).max(fired + 1);
        self.fired.map(cooled).max(self.resolved).unwrap_or(Index::MIN)
    }

    pub fn due(
        &self,
        is_firing: bool,
        workflow: &Workflow,
        settings: &AlertSettings,
        assigner: &WindowAssigner,
    ) -> Option<Due> {
        let Some(newest) = self.newest().or(self.fired) else { return self.resolved.map(|floor| Due::Drop(floor - 1)) };
        // The window whose close completes this much time in empty windows.
        let completing = |span: Span| {
            self.seen.unwrap_or(newest)
                + 1
                + (span.millis() - assigner.size() + assigner.slide() - 1).max(0) / assigner.slide()
        };
        let forget = workflow.forget_after.map(|span| completing(span).max(self.fired.map_or(Index::MIN, |at| at + 1)));
        let floor = self.floor(settings, assigner);
        let is_building_up = self.recent.last().is_some_and(|(_, is_true)| *is_true);
        match workflow.silent_for.map(|span| completing(span).max(floor)) {
            Some(fire) if !is_firing && Some(fire) <= forget => Some(Due::Fire(fire)),
            Some(_) => forget.map(Due::Forget),
            None if settings.on_empty == OnEmpty::Evaluate => {
                forget.map(|forget| if newest + 1 < forget { Due::Judge(newest + 1) } else { Due::Forget(forget) })
            }
            None if settings.on_empty == OnEmpty::Keep && (is_firing || is_building_up) => forget.map(Due::Forget),
            None if is_firing => Some(Due::Resolve(self.quiet_from)),
            None => Some(Due::Drop((newest + Index::from(is_building_up)).max(floor.saturating_sub(1)))),
        }
    }
}

/// Keys in the order in which they are due. Derived from the keys' states, and never stored.
#[derive(Default)]
pub(super) struct Timers {
    on_close: BTreeSet<(Index, Arc<str>)>,
    on_expiry: BTreeSet<(Index, Arc<str>)>,
    /// Of each key in those two.
    due: foldhash::HashMap<Arc<str>, Due>,
}

impl Timers {
    pub fn set(&mut self, series: &Arc<str>, due: Option<Due>) {
        let before = match due {
            Some(due) => self.due.insert(series.clone(), due),
            None => self.due.remove(series),
        };
        if before != due {
            if let Some((queue, index)) = before.map(|before| self.queue(before)) {
                queue.remove(&(index, series.clone()));
            }
            if let Some((queue, index)) = due.map(|due| self.queue(due)) {
                queue.insert((index, series.clone()));
            }
        }
    }

    fn queue(&mut self, due: Due) -> (&mut BTreeSet<(Index, Arc<str>)>, Index) {
        match due {
            Due::Fire(index) | Due::Judge(index) | Due::Resolve(index) | Due::Forget(index) => {
                (&mut self.on_close, index)
            }
            Due::Drop(index) => (&mut self.on_expiry, index),
        }
    }

    /// The keys that the close of an earlier window has made due, in the order of [`Self::next`].
    pub fn closed_before(&self, first_open: Index) -> impl Iterator<Item = (Index, &str)> {
        let due = self.on_close.iter().take_while(move |(index, _)| *index < first_open);
        due.map(|(index, series)| (*index, &**series))
    }

    /// A key that is due. It stays so until it is [set](Self::set) again.
    pub fn next(&self, first_open: Index, first_unexpired: Index) -> Option<(Due, Arc<str>)> {
        let closed = self.on_close.first().filter(|(index, _)| *index < first_open);
        let (_, series) = closed.or(self.on_expiry.first().filter(|(index, _)| *index < first_unexpired))?;
        Some((*self.due.get(series)?, series.clone()))
    }
}
