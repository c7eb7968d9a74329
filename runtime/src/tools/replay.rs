//! `weir replay`: feeds rejects in again, as they are or corrected.
//!
//! A reject's `replayedAt` is set in the same commit as its events are stored, so each counts once. One that is still
//! rejected stays as it is.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use weir_ingest::parse::{Envelope, Parser};
use weir_ingest::record::{Item, Reject};
use weir_schemas::config::Config;
use weir_schemas::rows::Row;
use weir_schemas::table::rejected;
use weir_schemas::time::zone::now;
use weir_schemas::{Error, Result, yaml};
use weir_store::Store;

use crate::query::lookup::{Filter, Lookup, RowKind};
use crate::task::Step;
use crate::task::driver::Driver;
use crate::worker::Report;
use crate::worker::runner::TaskRunner;

/// A reject may hold 1 MiB.
const AT_ONCE: usize = 64;

/// A line of `weir rejects --json`, whose payload someone has mended.
#[derive(Deserialize)]
pub struct Correction {
    #[serde(rename = "ROW")]
    row: String,
    /// The record as text, or as the JSON itself.
    payload: Box<RawValue>,
}

impl Correction {
    /// `None` if the file does not start with one, and so holds plain events.
    pub fn read_all(path: &Path) -> Result<Option<Vec<Self>>> {
        let Ok(text) = yaml::read_text(path) else { return Ok(None) };
        let mut corrections = serde_json::Deserializer::from_str(&text).into_iter::<Self>().peekable();
        if !matches!(corrections.peek(), Some(Ok(_))) {
            return Ok(None);
        }
        corrections.collect::<std::result::Result<_, _>>().map(Some).map_err(|cause| {
            Error::failure(format!("{} is not a list of corrected rejects", path.display()))
                .detail(cause)
                .hint("each is a line of `weir rejects --json`, with its ROW and a mended payload")
        })
    }

    fn payload(&self) -> String {
        serde_json::from_str(self.payload.get()).unwrap_or_else(|_| self.payload.get().into())
    }
}

/// Whether a stored reject has been fed in again.
pub fn is_replayed(reject: &Row) -> bool {
    reject.cells().int(rejected::REPLAYED_AT).is_some()
}

/// What a reject reads as now, from its own payload or a corrected one; or why it is still rejected.
pub fn reread(parser: &Parser, reject: &Row, corrected: Option<&[u8]>) -> std::result::Result<Vec<Item>, Box<Reject>> {
    let cells = reject.cells();
    let (payload, origin) = (corrected.unwrap_or(cells.bytes(rejected::PAYLOAD)), cells.text(rejected::ORIGIN));
    let envelope = Envelope::of_reject(origin, cells.int(rejected::RECEIVED_AT));
    let items = parser.message(payload, &envelope, now(), &|| origin.into());
    items.into_iter().map(|item| if let Item::Reject(reject) = item { Err(reject) } else { Ok(item) }).collect()
}

/// Replays the corrected rejects, or with none, all that have not been replayed. `on_reject` gets the `ROW` of each that
/// is still rejected. Is refused while a run has the store.
pub fn replay(
    config: &Arc<Config>,
    store: &Arc<dyn Store>,
    reason: Option<String>,
    corrections: Option<Vec<Correction>>,
    on_reject: &mut dyn FnMut(&str, &Reject),
) -> Result<Report> {
    let parser = Parser::new(config)?;
    let lookup =
        |after| Lookup::new(config, RowKind::Rejects, Filter { reason: reason.clone(), after, ..Filter::default() });
    let table = lookup(None)?.table().clone();
    let mut still_rejected = crate::checkpoint::counts::Counts::default();
    let mut feed = |runner: &mut TaskRunner, rejects: Vec<(Row, Option<String>)>| {
        let wanted = |(row, _): &(Row, _)| {
            !is_replayed(row) && reason.as_ref().is_none_or(|it| it == row.cells().text(rejected::REASON))
        };
        let steps = rejects.into_iter().filter(wanted).filter_map(|(row, corrected)| {
            match reread(&parser, &row, corrected.as_ref().map(String::as_bytes)) {
                Ok(items) => return Some(Step::Replay { reject: Box::new(row), items }),
                Err(reject) => {
                    still_rejected.count_reject(reject.reason);
                    on_reject(&row.key, &reject);
                }
            }
            None
        });
        runner.finish(steps.collect::<Vec<_>>())
    };
    let ((), mut report) = crate::run::with_main_task(config, store, |runner| {
        let Some(corrections) = &corrections else {
            let mut after = None;
            loop {
                let (rows, next) = lookup(after)?.page(&**store, AT_ONCE)?;
                feed(runner, rows.into_iter().map(|row| (row, None)).collect())?;
                let Some(next) = next else { return Ok(()) };
                after = Some(next);
            }
        };
        let mut seen = BTreeSet::new();
        let corrections: Vec<_> = corrections.iter().filter(|correction| seen.insert(&correction.row)).collect();
        for corrections in corrections.chunks(AT_ONCE) {
            let keys: Vec<_> = corrections.iter().map(|correction| correction.row.clone()).collect();
            let rejects = store.get(&table, &keys)?.into_iter().zip(corrections).map(|(row, correction)| {
                let unknown = || {
                    Error::failure(format!("there is no reject {}", correction.row))
                        .hint("leave ROW as `weir rejects --json` gave it")
                };
                Ok((row.ok_or_else(unknown)?, Some(correction.payload())))
            });
            feed(runner, rejects.collect::<Result<_>>()?)?;
        }
        Ok(())
    })?;
    report.counts.add(&still_rejected);
    Ok(report)
}
