//! A compiled `sequence`: the steps that a key's events have to take, and what expressions see of a match.

use crate::Millis;
use crate::event::Event;
use crate::expr::{Env, Expr, Input, Scope, TableRow, Type, Value};
use crate::key::KeyExpr;
use crate::rowkey;

/// `key` and `keys`. One variable for each step follows.
const FIRST_STEP: usize = 2;

/// The steps of a sequence, and the time that they may take.
#[derive(Debug)]
pub struct Pattern {
    /// What its events share.
    pub key: KeyExpr,
    /// From the first event to the last, inclusive.
    pub within: Millis,
    /// Never empty. Only the last may be absent.
    pub steps: Vec<Step>,
    /// Differs if partial matches of one are of no use to the other.
    pub digest: String,
}

/// One step of a sequence.
#[derive(Debug)]
pub struct Step {
    /// What expressions call it.
    pub name: String,
    /// The type of its events.
    pub event_type: String,
    /// Its `where`.
    pub test: Option<Expr>,
    /// How many events it takes, if they are a list.
    pub times: Option<usize>,
    /// Whether each of its events must be the key's very next one of that type.
    pub is_next: bool,
    /// Whether no such event may come.
    pub is_absent: bool,
}

impl Step {
    /// How many events of a match are this step's.
    pub fn events(&self) -> usize {
        if self.is_absent { 0 } else { self.times.unwrap_or(1) }
    }
}

/// Adds `key`, `keys` and these steps to a scope that has no variables yet.
pub fn declare(scope: &mut Scope, steps: &[Step]) {
    scope.variable("key", Type::Text);
    scope.variable("keys", Type::list(Type::Text));
    for (place, step) in steps.iter().enumerate().filter(|(_, step)| !step.is_absent) {
        scope.variable(&step.name, Type::list(Type::Map));
        if step.times.is_none() {
            scope.step(&step.name, place);
        }
    }
}

/// Whether an expression names a step.
pub fn names_step(expr: &Expr, step: usize) -> bool {
    expr.reads_step(step) || expr.reads(FIRST_STEP + step)
}

/// The events that have taken the first steps, or all of them.
#[derive(Clone, Copy)]
pub struct Taken<'a> {
    /// The sequence.
    pub pattern: &'a Pattern,
    /// The encoded key.
    pub key: &'a str,
    /// In the order of the steps.
    pub events: &'a [&'a Event],
}

impl<'a> Taken<'a> {
    /// The events of one step, as far as it has any.
    pub fn of_step(self, step: usize) -> &'a [&'a Event] {
        let start: usize = self.pattern.steps[..step].iter().map(Step::events).sum();
        self.events.get(start..start + self.pattern.steps[step].events()).unwrap_or_default()
    }

    /// A variable that [`declare`] has added.
    pub fn variable(self, number: usize) -> Value<'a> {
        match number {
            0 => Value::Text(rowkey::decode(self.key)),
            1 => Value::list(self.key.split(':').map(|part| Value::Text(rowkey::decode(part)))),
            _ => Value::list(self.of_step(number - FIRST_STEP).iter().map(|event| Value::of_event(event))),
        }
    }

    /// Whether an event of the step's type passes its `where`.
    pub fn test(self, step: usize, event: &'a Event, tables: TableRow<'a, '_>) -> Result<bool, String> {
        let Step { name, test: Some(test), .. } = &self.pattern.steps[step] else { return Ok(true) };
        let input = Input { events: [Some(event), None], variables: &|number| self.variable(number) };
        let env = Env { input, steps: &|step| self.of_step(step).first().copied(), tables };
        test.holds(env).map_err(|cause| format!("step {name}: {cause}"))
    }
}
