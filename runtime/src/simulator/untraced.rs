//! The checks of a history with a cluster or a repair. Its order of steps is not known, so it has settings under
//! which the rows follow from the events alone. So do the alerts, if the events came in order.

use std::collections::BTreeSet;

use weir_schemas::event::Event as Stored;
use weir_schemas::rows::Row;
use weir_schemas::stored::keys;
use weir_schemas::table::joined;
use weir_support::simulation::reach;

use super::history::History;
use super::input::Event;
use super::measures::text;
use super::rules::{Rule, Subject};
use super::trace::{self, Act, Place};
use super::world::World;
use super::{check, oracle};
use crate::checkpoint::Manifest;
use crate::checkpoint::progress::Progress;

pub fn check(world: &World, progress: &Progress) {
    let (history, tables, counts) = (&world.scenario.history, &world.scenario.tables, &progress.counts);
    let mut expected = oracle::expect(history, &acts(world));
    for columns in expected.windows.iter_mut().flat_map(|table| table.values_mut()) {
        columns.retain(|(name, _)| *name != "revision");
    }
    check::rows(world, counts, &expected);
    check::verify(world, &*world.store());
    if !history.forgotten().is_empty() {
        return nothing_is_left(world, expected.joined);
    }
    assert_eq!([counts.stored, counts.duplicate], [expected.counts.stored, expected.counts.duplicate]);
    assert_eq!(counts.alerts, check::stored_alerts(world).len() as u64, "alerts counted and stored");
    for table in &tables.joined {
        check::compare(&world.server, table, &["leftEvent", "rightEvent"], &expected.joined);
    }
    if history.in_order {
        let late = counts.aggregations.values().map(|counts| counts.late + counts.too_late).sum::<u64>();
        assert_eq!(late, 0, "a watermark overtook events that were in order");
        for rule in history.rules.iter().filter(|rule| is_defined(history, rule)) {
            check::alerts(world, rule, &expected);
            reach(
                "alerts in a cluster",
                history.has_cluster() && expected.alerts.iter().any(|it| it.workflow == rule.id),
            );
        }
    }
}

/// An order of the items that would give ODS as it is, without the events of those who were forgotten.
fn acts(world: &World) -> Vec<Act> {
    let (history, forgotten) = (&world.scenario.history, world.scenario.history.forgotten());
    let mut places = Vec::from_iter(history.partitions.iter().enumerate().flat_map(|(it, all)| trace::places(it, all)));
    places.retain(|place| place.event(history).is_none_or(|event| !forgotten.contains(&event.principal)));
    let mut acts = vec![Act::Workflows(world.workflows(), false)];
    if history.in_order {
        acts.extend((0..history.partitions.len()).map(Act::Begin));
        places.sort_by_key(|place| history.partitions[place.partition][place.offset].received);
    } else {
        // No partition begins, so no event is late. Which of two duplicates is stored, and which of two events has the
        // plain row key, is weir's choice.
        let mut rows = world.server.rows(&world.scenario.tables.events, "");
        rows.sort_by_key(|row| row.key.len());
        for row in rows {
            let is_it = |place: &Place| place.event(history).is_some_and(|event| is_stored_as(world, event, &row));
            let place = places.iter().position(is_it).unwrap_or_else(|| panic!("ODS has {}, once too often", row.key));
            acts.push(Act::Item(places.remove(place)));
        }
    }
    acts.extend(places.into_iter().map(Act::Item).chain([Act::End]));
    acts
}

fn is_stored_as(world: &World, event: &Event, row: &Row) -> bool {
    let has = |column, value: String| text(value).agrees(&check::datum(&world.scenario.tables.events, row, column));
    let stored = Stored::from(row.clone());
    (stored.time(), stored.observed_at()) == (event.time(), Some(event.observed))
        && (stored.principal(), stored.event_type()) == (event.principal, event.kind)
        && row.key.contains("San_Jose") != event.city.is_empty()
        && has("id", event.id.map(|id| id.to_string()).unwrap_or_default())
        && has("body", event.body())
}

/// Whether a rule's alerts follow from the events alone, given that each partition has them in order.
fn is_defined(history: &History, rule: &Rule) -> bool {
    let Subject::Events(events) = &rule.subject else { return true };
    // `on_event` sees the order of arrival, which a cluster keeps only for one principal of one partition. And a read by
    // another key may lag.
    let is_by_principal = events.key == "principal"
        && rule.reads.iter().all(|read| history.settings.aggregations[read.aggregation].key == ["principal"]);
    history.partitions.len() == 1 && (is_by_principal || !history.has_cluster())
}

/// No table names them, and the join has exactly the pairs of the others.
fn nothing_is_left(world: &World, joined: oracle::Table) {
    let (server, tables) = (&world.server, &world.scenario.tables);
    let in_use = blobs_in_use(world);
    for table in tables.all() {
        // A process that was killed may leave a request, which expires, or a blob, which the next owner deletes.
        let is_left = |key: &str| key.starts_with("request/") || key.starts_with("blob/") && !in_use.contains(key);
        for row in server.rows(table, "").into_iter().filter(|row| !is_left(&row.key)) {
            let all =
                String::from_utf8_lossy(&[row.key.as_bytes(), &row.cells, &row.state].concat()).replace("%3A", ":");
            let name = world.scenario.history.forgotten().into_iter().find(|name| all.contains(name));
            assert!(name.is_none(), "{} in {} names {name:?}", row.key, table.name);
        }
    }
    for table in &tables.joined {
        let pair = |row: &Row| [joined::LEFT_EVENT, joined::RIGHT_EVENT].map(|it| row.cells().text(it)).join(" ");
        let pairs = |rows: Vec<String>| BTreeSet::from_iter(rows.into_iter().filter(|name| !name.ends_with(' ')));
        assert_eq!(pairs(server.rows(table, "").iter().map(pair).collect()), pairs(joined.keys().cloned().collect()));
    }
}

/// Of every task, also of those that a migration has retired.
fn blobs_in_use(world: &World) -> BTreeSet<String> {
    let (prefix, mut in_use) = (keys::manifest(""), BTreeSet::new());
    for row in world.server.rows(&world.scenario.tables.system, &prefix) {
        let task = &row.key[prefix.len()..];
        in_use.extend(Manifest::read(&*world.store(), task).unwrap().blob_keys(task));
    }
    in_use
}
