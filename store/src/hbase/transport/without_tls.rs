//! Stands in for TLS in a build without the feature `tls`, and refuses to be set up.

use weir_schemas::{Result, config};
use weir_support::missing_feature;

use super::socket::{ConnectError, Socket, Stream};

pub enum Connector {}

impl Connector {
    pub fn new(_: &config::Tls) -> Result<Self> {
        Err(missing_feature("store.hbase.tls", "tls"))
    }

    pub fn connect(&self, _: &str, _: Socket) -> std::result::Result<Box<dyn Stream>, ConnectError> {
        match *self {}
    }
}
