//! What the aggregator hands to the workflows, and what they ask of it in return.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::event::Event;
use crate::expr::Expr;
use crate::packed::Datum;
use crate::period::{Period, PeriodRequest};
use crate::time::assigner::Index;
use crate::{Millis, rowkey};

/// One version of a workflow, written `10001:9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionId {
    /// The workflow's `id`.
    pub workflow: u64,
    /// The version's number, from 1. A draft has 0.
    pub version: u32,
}

impl fmt::Display for VersionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.workflow, self.version)
    }
}

impl FromStr for VersionId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once(':').and_then(|(id, version)| id.parse().ok().zip(version.parse().ok()));
        parts
            .map(|(workflow, version)| Self { workflow, version })
            .ok_or_else(|| format!("`{text}` is not a workflow version; write ID:VERSION, such as 10001:9"))
    }
}

/// Splits a series, the encoded `key:type` that a DWS row key ends with, into those two, still encoded.
pub fn split_series(series: &str) -> (&str, &str) {
    series.rsplit_once(':').unwrap_or(("", series))
}

/// The values of one key's window.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// The encoded `key:type`.
    pub series: String,
    /// Its number in the aggregation.
    pub index: Index,
    /// Its first instant.
    pub start: Millis,
    /// The first instant after it.
    pub end: Millis,
    /// How many events it has.
    pub count: i64,
    /// How many of those have a value.
    pub value_count: i64,
    /// The sum of the values. This and the next four are `None` if there is no value.
    pub sum: Option<f64>,
    /// Their mean.
    pub avg: Option<f64>,
    /// The greatest.
    pub max: Option<f64>,
    /// The least.
    pub min: Option<f64>,
    /// Their variance.
    pub variance: Option<f64>,
    /// The version whose count is the row's `matches`.
    pub matches_version: Option<VersionId>,
    /// The matches of each version that counted, shadows too. One that is not listed matched nothing.
    pub counted: SmallVec<[(VersionId, i64); 1]>,
    /// In the order of the aggregation's measures.
    pub measures: Vec<Datum>,
    /// Whether it has closed.
    pub closed: bool,
    /// How often it has changed since it closed.
    pub revision: i64,
}

impl Window {
    /// The key, not encoded; several parts are joined by `:`.
    pub fn key(&self) -> Cow<'_, str> {
        rowkey::decode(split_series(&self.series).0)
    }

    /// The parts of its key.
    pub fn keys(&self) -> impl Iterator<Item = Cow<'_, str>> {
        split_series(&self.series).0.split(':').map(rowkey::decode)
    }

    /// The type of its events.
    pub fn event_type(&self) -> Cow<'_, str> {
        rowkey::decode(split_series(&self.series).1)
    }

    /// The row's `matches`.
    pub fn matches(&self) -> Option<i64> {
        self.matches_version.map(|version| self.matches_of(version))
    }

    /// How many of its events a version has counted as matches.
    pub fn matches_of(&self, version: VersionId) -> i64 {
        self.counted.iter().find(|(counter, _)| *counter == version).map_or(0, |(_, count)| *count)
    }
}

/// The windows of one aggregation, open and closed, as far as they are in memory.
pub trait Windows {
    /// `None` if the key has no events in that window.
    fn window(&self, series: &str, index: Index) -> Option<Window>;
    /// The open windows in which the key has events, oldest first.
    fn open(&self, series: &str) -> Vec<Index>;

    /// The key's closed windows with events among `windows`, newest first, and at most `limit` of them.
    fn newest_closed(&self, series: &str, windows: Range<Index>, limit: usize) -> Vec<Window> {
        let found = windows.rev().filter_map(|index| self.window(series, index));
        found.filter(|window| window.closed).take(limit).collect()
    }

    /// A closed window in which the key has no events.
    fn empty(&self, series: &str, index: Index) -> Window {
        Window { series: series.into(), index, closed: true, ..Window::default() }
    }

    /// Merged windows of any aggregation. `None` if they are not in memory.
    fn period(&self, _request: PeriodRequest) -> Option<Period> {
        None
    }
}

/// A workflow version's `match`.
#[derive(Clone, Debug)]
pub struct Matcher {
    /// The version that has it.
    pub version: VersionId,
    /// The name of the aggregation whose rows it counts in.
    pub aggregation: String,
    /// The type of the events that it tests.
    pub event_type: String,
    /// The expression.
    pub test: Expr,
    /// Whether its version runs.
    pub standing: Standing,
}

/// Whether a workflow version runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Counts the matches of new rows.
    Active,
    /// Counts beside the row's own version.
    Shadow,
    /// Counts only in the rows that name it.
    Retired,
}

impl Standing {
    /// As the API and `weir workflow list` show it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Shadow => "shadow",
            Self::Retired => "inactive",
        }
    }
}

/// One row of a join.
#[derive(Clone, Debug)]
pub struct Joined {
    /// The key that its events share.
    pub key: String,
    /// The left event.
    pub left: Event,
    /// `None` if the left event found no partner.
    pub right: Option<Event>,
    /// Whether this row replaces the unmatched row of its left event.
    pub replaces_unmatched: bool,
}

impl Joined {
    /// The later of the two events' times.
    pub fn time(&self) -> Millis {
        self.right.as_ref().map_or(self.left.time(), |right| right.time().max(self.left.time()))
    }
}
