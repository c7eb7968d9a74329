//! `weir run`.

mod bar;
pub mod report;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use clap::{Args, ValueEnum};
use weir_console::Server;
use weir_runtime::checkpoint::topology::Stage;
use weir_runtime::worker::{Handle, Options};
use weir_schemas::Error;

use super::Common;
use crate::signals;

#[derive(Args)]
pub struct Run {
    /// Files of JSON, CSV or Parquet, or - for standard input [default: the configured source]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A workflow file, or a folder of them [default: the configured one, or ./workflows]
    #[arg(long, value_name = "PATH")]
    workflows: Option<PathBuf>,
    /// Take the events of all the files in event-time order, as for an export that is newest first
    #[arg(long)]
    sort: bool,
    /// When the last file ends, leave the open windows open for the next run
    #[arg(long)]
    keep_open: bool,
    /// Stop once the brokers have been read to their end
    #[arg(long)]
    until_caught_up: bool,
    /// In a cluster: do only this part of the work
    #[arg(long, value_enum, default_value_t = Role::All)]
    role: Role,
    /// Serve the API and the console here, such as 127.0.0.1:8080; no other source is needed then [default: http.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Role {
    /// Both parts
    All,
    /// From the source to ODS
    Ingest,
    /// Windows and joins, and the workflows on them
    Aggregator,
}

impl Run {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if self.sort && self.files.is_empty() {
            Err(Error::usage("--sort needs files, since it reads all its input before it takes any")
                .hint("name them, or `-` for standard input"))?;
        }
        let mut config = self.common.config()?;
        if let Some(workflows) = self.workflows {
            if !workflows.exists() {
                Err(Error::usage(format!("--workflows: there is no file or folder {}", workflows.display())))?;
            }
            config.workflows = workflows;
        }
        let (config, handle, started) = (Arc::new(config), Arc::<Handle>::default(), Instant::now());
        let listen = self.listen.as_ref().or(config.http.listen.as_ref());
        let server =
            listen.map(|listen| Server::start(config.clone(), &self.common.data, listen, Some(handle.clone())));
        let server = server.transpose()?;
        let options = Options {
            data: self.common.data.clone(),
            flags: self.common.flags(),
            files: self.files,
            sort: self.sort,
            keep_open: self.keep_open,
            until_caught_up: self.until_caught_up,
            listening: server.is_some(),
            stage: match self.role {
                Role::All => None,
                Role::Ingest => Some(Stage::Ingest),
                Role::Aggregator => Some(Stage::Aggregate),
            },
        };
        let stopper = handle.clone();
        signals::on_stop(move || stopper.stop())?;
        let bar = bar::show(handle.clone());
        let outcome = weir_runtime::run::run(&config, &options, &handle);
        drop((bar, server));
        let report = outcome?;
        report::print(&report, &config, &self.common, started.elapsed())?;
        if handle.stopping_for().is_some() {
            Ok(ExitCode::SUCCESS)
        } else {
            report::refuse_all_rejected(&report, &self.common)
        }
    }
}
