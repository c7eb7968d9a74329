//! Reading a store, also beside a live run. Nothing here writes.

pub mod decide;
pub mod explain;
pub mod late;
pub mod lookup;
pub mod series;
pub mod status;
