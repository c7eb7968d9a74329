//! The episodes of a workflow that judges windows as they close, and as late events revise them.

use std::collections::BTreeMap;

use weir_schemas::Millis;

use super::{Facts, Judge};
use crate::simulator::input::Event;
use crate::simulator::measures;
use crate::simulator::oracle::{Expected, NEVER, Rows};
use crate::simulator::rules::{OnEmpty, OnWindows, Rule};

/// What has happened to one key. Windows go by their starts.
#[derive(Default)]
struct Past {
    /// Whether each window was true when it was last judged.
    verdicts: BTreeMap<Millis, bool>,
    /// The increases of each window at that time.
    increases: BTreeMap<Millis, Vec<Option<f64>>>,
    /// The last window with events that the workflow has seen.
    seen: Option<Millis>,
    fired: Option<Millis>,
    resolved: Option<Millis>,
    firing: Option<usize>,
}

pub struct WindowJudge<'a> {
    rule: &'a Rule,
    settings: &'a OnWindows,
    keys: BTreeMap<Vec<&'static str>, Past>,
    closed_through: Millis,
}

/// One key, as one of its windows is judged.
struct Turn<'a> {
    rule: &'a Rule,
    settings: &'a OnWindows,
    key: &'a [&'static str],
    past: &'a mut Past,
    rows: Rows<'a>,
    expected: &'a mut Expected,
}

impl Turn<'_> {
    fn has_events(&self, start: Millis) -> bool {
        self.rows.starts(self.settings.aggregation, self.key, self.settings.kind).contains(&start)
    }

    fn facts(&self, start: Millis) -> Facts {
        let (place, rows) = (self.settings.aggregation, self.rows);
        let mut columns = rows.merged(place, self.key, self.settings.kind, start..=start);
        if !self.has_events(start) {
            measures::fill_sums(&mut columns);
        }
        let mut facts = Facts(columns.into_iter().map(|(name, cell)| (name.into(), cell)).collect());
        let end = start + rows.aggregation(place).size;
        facts.read(self.rule, rows, |read| {
            (self.key.into(), rows.last_start(read.aggregation, end - rows.aggregation(read.aggregation).size))
        });
        facts
    }

    fn increases(&self, start: Millis) -> Vec<Option<f64>> {
        let columns = self.rows.merged(self.settings.aggregation, self.key, self.settings.kind, start..=start);
        columns.iter().filter(|(name, _)| measures::INCREASES.contains(name)).map(|(_, cell)| cell.number()).collect()
    }

    /// Notes the flow's answer, and gives it with what the flow saw.
    fn judge(&mut self, start: Millis) -> (Option<bool>, Facts) {
        let facts = self.facts(start);
        let is_silence = matches!(self.settings.on_empty, OnEmpty::SilentFor(_));
        let verdict = if is_silence { Some(false) } else { facts.holds(self.rule.test) };
        self.past.verdicts.insert(start, verdict == Some(true));
        self.past.increases.insert(start, self.increases(start));
        if self.has_events(start) {
            self.past.seen = self.past.seen.max(Some(start));
        }
        (verdict, facts)
    }

    /// Whether this window is the last that was judged, and completes `for`.
    fn is_ripe(&self, start: Millis) -> bool {
        let slide = self.rows.aggregation(self.settings.aggregation).slide;
        let streak = Vec::from_iter(self.past.verdicts.iter().rev().take(self.settings.in_a_row));
        let is_adjacent = streak.windows(2).all(|pair| pair[0].0 - pair[1].0 == slide);
        streak.len() == self.settings.in_a_row
            && *streak[0].0 == start
            && streak.iter().all(|(_, is_true)| **is_true)
            && (is_adjacent || self.settings.on_empty == OnEmpty::Keep)
    }

    /// Says whether it did.
    fn fire(&mut self, start: Millis, facts: &Facts) -> bool {
        // A window before the one that resolved an episode belongs to that episode.
        if self.past.firing.is_some() || self.past.fired >= Some(start) || self.past.resolved > Some(start) {
            return false;
        }
        if self.past.fired.is_some_and(|fired| start < fired + self.settings.cooldown) {
            self.expected.reach("cooldown", true);
            return false;
        }
        self.past.firing = Some(self.expected.fire(self.rule, &self.key.join(":"), start, facts, self.rows));
        self.past.fired = Some(start);
        self.expected.reach("window", true);
        self.expected.reach("for", self.settings.in_a_row > 1);
        true
    }

    fn resolve(&mut self, start: Millis) {
        if let Some(episode) = self.past.firing.take() {
            self.expected.alerts[episode].resolved = Some(start);
            self.past.resolved = Some(start);
        }
    }

    fn close(&mut self, start: Millis) {
        if self.has_events(start) {
            return self.judge_closed(start);
        }
        let Some(seen) = self.past.seen else { return };
        let aggregation = self.rows.aggregation(self.settings.aggregation);
        let silence = start + aggregation.size - (seen + aggregation.slide);
        match self.settings.on_empty {
            OnEmpty::Resolve => return self.resolve(start),
            OnEmpty::Keep => self.expected.reach("kept", self.past.firing.is_some()),
            OnEmpty::Evaluate if silence < self.settings.forget_after => self.judge_closed(start),
            OnEmpty::SilentFor(enough) if silence >= enough => {
                let has_fired = self.fire(start, &Facts::default());
                self.expected.reach("silence", has_fired);
            }
            _ => {}
        }
        if silence >= self.settings.forget_after && self.past.fired < Some(start) {
            self.expected.reach("forgotten", self.past.firing.is_some());
            self.resolve(start);
            *self.past = Past::default();
        }
    }

    fn judge_closed(&mut self, start: Millis) {
        let (verdict, facts) = self.judge(start);
        let Some(episode) = self.past.firing else {
            let has_fired = self.is_ripe(start) && self.fire(start, &facts);
            return self.expected.reach("empty window", has_fired && !self.has_events(start));
        };
        let ends = match self.settings.until {
            Some(until) => verdict.is_some() && facts.holds(Some(until)) == Some(true),
            None => verdict == Some(false),
        };
        if self.past.fired > Some(start) {
            return;
        }
        if ends && self.past.fired < Some(start) {
            self.expected.reach("until", self.settings.until.is_some());
            self.resolve(start);
        } else {
            self.expected.escalate(self.rule, episode, &facts);
        }
    }

    /// Says whether it fired.
    fn revise(&mut self, start: Millis, is_newest: bool) -> bool {
        let (_, facts) = self.judge(start);
        if let Some(episode) = self.past.firing
            && self.past.fired <= Some(start)
        {
            self.expected.escalate(self.rule, episode, &facts);
        }
        is_newest && self.is_ripe(start) && self.fire(start, &facts)
    }
}

impl<'a> WindowJudge<'a> {
    pub fn new(rule: &'a Rule, settings: &'a OnWindows) -> Self {
        Self { rule, settings, keys: BTreeMap::new(), closed_through: NEVER }
    }
}

impl<'a> Judge<'a> for WindowJudge<'a> {
    fn take(&mut self, event: &'a Event, _: &str, rows: Rows<'_>, expected: &mut Expected) {
        let (rule, settings, place) = (self.rule, self.settings, self.settings.aggregation);
        let (aggregation, time) = (rows.aggregation(place), event.time());
        if event.kind != settings.kind || !aggregation.takes(event) {
            return;
        }
        let key = aggregation.key_of(event);
        let past = self.keys.entry(key.clone()).or_default();
        let was_known = past.seen.is_some();
        let mut turn = Turn { rule, settings, key: &key, past, rows, expected };
        let mut closed = rows.starts(place, &key, event.kind);
        closed.retain(|start| *start <= self.closed_through && !rows.is_expired(place, *start));
        for start in closed.iter().copied() {
            let holds_event = (start..start + aggregation.size).contains(&time);
            if holds_event || turn.past.increases.get(&start).is_some_and(|judged| *judged != turn.increases(start)) {
                let has_fired = turn.revise(start, closed.last() == Some(&start));
                turn.expected.reach(if holds_event { "revision" } else { "corrected increase" }, has_fired);
            }
        }
        // A key that a late event makes known has been silent since.
        if !was_known
            && settings.on_empty != OnEmpty::Resolve
            && let Some(seen) = turn.past.seen
        {
            for start in (seen + aggregation.slide..=self.closed_through).step_by(aggregation.slide as usize) {
                turn.close(start);
            }
        }
    }

    fn advance(&mut self, _: bool, rows: Rows<'_>, expected: &mut Expected) {
        let (rule, settings, place) = (self.rule, self.settings, self.settings.aggregation);
        let (slide, last) = (rows.aggregation(place).slide, rows.last_closed(place));
        for (key, past) in &mut self.keys {
            let Some(first) = rows.starts(place, key, settings.kind).first().copied() else { continue };
            let mut turn = Turn { rule, settings, key, past, rows, expected };
            for start in (first.max(self.closed_through + slide)..=last).step_by(slide as usize) {
                turn.close(start);
            }
        }
        self.closed_through = last;
    }

    fn awaited(&self) -> Option<Millis> {
        None
    }
}
