//! What a workflow's expressions read: one window with its history, or one row of a join. Nothing is fetched unasked.

use std::cell::OnceCell;
use std::sync::Arc;

use serde_json::{Value as Json, json};
use weir_schemas::config::Aggregation;
use weir_schemas::event::Event;
use weir_schemas::expr::{Expr, Input, Scope, Type, Value};
use weir_schemas::table::ColumnType;
use weir_schemas::window::{Joined, Window, Windows};

use super::flow::Verdict;
use super::{Decision, Workflow};

/// The numbers of the window scope's variables. The fields follow, and in a message the outputs follow those.
pub(super) const HISTORY: usize = 0;
const ARGS: usize = 1;
const FIRST_FIELD: usize = 2;
/// `key` and `keys`.
const JOIN_VARIABLES: usize = 2;

pub(super) const MAX_TRACED_HISTORY: usize = 100;
const LARGEST_TRACED_EVENT: usize = 64 << 10;

type Read = for<'a> fn(&'a Window, &Workflow) -> Value<'a>;

const FIELDS: [(&str, Read); 14] = [
    ("key", |window, _| Value::Text(window.key())),
    ("keys", |window, _| Value::list(window.keys().map(Value::Text))),
    ("eventType", |window, _| Value::Text(window.event_type())),
    ("windowStart", |window, _| window.start.into()),
    ("windowEnd", |window, _| window.end.into()),
    ("count", |window, _| window.count.into()),
    ("valueCount", |window, _| window.value_count.into()),
    ("sum", |window, _| window.sum.into()),
    ("avg", |window, _| window.avg.into()),
    ("max", |window, _| window.max.into()),
    ("min", |window, _| window.min.into()),
    ("variance", |window, _| window.variance.into()),
    ("stddev", |window, _| window.variance.map(f64::sqrt).into()),
    ("matches", |window, workflow| {
        // A window with no events has no row, and so no version; nothing matched in it.
        let counts_its_own = workflow.has_match() && (workflow.shadow || window.count == 0);
        let matches = if counts_its_own { Some(window.matches_of(workflow.id)) } else { window.matches() };
        matches.map_or(Value::Null, Value::from)
    }),
];

/// The scope of rules on this aggregation, and the names of a window's fields.
pub(super) fn window_scope(aggregation: &Aggregation) -> (Scope, Arc<[String]>) {
    let built_in = FIELDS.iter().map(|(name, _)| match *name {
        "key" | "eventType" => (name.to_string(), Type::Text),
        "keys" => (name.to_string(), Type::list(Type::Text)),
        _ => (name.to_string(), Type::Number),
    });
    let measures = (aggregation.measures.iter()).map(|(name, measure)| {
        (name.clone(), if measure.column() == ColumnType::Text { Type::Text } else { Type::Number })
    });
    let fields: Arc<[(String, Type)]> = built_in.chain(measures).collect();
    let mut scope = Scope::default();
    scope.variable("history", Type::list(Type::Record(fields.clone())));
    scope.variable("args", Type::Map);
    fields.iter().for_each(|(name, kind)| scope.variable(name, kind.clone()));
    (scope, fields.iter().map(|(name, _)| name.clone()).collect())
}

pub(super) fn join_scope() -> Scope {
    let mut scope = Scope::pair();
    scope.variable("keys", Type::list(Type::Text));
    scope
}

pub(crate) struct Facts<'a> {
    workflow: &'a Workflow,
    about: About<'a>,
    args: Option<Value<'static>>,
    history: OnceCell<Value<'static>>,
    traces_events: bool,
}

#[derive(Clone, Copy)]
enum About<'a> {
    Window(&'a Window, &'a dyn Windows),
    Row(&'a Joined),
}

impl<'a> Facts<'a> {
    pub fn window(workflow: &'a Workflow, window: &'a Window, windows: &'a dyn Windows) -> Self {
        Self {
            workflow,
            about: About::Window(window, windows),
            args: None,
            history: OnceCell::new(),
            traces_events: true,
        }
    }

    pub fn row(workflow: &'a Workflow, row: &'a Joined) -> Self {
        Self { workflow, about: About::Row(row), args: None, history: OnceCell::new(), traces_events: true }
    }

    pub(super) fn with_args(self, args: &Json) -> Self {
        Self { args: (!args.is_null()).then(|| args.into()), ..self }
    }

    /// Whether the trace of a join's row copies its events.
    pub fn tracing_events(self, traces_events: bool) -> Self {
        Self { traces_events, ..self }
    }

    /// The flow's answer, with no trace.
    pub fn verdict(&self) -> Verdict {
        self.with_input(&[], |input| self.workflow.flow.run(input, false).0)
    }

    pub fn holds(&self, condition: &Expr) -> Verdict {
        self.with_input(&[], |input| condition.holds(input))
    }

    /// The flow's answer with its trace, and the alert's message.
    pub fn explain(&self) -> (Decision, String) {
        let flow = &self.workflow.flow;
        let (result, run) = self.with_input(&[], |input| flow.run(input, true));
        let mut trace = match self.about {
            About::Window(window, windows) => {
                let earlier = self.earlier(window, windows);
                let history: Json =
                    earlier.iter().take(MAX_TRACED_HISTORY).map(|each| self.window_json(each)).collect();
                // Not `json!`, which would copy both, on the path of every decision.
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
        };
        // Look-ups find an aggregation's alerts by this.
        if let super::Subject::Windows { aggregation, .. } = &self.workflow.subject {
            trace["aggregation"] = json!(aggregation);
        }
        if let Some(span) = self.workflow.silent_for {
            trace["silentFor"] = json!(span);
        }
        if let Some(args) = &self.args {
            trace["args"] = args.to_json();
        }
        trace["rules"] = self.with_input(&[], |input| flow.trace_rules(input));
        trace["flow"] = flow.trace_tree(&run);
        let outputs = run.outputs.iter().map(|(output, value)| (flow.outputs[*output].clone(), value.to_json()));
        let alerting = self.workflow.alerting.as_ref();
        let message = alerting.map(|alerting| self.with_input(&run.outputs, |input| alerting.message.render(input)));
        (Decision { result, outputs: outputs.collect(), trace }, message.unwrap_or_default())
    }

    fn with_input<T>(&self, outputs: &[(usize, Value<'static>)], evaluate: impl FnOnce(Input<'_, '_>) -> T) -> T {
        let (events, variables) = match self.about {
            About::Window(..) => ([None, None], FIRST_FIELD + self.workflow.fields.len()),
            About::Row(row) => ([Some(&row.left), row.right.as_ref()], JOIN_VARIABLES),
        };
        let variable = |number: usize| match number.checked_sub(variables) {
            Some(output) => outputs.iter().rfind(|each| each.0 == output).map_or(Value::Null, |each| each.1.clone()),
            None => self.variable(number),
        };
        evaluate(Input { events, variables: &variable })
    }

    fn variable(&self, number: usize) -> Value<'a> {
        match (self.about, number) {
            (About::Row(row), 0) => row.key.as_str().into(),
            (About::Row(row), _) => Value::list([row.key.as_str().into()]),
            (About::Window(window, windows), HISTORY) => {
                let map = |earlier: Window| {
                    Value::map(self.fields(&earlier).map(|(name, value)| (name.to_owned().into(), value.into_owned())))
                };
                self.history.get_or_init(|| Value::list(self.earlier(window, windows).into_iter().map(map))).clone()
            }
            (About::Window(..), ARGS) => self.args.clone().unwrap_or_else(|| Value::map([])),
            (About::Window(window, _), _) => self.field(window, number - FIRST_FIELD),
        }
    }

    fn field<'w>(&self, window: &'w Window, place: usize) -> Value<'w> {
        match FIELDS.get(place) {
            Some((_, read)) => read(window, self.workflow),
            None => window.measures.get(place - FIELDS.len()).map_or(Value::Null, Value::from),
        }
    }

    fn fields<'w>(&self, window: &'w Window) -> impl Iterator<Item = (&str, Value<'w>)> {
        self.workflow.fields.iter().enumerate().map(|(place, name)| (name.as_str(), self.field(window, place)))
    }

    /// The key's closed windows with events among the last few, newest first.
    fn earlier(&self, window: &Window, windows: &dyn Windows) -> Vec<Window> {
        let first = window.index - self.workflow.history as i64;
        windows.newest_closed(&window.series, first..window.index, self.workflow.history_limit)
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
        json!({"row": event.key, "event": whole.flatten()})
    }
}
