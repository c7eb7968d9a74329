//! Which versions of each workflow exist, and which of them run. A published version never changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::stored::{codec, types};
use weir_schemas::window::{Standing, VersionId};
use weir_schemas::{Error, Millis, Result};

use crate::{Subject, Workflow};

/// Every published version of every workflow. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Catalog {
    workflows: BTreeMap<u64, Entry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// In the order in which they were published.
    versions: Vec<Version>,
    active: Slot,
    shadow: Slot,
}

impl Entry {
    fn slot(&mut self, shadow: bool) -> &mut Slot {
        if shadow { &mut self.shadow } else { &mut self.active }
    }

    /// The last version that has this content, and its number too if it names one.
    fn with_content(&self, workflow: &Workflow) -> Option<VersionId> {
        let is_same = |known: &&Version| {
            known.digest == workflow.digest() && (workflow.id.version == 0 || known.id == workflow.id)
        };
        self.versions.iter().rfind(is_same).map(|known| known.id)
    }

    /// Makes a known version run again, as it was published. A shadow that was promoted stays active.
    fn restart(&mut self, version: u32, shadow: bool) {
        if self.active.version != Some(version) {
            self.slot(shadow).version = Some(version);
        }
    }
}

/// The active version of a workflow, or its shadow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slot {
    version: Option<u32>,
    /// How often it was emptied. A run that saw neither a `disable` nor its undoing still resolves the episodes.
    term: u32,
    /// What the workflow's files last published here: each digest, by the `version` that its file names, or by 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    files: BTreeMap<u32, String>,
}

impl Slot {
    fn clear(&mut self) {
        self.term += u32::from(self.version.take().is_some());
    }
}

/// What the catalog knows of one published version. Its text is a [`Document`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Its workflow and number.
    pub id: VersionId,
    /// The workflow's name in this version.
    pub name: String,
    /// Whether it was published as a shadow.
    pub shadow: bool,
    /// The wall clock when it was first published.
    pub published_at: Millis,
    /// Of its content.
    pub digest: String,
    /// Of its content and source together, which are stored under it.
    pub document: String,
    /// The type and aggregation whose matches it counts.
    counts: Option<(String, String)>,
}

impl Version {
    /// Whether it has a `match`, so that rows may name it.
    pub fn has_match(&self) -> bool {
        self.counts.is_some()
    }
}

/// What became of a workflow that was published.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published {
    /// The version that has its content.
    pub id: VersionId,
    /// False if the catalog had this version already.
    pub is_new: bool,
    /// Whether that version now runs.
    pub standing: Standing,
}

impl Catalog {
    /// Publishes by command: all of them or none, shadows last. Each then runs, unless another of them takes its place.
    /// The results are in the order given.
    pub fn publish(&mut self, workflows: &[Workflow], now: Millis) -> Result<Vec<Published>> {
        self.publish_chosen(workflows, &vec![true; workflows.len()], now)
    }

    /// Publishes those of the workflows' files that changed, so that an untouched file undoes nothing that was done by
    /// command. Give all the files of a workflow together.
    pub fn publish_files(&mut self, files: &[Workflow], now: Millis) -> Result<Vec<Published>> {
        let changed: Vec<bool> = files.iter().map(|file| self.has_changed(file, files)).collect();
        let published = self.publish_chosen(files, &changed, now)?;
        for file in files {
            self.slot_of(file).files.clear();
        }
        for file in files {
            self.record_file(file);
        }
        Ok(published)
    }

    fn has_changed(&self, file: &Workflow, all: &[Workflow]) -> bool {
        let Some(entry) = self.workflows.get(&file.id.workflow) else { return true };
        if entry.with_content(file).is_none() {
            return true;
        }
        let last = if file.shadow { &entry.shadow.files } else { &entry.active.files };
        let is_superseded = all.iter().any(|other| {
            (other.id.workflow, other.shadow) == (file.id.workflow, file.shadow) && other.id.version > file.id.version
        });
        // With no record, as in a store of the first release, any stored version counts as published.
        !last.is_empty() && !is_superseded && last.get(&file.id.version).map(String::as_str) != Some(file.digest())
    }

    /// Notes that one of the workflows' files was published, so that a run does not publish it again.
    pub fn record_file(&mut self, file: &Workflow) {
        self.slot_of(file).files.insert(file.id.version, file.digest().into());
    }

    /// Whether a file under `workflows` has published a version of this workflow.
    pub fn is_from_file(&self, workflow: u64) -> bool {
        let entry = self.workflows.get(&workflow);
        entry.is_some_and(|entry| !entry.active.files.is_empty() || !entry.shadow.files.is_empty())
    }

    fn slot_of(&mut self, workflow: &Workflow) -> &mut Slot {
        self.workflows.entry(workflow.id.workflow).or_default().slot(workflow.shadow)
    }

    /// Those that are not chosen must have been published before.
    fn publish_chosen(&mut self, workflows: &[Workflow], chosen: &[bool], now: Millis) -> Result<Vec<Published>> {
        let mut order: Vec<_> = workflows.iter().enumerate().collect();
        order.sort_by_key(|(_, workflow)| (workflow.shadow, workflow.id));
        let mut next = self.clone();
        let mut added = BTreeMap::new();
        for (place, workflow) in order {
            let known = next.workflows.get(&workflow.id.workflow).and_then(|entry| entry.with_content(workflow));
            match known {
                Some(id) if !chosen[place] => added.insert(place, (id, false)),
                _ => added.insert(place, next.add(workflow, now)?),
            };
        }
        for (place, (id, _)) in added.iter().rev() {
            if chosen[*place] {
                next.check_sole_counter(*id, workflows[*place].origin())?;
            }
        }
        *self = next;
        Ok(added.into_values().map(|(id, is_new)| Published { id, is_new, standing: self.standing(id) }).collect())
    }

    /// Makes this content run. Gives its version, and whether that is new.
    fn add(&mut self, workflow: &Workflow, now: Millis) -> Result<(VersionId, bool)> {
        let entry = self.workflows.entry(workflow.id.workflow).or_default();
        let highest = entry.versions.iter().map(|version| version.id.version).max().unwrap_or(0);
        let numbered = workflow.id.version != 0;
        let refusal = |problem: String| Error::usage(format!("{}: {problem}", workflow.origin()));
        let next = || highest.checked_add(1).ok_or_else(|| refusal(format!("no version follows {highest}")));

        // Without a number, only a version that runs or is the newest is used again.
        let newest = entry.versions.last().map(|version| version.id.version);
        let reusable = [entry.active.version, entry.shadow.version, newest];
        let candidates = if numbered { &[Some(workflow.id.version)][..] } else { &reusable };
        for version in candidates.iter().flatten() {
            let id = VersionId { version: *version, ..workflow.id };
            let Some(known) = entry.versions.iter().find(|known| known.id == id) else { continue };
            if known.digest == workflow.digest() {
                entry.restart(id.version, workflow.shadow);
                return Ok((id, false));
            }
            if numbered {
                return Err(refusal(format!("version {id} is already published, with other content"))
                    .hint(format!("a version never changes: write `version: {}`, or leave `version` out", next()?)));
            }
        }
        let id = if numbered { workflow.id } else { VersionId { version: next()?, ..workflow.id } };
        let counts = match &workflow.subject {
            Subject::Windows { event_type, aggregation, .. } if workflow.has_match() => {
                Some((event_type.clone(), aggregation.clone()))
            }
            _ => None,
        };
        entry.versions.push(Version {
            id,
            name: workflow.name().into(),
            shadow: workflow.shadow,
            published_at: now,
            digest: workflow.digest().into(),
            document: Document::of(workflow).digest(),
            counts,
        });
        if workflow.shadow {
            entry.shadow.version = Some(id.version);
        } else {
            entry.active.version = Some(id.version);
            entry.shadow.clear();
        }
        Ok((id, true))
    }

    /// Makes a version the active one: a rollback, or a shadow's promotion.
    pub fn activate(&mut self, id: VersionId) -> Result<()> {
        self.version(id)?;
        let mut next = self.clone();
        let entry = next.workflows.entry(id.workflow).or_default();
        entry.active.version = Some(id.version);
        if entry.shadow.version == Some(id.version) {
            entry.shadow.clear();
        }
        next.check_sole_counter(id, &format!("workflow {id}"))?;
        *self = next;
        Ok(())
    }

    /// Stops the active version and the shadow.
    pub fn disable(&mut self, workflow: u64) -> Result<()> {
        let entry = self.workflows.get_mut(&workflow).ok_or_else(|| unknown(workflow))?;
        entry.active.clear();
        entry.shadow.clear();
        Ok(())
    }

    /// Stops the shadow alone.
    pub fn disable_shadow(&mut self, workflow: u64) -> Result<()> {
        self.workflows.get_mut(&workflow).ok_or_else(|| unknown(workflow))?.shadow.clear();
        Ok(())
    }

    /// A row has one `matches`, so one active workflow at most may count it.
    fn check_sole_counter(&self, id: VersionId, origin: &str) -> Result<()> {
        let is_active = |id| self.standing(id) == Standing::Active;
        let Some(counts) = &self.version(id)?.counts else { return Ok(()) };
        if !is_active(id) {
            return Ok(());
        }
        let mut others = self.versions().filter(|other| other.id != id && other.counts.as_ref() == Some(counts));
        others.find(|other| is_active(other.id)).map_or(Ok(()), |other| {
            let (event_type, aggregation) = counts;
            let problem = format!("workflow {} ({}) already has `match` for {event_type} in {aggregation}", other.id, other.name);
            Err(Error::usage(format!("{origin}: {problem}")).hint(format!(
                "a row has one `matches`: use a `count_if` measure in place of `match`, or run `weir workflow disable {}`",
                other.id.workflow
            )))
        })
    }

    /// By workflow, then in the order in which they were published.
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.workflows.values().flat_map(|entry| &entry.versions)
    }

    /// Fails if there is no such version.
    pub fn version(&self, id: VersionId) -> Result<&Version> {
        let versions = &self.workflows.get(&id.workflow).ok_or_else(|| unknown(id.workflow))?.versions;
        versions.iter().find(|version| version.id == id).ok_or_else(|| unknown(id))
    }

    /// The version meant by `ID:VERSION`, `ID` or a name: of the last two, the active one, or else the newest.
    pub fn find(&self, text: &str) -> Result<&Version> {
        if let Ok(id) = text.parse() {
            return self.version(id);
        }
        let mut named: Vec<_> = self.versions().filter(|each| text.parse() == Ok(each.id.workflow)).collect();
        if named.is_empty() {
            named.extend(self.versions().filter(|version| version.name == text));
        }
        let newest = *named.last().ok_or_else(|| unknown(text))?;
        if named[0].id.workflow != newest.id.workflow {
            return Err(Error::usage(format!("several workflows have been named {text}")).hint("give its id"));
        }
        Ok(named.into_iter().find(|version| self.standing(version.id) == Standing::Active).unwrap_or(newest))
    }

    /// Whether a version runs. One that is unknown does not.
    pub fn standing(&self, id: VersionId) -> Standing {
        match self.workflows.get(&id.workflow) {
            Some(entry) if entry.active.version == Some(id.version) => Standing::Active,
            Some(entry) if entry.shadow.version == Some(id.version) => Standing::Shadow,
            _ => Standing::Retired,
        }
    }

    pub(crate) fn term(&self, workflow: u64, shadow: bool) -> u32 {
        self.workflows.get(&workflow).map_or(0, |entry| if shadow { entry.shadow.term } else { entry.active.term })
    }
}

fn unknown(workflow: impl std::fmt::Display) -> Error {
    Error::usage(format!("workflow {workflow} is not published")).hint("`weir workflow list` shows those that are")
}

/// What is stored of one version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    /// The workflow with its defaults and `params` filled in. This is what runs.
    pub content: serde_json::Value,
    /// The file as it was written.
    pub source: String,
}

impl Document {
    /// What to store for a workflow.
    pub fn of(workflow: &Workflow) -> Self {
        Self { content: workflow.content().clone(), source: workflow.source().into() }
    }

    /// Those of its alerts' labels that are plain text. It need not fit the configuration any more.
    pub fn labels(&self) -> BTreeMap<String, String> {
        let labels = self.content["alert"]["labels"].as_object().into_iter().flatten();
        labels.filter_map(|(name, label)| Some((name.clone(), label.as_str()?.into()))).collect()
    }

    /// The hash that it is stored under.
    pub fn digest(&self) -> String {
        crate::workflow::digest(&serde_json::json!(self))
    }

    /// Its stored form: JSON, since a workflow's content has no fixed shape.
    pub fn encode(&self) -> Vec<u8> {
        types::WORKFLOW_TEXT.encode(&serde_json::json!(self).to_string())
    }

    /// Reads what [`Self::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        serde_json::from_str(types::WORKFLOW_TEXT.decode(bytes)?).map_err(codec::damaged)
    }
}

#[cfg(test)]
mod tests;
