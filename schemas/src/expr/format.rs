//! `format()` of CEL's strings extension, as in `"%s is at %.1f".format([key, avg])`.

use std::fmt::Write;

use super::Value;
use super::functions::{not, seconds};

const DEFAULT_PRECISION: usize = 6;
const MAX_PRECISION: usize = 100;

/// Plain text, or a clause such as `%.1f` that takes one value.
enum Piece<'a> {
    Text(&'a str),
    Clause { conversion: char, precision: usize },
}

/// Takes the first piece off a template that is not empty.
fn next_piece<'a>(template: &mut &'a str) -> Result<Piece<'a>, String> {
    let Some(mut clause) = template.strip_prefix('%') else {
        let (text, rest) = template.split_at(template.find('%').unwrap_or(template.len()));
        *template = rest;
        return Ok(Piece::Text(text));
    };
    if let Some(rest) = clause.strip_prefix('%') {
        *template = rest;
        return Ok(Piece::Text("%"));
    }
    let mut precision = DEFAULT_PRECISION;
    if let Some(digits) = clause.strip_prefix('.') {
        clause = digits.trim_start_matches(|c: char| c.is_ascii_digit());
        precision = digits[..digits.len() - clause.len()].parse().unwrap_or(usize::MAX);
        if precision > MAX_PRECISION {
            return Err(format!("after `%.` comes a precision from 0 to {MAX_PRECISION}"));
        }
    }
    match clause.chars().next() {
        Some(conversion @ ('s' | 'd' | 'f' | 'e' | 'x' | 'X' | 'o' | 'b')) => {
            *template = &clause[1..];
            Ok(Piece::Clause { conversion, precision })
        }
        _ => Err("after `%` comes one of s, d, f, e, x, X, o and b; write %% for a percent sign".into()),
    }
}

/// Refuses a template that is malformed, or that does not take `given` values, if their number is known.
pub(super) fn check(mut template: &str, given: Option<usize>) -> Result<(), String> {
    let mut clauses = 0;
    while !template.is_empty() {
        if let Piece::Clause { .. } = next_piece(&mut template)? {
            clauses += 1;
        }
    }
    match given {
        Some(given) if given != clauses => Err(format!("the text takes {clauses} values, but the list has {given}")),
        _ => Ok(()),
    }
}

/// Fills the clauses of a template with `values`, in order.
pub(super) fn format(mut template: &str, values: &[Value<'_>]) -> Result<String, String> {
    let mut output = String::new();
    let mut values = values.iter();
    while !template.is_empty() {
        match next_piece(&mut template)? {
            Piece::Text(text) => output.push_str(text),
            Piece::Clause { conversion, precision } => {
                let value = values.next().ok_or("the list has too few values")?;
                output.push_str(&convert(value, conversion, precision)?);
            }
        }
    }
    Ok(output)
}

fn convert(value: &Value<'_>, conversion: char, precision: usize) -> Result<String, String> {
    match (conversion, value) {
        ('s', _) => Ok(plain(value)),
        ('d' | 'f' | 'e', _) => {
            let number = value.number().ok_or_else(|| not(value, "a number"))?;
            if conversion == 'd' || !number.is_finite() {
                Ok(plain(value))
            } else if conversion == 'f' {
                Ok(format!("{number:.precision$}"))
            } else {
                Ok(scientific(number, precision))
            }
        }
        ('b', Value::Bool(truth)) => Ok(u8::from(*truth).to_string()),
        ('X', _) => Ok(convert(value, 'x', precision)?.to_ascii_uppercase()),
        ('x', Value::Text(text)) => {
            let mut digits = String::new();
            for byte in text.bytes() {
                let _ = write!(digits, "{byte:02x}");
            }
            Ok(digits)
        }
        _ => {
            let Ok(Value::Int(number)) = Value::integer(value.whole()) else {
                return Err(not(value, "a whole number of 64 bits"));
            };
            let sign = if number < 0 { "-" } else { "" };
            let size = number.unsigned_abs();
            Ok(match conversion {
                'x' => format!("{sign}{size:x}"),
                'o' => format!("{sign}{size:o}"),
                _ => format!("{sign}{size:b}"),
            })
        }
    }
}

/// As C prints it: the exponent has a sign and at least two digits.
fn scientific(number: f64, precision: usize) -> String {
    let printed = format!("{number:.precision$e}");
    let (digits, exponent) = printed.split_once('e').unwrap_or((&printed, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

/// What `%s` gives.
fn plain(value: &Value<'_>) -> String {
    match value {
        Value::Double(number) if number.is_infinite() => if *number > 0.0 { "Infinity" } else { "-Infinity" }.into(),
        Value::Double(number) => number.to_string(),
        Value::Duration(length) => seconds(*length),
        Value::List(items) => format!("[{}]", items.iter().map(plain).collect::<Vec<_>>().join(", ")),
        Value::Map(entries) => {
            let mut entries: Vec<_> = entries.iter().map(|(key, value)| (plain(key), plain(value))).collect();
            entries.sort();
            let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{key}: {value}")).collect();
            format!("{{{}}}", entries.join(", "))
        }
        other => other.to_string(),
    }
}
