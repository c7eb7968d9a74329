//! Which versions of each workflow exist, and which of them run. A published version never changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::window::{Standing, VersionId};
use weir_schemas::{Error, Millis, Result};

use crate::{Subject, Workflow};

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Slot {
    version: Option<u32>,
    /// How often it was emptied. A run that saw neither a `disable` nor its undoing still resolves the episodes.
    term: u32,
}

impl Slot {
    fn clear(&mut self) {
        self.term += u32::from(self.version.take().is_some());
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub id: VersionId,
    pub name: String,
    /// Whether it was published as a shadow.
    pub shadow: bool,
    pub published_at: Millis,
    /// Of its content.
    pub digest: String,
    /// Of its content and source together, which are stored under it.
    pub document: String,
    /// The type and aggregation whose matches it counts.
    counts: Option<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Published {
    pub id: VersionId,
    /// False if the catalog had this version already.
    pub is_new: bool,
    pub standing: Standing,
}

impl Catalog {
    /// Publishes all of them or none, shadows last. Content that is already the newest of its kind changes nothing, so
    /// a rollback or a `disable` outlasts a restart with the same files. The results are in the order given.
    pub fn publish(&mut self, workflows: &[Workflow], now: Millis) -> Result<Vec<Published>> {
        let mut order: Vec<_> = workflows.iter().enumerate().collect();
        order.sort_by_key(|(_, workflow)| (workflow.shadow, workflow.id));
        let (mut next, mut added) = (self.clone(), BTreeMap::new());
        for (place, workflow) in order {
            added.insert(place, next.add(workflow, now)?);
        }
        for (place, (id, _)) in added.iter().rev().filter(|(_, (_, is_new))| *is_new) {
            next.check_sole_counter(*id, workflows[*place].origin())?;
        }
        *self = next;
        Ok(added.into_values().map(|(id, is_new)| Published { id, is_new, standing: self.standing(id) }).collect())
    }

    fn add(&mut self, workflow: &Workflow, now: Millis) -> Result<(VersionId, bool)> {
        let entry = self.workflows.entry(workflow.id.workflow).or_default();
        let highest = entry.versions.iter().map(|version| version.id.version).max().unwrap_or(0);
        let numbered = workflow.id.version != 0;
        let mut known = entry.versions.iter();
        let known =
            known.rfind(|known| if numbered { known.id == workflow.id } else { known.shadow == workflow.shadow });
        let refusal = |problem: String| Error::usage(format!("{}: {problem}", workflow.origin()));
        let next = || highest.checked_add(1).ok_or_else(|| refusal(format!("no version follows {highest}")));
        match known {
            Some(known) if known.digest == workflow.digest() => return Ok((known.id, false)),
            Some(known) if numbered => {
                return Err(refusal(format!("version {} is already published, with other content", known.id))
                    .hint(format!("a version never changes: write `version: {}`, or leave `version` out", next()?)));
            }
            _ => {}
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

    /// A row has one `matches`, so one active workflow at most may count it.
    fn check_sole_counter(&self, id: VersionId, origin: &str) -> Result<()> {
        let is_active = |id| self.standing(id) == Standing::Active;
        let Some(counts) = self.version(id)?.counts.as_ref().filter(|_| is_active(id)) else { return Ok(()) };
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
    pub content: serde_json::Value,
    pub source: String,
}

impl Document {
    pub fn of(workflow: &Workflow) -> Self {
        Self { content: workflow.content().clone(), source: workflow.source().into() }
    }

    /// Those of its alerts. It need not fit the configuration any more.
    pub fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::deserialize(&self.content["alert"]["labels"]).unwrap_or_default()
    }

    pub fn digest(&self) -> String {
        crate::workflow::digest(&serde_json::json!(self))
    }
}

#[cfg(test)]
mod tests {
    use weir_schemas::config::Config;

    use super::*;
    use Standing::{Active, Retired, Shadow};

    fn draft(id: u64, rest: &str) -> Workflow {
        Workflow::parse("w.yaml", &format!("{{id: {id}, name: w{id}, type: t, {rest}}}"), None, &Config::default())
            .unwrap()
    }

    fn publish(catalog: &mut Catalog, rest: &str) -> (u32, bool) {
        let published = catalog.publish(&[draft(1, rest)], 0).unwrap()[0];
        (published.id.version, published.is_new)
    }

    fn standings(catalog: &Catalog) -> Vec<Standing> {
        catalog.versions().map(|version| catalog.standing(version.id)).collect()
    }

    #[test]
    fn only_changed_content_gets_a_number() {
        let catalog = &mut Catalog::default();
        assert_eq!(publish(catalog, "match: value > 1"), (1, true));
        assert_eq!(publish(catalog, "history: 1, aggregation: 10m, match: 'value > 1', tests: []"), (1, false));
        assert_eq!(publish(catalog, "match: value > 2, version: 9"), (9, true));
        assert_eq!(publish(catalog, "match: value > 1"), (10, true));
        assert_eq!(publish(catalog, "match: value > 2, version: 9"), (9, false));
        assert_eq!(standings(catalog), [Retired, Retired, Active]);
        let error = catalog.publish(&[draft(1, "match: value > 3, version: 9")], 0).unwrap_err();
        assert!(error.message.contains("1:9 is already published"), "{error}");
    }

    #[test]
    fn a_rollback_and_a_disable_outlast_the_same_file() {
        let catalog = &mut Catalog::default();
        publish(catalog, "match: value > 1");
        publish(catalog, "match: value > 2");
        catalog.activate("1:1".parse().unwrap()).unwrap();
        publish(catalog, "match: value > 2");
        assert_eq!(standings(catalog), [Active, Retired]);
        assert_eq!(catalog.find("w1").unwrap().id.version, 1);
        catalog.disable(1).unwrap();
        publish(catalog, "match: value > 2");
        assert_eq!(standings(catalog), [Retired, Retired]);
        assert!(catalog.activate("1:3".parse().unwrap()).is_err() && catalog.disable(2).is_err());
    }

    #[test]
    fn a_shadow_lasts_until_a_newer_version() {
        let catalog = &mut Catalog::default();
        let files = [draft(1, "match: value > 2, shadow: true"), draft(1, "match: value > 1")];
        catalog.publish(&files, 0).unwrap();
        catalog.publish(&files, 0).unwrap();
        assert_eq!(standings(catalog), [Active, Shadow]);
        publish(catalog, "match: value > 3, shadow: true");
        assert_eq!(standings(catalog), [Active, Retired, Shadow]);
        publish(catalog, "match: value > 4");
        publish(catalog, "match: value > 3, shadow: true");
        assert_eq!(standings(catalog), [Retired, Retired, Retired, Active]);
    }

    #[test]
    fn one_active_workflow_counts_a_row() {
        let catalog = &mut Catalog::default();
        publish(catalog, "match: value > 1");
        let error = catalog.publish(&[draft(2, "match: value > 2")], 0).unwrap_err();
        assert!(error.message.contains("1:1 (w1) already has `match`"), "{error}");
        catalog.publish(&[draft(2, "match: value > 2, shadow: true")], 0).unwrap();
        assert!(catalog.activate("2:1".parse().unwrap()).is_err());
        catalog.publish(&[draft(0, "match: value > 2"), draft(1, "rules: {a: matches > 0}")], 0).unwrap();
        assert_eq!(standings(catalog), [Active, Retired, Active, Shadow]);
    }
}
