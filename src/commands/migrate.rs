//! `weir migrate`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use serde_json::json;
use weir_runtime::checkpoint::topology::Topology;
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
        let before = migrate(&Arc::new(config), &store)?;
        match before {
            _ if self.common.json => output::json_line(&json!({"shards_before": before.0, "shards": after.0})),
            _ if before == after => output::line(format_args!("The store is already that of {after}.")),
            _ => output::line(format_args!("Moved the store from {before} to {after}. Start it with `weir run`.")),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
