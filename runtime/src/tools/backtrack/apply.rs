//! `backtrack --apply`: recomputed rows become ordinary commits of the owning task.
//!
//! A closed row and its state are one write. Open windows change in the checkpoint, and their rows follow from there.

use std::sync::Arc;

use weir_executor::Workflow;
use weir_executor::catalog::Version;
use weir_schemas::config::Config;
use weir_schemas::{Error, Millis, Result};
use weir_store::Store;

use super::engine::Engine;
use super::{Control, Listener, Request, Summary, TablesAsOf};
use crate::checkpoint::snapshot::Snapshot;
use crate::checkpoint::topology::Topology;
use crate::registry::Registry;
use crate::task::driver::Driver;
use crate::task::{Command, Step};

/// Is refused while a run has the store. If it is cut short, every row is either old or new, and it can be run again.
pub fn apply(
    config: &Arc<Config>,
    store: Arc<dyn Store>,
    request: &Request,
    control: &Control,
    listener: Listener<'_>,
) -> Result<Summary> {
    apply_with(config, store, request, TablesAsOf::Then, control, listener)
}

/// As [`apply`], with a choice of tables for the alerts that it compares.
pub fn apply_with(
    config: &Arc<Config>,
    store: Arc<dyn Store>,
    request: &Request,
    tables: TablesAsOf,
    control: &Control,
    listener: Listener<'_>,
) -> Result<Summary> {
    let registry = Registry::new(store.clone(), config.clone());
    let workflow = request.workflow.as_ref().map(|workflow| published(&registry, workflow)).transpose()?;
    let request = Request { workflow, ..request.clone() };
    crate::run::with_main_task(config, &store, |runner| {
        let workflows = runner.task(|task| task.keyed_stage().workflows().clone());
        // From here on the tables and the checkpoint agree, also about aggregations that are new.
        runner.finish([Step::Refresh])?;
        runner.commit()?;
        runner.committer.wait(0)?;
        let mut snapshot = Snapshot::read_as(&*store, Topology(None))?;
        for (_, manifest) in &mut snapshot.tasks {
            manifest.published = manifest.last_commit();
        }

        let mut write = |rows, newest| {
            runner.execute(Command::Rewrite { rows, newest })?;
            runner.commit()
        };
        let engine = Engine::new(config, &*store, &snapshot, &workflows, &request, listener, Some(&mut write))?;
        let outcome = engine.run(tables, control)?;
        runner.execute(Command::ReplaceOpen { recomputed: outcome.open, deletes: outcome.open_deletes })?;
        if request.period == (Millis::MIN..Millis::MAX) {
            runner.execute(Command::MarkCurrent)?;
        }
        Ok(outcome.summary)
    })
    .map(|(summary, _)| summary)
}

/// Rows may name only a version that anyone can look up later.
fn published(registry: &Registry, wanted: &Workflow) -> Result<Arc<Workflow>> {
    let id = wanted.id();
    let is_same = |known: &Version| {
        known.id.workflow == id.workflow
            && known.digest == wanted.digest()
            && [0, known.id.version].contains(&id.version)
    };
    let found = registry.list()?.into_iter().map(|listed| listed.version).rfind(is_same).ok_or_else(|| {
        Error::usage(format!("--apply needs a published version, and {} is not one", wanted.origin()))
            .hint("publish it with `weir workflow publish`, or leave out --apply to only see the differences")
    })?;
    registry.compile(found.id).map(Arc::new)
}
