//! Keeps all tables of a configuration in memory, as the store has them.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use weir_schemas::Millis;
use weir_schemas::Result;
use weir_schemas::config::Config;
use weir_schemas::reference::TableSet;
use weir_schemas::time::span::MINUTE;
use weir_schemas::time::zone;
use weir_store::Store;

use super::contents::Contents;
use super::log::Log;
use super::upkeep;

const PRUNE_INTERVAL: Millis = 10 * MINUTE;

/// The tables that a [`Follower`] read last. It can outlive the follower, and holds no store open.
#[derive(Default)]
pub struct Current(RwLock<(Arc<TableSet>, Vec<Contents>)>);

impl Current {
    /// It is the same `Arc` until a table changes, and so is each table in it.
    pub fn tables(&self) -> Arc<TableSet> {
        self.0.read().0.clone()
    }

    /// The table at this place in the configuration.
    pub fn contents(&self, place: usize) -> Contents {
        self.0.read().1.get(place).cloned().unwrap_or_default()
    }

    fn set(&self, tables: &[Contents]) {
        let mut current = self.0.write();
        if !current.1.iter().map(Contents::number).eq(tables.iter().map(Contents::number)) {
            current.0 = Arc::new(TableSet(tables.iter().map(|table| table.version.clone()).collect()));
        }
        current.1 = tables.to_vec();
    }
}

/// Reads the tables' changes from the store when it is asked to.
pub struct Follower {
    pub(super) store: Arc<dyn Store>,
    pub(super) config: Arc<Config>,
    current: Arc<Current>,
    /// Locked while the store is asked, so that an older version never replaces a newer one.
    tables: Mutex<Vec<Contents>>,
    last_pruned: Mutex<Millis>,
}

impl Follower {
    /// It has read nothing yet, and goes on from what `current` has.
    pub fn new(store: Arc<dyn Store>, config: Arc<Config>, current: Arc<Current>) -> Self {
        let tables = Mutex::new((0..config.tables.len()).map(|place| current.contents(place)).collect());
        Self { store, config, current, tables, last_pruned: Mutex::default() }
    }

    /// What it read last.
    pub fn current(&self) -> &Arc<Current> {
        &self.current
    }

    /// Reads the new changes, and ends the rows that have expired. A table that fails holds up no other.
    pub fn refresh(&self) -> Result<()> {
        self.each_table(|log, contents| {
            contents.catch_up(log)?;
            upkeep::end_expired(log, contents, zone::now())
        })
    }

    /// As [`Self::refresh`], and then writes the snapshots and prunes the history that are due.
    pub fn poll(&self) -> Result<()> {
        self.refresh()?;
        self.each_table(upkeep::snapshot_if_due)?;
        let (now, mut last_pruned) = (zone::now(), self.last_pruned.lock());
        if now - *last_pruned >= PRUNE_INTERVAL {
            *last_pruned = now;
            for name in self.config.tables.keys() {
                upkeep::prune(Log::new(&*self.store, name), &self.config, now)?;
            }
        }
        Ok(())
    }

    fn each_table(&self, work: impl Fn(Log<'_>, &mut Contents) -> Result<()>) -> Result<()> {
        let (mut tables, mut outcome) = (self.tables.lock(), Ok(()));
        for (name, contents) in self.config.tables.keys().zip(tables.iter_mut()) {
            outcome = outcome.and(work(Log::new(&*self.store, name), contents));
        }
        self.current.set(&tables);
        outcome
    }
}
