//! Stands in for the cluster in a build without the feature `kafka`, and refuses all that needs one.

use std::sync::Arc;

use weir_schemas::Result;
use weir_schemas::config::{Config, Kafka};
use weir_store::Store;
use weir_support::missing_feature;

use crate::checkpoint::topology::Topology;
use crate::worker::{Handle, Options, Report};

/// Fails, and names the missing feature.
pub fn migrate(_: &Arc<Config>, _: &Arc<dyn Store>) -> Result<Topology> {
    Err(missing_feature("`weir migrate`", "kafka"))
}

pub(crate) fn run(_: &Arc<Config>, _: &Kafka, _: &Options, _: &Arc<Handle>) -> Result<Report> {
    Err(missing_feature("a cluster", "kafka"))
}

/// Does `work` if the store is already that of one process.
pub(crate) fn as_one_process<T>(
    config: &Arc<Config>,
    store: &Arc<dyn Store>,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if config.cluster.is_some() {
        return Err(missing_feature("a cluster", "kafka"));
    }
    Topology::of(config).require(&**store)?;
    work()
}
