//! Sources, parsing, GeoIP, duplicates and ODS rows.

pub mod files;
mod fingerprint;
pub mod gate;
pub mod generate;
pub mod inbox;
pub mod kafka;
pub mod parse;
pub mod record;
mod split;
#[cfg(test)]
mod testing;

use std::panic::{AssertUnwindSafe, catch_unwind};

use weir_schemas::{Error, Result};

use crate::inbox::Inbox;

/// Starts a source's thread. If it fails or panics the run stops, rather than wait for ever on its lanes.
fn spawn(name: &'static str, inbox: &Inbox, work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    let inbox = inbox.clone();
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
        let crashed = |_| Err(Error::failure(format!("the thread {name} crashed")).hint("please report this as a bug"));
        match catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed) {
            Err(error) if !inbox.is_closed() => inbox.fail(error),
            _ => {}
        }
    });
    thread.map(drop).map_err(|error| Error::failure("cannot start a thread").detail(error))
}
