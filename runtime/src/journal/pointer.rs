//! A task's pointer: the one small cell whose change is the commit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::table::Table;
use weir_schemas::{Millis, Result, codec};
use weir_store::Store;

use super::blob::Blob;
use super::lease::Lease;
use crate::progress::{Frontier, Progress};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pointer {
    format: u32,
    /// Raised by each new owner.
    pub epoch: u64,
    /// Raised by each change, so that no two are the same bytes.
    pub turn: u64,
    pub lease: Option<Lease>,
    /// The number and cell timestamp of the last commit.
    pub commit: u64,
    pub stamp: Millis,
    pub progress: Progress,
    /// The state, as layers of changes, oldest first.
    pub(super) layers: Vec<Blob>,
    pub(super) unpublished: Vec<Unpublished>,
    pub published: Published,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Unpublished {
    pub commit: u64,
    pub stamp: Millis,
    pub outbox: Blob,
}

/// A commit that is wholly in the tables. The rows up to its stamp agree with each other, whatever runs meanwhile.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Published {
    pub commit: u64,
    pub stamp: Millis,
    pub aggregations: BTreeMap<String, Frontier>,
    /// In a cluster: the stamp of the last commit that it has taken from each task of the stage before.
    pub senders: BTreeMap<String, Millis>,
}

impl Pointer {
    pub(super) fn key(task: &str) -> String {
        format!("pointer/{task}")
    }

    /// The pointer of a task that has never run is empty.
    pub fn read(store: &dyn Store, task: &str) -> Result<Self> {
        Ok(Self::read_stored(store, task)?.0)
    }

    pub fn read_all(store: &dyn Store, tasks: &[String]) -> Result<Vec<Self>> {
        let keys: Vec<_> = tasks.iter().map(|task| Self::key(task)).collect();
        let rows = store.get(&Table::system(), &keys)?.into_iter();
        rows.map(|row| row.map_or_else(|| Ok(Self::default()), |row| Self::decode(&row.state))).collect()
    }

    /// What holds once its last commit is published.
    pub fn last_commit(&self) -> Published {
        let senders = self.progress.senders.iter().map(|(name, sender)| (name.clone(), sender.stamp)).collect();
        Published { commit: self.commit, stamp: self.stamp, aggregations: self.progress.aggregations.clone(), senders }
    }

    pub(super) fn read_stored(store: &dyn Store, task: &str) -> Result<(Self, Option<Vec<u8>>)> {
        match store.get(&Table::system(), &[Self::key(task)])?.pop().flatten() {
            Some(row) => Ok((Self::decode(&row.state)?, Some(row.state))),
            None => Ok((Self { format: FORMAT, ..Self::default() }, None)),
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        codec::decode_json(bytes, "the store's checkpoint", FORMAT)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a pointer has only text keys")
    }

    pub(super) fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.layers.iter().chain(self.unpublished.iter().map(|commit| &commit.outbox))
    }
}
