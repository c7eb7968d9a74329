//! Where every record went. Always: `read = stored + duplicate + rejected + empty`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_ingest::record::Reason;

/// The summary of a run, and, added up over all runs, a part of the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// Items taken from the input. An array counts once for each of its items.
    pub read: u64,
    /// Events written to ODS.
    pub stored: u64,
    /// Events that were stored before.
    pub duplicate: u64,
    /// Items written to the table of rejects.
    pub rejected: u64,
    /// Records with nothing in them.
    pub empty: u64,
    /// Episodes fired.
    pub alerts: u64,
    /// Rejects that were replayed. Their events count again, as `read` and as what became of them.
    #[serde(skip_serializing_if = "is_zero")]
    pub replayed: u64,
    /// By the aggregation's name.
    pub aggregations: BTreeMap<String, WindowCounts>,
    /// By the join's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joins: BTreeMap<String, JoinCounts>,
    /// By the workflow's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sequences: BTreeMap<String, SequenceCounts>,
    /// `rejected`, by reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<String, u64>,
}

/// How an aggregation's events met their windows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WindowCounts {
    /// Events whose window was still open.
    pub on_time: u64,
    /// Events whose window had closed, within the allowed lateness.
    pub late: u64,
    /// Events that came after the allowed lateness.
    pub too_late: u64,
    /// Rows closed or changed; a run counts each once.
    pub rows: u64,
}

/// What a join made of its events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JoinCounts {
    /// Rows with both a left and a right event.
    pub pairs: u64,
    /// Rows of a left event that found no partner in time.
    pub unmatched: u64,
    /// Events that came too late to be paired.
    pub too_late: u64,
}

/// What a sequence made of its events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SequenceCounts {
    /// Matches, whatever the workflow's rules said of them.
    pub matches: u64,
    /// Events that came behind the watermark, and took no part.
    pub too_late: u64,
    /// Partial matches that gave way to newer ones of their key.
    pub dropped: u64,
}

impl SequenceCounts {
    /// Adds those of another commit or task.
    pub fn add(&mut self, other: Self) {
        self.matches += other.matches;
        self.too_late += other.too_late;
        self.dropped += other.dropped;
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Counts {
    /// Counts an item that was read and rejected.
    pub fn count_reject(&mut self, reason: Reason) {
        self.read += 1;
        self.rejected += 1;
        *self.reasons.entry(reason.name().into()).or_default() += 1;
    }

    /// Adds the counts of another commit or task.
    pub fn add(&mut self, other: &Self) {
        self.read += other.read;
        self.stored += other.stored;
        self.duplicate += other.duplicate;
        self.rejected += other.rejected;
        self.empty += other.empty;
        self.alerts += other.alerts;
        self.replayed += other.replayed;
        for (name, more) in &other.aggregations {
            let counts = self.aggregations.entry(name.clone()).or_default();
            counts.on_time += more.on_time;
            counts.late += more.late;
            counts.too_late += more.too_late;
            counts.rows += more.rows;
        }
        for (name, more) in &other.joins {
            let counts = self.joins.entry(name.clone()).or_default();
            counts.pairs += more.pairs;
            counts.unmatched += more.unmatched;
            counts.too_late += more.too_late;
        }
        for (name, more) in &other.sequences {
            self.sequences.entry(name.clone()).or_default().add(*more);
        }
        for (reason, more) in &other.reasons {
            *self.reasons.entry(reason.clone()).or_default() += more;
        }
    }
}
