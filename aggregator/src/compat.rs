//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

pub use crate::{EvalErrors as Faults, PartitionStatus as Presence, StepContext as Moment, WatermarkTracker as Clock};

#[doc(hidden)]
impl crate::Aggregation {
    #[deprecated = "use `assigner`"]
    pub fn grid(&self) -> &weir_schemas::grid::Grid {
        self.assigner()
    }

    #[deprecated = "use `errors`"]
    pub fn faults(&self) -> &Faults {
        self.errors()
    }

    #[deprecated = "use `closed_holding` and `missing`"]
    pub fn to_load(&self, time: i64, history: Option<usize>) -> std::ops::Range<i64> {
        let (changed, windows) = (self.closed_holding(time), self.assigner().containing(time));
        let judged = self.first_unexpired().max(*windows.start());
        match history {
            Some(history) if judged <= *windows.end() => {
                changed.start.min(judged.min(self.first_open()) - history as i64).max(0)..self.complete_from()
            }
            _ => changed.start..self.complete_from().min(windows.end() + 1),
        }
    }

    #[deprecated = "use `missing`"]
    pub fn is_missing(&self, series: &str, index: i64) -> bool {
        use weir_schemas::window::Windows;
        self.missing(series, index..index + 1, 1).is_some() && self.view().window(series, index).is_none()
    }

    #[deprecated = "use `supply` and `supplied`"]
    pub fn load(&mut self, series: &str, index: i64, row: Option<weir_schemas::rows::Row>) -> weir_schemas::Result<()> {
        self.supplied(series, index..index + 1);
        row.map_or(Ok(()), |row| self.supply(series, index, &row))
    }

    #[deprecated = "use `take_match_errors`"]
    pub fn take_match_faults(&mut self) -> std::collections::BTreeMap<weir_schemas::window::VersionId, Faults> {
        self.take_match_errors()
    }
}

#[doc(hidden)]
impl crate::Join {
    #[deprecated = "use `add_each`, which copies no event for each pair"]
    pub fn add(
        &mut self,
        event: &weir_schemas::event::Event,
        side: crate::Side,
        key: &str,
    ) -> Vec<weir_schemas::window::Joined> {
        let mut pairs = Vec::new();
        self.add_each(event, side, key, &mut |pair| pairs.push(pair.clone()));
        pairs
    }

    #[deprecated = "use `errors`"]
    pub fn faults(&self) -> &Faults {
        self.errors()
    }
}

#[doc(hidden)]
impl Clock {
    #[deprecated = "use `status`"]
    pub fn presence(&self, partition: usize) -> Presence {
        self.status(partition)
    }
}
