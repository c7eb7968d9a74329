//! A workflow's `alert`, compiled.

use weir_schemas::expr::{Expr, Scope, Type};
use weir_schemas::time::span::{MINUTE, Span};

use super::Subject;
use super::compile::CompileError;
use super::file::{AlertSettings, File, Label};
use super::message::Message;

const RESOLVE_AFTER: Span = Span(10 * MINUTE);

#[derive(Clone, Debug)]
pub(crate) struct Alerting {
    pub settings: AlertSettings,
    pub until: Option<Expr>,
    pub message: Message,
    /// The labels that are expressions.
    pub labels: Vec<(String, Expr)>,
    /// The `when` of each entry of `escalate`.
    pub escalations: Vec<Expr>,
    /// `None` for windows, and for a join that gives none.
    pub resolve_after: Option<Span>,
}

impl Alerting {
    /// `scope` is that of the rules. All but `until` see the flow's `outputs` too.
    pub(super) fn compile(
        settings: AlertSettings,
        file: &File,
        subject: &Subject,
        mut scope: Scope,
        outputs: &[String],
    ) -> Result<Self, CompileError> {
        let until = settings.until.as_ref().map(|source| Expr::condition(source, &scope)).transpose();
        let until = until.map_err(|problem| CompileError::new("alert.until", problem))?;
        for name in outputs {
            scope.variable(name, Type::Any);
        }
        let name = file.name.replace('{', "{{").replace('}', "}}");
        let default = match file.silent_for {
            Some(span) => format!("{name}: {{key}} has been silent for {span}"),
            None => format!("{name}: {{key}}"),
        };
        let message = Message::compile(settings.message.as_ref().unwrap_or(&default), &scope);
        let message = message.map_err(|problem| CompileError::new("alert.message", problem))?;
        let mut labels = Vec::new();
        for (name, label) in &settings.labels {
            if let Label::Computed { expr } = label {
                let wrong = |problem| CompileError::new(&format!("alert.labels.{name}.expr"), problem);
                labels.push((name.clone(), Expr::compile(expr, &scope).map_err(wrong)?));
            }
        }
        let mut escalations = Vec::new();
        let mut severities = vec![&settings.severity];
        for (place, level) in settings.escalate.iter().enumerate() {
            let setting = |key| format!("alert.escalate[{place}].{key}");
            if level.severity.trim().is_empty() || severities.contains(&&level.severity) {
                return Err(CompileError::new(&setting("severity"), "it is empty, or is that of a lower level")
                    .hint("give each level a severity of its own; join two conditions with ||"));
            }
            severities.push(&level.severity);
            let when = Expr::condition(&level.when, &scope);
            escalations.push(when.map_err(|problem| CompileError::new(&setting("when"), problem))?);
        }
        let resolve_after = match subject {
            Subject::Events { .. } | Subject::Sequence => settings.resolve_after.or(Some(RESOLVE_AFTER)),
            Subject::Windows { .. } | Subject::Join { .. } => settings.resolve_after,
        };
        Ok(Self { settings, until, message, labels, escalations, resolve_after })
    }

    /// Each expression, with the setting that holds it.
    pub(super) fn expressions(&self) -> impl Iterator<Item = (String, &Expr)> {
        let until = self.until.iter().map(|expr| ("alert.until".into(), expr));
        let message = self.message.expressions().map(|expr| ("alert.message".into(), expr));
        let labels = self.labels.iter().map(|(name, expr)| (format!("alert.labels.{name}"), expr));
        let levels =
            self.escalations.iter().enumerate().map(|(place, expr)| (format!("alert.escalate[{place}]"), expr));
        until.chain(message).chain(labels).chain(levels)
    }

    /// The place in `escalate` of a severity.
    pub fn level_of(&self, severity: &str) -> Option<usize> {
        self.settings.escalate.iter().position(|level| level.severity == severity)
    }
}
