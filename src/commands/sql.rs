//! `weir sql`.

use std::process::ExitCode;

use clap::Args;

use super::Common;
use crate::listing::{Format, Listing};

#[derive(Args)]
pub struct Sql {
    /// One SELECT in SQLite's dialect, such as 'select * from "rengine"."t_ods_event" limit 5'
    query: String,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    common: Common,
}

impl Sql {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let session = weir_store::Sql::open(&self.common.config()?, &self.common.data)?;
        let mut query = session.prepare(&self.query)?;
        let mut listing = Listing::start(Format::of(self.common.json, self.csv), query.columns())?;
        for row in query.rows() {
            listing.row(&row?)?;
        }
        listing.finish()?;
        Ok(ExitCode::SUCCESS)
    }
}
