//! A workflow's own tests: their events go through the same task as a run's, and the alerts and decisions must be
//! just those expected.

mod decisions;

use std::collections::HashSet;
use std::io::{Cursor, Read};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value as Json, json};
use weir_executor::alert::Alert;
use weir_executor::workflow::{Expected, State, Test, TestEvents};
use weir_executor::{Workflow, Workflows};
use weir_ingest::parse::Parser;
use weir_ingest::record::Item;
use weir_ingest::source::files::Reader;
use weir_schemas::config::Config;
use weir_schemas::reference::TableSet;
use weir_schemas::time::{bound, zone};
use weir_schemas::{Error, Millis, Result};

use self::decisions::Asker;
use super::local::LocalRunner;
use crate::reference;
use crate::task::driver::Driver;
use crate::task::{Diagnostics, Step, Task};

const CHUNK: usize = 64 << 10;

/// How one test went. The alerts are in the form that `tests` takes, ready to be pasted there.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    /// The workflow's name.
    pub workflow: String,
    /// The test's name.
    pub test: String,
    /// Whether the alerts and decisions were just those expected.
    pub passed: bool,
    /// Expected, and not raised.
    pub missing: Vec<Expected>,
    /// Raised, and not expected.
    pub unexpected: Vec<Expected>,
    /// A line for each decision that was not as expected.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<String>,
    /// If it failed: the expression errors, which may be why.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
}

impl Outcome {
    /// A line for each alert that is missing or unexpected, each wrong decision, and each kind of error.
    pub fn problems(&self) -> Vec<String> {
        let missing = self.missing.iter().map(|alert| format!("expected, not raised: {}", json!(alert)));
        let unexpected = self.unexpected.iter().map(|alert| format!("raised, not expected: {}", json!(alert)));
        missing.chain(unexpected).chain(self.decisions.iter().chain(&self.errors).cloned()).collect()
    }
}

/// Runs every test of the workflow, alone and with no store.
pub fn run(workflow: &Workflow, config: &Config) -> Result<Vec<Outcome>> {
    let shared = Arc::new(workflow.clone());
    let alone = Arc::new(Workflows::default().only(shared.clone()));
    let parser = Parser::new(config)?;
    let run_one = |test: &Test| {
        let tables = Arc::new(tables_of(test, config)?);
        let mut runner = LocalRunner::new(config, alone.clone(), tables.clone());
        feed(open(&test.events, workflow.folder())?, &parser, &mut runner)?;
        let asker = Asker { config, workflow: &shared, parser: &parser, tables, task: runner.task() };
        let decisions = asker.wrong_decisions(test)?;
        let raised = runner.end()?.iter().map(|alert| describe(alert, config.offset())).collect();
        let expected = test.alerts.iter().map(|each| normalised(each, config.offset())).collect::<Result<_>>()?;
        let (missing, unexpected) = unpaired(expected, raised);
        let passed = missing.is_empty() && unexpected.is_empty() && decisions.is_empty();
        let errors = if passed { Vec::new() } else { errors_of(runner.task()) };
        Ok(Outcome {
            workflow: workflow.name().into(),
            test: test.name.clone(),
            passed,
            missing,
            unexpected,
            decisions,
            errors,
        })
    };
    let located = |test: &Test, error: Error| Error {
        message: format!("{}: test `{}`: {}", workflow.origin(), test.name, error.message),
        ..error
    };
    workflow.tests().iter().map(|test| run_one(test).map_err(|error| located(test, error))).collect()
}

fn open(events: &TestEvents, folder: Option<&Path>) -> Result<Reader> {
    let (name, input): (_, Box<dyn Read + Send>) = match events {
        TestEvents::File(path) => {
            let refusal = || Error::usage("a file cannot be read from here").hint("write the events inline");
            let path = folder.ok_or_else(refusal)?.join(path);
            let unreadable = |error| Error::usage(format!("cannot read {}", path.display())).detail(error);
            (path.display().to_string(), Box::new(std::fs::File::open(&path).map_err(unreadable)?))
        }
        TestEvents::Inline(events) => {
            let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
            ("events".into(), Box::new(Cursor::new(lines)))
        }
    };
    Reader::new(&name, input, CHUNK, false)
}

fn errors_of(task: &Task) -> Vec<String> {
    let Diagnostics { faults, workflow_errors, .. } = task.diagnostics();
    let of_settings = faults.into_iter().map(|(place, errors)| (errors.count, format!("{place}: {}", errors.example)));
    let of_workflow = workflow_errors.into_iter().map(|errors| (errors.count, errors.example));
    of_settings
        .chain(of_workflow)
        .map(|(count, example)| format!("expression errors: {count}, such as: {example}"))
        .collect()
}

/// The test's own rows, and else those of each table's `file`.
fn tables_of(test: &Test, config: &Config) -> Result<TableSet> {
    let mut unlisted = config.clone();
    for (_, table) in unlisted.tables.iter_mut().filter(|(name, _)| test.tables.contains_key(*name)) {
        table.file = None;
    }
    let mut tables = reference::of_files(&unlisted)?;
    for (name, rows) in &test.tables {
        let (place, table) = reference::find(config, name)?;
        for (number, row) in rows.iter().enumerate() {
            let wrong = |cause| Error::usage(format!("tables.{name}[{number}]: {cause}"));
            let (key, row) = reference::row_of(&table.key, &json!(row).to_string()).map_err(wrong)?;
            Arc::make_mut(&mut tables.0[place]).rows.put(&key, &row);
        }
    }
    Ok(tables)
}

fn feed(mut reader: Reader, parser: &Parser, runner: &mut LocalRunner) -> Result<()> {
    while let Some(record) = reader.read(parser, zone::now)? {
        for item in &record.items {
            if let Item::Reject(reject) = item {
                return Err(Error::usage(format!("{}: {}", reject.origin, reject.detail)));
            }
        }
        runner.finish([Step::Record { lane: 0, record }])?;
    }
    runner.finish([])
}

fn describe(alert: &Alert, offset: Millis) -> Expected {
    Expected {
        key: Some(alert.key.clone()),
        window: Some(zone::iso(alert.window_start, offset)),
        resolved: alert.resolved_window_start.map(|start| zone::iso(start, offset)),
        state: Some(if alert.resolved_at.is_some() { State::Resolved } else { State::Firing }),
        severity: Some(alert.severity.clone()),
        message: Some(alert.message.clone()),
        outputs: serde_json::from_str(&alert.outputs).unwrap_or_default(),
    }
}

/// With its times written as [`describe`] writes them.
fn normalised(expected: &Expected, offset: Millis) -> Result<Expected> {
    let time = |text: &Option<String>| {
        let wrong = |text| Error::usage(format!("`{text}` is not a time")).hint("write it like 2025-03-01T10:00:00Z");
        let time = text.as_ref().map(|text| bound::calendar(text, offset).ok_or_else(|| wrong(text))).transpose();
        time.map(|time| time.map(|time| zone::iso(time, offset)))
    };
    Ok(Expected { window: time(&expected.window)?, resolved: time(&expected.resolved)?, ..expected.clone() })
}

/// Whether `raised` has all that `expected` has. 75 and 75.0 are the same.
fn covers(raised: &Json, expected: &Json) -> bool {
    match expected {
        Json::Object(fields) => fields.iter().all(|(name, value)| covers(&raised[name], value)),
        Json::Number(number) if number.is_f64() => raised.as_f64() == number.as_f64(),
        _ => raised == expected,
    }
}

/// Pairs as many as can be paired, so that a vague expectation never takes the alert that a precise one needs.
fn unpaired(expected: Vec<Expected>, raised: Vec<Expected>) -> (Vec<Expected>, Vec<Expected>) {
    fn pair(wish: usize, fits: &[Vec<usize>], owners: &mut [Option<usize>], tried: &mut HashSet<usize>) -> bool {
        let free = fits[wish].iter().find(|alert| owners[**alert].is_none());
        let found = free.or_else(|| {
            let mut alerts = fits[wish].iter();
            alerts.find(|at| tried.insert(**at) && owners[**at].is_some_and(|owner| pair(owner, fits, owners, tried)))
        });
        found.inspect(|alert| owners[**alert] = Some(wish)).is_some()
    }

    let alerts: Vec<_> = raised.iter().map(|alert| json!(alert)).collect();
    let fitting = |wish: Json| (0..alerts.len()).filter(|alert| covers(&alerts[*alert], &wish)).collect();
    let fits: Vec<Vec<usize>> = expected.iter().map(|wish| fitting(json!(wish))).collect();
    let mut owners = vec![None; raised.len()];
    let missing =
        expected.into_iter().enumerate().filter(|(wish, _)| !pair(*wish, &fits, &mut owners, &mut HashSet::new()));
    let missing = missing.map(|(_, wish)| wish).collect();
    (missing, raised.into_iter().zip(owners).filter(|(_, owner)| owner.is_none()).map(|(alert, _)| alert).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(alerts: &str) -> Result<Outcome> {
        let event =
            |key| format!("{{id: 1, type: t, body: 90, source: {{time: '2025-03-01T10:01:00Z', principals: {key}}}}}");
        let (a, b, config) = (event("a"), event("b"), Config::default());
        let text = format!(
            "id: 1\nname: w\ntype: t\nflow: {{output: {{n: count}}}}\nalert: {{}}\n\
             tests: [{{name: two keys, events: [{a}, {a}, {b}], alerts: {alerts}}}]"
        );
        Ok(run(&Workflow::parse("w.yaml", &text, None, &config)?, &config)?.remove(0))
    }

    #[test]
    fn the_alerts_must_be_just_those_expected() {
        for (first, second) in [("a", "b"), ("b", "a")] {
            let alerts =
                format!("[{{state: firing}}, {{key: {first}, window: '2025-03-01 10:00', outputs: {{n: 1.0}}}}]");
            assert!(outcome(&alerts).unwrap().passed);
            let failed = outcome(&format!("[{{key: {first}}}, {{key: c}}]")).unwrap();
            assert!(!failed.passed);
            assert_eq!(
                [&failed.missing[0].key, &failed.unexpected[0].key].map(Option::as_deref),
                [Some("c"), Some(second)]
            );
        }
        assert!(outcome("[{window: soon}]").unwrap_err().message.contains("test `two keys`: `soon` is not a time"));
    }
}
