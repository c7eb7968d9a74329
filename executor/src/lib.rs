//! Workflows, their versions, alert episodes and notifiers.

pub mod alert;
pub mod catalog;
mod episodes;
pub mod notify;
pub mod workflow;
mod workflows;

pub use episodes::{Ending, Errors, Executor, Interest, key_of};
pub use workflow::{Decision, Subject, Workflow};
pub use workflows::Workflows;
