//! What a workflow's settings must hold to, whatever the configuration.

use weir_schemas::time::span::{DAY, Span};

use super::OnEmpty;
use super::compile::CompileError;
use super::file::{Evaluate, File};

const MAX_HISTORY: u32 = 10_000;
const MAX_IN_A_ROW: u32 = 1000;
const MAX_LEVELS: usize = 16;
pub(super) const FORGET_AFTER: Span = Span(7 * DAY);

/// Refuses values out of range, and settings that would have no effect.
pub(super) fn check(file: &File) -> Result<(), CompileError> {
    let alert = file.alert.clone().unwrap_or_default();
    let forget_after = file.forget_after.unwrap_or(FORGET_AFTER);
    let wrong = [
        ("version", file.version == Some(0), "versions start at 1".into()),
        ("name", file.name.trim().is_empty(), "it is empty".into()),
        ("history", file.history > MAX_HISTORY, format!("it is at most {MAX_HISTORY}")),
        ("alert.severity", alert.severity.trim().is_empty(), "it is empty".into()),
        ("alert.for", !(1..=MAX_IN_A_ROW).contains(&alert.in_a_row), format!("it is 1 to {MAX_IN_A_ROW} windows")),
        ("alert.cooldown", alert.cooldown.millis() < 0, "it is negative".into()),
        (
            "alert.resolve_after",
            alert.resolve_after.is_some_and(|span| span.millis() <= 0),
            "it must be positive".into(),
        ),
        ("alert.escalate", alert.escalate.len() > MAX_LEVELS, format!("it has at most {MAX_LEVELS} entries")),
        ("silent_for", file.silent_for.is_some_and(|span| span.millis() <= 0), "it must be positive".into()),
        ("forget_after", forget_after.millis() <= 0, "it must be positive".into()),
        (
            "silent_for",
            file.silent_for.is_some_and(|span| span >= forget_after),
            format!("it must be shorter than `forget_after`, which is {forget_after}"),
        ),
        (
            "forget_after",
            file.forget_after.is_some() && file.silent_for.is_none() && alert.on_empty == OnEmpty::Resolve,
            "it needs `silent_for`, or `on_empty: keep` or `evaluate`".into(),
        ),
    ];
    if let Some((setting, _, problem)) = wrong.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
        return Err(CompileError::new(setting, problem));
    }
    check_kind(file)
}

/// Refuses settings that the workflow's kind would ignore.
fn check_kind(file: &File) -> Result<(), CompileError> {
    const JOIN: &str = "join";
    const SEQUENCE: &str = "sequence";
    const EVENTS: &str = "evaluate: on_event";
    const SILENCE: &str = "silent_for";
    let kinds = [
        (JOIN, file.join.is_some()),
        (SEQUENCE, file.sequence.is_some()),
        (EVENTS, file.evaluate == Evaluate::OnEvent),
        (SILENCE, file.silent_for.is_some()),
    ];
    let kind = kinds.into_iter().find(|(_, is_given)| *is_given).map(|(kind, _)| kind);
    let alert = file.alert.clone().unwrap_or_default();
    // Each setting, whether it is given, and the kinds that would ignore it.
    let ignored: [(_, _, &[_]); 15] = [
        ("type", file.event_type.is_some(), &[JOIN, SEQUENCE]),
        ("aggregation", file.aggregation.is_some(), &[JOIN, SEQUENCE]),
        ("sequence", file.sequence.is_some(), &[JOIN]),
        ("key", file.key.is_some(), &[JOIN, SILENCE]),
        ("read", !file.read.is_empty(), &[JOIN, SEQUENCE, SILENCE]),
        ("match", file.matcher.is_some(), &[JOIN, SEQUENCE, EVENTS]),
        ("history", file.history > 1, &[JOIN, SEQUENCE, EVENTS]),
        ("silent_for", file.silent_for.is_some(), &[JOIN, SEQUENCE, EVENTS]),
        ("evaluate", file.evaluate == Evaluate::OnUpdate, &[SEQUENCE, SILENCE]),
        ("evaluate", file.evaluate == Evaluate::OnEvent, &[JOIN, SEQUENCE]),
        ("alert.cooldown", alert.cooldown.millis() > 0, &[JOIN, SEQUENCE, EVENTS]),
        ("alert.for", alert.in_a_row > 1, &[JOIN, SEQUENCE, EVENTS, SILENCE]),
        ("alert.until", alert.until.is_some(), &[JOIN, SEQUENCE, EVENTS, SILENCE]),
        ("alert.on_empty", alert.on_empty != OnEmpty::Resolve, &[JOIN, SEQUENCE, EVENTS, SILENCE]),
        ("alert.resolve_after", alert.resolve_after.is_some(), &[SILENCE]),
    ];
    for (setting, is_given, kinds) in ignored {
        if let Some(kind) = kind.filter(|kind| is_given && kinds.contains(kind)) {
            let hint = match (setting, kind) {
                ("alert.cooldown" | "alert.until", EVENTS) => "`alert.resolve_after` says how long an episode lasts",
                ("history", EVENTS) => "`read` gives earlier windows",
                ("match", EVENTS) => "write it as a rule",
                _ => "remove one of the two",
            };
            return Err(CompileError::new(setting, format!("it has no meaning beside `{kind}`")).hint(hint));
        }
    }
    if kind.is_none() && file.key.is_some() {
        return Err(CompileError::new("key", "a window has the key of its aggregation")
            .hint("add `evaluate: on_event`, or give an aggregation this key"));
    }
    if kind.is_none() && alert.resolve_after.is_some() {
        return Err(CompileError::new("alert.resolve_after", "it is for `on_event`, joins and sequences")
            .hint("a window's episode ends with a window that is false; see `alert.until`"));
    }
    Ok(())
}
