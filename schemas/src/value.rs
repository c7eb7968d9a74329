//! The value of an event: what avg, max, min and variance measure.

use std::collections::BTreeMap;

use crate::config::ValueRule;
use crate::event::Event;

/// The value under these rules, whatever the event's `value` column holds.
pub fn read(_event: &Event, _rules: &BTreeMap<String, ValueRule>) -> Option<f64> {
    todo!()
}
