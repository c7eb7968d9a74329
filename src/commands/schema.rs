//! `weir schema`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::Common;
use crate::output;

#[derive(Args)]
pub struct Schema {
    #[command(flatten)]
    common: Common,
}

impl Schema {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let ddl = weir_store::ddl(&self.common.config()?);
        if self.common.json { output::json_line(&json!({ "sql": ddl })) } else { output::line(ddl.trim_end()) }?;
        Ok(ExitCode::SUCCESS)
    }
}
