//! What a workflow's expressions read: a window, an event, a join's row or a sequence's match. Nothing is fetched unasked.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;

use serde_json::Value as Json;
use smallvec::SmallVec;
use weir_schemas::config::Aggregation;
use weir_schemas::event::Event;
use weir_schemas::expr::{Env, Expr, Input, Scope, Type, Value};
use weir_schemas::period::{Period, PeriodRequest};
use weir_schemas::reference::{Clock, Moment, Owner, TableSource};
use weir_schemas::rowkey;
use weir_schemas::sequence::Taken;
use weir_schemas::table::ColumnType;
use weir_schemas::window::{Joined, Window, Windows, split_series};

use super::Workflow;
use super::flow::Verdict;

/// The numbers of the window scope's variables. The fields follow, then the reads, and in `alert` the outputs.
pub(super) const HISTORY: usize = 0;
const ARGS: usize = 1;
const FIRST_FIELD: usize = 2;
pub(super) const COUNT: usize = FIRST_FIELD + 5;
/// In the scope of an event, `args` follows `key` and `keys`.
const EVENT_ARGS: usize = 2;

pub(super) const MAX_TRACED_HISTORY: usize = 100;

type Field = for<'a> fn(&'a Window, &Workflow) -> Value<'a>;

const FIELDS: [(&str, Field); 14] = [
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
    let fields: Arc<[(String, Type)]> = built_in.chain(measure_fields(aggregation)).collect();
    let mut scope = Scope::default();
    scope.variable("history", Type::list(Type::Record(fields.clone())));
    scope.variable("args", Type::Map);
    fields.iter().for_each(|(name, kind)| scope.variable(name, kind.clone()));
    (scope, fields.iter().map(|(name, _)| name.clone()).collect())
}

pub(super) fn measure_fields(aggregation: &Aggregation) -> impl Iterator<Item = (String, Type)> {
    aggregation.measures.iter().map(|(name, measure)| {
        (name.clone(), if measure.column() == ColumnType::Text { Type::Text } else { Type::Number })
    })
}

/// The part of a window's scope that is known without its events, numbered as there.
pub(super) fn window_key_scope() -> Scope {
    let mut scope = Scope::default();
    scope.skip_variables(FIRST_FIELD);
    scope.variable("key", Type::Text);
    scope.variable("keys", Type::list(Type::Text));
    scope.variable("eventType", Type::Text);
    scope.variable("windowStart", Type::Number);
    scope.variable("windowEnd", Type::Number);
    scope
}

pub(super) fn join_scope() -> Scope {
    let mut scope = Scope::pair();
    scope.variable("keys", Type::list(Type::Text));
    scope
}

pub(super) fn event_scope() -> Scope {
    let mut scope = Scope::event();
    scope.variable("key", Type::Text);
    scope.variable("keys", Type::list(Type::Text));
    scope
}

/// One request for each of a workflow's reads; `None` where its `key` has an error.
pub type Requests = SmallVec<[Option<PeriodRequest>; 4]>;

/// A table's place, a key, and its row if it has one.
pub(super) type RowRead<'a> = (usize, String, Option<&'a str>);

/// The values that a flow gave its outputs.
pub(super) type Outputs = [(usize, Value<'static>)];

pub(crate) struct Facts<'a> {
    pub(super) workflow: &'a Workflow,
    pub(super) about: About<'a>,
    pub(super) args: Option<Value<'static>>,
    tables: &'a dyn TableSource,
    clock: Clock,
    history: OnceCell<Value<'static>>,
    /// Those of a window's reads.
    periods: OnceCell<Vec<Option<Period>>>,
    /// Set while a trace is made.
    pub(super) rows_read: RefCell<Option<Vec<RowRead<'a>>>>,
    pub(super) traces_events: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum About<'a> {
    Window(&'a Window, &'a dyn Windows),
    Row(&'a Joined),
    /// With its encoded key, and the answer to each read.
    Event(&'a Event, &'a str, &'a [Option<Period>]),
    Match(Taken<'a>),
}

impl<'a> Facts<'a> {
    pub fn new(workflow: &'a Workflow, about: About<'a>, tables: &'a dyn TableSource, clock: Clock) -> Self {
        let (history, periods, rows_read) = Default::default();
        Self { workflow, about, args: None, tables, clock, history, periods, rows_read, traces_events: true }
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
        self.with_env(&[], |env| self.workflow.flow.run(env, false).0)
    }

    pub fn holds(&self, condition: &Expr) -> Verdict {
        self.with_env(&[], |env| condition.holds(env))
    }

    /// What the workflow's reads ask for.
    pub fn requests(&self) -> Requests {
        self.with_env(&[], |env| {
            let requests = self.workflow.reads.iter().map(|read| match self.about {
                About::Window(window, _) => {
                    read.request(read.windows_until(window.end), split_series(&window.series).0, env)
                }
                About::Event(event, key, _) => read.request(read.windows_at(event.time()), key, env),
                About::Row(_) | About::Match(_) => None,
            });
            requests.collect()
        })
    }

    pub(super) fn periods(&self) -> &[Option<Period>] {
        match self.about {
            About::Window(_, windows) => self
                .periods
                .get_or_init(|| self.requests().into_iter().map(|request| windows.period(request?)).collect()),
            About::Event(_, _, periods) => periods,
            About::Row(_) | About::Match(_) => &[],
        }
    }

    pub(super) fn with_env<T>(&self, outputs: &Outputs, evaluate: impl FnOnce(Env<'_, '_>) -> T) -> T {
        let events = match self.about {
            About::Window(..) | About::Match(_) => [None, None],
            About::Row(row) => [Some(&row.left), row.right.as_ref()],
            About::Event(event, ..) => [Some(event), None],
        };
        let variables = |number: usize| match number.checked_sub(self.workflow.first_output) {
            Some(output) => outputs.iter().rfind(|each| each.0 == output).map_or(Value::Null, |each| each.1.clone()),
            None => self.variable(number),
        };
        let steps =
            |step| if let About::Match(taken) = self.about { taken.of_step(step).first().copied() } else { None };
        let input = Input { events, variables: &variables };
        evaluate(Env { input, steps: &steps, tables: &|table, key| self.row(table, key) })
    }

    pub(super) fn row(&self, table: usize, key: &str) -> Option<&'a str> {
        let owner = match self.about {
            About::Window(window, _) => Owner::Series(&window.series),
            About::Row(row) => Owner::Key(&row.key),
            About::Event(_, key, _) | About::Match(Taken { key, .. }) => Owner::Key(key),
        };
        let row = self.tables.row(table, key, Moment { clock: self.clock, owner });
        if let Some(read) = &mut *self.rows_read.borrow_mut() {
            read.push((table, key.into(), row));
        }
        row
    }

    fn variable(&self, number: usize) -> Value<'a> {
        if let Some(place) = self.workflow.reads.iter().rposition(|read| read.first_variable <= number) {
            let Some(Some(period)) = self.periods().get(place) else { return Value::Null };
            return Value::from(&period.totals.field(number - self.workflow.reads[place].first_variable)).into_owned();
        }
        match (self.about, number) {
            (About::Row(row), 0) => row.key.as_str().into(),
            (About::Row(row), _) => Value::list([row.key.as_str().into()]),
            (About::Match(taken), _) => taken.variable(number),
            (About::Event(..), EVENT_ARGS) | (About::Window(..), ARGS) => {
                self.args.clone().unwrap_or_else(|| Value::map([]))
            }
            (About::Event(_, key, _), 0) => Value::Text(rowkey::decode(key)),
            (About::Event(_, key, _), _) => Value::list(key.split(':').map(|part| Value::Text(rowkey::decode(part)))),
            (About::Window(window, windows), HISTORY) => {
                let map = |earlier: Window| {
                    Value::map(self.fields(&earlier).map(|(name, value)| (name.to_owned().into(), value.into_owned())))
                };
                self.history.get_or_init(|| Value::list(self.earlier(window, windows).into_iter().map(map))).clone()
            }
            (About::Window(window, _), _) => self.field(window, number - FIRST_FIELD),
        }
    }

    fn field<'w>(&self, window: &'w Window, place: usize) -> Value<'w> {
        match FIELDS.get(place) {
            Some((_, read)) => read(window, self.workflow),
            None => window.measures.get(place - FIELDS.len()).map_or(Value::Null, Value::from),
        }
    }

    pub(super) fn fields<'w>(&self, window: &'w Window) -> impl Iterator<Item = (&str, Value<'w>)> {
        self.workflow.fields.iter().enumerate().map(|(place, name)| (name.as_str(), self.field(window, place)))
    }

    /// The key's closed windows with events among the last few, newest first.
    pub(super) fn earlier(&self, window: &Window, windows: &dyn Windows) -> Vec<Window> {
        let first = window.index - self.workflow.history as i64;
        windows.newest_closed(&window.series, first..window.index, self.workflow.history_limit)
    }
}
