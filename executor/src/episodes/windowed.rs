//! When one key's windows fire and resolve an episode.

use std::ops::RangeInclusive;

use weir_schemas::Millis;
use weir_schemas::grid::{Grid, Index};
use weir_schemas::window::{Window, Windows, split_series};

use super::journal::{Journal, Key};
use super::lane::{Lane, Occasion};
use super::track::{Due, Track};
use crate::workflow::{AlertSettings, Facts};

/// One thing that happens to one key in one lane.
pub(super) struct Step<'a> {
    pub lane: &'a mut Lane,
    pub journal: &'a mut Journal,
    pub grid: &'a Grid,
    pub first_open: Index,
    pub series: &'a str,
    pub windows: &'a dyn Windows,
    pub now: Millis,
}

impl Step<'_> {
    pub fn closed(mut self, window: &Window) {
        let (mut track, index) = (self.track(), window.index);
        let verdict = self.verdict(window);
        track.record(index, verdict == Some(true), self.settings());
        track.quiet_from = track.quiet_from.max(index + 1);
        if !self.is_firing() {
            if self.may_fire(&track, index) {
                self.fire(&mut track, window);
            }
        } else if track.fired < Some(index) && self.ends(window, verdict) && !self.is_true_after(index) {
            self.resolve(&mut track, index);
        }
        self.keep(Some(track));
    }

    pub fn revised(mut self, window: &Window) {
        let (mut track, index) = (self.track(), window.index);
        if !track.reaches(index, self.settings()) {
            return;
        }
        let verdict = self.verdict(window);
        track.record(index, verdict == Some(true), self.settings());
        // The track cannot know of windows from before its workflow, nor of those that the same event is yet to revise.
        let is_newest = || (index + 1..self.first_open).all(|later| self.windows.window(self.series, later).is_none());
        if !self.is_firing() && track.newest() == Some(index) && self.may_fire(&track, index) && is_newest() {
            self.fire(&mut track, window);
        }
        self.keep(Some(track));
    }

    pub fn updated(mut self, open: RangeInclusive<Index>) {
        if !self.lane.workflow.on_update || self.is_firing() {
            return;
        }
        let known = self.lane.memory.tracks.get(self.series);
        let floor = known.map_or(Index::MIN, |track| track.floor(self.settings(), self.grid));
        let (windows, series) = (self.windows, self.series);
        let ripe = if self.settings().in_a_row == 1 {
            let mut candidates =
                (floor.max(*open.start())..=*open.end()).filter_map(|index| windows.window(series, index));
            candidates.find(|window| self.verdict(window) == Some(true))
        } else {
            // Open windows count towards `for` as they stand, but only a close makes their verdict last.
            let mut trial = self.track();
            windows.open(series).into_iter().filter_map(|index| windows.window(series, index)).find(|window| {
                let verdict = self.verdict(window);
                trial.record(window.index, verdict == Some(true), self.settings());
                self.may_fire(&trial, window.index)
            })
        };
        if let Some(window) = ripe {
            let mut track = self.track();
            self.fire(&mut track, &window);
            self.keep(Some(track));
        }
    }

    /// The key's timer has come: its windows since the last with events have closed empty.
    pub fn wake(mut self, due: Due) {
        let mut track = self.track();
        match due {
            Due::Fire(index) => {
                let (series, start, end) = (self.series.into(), self.grid.start(index), self.grid.end(index));
                self.fire(&mut track, &Window { series, index, start, end, closed: true, ..Window::default() });
            }
            Due::Resolve(_) if self.is_true_after(self.first_open - 1) => track.quiet_from = self.first_open,
            Due::Resolve(index) => self.resolve(&mut track, index),
            Due::Forget(index) => {
                let floor = track.resolved.max(Some(index + 1));
                self.resolve(&mut track, index);
                track = Track::forgotten(floor);
            }
            Due::Drop(_) => return self.keep(None),
        }
        self.keep(Some(track));
    }

    fn settings(&self) -> &AlertSettings {
        &self.lane.alerting.settings
    }

    fn track(&self) -> Track {
        self.lane.memory.tracks.get(self.series).cloned().unwrap_or_default()
    }

    fn is_firing(&self) -> bool {
        self.lane.memory.episodes.contains_key(self.series)
    }

    fn may_fire(&self, track: &Track, index: Index) -> bool {
        track.is_ripe(self.settings()) && index >= track.floor(self.settings(), self.grid)
    }

    /// `None` if the flow ends in an error. A window with events is never silent.
    fn verdict(&mut self, window: &Window) -> Option<bool> {
        if self.lane.workflow.silent_for.is_some() {
            return Some(false);
        }
        self.lane.counted(Facts::window(&self.lane.workflow, window, self.windows).verdict(), self.journal)
    }

    fn ends(&mut self, window: &Window, verdict: Option<bool>) -> bool {
        let Some(until) = self.lane.alerting.until.as_ref().filter(|_| verdict.is_some()) else {
            return verdict == Some(false);
        };
        let ends = Facts::window(&self.lane.workflow, window, self.windows).holds(until);
        self.lane.counted(ends.map_err(|cause| format!("until: {cause}")), self.journal) == Some(true)
    }

    /// Whether an open window keeps an `on_update` episode firing.
    fn is_true_after(&mut self, index: Index) -> bool {
        let (windows, series) = (self.windows, self.series);
        self.lane.workflow.on_update
            && (windows.open(series).into_iter().filter(|open| *open > index))
                .filter_map(|open| windows.window(series, open))
                .any(|window| self.verdict(&window) == Some(true))
    }

    fn fire(&mut self, track: &mut Track, window: &Window) {
        let occasion = Occasion {
            key: &window.key(),
            event_type: &window.event_type(),
            period: (window.start, window.end),
            named_by: [split_series(self.series).0, ""],
        };
        let alert = self.lane.alert(&Facts::window(&self.lane.workflow, window, self.windows), occasion, self.now);
        self.lane.open(self.series, alert, self.journal);
        track.fired = Some(window.index);
        // Windows that closed before a revision fired the episode do not resolve it.
        track.quiet_from = self.first_open.max(window.index + 1);
    }

    fn resolve(&mut self, track: &mut Track, index: Index) {
        self.lane.resolve(self.series, self.grid.start(index), self.journal, self.now);
        track.resolved = Some(index);
    }

    /// Stores or forgets the track, and sets its timer.
    fn keep(self, track: Option<Track>) {
        let is_firing = self.is_firing();
        let Lane { id, workflow, alerting, memory, timers, .. } = self.lane;
        let (series, before) = memory.tracks.remove_entry(self.series).unzip();
        let series = series.unwrap_or_else(|| self.series.into());
        timers.set(
            &series,
            track.as_ref().and_then(|track| track.due(is_firing, workflow, &alerting.settings, self.grid)),
        );
        match &track {
            _ if track == before => {}
            Some(track) => self.journal.put(&Key::Track(*id, &series), track),
            None => self.journal.delete(&Key::Track(*id, &series)),
        }
        memory.tracks.extend(track.map(|track| (series, track)));
    }
}
