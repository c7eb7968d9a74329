//! What a run has done so far, for its closing report, its progress bar and its metrics.

use std::collections::BTreeMap;

use weir_schemas::Millis;

use crate::checkpoint::counts::Counts;
use crate::checkpoint::progress::Progress;
use crate::delivery::SinkStats;
use crate::notes::Note;
use crate::task::{Diagnostics, Task};

/// A run as of its last commit.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Of this run alone.
    pub counts: Counts,
    /// How many commits this run has made.
    pub commits: u64,
    /// The wall clock at the last of them.
    pub last_commit: Option<Millis>,
    /// Where its tasks stand.
    pub progress: Progress,
    /// The events that gave no value, by type.
    pub valueless: BTreeMap<String, u64>,
    /// What it has to tell beyond its counts.
    pub remarks: Diagnostics,
    /// How each sink is doing.
    pub notifications: Vec<SinkStats>,
    /// The likely mistakes in the settings. Only the report of a run that has ended has them.
    pub notes: Vec<Note>,
}

impl Report {
    /// The report of one commit that was just sealed.
    pub(super) fn of(task: &Task, counts: Counts) -> Self {
        Self {
            counts,
            commits: 1,
            last_commit: Some(weir_schemas::time::zone::now()),
            progress: task.progress().clone(),
            valueless: task.valueless().clone(),
            remarks: task.diagnostics(),
            notifications: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds the report of another task.
    pub fn join(&mut self, other: Self) {
        self.counts.add(&other.counts);
        self.progress.add_windows(&other.progress);
        other
            .valueless
            .into_iter()
            .for_each(|(event_type, count)| *self.valueless.entry(event_type).or_default() += count);
        self.remarks.join(other.remarks);
        self.notifications.extend(other.notifications);
    }

    /// Adds what came after it: counts add up, and the rest is replaced.
    pub(super) fn follow(&mut self, mut next: Self) {
        next.counts.add(&self.counts);
        *self = Self { commits: self.commits + next.commits, ..next };
    }
}
