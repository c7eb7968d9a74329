//! Checks a workflow file against the configuration, and compiles its expressions.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::{Value as Json, json};
use weir_schemas::config::Config;
use weir_schemas::error::closest;
use weir_schemas::expr::{Expr, Scope, Type, Value};
use weir_schemas::time::span::{DAY, Span};
use weir_schemas::window::VersionId;

use super::file::{Evaluate, File};
use super::flow::Flow;
use super::message::Message;
use super::{Alerting, OnEmpty, Subject, Workflow, facts};

const MAX_HISTORY: u32 = 10_000;
const MAX_IN_A_ROW: u32 = 1000;
const FORGET_AFTER: Span = Span(7 * DAY);

/// What is wrong with one setting, such as `rules.hot`.
pub(super) struct CompileError {
    pub setting: String,
    pub problem: String,
    pub hint: Option<String>,
}

impl CompileError {
    pub fn new(setting: &str, problem: impl Display) -> Self {
        Self { setting: setting.into(), problem: problem.to_string(), hint: None }
    }

    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    pub fn unknown(setting: &str, what: &str, typed: &str, known: &[&str]) -> Self {
        Self::new(setting, format!("unknown {what} `{typed}`")).hint(match closest(typed, known.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None if known.is_empty() => format!("no {what} is defined"),
            None => format!("write one of: {}", known.join(", ")),
        })
    }
}

pub(super) fn workflow(mut file: File, origin: &str, source: &str, config: &Config) -> Result<Workflow, CompileError> {
    let subject = subject(&file, config)?;
    check_settings(&file)?;
    let (mut scope, fields) = match &subject {
        Subject::Windows { index, aggregation, .. } => {
            file.aggregation = Some(aggregation.clone());
            facts::window_scope(&config.aggregations[*index])
        }
        Subject::Join { .. } => (facts::join_scope(), Arc::default()),
    };
    let params = Value::from(&Json::Object(file.params.clone()));
    // Deeper JSON could be stored, but not read back.
    if params.weight() == usize::MAX {
        return Err(CompileError::new("params", "they are nested too deep"));
    }
    let mut event_scope = Scope::event();
    event_scope.constant("params", params.clone());
    scope.constant("params", params);
    let condition = |setting: &str, source: &Option<String>, scope: &Scope| {
        let compiled = source.as_ref().map(|source| Expr::condition(source, scope));
        compiled.transpose().map_err(|problem| CompileError::new(setting, problem))
    };

    let matcher = condition("match", &file.matcher, &event_scope)?;
    let tree = file.flow.get_or_insert_with(|| json!({"all": file.rules.keys().collect::<Vec<_>>()}));
    let flow = Flow::compile(&file.rules, tree, &scope)?;
    let mut alerting = None;
    if let Some(settings) = file.alert.clone() {
        let until = condition("alert.until", &settings.until, &scope)?;
        flow.outputs.iter().for_each(|name| scope.variable(name, Type::Any));
        let name = file.name.replace('{', "{{").replace('}', "}}");
        let default = match file.silent_for {
            Some(span) => format!("{name}: {{key}} has been silent for {span}"),
            None => format!("{name}: {{key}}"),
        };
        let message = Message::compile(settings.message.as_ref().unwrap_or(&default), &scope);
        let message = message.map_err(|problem| CompileError::new("alert.message", problem))?;
        alerting = Some(Alerting { settings, until, message });
    }
    let in_alert = alerting.iter().flat_map(|each| each.until.iter().chain(each.message.expressions()));
    let expressions: Vec<&Expr> = flow.expressions().chain(in_alert).collect();
    let items_read = expressions.iter().map(|expr| expr.items_read(facts::HISTORY)).max().unwrap_or(0);
    let history = if file.join.is_none() && items_read > 0 { file.history as usize } else { 0 };
    // One more than a trace shows, so that it can say whether there are more.
    let history_limit = history.min(items_read.max(facts::MAX_TRACED_HISTORY + 1));
    let doubts = expressions.iter().copied().chain(&matcher).flat_map(Expr::warnings).cloned().collect();

    let id = VersionId { workflow: file.id, version: file.version.take().unwrap_or(0) };
    let tests = std::mem::take(&mut file.tests).into();
    let content = json!(file);
    Ok(Workflow {
        id,
        shadow: file.shadow,
        name: file.name,
        subject,
        matcher,
        flow: Arc::new(flow),
        history,
        history_limit,
        expression_warnings: doubts,
        on_update: file.evaluate == Evaluate::OnUpdate,
        silent_for: file.silent_for,
        forget_after: file.forget_after.or(file.silent_for.map(|_| FORGET_AFTER)),
        alerting,
        fields,
        digest: super::digest(&content),
        content: Arc::new(content),
        origin: origin.into(),
        folder: None,
        source: source.into(),
        tests,
    })
}

fn subject(file: &File, config: &Config) -> Result<Subject, CompileError> {
    let place = |setting: &str, name: &str, known: Vec<&str>| {
        known.iter().position(|each| *each == name).ok_or_else(|| CompileError::unknown(setting, setting, name, &known))
    };
    if let Some(name) = &file.join {
        let index = place("join", name, config.joins.iter().map(|join| &*join.name).collect())?;
        return Ok(Subject::Join { index, name: name.clone() });
    }
    let event_type = file.event_type.clone().filter(|name| !name.is_empty()).ok_or_else(|| {
        CompileError::new("", "`type` is missing").hint("add the event type as `type: ...`, or a join as `join: ...`")
    })?;
    let index = match &file.aggregation {
        Some(name) => place("aggregation", name, config.aggregations.iter().map(|each| &*each.name).collect())?,
        None => 0,
    };
    let aggregation =
        config.aggregations.get(index).ok_or_else(|| CompileError::new("type", "there is no aggregation"))?;
    if !aggregation.types.is_empty() && !aggregation.types.contains(&event_type) {
        let problem = format!("the aggregation {} takes no events of type `{event_type}`", aggregation.name);
        let hint = format!("it takes {}; name another with `aggregation: ...`", aggregation.types.join(", "));
        return Err(CompileError::new("type", problem).hint(hint));
    }
    Ok(Subject::Windows { index, aggregation: aggregation.name.clone(), event_type })
}

/// Refuses values out of range, and settings that would have no effect.
fn check_settings(file: &File) -> Result<(), CompileError> {
    let alert = file.alert.clone().unwrap_or_default();
    let forget_after = file.forget_after.unwrap_or(FORGET_AFTER);
    let keeps = alert.on_empty == OnEmpty::Keep;
    let (is_join, is_silence) = (file.join.is_some(), file.silent_for.is_some());
    let wrong = [
        ("version", file.version == Some(0), "versions start at 1".into()),
        ("name", file.name.trim().is_empty(), "it is empty".into()),
        ("history", file.history > MAX_HISTORY, format!("it is at most {MAX_HISTORY}")),
        ("alert.severity", alert.severity.trim().is_empty(), "it is empty".into()),
        ("alert.for", !(1..=MAX_IN_A_ROW).contains(&alert.in_a_row), format!("it is 1 to {MAX_IN_A_ROW} windows")),
        ("alert.cooldown", alert.cooldown.millis() < 0, "it is negative".into()),
        ("silent_for", file.silent_for.is_some_and(|span| span.millis() <= 0), "it must be positive".into()),
        ("forget_after", forget_after.millis() <= 0, "it must be positive".into()),
        (
            "silent_for",
            file.silent_for.is_some_and(|span| span >= forget_after),
            format!("it must be shorter than `forget_after`, which is {forget_after}"),
        ),
        (
            "forget_after",
            file.forget_after.is_some() && !is_silence && !keeps,
            "it needs `silent_for` or `on_empty: keep`".into(),
        ),
    ];
    if let Some((setting, _, problem)) = wrong.into_iter().find(|(_, is_wrong, _)| *is_wrong) {
        return Err(CompileError::new(setting, problem));
    }
    // Each setting, whether it is given, and whether a join or a silence would ignore it.
    let ignored = [
        ("type", file.event_type.is_some(), is_join),
        ("aggregation", file.aggregation.is_some(), is_join),
        ("match", file.matcher.is_some(), is_join),
        ("history", file.history > 1, is_join),
        ("silent_for", is_silence, is_join),
        ("alert.cooldown", alert.cooldown.millis() > 0, is_join),
        ("rules", !file.rules.is_empty(), is_silence),
        ("flow", file.flow.as_ref().is_some_and(|flow| *flow != json!({"all": []})), is_silence),
        ("evaluate", file.evaluate == Evaluate::OnUpdate, is_silence),
        ("alert.for", alert.in_a_row > 1, is_join || is_silence),
        ("alert.until", alert.until.is_some(), is_join || is_silence),
        ("alert.on_empty", keeps, is_join || is_silence),
    ];
    match ignored.into_iter().find(|(_, given, ignored)| *given && *ignored) {
        Some((setting, ..)) => {
            let beside = if is_join { "join" } else { "silent_for" };
            Err(CompileError::new(setting, format!("it has no meaning beside `{beside}`"))
                .hint("remove one of the two"))
        }
        None => Ok(()),
    }
}
