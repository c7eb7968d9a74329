//! What keeps a table's log in order: ending rows that expire, writing snapshots, and pruning history.
//!
//! Any number of processes may do these at once.

use std::collections::HashSet;

use weir_schemas::config::Config;
use weir_schemas::stored::keys;
use weir_schemas::time::span::MINUTE;
use weir_schemas::{Millis, Result};

use super::contents::Contents;
use super::edits::Packer;
use super::log::{Kind, Log};

/// A log that is quicker to read than this many bytes needs no snapshot.
const MIN_OPENING_COST: u64 = 64 << 10;
/// History is kept this much longer than ODS, for clocks that differ and for readers that have begun on it.
const PRUNE_MARGIN: Millis = 10 * MINUTE;

/// Deletes the rows whose time has come by a change, so that backtracks see them end.
pub fn end_expired(log: Log<'_>, contents: &mut Contents, now: Millis) -> Result<()> {
    loop {
        let expired = contents.expired(now);
        if expired.is_empty() {
            return Ok(());
        }
        let mut edits = Packer::default();
        for key in &expired {
            edits.delete(key);
        }
        // It must follow this very version, since a later one may have put a row again.
        let record = log.prepare(edits.finish(), false)?;
        if !log.create(Kind::Change, contents.number() + 1, &record)? {
            log.discard(&record)?;
        }
        contents.catch_up(log)?;
    }
}

/// Writes a snapshot once opening the table costs twice its size.
pub fn snapshot_if_due(log: Log<'_>, contents: &mut Contents) -> Result<()> {
    let bytes = contents.version.rows.text_bytes() as u64;
    if contents.opening_cost <= 2 * bytes + MIN_OPENING_COST {
        return Ok(());
    }
    let by_others = log.versions(Kind::Snapshot, contents.snapshot + 1)?.pop();
    if by_others.is_none() {
        let mut edits = Packer::default();
        for (key, row) in contents.version.rows.iter() {
            edits.put(key, row, contents.expiry(key));
        }
        let record = log.prepare(edits.finish(), true)?;
        if !log.create(Kind::Snapshot, contents.number(), &record)? {
            log.discard(&record)?;
        }
    }
    contents.snapshot = by_others.unwrap_or(contents.number());
    contents.opening_cost = bytes;
    Ok(())
}

/// Deletes the versions before the newest snapshot that is older than every event in ODS.
pub fn prune(log: Log<'_>, config: &Config, now: Millis) -> Result<()> {
    let Some(retention) = config.retention.ods else { return Ok(()) };
    let mut oldest = 0;
    log.records(Kind::Snapshot, log.versions(Kind::Snapshot, 0)?, |version, record| {
        if record.at < now - retention.0 - PRUNE_MARGIN {
            oldest = version;
        }
        Ok(())
    })?;
    if oldest == 0 {
        return Ok(());
    }
    // Snapshots go first and chunks last, so that whatever a reader can start from is whole.
    let (mut records, mut chunks) = (Vec::new(), Vec::new());
    for kind in [Kind::Snapshot, Kind::Change] {
        let older = log.versions(kind, 0)?.into_iter().take_while(|version| *version < oldest);
        log.records(kind, older, |version, record| {
            records.push(log.key(kind, version));
            chunks.extend(log.chunk_keys(&record));
            Ok(())
        })?;
    }
    log.delete(&records)?;
    log.delete(&chunks)?;
    log.delete(&superseded_effects(log, oldest)?)
}

/// Each task keeps its newest effect up to version `oldest`, which says since when it has had that version.
fn superseded_effects(log: Log<'_>, oldest: u64) -> Result<Vec<String>> {
    let start = keys::table_effects(log.name);
    let effects = log.store.list(&start..&keys::table_effect(log.name, oldest + 1, ""))?;
    let (mut tasks, mut superseded) = (HashSet::new(), Vec::new());
    for key in effects.iter().rev() {
        if let Some((_, task)) = key[start.len()..].split_once('/')
            && !tasks.insert(task)
        {
            superseded.push(key.clone());
        }
    }
    Ok(superseded)
}
