//! `weir replay`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;
use weir_runtime::tools::replay::{Correction, replay};
use weir_runtime::worker::Options;
use weir_store::Access;

use super::Common;
use super::run::report;

/// This many of the rejects that stay so are named.
const MAX_NAMED: usize = 10;

#[derive(Args)]
pub struct Replay {
    /// Lines of `weir rejects --json` with mended payloads, or plain events [default: the rejects as they are]
    file: Option<PathBuf>,
    /// Only rejects with this reason
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Replay {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (config, started) = (Arc::new(self.common.open(Access::Read)?.0), Instant::now());
        let corrections = self.file.as_deref().map(Correction::read_all).transpose()?.flatten();
        let report = match self.file {
            // Nothing ties these to their rejects, but a file is only ever read once.
            Some(file) if corrections.is_none() => {
                let options = Options {
                    data: self.common.data.clone(),
                    flags: self.common.flags(),
                    files: vec![file],
                    keep_open: true,
                    ..Options::default()
                };
                weir_runtime::run::run(&config, &options, &Arc::default())?
            }
            _ => {
                let (store, mut named) = (weir_store::open(&config, &self.common.data, Access::Own)?, 0);
                replay(&config, &store, self.reason, corrections, &mut |row, reject| {
                    named += 1;
                    if named <= MAX_NAMED {
                        eprintln!("note: {row} is still rejected: {}: {}", reject.reason.name(), reject.detail);
                    }
                })?
            }
        };
        report::print(&report, &config, &self.common, started.elapsed())?;
        report::refuse_all_rejected(&report, &self.common)
    }
}
