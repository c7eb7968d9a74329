//! Workflows, their versions, alert episodes and notifiers.

pub mod alert;
pub mod notify;
