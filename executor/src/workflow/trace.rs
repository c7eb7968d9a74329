//! The trace of an evaluation, and the other parts of an alert that expressions give.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};
use weir_schemas::event::Event;
use weir_schemas::expr::Value;
use weir_schemas::period::Period;
use weir_schemas::rowkey;
use weir_schemas::sequence::Taken;
use weir_schemas::time::span::Span;
use weir_schemas::window::{Window, split_series};

use super::facts::{About, Facts, MAX_TRACED_HISTORY, Outputs};
use super::file::Label;
use super::flow::abridged;
use super::read::Read;
use super::{Alerting, Decision, Subject};

const LARGEST_TRACED_EVENT: usize = 64 << 10;
const MAX_TRACED_ROWS: usize = 100;
const LONGEST_LABEL: usize = 1024;

/// What an alert takes from the evaluation that fires it.
#[derive(Default)]
pub(crate) struct Texts {
    pub message: String,
    pub labels: BTreeMap<String, String>,
    pub level: Level,
}

/// The last entry of `escalate` that is true, and the errors of those after it.
#[derive(Default)]
pub(crate) struct Level {
    /// Its place, and the values that it read.
    pub reached: Option<(usize, Json)>,
    pub errors: Vec<String>,
    /// For a rise: the message, as these facts fill it in.
    pub message: String,
}

impl Facts<'_> {
    /// The flow's answer, with its trace.
    pub fn decide(&self) -> Decision {
        self.traced(|_| ()).0
    }

    /// As [`Self::decide`], for an alert.
    pub fn explain(&self, alerting: &Alerting) -> (Decision, Texts) {
        let (mut decision, texts) = self.traced(|outputs| Texts {
            message: self.with_env(outputs, |env| alerting.message.render(env)),
            labels: self.labels(alerting, outputs),
            level: self.level_with(alerting, None, outputs),
        });
        // A join's episode is later rebuilt from its row, which has no column for labels.
        if !alerting.labels.is_empty() {
            decision.trace["labels"] = json!(texts.labels);
        }
        (decision, texts)
    }

    /// The level of `escalate` that these facts reach, if it is above `current`.
    pub fn level(&self, alerting: &Alerting, current: Option<usize>) -> Level {
        let (_, run) = self.with_env(&[], |env| self.workflow.flow.run(env, false));
        let mut level = self.level_with(alerting, current, &run.outputs);
        if level.reached.is_some() {
            level.message = self.with_env(&run.outputs, |env| alerting.message.render(env));
        }
        level
    }

    fn level_with(&self, alerting: &Alerting, current: Option<usize>, outputs: &Outputs) -> Level {
        let mut level = Level::default();
        self.with_env(outputs, |env| {
            for (place, when) in alerting.escalations.iter().enumerate().skip(current.map_or(0, |it| it + 1)).rev() {
                match when.holds(env) {
                    Ok(true) => {
                        let inputs = when.inputs(env).into_iter().map(|(name, value)| (name, abridged(&value)));
                        level.reached = Some((place, inputs.collect()));
                        break;
                    }
                    Ok(false) => {}
                    Err(cause) => level.errors.push(format!("escalate[{place}]: {cause}")),
                }
            }
        });
        level
    }

    /// A label whose expression has no value is left out: it never costs an alert.
    fn labels(&self, alerting: &Alerting, outputs: &Outputs) -> BTreeMap<String, String> {
        let mut labels = BTreeMap::new();
        for (name, label) in &alerting.settings.labels {
            if let Label::Text(text) = label {
                labels.insert(name.clone(), text.clone());
            }
        }
        for (name, expr) in &alerting.labels {
            let value = self.with_env(outputs, |env| expr.evaluate(env).map(Value::into_owned));
            if let Some(value) = value.ok().filter(|value| !matches!(value, Value::Null)) {
                let text = value.into_text();
                labels.insert(name.clone(), text[..text.floor_char_boundary(LONGEST_LABEL)].into());
            }
        }
        labels
    }

    /// Runs the flow, and then `more`. The trace has the table rows that either has read.
    fn traced<T>(&self, more: impl FnOnce(&Outputs) -> T) -> (Decision, T) {
        let flow = &self.workflow.flow;
        self.rows_read.replace(Some(Vec::new()));
        let (result, run) = self.with_env(&[], |env| flow.run(env, true));
        let mut trace = self.inputs();
        // Look-ups find an aggregation's alerts by this.
        if let Subject::Windows { aggregation, .. } = &self.workflow.subject {
            trace["aggregation"] = json!(aggregation);
        }
        if let Some(span) = self.workflow.silent_for {
            trace["silentFor"] = json!(span);
        }
        if let Some(args) = &self.args {
            trace["args"] = args.to_json();
        }
        if !self.workflow.reads.is_empty() {
            let reads = self.workflow.reads.iter().zip(self.periods());
            trace["reads"] =
                reads.map(|(read, period)| (read.name.as_str(), period_json(read, period.as_ref()))).collect();
        }
        trace["rules"] = self.with_env(&[], |env| flow.trace_rules(env));
        trace["flow"] = flow.trace_tree(&run);
        let more = more(&run.outputs);
        self.add_table_rows(&mut trace);
        let outputs = run.outputs.iter().map(|(output, value)| (flow.outputs[*output].clone(), value.to_json()));
        (Decision { result, outputs: outputs.collect(), trace }, more)
    }

    /// What was judged. It does without `json!`, which would copy its parts, on the path of every decision.
    fn inputs(&self) -> Json {
        match self.about {
            About::Window(window, windows) => {
                let earlier = self.earlier(window, windows);
                let history: Json =
                    earlier.iter().take(MAX_TRACED_HISTORY).map(|each| self.window_json(each)).collect();
                let mut trace = Json::from_iter([("window", self.window_json(window)), ("history", history)]);
                if earlier.len() > MAX_TRACED_HISTORY {
                    trace["moreHistory"] = true.into();
                }
                trace
            }
            About::Row(row) => {
                let side = |event| self.event_json(event);
                json!({"key": row.key, "left": side(&row.left), "right": row.right.as_ref().map(side)})
            }
            About::Event(event, key, _) => {
                Json::from_iter([("key", Json::from(rowkey::decode(key))), ("event", self.event_json(event))])
            }
            About::Match(taken) => {
                let steps: Json = (0..taken.pattern.steps.len()).map(|place| self.step_json(taken, place)).collect();
                json!({"key": rowkey::decode(taken.key), "within": Span(taken.pattern.within), "steps": steps})
            }
        }
    }

    fn step_json(&self, taken: Taken<'_>, place: usize) -> Json {
        let step = &taken.pattern.steps[place];
        let mut events = Vec::new();
        for event in taken.of_step(place) {
            // Only for the table rows that it reads.
            let _ = taken.test(place, event, &|table, key| self.row(table, key));
            let mut json = self.event_json(event);
            json["time"] = event.time().into();
            events.push(json);
        }
        let mut json = json!({"name": step.name, "type": step.event_type, "events": events});
        if let Some(test) = &step.test {
            json["where"] = test.to_string().into();
        }
        if step.is_absent {
            json["absentUntil"] = (taken.events[0].time() + taken.pattern.within).into();
        }
        json
    }

    /// A key that was looked for and not found has null.
    fn add_table_rows(&self, trace: &mut Json) {
        let mut read = self.rows_read.take().unwrap_or_default();
        read.sort_unstable();
        read.dedup();
        for (table, key, row) in read.iter().take(MAX_TRACED_ROWS) {
            let row = row.and_then(|row| serde_json::from_str(row).ok());
            trace["tables"][&self.workflow.table_names[*table]][key] = row.unwrap_or(Json::Null);
        }
        if read.len() > MAX_TRACED_ROWS {
            trace["moreTableRows"] = true.into();
        }
    }

    fn window_json(&self, window: &Window) -> Json {
        let mut json: Json = self.fields(window).map(|(name, value)| (name, value.to_json())).collect();
        json["matchesVersion"] = window.matches_version.map(|version| version.to_string()).into();
        json["closed"] = window.closed.into();
        json["revision"] = window.revision.into();
        json
    }

    fn event_json(&self, event: &Event) -> Json {
        let is_copied = self.traces_events && event.cells.len() <= LARGEST_TRACED_EVENT;
        let whole = is_copied.then(|| serde_json::from_str::<Json>(&event.to_json()).ok());
        Json::from_iter([("row", Json::from(event.key.as_str())), ("event", whole.flatten().into())])
    }
}

/// Null if the read's `key` had an error.
fn period_json(read: &Read, period: Option<&Period>) -> Json {
    let Some(Period { request, totals, as_of }) = period else { return Json::Null };
    let mut json = Map::with_capacity(read.fields.len() + 6);
    json.insert("aggregation".into(), read.aggregation_name.as_str().into());
    json.insert("eventType".into(), read.event_type.as_str().into());
    json.insert("key".into(), rowkey::decode(split_series(&request.series).0).into());
    json.insert("windowStart".into(), read.assigner.start(request.windows.start).into());
    json.insert("windowEnd".into(), read.assigner.end(request.windows.end - 1).into());
    json.extend(as_of.map(|time| ("asOf".into(), time.into())));
    for (place, (name, _)) in read.fields.iter().enumerate() {
        json.insert(name.clone(), Value::from(&totals.field(place)).to_json());
    }
    json.into()
}
