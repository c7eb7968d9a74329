//! The template of a webhook's body: text with fields such as `{message}`, and the format that they are escaped for.

use std::collections::BTreeMap;

use crate::error::closest;

/// What a template can name, beside `labels.NAME` and `outputs.NAME`. The default body holds the same.
pub const FIELDS: [&str; 15] = [
    "alertId",
    "state",
    "name",
    "severity",
    "message",
    "key",
    "type",
    "workflowVersion",
    "windowStart",
    "windowEnd",
    "resolvedWindowStart",
    "firedAt",
    "resolvedAt",
    "labels",
    "outputs",
];

/// How a field's text is escaped. It follows from the `content-type` header and the template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// As in a JSON string.
    Json,
    /// As in a URL-encoded form.
    Form,
    /// Not at all.
    Plain,
}

/// A part of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Text that is sent as it stands.
    Text(String),
    /// A field of the alert.
    Field {
        /// The field's name.
        name: String,
        /// Whether it stands between double quotes.
        quoted: bool,
    },
}

/// A template that has been checked.
#[derive(Clone, Debug)]
pub struct Template {
    /// How its fields are escaped.
    pub format: Format,
    /// Its parts, in order.
    pub pieces: Vec<Piece>,
}

impl Template {
    /// The format is that of the `Content-Type` header; without one, JSON if the text starts as JSON does.
    /// An error quotes no more than a field's name: the text may hold a key.
    pub fn new(text: &str, headers: &BTreeMap<String, String>) -> Result<Self, String> {
        let pieces = split(text)?;
        let sample: String =
            pieces.iter().map(|piece| if let Piece::Text(text) = piece { text.as_str() } else { "0" }).collect();
        let start: String = sample.chars().filter(|c| !c.is_whitespace()).take(2).collect();
        let is_json = serde_json::from_str::<serde_json::Value>(&sample).is_ok();
        let declared = headers.iter().find(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        let format = match declared.map(|(_, kind)| kind.to_lowercase()) {
            Some(kind) if kind.contains("json") => Format::Json,
            Some(kind) if kind.contains("x-www-form-urlencoded") => Format::Form,
            None if start.starts_with('{') || ["[{", "[\""].contains(&start.as_str()) => Format::Json,
            _ => Format::Plain,
        };
        if format == Format::Json && !is_json {
            return Err("is not valid JSON".into());
        }
        Ok(Self { format, pieces })
    }
}

fn split(mut rest: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut text) = (Vec::new(), String::new());
    let (mut quoted, mut escaped) = (false, false);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-/".contains(c));
        if c == '{'
            && let Some((name, after)) = rest.split_once('}').filter(|(name, _)| is_name(name))
        {
            if !FIELDS.contains(&name) && !matches!(name.split_once('.'), Some(("labels" | "outputs", _))) {
                let example = closest(name, FIELDS).unwrap_or("message");
                return Err(format!("{{{name}}} is no field of an alert; did you mean {{{example}}}?"));
            }
            pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Field { name: name.into(), quoted }]);
            rest = after;
        } else {
            quoted ^= c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            text.push(c);
        }
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}
