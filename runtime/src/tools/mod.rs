//! Commands that run the stages on something other than a live source.

pub mod backtrack;
pub mod demo;
pub mod dry_run;
mod local;
pub mod replay;
pub mod sample;
pub mod workflow_test;
