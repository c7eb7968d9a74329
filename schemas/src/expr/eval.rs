//! Runs a compiled expression. Every step and every byte handled is paid from one budget, so time and memory are bounded.

use std::borrow::Cow;
use std::cmp::Ordering;

use smallvec::SmallVec;

use super::Value;
use super::budget::Budget;
use super::functions::text;
use super::mismatch::Mismatch;
use super::node::{Element, FIRST_STEP, Fold, Lookup, Macro, Node, Part, Table};
use super::operators::Operator;
use super::pattern::Matcher;
use crate::event::Event;
use crate::json;
use crate::path::Field;

/// Skipping over JSON is far cheaper than handling it.
const BYTES_SKIPPED_PER_STEP: usize = 128;

/// What an expression reads, as its [`Scope`](super::Scope) declared it.
#[derive(Clone, Copy)]
pub struct Input<'a, 'v> {
    /// The event, or a join's left and right events.
    pub events: [Option<&'a Event>; 2],
    /// Gives a variable by its number; null if it has no value.
    pub variables: &'v dyn Fn(usize) -> Value<'a>,
}

/// Gives a row of a table, by the table's place in the scope and the row's key.
pub type TableRow<'a, 'v> = &'v dyn Fn(usize, &str) -> Option<&'a str>;

/// An [`Input`], with the steps and tables that some scopes have too.
#[derive(Clone, Copy)]
pub struct Env<'a, 'v> {
    /// The events and variables.
    pub input: Input<'a, 'v>,
    /// Gives the event of a sequence's step, by the step's place.
    pub steps: &'v dyn Fn(usize) -> Option<&'a Event>,
    /// Gives the rows of tables.
    pub tables: TableRow<'a, 'v>,
}

impl<'a, 'v> From<Input<'a, 'v>> for Env<'a, 'v>
where
    'a: 'v,
{
    fn from(input: Input<'a, 'v>) -> Self {
        Self { input, steps: &|_| None, tables: &|_, _| None }
    }
}

impl<'a: 'v, 'v> Env<'a, 'v> {
    /// One event, and no variables.
    pub fn of_event(event: &'a Event) -> Self {
        Input { events: [Some(event), None], variables: &|_| Value::Null }.into()
    }

    fn event(&self, side: usize) -> Option<&'a Event> {
        self.input.events.get(side).copied().unwrap_or_else(|| (self.steps)(side - FIRST_STEP))
    }
}

type Outcome<'a> = Result<Value<'a>, String>;

#[inline]
pub(super) fn run<'a, 'i: 'a>(node: &'a Node, env: Env<'i, '_>, mismatch: &Mismatch) -> Outcome<'a> {
    Machine { env, mismatch, items: Vec::new(), budget: Budget::new(), matcher: Matcher::default() }.value(node)
}

struct Machine<'i, 'v> {
    env: Env<'i, 'v>,
    mismatch: &'v Mismatch,
    /// The variables of the enclosing macros and bindings. A binding's error counts only where it is read.
    items: Vec<Outcome<'static>>,
    budget: Budget,
    matcher: Matcher,
}

impl<'a, 'i: 'a> Machine<'i, '_> {
    #[inline]
    fn pay(&mut self, steps: usize) -> Result<(), String> {
        self.budget.pay(steps)
    }

    fn value(&mut self, node: &'a Node) -> Outcome<'a> {
        self.pay(1)?;
        match node {
            Node::Constant(value) => Ok(value.borrowed()),
            Node::Variable(number) => Ok((self.env.input.variables)(*number)),
            Node::Event(side, part) => self.part(*side, part)?.ok_or_else(|| missing(part)),
            Node::Required(node, name) => match self.value(node)? {
                Value::Null => Err(format!("`{name}` has no value")),
                value => Ok(value),
            },
            Node::Binary(operator, operands) => {
                let (left, right) = (self.value(&operands[0])?, self.value(&operands[1])?);
                // Looking a key up does not read the whole map.
                let searched = *operator == Operator::In && matches!(right, Value::Map(_));
                self.pay(left.weight().saturating_add(if searched { 1 } else { right.weight() }))?;
                if matches!(operator, Operator::Equal | Operator::Unequal) {
                    self.mismatch.check(&left, &right);
                }
                operator.apply(&left, &right)
            }
            Node::Not(node) => Ok(Value::Bool(!self.truth(node)?)),
            Node::Logic { decisive, operands } => match self.truth(&operands[0]) {
                Ok(first) if first == *decisive => Ok(Value::Bool(first)),
                first => match self.truth(&operands[1]) {
                    Ok(second) if second == *decisive => Ok(Value::Bool(second)),
                    second => first.and(second).map(Value::Bool),
                },
            },
            Node::Choose(parts) => {
                let branch = if self.truth(&parts[0])? { 1 } else { 2 };
                self.value(&parts[branch])
            }
            Node::Item(depth) => {
                let item = self.items[*depth].clone()?;
                self.copied(item)
            }
            Node::Get(operands) => self.get(operands),
            Node::Has(node) => Ok(Value::Bool(!matches!(self.find(node)?, None | Some(Value::Null)))),
            Node::Optional(node) => Ok(self.find(node)?.unwrap_or(Value::Null)),
            Node::OrElse(operands) => match self.value(&operands[0])? {
                Value::Null => self.value(&operands[1]),
                value => Ok(value),
            },
            Node::Bind(operands) => self.bind(operands),
            Node::List(elements) => self.list(elements),
            Node::Map(entries) => self.map(entries),
            Node::Call(function, nodes) => {
                let args = nodes.iter().map(|node| self.value(node)).collect::<Result<SmallVec<[_; 2]>, _>>()?;
                self.pay(function.cost(&args))?;
                (function.call)(&args).map_err(|cause| format!("{}(): {cause}", function.name))
            }
            Node::Matches(node, pattern) => {
                let value = self.value(node)?;
                self.matcher.constant(pattern, text(&value)?, &mut self.budget).map(Value::Bool)
            }
            Node::MatchesComputed(operands) => self.matches_computed(operands),
            Node::InNetworks(node, networks) => networks.hold(&self.value(node)?).map(Value::Bool),
            Node::InTexts(node, texts) => {
                let value = self.value(node)?;
                self.pay(value.weight())?;
                if let Value::Int(number) = value
                    && let Some(text) = texts.get(itoa::Buffer::new().format(number))
                {
                    self.mismatch.check_text(text);
                }
                Ok(Value::Bool(matches!(value, Value::Text(text) if texts.contains(&*text))))
            }
            Node::InNumbers(node, numbers) => {
                let value = self.value(node)?;
                if let Value::Text(text) = &value {
                    self.mismatch.check_text(text);
                }
                let place = numbers.partition_point(|number| number.order(&value).is_some_and(Ordering::is_lt));
                Ok(Value::Bool(numbers.get(place).is_some_and(|number| number.equals(&value))))
            }
            Node::Macro(each) => self.fold(each),
            Node::Table(table) => Err(format!("the table {} is no value", table.name)),
            Node::InTable(table, key) => Ok(Value::Bool(self.row(table, key)?.is_ok())),
            Node::Row(lookup) => self.look_up(lookup)?,
        }
    }

    fn truth(&mut self, node: &'a Node) -> Result<bool, String> {
        self.value(node)?.truth()
    }

    /// The row of a key, or else the key.
    fn row(&mut self, table: &Table, key: &'a Node) -> Result<Result<&'i str, Cow<'a, str>>, String> {
        let (node, key) = (key, self.value(key)?);
        self.pay(key.weight())?;
        // A double has lost the digits of a SIM's number, and the zero of `1.50`.
        if let (Value::Double(_), Node::Event(side, Part::Path(path) | Part::Optional(path))) = (&key, node)
            && let Some(Field::Number(digits)) = self.env.event(*side).and_then(|event| path.get(event))
            && let Some(row) = (self.env.tables)(table.place, digits)
        {
            return Ok(Ok(row));
        }
        if matches!(key, Value::Null | Value::List(_) | Value::Map(_)) {
            return Err(format!("{} is no key of the table {}", key.kind(), table.name));
        }
        let key = key.into_text();
        Ok((self.env.tables)(table.place, &key).ok_or(key))
    }

    /// The inner error says what is missing.
    fn look_up(&mut self, Lookup { table, key, column }: &'a Lookup) -> Result<Outcome<'a>, String> {
        let row = match self.row(table, key)? {
            Ok(row) => row,
            Err(key) => return Ok(Err(format!("`tables.{}[\"{key:.60}\"]` is missing", table.name))),
        };
        self.pay(row.len() / BYTES_SKIPPED_PER_STEP)?;
        let field = match column {
            None => Field::Json(row.into()),
            Some(column) => match json::member(row, column) {
                Some(found) => Field::of(found),
                None => return Ok(Err(format!("in the table {}, `{column}` is missing", table.name))),
            },
        };
        if let Field::Json(json) = &field {
            self.pay(json.len() / 4)?;
        }
        Value::from_field(field).map(Ok)
    }

    /// Pays for a clone.
    fn copied(&mut self, value: Value<'a>) -> Outcome<'a> {
        self.pay(copy_cost(&value))?;
        Ok(value)
    }

    /// A value that goes into a list or map. Paying for all of it keeps shared parts from growing without cost.
    fn kept(&mut self, node: &'a Node) -> Outcome<'static> {
        let value = self.value(node)?;
        self.pay(value.weight())?;
        Ok(value.into_owned())
    }

    fn bind(&mut self, [bound, body]: &'a [Node; 2]) -> Outcome<'a> {
        let bound = self.value(bound).and_then(|value| self.copied(value));
        self.items.push(bound.map(Value::into_owned));
        let outcome = self.value(body);
        self.items.pop();
        outcome
    }

    fn matches_computed(&mut self, [subject, pattern]: &'a [Node; 2]) -> Outcome<'a> {
        let subject = self.value(subject)?;
        let pattern = self.value(pattern)?;
        self.matcher.computed(text(&pattern)?, text(&subject)?, &mut self.budget).map(Value::Bool)
    }

    /// `None` for an optional element that has no value.
    fn element(&mut self, element: &'a Element) -> Result<Option<Value<'static>>, String> {
        match self.kept(&element.node)? {
            Value::Null if element.is_optional => Ok(None),
            value => Ok(Some(value)),
        }
    }

    fn list(&mut self, elements: &'a [Element]) -> Outcome<'a> {
        let mut items = Vec::with_capacity(elements.len());
        for element in elements {
            items.extend(self.element(element)?);
        }
        Ok(Value::List(items.into()))
    }

    fn map(&mut self, entries: &'a [(Node, Element)]) -> Outcome<'a> {
        let mut pairs = Vec::with_capacity(entries.len());
        for (key, element) in entries {
            let key = self.kept(key)?;
            if !matches!(key, Value::Text(_) | Value::Int(_) | Value::Bool(_)) {
                return Err("a map's keys are text, integers or booleans".into());
            }
            if let Some(value) = self.element(element)? {
                pairs.push((key, value));
            }
        }
        Ok(Value::map(pairs))
    }

    fn get(&mut self, [container, key]: &'a [Node; 2]) -> Outcome<'a> {
        let (container, key) = (self.value(container)?, self.value(key)?);
        if let Some(found) = container.get(&key) {
            return self.copied(found.clone());
        }
        self.pay(key.weight())?;
        let key: String = key.to_string().chars().take(60).collect();
        Err(match container {
            Value::List(items) => format!("a list of {} has no item {key}", items.len()),
            Value::Map(_) => format!("`{key}` is missing"),
            other => format!("{} has no field `{key}`", other.kind()),
        })
    }

    /// Like [`Self::value`], but what is missing, at any depth, is `None`.
    fn find(&mut self, node: &'a Node) -> Result<Option<Value<'a>>, String> {
        match node {
            Node::Event(side, Part::Whole(_)) => Ok(self.env.event(*side).map(|_| Value::Bool(true))),
            Node::Event(side, _) if self.env.event(*side).is_none() => Ok(None),
            Node::Event(side, part) => self.part(*side, part),
            Node::Required(node, _) => self.find(node),
            Node::Row(lookup) => Ok(self.look_up(lookup)?.ok()),
            Node::Get(operands) => {
                let container = match &operands[0] {
                    whole @ Node::Event(_, Part::Whole(_)) => Some(self.value(whole)?),
                    other => self.find(other)?,
                };
                let key = self.value(&operands[1])?;
                match container.as_ref().and_then(|container| container.get(&key)) {
                    Some(found) => self.copied(found.clone()).map(Some),
                    None => Ok(None),
                }
            }
            other => self.value(other).map(Some),
        }
    }

    #[inline]
    fn part(&mut self, side: usize, part: &'a Part) -> Result<Option<Value<'a>>, String> {
        let Some(event) = self.env.event(side) else {
            return if let Part::Whole(_) = part { Ok(Some(Value::Null)) } else { Err("`right` is null".into()) };
        };
        let (path, default) = match part {
            Part::Value => return Ok(Some(event.value().into())),
            Part::Time => return Ok(Some(event.time().into())),
            Part::Type => return Ok(Some(event.event_type().into())),
            Part::Principal => return Ok(Some(event.principal().into())),
            Part::Whole(fields) => return self.whole(side, fields).map(Some),
            Part::Principals(path) => (path, Some(Value::list([]))),
            Part::Optional(path) => (path, Some(Value::Null)),
            Part::Path(path) => (path, None),
        };
        self.pay(event.cells.len() / BYTES_SKIPPED_PER_STEP)?;
        let field = match path.get(event) {
            None => return Ok(default),
            Some(Field::Null) if default.is_some() => return Ok(default),
            Some(field) => field,
        };
        if let Field::Json(json) = &field {
            self.pay(json.len() / 4)?;
        }
        Value::from_field(field).map(Some)
    }

    fn whole(&mut self, side: usize, fields: &'a [(&'static str, Part)]) -> Outcome<'a> {
        let mut entries = Vec::new();
        for (name, part) in fields {
            entries.extend(self.part(side, part)?.map(|value| ((*name).into(), value.into_owned())));
        }
        Ok(Value::map(entries))
    }

    fn fold(&mut self, each: &'a Macro) -> Outcome<'a> {
        let over = self.value(&each.over)?;
        let items: Box<dyn Iterator<Item = &Value<'static>>> = match &over {
            Value::List(items) => Box::new(items.iter()),
            Value::Map(entries) => Box::new(entries.iter().map(|(key, _)| key)),
            other => return Err(format!("{} has no items", other.kind())),
        };
        let (mut passed, mut collected, mut first_error) = (0, Vec::new(), None);
        for item in items {
            self.pay(1 + copy_cost(item))?;
            self.items.push(Ok(item.clone()));
            let test = self.truth(&each.test).and_then(|test| {
                if let (true, Fold::Collect(node)) = (test, &each.fold) {
                    collected.push(self.kept(node)?);
                }
                Ok(test)
            });
            self.items.pop();
            match (test, &each.fold) {
                (Ok(test), Fold::Until(decisive)) if test == *decisive => return Ok(Value::Bool(test)),
                (Ok(test), _) => passed += usize::from(test),
                (Err(error), Fold::Until(_)) => first_error = first_error.or(Some(error)),
                (Err(error), _) => return Err(error),
            }
        }
        match each.fold {
            Fold::Until(decisive) => first_error.map_or(Ok(Value::Bool(!decisive)), Err),
            Fold::ExistsOne => Ok(Value::Bool(passed == 1)),
            Fold::Collect(_) => Ok(Value::List(collected.into())),
        }
    }
}

fn missing(part: &Part) -> String {
    if let Part::Path(path) = part { format!("`{path}` is missing") } else { "a field is missing".into() }
}

/// Lists and maps are shared, so only text costs anything to clone.
fn copy_cost(value: &Value<'_>) -> usize {
    if let Value::Text(_) = value { value.weight() } else { 0 }
}
