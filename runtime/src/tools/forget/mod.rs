//! `weir forget`: removes a person from the tables, the checkpoints, the queues and the caches.
//!
//! Their events go last, since they are how everything else is found. So an erasure that is cut short is whole after it
//! has been run again.

mod alerts;
mod private;
mod retired;
mod survey;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::person::Person;
use weir_schemas::rows::Row;
use weir_schemas::table::{Table, Tables, joined, late, rejected};
use weir_schemas::time::zone::now;
use weir_schemas::{Error, Millis, Result};
use weir_store::Store;

use self::retired::Retired;
use self::survey::Survey;
use super::Site;
use super::backtrack::{Control, Request};
use super::repair::{Mend, Only, Repair, Rewrites};
use crate::audit::{self, Author};
use crate::checkpoint::snapshot::Snapshot;
use crate::registry::Registry;
use crate::sweep::{self, try_scan};
use crate::task::request::{Mended, RepairStep};
use crate::worker::mailbox;
use crate::{on_call, reference};

/// What an erasure has removed, or would.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Erased {
    /// The events of which they are a principal.
    pub events: u64,
    /// The DWS rows with their name in the key.
    pub windows: u64,
    /// The DWS rows under other keys that counted their events.
    pub windows_recomputed: u64,
    /// The rows of joins that have their name as the key, or one of their events.
    pub join_rows: u64,
    /// Their entries in the list of late events.
    pub late_events: u64,
    /// The alerts with their name in the key.
    pub alerts: u64,
    /// The alerts under other keys in which they are blanked.
    pub alerts_blanked: u64,
    /// The notices for sinks that are removed or blanked.
    pub notices: u64,
    /// The rejects that hold the name.
    pub rejects: u64,
    /// The reference tables that have their name as a key, or once had.
    pub tables: BTreeSet<String>,
    /// The mutes with their name in the key or a label, and the acknowledgements of their alerts.
    pub mutes_and_acks: u64,
    /// Where the name may remain.
    pub out_of_reach: Vec<String>,
}

fn person(name: &str) -> Result<Person> {
    if name.trim().is_empty() {
        return Err(Error::usage("the principal is empty").hint("name the user or device as its events do"));
    }
    Ok(Person::new(name))
}

/// Counts what [`forget`] would remove, and changes nothing.
pub fn dry_run(config: &Config, store: &dyn Store, principal: &str, control: &Control) -> Result<Erased> {
    let (person, snapshot) = (person(principal)?, Snapshot::read(store)?);
    let survey = Survey::take(config, store, &person, &snapshot, control)?;
    let (mut erased, person) = (survey.to_erased(store), person.with_private(survey.private.clone()));
    let mut eraser = Eraser { is_dry_run: true, ..Eraser::new(config, store, &person, &survey, &mut erased) };
    eraser.alerts()?;
    eraser.other_rows()?;
    Ok(erased)
}

/// Works beside a run. Events of theirs that come meanwhile, or later, are stored as any other.
pub fn forget(site: &Site, principal: &str, author: &Author, control: &Control) -> Result<Erased> {
    let (config, person) = (&*site.config, person(principal)?);
    let workflows = Registry::new(site.store.clone(), site.config.clone()).running_only().load()?;
    let mut author = Some(author.without(&person));
    let (erased, _) = site.with_owners(control, |owners| {
        let began = now();
        let (mut repair, start) = Repair::begin(config, owners)?;
        let store = repair.store;
        if let Some(author) = author.take() {
            author.record(store, "forget", &audit::pseudonym(principal))?;
        }
        let survey = Survey::take(config, store, &person, &start, control)?;
        let (mut erased, person) = (survey.to_erased(store), person.clone().with_private(survey.private.clone()));
        let is_theirs = |row: &Row| survey.has_event(&person, &start, row);
        if let Some(period) = survey.windows_period.clone() {
            let only = Only { series: &|place, series| survey.series[place].contains(series), without: &is_theirs };
            let request = Request { period, workflow: None, verify: true };
            repair.mend(&Mend { request: &request, workflows: &workflows, only: Some(only) }, &start)?;
        }
        let mut eraser = Eraser::new(config, store, &person, &survey, &mut erased);
        // Before the tasks blank their episodes, the rows still say what to blank in the notices. Afterwards nothing
        // new is written.
        eraser.alerts()?;
        repair.ask_all(|| RepairStep::Erase(principal.into(), survey.private.clone(), survey.whole_from))?;
        eraser.alerts()?;
        eraser.other_rows()?;
        eraser.expired_windows()?;
        let newer = delete_events(&mut repair, &person, &survey, &is_theirs)?;
        if newer > 0 {
            erased
                .out_of_reach
                .push(format!("{newer} of their events that came meanwhile; erase them once no more come"));
        }
        purge(site, repair, &person, began, &start)?;
        Ok(erased)
    })?;
    site.store.scrub()?;
    Ok(erased)
}

/// Gives how many of their events it has left, because those came after the erasure began.
fn delete_events(
    repair: &mut Repair<'_, '_>,
    person: &Person,
    survey: &Survey,
    is_theirs: &dyn Fn(&Row) -> bool,
) -> Result<u64> {
    let (store, table) = (repair.store, Tables::of(repair.config).events);
    let (mut deletes, mut newer) = (Rewrites::new(repair), 0);
    for keys in Vec::from_iter(survey.shared_events.iter().cloned()).chunks(1000) {
        store.get(&table, keys)?.into_iter().flatten().try_for_each(|row| deletes.add(repair, row, None))?;
    }
    if let Some(period) = Snapshot::read(store)?.events() {
        try_scan(
            |visit| store.scan_events_of(&table, period, person.name(), visit),
            |row| {
                if is_theirs(&row) {
                    return deletes.add(repair, row, None);
                }
                newer += u64::from(person.owns(&Event::from(row)));
                Ok(())
            },
        )?;
    }
    deletes.finish(repair).map(|_| newer)
}

/// Clears what only a task's caches, its earlier checkpoints, or the log of the erasure itself still have.
fn purge(site: &Site, mut repair: Repair<'_, '_>, person: &Person, began: Millis, start: &Snapshot) -> Result<()> {
    let store = repair.store;
    audit::erase(store, person)?;
    let retired = Retired::claim(&site.store, start)?;
    repair.ask_all(|| RepairStep::Purge)?;
    retired.empty(store)?;
    // A process may have written a snapshot of a table just before it read the change.
    for table in reference::holding(store, person.name())? {
        reference::erase(store, &table, person.name())?;
    }
    start.tasks.iter().try_for_each(|(task, _)| mailbox::discard_before(store, task, began))?;
    repair.end(Mended::Some)
}

/// Removes the rows that no task writes again.
struct Eraser<'a> {
    config: &'a Config,
    store: &'a dyn Store,
    person: &'a Person,
    survey: &'a Survey,
    erased: &'a mut Erased,
    is_dry_run: bool,
    /// All that it has found so far, since a sender may copy a notice until its row has gone.
    alerts: alerts::Found,
}

impl<'a> Eraser<'a> {
    fn new(
        config: &'a Config,
        store: &'a dyn Store,
        person: &'a Person,
        survey: &'a Survey,
        erased: &'a mut Erased,
    ) -> Self {
        Self { config, store, person, survey, erased, is_dry_run: false, alerts: alerts::Found::default() }
    }

    fn alerts(&mut self) -> Result<()> {
        let found = alerts::find(self.config, self.store, self.person)?;
        let removed = found.removed_ids();
        self.alerts.add(&found);
        self.erased.notices += self.alerts.erase_notices(self.store, self.person, self.is_dry_run)?;
        self.erased.mutes_and_acks += on_call::erase(self.store, self.person, &removed, self.is_dry_run)?;
        self.erased.alerts += removed.len() as u64;
        self.erased.alerts_blanked += (found.len() - removed.len()) as u64;
        if self.is_dry_run { Ok(()) } else { found.erase_rows(self.config, self.store) }
    }

    fn other_rows(&mut self) -> Result<()> {
        let (tables, person, survey) = (Tables::of(self.config), self.person, self.survey);
        let is_theirs = |key: &str| person.leads_row(key) || survey.shared_events.contains(key);
        for table in &tables.joined {
            self.erased.join_rows += self.delete(table, |row| {
                let [key, left, right] =
                    [joined::KEY, joined::LEFT_EVENT, joined::RIGHT_EVENT].map(|it| row.cells().text(it));
                key == person.name() || is_theirs(left) || is_theirs(right)
            })?;
        }
        self.erased.late_events += self.delete(&tables.late, |row| is_theirs(row.cells().text(late::EVENT)))?;
        let doubtful = Cell::new(0);
        self.erased.rejects += self.delete(&tables.rejects, |row| {
            let texts = [rejected::PAYLOAD, rejected::DETAIL, rejected::ORIGIN].map(|column| row.cells().bytes(column));
            let texts = texts.map(String::from_utf8_lossy);
            let is_named = texts.iter().any(|text| person.is_named_in(text));
            doubtful.set(doubtful.get() + u64::from(!is_named && texts.iter().any(|text| person.is_part_of(text))));
            is_named
        })?;
        if let count @ 1.. = doubtful.get() {
            self.erased.out_of_reach.push(format!("{count} rejects that have the name only as a part of a longer one"));
        }
        self.erased.tables = reference::holding(self.store, person.name())?;
        for name in &self.erased.tables {
            if let Some(file) = self.config.tables.get(name).and_then(|table| table.file.as_ref()) {
                let place = format!(
                    "{}, from which the table {name} will get the row again unless you remove it",
                    file.display()
                );
                self.erased.out_of_reach.push(place);
            }
            if !self.is_dry_run {
                reference::erase(self.store, name, person.name())?;
            }
        }
        Ok(())
    }

    /// Their windows that are too old to be recomputed.
    fn expired_windows(&self) -> Result<()> {
        if self.survey.expired_windows == 0 {
            return Ok(());
        }
        for table in &Tables::of(self.config).windows {
            self.delete(table, |row| self.survey.is_expired_window(self.person, row))?;
        }
        Ok(())
    }

    fn delete(&self, table: &Arc<Table>, is_gone: impl Fn(&Row) -> bool) -> Result<u64> {
        let mut count = 0;
        sweep::delete_where(self.store, table, |row| {
            let is_gone = is_gone(row);
            count += u64::from(is_gone);
            Ok(is_gone && !self.is_dry_run)
        })?;
        Ok(count)
    }
}
