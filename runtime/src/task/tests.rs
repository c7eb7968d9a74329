//! The order of a task's work, and the bounds on what it reads and commits. The simulator checks its results.

use serde_json::{Value, json};
use weir_schemas::table::dws;
use weir_schemas::time::span::{DAY, HOUR, MINUTE};
use weir_schemas::time::zone::now;

use super::driver::Driver;
use super::{Command, Pause, Step};
use crate::testing::{TEN, TestRun, event};

const SLIDING: &str = "aggregations: [{name: a, size: 1h, slide: 1m}]";
const SMALL_COMMIT: usize = 64 << 10;

fn of_keys(keys: i64, time: i64) -> impl Iterator<Item = Value> {
    (0..keys).map(move |key| event("t", time, &format!("k{key}"), 1))
}

fn joining(left: &str, key: &str) -> String {
    format!("joins: [{{name: j, left: {left}, right: payment, key: {key}, between: [0s, 5m]}}]")
}

#[test]
fn windows_of_all_aggregations_close_in_order_of_their_end() {
    let mut run =
        TestRun::new("{time: {out_of_order: 1h}, aggregations: [{name: long, size: 5m}, {name: short, size: 2m}]}");
    run.publish(1, "type: t, aggregation: long, rules: {any: count > 0}, alert: {}");
    run.publish(2, "type: t, aggregation: short, rules: {any: count > 0}, alert: {}");
    run.take((0..10).map(|minute| event("t", TEN + minute * MINUTE, &format!("k{minute}"), 1)));
    // A commit holds one piece of work, so the commits show the order.
    run.task.commit_bytes = 1;
    run.step([Step::End]);
    let fired = run.alerts.iter().filter(|alert| alert.resolved_at.is_none());
    let mut ends: Vec<_> = fired.map(|alert| (alert.window_end - TEN) / MINUTE).collect();
    ends.dedup();
    assert_eq!(ends, [2, 4, 5, 6, 8, 10]);
}

#[test]
fn one_array_is_cut_into_commits_and_a_crash_between_them_counts_nothing_twice() {
    let array: Value = (0..200).map(|minute| event("t", TEN + minute * MINUTE, &format!("k{minute}"), 1)).collect();
    let mut run = TestRun::new(SLIDING);
    run.task.commit_bytes = SMALL_COMMIT;
    run.send([array.clone()]);
    for _ in 0..3 {
        assert_eq!(run.work().unwrap(), Pause::Full);
    }
    assert!((1..200).contains(&run.task.progress().counts.stored));

    let mut run = TestRun::on(run.store, SLIDING);
    run.task.commit_bytes = SMALL_COMMIT;
    run.take([array]);
    let counts = &run.task.progress().counts;
    assert_eq!((counts.read, counts.stored, counts.duplicate), (200, 200, 0));
    assert!(run.commits.iter().all(|bytes| *bytes < 2 * SMALL_COMMIT), "{:?}", run.commits);
}

#[test]
fn a_late_event_reads_only_the_windows_round_it() {
    let config = "{time: {allowed_lateness: 30d}, aggregations: [{name: a, size: 1m}]}";
    let mut run = TestRun::new(config);
    run.publish(1, "type: t, rules: {hot: avg > 80}, alert: {}");
    run.take([event("t", TEN, "a", 1)]);
    let mut run = run.restart(config);
    run.take(of_keys(100, TEN - 29 * DAY));
    assert!(run.reader.keys < 1000, "{}", run.reader.keys);

    // A row that would fire has to know whether the key has a later one, and still asks for no empty stretch.
    run.take([event("t", TEN - 28 * DAY, "k1", 99)]);
    assert_eq!(run.alerts.first().map(|alert| alert.window_start), Some(TEN - 28 * DAY));
    assert!(run.reader.keys < 20_000, "{}", run.reader.keys);
}

#[test]
fn a_late_event_fires_nothing_if_only_the_store_has_a_later_window_of_its_key() {
    let config = "{time: {allowed_lateness: 1h}, aggregations: [{name: a, size: 1m}]}";
    let mut run = TestRun::new(config);
    run.take([event("t", TEN, "a", 1), event("t", TEN + 10 * MINUTE, "b", 1)]);
    let mut run = run.restart(config);
    run.publish(1, "type: t, rules: {hot: avg > 80}, alert: {}");
    run.take(["a", "c"].map(|key| event("t", TEN - 5 * MINUTE, key, 99)));
    assert_eq!(Vec::from_iter(run.alerts.iter().map(|alert| &*alert.key)), ["c"]);
}

#[test]
fn an_event_that_turns_late_within_its_batch_is_judged_with_its_history() {
    let config = "{time: {allowed_lateness: 1h}, aggregations: [{name: a, size: 1m}]}";
    let mut run = TestRun::new(config);
    run.publish(1, "type: t, rules: {up: 'size(history) > 0 && avg > history[0].avg'}, alert: {}");
    run.take([event("t", TEN, "a", 1), event("t", TEN + 90_000, "b", 1)]);
    let mut run = run.restart(config);
    // The first closes the window of the second, which is still open when both are prefetched.
    run.take([event("t", TEN + 3 * MINUTE, "b", 1), event("t", TEN + MINUTE, "a", 2)]);
    assert_eq!(run.alerts.first().map(|alert| (&*alert.key, alert.window_start)), Some(("a", TEN + MINUTE)));
}

#[test]
fn history_costs_what_is_stored_and_not_its_length() {
    let mut run = TestRun::new("{}");
    run.publish(1, "type: t, history: 10000, rules: {up: 'history.exists(earlier, avg > earlier.avg)'}, alert: {}");
    run.take(of_keys(100, TEN));
    run.step([Step::End]);
    let mut run = run.restart("{}");
    run.take([event("t", TEN + HOUR, "k7", 2)].into_iter().chain(of_keys(100, TEN + HOUR + 1)));
    run.step([Step::End]);
    assert_eq!(run.alerts.iter().map(|alert| &*alert.key).collect::<Vec<_>>(), ["k7"]);
    assert!(run.reader.keys < 100 * 10_000 / 20, "{}", run.reader.keys);
}

#[test]
fn a_refresh_goes_in_parts_with_events_between_them() {
    let mut run = TestRun::new("aggregations: [{name: a, size: 24h, slide: 1m}]");
    run.take(of_keys(40, TEN));
    run.execute(Command::RefreshSome).unwrap();
    run.take([event("t", TEN + 1, "between", 1)]);
    assert!(run.task.keyed_stage().is_refreshing());
    assert_eq!(run.task.progress().counts.stored, 41);
    while run.task.keyed_stage().is_refreshing() {
        run.execute(Command::RefreshSome).unwrap();
        run.commit().unwrap();
    }
    assert!(run.rows(&run.tables().windows[0]).len() >= 40 * 1440);
}

#[test]
fn an_old_version_is_compiled_only_when_a_row_names_it() {
    let config = "time: {allowed_lateness: 1d}";
    let mut run = TestRun::new(config);
    run.publish(1, "type: t, match: value > 10");
    run.take([event("t", TEN, "a", 20), event("t", TEN + HOUR, "a", 20)]);
    for limit in [30, 40] {
        run.publish(1, &format!("type: t, match: value > {limit}"));
    }
    let mut run = run.restart(config);
    assert_eq!(run.workflows().all().count(), 1);

    run.take([event("t", TEN + 1, "a", 20), event("t", TEN + HOUR + 1, "a", 20), event("t", TEN + HOUR, "b", 20)]);
    run.step([Step::End]);
    let rows = run.rows(&run.tables().windows[0]);
    let counted = rows.iter().map(|row| json!([row.cells().int(dws::MATCHES), row.cells().text(dws::MATCHES_VERSION)]));
    assert_eq!(counted.collect::<Value>(), json!([[2, "1:1"], [2, "1:1"], [0, "1:3"]]));
}

#[test]
fn events_that_waited_under_other_sides_or_another_key_are_dropped() {
    for (changed, pairs) in [
        (joining("order", "principal"), 1),
        (joining("refund", "principal"), 0),
        (joining("order", "body.id"), 0),
        ("{}".into(), 0),
    ] {
        let mut run = TestRun::new(&joining("order", "principal"));
        run.take([event("order", TEN, "a", json!({"id": "b"}))]);
        let mut run = run.restart(&changed);
        let dropped = run.task.delete_obsolete().unwrap();
        assert_eq!(dropped.get("join j"), (pairs == 0).then_some(&1), "{changed}");

        // They are gone for good, also if the join is changed back.
        let mut run = run.restart(&joining("order", "principal"));
        run.take([event("payment", TEN + MINUTE, "a", json!({"id": "a"}))]);
        assert_eq!(run.rows(&run.tables().joined[0]).len(), pairs, "{changed}");
    }
}

#[test]
fn the_panes_of_a_removed_aggregation_are_deleted_once() {
    let mut run = TestRun::new(SLIDING);
    run.take(of_keys(3, TEN));
    let mut run = run.restart("{}");
    assert_eq!(json!(run.task.delete_obsolete().unwrap()), json!({"aggregation a": 3}));
    assert!(run.restart("{}").task.delete_obsolete().unwrap().is_empty());
}

#[test]
fn a_large_partner_is_not_copied_for_each_pair() {
    let mut run = TestRun::new(&joining("order", "principal"));
    run.take((0..500).map(|number| event("order", TEN + number, "a", 1)));
    run.take([event("payment", TEN + MINUTE, "a", "x".repeat(100_000))]);
    assert_eq!(run.rows(&run.tables().joined[0]).len(), 500);
    assert!(run.commits[1] < 1 << 20, "{:?}", run.commits);
}

#[test]
fn the_alerts_of_one_event_copy_it_only_so_often() {
    let mut run = TestRun::new(&joining("order", "principal"));
    run.publish(1, "join: j, rules: {any: key != ''}, alert: {}");
    run.take((0..500).map(|number| event("order", TEN + number, "a", 1)));
    for minutes in [1, 2] {
        run.take([event("payment", TEN + minutes * MINUTE, "a", "x".repeat(60_000))]);
        let right = |place: usize| serde_json::from_str::<Value>(&run.alerts[place].trace).unwrap()["right"].take();
        assert!(right(0)["event"].is_object() && right(499)["event"].is_null());
        assert_eq!(right(0)["row"], right(499)["row"]);
        run.alerts.clear();
    }
    assert!(run.commits.iter().all(|bytes| *bytes < 10 << 20), "{:?}", run.commits);
}

#[test]
fn an_alert_with_a_huge_trace_is_cut_to_fit_a_cell() {
    let mut run = TestRun::new("aggregations: [{name: a, size: 1m, measures: {note: {last: body.note}}}]");
    run.publish(1, "type: t, history: 12, rules: {full: size(history) >= 12}, alert: {}");
    run.take((0..13).map(|minute| event("t", TEN + minute * MINUTE, "a", json!({"note": "x".repeat(1_000_000)}))));
    run.step([Step::End, Step::Watermark(now())]);
    let trace: Value = serde_json::from_str(&run.alerts[0].trace).unwrap();
    assert_eq!(trace["cut"], true);
    assert!(run.rows(&run.tables().alerts)[0].cells.len() < 1 << 20);
}

const METER: &str = "aggregations: [{name: a, size: 1m, allowed_lateness: 1h, measures: {used: {increase: value}}}]";

#[test]
fn the_sums_of_an_empty_window_are_0() {
    let mut run = TestRun::new(METER);
    run.publish(1, "type: t, rules: {stopped: count == 0 && used < 1}, alert: {on_empty: evaluate}");
    run.take([event("t", TEN, "a", 1), event("t", TEN + 3 * MINUTE, "b", 1)]);
    assert_eq!(Vec::from_iter(run.alerts.iter().map(|alert| alert.window_start)), [TEN + MINUTE]);
}

#[test]
fn each_late_reading_is_a_revision_of_the_next_window_also_within_one_commit() {
    let mut run = TestRun::new(METER);
    run.take([event("t", TEN + MINUTE, "a", 9), event("t", TEN + 5 * MINUTE, "b", 1)]);
    run.take([event("t", TEN, "a", 1), event("t", TEN + 1, "a", 2)]);
    assert_eq!(run.rows(&run.tables().windows[0])[1].cells().int(dws::REVISION), Some(2));
}

#[test]
fn a_late_reading_reaches_as_far_as_max_gap_also_over_a_short_day() {
    // In New York, 9 March 2025 has 23 hours.
    let midnight = TEN + 8 * DAY - 5 * HOUR;
    for (size, max_gap, gap) in [("1m", "30s", 2), ("1d", "2850m", 47 * HOUR + 2)] {
        let measures = format!("{{used: {{increase: value, max_gap: {max_gap}}}}}");
        let settings = format!("name: a, size: {size}, timezone: America/New_York, measures: {measures}");
        let mut run = TestRun::new(&format!("aggregations: [{{{settings}}}]"));
        run.take([event("t", midnight - 1 + gap, "a", 9), event("t", midnight - 1, "a", 2)]);
        run.step([Step::End]);
        let rows = run.rows(&run.tables().windows[0]);
        assert_eq!(rows[1].cells().double(dws::COLUMNS.len()), Some(7.0), "{size}");
    }
}

#[test]
fn a_beginning_that_matched_at_the_end_of_a_file_does_not_match_again() {
    let mut run = TestRun::new("aggregations: [{name: a, size: 1m}]");
    let steps = "[{name: a, type: order}, {name: b, type: packed}, {name: c, type: sent, absent: true}]";
    run.publish(1, &format!("sequence: {{within: 1h, steps: {steps}}}, alert: {{}}"));
    run.take([event("order", TEN, "a", 1), event("packed", TEN + MINUTE, "a", 1)]);
    run.step([Step::End]);
    run.take([event("packed", TEN + 2 * MINUTE, "a", 1)]);
    run.step([Step::End]);
    assert_eq!(run.alerts.len(), 1);
}
