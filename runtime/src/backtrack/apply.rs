//! `backtrack --apply`: recomputed rows become ordinary commits of the owning task.
//!
//! A closed row and its state are one write. Open windows change in the checkpoint, and their rows follow from there.

use std::sync::Arc;

use weir_executor::Workflow;
use weir_schemas::config::Config;
use weir_schemas::{Error, Millis, Result};
use weir_store::Store;

use super::engine::Engine;
use super::{Control, Listener, Request, Summary};
use crate::live::owner::Owner;
use crate::registry::Registry;
use crate::shards::Division;
use crate::snapshot::Snapshot;
use crate::task::Step;

/// Is refused while a run has the store. If it is cut short, every row is either old or new, and it can be run again.
pub fn apply(
    config: &Arc<Config>,
    store: Arc<dyn Store>,
    request: &Request,
    control: &Control,
    listener: Listener<'_>,
) -> Result<Summary> {
    let registry = Registry::new(store.clone(), config.clone());
    let workflow = request.workflow.as_ref().map(|workflow| published(&registry, workflow)).transpose()?;
    let request = Request { workflow, ..request.clone() };
    Owner::briefly(config, &store, |owner| {
        let workflows = owner.watched.task.read().analysis().workflows().clone();
        // From here on the tables and the checkpoint agree, also about aggregations that are new.
        owner.finish([Step::Refresh])?;
        owner.commit()?;
        owner.pipeline.wait(0)?;
        let mut snapshot = Snapshot::read_as(&*store, Division(None))?;
        snapshot.tasks.iter_mut().for_each(|(_, pointer)| pointer.published = pointer.last_commit());

        let mut write = |rows, newest: Vec<_>| {
            owner.watched.task.write().rewrite(rows, |analysis, _| {
                analysis.aggregations_mut().zip(newest).for_each(|(live, newest)| live.rewritten(newest, None));
            });
            owner.commit()
        };
        let engine = Engine::new(config, &*store, &snapshot, &workflows, &request, listener, Some(&mut write))?;
        let outcome = engine.run(control)?;
        let (open, deletes): (Vec<_>, Vec<_>) = outcome.open.into_iter().map(Option::unzip).unzip();
        owner.watched.task.write().rewrite(deletes.into_iter().flatten().collect(), |analysis, progress| {
            analysis.aggregations_mut().zip(open).for_each(|(live, open)| live.rewritten(None, open));
            if request.period == (Millis::MIN..Millis::MAX) {
                progress.aggregations.values_mut().for_each(|frontier| frontier.outdated = false);
            }
        });
        Ok(outcome.summary)
    })
    .map(|(summary, _)| summary)
}

/// Rows may name only a version that anyone can look up later.
fn published(registry: &Registry, wanted: &Workflow) -> Result<Arc<Workflow>> {
    let (workflows, id) = (registry.load()?, wanted.id());
    let same = |known: &&Arc<Workflow>| {
        known.id().workflow == id.workflow
            && known.digest() == wanted.digest()
            && [0, known.id().version].contains(&id.version)
    };
    workflows.all().filter(same).last().cloned().ok_or_else(|| {
        Error::usage(format!("--apply needs a published version, and {} is not one", wanted.origin()))
            .hint("publish it with `weir workflow publish`, or leave out --apply to only see the differences")
    })
}
