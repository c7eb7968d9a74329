//! A store that outlasts outages: a call that finds a server away is made again until it goes through.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::Table;
use weir_schemas::{ErrorKind, Millis, Result};
use weir_store::{Store, Visit};

pub struct Patient {
    store: Arc<dyn Store>,
    longest_pause: Duration,
    down: AtomicBool,
    hurried: AtomicBool,
}

impl Patient {
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Self::with_longest_pause(store, Duration::from_secs(2))
    }

    pub fn with_longest_pause(store: Arc<dyn Store>, longest_pause: Duration) -> Arc<Self> {
        Arc::new(Self { store, longest_pause, down: AtomicBool::new(false), hurried: AtomicBool::new(false) })
    }

    /// The store, whose calls are made once.
    pub fn plain(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub fn is_up(&self) -> bool {
        !self.down.load(Ordering::Relaxed)
    }

    /// Tells all who use the store that the process is stopping, so that they put off housekeeping.
    pub fn hurry(&self) {
        self.hurried.store(true, Ordering::Relaxed);
    }

    pub fn is_hurried(&self) -> bool {
        self.hurried.load(Ordering::Relaxed)
    }

    pub fn retry<T>(&self, mut call: impl FnMut(&dyn Store) -> Result<T>) -> Result<T> {
        let mut pause = self.longest_pause / 32;
        loop {
            match call(&*self.store) {
                Err(error) if error.kind == ErrorKind::Unavailable => {
                    if !self.down.swap(true, Ordering::Relaxed) {
                        tracing::warn!("the store is away; weir keeps trying, and loses nothing: {error}");
                    }
                    std::thread::sleep(pause);
                    pause = self.longest_pause.min(pause * 2);
                }
                result => {
                    if result.is_ok() && self.down.swap(false, Ordering::Relaxed) {
                        tracing::info!("the store is back");
                    }
                    return result;
                }
            }
        }
    }
}

impl Store for Patient {
    fn write(&self, rows: &[Rows], stamp: Millis) -> Result<()> {
        self.retry(|store| store.write(rows, stamp))
    }

    fn get(&self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self.retry(|store| store.get(table, keys))
    }

    fn scan(&self, table: &Table, keys: Range<&str>, visit: Visit<'_>) -> Result<()> {
        let mut last: Option<String> = None;
        self.retry(|store| {
            let seen = last.clone();
            store.scan(table, seen.as_deref().unwrap_or(keys.start)..keys.end, &mut |row| {
                if seen.as_ref() == Some(&row.key) {
                    return ControlFlow::Continue(());
                }
                last = Some(row.key.clone());
                visit(row)
            })
        })
    }

    fn list(&self, keys: Range<&str>) -> Result<Vec<String>> {
        self.retry(|store| store.list(keys.clone()))
    }

    /// Made once: only backtracks call it, and someone is waiting for their answer.
    fn scan_events(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        self.store.scan_events(table, period, visit)
    }

    fn scan_events_unordered(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        self.store.scan_events_unordered(table, period, visit)
    }

    fn unordered_pays_from(&self) -> Option<u64> {
        self.store.unordered_pays_from()
    }

    /// `new` must differ from every state that the row has had or will have, so that finding it proves the swap.
    fn swap(&self, key: &str, expected: Option<&[u8]>, new: &[u8], with: &[Rows], stamp: Millis) -> Result<bool> {
        let mut attempts = 0;
        let swapped = self.retry(|store| {
            attempts += 1;
            store.swap(key, expected, new, with, stamp)
        })?;
        if swapped || attempts == 1 {
            return Ok(swapped);
        }
        // An attempt that gave no answer may have landed after all.
        Ok(self.get(&Table::system(), &[key.into()])?.pop().flatten().is_some_and(|row| row.state == new))
    }

    fn is_transactional(&self) -> bool {
        self.store.is_transactional()
    }

    fn describe(&self) -> String {
        self.store.describe()
    }
}
