//! CEL's optional values, such as `body.?discount.orValue(0)`.
//!
//! An optional is its value, or null if it has none. That agrees with `has()`, for which a null field is absent.

use cel::common::ast::CallExpr;

use super::{Lowering, Typed, constant, namespace, required};
use crate::expr::node::{Node, Part};
use crate::expr::operators::Operator;
use crate::expr::{Type, Value};

/// The functions that make or take an optional.
pub(super) const FUNCTIONS: [&str; 9] =
    ["orValue", "or", "hasValue", "value", "optMap", "optFlatMap", "of", "ofNonZeroValue", "none"];

/// Makes null of what is missing.
pub(super) fn optional((node, kind): (Node, Type)) -> (Node, Type) {
    // An optional that is empty this time says nothing of the type that its value would have.
    let kind = if kind == Type::Null { Type::Any } else { kind };
    match node {
        // A whole event is null already if there is none.
        Node::Optional(_) | Node::Event(_, Part::Whole(_)) => (node, kind),
        _ => (Node::Optional(node.into()), kind),
    }
}

impl Lowering<'_> {
    /// A call of one of [`FUNCTIONS`].
    pub(super) fn optional_function(&mut self, call: &CallExpr) -> Typed {
        let name = call.func_name.as_str();
        if namespace(call) == Some("optional") {
            return match (name, &call.args[..]) {
                ("none", []) => Ok(optional(constant(Value::Null))),
                ("of", [value]) => self.lower(value).map(as_optional),
                ("ofNonZeroValue", [value]) => self.lower(value).map(|value| self.unless_zero(value)),
                _ => Err(usage(name)),
            };
        }
        let args: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let Some((subject, args)) = args.split_first() else { return Err(usage(name)) };
        let (subject, kind) = optional(self.lower(subject)?);
        match (name, args) {
            ("hasValue", []) => Ok((Node::Has(subject.into()), Type::Bool)),
            ("value", []) => Ok((required(subject, "the optional"), kind)),
            ("orValue" | "or", [fallback]) => {
                let (fallback, fallback_kind) = self.lower(fallback)?;
                let either = (Node::OrElse(Box::new([subject, fallback])), Type::common([kind, fallback_kind]));
                Ok(if name == "or" { optional(either) } else { either })
            }
            ("optMap" | "optFlatMap", [variable, body]) => {
                let has_value = Node::Has(Node::Item(self.items.len()).into());
                let (body, kind) = self.with_variable(variable, kind, body)?;
                let mapped = Node::Choose(Box::new([has_value, body, Node::Constant(Value::Null)]));
                Ok(optional((Node::Bind(Box::new([subject, mapped])), kind)))
            }
            _ => Err(usage(name)),
        }
    }

    /// An optional that is empty if the value is zero, false or empty.
    fn unless_zero(&self, (node, kind): (Node, Type)) -> (Node, Type) {
        let item = || Node::Item(self.items.len());
        let zeros = [Value::Int(0), Value::Bool(false), "".into(), Value::Duration(0), Value::list([]), Value::map([])];
        let is_zero = Node::Binary(Operator::In, Box::new([item(), Node::Constant(Value::list(zeros))]));
        let chosen = Node::Choose(Box::new([is_zero, Node::Constant(Value::Null), item()]));
        optional((Node::Bind(Box::new([node, chosen])), kind))
    }
}

/// `optional.of`. Unlike after `?`, a missing field in its argument is an error.
fn as_optional((node, kind): (Node, Type)) -> (Node, Type) {
    optional((Node::OrElse(Box::new([node, Node::Constant(Value::Null)])), kind))
}

fn usage(function: &str) -> String {
    let example = match function {
        "orValue" => "body.?amount.orValue(0)".into(),
        "or" => "body.?amount.or(body.?price)".into(),
        "hasValue" | "value" => format!("body.?amount.{function}()"),
        "optMap" | "optFlatMap" => format!("body.?items.{function}(x, x[?0])"),
        "none" => "optional.none()".into(),
        _ => format!("optional.{function}(1)"),
    };
    format!("write it like {example}")
}
