//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

#[deprecated = "use `sinks`"]
pub mod notify {
    pub use crate::sinks::*;
}

#[doc(hidden)]
impl crate::Executor {
    #[deprecated = "use `histories_due`"]
    pub fn waking(&self, aggregation: usize, first_open: i64, budget: usize) -> impl Iterator<Item = (&str, usize)> {
        let history = self.longest_history(aggregation).windows;
        self.histories_due(aggregation, first_open, budget).into_iter().map(move |(series, _)| (series, history))
    }
}
