//! Tasks, checkpoints, look-ups and backtracking: where the stages meet the store.

pub mod lookup;
pub mod notify;
pub mod registry;
