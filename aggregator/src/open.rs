//! All open windows of one aggregation, in the order in which they will close.
//!
//! They live in memory and in the checkpoint. A commit saves only the panes that changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use weir_schemas::Result;
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::grid::Index;
use weir_schemas::window::VersionId;

use crate::counters::Verdicts;
use crate::series::{Pane, Reach, Rolling, Series};
use crate::tally::{Reading, Tally};

#[derive(Default)]
pub struct Open {
    series: HashMap<Arc<str>, Box<Series>>,
    /// The series that have each window as their next. An entry is stale if its series has since got an earlier one.
    due: BTreeMap<Index, Vec<Arc<str>>>,
    /// The rest of the window that is being closed, last name first.
    closing: Vec<Arc<str>>,
    unsaved: Vec<(Arc<str>, Reach)>,
    unsaved_bytes: usize,
    unwritten: Vec<Arc<str>>,
    births: u64,
}

/// An open window's state on its way to a row.
pub struct Snapshot {
    pub index: Index,
    pub tally: Tally,
    /// Whether this run has already counted the row as changed.
    pub reported: bool,
}

impl Open {
    pub fn get(&self, series: &str) -> Option<&Series> {
        self.series.get(series).map(|series| &**series)
    }

    /// The number of keys with an open window.
    pub fn len(&self) -> usize {
        self.series.len()
    }

    /// Adds an event to its pane. `version` is for the pane if it is new.
    pub fn add(
        &mut self,
        name: &str,
        (reach, first_open): (Reach, Index),
        version: Option<VersionId>,
        reading: &Reading<'_>,
        verdicts: &mut Verdicts<'_>,
    ) {
        let series = match self.series.get_mut(name) {
            Some(series) => series,
            None => {
                let name = Arc::<str>::from(name);
                self.series.entry(name.clone()).or_insert(Box::new(Series::new(name)))
            }
        };
        let place = series.find(reach).unwrap_or_else(|place| {
            self.births += 1;
            let tally = Tally::new(version, self.births);
            series.insert(place, Pane { reach, tally, unsaved: false, unwritten: false });
            schedule(&mut self.due, series, reach.0.max(first_open));
            place
        });
        series.rolling.take_if(|rolling| rolling.has_merged(reach));
        let pane = &mut series.panes[place];
        pane.tally.add(reading);
        verdicts.count(&mut pane.tally, &series.versions);
        pane.unwritten = true;
        if !std::mem::replace(&mut pane.unsaved, true) {
            self.unsaved.push((series.name.clone(), reach));
            self.unsaved_bytes += pane.tally.bytes();
        }
        if !std::mem::replace(&mut series.unwritten, true) {
            self.unwritten.push(series.name.clone());
        }
    }

    /// The first window that may have events.
    pub fn next_due(&self) -> Option<Index> {
        self.due.first_key_value().map(|(index, _)| *index)
    }

    /// The next series to close in the window `index`, which is [`Self::next_due`], in the order of their names.
    pub fn closing(&mut self, index: Index, limit: usize) -> Vec<Arc<str>> {
        if self.closing.is_empty() {
            self.closing = self.due.get_mut(&index).map(std::mem::take).unwrap_or_default();
            self.closing.retain(|name| self.series.get(name).is_some_and(|series| series.due == index));
            self.closing.sort_unstable_by(|a, b| b.cmp(a));
            self.closing.dedup();
        }
        if self.closing.is_empty() {
            self.due.remove(&index);
            self.closing = Vec::new();
            self.forget_written();
        }
        self.closing.iter().rev().take(limit).cloned().collect()
    }

    /// Keeps the refresh list from outgrowing the open windows when no refresh comes.
    fn forget_written(&mut self) {
        if self.unwritten.len() > 2 * self.series.len() {
            self.unwritten.retain(|name| self.series.get(name).is_some_and(|series| Arc::ptr_eq(&series.name, name)));
        }
    }

    /// Closes the first series that [`Self::closing`] gave.
    pub fn close_next(&mut self) -> Option<(Arc<str>, Snapshot)> {
        let name = self.closing.pop()?;
        let series = self.series.get_mut(&name)?;
        let index = std::mem::replace(&mut series.due, Index::MAX);
        let tally = Rolling::merge(&mut series.rolling, &series.panes, index);
        let reported = series.reported.first() == Some(&index);
        series.reported.drain(..usize::from(reported));
        while let Some(pane) = series.pop_through(index) {
            if !pane.unsaved {
                self.unsaved.push((name.clone(), pane.reach));
            }
        }
        match series.panes.first().map(|pane| pane.reach.0.max(index + 1)) {
            Some(next) => schedule(&mut self.due, series, next),
            None => drop(self.series.remove(&name)),
        }
        Some((name, Snapshot { index, tally, reported }))
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// The changed open windows of one more series, which then count as written.
    pub fn next_unwritten(&mut self) -> Option<(Arc<str>, Vec<Snapshot>)> {
        let name = self.unwritten.pop()?;
        let Some(series) = self.series.get_mut(&name) else { return Some((name, Vec::new())) };
        let mut rolling = None;
        let snapshots = series.windows(series.due, |pane| pane.unwritten).into_iter().map(|index| {
            let place = series.reported.binary_search(&index);
            place.err().into_iter().for_each(|place| series.reported.insert(place, index));
            Snapshot { index, tally: Rolling::merge(&mut rolling, &series.panes, index), reported: place.is_ok() }
        });
        let snapshots = snapshots.collect();
        series.unwritten = false;
        for pane in series.panes.iter_mut().filter(|pane| pane.unwritten) {
            pane.unwritten = false;
            if !std::mem::replace(&mut pane.unsaved, true) {
                self.unsaved.push((name.clone(), pane.reach));
                self.unsaved_bytes += pane.tally.bytes();
            }
        }
        Some((name, snapshots))
    }

    pub fn unsaved_bytes(&self) -> usize {
        self.unsaved_bytes
    }

    pub fn save(&mut self, aggregation: &str, changes: &mut Changes) {
        for (name, reach) in self.unsaved.drain(..) {
            let key = (aggregation, &*name, reach);
            let pane = self.series.get_mut(&name).and_then(|series| {
                let place = series.find(reach).ok()?;
                series.panes.get_mut(place)
            });
            match pane {
                Some(pane) => {
                    pane.unsaved = false;
                    changes.put(Space::Pane, &key, &(&pane.tally, pane.unwritten));
                }
                None => changes.delete(Space::Pane, &key),
            }
        }
        self.unsaved_bytes = 0;
    }

    /// Takes back one saved pane, if it is of this aggregation. Call [`Self::reschedule`] after the last.
    pub fn restore(&mut self, aggregation: &str, change: Change<'_>) -> Result<()> {
        let (owner, name, reach): (&str, &str, Reach) = change.decode_key()?;
        if owner == aggregation {
            let (tally, unwritten): (Tally, bool) = change.decode_value()?;
            self.births = self.births.max(tally.born());
            let series = self.series.entry(name.into()).or_insert_with_key(|name| Box::new(Series::new(name.clone())));
            let place = series.find(reach).unwrap_or_else(|place| place);
            series.insert(place, Pane { reach, tally, unsaved: false, unwritten });
        }
        Ok(())
    }

    /// Rebuilds the queues. In the window `first_open`, the series up to `closed_through` have already closed.
    pub fn reschedule(&mut self, first_open: Index, closed_through: Option<&str>) {
        for series in self.series.values_mut() {
            let first = first_open + Index::from(closed_through.is_some_and(|last| *series.name <= *last));
            schedule(&mut self.due, series, series.panes[0].reach.0.max(first));
            series.unwritten = series.panes.iter().any(|pane| pane.unwritten);
            self.unwritten.extend(series.unwritten.then(|| series.name.clone()));
        }
        self.unwritten.sort_unstable();
    }

    /// Replaces every pane with those of `other`, whose rows then wait for a refresh.
    pub fn replace(&mut self, other: Self) {
        let old = std::mem::replace(self, other);
        for series in self.series.values_mut() {
            series.unwritten = true;
            series.panes.iter_mut().for_each(|pane| pane.unwritten = true);
        }
        self.unwritten = self.series.keys().cloned().collect();
        self.unwritten.sort_unstable();
        self.unsaved = old.unsaved;
        for series in old.series.values().chain(self.series.values()) {
            self.unsaved.extend(series.panes.iter().map(|pane| (series.name.clone(), pane.reach)));
        }
        self.unsaved.sort_unstable();
        self.unsaved.dedup();
    }
}

pub fn series_of(change: Change<'_>) -> Result<String> {
    change.decode_key().map(|(_, series, _): (&str, String, Reach)| series)
}

fn schedule(due: &mut BTreeMap<Index, Vec<Arc<str>>>, series: &mut Series, index: Index) {
    if index < series.due {
        series.due = index;
        due.entry(index).or_default().push(series.name.clone());
    }
}
