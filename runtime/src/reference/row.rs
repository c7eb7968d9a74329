//! What a row and its key may be.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use weir_schemas::Millis;
use weir_schemas::json::{self, Object};
use weir_schemas::time::span::Span;

/// As for the key of an aggregation.
const MAX_KEY_BYTES: usize = 1024;
const MAX_ROW_BYTES: usize = 64 << 10;

/// A JSON object's key as text, and the object without spaces. The error says what is wrong with it.
pub fn row_of(key_column: &str, json: &str) -> Result<(String, String), String> {
    let row = compact_object(json)?;
    let key = key_in(&row, key_column)?.ok_or_else(|| format!("the row has no `{key_column}`, which is its key"))?;
    check(&key, &row)?;
    Ok((key.into_owned(), row.into_owned()))
}

/// Reads how long a row is to last, such as `24h`.
pub fn lifetime(text: &str) -> Result<Millis, String> {
    match text.parse::<Span>()?.millis() {
        ..=0 => Err("a row must last for longer than 0s".into()),
        millis => Ok(millis),
    }
}

/// The row to store under a key that is given beside it. The key's column is added if the object lacks it.
pub(super) fn row_for(key_column: &str, key: &str, json: &str) -> Result<String, String> {
    let given = compact_object(json)?;
    let mut row = Object::default();
    match key_in(&given, key_column)? {
        None => row.text(key_column, key),
        Some(own) if own == key => {}
        Some(own) => return Err(format!("the row's `{key_column}` is {own:.60}, but its key is {key:.60}")),
    }
    for (name, value) in json::members(&given) {
        if name != key_column || value != "null" {
            row.json(&name, value);
        }
    }
    let row = row.finish();
    check(key, &row)?;
    Ok(row)
}

pub(super) fn check(key: &str, row: &str) -> Result<(), String> {
    if key.is_empty() {
        Err("the key is empty".into())
    } else if key.len() > MAX_KEY_BYTES {
        Err(format!("the key is longer than {MAX_KEY_BYTES} bytes"))
    } else if row.len() > MAX_ROW_BYTES {
        Err(format!("the row is larger than {} KiB", MAX_ROW_BYTES >> 10))
    } else {
        Ok(())
    }
}

fn compact_object(json: &str) -> Result<Cow<'_, str>, String> {
    let json = json.trim_ascii();
    serde_json::from_str::<IgnoredAny>(json).map_err(|cause| format!("the row is not JSON: {cause} of the row"))?;
    if !json.starts_with('{') {
        return Err("the row is not a JSON object".into());
    }
    if json::depth(json) > json::MAX_DEPTH {
        return Err(format!("the row is nested deeper than {}", json::MAX_DEPTH));
    }
    Ok(json::compact(json))
}

/// A number is taken digit for digit.
fn key_in<'a>(row: &'a str, key_column: &str) -> Result<Option<Cow<'a, str>>, String> {
    match json::member(row, key_column) {
        None | Some("null") => Ok(None),
        Some(number) if json::is_number(number) => Ok(Some(number.into())),
        Some(other) => match json::text(other) {
            None => Err(format!("the row's `{key_column}` is neither text nor a number, and so is no key")),
            text => Ok(text),
        },
    }
}
