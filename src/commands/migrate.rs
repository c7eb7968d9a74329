//! `weir migrate`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use serde_json::json;
use weir_runtime::checkpoint::topology::{Sharding, Topology, TopologyRecord};
use weir_runtime::cluster::migrate;
use weir_store::Access;

use super::Common;
use crate::output;

#[derive(Args)]
pub struct Migrate {
    #[command(flatten)]
    common: Common,
}

impl Migrate {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (config, store) = self.common.open(Access::Own)?;
        let after = Topology::of(&config);
        let spreads_keys = TopologyRecord::read(&*store)?.is_some_and(|record| record.sharding == Sharding::BySeries);
        let before = migrate(&Arc::new(config), &store)?;
        match before {
            _ if self.common.json => output::json_line(&json!({"shards_before": before.0, "shards": after.0})),
            _ if before == after && spreads_keys => output::line(
                "Moved all types of each key to one shard, for reads and sequences. Start it with `weir run`.",
            ),
            _ if before == after => output::line(format_args!("The store is already that of {after}.")),
            _ => output::line(format_args!("Moved the store from {before} to {after}. Start it with `weir run`.")),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
