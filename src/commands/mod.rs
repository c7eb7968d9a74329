//! One file for each command: its flags, and how its result is printed.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, Subcommand};
use weir_schemas::config::Config;
use weir_store::{Access, Store};

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}

/// The flags of every command.
#[derive(Args, Clone)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// The configuration [default: weir.yaml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder of the embedded store
    #[arg(long, value_name = "DIR", default_value = "weir-data")]
    data: PathBuf,
    /// Print JSON Lines, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

impl Common {
    fn config(&self) -> weir_schemas::Result<Config> {
        Config::load(self.config.as_deref())
    }

    fn open(&self, access: Access) -> weir_schemas::Result<(Config, Arc<dyn Store>)> {
        let config = self.config()?;
        let store = weir_store::open(&config, &self.data, access)?;
        Ok((config, store))
    }
}
