//! What a run has done so far, for its closing report, its progress bar and its metrics.

use std::collections::BTreeMap;

use weir_schemas::Millis;

use crate::counts::Counts;
use crate::notify::SinkStats;
use crate::progress::Progress;
use crate::task::{Remarks, Task};

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Of this run alone.
    pub counts: Counts,
    pub commits: u64,
    pub last_commit: Option<Millis>,
    pub progress: Progress,
    /// The events that gave no value, by type.
    pub valueless: BTreeMap<String, u64>,
    pub remarks: Remarks,
    pub notifications: Vec<SinkStats>,
}

impl Report {
    /// The report of one commit that was just sealed.
    pub(super) fn of(task: &Task, counts: Counts) -> Self {
        Self {
            counts,
            commits: 1,
            last_commit: Some(weir_schemas::zone::now()),
            progress: task.progress().clone(),
            valueless: task.valueless().clone(),
            remarks: task.analysis().remarks(),
            notifications: Vec::new(),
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
