//! A decision on one event: what an `on_event` workflow would give if the event came now.

use std::sync::Arc;

use serde_json::Value as Json;
use weir_executor::workflow::Requests;
use weir_executor::{Subject, Workflow};
use weir_ingest::dedup::Deduplicator;
use weir_ingest::enrich::enrich;
use weir_ingest::parse::Parser;
use weir_ingest::record::{Item, Parsed, Position, Record};
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::period::Period;
use weir_schemas::reference::TableSet;
use weir_schemas::table::Tables;
use weir_schemas::time::zone::{CENTURY, now};
use weir_schemas::{Error, Result};
use weir_store::Store;

use super::periods::{self, Owners};
use super::{Answer, GLANCE, Source};
use crate::checkpoint::topology::Topology;
use crate::task::Task;
use crate::worker::{Handle, Probe, Refusal};

/// A request for a decision on an event, checked against the workflow.
pub struct EventQuestion {
    workflow: Arc<Workflow>,
    topology: Topology,
    tables: Arc<TableSet>,
    /// Enriched.
    parsed: Parsed,
    /// Encoded.
    key: String,
    requests: Requests,
    args: Json,
}

impl EventQuestion {
    /// `record` is read as any other is. Fails unless it holds one event, which the workflow would judge.
    pub fn new(
        config: &Config,
        workflow: &Arc<Workflow>,
        parser: &Parser,
        record: &str,
        tables: Arc<TableSet>,
        args: Json,
    ) -> Result<Self> {
        let name = workflow.name();
        let Subject::Events { event_type, .. } = workflow.subject() else {
            return Err(Error::usage(format!("`{name}` judges {}, not single events", workflow.subject()))
                .hint("give `key` in place of `event`, or give the workflow `evaluate: on_event`"));
        };
        let mut items = parser.items(record.as_bytes(), now(), &|| "http".into());
        let mut parsed = match (items.pop(), items.is_empty()) {
            (Some(Item::Event(parsed)), true) => parsed,
            (Some(Item::Reject(reject)), true) => {
                return Err(
                    Error::usage(format!("`event` is rejected, as {}", reject.reason.name())).detail(reject.detail)
                );
            }
            _ => return Err(Error::usage("`event` must hold exactly one event")),
        };
        if parsed.event.event_type() != event_type {
            let given = parsed.event.event_type();
            return Err(Error::usage(format!(
                "`{name}` judges events of type {event_type}, and this one is {given:.100}"
            )));
        }
        enrich(&mut parsed.event, config, &tables, &mut |_, _| {});
        let mut key = String::new();
        workflow.key_of(&parsed.event, &mut key).map_err(|cause| Error::usage("the event has no key").detail(cause))?;
        let requests = workflow.event_requests(&parsed.event, &key, &*tables);
        Ok(Self { workflow: workflow.clone(), topology: Topology::of(config), tables, parsed, key, requests, args })
    }

    /// The answer, if this process has all that it needs in memory and can look at once.
    pub fn answer_at_once(&self, run: &Handle) -> Option<Answer> {
        let periods = run.inspect_task(&self.topology.task_of(&self.key), GLANCE, |task| self.find_in(task))??;
        Some(self.judge(&periods))
    }

    /// The answer, if the task has all that it needs in memory.
    pub(crate) fn answer_in(&self, task: &Task) -> Option<Answer> {
        Some(self.judge(&self.find_in(task)?))
    }

    fn find_in(&self, task: &Task) -> Option<Vec<Option<Period>>> {
        periods::in_memory(task.keyed_stage(), &self.requests, self.unless(task.has_seen(&self.parsed)?))
    }

    /// A duplicate has been counted already.
    fn unless(&self, is_duplicate: bool) -> Option<&Event> {
        if is_duplicate { None } else { Some(&self.parsed.event) }
    }

    /// May wait for the task and for the store.
    pub fn answer(&self, config: &Config, run: Option<&Handle>, store: &dyn Store) -> Result<Answer> {
        let unseen = self.unless(self.is_stored(config, store)?);
        Ok(self.judge(&Owners::new(config, run, store)?.fetch(&self.requests, unseen)?))
    }

    fn is_stored(&self, config: &Config, store: &dyn Store) -> Result<bool> {
        if self.parsed.fingerprint.is_none() || self.requests.is_empty() {
            return Ok(false);
        }
        let mut deduplicator = Deduplicator::new(config, &Tables::of(config), Some(CENTURY.end));
        deduplicator.prefetch(&mut std::iter::once(&self.parsed), &mut |table, keys| store.get(table, keys))?;
        Ok(deduplicator.has_seen(&self.parsed))
    }

    /// Has the run store the event. Once that is durable, `reply` gets the periods as they were right after it, for
    /// [`Self::judge`]. If the run ends first, `reply` is dropped.
    pub fn record(
        &self,
        run: &Handle,
        reply: impl FnOnce(Vec<Option<Period>>) + Send + 'static,
    ) -> std::result::Result<(), Refusal> {
        let items = std::iter::once(Item::Event(self.parsed.clone())).collect();
        let probe = Probe { requests: self.requests.clone(), reply: Box::new(reply) };
        run.push(Record { next: Position::default(), received: now(), items }, Box::new(drop), Some(probe))
    }

    /// Runs the flow on the answers to its reads.
    pub fn judge(&self, periods: &[Option<Period>]) -> Answer {
        let event = &self.parsed.event;
        let is_stored = periods.iter().flatten().any(|period| period.as_of.is_some());
        Answer {
            decision: self.workflow.decide_event(event, &self.key, periods, &self.args, &self.tables),
            version: self.workflow.id(),
            as_of: event.time(),
            source: if is_stored { Source::Store } else { Source::Memory },
        }
    }
}
