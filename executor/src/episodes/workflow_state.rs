//! The episodes of one workflow, or of its shadow. They belong to the workflow, and outlive its versions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::time::assigner::WindowAssigner;
use weir_schemas::time::zone::TextTime;
use weir_schemas::window::Joined;
use xxhash_rust::xxh3::xxh3_64;

use super::key_state::{KeyState, Timers};
use super::output::{Key, Output, StateId, fit};
use super::warm_up::WarmUp;
use crate::Workflow;
use crate::alert::Alert;
use crate::workflow::{Alerting, Facts};

/// What a workflow's state is about. State with another purpose is of no use.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Purpose {
    subject: String,
    is_silence: bool,
    term: u32,
}

impl Purpose {
    pub fn of(workflow: &Workflow, term: u32) -> Option<Self> {
        Some(Self { subject: workflow.subject.to_string(), is_silence: workflow.silent_for.is_some(), term })
    }

    pub fn is_join(&self) -> bool {
        self.subject.starts_with("join ")
    }
}

/// The stored part of a workflow.
#[derive(Default)]
pub(super) struct Memory {
    pub purpose: Option<Purpose>,
    /// By series.
    pub key_states: HashMap<Arc<str>, KeyState>,
    /// Those that fire, by series; for a join, by the unmatched left event's row key.
    pub episodes: HashMap<Arc<str>, Box<Alert>>,
}

impl Memory {
    /// Resolves every episode, and forgets everything. With `keeps_fired` it remembers which windows have fired, so that
    /// none fires again should the workflow come back.
    pub fn clear(&mut self, workflow_state: StateId, keeps_fired: bool, output: &mut Output, now: Millis) {
        let Self { purpose, key_states, episodes } = std::mem::take(self);
        for (name, alert) in episodes.into_iter().collect::<BTreeMap<_, _>>() {
            output.resolve(&Key::Episode(workflow_state, &name), *alert, None, now);
        }
        for (series, key_state) in key_states.into_iter().collect::<BTreeMap<_, _>>() {
            match key_state.spent() {
                Some(spent) if keeps_fired => {
                    output.put(&Key::Series(workflow_state, &series), &spent);
                    self.key_states.insert(series, spent);
                }
                _ => output.delete(&Key::Series(workflow_state, &series)),
            }
        }
        // A join's purpose stays until its episodes in the table are resolved too: see `Ending`.
        if !self.key_states.is_empty() || purpose.as_ref().is_some_and(Purpose::is_join) {
            self.purpose = purpose;
        } else if purpose.is_some() {
            output.delete(&Key::Purpose(workflow_state));
        }
    }
}

pub(super) struct WorkflowState {
    pub id: StateId,
    pub workflow: Arc<Workflow>,
    pub alerting: Alerting,
    pub memory: Memory,
    pub timers: Timers,
    /// Only while a backtrack warms up.
    pub warm_up: Option<WarmUp>,
    /// The episodes of a join, by event time.
    unmatched: BTreeSet<(Millis, Arc<str>)>,
}

/// What an episode is about, and what names it beside its workflow.
pub(super) struct Occasion<'a> {
    pub key: &'a str,
    pub event_type: &'a str,
    pub period: (Millis, Millis),
    pub named_by: [&'a str; 2],
}

impl WorkflowState {
    pub fn new(workflow: Arc<Workflow>, alerting: Alerting, memory: Memory) -> Self {
        let id = (workflow.id.workflow, workflow.shadow);
        Self { id, workflow, alerting, memory, timers: Timers::default(), warm_up: None, unmatched: BTreeSet::new() }
    }

    pub fn runs(&self, workflow: &Workflow, term: u32) -> bool {
        (self.workflow.id, self.workflow.digest()) == (workflow.id, workflow.digest())
            && self.memory.purpose == Purpose::of(workflow, term)
    }

    /// Takes over the state that earlier versions left, and sets its timers by this one. A join has no `assigner`.
    pub fn start(&mut self, term: u32, assigner: Option<WindowAssigner>, output: &mut Output, now: Millis) {
        let purpose = Purpose::of(&self.workflow, term);
        if self.memory.purpose != purpose {
            let subjects = self.memory.purpose.as_ref().zip(purpose.as_ref());
            let same_windows = subjects.is_some_and(|(old, new)| old.subject == new.subject);
            self.memory.clear(self.id, same_windows, output, now);
            if let Some(purpose) = &purpose {
                output.put(&Key::Purpose(self.id), purpose);
            }
            self.memory.purpose = purpose;
        }
        let Memory { key_states, episodes, .. } = &self.memory;
        match assigner {
            Some(assigner) => {
                for (series, key_state) in key_states {
                    let is_firing = episodes.contains_key(series);
                    let due = key_state.due(is_firing, &self.workflow, &self.alerting.settings, &assigner);
                    self.timers.set(series, due);
                }
            }
            None => self.unmatched = episodes.iter().map(|(row, alert)| (alert.window_start, row.clone())).collect(),
        }
    }

    /// The verdict, or `None` with the error counted.
    pub fn counted(&self, verdict: Result<bool, String>, output: &mut Output) -> Option<bool> {
        verdict.map_err(|cause| output.note_error(self.workflow.id, 1, &cause)).ok()
    }

    pub fn alert(&self, facts: &Facts<'_>, occasion: Occasion<'_>, now: Millis) -> Alert {
        let Occasion { key, event_type, period: (start, end), named_by: [first, second] } = occasion;
        let ((workflow, shadow), settings) = (self.id, &self.alerting.settings);
        // The parts are encoded as in row keys, so none holds a newline. Stored ids depend on this text.
        let hash = xxh3_64(format!("{workflow}\n{shadow}\n{start}\n{first}\n{second}").as_bytes());
        let (decision, message) = facts.explain();
        let mut alert = Alert {
            id: format!("{}-{hash:016x}", TextTime::new(start).as_str()),
            version: self.workflow.id,
            name: self.workflow.name().into(),
            severity: settings.severity.clone(),
            labels: settings.labels.clone(),
            key: key.into(),
            event_type: event_type.into(),
            message,
            shadow,
            window_start: start,
            window_end: end,
            resolved_window_start: None,
            fired_at: now,
            resolved_at: None,
            outputs: serde_json::Value::Object(decision.outputs).to_string(),
            trace: decision.trace.to_string(),
        };
        fit(&mut alert);
        alert
    }

    /// Announces an episode, and keeps it until it resolves.
    pub fn open(&mut self, name: &str, alert: Alert, output: &mut Output) {
        output.put(&Key::Episode(self.id, name), &alert);
        self.memory.episodes.insert(name.into(), Box::new(alert.clone()));
        output.announce(alert);
    }

    pub fn resolve(&mut self, name: &str, window_start: Millis, output: &mut Output, now: Millis) {
        if let Some(alert) = self.memory.episodes.remove(name) {
            output.resolve(&Key::Episode(self.id, name), *alert, Some(window_start), now);
        }
    }

    pub fn joined(&mut self, row: &Joined, budget: &mut usize, output: &mut Output, now: Millis) {
        let left = &row.left;
        if row.replaces_unmatched && self.unmatched.remove(&(left.time(), left.key.as_str().into())) {
            self.resolve(&left.key, row.time(), output, now);
        }
        let facts = Facts::row(&self.workflow, row);
        if self.counted(facts.verdict(), output) != Some(true) {
            return;
        }
        let named_by = [left.key.as_str(), row.right.as_ref().map_or("", |right| &right.key)];
        let occasion =
            Occasion { key: &row.key, event_type: left.event_type(), period: (row.time(), row.time()), named_by };
        let alert = self.alert(&facts.tracing_events(*budget > 0), occasion, now);
        *budget = budget.saturating_sub(alert.trace.len());
        if row.right.is_some() {
            output.announce(alert);
        } else if self.unmatched.insert((left.time(), left.key.as_str().into())) {
            self.open(&left.key, alert, output);
        }
    }

    /// Forgets the join episodes whose left event is older than `time`.
    pub fn release_before(&mut self, time: Millis, output: &mut Output) {
        while self.unmatched.first().is_some_and(|(first, _)| *first < time)
            && let Some((_, row)) = self.unmatched.pop_first()
        {
            self.memory.episodes.remove(&row);
            output.delete(&Key::Episode(self.id, &row));
        }
    }
}
