//! Stands in for the producer in a build without the feature `kafka`, and refuses to connect.

use weir_schemas::Result;
use weir_schemas::config::Kafka;
use weir_support::missing_feature;

/// This build can make no producer.
pub enum Producer {}

impl Producer {
    /// Fails, and names the missing feature.
    pub fn connect(_: &Kafka) -> Result<Self> {
        Err(missing_feature("`weir generate --kafka`", "kafka"))
    }

    /// Cannot be called.
    pub fn send(&mut self, _: &[u8]) -> Result<()> {
        match *self {}
    }

    /// Cannot be called.
    pub fn finish(self) -> Result<()> {
        match self {}
    }
}
