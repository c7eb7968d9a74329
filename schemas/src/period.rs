//! What an entry under a workflow's `read` asks of an aggregation: one key's windows over a period, merged into one.

use std::ops::Range;
use std::sync::Arc;

use crate::Millis;
use crate::packed::Datum;
use crate::time::assigner::Index;

/// The fields of every period. Its aggregation's measures follow them.
pub const FIELDS: [&str; 8] = ["count", "valueCount", "sum", "avg", "min", "max", "variance", "stddev"];

/// Which windows to merge.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeriodRequest {
    /// The aggregation's place in the configuration.
    pub aggregation: usize,
    /// The encoded `key:type`.
    pub series: String,
    /// Never empty.
    pub windows: Range<Index>,
    /// How many windows the period has been moved back. Requests that differ in this are cached apart.
    pub offset: Index,
}

/// Merged windows. A field is computed when it is asked for, since most rules need only one or two.
pub trait Totals: Send + Sync {
    /// One of [`FIELDS`] or a measure, by its place.
    fn field(&self, place: usize) -> Datum;
}

/// The answer to a request.
#[derive(Clone)]
pub struct Period {
    /// What was asked for.
    pub request: PeriodRequest,
    /// The merged windows.
    pub totals: Arc<dyn Totals>,
    /// If it came from the table and may lag: the wall clock when its newest row was written, or else when it was read.
    pub as_of: Option<Millis>,
}
