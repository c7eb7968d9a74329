//! One sink's rows in the system table, under `notify/<task>/<sink>/`:
//!
//! - `queue/<commit><place>`: an alert to send.
//! - `done`: the key of the last entry that needs no more sending. A delete can be cut short, and without this
//!   a firing that survived one would be sent after its own end.
//! - `firing/<alertId>`: an episode whose firing has been sent and whose end has not. Alertmanager keeps hearing of
//!   it. If it ends while the sink is not configured, this row is how the sink still learns of that.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

use weir_executor::alert::Alert;
use weir_executor::sinks::Sink;
use weir_schemas::rows::Rows;
use weir_schemas::stored::{keys, types};
use weir_schemas::table::{Table, alert};
use weir_schemas::{Error, Millis, Result};
use weir_store::Store;

use crate::task::notices::{END, Keys};

/// Whether the task has entries for a sink that is not one of these.
pub(super) fn has_strays(store: &dyn Store, task: &str, sinks: &[Sink]) -> Result<bool> {
    let prefix = keys::sinks(task);
    let mut bounds = vec![prefix.clone(), format!("{prefix}{END}")];
    bounds.extend(sinks.iter().flat_map(|sink| [format!("{prefix}{}", sink.id), format!("{prefix}{}{END}", sink.id)]));
    bounds.sort();
    let mut found = false;
    for gap in bounds.chunks_exact(2) {
        store.scan(&Table::system(), gap[0].as_str()..gap[1].as_str(), &mut |row| {
            found |= row.key[prefix.len()..].split('/').nth(1) == Some("queue");
            if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
    }
    Ok(found)
}

pub(super) struct Entry {
    pub key: String,
    /// An error if the row is damaged, or another owner of the task has deleted it.
    pub alert: Result<Alert>,
    stamp: Millis,
}

impl Entry {
    pub fn resolved_at(&self) -> Option<Millis> {
        self.alert.as_ref().ok()?.resolved_at
    }
}

pub(super) struct Queue {
    store: Weak<dyn Store>,
    table: Arc<Table>,
    keys: Keys,
    alerts: Arc<Table>,
    /// The keys of the entries to send, oldest first.
    waiting: VecDeque<String>,
    /// The last commit whose entries have been listed.
    pub listed: Option<u64>,
    /// Writes that the store has yet to take, which must land in this order.
    unsaved: VecDeque<(Rows, Millis)>,
}

impl Queue {
    pub fn new(store: Weak<dyn Store>, keys: Keys, alerts: Arc<Table>) -> Self {
        let table = Arc::new(Table::system());
        Self { store, table, keys, alerts, waiting: VecDeque::new(), listed: None, unsaved: VecDeque::new() }
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        self.store.upgrade().ok_or_else(|| Error::unavailable("the store is closed"))
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Whether nothing is left to send or to write.
    pub fn is_clear(&self) -> bool {
        self.waiting.is_empty() && self.unsaved.is_empty()
    }

    /// Takes in the entries of commits up to `published`. Later ones may be written only in part.
    pub fn collect(&mut self, published: u64) -> Result<()> {
        let store = self.store()?;
        let from = self.listed.map_or_else(|| self.keys.queue.clone(), |commit| self.keys.after(commit));
        let mut keys = store.list(from.as_str()..self.keys.after(published).as_str())?;
        if !keys.is_empty()
            && let Some(Some(done)) = store.get(&self.table, std::slice::from_ref(&self.keys.done))?.pop()
        {
            let last: &str = types::LAST_SENT.decode(&done.state)?;
            let left_over: Vec<_> = keys.drain(..keys.partition_point(|key| key.as_str() <= last)).collect();
            self.delete(&left_over, done.stamp);
        }
        self.waiting.extend(keys);
        self.listed = Some(published);
        Ok(())
    }

    pub fn read(&self, keys: &[String]) -> Result<Vec<Entry>> {
        let rows = self.store()?.get(&self.table, keys)?;
        let entries = keys.iter().zip(rows).map(|(key, row)| {
            let row = row.unwrap_or_default();
            Entry { key: key.clone(), alert: types::NOTICE.decode(&row.state), stamp: row.stamp }
        });
        Ok(entries.collect())
    }

    pub fn oldest(&self, count: usize) -> Result<Vec<Entry>> {
        self.read(&self.waiting.iter().take(count).cloned().collect::<Vec<_>>())
    }

    /// Takes the oldest entries off the queue. The store learns of it in [`Self::save`].
    pub fn remove(&mut self, oldest: &[Entry]) {
        let (Some(last), Some(stamp)) = (oldest.last(), oldest.iter().map(|entry| entry.stamp).max()) else { return };
        let mut firing = Rows::new(self.table.clone());
        for alert in oldest.iter().flat_map(|entry| &entry.alert) {
            let key = format!("{}{}", self.keys.firing, alert.id);
            match alert.resolved_at {
                None => firing.put(&key, &[], &types::NOTICE.encode(alert)),
                Some(_) => firing.delete(&key),
            }
        }
        self.plan(firing, stamp);
        let mut done = Rows::new(self.table.clone());
        done.put(&self.keys.done, &[], &types::LAST_SENT.encode(&last.key));
        self.plan(done, stamp);
        let keys: Vec<_> = self.waiting.drain(..oldest.len()).collect();
        self.delete(&keys, stamp);
    }

    /// The keys of the episodes that fire, oldest first.
    pub fn firing(&self) -> Result<Vec<String>> {
        self.store()?.list(self.keys.firing.as_str()..format!("{}{END}", self.keys.firing).as_str())
    }

    /// Turns each firing into its end, if the table of alerts says that the episode has ended.
    pub fn look_up_ends(&self, mut firing: Vec<&mut Alert>) -> Result<()> {
        let ids: Vec<_> = firing.iter().map(|alert| alert.id.clone()).collect();
        for (alert, row) in firing.iter_mut().zip(self.store()?.get(&self.alerts, &ids)?) {
            if let Some(row) = row {
                alert.resolved_at = row.cells().int(alert::RESOLVED_AT);
                alert.resolved_window_start = row.cells().int(alert::RESOLVED_WINDOW_START);
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, firing: &[Entry]) {
        let keys: Vec<_> = firing.iter().map(|entry| entry.key.clone()).collect();
        self.delete(&keys, firing.iter().map(|entry| entry.stamp).max().unwrap_or_default());
    }

    fn delete(&mut self, keys: &[String], stamp: Millis) {
        let mut rows = Rows::new(self.table.clone());
        keys.iter().for_each(|key| rows.delete(key));
        self.plan(rows, stamp);
    }

    fn plan(&mut self, mut rows: Rows, stamp: Millis) {
        if !rows.is_empty() {
            rows.sort_dedup();
            self.unsaved.push_back((rows, stamp));
        }
    }

    pub fn save(&mut self) -> Result<()> {
        while let Some((rows, stamp)) = self.unsaved.front() {
            self.store()?.write(std::slice::from_ref(rows), *stamp)?;
            self.unsaved.pop_front();
        }
        Ok(())
    }
}
