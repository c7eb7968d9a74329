//! Calls of functions: checks their arguments, and prepares those that are constants.

use std::sync::Arc;

use cel::common::ast::CallExpr;

use super::{Lowering, Typed, chain, namespace, optional};
use crate::expr::functions::{FUNCTIONS, Function, Kind, Networks, text};
use crate::expr::node::Node;
use crate::expr::pattern::Pattern;
use crate::expr::{Type, Value, check, format};

pub(super) fn find(name: &str) -> Result<&'static Function, String> {
    FUNCTIONS.iter().find(|function| function.name == name).ok_or_else(|| match name {
        "all" | "exists" | "exists_one" | "map" | "filter" => format!("write it like list.{name}(x, x > 0)"),
        _ => {
            let known = FUNCTIONS.iter().map(|function| function.name);
            check::unknown("function", name, ["matches"].into_iter().chain(known).chain(optional::FUNCTIONS))
        }
    })
}

impl Lowering<'_> {
    pub(super) fn function(&mut self, call: &CallExpr) -> Typed {
        if call.func_name == "matches" {
            return self.matches(call);
        }
        let function = find(&call.func_name)?;
        let name = function.name;
        let known_inputs = self.inputs.len();
        let (mut nodes, kinds) = self.arguments(call)?;
        if matches!(name, "min" | "max") && nodes.len() > 1 {
            return Err(format!("{name}() takes a list; write least(a, b) or greatest(a, b)"));
        }
        check::arguments(name, function.takes, function.required, &kinds)?;
        self.is_corrected |= self.was_corrected(name, &nodes[0], &kinds[0]);
        self.makes_times |= matches!(name, "timestamp" | "duration");

        let constants: Vec<_> = nodes.iter().map(|node| node.constant().cloned()).collect();
        let node = match (name, &constants[..]) {
            ("inCidr", [_, Some(list)]) => Node::InNetworks(nodes.remove(0).into(), Arc::new(Networks::new(list)?)),
            ("timestamp" | "duration", [Some(value)]) => Node::Constant((function.call)(std::slice::from_ref(value))?),
            ("format", [Some(template), _]) => {
                format::check(text(template)?, known_length(&nodes[1]))
                    .map_err(|cause| format!("format(): {cause}"))?;
                Node::Call(function, nodes)
            }
            (_, [_, _]) if name.starts_with("get") && kinds[0] == Type::Duration => {
                return Err(format!("{name}() of a duration takes no time zone"));
            }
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
        Ok((node, function.gives.into()))
    }

    /// A call's arguments and their types, starting with the one before the dot.
    fn arguments(&mut self, call: &CallExpr) -> Result<(Vec<Node>, Vec<Type>), String> {
        let receiver = if namespace(call) == Some("math") { None } else { call.target.as_deref() };
        receiver.into_iter().chain(&call.args).map(|arg| self.lower(arg)).collect()
    }

    fn matches(&mut self, call: &CallExpr) -> Typed {
        let (mut nodes, kinds) = self.arguments(call)?;
        check::arguments("matches", &[&[Kind::Text], &[Kind::Text]], 2, &kinds)?;
        let source = nodes.remove(1);
        let subject = nodes.remove(0);
        let Node::Constant(source) = &source else {
            self.is_corrected = true;
            return Ok((Node::MatchesComputed(Box::new([subject, source])), Type::Bool));
        };
        let source = text(source)?;
        let pattern = Pattern::new(source)?;
        self.is_corrected |= pattern.differs_in_rust;
        if let Some(cause) = &pattern.not_re2 {
            self.warnings.push(format!(
                "the pattern `{source:.60}` is not RE2 ({cause}), so it is read in the syntax of Rust's regex crate, \
                 where \\w, \\d, \\s and \\b take all of Unicode"
            ));
        }
        Ok((Node::Matches(subject.into(), pattern.into()), Type::Bool))
    }

    /// Whether the function may give something else for this first argument than it did under meaning 0.
    fn was_corrected(&self, function: &str, argument: &Node, kind: &Type) -> bool {
        let is_data = match argument {
            Node::Required(node, _) => matches!(**node, Node::Event(..) | Node::Variable(_)),
            other => matches!(other, Node::Event(..)),
        };
        let may_be_either = *kind == Type::Any && self.makes_times && !is_data;
        match function {
            "type" => may_be_either || matches!(kind, Type::Time | Type::Duration),
            "string" | "getHours" | "getMinutes" | "getSeconds" => may_be_either || *kind == Type::Duration,
            _ => false,
        }
    }
}

/// How many items a list has, if that is known before it is evaluated.
fn known_length(list: &Node) -> Option<usize> {
    match list {
        Node::Constant(Value::List(items)) => Some(items.len()),
        Node::List(elements) if elements.iter().all(|element| !element.is_optional) => Some(elements.len()),
        _ => None,
    }
}
