//! Tasks, checkpoints, look-ups and backtracking: where the stages meet the store.

pub mod backtrack;
pub mod cluster;
pub mod counts;
pub mod decide;
pub mod demo;
pub mod dry_run;
pub mod exchange;
pub mod explain;
pub mod journal;
pub mod live;
pub mod lookup;
pub mod notify;
pub mod patient;
pub mod progress;
pub mod registry;
pub mod rehearsal;
pub mod replay;
pub mod shards;
#[cfg(test)]
mod simulator;
pub mod snapshot;
pub mod status;
pub mod task;
