//! Checks and compiles a workflow's `sequence`.

use serde_json::json;
use weir_schemas::expr::{Expr, Scope};
use weir_schemas::key::KeyExpr;
use weir_schemas::sequence::{self, Pattern, Step};

use super::compile::{CompileError, check_name};
use super::file::{SequenceSettings, StepSettings};

/// Of all the steps together.
const MAX_EVENTS: usize = 100;

/// `scope` has what every `where` can name, beside `key` and the earlier steps.
pub(super) fn compile(settings: &SequenceSettings, key: KeyExpr, scope: &Scope) -> Result<Pattern, CompileError> {
    if settings.within.millis() <= 0 {
        return Err(CompileError::new("sequence.within", "it must be positive").hint("write it like 15m"));
    }
    let events: usize = settings.steps.iter().map(|step| step.times.unwrap_or(1) as usize).sum();
    if settings.steps.is_empty() || events > MAX_EVENTS {
        return Err(CompileError::new("sequence.steps", format!("a sequence takes 1 to {MAX_EVENTS} events"))
            .hint("to count more events than that, use a window or `read`"));
    }
    let mut steps: Vec<Step> = Vec::new();
    for (place, written) in settings.steps.iter().enumerate() {
        let setting = |key: &str| format!("sequence.steps[{place}].{key}");
        if let Some((key, problem, hint)) = mistake_in(written, place, settings.steps.len()) {
            return Err(CompileError::new(&setting(key), problem).hint(hint));
        }
        let mut scope = scope.clone();
        sequence::declare(&mut scope, &steps);
        check_name(&setting("name"), &written.name, &scope)?;
        let test = written.test.as_ref().map(|source| Expr::condition(source, &scope)).transpose();
        let hint = "it sees its own event's fields, such as `body`, and the earlier steps by name";
        steps.push(Step {
            name: written.name.clone(),
            event_type: written.event_type.clone(),
            test: test.map_err(|problem| CompileError::new(&setting("where"), problem).hint(hint))?,
            times: written.times.map(|times| times as usize),
            is_next: written.next,
            is_absent: written.absent,
        });
    }
    let digest = super::digest(&json!([settings, key.to_string()]));
    Ok(Pattern { key, within: settings.within.millis(), steps, digest })
}

/// The key that is wrong, the problem and a hint.
fn mistake_in(step: &StepSettings, place: usize, steps: usize) -> Option<(&'static str, &'static str, &'static str)> {
    if step.event_type.is_empty() {
        Some(("type", "it is empty", "name an event type"))
    } else if step.times == Some(0) {
        Some(("times", "it must be positive", "for an event that must not come, write `absent: true`"))
    } else if step.absent && (place == 0 || place + 1 < steps) {
        Some(("absent", "only the last of several steps can be absent", "for a key with no events, use `silent_for`"))
    } else if step.absent && (step.next || step.times.is_some()) {
        Some(("absent", "it has no meaning beside `next` or `times`", "remove one of the two"))
    } else if step.next && place == 0 && step.times <= Some(1) {
        Some(("next", "the first event has none before it", "put `next` on the step that must follow at once"))
    } else {
        None
    }
}
