//! A move's record of the notices that it is about to copy.
//!
//! A write may land long after its process was killed, when the episode has ended or its person has been erased. So a
//! move first records the keys and the stamp of its copies. A delete with that stamp hides them, whenever they land.

use weir_schemas::rows::{Row, Rows};
use weir_schemas::stored::{keys, types};
use weir_schemas::{Millis, Result};
use weir_store::Store;
use xxhash_rust::xxh3::xxh3_64;

use super::erase::rewrite_stamp;
use crate::checkpoint::system;

pub(crate) struct Intents(Vec<Row>);

impl Intents {
    /// Those of the moves to tasks that do not run. Claim the tasks first, and check afterwards that you still have
    /// them: the moves can then neither finish nor make other copies.
    pub fn read(store: &dyn Store, is_idle: impl Fn(&str) -> bool) -> Result<Self> {
        let mut rows = system::get_under(store, keys::INTENTS)?;
        rows.retain(|row| row.key.split('/').nth(1).is_some_and(&is_idle));
        Ok(Self(rows))
    }

    pub fn newest(&self) -> Millis {
        self.0.iter().map(|row| row.stamp).max().unwrap_or_default()
    }

    /// Deletes the copies. The intents stay, so that the next move stamps its own copies later.
    pub fn withdraw(&self, store: &dyn Store) -> Result<()> {
        for row in &self.0 {
            match types::INTENT.decode::<Vec<String>>(&row.state) {
                Ok(copies) => system::delete(store, &copies, rewrite_stamp(row.stamp))?,
                // Only a finished move deletes intents, so an error would stop every move and erasure for good.
                Err(error) => tracing::warn!("skipped the row {}: {}", row.key, error.message),
            }
        }
        Ok(())
    }

    pub fn record(&mut self, store: &dyn Store, task: &str, copies: &Rows, stamp: Millis) -> Result<()> {
        let copied = Vec::from_iter(copies.iter().map(|copy| String::from_utf8_lossy(copy.key)));
        let state = types::INTENT.encode(&copied);
        let (key, mut rows) = (keys::intent(task, stamp, xxh3_64(&state)), system::rows());
        rows.put(&key, &[], &state);
        self.0.push(Row { key, stamp, ..Row::default() });
        store.write(&[rows], stamp)
    }

    /// For a move that has finished.
    pub fn delete(self, store: &dyn Store) -> Result<()> {
        let stamp = self.newest();
        let mut keys = Vec::from_iter(self.0.into_iter().map(|row| row.key));
        keys.sort();
        system::delete(store, &keys, stamp)
    }
}
