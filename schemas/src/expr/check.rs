//! The type rules. They refuse only what could never work; whatever depends on the data is left to run time.

use super::functions::Kind;
use super::operators::Operator;
use super::{Type, Value};
use crate::error::closest;

pub(super) fn binary(operator: Operator, left: &Type, right: &Type) -> Result<Type, String> {
    use Type::{Any, Bool, Duration, List, Map, Null, Number, Record, Text, Time};
    let orderable = |kind: &Type| !matches!(kind, Null | List(_) | Map | Record(_));
    let result = match operator {
        Operator::Equal | Operator::Unequal if left.fits(right) || *left == Null || *right == Null => Some(Bool),
        Operator::Less | Operator::AtMost | Operator::Greater | Operator::AtLeast
            if left.fits(right) && orderable(left) && orderable(right) =>
        {
            Some(Bool)
        }
        Operator::In => match right {
            List(item) if !left.fits(item) => return Err(format!("{left} is never in a list where each is {item}")),
            List(_) | Any | Map | Record(_) => Some(Bool),
            _ => None,
        },
        Operator::Multiply | Operator::Divide | Operator::Remainder if left.fits(&Number) && right.fits(&Number) => {
            Some(Number)
        }
        Operator::Add | Operator::Subtract => match (operator == Operator::Add, left, right) {
            (_, Number, Number | Any) | (_, Any, Number) => Some(Number),
            (true, Text, Text | Any) | (true, Any, Text) => Some(Text),
            (true, List(_), List(_) | Any) | (true, Any, List(_)) => Some(Type::list(Any)),
            (_, Time, Duration) | (true, Duration, Time) => Some(Time),
            (_, Duration, Duration) | (false, Time, Time) => Some(Duration),
            (_, Any | Time | Duration, Any) | (_, Any, Time | Duration) => Some(Any),
            _ => None,
        },
        _ => None,
    };
    result.ok_or_else(|| operator.refuse(left, right))
}

pub(super) fn condition(kind: &Type) -> Result<(), String> {
    if kind.fits(&Type::Bool) { Ok(()) } else { Err(format!("{kind} stands where true or false is needed")) }
}

/// Checks the arguments of the function `name`. Those after the first `required` may be left out.
pub(super) fn arguments(name: &str, takes: &[&[Kind]], required: usize, args: &[Type]) -> Result<(), String> {
    let most = takes.len();
    if !(required..=most).contains(&args.len()) {
        let range = if required == most { most.to_string() } else { format!("{required} to {most}") };
        return Err(format!("{name}() takes {range} values, counting the one before the dot, not {}", args.len()));
    }
    for (given, allowed) in args.iter().zip(takes) {
        let allowed = allowed.iter().map(|kind| Type::from(*kind));
        if !allowed.clone().any(|kind| kind.fits(given)) {
            let allowed: Vec<_> = allowed.map(|kind| kind.to_string()).collect();
            return Err(format!("{name}() takes {}, not {given}", allowed.join(" or ")));
        }
    }
    Ok(())
}

/// The type of what `container[key]` gives. `name` is the key, if it is constant text.
pub(super) fn get(container: &Type, key: &Type, name: Option<&str>) -> Result<Type, String> {
    match (container, name) {
        (Type::Record(fields), Some(name)) => match fields.iter().find(|(known, _)| known == name) {
            Some((_, kind)) => Ok(kind.clone()),
            None => Err(unknown("field", name, fields.iter().map(|(known, _)| known.as_str()))),
        },
        (Type::Any | Type::Map | Type::Record(_), _) => Ok(Type::Any),
        (Type::List(item), None) if key.fits(&Type::Number) => Ok((**item).clone()),
        (_, Some(name)) => Err(format!("{container} has no field `{name}`")),
        (_, None) => Err(format!("{container} cannot be indexed by {key}")),
    }
}

pub(super) fn item(container: &Type) -> Result<Type, String> {
    match container {
        Type::List(item) => Ok((**item).clone()),
        Type::Any | Type::Map | Type::Record(_) => Ok(Type::Any),
        other => Err(format!("{other} has no items")),
    }
}

pub(super) fn constant(value: &Value<'_>) -> Type {
    match value {
        Value::List(items) => Type::list(Type::common(items.iter().map(Value::kind))),
        other => other.kind(),
    }
}

pub(super) fn unknown<'a>(what: &str, typed: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let mut listed: Vec<_> = known.clone().take(40).collect();
    listed.dedup();
    let hint = match (closest(typed, known), listed) {
        (Some(name), _) => format!("did you mean `{name}`?"),
        (None, known) if known.is_empty() => "there are none".into(),
        (None, known) => format!("there are {}", known.join(", ")),
    };
    format!("unknown {what} `{typed}`; {hint}")
}
