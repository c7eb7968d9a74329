//! What is allowed in a workflow, but cannot do what it seems to.

use weir_schemas::config::Config;
use weir_schemas::config::map::Locator;
use weir_schemas::expr::{Expr, Input, Value};

use super::file::{File, Label};
use super::{OnEmpty, Subject, Workflow, facts};

pub(super) fn of(workflow: &Workflow, file: &File, config: &Config) -> Vec<String> {
    let mut warnings: Vec<_> =
        workflow.flow.unused().map(|rule| format!("the flow never uses the rule `{rule}`")).collect();
    let is_sequence = workflow.subject == Subject::Sequence;
    if workflow.has_alert() && workflow.silent_for.is_none() && !is_sequence && workflow.flow.rules.is_empty() {
        let example = if matches!(workflow.subject, Subject::Events { .. }) { "value > 100" } else { "matches > 0" };
        warnings.push(format!("with `alert` and no rules, everything fires; add a rule such as `{example}`"));
    }
    if is_sequence && !workflow.has_alert() {
        warnings.push("a sequence with no `alert` does nothing; add `alert: {}`".into());
    }
    if matches!(workflow.subject, Subject::Events { .. }) && file.aggregation.is_some() {
        warnings.push(
            "with `on_event`, `aggregation` only says when an event is too late; each `read` names its own".into(),
        );
    }
    warnings.extend(workflow.expressions().into_iter().flat_map(|(_, expr)| expr.warnings()).cloned());
    about_alert(workflow, &mut warnings);
    about_types(workflow, config, &mut warnings);
    for read in workflow.reads.iter().filter(|read| read.key.is_some() && config.cluster.is_some()) {
        warnings.push(format!(
            "`read.{}` is by another key than the workflow's, so in a cluster it comes from the table: \
             it can lag, and a backtrack may give other alerts",
            read.name
        ));
    }
    warnings
}

fn about_alert(workflow: &Workflow, warnings: &mut Vec<String>) {
    let Some(settings) = workflow.alerting.as_ref().map(|alerting| &alerting.settings) else { return };
    if matches!(workflow.subject, Subject::Windows { .. }) && settings.on_empty != OnEmpty::Evaluate {
        for (name, _) in workflow.flow.rules.iter().filter(|(_, rule)| needs_no_events(rule)) {
            warnings.push(format!(
                "the rule `{name}` needs `count` to be 0, and empty windows are not judged; \
                 add `on_empty: evaluate` to `alert`, or use `silent_for`"
            ));
        }
    }
    let has_braces = |text: &str| text.split_once('{').is_some_and(|(_, rest)| rest.contains('}'));
    let severities = settings.escalate.iter().map(|level| &level.severity).chain([&settings.severity]);
    for severity in severities.filter(|severity| has_braces(severity)) {
        warnings.push(format!("the braces in the severity `{severity}` are sent as they are; use `alert.escalate`"));
    }
    for (name, label) in &settings.labels {
        if matches!(label, Label::Text(text) if has_braces(text)) {
            warnings.push(format!("the braces in the label `{name}` are sent as they are; write {{expr: ...}}"));
        }
    }
}

/// Whether it is false for every count from 1 that is tried, whatever else the window holds, and not for 0.
fn needs_no_events(rule: &Expr) -> bool {
    let is_false_at = |count: i64| {
        let variables = |number| if number == facts::COUNT { count.into() } else { Value::Null };
        rule.holds(Input { events: [None, None], variables: &variables }) == Ok(false)
    };
    rule.reads(facts::COUNT) && !is_false_at(0) && (1..=100).chain([1_000, 1_000_000, i64::MAX]).all(is_false_at)
}

fn about_types(workflow: &Workflow, config: &Config, warnings: &mut Vec<String>) {
    let mut named = workflow.named_types();
    if let Subject::Join { index, name } = &workflow.subject {
        let join = &config.joins[*index];
        for (side, event_type) in [("left", &join.left), ("right", &join.right)] {
            named.push((format!("joins.{name}.{side}"), event_type));
            if config.joins.iter().any(|other| other.name == *event_type && other.name != *name) {
                warnings.push(format!(
                    "the {side} side of join {name} is `{event_type}`, the name of another join; \
                     a side is an event type, and a join's rows are no events, so use a `sequence`"
                ));
            }
        }
    }
    let fixed = config.mappings().into_iter().map(|mapping| match mapping.event_type {
        Locator::Fixed(event_type) => Some(event_type),
        _ => None,
    });
    let Some(given) = fixed.collect::<Option<Vec<_>>>().filter(|given| !given.is_empty()) else { return };
    for (setting, event_type) in named.iter().filter(|(_, named)| given.iter().all(|given| given != named)) {
        warnings.push(format!("`{setting}` is `{event_type}`, but `map` gives only: {}", given.join(", ")));
    }
}
