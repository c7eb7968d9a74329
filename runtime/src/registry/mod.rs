//! Workflow versions in the store's system table.
//!
//! One row holds the catalog, and changes only by compare-and-swap, so concurrent publishers lose nothing. Each version's
//! text is a row of its own, named by its hash and written before the catalog names it.

mod files;
#[cfg(test)]
mod tests;
mod watcher;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use weir_executor::catalog::{Catalog, Document, Published, Version};
use weir_executor::{Workflow, Workflows};
use weir_schemas::config::Config;
use weir_schemas::rows::Row;
use weir_schemas::table::Table;
use weir_schemas::window::{Standing, VersionId};
use weir_schemas::{Error, Result, codec, zone};
use weir_store::Store;

pub use self::files::read_files;
pub use self::watcher::{Nudge, Watcher};

const CATALOG: &str = "workflow/catalog";
const MOST_ATTEMPTS: usize = 100;

pub struct Registry {
    store: Arc<dyn Store>,
    config: Arc<Config>,
    cache: Mutex<Cache>,
}

#[derive(Default)]
struct Cache {
    /// What the last snapshot was made from.
    catalog: Option<Catalog>,
    compiled: HashMap<VersionId, Compiled>,
}

enum Compiled {
    Whole(Arc<Workflow>),
    /// It no longer fits the configuration. Its `match` may still.
    Unfit(Error, Option<Arc<Workflow>>),
}

/// One published version, and what it does now.
#[derive(Clone, Debug)]
pub struct Listed {
    pub version: Version,
    pub standing: Standing,
}

impl Listed {
    pub fn to_json(&self) -> serde_json::Value {
        let Version { id, name, shadow, published_at, .. } = &self.version;
        serde_json::json!({"id": id.workflow, "version": id.version, "name": name, "state": self.standing.name(),
            "shadow": shadow, "publishedAt": published_at})
    }
}

impl Registry {
    pub fn new(store: Arc<dyn Store>, config: Arc<Config>) -> Self {
        Self { store, config, cache: Mutex::default() }
    }

    /// Every published version, compiled. One that no longer fits the configuration does not run.
    pub fn load(&self) -> Result<Arc<Workflows>> {
        self.snapshot(self.catalog()?)
    }

    /// A new snapshot, if anything changed since the last. Costs one get if nothing did.
    pub fn poll(&mut self) -> Result<Option<Arc<Workflows>>> {
        let catalog = self.catalog()?;
        if self.cache.get_mut().catalog.as_ref() == Some(&catalog) {
            Ok(None)
        } else {
            self.snapshot(catalog).map(Some)
        }
    }

    fn snapshot(&self, catalog: Catalog) -> Result<Arc<Workflows>> {
        let mut cache = self.cache.lock();
        let new: Vec<_> = catalog.versions().filter(|version| !cache.compiled.contains_key(&version.id)).collect();
        for (Version { id, .. }, Document { content, source }) in new.iter().zip(self.documents(&new)?) {
            let compiled = match Workflow::stored(*id, &content, &source, &self.config) {
                Ok(workflow) => Compiled::Whole(Arc::new(workflow)),
                Err(error) => {
                    Compiled::Unfit(error, Workflow::stored_match(*id, &content, &source, &self.config).map(Arc::new))
                }
            };
            cache.compiled.insert(*id, compiled);
        }
        let (mut whole, mut retired) = (Vec::new(), Vec::new());
        for Version { id, .. } in catalog.versions() {
            match &cache.compiled[id] {
                Compiled::Whole(workflow) => whole.push(workflow.clone()),
                Compiled::Unfit(error, counter) => {
                    if catalog.standing(*id) != Standing::Retired {
                        tracing::warn!("{error}; it does not run. Publish a version that fits, or disable it");
                    }
                    retired.extend(counter.clone());
                }
            }
        }
        let workflows = Workflows::new(&catalog, whole, retired);
        cache.catalog = Some(catalog);
        Ok(Arc::new(workflows))
    }

    pub fn publish(&self, workflow: &Workflow) -> Result<Published> {
        Ok(self.publish_changed(std::slice::from_ref(workflow))?[0])
    }

    /// Publishes those that are new, all or none. The results are in the order given.
    pub fn publish_changed(&self, workflows: &[Workflow]) -> Result<Vec<Published>> {
        self.change(|catalog| {
            let published = catalog.publish(workflows, zone::now())?;
            for (workflow, _) in workflows.iter().zip(&published).filter(|(_, published)| published.is_new) {
                let document = Document::of(workflow);
                // If the row is there already, it holds the same.
                self.store.swap(&document_key(&document.digest()), None, &encode(&document), &[], zone::now())?;
            }
            Ok(published)
        })
    }

    /// Refuses a version that no longer fits the configuration.
    pub fn activate(&self, id: VersionId) -> Result<()> {
        let (_, document) = self.show(&id.to_string())?;
        Workflow::stored(id, &document.content, &document.source, &self.config)?;
        self.change(|catalog| catalog.activate(id))
    }

    pub fn disable(&self, workflow: u64) -> Result<()> {
        self.change(|catalog| catalog.disable(workflow))
    }

    /// By workflow, then in the order in which they were published.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let catalog = self.catalog()?;
        Ok(catalog.versions().map(|version| listed(&catalog, version)).collect())
    }

    /// The version meant by `ID:VERSION`, `ID` or a name: of the last two, the active one, or else the newest.
    pub fn show(&self, which: &str) -> Result<(Listed, Document)> {
        let catalog = self.catalog()?;
        let version = catalog.find(which)?;
        Ok((listed(&catalog, version), self.documents(&[version])?.remove(0)))
    }

    fn catalog(&self) -> Result<Catalog> {
        Ok(self.read_catalog()?.0)
    }

    fn read_catalog(&self) -> Result<(Catalog, Option<Row>)> {
        let row = self.store.get(&Table::system(), &[CATALOG.into()])?.pop().flatten();
        Ok((row.as_ref().map(|row| decode(&row.state)).transpose()?.unwrap_or_default(), row))
    }

    fn documents(&self, versions: &[&Version]) -> Result<Vec<Document>> {
        if versions.is_empty() {
            return Ok(Vec::new());
        }
        let keys: Vec<_> = versions.iter().map(|version| document_key(&version.document)).collect();
        let rows = self.store.get(&Table::system(), &keys)?.into_iter().zip(versions);
        let missing = |version: &Version| codec::damaged(format!("the text of workflow {} is missing", version.id));
        rows.map(|(row, version)| decode(&row.ok_or_else(|| missing(version))?.state)).collect()
    }

    fn change<T>(&self, edit: impl Fn(&mut Catalog) -> Result<T>) -> Result<T> {
        for _ in 0..MOST_ATTEMPTS {
            let (before, row) = self.read_catalog()?;
            let mut after = before.clone();
            let outcome = edit(&mut after)?;
            // A publisher whose clock is behind must still win over the write that it has read.
            let stamp = row.as_ref().map_or(0, |row| row.stamp + 1).max(zone::now());
            let expected = row.as_ref().map(|row| &row.state[..]);
            if after == before || self.store.swap(CATALOG, expected, &encode(&after), &[], stamp)? {
                return Ok(outcome);
            }
        }
        Err(Error::unavailable("the workflows keep being changed by someone else").hint("try again"))
    }
}

fn listed(catalog: &Catalog, version: &Version) -> Listed {
    Listed { version: version.clone(), standing: catalog.standing(version.id) }
}

fn document_key(digest: &str) -> String {
    format!("workflow/text/{digest}")
}

/// JSON behind the format's version, since a workflow's content has no fixed shape.
fn encode(value: &impl Serialize) -> Vec<u8> {
    codec::encode(&serde_json::json!(value).to_string())
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_str(codec::decode(bytes)?).map_err(codec::damaged)
}
