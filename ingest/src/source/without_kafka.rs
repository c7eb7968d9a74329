//! Stands in for the Kafka source in a build without the feature `kafka`, and refuses to start.

#[path = "kafka/forward_error.rs"]
mod forward_error;
#[path = "kafka/observer.rs"]
mod observer;
#[path = "kafka/options.rs"]
mod options;

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_schemas::Result;
use weir_schemas::config::Kafka;
use weir_support::missing_feature;

pub use self::forward_error::ForwardError;
pub use self::observer::{Landmark, Observer};
pub use self::options::ReadOptions;
use crate::parse::Parser;
use crate::source::inbox::Inbox;

/// What does not depend on a Kafka client.
pub mod decode {
    pub use crate::source::partition_name;
}

/// This build can make no reader.
pub enum Reader {}

/// Fails, and names the missing feature.
pub fn check(_: &Kafka) -> Result<BTreeMap<(String, i32), u64>> {
    Err(missing_feature("source.kafka", "kafka"))
}

/// Fails, and names the missing feature.
pub fn start(_: &Kafka, _: &ReadOptions, _: Arc<Parser>, _: Arc<dyn Observer>, _: &Inbox) -> Result<Reader> {
    Err(missing_feature("source.kafka", "kafka"))
}

/// This build can make no producer.
pub enum Forwarder {}

impl Forwarder {
    /// Fails, and names the missing feature.
    pub fn new(_: &Kafka) -> Result<Self> {
        Err(missing_feature("source.kafka", "kafka"))
    }

    /// Cannot be called.
    pub fn send(&self, _: Vec<u8>, _: usize, _: usize) -> std::result::Result<usize, ForwardError> {
        match *self {}
    }
}

impl Reader {
    /// Cannot be called.
    pub fn committed(&self, _: Vec<(String, i32, u64)>) {}

    /// Cannot be called.
    pub fn stop(self) {}
}
