//! Spans of time, time zones, the times that users type, and where windows lie.

pub mod assigner;
pub mod bound;
pub mod pattern;
pub mod span;
pub mod spelling;
pub mod zone;
