//! The matches of a sequence, found by trying every choice of a key's events.

use std::collections::{BTreeMap, BTreeSet};

use weir_schemas::Millis;

use super::{Facts, Judge};
use crate::simulator::input::Event;
use crate::simulator::measures::{double, int};
use crate::simulator::oracle::{Expected, Rows};
use crate::simulator::rules::{Rule, Sequence, Step, Where};

/// The places of some of a key's events, in order.
type Choice = Vec<usize>;

pub struct SequenceJudge<'a> {
    rule: &'a Rule,
    settings: &'a Sequence,
    /// The events that the watermark has not passed, by time and `ROW`.
    waiting: BTreeMap<(Millis, String), &'a Event>,
    /// Each key's events since it last started afresh.
    passed: BTreeMap<&'static str, Vec<&'a Event>>,
    /// With `absent`: the key and the place of each beginning that has been decided.
    decided: BTreeSet<(&'static str, usize)>,
    /// Each episode, and the time at which it ends.
    firing: Vec<(usize, Millis)>,
}

fn fits(step: &Step, event: &Event, events: &[&Event], choice: &[usize]) -> bool {
    event.kind == step.kind
        && match step.test {
            Where::Any => true,
            Where::Ok(ok) => event.ok == ok,
            Where::Above(earlier) => events[choice[earlier]].value.is_some_and(|value| event.value > Some(value)),
            Where::SameOrder(earlier) => event.order.is_some() && event.order == events[choice[earlier]].order,
        }
}

/// Every choice that takes all the steps but an absent one.
fn choices(sequence: &Sequence, events: &[&Event]) -> Vec<Choice> {
    let mut choices = vec![Choice::new()];
    for step in sequence.steps.iter().flat_map(|step| std::iter::repeat_n(step, step.times)) {
        for choice in std::mem::take(&mut choices) {
            let from = choice.last().map_or(0, |last| last + 1);
            for (place, event) in events.iter().enumerate().skip(from) {
                let is_in_time = choice.first().is_none_or(|it| event.time() <= events[*it].time() + sequence.within);
                let is_next = choice.is_empty() || events[from..place].iter().all(|other| other.kind != step.kind);
                if is_in_time && (is_next || !step.is_next) && fits(step, event, events, &choice) {
                    choices.push([&choice[..], &[place]].concat());
                }
            }
        }
    }
    choices
}

/// Choices compare from their last event backwards.
fn latest<'e>(choices: impl Iterator<Item = Choice>, events: &[&'e Event]) -> Option<Vec<&'e Event>> {
    let latest = choices.max_by(|a, b| a.iter().rev().cmp(b.iter().rev()))?;
    Some(latest.into_iter().map(|place| events[place]).collect())
}

impl<'a> SequenceJudge<'a> {
    pub fn new(rule: &'a Rule, settings: &'a Sequence) -> Self {
        let (waiting, passed, decided, firing) = Default::default();
        Self { rule, settings, waiting, passed, decided, firing }
    }

    fn name(&self) -> String {
        format!("w{}", self.rule.id)
    }

    /// The beginnings that stayed unanswered, each with its deadline.
    fn unanswered(&mut self, absent: &Step, has_ended: bool, watermark: Millis) -> Vec<(Vec<&'a Event>, Millis)> {
        let mut matches = Vec::new();
        for (key, events) in &self.passed {
            for (first, event) in events.iter().enumerate() {
                let deadline = event.time() + self.settings.within;
                if self.decided.contains(&(*key, first)) || deadline >= watermark && !has_ended {
                    continue;
                }
                let events = &events[first..events.partition_point(|event| event.time() <= deadline)];
                let last = |choice: &Choice| choice[choice.len() - 1];
                let answer = |choice: &Choice| {
                    (last(choice) + 1..events.len()).find(|place| fits(absent, events[*place], events, choice))
                };
                let mut begun = choices(self.settings, events);
                begun.retain(|choice| choice[0] == 0);
                let first_answer = begun.iter().filter_map(answer).min().unwrap_or(events.len());
                begun.retain(|choice| answer(choice).is_none() && last(choice) < first_answer);
                let found = latest(begun.into_iter(), events);
                // After the end of one file, the next may still complete it.
                if found.is_some() || deadline < watermark {
                    self.decided.insert((*key, first));
                }
                matches.extend(found.map(|found| (found, deadline)));
            }
        }
        matches
    }

    fn matched(&mut self, events: &[&Event], time: Millis, rows: Rows<'_>, expected: &mut Expected) {
        expected.counts.sequences.entry(self.name()).or_default().matches += 1;
        let mut facts = Facts::default();
        for (name, event) in self.settings.names().iter().zip(events) {
            facts.0.insert(format!("{name}.time"), int(event.time()));
            facts.0.insert(format!("{name}.value"), double(event.value));
            facts.0.insert(format!("{name}.body.order"), double(event.order.map(f64::from)));
        }
        if facts.holds(self.rule.test) != Some(true) {
            return expected.reach("false match", true);
        }
        let episode = expected.fire(self.rule, events[0].part(self.settings.key), time, &facts, rows);
        self.firing.push((episode, time + self.settings.resolve_after));
        expected.reach("sequence", true);
        expected.reach("absent", self.settings.absent.is_some());
        expected.reach("tie", events.windows(2).any(|pair| pair[0].time() == pair[1].time()));
        for step in &self.settings.steps {
            expected.reach("times", step.times > 1);
            expected.reach("next", step.is_next);
            expected.reach("earlier step", matches!(step.test, Where::Above(_) | Where::SameOrder(_)));
        }
    }
}

impl<'a> Judge<'a> for SequenceJudge<'a> {
    fn take(&mut self, event: &'a Event, row: &str, rows: Rows<'_>, expected: &mut Expected) {
        let is_named = self.settings.steps.iter().chain(&self.settings.absent).any(|step| step.kind == event.kind);
        if !is_named || event.part(self.settings.key).is_empty() {
            return;
        }
        if event.time() < rows.watermark {
            expected.counts.sequences.entry(self.name()).or_default().too_late += 1;
            expected.list_as_late(row, &self.name(), rows.watermark);
        } else {
            self.waiting.insert((event.time(), row.into()), event);
        }
    }

    fn advance(&mut self, has_ended: bool, rows: Rows<'_>, expected: &mut Expected) {
        expected.counts.sequences.entry(self.name()).or_default();
        let mut matches = Vec::new();
        for (_, event) in self.waiting.extract_if(.., |(time, _), _| *time < rows.watermark || has_ended) {
            let events = self.passed.entry(event.part(self.settings.key)).or_default();
            events.push(event);
            // Any whole choice ends with this event, or else it would have matched before.
            if self.settings.absent.is_none()
                && let Some(found) = latest(choices(self.settings, events).into_iter(), events)
            {
                matches.push((found, event.time()));
                events.clear();
            }
        }
        if let Some(absent) = &self.settings.absent {
            matches = self.unanswered(absent, has_ended, rows.watermark);
        }
        for (events, time) in matches {
            self.matched(&events, time, rows, expected);
        }
        for (episode, end) in self.firing.extract_if(.., |(_, end)| *end <= rows.watermark) {
            expected.alerts[episode].resolved = Some(end);
        }
    }

    fn awaited(&self) -> Option<Millis> {
        self.waiting.keys().map(|(time, _)| time + 1).chain(self.firing.iter().map(|(_, end)| *end)).max()
    }
}
