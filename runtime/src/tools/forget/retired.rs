//! The tasks that no longer run. A migration leaves the state of the old tasks in the store. If it is cut short it leaves
//! that of the new ones, and its copies of notices may still be on their way.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_schemas::Result;
use weir_schemas::stored::changes::Changes;
use weir_schemas::stored::keys;
use weir_store::Store;
use weir_store::retry::RetryingStore;

use crate::checkpoint::snapshot::Snapshot;
use crate::checkpoint::{CheckpointLog, system};
use crate::delivery::Intents;
use crate::worker::runner;

pub struct Retired(BTreeMap<String, CheckpointLog>);

impl Retired {
    /// Takes every task that is not among the current ones.
    pub fn claim(store: &Arc<dyn Store>, current: &Snapshot) -> Result<Self> {
        let (store, prefix, mut logs) = (RetryingStore::new(store.clone()), keys::manifest(""), BTreeMap::new());
        for key in system::list(&*store, &prefix)? {
            let task = &key[prefix.len()..];
            if current.tasks.iter().all(|(name, _)| name != task) {
                logs.insert(task.into(), runner::claim_unless_live(&store, task)?);
            }
        }
        Ok(Self(logs))
    }

    /// Call this only once the current tasks have committed again. That fences a migration which has written these
    /// tasks already, and a later one has to claim them.
    pub fn empty(self, store: &dyn Store) -> Result<()> {
        let intents = Intents::read(store, |task| self.0.contains_key(task))?;
        for log in self.0.into_values() {
            let progress = log.manifest().progress.clone();
            log.start_over(Changes::default(), progress, 0)?;
        }
        intents.withdraw(store)
    }
}
