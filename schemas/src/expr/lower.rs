//! From the parser's tree to a checked [`Node`]: resolves names, turns field chains into paths, and prepares constants.

use std::sync::Arc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr as Ast, LiteralValue, operators as names};

use super::functions::{self, FUNCTIONS, Networks, TYPE_NAMES};
use super::node::{Fold, Macro, Node, Part};
use super::operators::Operator;
use super::scope::{Binding, EVENT_FIELDS};
use super::{DEEPEST, Program, Scope, Type, Value, check};
use crate::error::closest;
use crate::event::LOCATION;
use crate::path::{JsonPath, Path, Step};

type Typed = Result<(Node, Type), String>;

pub(super) fn program(source: &str, tree: &IdedExpr, scope: &Scope) -> Result<Program, String> {
    let mut lowering = Lowering { scope, items: Vec::new(), depth: 0, inputs: Vec::new(), variables: Vec::new() };
    let (root, result) = lowering.lower(tree)?;
    Ok(Program { source: source.into(), root, result, inputs: lowering.inputs, variables: lowering.variables })
}

struct Lowering<'a> {
    scope: &'a Scope,
    /// The variables of the enclosing macros.
    items: Vec<(String, Type)>,
    depth: u16,
    inputs: Vec<(String, Node)>,
    variables: Vec<usize>,
}

impl Lowering<'_> {
    fn lower(&mut self, tree: &IdedExpr) -> Typed {
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(super::too_deep());
        }
        let lowered = match (chain(tree), &tree.expr) {
            (Some((root, steps)), _) => self.chain(root, &steps, false),
            (_, Ast::Literal(literal)) => literal_value(literal).map(constant),
            (_, Ast::Select(select)) => {
                let (node, kind) = match chain(&select.operand) {
                    Some((root, steps)) => {
                        self.chain(root, &[steps, vec![Step::Key(select.field.clone())]].concat(), select.test)?
                    }
                    None => get(self.lower(&select.operand)?, constant(select.field.clone().into()), None)?,
                };
                Ok(if select.test { (Node::Has(node.into()), Type::Bool) } else { (node, kind) })
            }
            (_, Ast::Call(call)) => self.call(call),
            (_, Ast::Comprehension(comprehension)) => self.comprehension(comprehension),
            (_, Ast::List(list)) => self.list(&list.elements),
            (_, Ast::Map(map)) => {
                let entries = map.entries.iter().map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Ok([self.lower(&entry.key)?.0, self.lower(&entry.value)?.0]),
                    EntryExpr::StructField(_) => Err(unsupported("messages")),
                });
                Ok((Node::Map(entries.collect::<Result<_, String>>()?), Type::Map))
            }
            _ => Err(unsupported("messages")),
        };
        self.depth -= 1;
        lowered
    }

    fn condition(&mut self, tree: &IdedExpr) -> Result<Node, String> {
        let (node, kind) = self.lower(tree)?;
        check::condition(&kind).map(|()| node)
    }

    fn list(&mut self, elements: &[IdedExpr]) -> Typed {
        let (nodes, kinds): (Vec<_>, Vec<_>) =
            elements.iter().map(|each| self.lower(each)).collect::<Result<_, _>>()?;
        let values = nodes.iter().map(|node| if let Node::Constant(value) = node { Some(value.clone()) } else { None });
        Ok(match values.collect() {
            Some(values) => constant(Value::List(values)),
            None => (Node::List(nodes), Type::list(Type::common(kinds))),
        })
    }

    /// A name and the fields after it. Inside `has`, a constant may lack them.
    fn chain(&mut self, root: &str, steps: &[Step], in_has: bool) -> Typed {
        if steps.len() + usize::from(self.depth) > usize::from(DEEPEST) {
            return Err(super::too_deep());
        }
        let whole = [&[Step::Key(root.into())], steps].concat();
        let written = |length: usize| JsonPath(whole[..length].to_vec()).to_string();
        let item = self.items.iter().rposition(|(name, _)| name == root);
        let (mut lowered, used) = match (item, self.scope.find(root)) {
            (Some(depth), _) => ((Node::Item(depth), self.items[depth].1.clone()), 0),
            (_, Some(Binding::Field)) => (event_part(0, &whole, &written(whole.len()))?, steps.len()),
            (_, Some(Binding::Event(side))) => (event_part(*side, steps, &written(whole.len()))?, steps.len()),
            (_, Some(Binding::Constant(value))) => (constant(value.clone()), 0),
            (_, Some(Binding::Variable(number, kind))) => {
                self.variables.push(*number);
                ((required(Node::Variable(*number), root), kind.clone()), 0)
            }
            (_, None) if steps.is_empty() && TYPE_NAMES.contains(&root) => return Ok(constant(root.to_owned().into())),
            (_, None) => {
                let items = self.items.iter().map(|(name, _)| name.as_str());
                let known = self.scope.names.iter().map(|(name, _)| name.as_str()).chain(items);
                let renamed = root == "type" && self.scope.find("eventType").is_some();
                return Err(check::unknown("name", root, known.filter(|name| !renamed || *name == "eventType")));
            }
        };
        for (place, step) in steps.iter().enumerate().skip(used) {
            let key = match step {
                Step::Key(name) => name.clone().into(),
                Step::Index(index) => Value::Int(*index as i128),
            };
            lowered = match &lowered.0 {
                Node::Constant(container) => match (container.get(&key), container) {
                    (Some(found), _) => constant(found.clone()),
                    (None, _) if in_has => constant(Value::Null),
                    (None, Value::Map(entries)) => {
                        let known = entries.iter().filter_map(|(key, _)| functions::text(key).ok());
                        return Err(check::unknown(
                            &format!("field of {}:", written(place + 1)),
                            &key.to_string(),
                            known,
                        ));
                    }
                    (None, _) => return Err(format!("there is no `{}`", written(place + 2))),
                },
                _ => get(lowered, constant(key), Some(&written(place + 2)))?,
            };
        }
        let name = written(whole.len());
        if item.is_none() && self.inputs.iter().all(|(known, _)| *known != name) {
            self.inputs.push((name, lowered.0.clone()));
        }
        Ok(lowered)
    }

    fn call(&mut self, call: &CallExpr) -> Typed {
        let name = call.func_name.as_str();
        if let (Some(operator), [left, right]) = (Operator::named(name), &call.args[..]) {
            return binary(operator, self.lower(left)?, self.lower(right)?);
        }
        match (name, &call.args[..]) {
            (names::LOGICAL_AND | names::LOGICAL_OR, [left, right]) => {
                let operands = Box::new([self.condition(left)?, self.condition(right)?]);
                Ok((Node::Logic { decisive: name == names::LOGICAL_OR, operands }, Type::Bool))
            }
            (names::LOGICAL_NOT, [operand]) => Ok((Node::Not(self.condition(operand)?.into()), Type::Bool)),
            (names::NEGATE, [operand]) => binary(Operator::Subtract, constant(Value::Int(0)), self.lower(operand)?),
            (names::INDEX, [container, key]) => get(self.lower(container)?, self.lower(key)?, None),
            (names::CONDITIONAL, [test, yes, no]) => {
                let (test, yes, no) = (self.condition(test)?, self.lower(yes)?, self.lower(no)?);
                Ok((Node::Choose(Box::new([test, yes.0, no.0])), Type::common([yes.1, no.1])))
            }
            _ => self.function(call),
        }
    }

    fn function(&mut self, call: &CallExpr) -> Typed {
        let name = call.func_name.as_str();
        let function = FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(|| match name {
            "min" | "max" => format!("unknown function `{name}`; write least(a, b) or greatest(a, b)"),
            "all" | "exists" | "exists_one" | "map" | "filter" => format!("write it like list.{name}(x, x > 0)"),
            _ => check::unknown("function", name, FUNCTIONS.iter().map(|function| function.name)),
        })?;
        let is_namespace = |target: &IdedExpr| matches!(&target.expr, Ast::Ident(name) if name == "math");
        let args = call.target.as_deref().filter(|target| !is_namespace(target)).into_iter().chain(&call.args);
        let known_inputs = self.inputs.len();
        let (mut nodes, kinds): (Vec<_>, Vec<_>) = args.map(|arg| self.lower(arg)).collect::<Result<_, _>>()?;
        let result = check::call(function, &kinds)?;
        let constants =
            nodes.iter().map(|node| if let Node::Constant(value) = node { Some(value.clone()) } else { None });
        let node = match (name, &constants.collect::<Vec<_>>()[..]) {
            ("matches", [_, Some(pattern)]) => {
                Node::Matches(nodes.remove(0).into(), functions::pattern(functions::text(pattern)?)?)
            }
            ("inCidr", [_, Some(list)]) => Node::InNetworks(nodes.remove(0).into(), Arc::new(Networks::new(list)?)),
            ("timestamp" | "duration", [Some(value)]) => Node::Constant((function.call)(std::slice::from_ref(value))?),
            (_, [_, Some(zone)]) if name.starts_with("get") => {
                (function.call)(&[Value::Time(0), zone.clone()])?;
                Node::Call(function, nodes)
            }
            _ => Node::Call(function, nodes),
        };
        // Of `size(history)`, a trace should show the size and not the list.
        let measured = call.target.as_deref().or(call.args.first()).and_then(chain).is_some();
        if let ("size", true, [input]) = (name, measured, &mut self.inputs[known_inputs..]) {
            *input = (format!("size({})", input.0), node.clone());
        }
        Ok((node, result))
    }

    /// The parser has expanded a macro into a general loop; its step tells which one it was.
    fn comprehension(&mut self, each: &ComprehensionExpr) -> Typed {
        let (over, kind) = self.lower(&each.iter_range)?;
        self.items.push((each.iter_var.clone(), check::item(&kind)?));
        let (test, step) = match arguments(&each.loop_step) {
            (names::CONDITIONAL, [test, step, _]) => (self.condition(test)?, step),
            (names::LOGICAL_AND | names::LOGICAL_OR, [_, test]) => (self.condition(test)?, &each.loop_step),
            _ => (Node::Constant(Value::Bool(true)), &each.loop_step),
        };
        let (fold, result) = match arguments(step) {
            (names::ADD, [_, IdedExpr { expr: Ast::List(list), .. }]) if list.elements.len() == 1 => {
                let (node, kind) = self.lower(&list.elements[0])?;
                (Fold::Collect(node), Type::list(kind))
            }
            (names::ADD, _) => (Fold::ExistsOne, Type::Bool),
            (name @ (names::LOGICAL_AND | names::LOGICAL_OR), _) => {
                (Fold::Until(name == names::LOGICAL_OR), Type::Bool)
            }
            _ => return Err(unsupported("such macros")),
        };
        self.items.pop();
        Ok((Node::Macro(Box::new(Macro { over, test, fold })), result))
    }
}

fn unsupported(what: &str) -> String {
    format!("{what} are not supported in expressions")
}

fn arguments(tree: &IdedExpr) -> (&str, &[IdedExpr]) {
    if let Ast::Call(call) = &tree.expr { (&call.func_name, &call.args) } else { ("", &[]) }
}

/// `a.b[0]["c"]` as its name and steps.
fn chain(mut tree: &IdedExpr) -> Option<(&str, Vec<Step>)> {
    let mut steps = Vec::new();
    loop {
        let (step, rest) = match (&tree.expr, arguments(tree)) {
            (Ast::Ident(name), _) => return Some((name, steps.into_iter().rev().collect())),
            (Ast::Select(select), _) if !select.test => (Step::Key(select.field.clone()), &*select.operand),
            (_, (names::INDEX, [container, IdedExpr { expr: Ast::Literal(key), .. }])) => match key {
                LiteralValue::String(name) => (Step::Key(name.inner().into()), container),
                LiteralValue::Int(index) => (Step::Index(usize::try_from(*index.inner()).ok()?), container),
                _ => return None,
            },
            _ => return None,
        };
        steps.push(step);
        tree = rest;
    }
}

fn literal_value(literal: &LiteralValue) -> Result<Value<'static>, String> {
    Ok(match literal {
        LiteralValue::Null => Value::Null,
        LiteralValue::Boolean(truth) => Value::Bool(*truth.inner()),
        LiteralValue::Int(number) => (*number.inner()).into(),
        LiteralValue::UInt(number) => Value::Int((*number.inner()).into()),
        LiteralValue::Double(number) => Value::Double(*number.inner()),
        LiteralValue::String(text) => text.inner().to_owned().into(),
        LiteralValue::Bytes(_) => return Err(unsupported("bytes")),
    })
}

fn constant(value: Value<'static>) -> (Node, Type) {
    let kind = check::constant(&value);
    (Node::Constant(value), kind)
}

fn required(node: Node, name: &str) -> Node {
    Node::Required(node.into(), name.into())
}

fn get(container: (Node, Type), key: (Node, Type), written: Option<&str>) -> Typed {
    let name = if let Node::Constant(Value::Text(name)) = &key.0 { Some(name.to_string()) } else { None };
    let kind = check::get(&container.1, &key.1, name.as_deref())?;
    let node = Node::Get(Box::new([container.0, key.0]));
    match (container.1, name) {
        (Type::Record(_), Some(name)) => Ok((required(node, written.unwrap_or(&name)), kind)),
        _ => Ok((node, kind)),
    }
}

fn binary(operator: Operator, left: (Node, Type), right: (Node, Type)) -> Typed {
    let result = check::binary(operator, &left.1, &right.1)?;
    let can_be_absent = |node: &Node| matches!(node, Node::Required(..) | Node::Event(_, Part::Whole(_)));
    let node = match (operator, left.0, right.0) {
        // Asking whether something has a value is not an error when it has none.
        (Operator::Equal | Operator::Unequal, node, Node::Constant(Value::Null))
        | (Operator::Equal | Operator::Unequal, Node::Constant(Value::Null), node)
            if can_be_absent(&node) =>
        {
            let has = Node::Has(node.into());
            if operator == Operator::Equal { Node::Not(has.into()) } else { has }
        }
        (Operator::In, node, Node::Constant(Value::List(items))) if right.1 == Type::list(Type::Text) => {
            Node::InTexts(node.into(), Arc::new(items.iter().map(Value::to_string).collect()))
        }
        (_, left, right) => Node::Binary(operator, Box::new([left, right])),
    };
    Ok((node, result))
}

/// The part of an event that `steps` lead to.
fn event_part(side: usize, steps: &[Step], written: &str) -> Typed {
    let Some((first, rest)) = steps.split_first() else {
        let part = |name: &'static str| Ok((name, field(name, &[Step::Key(name.into())])?.0));
        let parts = EVENT_FIELDS.into_iter().map(part).collect::<Result<_, String>>()?;
        return Ok((Node::Event(side, Part::Whole(parts)), Type::Map));
    };
    let Step::Key(name) = first else { return Err(format!("there is no `{written}`")) };
    let (part, mut kind) = field(name, steps)?;
    for step in rest {
        kind = match step {
            Step::Key(name) => check::get(&kind, &Type::Text, Some(name))?,
            Step::Index(_) => check::get(&kind, &Type::Number, None)?,
        };
    }
    let can_be_null = matches!(part, Part::Value | Part::Optional(_));
    let node = Node::Event(side, part);
    Ok((if can_be_null { required(node, written) } else { node }, kind))
}

/// How to read `steps`, which start with the field `name`, and that field's type.
fn field(name: &str, steps: &[Step]) -> Result<(Part, Type), String> {
    let path = || Path::new(steps.to_vec());
    Ok(match name {
        "value" => (Part::Value, Type::Number),
        "time" => (Part::Time, Type::Number),
        "eventType" => (Part::Type, Type::Text),
        "principal" => (Part::Principal, Type::Text),
        "principals" if steps.len() == 1 => (Part::Principals(path()?), Type::list(Type::Text)),
        "principals" => (Part::Path(path()?), Type::list(Type::Text)),
        "id" => (Part::Optional(path()?), Type::Any),
        "body" if steps.len() == 1 => (Part::Optional(path()?), Type::Any),
        "body" => (Part::Path(path()?), Type::Any),
        "attributes" => (Part::Path(path()?), Type::Map),
        "location" => {
            // Producers may send fields of their own, so only a near miss is taken for a mistake.
            if let Some(Step::Key(typed)) = steps.get(1)
                && let Some(meant) = closest(typed, LOCATION.iter().map(|field| field.name))
                && meant != typed
            {
                return Err(check::unknown("field", typed, [meant].into_iter()));
            }
            (Part::Optional(path()?), Type::Map)
        }
        _ => return Err(check::unknown("field", name, EVENT_FIELDS.into_iter())),
    })
}
