//! The `decisions` of a workflow's test.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use weir_executor::workflow::{ExpectedDecision, Test};
use weir_executor::{Decision, Workflow};
use weir_ingest::parse::Parser;
use weir_schemas::config::Config;
use weir_schemas::reference::TableSet;
use weir_schemas::{Error, Result};

use super::covers;
use crate::query::decide::{EventQuestion, Key, Question};
use crate::task::Task;

/// Asks a task for decisions.
pub struct Asker<'a> {
    pub config: &'a Config,
    pub workflow: &'a Arc<Workflow>,
    pub parser: &'a Parser,
    pub tables: Arc<TableSet>,
    pub task: &'a Task,
}

impl Asker<'_> {
    /// A line for each that is not as expected.
    pub fn wrong_decisions(&self, test: &Test) -> Result<Vec<String>> {
        if test.args.is_some() && test.decisions.is_empty() {
            return Err(
                Error::usage("`args` is for `decisions`, and there are none").hint("alerts are judged without `args`")
            );
        }
        let mut wrong = Vec::new();
        for (place, expected) in test.decisions.iter().enumerate() {
            let located = |error: Error| Error { message: format!("decisions[{place}]: {}", error.message), ..error };
            let Decision { result, outputs, .. } =
                self.ask(expected, json!(expected.args.as_ref().or(test.args.as_ref()))).map_err(located)?;
            let outputs = Json::Object(outputs);
            let wanted = match expected.result {
                Some(result) => json!({"result": result, "outputs": expected.outputs}),
                None => json!({"outputs": expected.outputs}),
            };
            match result {
                Ok(result) if expected.result.is_none_or(|it| it == result) && covers(&outputs, &wanted["outputs"]) => {
                }
                Ok(result) => wrong.push(format!(
                    "decisions[{place}]: expected {wanted}, got {}",
                    json!({"result": result, "outputs": outputs})
                )),
                Err(cause) => wrong.push(format!("decisions[{place}]: expected {wanted}, got an error: {cause}")),
            }
        }
        Ok(wrong)
    }

    fn ask(&self, expected: &ExpectedDecision, args: Json) -> Result<Decision> {
        let (config, stage, tables) = (self.config, self.task.keyed_stage(), self.tables.clone());
        let answer = match (&expected.event, &expected.key) {
            _ if expected.result.is_none() && expected.outputs.is_empty() => {
                return Err(Error::usage("it expects nothing").hint("give `result` or `outputs`"));
            }
            (Some(event), None) => {
                EventQuestion::new(config, self.workflow, self.parser, &event.to_string(), tables, args)?
                    .answer_in(self.task)
            }
            (None, Some(key)) => {
                let question =
                    Question::new(config, stage.workflows(), self.workflow, &Key::Joined(key.clone()), args)?;
                question.with_tables(tables).answer_in(stage)
            }
            _ => return Err(Error::usage("give either `event` or `key`")),
        };
        let too_many = || Error::usage("the test's events do not fit `memory`").hint("use fewer of them, or raise it");
        Ok(answer.ok_or_else(too_many)?.decision)
    }
}
