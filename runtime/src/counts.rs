//! Where every record went. Always: `read = stored + duplicate + rejected + empty`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_ingest::record::Reason;

/// The summary of a run, and, added up over all runs, a part of the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub read: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub rejected: u64,
    pub empty: u64,
    /// Episodes fired.
    pub alerts: u64,
    pub aggregations: BTreeMap<String, WindowCounts>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub joins: BTreeMap<String, JoinCounts>,
    /// `rejected`, by reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reasons: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WindowCounts {
    pub on_time: u64,
    pub late: u64,
    pub too_late: u64,
    /// Rows closed or changed; a run counts each once.
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct JoinCounts {
    pub pairs: u64,
    pub unmatched: u64,
    pub too_late: u64,
}

impl Counts {
    pub fn count_reject(&mut self, reason: Reason) {
        (self.read, self.rejected) = (self.read + 1, self.rejected + 1);
        *self.reasons.entry(reason.name().into()).or_default() += 1;
    }

    pub fn add(&mut self, other: &Self) {
        self.read += other.read;
        self.stored += other.stored;
        self.duplicate += other.duplicate;
        self.rejected += other.rejected;
        self.empty += other.empty;
        self.alerts += other.alerts;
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
        for (reason, more) in &other.reasons {
            *self.reasons.entry(reason.clone()).or_default() += more;
        }
    }
}
