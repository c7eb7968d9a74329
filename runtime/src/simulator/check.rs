//! What must hold of the tables once a run has ended.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use weir_executor::alert::Alert;
use weir_schemas::Millis;
use weir_schemas::packed::Datum;
use weir_schemas::rows::Row;
use weir_schemas::stored::types;
use weir_schemas::table::{Table, alert};
use weir_store::Store;

use super::alerts::Episode;
use super::measures::Cell;
use super::oracle::{self, Expected};
use super::rules::{NO_VALUE, Rule, SEVERITIES};
use super::scenario::Scenario;
use super::store::Server;
use crate::checkpoint::Manifest;
use crate::checkpoint::counts::Counts;
use crate::tools::backtrack::{self, Control, Difference, Request, Summary};

/// Columns that hold the wall clock.
const WALL_CLOCK: [&str; 3] = ["updateTime", "firedAt", "resolvedAt"];

fn datum(table: &Table, row: &Row, column: &str) -> Datum {
    let place = table.column(column).unwrap();
    row.cells().datum(place, table.columns[place].kind)
}

fn assert_same_rows<'a>(
    table: &Table,
    found: impl Iterator<Item = &'a String>,
    expected: impl Iterator<Item = &'a String>,
) {
    let (found, expected): (Vec<_>, Vec<_>) = (found.collect(), expected.collect());
    let only = |these: &[&'a String], those: &[&String]| -> Vec<_> {
        these.iter().copied().filter(|row| !those.contains(row)).collect()
    };
    let name = &table.name;
    assert!(found == expected, "{name} lacks {:?}, and has {:?}", only(&expected, &found), only(&found, &expected));
}

/// Rows are told apart by the columns `identity`, or else by `ROW`.
fn compare(server: &Server, table: &Table, identity: &[&str], expected: &oracle::Table) {
    let identify = |row: Row| {
        let parts: Vec<_> = identity.iter().map(|name| row.cells().text(table.column(name).unwrap())).collect();
        (if parts.is_empty() { row.key.clone() } else { parts.join(" ") }, row)
    };
    let mut rows: Vec<_> = server.rows(table, "").into_iter().map(identify).collect();
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    assert_same_rows(table, rows.iter().map(|(name, _)| name), expected.keys());
    for (name, row) in &rows {
        for (column, cell) in &expected[name] {
            let found = datum(table, row, column);
            assert!(cell.agrees(&found), "{column} of {name} in {} is {found:?}, and should be {cell:?}", table.name);
        }
    }
}

pub fn against_oracle(scenario: &Scenario, server: &Server, counts: &Counts, expected: &Expected) {
    let tables = &scenario.tables;
    let sent = scenario.partitions.iter().flatten().map(|record| record.items.len().max(1) as u64).sum::<u64>();
    assert_eq!(counts.read, sent, "not every record was read once");
    assert_eq!(counts.read, counts.stored + counts.duplicate + counts.rejected + counts.empty);
    assert_eq!(counts.alerts, server.rows(&tables.alerts, "").len() as u64, "alerts counted and stored");

    compare(server, &tables.events, &[], &expected.events);
    compare(server, &tables.rejects, &["origin"], &expected.rejects);
    compare(server, &tables.late, &["event", "aggregation"], &expected.late);
    tables.windows.iter().zip(&expected.windows).for_each(|(table, rows)| compare(server, table, &[], rows));
    tables.joined.iter().for_each(|table| compare(server, table, &["leftEvent", "rightEvent"], &expected.joined));

    for rule in &scenario.rules {
        alerts(scenario, server, rule, expected);
    }

    let mut known = Counts { alerts: 0, ..counts.clone() };
    known.aggregations.values_mut().for_each(|counts| counts.rows = 0);
    known.joins.values_mut().for_each(|counts| counts.unmatched = 0);
    assert_eq!(known, expected.counts);
}

/// The first thing in which a stored alert is not this episode.
fn mismatch(rule: &Rule, found: &Alert, episode: &Episode) -> Option<String> {
    let (ending, expected) =
        ((found.resolved_window_start, &*found.severity), (episode.resolved, SEVERITIES[episode.level]));
    if ending != expected {
        return Some(format!("it ends as {ending:?}, and should as {expected:?}"));
    }
    let outputs: Json = serde_json::from_str(&found.outputs).unwrap();
    for (number, (name, cell)) in rule.outputs.iter().zip(&episode.outputs).enumerate() {
        let output = &outputs[format!("o{number}")];
        // JSON does not tell integers from doubles.
        let agrees = match (output.as_f64(), cell) {
            (Some(number), Cell::Near(..)) => cell.agrees(&Datum::Double(number)),
            (Some(number), _) => cell.number() == Some(number),
            // An item of a list gives null for a value that it lacks.
            (None, _) if output.is_null() => cell.agrees(&Datum::Text(NO_VALUE.into())),
            (None, _) => output.as_str().is_some_and(|text| cell.agrees(&Datum::Text(text.into()))),
        };
        if !agrees {
            return Some(format!("it saw {name} as {output}, and should as {cell:?}"));
        }
    }
    None
}

/// A workflow's stored alerts are the oracle's, with the values that its flow saw.
pub fn alerts(scenario: &Scenario, server: &Server, rule: &Rule, expected: &Expected) {
    let rows = server.rows(&scenario.tables.alerts, "");
    let mut stored: Vec<_> = rows.iter().map(|row| Alert::of_join_row(row.cells()).unwrap()).collect();
    let starts = |alerts: &[Alert]| Vec::from_iter(alerts.iter().map(|alert| (alert.key.clone(), alert.window_start)));
    stored.retain(|alert| alert.version.workflow == rule.id);
    for episode in expected.alerts.iter().filter(|episode| episode.workflow == rule.id) {
        // Matches of one key may share their time.
        let is_alike = |alert: &Alert| alert.key == episode.key && alert.window_start == episode.start;
        let Some(place) = stored.iter().position(|alert| is_alike(alert) && mismatch(rule, alert, episode).is_none())
        else {
            let why = stored.iter().find(|alert| is_alike(alert)).and_then(|alert| mismatch(rule, alert, episode));
            let why = why.unwrap_or_else(|| format!("it is not among {:?}", starts(&stored)));
            panic!("the alert of w{} for {:?} at {}: {why}", rule.id, episode.key, episode.start);
        };
        stored.remove(place);
    }
    assert!(stored.is_empty(), "w{} should have no alerts {:?}", rule.id, starts(&stored));
}

/// Every episode but a shadow's is queued once as firing, once for each rise, and then once as resolved if it is.
pub fn notifications(scenario: &Scenario, server: &Server) {
    let mut queued = BTreeMap::<_, Vec<_>>::new();
    for row in server.rows(&scenario.tables.system, "notify/") {
        let alert: Alert = types::NOTICE.decode(&row.state).unwrap();
        queued.entry(alert.id.clone()).or_default().push(alert.state());
    }
    for row in server.rows(&scenario.tables.alerts, "") {
        let mut expected = vec!["firing"; 1 + Alert::of_join_row(row.cells()).unwrap().raised_from().len()];
        if row.cells().text(alert::STATE) != "firing" {
            expected.push("resolved");
        }
        if row.cells().int(alert::SHADOW) == Some(1) {
            expected.clear();
        }
        assert_eq!(queued.remove(&row.key).unwrap_or_default(), expected, "the notifications of {}", row.key);
    }
    assert!(queued.is_empty(), "notifications of no stored alert: {queued:?}");
}

/// Alerts and windows are the same to the last bit, however the work was cut into commits and runs.
pub fn against_straight_run(scenario: &Scenario, server: &Server, straight: &Server) {
    for table in scenario.tables.windows.iter().chain([&scenario.tables.alerts]) {
        let (found, expected) = (server.rows(table, ""), straight.rows(table, ""));
        assert_same_rows(table, found.iter().map(|row| &row.key), expected.iter().map(|row| &row.key));
        let columns = table.columns.iter().enumerate().filter(|(_, column)| !WALL_CLOCK.contains(&&*column.name));
        for (found, expected) in found.iter().zip(&expected) {
            let (key, found, expected) = (&found.key, found.cells(), expected.cells());
            for (place, column) in columns.clone().filter(|(place, _)| found.bytes(*place) != expected.bytes(*place)) {
                let [found, expected] = [found, expected].map(|cells| cells.datum(place, column.kind));
                assert_eq!(found, expected, "{} of {key} in {}, against a straight run", column.name, table.name);
            }
        }
    }
}

/// No difference is found but those of events that were set aside.
fn assert_traceable(scenario: &Scenario, store: &dyn Store, from: Millis, verify: bool) -> Summary {
    let request = Request { period: from..Millis::MAX, workflow: None, verify };
    let listener = &mut |difference| {
        let is_set_aside = !scenario.settings.repairs && matches!(&difference, Difference::Row(row) if row.late);
        assert!(is_set_aside, "{} finds {difference:?}", if verify { "verify" } else { "a backtrack" });
        Ok(())
    };
    let workflows = &scenario.releases.last().unwrap().workflows;
    backtrack::compare(&scenario.config, store, workflows, &request, &Control::default(), listener).unwrap()
}

pub fn verify(scenario: &Scenario, store: &dyn Store) {
    assert_traceable(scenario, store, Millis::MIN, true);
}

/// Every event is looked at again, and if they came in order, that gives the live alerts.
pub fn backtrack(scenario: &Scenario, store: &dyn Store, counts: &Counts) {
    let summary = assert_traceable(scenario, store, Millis::MIN, !scenario.in_order);
    assert_eq!(summary.events, counts.stored, "the events of a backtrack");
    assert_eq!(summary.alerts, if scenario.in_order { counts.alerts } else { 0 }, "the alerts of a backtrack");
}

/// A backtrack that starts in the middle of events that came in order gives the live alerts from there on.
pub fn backtrack_from(scenario: &Scenario, store: &dyn Store, from: Millis, expected: &Expected) {
    let alerts = expected.alerts.iter().filter(|episode| episode.start >= from).count() as u64;
    assert_eq!(assert_traceable(scenario, store, from, false).alerts, alerts, "the alerts of a backtrack from {from}");
}

/// After a clean end, the only blobs are the layers of the state.
pub fn no_blob_leaks(server: &Server, manifest: &Manifest) {
    let manifest = serde_json::to_value(manifest).unwrap();
    assert_eq!(manifest["unpublished"], serde_json::json!([]));
    let needed: u64 = manifest["layers"].as_array().unwrap().iter().map(|blob| blob["chunks"].as_u64().unwrap()).sum();
    let blobs: Vec<_> = server.rows(&Table::system(), "blob/").into_iter().map(|row| row.key).collect();
    assert_eq!(blobs.len() as u64, needed, "the store has {blobs:?}, and needs {}", manifest["layers"]);
}
