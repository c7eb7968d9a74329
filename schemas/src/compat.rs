//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

#[deprecated = "use `time::zone`"]
pub mod zone {
    pub use crate::time::zone::*;
}

#[deprecated = "use `time::span`"]
pub mod span {
    pub use crate::time::span::*;
}

#[deprecated = "use `time::bound`"]
pub mod moment {
    pub use crate::time::bound::{TimeBound as Moment, calendar, period};
}

#[deprecated = "use `time::assigner`"]
pub mod grid {
    pub use crate::time::assigner::{Index, WindowAssigner as Grid};
}

#[deprecated = "use `stored::codec`"]
pub mod codec {
    pub use crate::stored::codec::*;
}

#[deprecated = "use `stored::changes`"]
pub mod changes {
    pub use crate::stored::changes::*;
}

/// Exported by [`crate::table`].
pub(crate) mod in_table {
    pub use crate::table::TableRole as Role;
}

#[doc(hidden)]
impl crate::config::Config {
    #[deprecated = "use `assigner`"]
    pub fn grid(&self, aggregation: &crate::config::Aggregation) -> grid::Grid {
        self.assigner(aggregation)
    }
}

#[doc(hidden)]
impl crate::rows::Rows {
    #[deprecated = "use `sort_dedup`"]
    pub fn settle(&mut self) {
        self.sort_dedup();
    }
}
