//! `weir serve`.

use std::process::ExitCode;
use std::sync::{Arc, mpsc};

use clap::Args;
use weir_console::Server;

use super::Common;
use crate::signals;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(Args)]
pub struct Serve {
    /// The address to serve on [default: http.listen, or else 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    common: Common,
}

impl Serve {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let config = Arc::new(self.common.config()?);
        let listen = self.listen.as_deref().or(config.http.listen.as_deref()).unwrap_or(DEFAULT_ADDRESS);
        let (running, stopped) = mpsc::channel::<()>();
        signals::on_stop(move || drop(running))?;
        let _server = Server::start(config.clone(), &self.common.data, listen, None)?;
        let _ = stopped.recv();
        Ok(ExitCode::SUCCESS)
    }
}
