//! What the aggregator hands to the workflows, and what they ask of it in return.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::event::Event;
use crate::expr::Expr;
use crate::grid::Index;
use crate::packed::Datum;
use crate::{Millis, rowkey};

/// One version of a workflow, written `10001:9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct VersionId {
    pub workflow: u64,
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
    pub index: Index,
    pub start: Millis,
    pub end: Millis,
    pub count: i64,
    pub value_count: i64,
    pub sum: Option<f64>,
    pub avg: Option<f64>,
    pub max: Option<f64>,
    pub min: Option<f64>,
    pub variance: Option<f64>,
    /// The version whose count is the row's `matches`.
    pub matches_version: Option<VersionId>,
    /// The matches of each version that counted, shadows too. One that is not listed matched nothing.
    pub counted: SmallVec<[(VersionId, i64); 1]>,
    /// In the order of the aggregation's measures.
    pub measures: Vec<Datum>,
    pub closed: bool,
    pub revision: i64,
}

impl Window {
    /// The key, not encoded; several parts are joined by `:`.
    pub fn key(&self) -> Cow<'_, str> {
        rowkey::decode(split_series(&self.series).0)
    }

    pub fn keys(&self) -> impl Iterator<Item = Cow<'_, str>> {
        split_series(&self.series).0.split(':').map(rowkey::decode)
    }

    pub fn event_type(&self) -> Cow<'_, str> {
        rowkey::decode(split_series(&self.series).1)
    }

    /// The row's `matches`.
    pub fn matches(&self) -> Option<i64> {
        self.matches_version.map(|version| self.matches_of(version))
    }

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
}

/// A workflow version's `match`.
#[derive(Clone, Debug)]
pub struct Matcher {
    pub version: VersionId,
    pub aggregation: String,
    pub event_type: String,
    pub test: Expr,
    pub standing: Standing,
}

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
    pub key: String,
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
