//! The episodes of one workflow, or of its shadow. They belong to the workflow, and outlive its versions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use weir_schemas::Millis;
use weir_schemas::grid::Grid;
use weir_schemas::window::Joined;
use weir_schemas::zone::TextTime;
use xxhash_rust::xxh3::xxh3_64;

use super::journal::{Journal, Key, LaneId};
use super::track::{Timers, Track};
use crate::Workflow;
use crate::alert::Alert;
use crate::workflow::{Alerting, Facts};

/// What a lane's state is about. State with another purpose is of no use.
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

/// The stored part of a lane.
#[derive(Default)]
pub(super) struct Memory {
    pub purpose: Option<Purpose>,
    /// By series.
    pub tracks: HashMap<Arc<str>, Track>,
    /// Those that fire, by series; for a join, by the unmatched left event's row key.
    pub episodes: HashMap<Arc<str>, Box<Alert>>,
}

impl Memory {
    /// Resolves every episode, and forgets everything. With `keeps_fired` it remembers which windows have fired, so that
    /// none fires again should the workflow come back.
    pub fn clear(&mut self, lane: LaneId, keeps_fired: bool, journal: &mut Journal, now: Millis) {
        let Self { purpose, tracks, episodes } = std::mem::take(self);
        for (name, alert) in episodes.into_iter().collect::<BTreeMap<_, _>>() {
            journal.resolve(&Key::Episode(lane, &name), *alert, None, now);
        }
        for (series, track) in tracks.into_iter().collect::<BTreeMap<_, _>>() {
            match track.spent().filter(|_| keeps_fired) {
                Some(spent) => {
                    journal.put(&Key::Track(lane, &series), &spent);
                    self.tracks.insert(series, spent);
                }
                None => journal.delete(&Key::Track(lane, &series)),
            }
        }
        if !self.tracks.is_empty() {
            self.purpose = purpose;
        } else if purpose.is_some() {
            journal.delete(&Key::Purpose(lane));
        }
    }
}

pub(super) struct Lane {
    pub id: LaneId,
    pub workflow: Arc<Workflow>,
    pub alerting: Alerting,
    pub memory: Memory,
    pub timers: Timers,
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

impl Lane {
    pub fn new(workflow: Arc<Workflow>, alerting: Alerting, memory: Memory) -> Self {
        let id = (workflow.id.workflow, workflow.shadow);
        Self { id, workflow, alerting, memory, timers: Timers::default(), unmatched: BTreeSet::new() }
    }

    pub fn runs(&self, workflow: &Workflow, term: u32) -> bool {
        (self.workflow.id, self.workflow.digest()) == (workflow.id, workflow.digest())
            && self.memory.purpose == Purpose::of(workflow, term)
    }

    /// Takes over the state that earlier versions left, and sets its timers by this one. A join has no `grid`.
    pub fn start(&mut self, term: u32, grid: Option<Grid>, journal: &mut Journal, now: Millis) {
        let purpose = Purpose::of(&self.workflow, term);
        if self.memory.purpose != purpose {
            let subjects = self.memory.purpose.as_ref().zip(purpose.as_ref());
            let same_windows = subjects.is_some_and(|(old, new)| old.subject == new.subject);
            self.memory.clear(self.id, same_windows, journal, now);
            purpose.iter().for_each(|purpose| journal.put(&Key::Purpose(self.id), purpose));
            self.memory.purpose = purpose;
        }
        let Memory { tracks, episodes, .. } = &self.memory;
        match grid {
            Some(grid) => tracks.iter().for_each(|(series, track)| {
                let due = track.due(episodes.contains_key(series), &self.workflow, &self.alerting.settings, &grid);
                self.timers.set(series, due);
            }),
            None => self.unmatched = episodes.iter().map(|(row, alert)| (alert.window_start, row.clone())).collect(),
        }
    }

    /// The verdict, or `None` with the error counted.
    pub fn counted(&self, verdict: Result<bool, String>, journal: &mut Journal) -> Option<bool> {
        verdict.map_err(|cause| journal.note_error(self.workflow.id, 1, &cause)).ok()
    }

    pub fn alert(&self, facts: &Facts<'_>, occasion: Occasion<'_>, now: Millis) -> Alert {
        let Occasion { key, event_type, period: (start, end), named_by: [first, second] } = occasion;
        let ((workflow, shadow), settings) = (self.id, &self.alerting.settings);
        // The parts are encoded as in row keys, so none holds a newline. Stored ids depend on this text.
        let hash = xxh3_64(format!("{workflow}\n{shadow}\n{start}\n{first}\n{second}").as_bytes());
        let (decision, message) = facts.explain();
        Alert {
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
        }
    }

    /// Announces an episode, and keeps it until it resolves.
    pub fn open(&mut self, name: &str, alert: Alert, journal: &mut Journal) {
        journal.put(&Key::Episode(self.id, name), &alert);
        self.memory.episodes.insert(name.into(), Box::new(alert.clone()));
        journal.announce(alert);
    }

    pub fn resolve(&mut self, name: &str, window_start: Millis, journal: &mut Journal, now: Millis) {
        if let Some(alert) = self.memory.episodes.remove(name) {
            journal.resolve(&Key::Episode(self.id, name), *alert, Some(window_start), now);
        }
    }

    pub fn joined(&mut self, row: &Joined, journal: &mut Journal, now: Millis) {
        let left = &row.left;
        if row.replaces_unmatched && self.unmatched.remove(&(left.time(), left.key.as_str().into())) {
            self.resolve(&left.key, row.time(), journal, now);
        }
        let facts = Facts::row(&self.workflow, row);
        if self.counted(facts.verdict(), journal) != Some(true) {
            return;
        }
        let named_by = [left.key.as_str(), row.right.as_ref().map_or("", |right| &right.key)];
        let occasion =
            Occasion { key: &row.key, event_type: left.event_type(), period: (row.time(), row.time()), named_by };
        let alert = self.alert(&facts, occasion, now);
        if row.right.is_some() {
            journal.announce(alert);
        } else if self.unmatched.insert((left.time(), left.key.as_str().into())) {
            self.open(&left.key, alert, journal);
        }
    }

    /// Forgets the join episodes whose left event is older than `time`.
    pub fn release_before(&mut self, time: Millis, journal: &mut Journal) {
        while self.unmatched.first().is_some_and(|(first, _)| *first < time)
            && let Some((_, row)) = self.unmatched.pop_first()
        {
            self.memory.episodes.remove(&row);
            journal.delete(&Key::Episode(self.id, &row));
        }
    }
}
