//! Answers the reads of workflows from the task's aggregations, and asks the store for what those lack.

use std::collections::HashMap;
use std::ops::Range;

use weir_aggregator::{Aggregation, Merged, View};
use weir_schemas::Millis;
use weir_schemas::event::Event;
use weir_schemas::period::{Period, PeriodRequest};
use weir_schemas::time::assigner::Index;
use weir_schemas::window::{Window, Windows};

use super::TaskScope;
use super::operator::{Context, WindowOperator};

/// What was read of another shard is used for this long.
const FOREIGN_LIFETIME: Millis = 1000;

/// The aggregations of a task, but for the one whose operator is at work.
#[derive(Clone, Copy)]
pub(super) struct Aggregations<'a> {
    before: &'a [WindowOperator],
    own: Option<&'a Aggregation>,
    after: &'a [WindowOperator],
}

impl<'a> Aggregations<'a> {
    pub fn around(before: &'a [WindowOperator], after: &'a [WindowOperator]) -> Self {
        Self { before, own: None, after }
    }

    /// With the one that was left out.
    pub fn and(self, own: &'a Aggregation) -> Self {
        Self { own: Some(own), ..self }
    }

    pub fn get(self, place: usize) -> &'a Aggregation {
        match place.checked_sub(self.before.len()) {
            None => &self.before[place].aggregation,
            Some(0) => self.own.expect("an operator adds its own aggregation"),
            Some(beyond) => &self.after[beyond - 1].aggregation,
        }
    }
}

/// In a cluster: the periods of other shards' keys, as the table had them a moment ago.
pub(super) struct ForeignPeriods {
    pub scope: TaskScope,
    pub merged: HashMap<PeriodRequest, Merged>,
    since: Millis,
}

impl ForeignPeriods {
    pub fn new() -> Self {
        Self { scope: TaskScope::Whole, merged: HashMap::new(), since: 0 }
    }

    pub fn is_foreign(&self, series: &str) -> bool {
        self.scope != TaskScope::Whole && !self.scope.has(self.scope.sharding().route(series))
    }

    /// Says whether it forgot anything.
    pub fn expire(&mut self, now: Millis) -> bool {
        if (0..FOREIGN_LIFETIME).contains(&(now - self.since)) {
            return false;
        }
        self.since = now;
        !std::mem::take(&mut self.merged).is_empty()
    }
}

impl Context {
    /// Asks for what the answer to a request will need.
    pub fn prefetch_period(&mut self, request: PeriodRequest, aggregations: Aggregations<'_>) {
        let aggregation = aggregations.get(request.aggregation);
        if !self.foreign.is_foreign(&request.series) {
            for missing in aggregation.missing_for(&request) {
                self.reads.want_missing(request.aggregation, aggregation, missing);
            }
        } else if !self.foreign.merged.contains_key(&request) {
            self.reads.want_foreign(aggregation, request);
        }
    }

    /// `None` if it has to wait for the store, which it has then asked. Another shard has not yet had `event`.
    pub fn period(
        &mut self,
        request: PeriodRequest,
        event: Option<&Event>,
        aggregations: Aggregations<'_>,
    ) -> Option<Period> {
        let aggregation = aggregations.get(request.aggregation);
        if self.foreign.is_foreign(&request.series) {
            let Some(mut merged) = self.foreign.merged.get(&request).cloned() else {
                self.reads.want_foreign(aggregation, request);
                return None;
            };
            if let Some(event) = event {
                aggregation.add_unseen(&mut merged, &request, event);
            }
            return Some(merged.answer(request));
        }
        match aggregation.merge(&request) {
            Ok(merged) => Some(merged.answer(request)),
            Err(lacking) => {
                for missing in lacking {
                    self.reads.want_missing(request.aggregation, aggregation, missing);
                }
                None
            }
        }
    }

    /// Adds to `periods` those that can be answered now.
    pub fn gather(&mut self, requests: Vec<PeriodRequest>, aggregations: Aggregations<'_>, periods: &mut Periods) {
        for request in requests {
            if !periods.contains_key(&request)
                && let Some(period) = self.period(request, None, aggregations)
            {
                periods.insert(period.request.clone(), period);
            }
        }
    }
}

pub(super) type Periods = HashMap<PeriodRequest, Period>;

/// One aggregation's windows, with the periods that were gathered for its workflows.
pub(super) struct WithPeriods<'a>(pub View<'a>, pub &'a Periods);

impl Windows for WithPeriods<'_> {
    fn window(&self, series: &str, index: Index) -> Option<Window> {
        self.0.window(series, index)
    }

    fn open(&self, series: &str) -> Vec<Index> {
        self.0.open(series)
    }

    fn newest_closed(&self, series: &str, windows: Range<Index>, limit: usize) -> Vec<Window> {
        self.0.newest_closed(series, windows, limit)
    }

    fn empty(&self, series: &str, index: Index) -> Window {
        self.0.empty(series, index)
    }

    fn period(&self, request: PeriodRequest) -> Option<Period> {
        debug_assert!(self.1.contains_key(&request), "{request:?} was not gathered");
        self.1.get(&request).cloned()
    }
}
