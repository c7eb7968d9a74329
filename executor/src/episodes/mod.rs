//! Turns windows and join rows into alert episodes: a state machine with no I/O and no clock.
//!
//! The same calls give the same alerts in the same order, also across a restore. Work follows the windows that have
//! events, since empty ones are handled by timers, and memory follows the keys that can still fire or resolve.

mod journal;
mod lane;
#[cfg(test)]
mod tests;
mod track;
mod windowed;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use weir_schemas::changes::{Change, Changes};
use weir_schemas::config::Config;
use weir_schemas::grid::{Grid, Index};
use weir_schemas::table::Tables;
use weir_schemas::window::{Joined, VersionId, Window, Windows, split_series};
use weir_schemas::{Millis, Result, rowkey};

pub use self::journal::Errors;
use self::journal::{Journal, Key, LaneId};
use self::lane::{Lane, Memory, Purpose};
use self::windowed::Step;
use crate::alert::Alert;
use crate::{Subject, Workflows};

/// What the workflows need of one type's windows in one aggregation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// Whether [`Executor::updated`] must be called.
    pub on_update: bool,
    /// How many earlier windows they read.
    pub history: usize,
}

/// The join workflows that are about to stop. Most of their episodes have left memory, and only the table has them.
#[derive(Debug, Default)]
pub struct Ending {
    lanes: BTreeSet<LaneId>,
    /// The ids of those that are in memory, which [`Executor::set_workflows`] resolves.
    held: BTreeSet<String>,
}

impl Ending {
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    /// Whether a stored episode is one for [`Executor::resolve_released`].
    pub fn covers(&self, alert: &Alert) -> bool {
        alert.resolved_at.is_none()
            && self.lanes.contains(&(alert.version.workflow, alert.shadow))
            && !self.held.contains(&alert.id)
    }
}

#[derive(Default)]
struct Route {
    interest: Interest,
    lanes: Vec<usize>,
}

struct Aggregation {
    name: String,
    grid: Grid,
    first_open: Index,
    stored_first_open: Index,
    /// By event type.
    routes: HashMap<String, Route>,
    lanes: Vec<usize>,
}

struct Join {
    /// How long after its time a left event's unmatched row can be replaced.
    patience: Millis,
    lanes: Vec<usize>,
}

/// Aggregations and joins are given by their place in the configuration; `now` is the wall clock.
pub struct Executor {
    aggregations: Vec<Aggregation>,
    joins: Vec<Join>,
    lanes: Vec<Lane>,
    /// State that waits for [`Executor::set_workflows`]: from the checkpoint, or of workflows that have stopped.
    restored: BTreeMap<LaneId, Memory>,
    journal: Journal,
}

/// The series or join key that an entry of `Space::Episodes` belongs to; `None` if it is not about one key.
pub fn key_of(change: Change<'_>) -> Result<Option<String>> {
    Ok(match change.decode_key()? {
        Key::FirstOpen(_) | Key::Purpose(_) => None,
        Key::Track(_, series) => Some(series.into()),
        Key::Episode(_, name) => {
            let alert: Alert = change.decode_value()?;
            // A join's episode has no window, and is named by its left event.
            Some(if alert.window_start == alert.window_end { alert.key } else { name.into() })
        }
    })
}

impl Executor {
    pub fn new(config: &Config, _tables: &Tables) -> Self {
        let aggregations = config.aggregations.iter().map(|aggregation| Aggregation {
            name: aggregation.name.clone(),
            grid: config.grid(aggregation),
            first_open: Index::MIN,
            stored_first_open: Index::MIN,
            routes: HashMap::default(),
            lanes: Vec::new(),
        });
        let joins = (config.joins.iter()).map(|join| Join {
            patience: join.upper.millis() + config.lateness(join.allowed_lateness),
            lanes: Vec::new(),
        });
        Self {
            aggregations: aggregations.collect(),
            joins: joins.collect(),
            lanes: Vec::new(),
            restored: BTreeMap::new(),
            journal: Journal::default(),
        }
    }

    /// Takes back one entry of `Space::Episodes`. All of them come before the first [`Self::set_workflows`].
    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        match change.decode_key()? {
            Key::FirstOpen(name) => {
                if let Some(aggregation) = self.aggregations.iter_mut().find(|each| each.name == name) {
                    aggregation.first_open = change.decode_value()?;
                    aggregation.stored_first_open = aggregation.first_open;
                }
            }
            Key::Purpose(lane) => self.restored.entry(lane).or_default().purpose = Some(change.decode_value()?),
            Key::Track(lane, series) => {
                self.restored.entry(lane).or_default().tracks.insert(series.into(), change.decode_value()?);
            }
            Key::Episode(lane, name) => {
                self.restored.entry(lane).or_default().episodes.insert(name.into(), change.decode_value()?);
            }
        }
        Ok(())
    }

    /// What a change to these workflows would stop.
    pub fn ending(&self, workflows: &Workflows) -> Ending {
        let next = workflows.running().filter(|(workflow, _)| workflow.alerting.is_some());
        let next: BTreeMap<_, _> = next
            .map(|(workflow, term)| ((workflow.id.workflow, workflow.shadow), Purpose::of(workflow, term)))
            .collect();
        let mut ending = Ending::default();
        for (id, memory) in self.lanes.iter().map(|lane| (&lane.id, &lane.memory)).chain(&self.restored) {
            if memory.purpose.as_ref().is_some_and(Purpose::is_join) && next.get(id) != Some(&memory.purpose) {
                ending.lanes.insert(*id);
                ending.held.extend(memory.episodes.values().map(|alert| alert.id.clone()));
            }
        }
        ending
    }

    /// Resolves an episode that is not in memory.
    pub fn resolve_released(&mut self, alert: Alert, now: Millis) {
        self.journal.announce(Alert { resolved_at: Some(now), ..alert });
    }

    /// Episodes carry over to a workflow's new version. They resolve if it stops, or turns to other windows.
    pub fn set_workflows(&mut self, workflows: Arc<Workflows>, now: Millis) {
        let mut memories = std::mem::take(&mut self.restored);
        let mut before: BTreeMap<_, _> = self.lanes.drain(..).map(|lane| (lane.id, lane)).collect();
        for aggregation in &mut self.aggregations {
            aggregation.routes.clear();
            aggregation.lanes.clear();
        }
        self.joins.iter_mut().for_each(|join| join.lanes.clear());

        for (workflow, term) in workflows.running() {
            let Some(alerting) = &workflow.alerting else { continue };
            let (id, place) = ((workflow.id.workflow, workflow.shadow), self.lanes.len());
            let grid = match &workflow.subject {
                Subject::Windows { index, event_type, .. } => {
                    let aggregation = &mut self.aggregations[*index];
                    let route = aggregation.routes.entry(event_type.clone()).or_default();
                    route.interest.on_update |= workflow.on_update;
                    route.interest.history = route.interest.history.max(workflow.history);
                    route.lanes.push(place);
                    aggregation.lanes.push(place);
                    Some(aggregation.grid)
                }
                Subject::Join { index, .. } => {
                    self.joins[*index].lanes.push(place);
                    None
                }
            };
            self.lanes.push(match before.remove(&id) {
                Some(lane) if lane.runs(workflow, term) => lane,
                other => {
                    let memory = other.map(|lane| lane.memory).or_else(|| memories.remove(&id)).unwrap_or_default();
                    let mut lane = Lane::new(workflow.clone(), alerting.clone(), memory);
                    lane.start(term, grid, &mut self.journal, now);
                    lane
                }
            });
        }
        memories.extend(before.into_iter().map(|(id, lane)| (id, lane.memory)));
        for (id, mut memory) in memories {
            memory.clear(id, true, &mut self.journal, now);
            self.restored.extend((!memory.tracks.is_empty()).then_some((id, memory)));
        }
    }

    /// `None` if no workflow raises alerts on these windows.
    #[inline]
    pub fn interest(&self, aggregation: usize, event_type: &str) -> Option<Interest> {
        self.aggregations[aggregation].routes.get(event_type).map(|route| route.interest)
    }

    /// A window with events has closed.
    pub fn closed(&mut self, aggregation: usize, window: &Window, windows: &dyn Windows, now: Millis) {
        self.each_lane(aggregation, &window.series, windows, now, |step| step.closed(window));
    }

    /// A late event has changed a closed window that has not expired.
    pub fn revised(&mut self, aggregation: usize, window: &Window, windows: &dyn Windows, now: Millis) {
        self.each_lane(aggregation, &window.series, windows, now, |step| step.revised(window));
    }

    /// An event has gone into these open windows.
    pub fn updated(
        &mut self,
        aggregation: usize,
        series: &str,
        open: RangeInclusive<Index>,
        windows: &dyn Windows,
        now: Millis,
    ) {
        self.each_lane(aggregation, series, windows, now, |step| step.updated(open.clone()));
    }

    fn each_lane(
        &mut self,
        aggregation: usize,
        series: &str,
        windows: &dyn Windows,
        now: Millis,
        act: impl Fn(Step<'_>),
    ) {
        let Aggregation { grid, first_open, routes, .. } = &self.aggregations[aggregation];
        let Some(route) = routes.get(&*rowkey::decode(split_series(series).1)) else { return };
        for place in &route.lanes {
            let (lane, journal) = (&mut self.lanes[*place], &mut self.journal);
            act(Step { lane, journal, grid, first_open: *first_open, series, windows, now });
        }
    }

    /// The keys whose open windows [`Self::advance`] may judge, each with how many earlier windows that reads.
    pub fn waking(&self, aggregation: usize, first_open: Index, budget: usize) -> impl Iterator<Item = (&str, usize)> {
        let lanes = self.aggregations[aggregation].lanes.iter().map(|place| &self.lanes[*place]);
        lanes.filter(|lane| lane.workflow.on_update).flat_map(move |lane| {
            lane.timers.closed_before(first_open).take(budget).map(|series| (series, lane.workflow.history))
        })
    }

    /// All windows below `first_open` have closed, and [`Self::closed`] was called for those with events. Handles the
    /// empty ones, for at most `budget` keys; false means that it must be called again. `windows` tells whether an open
    /// window keeps an `on_update` episode firing.
    pub fn advance(
        &mut self,
        aggregation: usize,
        first_open: Index,
        first_unexpired: Index,
        windows: &dyn Windows,
        budget: usize,
        now: Millis,
    ) -> bool {
        let aggregation = &mut self.aggregations[aggregation];
        aggregation.first_open = aggregation.first_open.max(first_open);
        let (grid, mut budget) = (&aggregation.grid, budget.max(1));
        for place in &aggregation.lanes {
            let (lane, journal) = (&mut self.lanes[*place], &mut self.journal);
            // A window that is about to close may have expired already, and still needs the state before it.
            while let Some((due, series)) = lane.timers.next(first_open, first_unexpired.min(first_open)) {
                if budget == 0 {
                    return false;
                }
                budget -= 1;
                Step { lane, journal, grid, first_open, series: &series, windows, now }.wake(due);
            }
        }
        true
    }

    pub fn joined(&mut self, join: usize, row: &Joined, now: Millis) {
        for place in &self.joins[join].lanes {
            self.lanes[*place].joined(row, &mut self.journal, now);
        }
    }

    /// Lets go of the join episodes that no partner can resolve any more. They stay `firing` until their [`Ending`].
    pub fn join_watermark(&mut self, watermark: Millis) {
        for join in &self.joins {
            for place in &join.lanes {
                self.lanes[*place].release_before(watermark.saturating_sub(join.patience), &mut self.journal);
            }
        }
    }

    /// About how much the next [`Self::drain`] gives.
    pub fn pending_bytes(&self) -> usize {
        self.journal.bytes()
    }

    /// Adds what changed in the state, and gives each firing and each resolving since the last call, in order.
    pub fn drain(&mut self, changes: &mut Changes) -> Vec<Alert> {
        for aggregation in &mut self.aggregations {
            if aggregation.first_open != aggregation.stored_first_open {
                self.journal.put(&Key::FirstOpen(&aggregation.name), &aggregation.first_open);
                aggregation.stored_first_open = aggregation.first_open;
            }
        }
        self.journal.drain(changes)
    }

    /// The episodes that fire and can still resolve.
    pub fn firing(&self) -> usize {
        self.lanes.iter().map(|lane| lane.memory.episodes.len()).sum()
    }

    /// The evaluations that had no answer since this executor was made, by workflow.
    pub fn errors(&self) -> Vec<Errors> {
        self.journal.errors.values().cloned().collect()
    }

    /// Adds errors that happened elsewhere: those of `match`.
    pub fn note_error(&mut self, version: VersionId, count: u64, example: &str) {
        self.journal.note_error(version, count, example);
    }
}
