//! The value of an event: what avg, max, min and variance measure.

use std::collections::BTreeMap;

use crate::config::ValueRule;
use crate::event::Event;
use crate::expr::{Expr, Input, Value};
use crate::json;
use crate::path::{Field, Step};

/// Keeps every sum of squares finite.
const LARGEST: f64 = 1e100;

/// The value under these rules, whatever the event's `value` column holds.
pub fn read(event: &Event, rules: &BTreeMap<String, ValueRule>) -> Option<f64> {
    let rule = rules.get(event.event_type());
    let candidate = candidate(event, rule)?;
    let Some(valid) = rule.and_then(|rule| rule.valid.as_ref()) else { return Some(candidate) };
    let mut event = event.clone();
    event.set_value(Some(candidate));
    (valid.test(&event) == Ok(true)).then_some(candidate)
}

fn candidate(event: &Event, rule: Option<&ValueRule>) -> Option<f64> {
    if let Some(expr) = rule.and_then(|rule| rule.expr.as_ref()) {
        return computed(event, expr);
    }
    // The path `value` names what is being looked for, so it can only mean the default.
    let path = rule.and_then(|rule| rule.path.as_ref());
    match path.filter(|path| !matches!(path.steps(), [Step::Key(name)] if name == "value")) {
        Some(path) => path.number(event),
        None => of_body(&event.body()?),
    }
}

/// What an expression gives as a value: a number, or text that holds one.
pub fn of_result(result: Value<'_>) -> Option<f64> {
    match result {
        Value::Text(text) => parse(&text),
        other => other.number().and_then(usable),
    }
}

fn computed(event: &Event, expr: &Expr) -> Option<f64> {
    // There `value` is the default, also when a stored event is read again.
    let with_default = expr.names("value").then(|| {
        let mut copy = event.clone();
        copy.set_value(event.body().and_then(|body| of_body(&body)));
        copy
    });
    let events = [Some(with_default.as_ref().unwrap_or(event)), None];
    of_result(expr.evaluate(Input { events, variables: &|_| Value::Null }).ok()?)
}

/// Also turns -0 into 0.
fn usable(number: f64) -> Option<f64> {
    (number.abs() <= LARGEST).then_some(number + 0.0)
}

/// The value of an event whose type has no rule.
#[inline]
pub fn of_body(body: &Field<'_>) -> Option<f64> {
    match body {
        Field::Json(body) => Field::of(json::member(body, "value")?).number(),
        body => body.number(),
    }
}

/// Reads a number that is followed at most by a unit with no digit in it.
pub fn parse(text: &str) -> Option<f64> {
    let text = text.trim_start();
    // The unit has no digit, so the number ends at the last one.
    let end = text.bytes().rposition(|byte| byte.is_ascii_digit())? + 1;
    let (number, unit) = text.split_at(end);
    let is_hexadecimal = number.trim_start_matches(['+', '-']) == "0"
        && matches!(unit.as_bytes(), [b'x' | b'X', next, ..] if next.is_ascii_hexdigit());
    // Such an end marks Base64, or a grade or a range, and no unit.
    if is_hexadecimal || unit.trim_end().ends_with(['=', '+', '-']) {
        return None;
    }
    number.parse().ok().and_then(usable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_may_have_a_unit() {
        let read = [("52", 52.0), ("69(℃)", 69.0), (" -3.5 °C", -3.5), ("1e3", 1e3), ("+.5m²", 0.5), ("5em", 5.0)];
        for (text, number) in read {
            assert_eq!(parse(text), Some(number), "{text}");
        }
        for text in ["", "1,5", "10.0.0.1", "2024-01-01", "NaN", "inf", "1e101", "1e999", "$5", "5 m2", "0x10"] {
            assert_eq!(parse(text), None, "{text}");
        }
        for text in ["0xFF", "-0Xa", "2VQ=", "5-", "18+ "] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
