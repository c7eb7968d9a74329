//! Stands in for the schema registry in a build without the feature `avro`, and refuses to be configured.

use weir_schemas::Result;
use weir_schemas::config::Kafka;
use weir_support::missing_feature;

use super::Control;
use super::framing::{Frame, Unframed};

/// This build can make none.
pub enum Registry {}

impl Registry {
    pub fn of(settings: &Kafka) -> Result<Option<Self>> {
        match settings.schema_registry {
            Some(_) => Err(missing_feature("source.kafka.schema_registry", "avro")),
            None => Ok(None),
        }
    }

    pub fn learn(&mut self, _: impl Iterator<Item = u32>, _: &Control, _: impl FnOnce()) -> bool {
        match *self {}
    }

    pub fn unframe<'a>(&self, _: Frame<'a>) -> Unframed<'a> {
        match *self {}
    }
}
