//! Changes a task's workflows, so that no episode of one that stops is left firing.
//!
//! A join's episodes leave memory once no partner can resolve them, so they are resolved from the table, a page to a
//! commit. The change itself comes last: if the owner dies before it, the next one finds the same work, and finishes it.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ops::ControlFlow;
use std::sync::Arc;

use weir_executor::alert::Alert;
use weir_executor::{Ending, Workflows};
use weir_schemas::Result;
use weir_schemas::zone::now;

use super::owner::Owner;
use crate::lookup::{Filter, Lookup, Subject};
use crate::registry::Registry;

const PAGE_BYTES: usize = 2 << 20;

impl Owner {
    pub fn set_workflows(&mut self, workflows: Arc<Workflows>) -> Result<()> {
        let ending = self.watched.task.read().analysis().executor().ending(&workflows);
        if self.role.judges() && !ending.is_empty() {
            self.resolve_released(&ending)?;
        }
        self.watched.task.write().set_workflows(workflows, now());
        Ok(())
    }

    fn resolve_released(&mut self, ending: &Ending) -> Result<()> {
        // From here on the table has every episode as it is.
        self.commit()?;
        self.pipeline.wait(0)?;
        let registry = Registry::new(self.store.clone(), self.config.clone());
        let (mut labels, mut after) = (BTreeMap::new(), None);
        loop {
            let mut page = self.released(ending, after)?;
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.id.clone());
            for alert in &mut page {
                alert.labels.clone_from(match labels.entry(alert.version) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => new.insert(registry.show(&alert.version.to_string())?.1.labels()),
                });
            }
            self.watched.task.write().rewrite(Vec::new(), |analysis, _| {
                page.into_iter().for_each(|alert| analysis.executor_mut().resolve_released(alert, now()));
            });
            self.commit()?;
        }
    }

    /// The next page of this task's episodes that end.
    fn released(&self, ending: &Ending, after: Option<String>) -> Result<Vec<Alert>> {
        let (mut page, mut bytes) = (Vec::new(), 0);
        let alerts = Lookup::new(&self.config, Subject::Alerts, Filter { after, ..Filter::default() })?;
        alerts.scan(&*self.store, &mut |row| {
            if let Some(alert) = Alert::of_join_row(row.cells())
                && ending.covers(&alert)
                && self.role.has(&alert.key)
            {
                bytes += row.cells.len();
                page.push(alert);
            }
            if bytes < PAGE_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(page)
    }
}
