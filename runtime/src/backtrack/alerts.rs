//! Compares recomputed episodes with the stored ones of the same workflows, by `alertId`.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use weir_executor::alert::Alert;
use weir_executor::{Subject, Workflow};
use weir_schemas::config::Config;
use weir_schemas::packed::Cells;
use weir_schemas::rows::Rows;
use weir_schemas::span::DAY;
use weir_schemas::table::{Tables, alert};
use weir_schemas::window::VersionId;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use super::late::Lateness;
use super::{AlertDifference, Change, Summary};
use crate::lookup::{self, Filter, Lookup};
use crate::shards::Stage;
use crate::snapshot::Snapshot;

/// An episode that had been going on for longer than this at the start of a period is taken to start afresh.
const MOST_WARM_UP: Millis = 7 * DAY;
/// A store with no more events than this is replayed from its first, which is exact for every workflow.
const SMALL_STORE: u64 = 250_000;

/// Of each workflow and key, the period of its last episodes that follow so closely that each may have decided when the
/// next fired, as through a `cooldown`.
#[derive(Default)]
struct Chains(BTreeMap<(u64, String), Range<Millis>>);

impl Chains {
    /// Takes the period that an episode rests on and bears on. Episodes come oldest first.
    fn add(&mut self, workflow: u64, key: &str, period: Range<Millis>) {
        let chain = self.0.entry((workflow, key.into())).or_insert(period.clone());
        *chain = if period.start <= chain.end { chain.start..chain.end.max(period.end) } else { period };
    }

    /// The start of the longest that goes on at `time`.
    fn start_for(&self, time: Millis) -> Millis {
        self.0.values().filter(|chain| chain.end >= time).map(|chain| chain.start).fold(time, Millis::min)
    }
}

pub struct Episodes<'a> {
    config: &'a Config,
    /// The workflows that run, by id.
    running: BTreeMap<u64, Arc<Workflow>>,
    period: Range<Millis>,
    recomputed: BTreeMap<String, AlertDifference>,
}

fn describe(change: Change, cells: Cells<'_>) -> AlertDifference {
    AlertDifference {
        change,
        alert_id: cells.text(alert::ALERT_ID).into(),
        workflow_version: cells.text(alert::WORKFLOW_VERSION).into(),
        name: cells.text(alert::NAME).into(),
        severity: cells.text(alert::SEVERITY).into(),
        principals: cells.text(alert::PRINCIPALS).into(),
        event_type: cells.text(alert::TYPE).into(),
        message: cells.text(alert::MESSAGE).into(),
        window_start: cells.int(alert::WINDOW_START).unwrap_or_default(),
        resolved_window_start: cells.int(alert::RESOLVED_WINDOW_START),
        late: false,
    }
}

impl<'a> Episodes<'a> {
    pub fn new(config: &'a Config, running: &[Arc<Workflow>], period: Range<Millis>) -> Self {
        let running = running.iter().map(|workflow| (workflow.id().workflow, workflow.clone())).collect();
        Self { config, running, period, recomputed: BTreeMap::new() }
    }

    /// The events that the join rows of the period can hold.
    pub fn span_of_joins(&self) -> impl Iterator<Item = Range<Millis>> {
        let joins = self.running.values().filter(|workflow| matches!(workflow.subject(), Subject::Join { .. }));
        joins.map(|workflow| self.period.start..self.period.end.saturating_add(workflow.reach(self.config) + 1))
    }

    fn workflow_of(&self, version: &str) -> Option<&Arc<Workflow>> {
        self.running.get(&version.parse::<VersionId>().ok()?.workflow)
    }

    fn scan(
        &self,
        store: &dyn Store,
        period: Range<Millis>,
        visit: &mut dyn FnMut(Cells<'_>, &Workflow),
    ) -> Result<()> {
        if self.running.is_empty() {
            return Ok(());
        }
        Lookup::new(self.config, lookup::Subject::Alerts, Filter { period, ..Filter::default() })?.scan(
            store,
            &mut |row| {
                let cells = row.cells();
                if let Some(workflow) = self.workflow_of(cells.text(alert::WORKFLOW_VERSION))
                    && cells.int(alert::SHADOW) == Some(0)
                {
                    visit(cells, workflow);
                }
                ControlFlow::Continue(())
            },
        )
    }

    /// Where to start so that the episodes at `time` are as they were: before all that the workflows can remember, and
    /// before each chain of episodes that was going on then.
    pub fn warm_up(&self, store: &dyn Store, snapshot: &Snapshot, time: Millis) -> Result<Millis> {
        if !self.running.is_empty() && snapshot.counts().stored <= SMALL_STORE {
            return Ok(Millis::MIN);
        }
        let reach = self.running.values().map(|workflow| workflow.reach(self.config)).max().unwrap_or_default();
        let (start, mut chains) = (time.saturating_sub(reach), Chains::default());
        self.scan(store, start.saturating_sub(MOST_WARM_UP)..time, &mut |cells, workflow| {
            if workflow.outlasts_its_cause() {
                let fired = cells.int(alert::WINDOW_START).unwrap_or(time);
                let resolved = cells.int(alert::RESOLVED_WINDOW_START).unwrap_or(time);
                chains.add(workflow.id().workflow, cells.text(alert::PRINCIPALS), fired - reach..resolved + reach);
            }
        })?;
        Ok(chains.start_for(start))
    }

    pub fn take(&mut self, alerts: Vec<Alert>) {
        let mut rows = Rows::new(Tables::of(self.config).alerts);
        let wanted = alerts.iter().filter(|alert| !alert.shadow && self.period.contains(&alert.window_start));
        wanted.for_each(|alert| alert.write(&mut rows));
        let described = rows.iter().map(|row| describe(Change::Added, Cells::new(row.cells)));
        self.recomputed.extend(described.map(|alert| (alert.alert_id.clone(), alert)));
    }

    /// In the order of their windows.
    pub fn differences(
        &mut self,
        store: &dyn Store,
        snapshot: &Snapshot,
        lateness: &mut Lateness<'_>,
        summary: &mut Summary,
    ) -> Result<Vec<AlertDifference>> {
        let mut differing = std::mem::take(&mut self.recomputed);
        summary.alerts = differing.len() as u64;
        let settled = snapshot.pointers(Stage::Aggregate).map(|pointer| pointer.published.stamp).min();
        self.scan(store, self.period.clone(), &mut |cells, workflow| {
            let stored = describe(Change::Removed, cells);
            // A shard may have closed a window that, for the cluster as a whole, is still open.
            let is_ahead = match workflow.subject() {
                Subject::Windows { index, aggregation, .. } if snapshot.division.0.is_some() => {
                    let grid = self.config.grid(&self.config.aggregations[*index]);
                    snapshot.first_open(aggregation) <= Some(grid.first_starting_from(stored.window_start))
                }
                _ => false,
            };
            if differing.remove(&stored.alert_id).is_none() && cells.int(alert::FIRED_AT) <= settled && !is_ahead {
                differing.insert(stored.alert_id.clone(), stored);
            }
        })?;
        let mut differences: Vec<_> = differing.into_values().collect();
        for alert in &mut differences {
            *if alert.change == Change::Added { &mut summary.alerts_added } else { &mut summary.alerts_removed } += 1;
            let Some(workflow) = self.workflow_of(&alert.workflow_version) else { continue };
            let reach = workflow.reach(self.config);
            alert.late = match workflow.subject() {
                Subject::Windows { index, .. } => {
                    lateness.explains_alert(*index, &alert.principals, &alert.event_type, alert.window_start, reach)?
                }
                Subject::Join { index, .. } => lateness.explains_join_alert(*index, alert, reach)?,
            };
        }
        Ok(differences)
    }
}

#[cfg(test)]
mod tests {
    use super::Chains;

    #[test]
    fn a_warm_up_starts_before_the_chain_of_episodes_that_goes_on() {
        let mut chains = Chains::default();
        for (key, period) in [("a", 0..10), ("b", 5..30), ("a", 20..40), ("a", 35..60), ("c", 50..70), ("a", 60..80)] {
            chains.add(1, key, period);
        }
        assert_eq!([25, 75, 81].map(|time| chains.start_for(time)), [5, 20, 81]);
    }
}
