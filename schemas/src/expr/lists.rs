//! `sort()` and `distinct()` of CEL's lists extension, and `sum()`.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashSet;

use super::Value;
use super::functions::not;
use super::operators::Operator;

/// The items from least to greatest. They must all be of one kind that has an order.
pub(super) fn sort(items: &[Value<'static>]) -> Result<Arc<[Value<'static>]>, String> {
    for item in items {
        if item.order(&items[0]).is_none() {
            return Err(format!("{} and {} have no order", items[0].kind(), item.kind()));
        }
    }
    let mut sorted = items.to_vec();
    sorted.sort_by(|a, b| a.order(b).unwrap_or(Ordering::Equal));
    Ok(sorted.into())
}

/// An integer if all the items are, and 0 if there are none.
pub(super) fn sum(items: &[Value<'static>]) -> Result<Value<'static>, String> {
    let mut total = Value::Int(0);
    for item in items {
        item.number().ok_or_else(|| not(item, "a number"))?;
        total = Operator::Add.apply(&total, item)?.into_owned();
    }
    Ok(total)
}

/// The items that equal no earlier one.
pub(super) fn distinct(items: &[Value<'static>]) -> Value<'static> {
    let mut seen = HashSet::default();
    let mut kept = Vec::new();
    for item in items {
        // NaN equals nothing, not even itself.
        if !item.equals(item) || seen.insert(Identity::of(item)) {
            kept.push(item.clone());
        }
    }
    Value::List(kept.into())
}

/// A value in a form that can be hashed, and is equal where the values are: 1 and 1.0 have the same.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Null,
    Bool(bool),
    Int(i128),
    DoubleBits(u64),
    Text(&'a str),
    Time(i64),
    Duration(i64),
    List(Vec<Self>),
    Map(Vec<(Self, Self)>),
}

impl<'a> Identity<'a> {
    fn of(value: &'a Value<'static>) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Int(number) => Self::Int(*number),
            Value::Double(number) => match Value::integer(value.whole()) {
                Ok(Value::Int(whole)) => Self::Int(whole),
                _ => Self::DoubleBits(number.to_bits()),
            },
            Value::Text(text) => Self::Text(text),
            Value::Time(time) => Self::Time(*time),
            Value::Duration(length) => Self::Duration(*length),
            Value::List(items) => Self::List(items.iter().map(Self::of).collect()),
            Value::Map(entries) => {
                Self::Map(entries.iter().map(|(key, value)| (Self::of(key), Self::of(value))).collect())
            }
        }
    }
}
