//! `--from` and `--to`.

use std::ops::Range;

use clap::Args;
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::time::bound::{self, TimeBound};
use weir_schemas::time::zone;

#[derive(Args, Clone, Copy)]
pub struct Period {
    /// Start here: ISO 8601 (with no offset: in `timezone`), or a time ago such as -2h [default: the beginning]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub from: Option<TimeBound>,
    /// End before this [default: no end]
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    pub to: Option<TimeBound>,
}

impl Period {
    /// An end that is not given is `Millis::MIN` or `Millis::MAX`.
    pub fn range(self, config: &Config) -> weir_schemas::Result<Range<Millis>> {
        bound::period(self.from, self.to, config.offset(), zone::now())
    }
}
