//! Checks a RengineEvent's members and turns them into columns. Whatever a column would give back changed is kept,
//! as sent, in `extra`.

use std::borrow::Cow;
use std::mem::take;

use weir_schemas::event::{LOCATION, LocationField, Usual, implies_null_elevation};
use weir_schemas::json::{self, Object};
use weir_schemas::table::ods;
use weir_schemas::{Millis, extra};

use super::draft::{Draft, present, text_or_digits};
use super::sent::{Sent, Shape};
use super::{Checked, ParseError, time};
use crate::record::Reason;

pub fn read<'a>(draft: &mut Draft<'a>, sent: &mut Sent<'a>, offset: Millis) -> Checked<()> {
    let missing = |what| ParseError::new(Reason::InvalidEvent, format!("{what}; `map` reads JSON of other shapes"));
    let event_type = present(sent.event_type).ok_or_else(|| missing("type is missing"))?;
    draft.event_type = json::text(event_type).ok_or_else(|| ParseError::wrong_type("type", event_type, "a string"))?;
    if draft.event_type.is_empty() {
        return Err(ParseError::new(Reason::InvalidEvent, "type is empty"));
    }
    match sent.body {
        Some(nothing @ ("null" | "\"\"")) => sent.event.kept.json("body", nothing),
        Some(body) => draft.set_body(body),
        None => {}
    }
    read_id(draft, sent)?;
    read_principals(draft, sent)?;
    read_location(draft, sent)?;
    read_attributes(draft, sent)?;

    let read_time = |field, member| present(member).map(|json| time::read(field, json, offset)).transpose();
    let source_time = read_time("source.time", sent.time)?;
    draft.observed_at = read_time("observedTime", sent.observed_time)?;
    draft.has_source_time = source_time.is_some();
    draft.time =
        source_time.or(draft.observed_at).ok_or_else(|| missing("source.time and observedTime are both missing"))?;
    if let Some(spelling) = sent.time.filter(|json| !time::is_millis(json)) {
        sent.source.kept.json("time", spelling);
    }
    if let Some(spelling) = sent.observed_time.filter(|json| !time::is_millis(json)) {
        draft.extra.json(extra::OBSERVED_TIME, spelling);
    }

    keep_if_hollow(&mut sent.source.kept, "location", sent.location.shape);
    keep_if_hollow(&mut sent.event.kept, "source", sent.source.shape);
    draft.extra.nest(extra::EVENT, take(&mut sent.event.kept));
    draft.extra.nest(extra::SOURCE, take(&mut sent.source.kept));
    draft.extra.nest(extra::LOCATION, take(&mut sent.location.kept));
    Ok(())
}

fn keep_if_hollow(kept: &mut Object, key: &str, shape: Shape) {
    match shape {
        Shape::Null => kept.json(key, "null"),
        Shape::Empty => kept.json(key, "{}"),
        _ => {}
    }
}

fn read_id<'a>(draft: &mut Draft<'a>, sent: &mut Sent<'a>) -> Checked<()> {
    let Some(id) = sent.id else { return Ok(()) };
    if id != "null" {
        draft.id = text_or_digits(id).ok_or_else(|| ParseError::wrong_type("id", id, "a string or a number"))?;
    }
    if draft.id.is_empty() || json::is_number(id) {
        sent.event.kept.json("id", id);
    }
    Ok(())
}

fn read_principals<'a>(draft: &mut Draft<'a>, sent: &mut Sent<'a>) -> Checked<()> {
    let Some(principals) = sent.principals else { return Ok(()) };
    let text = |json| match json {
        "null" => Ok(Cow::Borrowed("")),
        _ => text_or_digits(json)
            .ok_or_else(|| ParseError::wrong_type("each of source.principals", json, "a string or a number")),
    };
    let mut is_plain = principals.starts_with('[');
    if is_plain {
        for (index, element) in json::elements(principals).enumerate() {
            let each = text(element)?;
            is_plain &= element.starts_with('"') && memchr::memchr(b'|', each.as_bytes()).is_none();
            if index == 0 {
                draft.principal = each.clone();
                draft.principals = each;
            } else {
                draft.principals.to_mut().extend(["|", &each]);
            }
        }
    } else {
        draft.principal = text(principals)?;
        draft.principals = draft.principal.clone();
    }
    if !is_plain || draft.principals.is_empty() {
        sent.source.kept.json("principals", principals);
    }
    Ok(())
}

/// The column's text, if the field is written in its usual way.
#[inline]
fn usual_column<'a>(field: &LocationField, json: &'a str, has_escapes: bool) -> Option<&'a str> {
    match (field.usual, json.as_bytes()) {
        (Usual::Text, [b'"', _, _, ..]) if !has_escapes => json.get(1..json.len() - 1),
        (Usual::Number, _) if json::is_number(json) => Some(json),
        (Usual::Flag, b"false") => Some("0"),
        (Usual::Flag, b"true") => Some("1"),
        _ => None,
    }
}

/// The column's text for any way to write true or false.
pub fn flag_column(json: &str) -> Option<&'static str> {
    match json.trim_matches('"') {
        "0" | "false" => Some("0"),
        "1" | "true" => Some("1"),
        _ => None,
    }
}

/// Of any other field: the column's text, and whether that gives the JSON back.
fn location_column<'a>(field: &LocationField, json: &'a str) -> Checked<(Cow<'a, str>, bool)> {
    let wrong = |wanted| ParseError::wrong_type(&format!("source.location.{}", field.name), json, wanted);
    Ok(match (field.usual, json) {
        (_, "null" | "\"\"") => ("".into(), false),
        (Usual::Flag, _) => (flag_column(json).ok_or_else(|| wrong("true or false"))?.into(), false),
        (Usual::Number, _) => (text_or_digits(json).ok_or_else(|| wrong("a number"))?, false),
        (Usual::Text, _) if matches!(field.column, ods::ZIPCODE | ods::TIMEZONE) && json::is_number(json) => {
            (json.into(), false)
        }
        (Usual::Text, _) => (json::text(json).ok_or_else(|| wrong("a string"))?, true),
    })
}

fn read_location<'a>(draft: &mut Draft<'a>, sent: &mut Sent<'a>) -> Checked<()> {
    let mut elevation = None;
    for (field, json) in LOCATION.iter().zip(&sent.place) {
        let Some(json) = *json else { continue };
        if let Some(text) = usual_column(field, json, sent.has_escapes) {
            draft.set_location(field.column, text.into());
            continue;
        }
        let (text, is_plain) = location_column(field, json)?;
        if field.column == ods::ELEVATION && text.is_empty() {
            elevation = Some(json);
        } else if !is_plain {
            sent.location.kept.json(field.name, json);
        }
        draft.set_location(field.column, text);
    }
    match (elevation, implies_null_elevation(|field| !draft.location(field.column).is_empty())) {
        (Some("null"), true) | (None, false) => {}
        (Some(nothing), _) => sent.location.kept.json("elevation", nothing),
        (None, true) => draft.extra.json(extra::NO_ELEVATION, "true"),
    }
    Ok(())
}

fn read_attributes<'a>(draft: &mut Draft<'a>, sent: &mut Sent<'a>) -> Checked<()> {
    let members = [("attributes", sent.attributes), ("labels", sent.labels)];
    let both = members.iter().all(|(_, member)| present(*member).is_some());
    for (name, member) in members {
        match member {
            Some(json) if json != "null" && !json.starts_with('{') => {
                return Err(ParseError::wrong_type(name, json, "an object"));
            }
            Some(json) if json == "null" || both => sent.event.kept.json(name, json),
            _ => {}
        }
    }
    draft.attributes = match (present(sent.attributes), present(sent.labels)) {
        (Some(attributes), None) if !sent.has_spaces => attributes.into(),
        (Some(attributes), None) => json::compact(attributes),
        (None, Some(labels)) => {
            draft.extra.json(extra::LABELS, "true");
            json::compact(labels)
        }
        (Some(attributes), Some(labels)) => {
            let winners: foldhash::HashSet<_> = json::members(attributes).map(|(key, _)| key).collect();
            let mut merged = Object::default();
            for (key, value) in
                json::members(attributes).chain(json::members(labels).filter(|(key, _)| !winners.contains(key)))
            {
                merged.json(&key, value);
            }
            merged.finish().into()
        }
        (None, None) => "".into(),
    };
    Ok(())
}
