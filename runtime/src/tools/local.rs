//! Runs a task on a store in memory, for its alerts alone.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_executor::Workflows;
use weir_executor::alert::Alert;
use weir_ingest::record::Position;
use weir_ingest::source::inbox::Origin;
use weir_schemas::config::Config;
use weir_schemas::reference::TableSet;
use weir_schemas::table::TableRole;
use weir_schemas::time::zone::now;
use weir_schemas::{Millis, Result};
use weir_store::Store;
use weir_store::memory::MemoryStore;

use crate::task::driver::{self, Driver, TaskAccess};
use crate::task::{Pause, Step, Task};

/// Takes its input as one file, which is the partition 0.
pub(super) struct LocalRunner {
    task: Task,
    store: MemoryStore,
    now: Millis,
    published: u64,
    has_ended: bool,
    alerts: BTreeMap<String, Alert>,
}

impl LocalRunner {
    pub fn new(config: &Config, workflows: Arc<Workflows>, tables: Arc<TableSet>) -> Self {
        let mut task = Task::detached(&Arc::new(Config { notify: Vec::new(), ..config.clone() }));
        let now = now();
        task.set_workflows(workflows, now);
        task.set_tables(tables);
        let begin = Step::Begin { lane: 0, name: "events".into(), origin: Origin::Stream, start: Position::default() };
        task.feed([Step::Lanes(1), begin]);
        Self { task, store: MemoryStore::default(), now, published: 0, has_ended: false, alerts: BTreeMap::new() }
    }

    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Ends the file. Gives each episode as it ended up, in the order of their windows.
    pub fn end(&mut self) -> Result<Vec<Alert>> {
        self.finish([])?;
        self.has_ended = true;
        self.finish([Step::End])?;
        self.commit()?;
        Ok(std::mem::take(&mut self.alerts).into_values().collect())
    }

    /// Frees the DWS rows that no workflow can read again.
    fn forget_old_windows(&self) {
        let stage = self.task.keyed_stage();
        for (place, aggregation) in stage.aggregations().enumerate() {
            let mut first_judged = aggregation.first_open();
            if !self.has_ended {
                first_judged = first_judged.min(aggregation.first_unexpired());
            }
            let first_read = first_judged - stage.windows_needed(place);
            self.store.forget_before(aggregation.table(), &aggregation.assigner().key_bound(first_read));
        }
    }
}

impl TaskAccess for LocalRunner {
    fn with_task<T>(&mut self, act: impl FnOnce(&mut Task) -> T) -> T {
        act(&mut self.task)
    }
}

impl Driver for LocalRunner {
    fn advance(&mut self) -> Result<Pause> {
        let mut store: &dyn Store = &self.store;
        driver::advance(&mut self.task, &mut store, self.now, self.published)
    }

    fn commit(&mut self) -> Result<()> {
        let (sealed, alerts) = self.task.seal_with_alerts(self.now);
        self.alerts.extend(alerts.into_iter().map(|alert| (alert.id.clone(), alert)));
        let mut rows = sealed.commit.outbox.rows;
        rows.retain(|rows| matches!(rows.table.role, TableRole::Events | TableRole::Seen | TableRole::Windows));
        self.published = sealed.commit.number;
        self.store.write(&rows, self.now + self.published as Millis)?;
        self.forget_old_windows();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use weir_ingest::parse::Parser;
    use weir_ingest::record::Record;
    use weir_schemas::table::Tables;
    use weir_schemas::time::span::MINUTE;

    use super::*;
    use crate::testing::{TEN, event};

    #[test]
    fn it_holds_only_the_sliding_rows_that_can_still_change() {
        let config = Config::parse("aggregations: [{name: a, size: 1h, slide: 1m, allowed_lateness: 5m}]").unwrap();
        let (parser, mut runner) =
            (Parser::new(&config).unwrap(), LocalRunner::new(&config, Arc::default(), Arc::default()));
        for minute in 0..1000 {
            let text = event("t", TEN + minute * MINUTE, "a", 1).to_string();
            let items = parser.items(text.as_bytes(), now(), &String::new);
            let record = Record { next: Position::default(), received: now(), items };
            runner.finish([Step::Record { lane: 0, record }]).unwrap();
        }
        runner.commit().unwrap();
        let held = runner.store.select(&Tables::of(&config).windows[0], |_| true).len();
        assert!((1..100).contains(&held), "{held}");
    }
}
