//! A backtrack of any part of history finds the alerts that the run over all of it raised.

use fastrand::Rng;
use weir_schemas::Millis;
use weir_schemas::table::dws;
use weir_schemas::time::span::MINUTE;

use super::{Control, Difference, Request, Summary, compare};
use crate::task::Step;
use crate::testing::{TEN, TestRun, event};

const WINDOWS: Millis = 150;

fn backtrack(run: &TestRun, from: Millis, verify: bool) -> Summary {
    let request = Request { period: from..Millis::MAX, workflow: None, verify };
    compare(&run.config, &*run.store, &run.workflows(), &request, &Control::default(), &mut |_| Ok(())).unwrap()
}

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn workflow(rng: &mut Rng) -> String {
    let cooldown = pick(rng, &["0s", "0s", "2m", "7m"]);
    let forget = pick(rng, &["", "forget_after: 12m,"]);
    if rng.u8(..5) == 0 {
        return format!("type: t, silent_for: 3m, {forget} alert: {{cooldown: {cooldown}}}");
    }
    let rule = pick(rng, &["avg > 50", "'size(history) > 0 && avg > history[0].avg'", "size(history) > 2"]);
    let evaluate = pick(rng, &["on_close", "on_close", "on_close", "on_update"]);
    let in_a_row = if evaluate == "on_close" { rng.u8(1..4) } else { 1 };
    let until = pick(rng, &["", "until: avg < 10,"]);
    let on_empty = pick(rng, &["resolve", "keep"]);
    let forget = if on_empty == "keep" { forget } else { "" };
    format!(
        "type: t, history: 3, rules: {{r: {rule}}}, evaluate: {evaluate}, {forget} \
         alert: {{for: {in_a_row}, {until} cooldown: {cooldown}, on_empty: {on_empty}}}"
    )
}

#[test]
fn the_warm_up_is_exact_wherever_the_period_starts() {
    let seeds = std::env::var("WEIR_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    let mut alerts = 0;
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let config =
            pick(&mut rng, &["aggregations: [{name: a, size: 1m}]", "aggregations: [{name: a, size: 3m, slide: 1m}]"]);
        let (mut run, fields) = (TestRun::new(config), workflow(&mut rng));
        run.publish(1, &fields);
        // Each key stays low, middling, high or silent for a while, and some for very long.
        let mut keys = ["a", "b", "c"].map(|name| (name, None, rng.u8(2..40)));
        let mut events = Vec::new();
        for window in 0..WINDOWS {
            for (name, level, steadiness) in &mut keys {
                if rng.u8(..*steadiness) == 0 {
                    *level = [None, Some(0), Some(30), Some(90)][rng.usize(..4)];
                }
                events.extend(level.map(|level| event("t", TEN + window * MINUTE, name, level + rng.i64(0..5))));
            }
        }
        run.take(events);
        run.step([Step::End]);
        let run = run.restart(config);
        for _ in 0..4 {
            let from = rng.i64(0..WINDOWS);
            let found = backtrack(&run, TEN + from * MINUTE, false);
            let differences = (found.rows_changed, found.alerts_added, found.alerts_removed);
            assert_eq!(differences, (0, 0, 0), "seed {seed}, from minute {from}: {config} {fields}");
            alerts += found.alerts;
        }
    }
    assert!(alerts > 4 * seeds, "{alerts}");
}

#[test]
fn a_key_too_long_for_a_row_is_left_out_by_a_run_and_by_a_backtrack_alike() {
    let by_url = "aggregations: [{name: url, size: 10m, key: body.url}]";
    let visit = |minute, url: &str| event("t", TEN + minute * MINUTE, "a", serde_json::json!({"url": url}));
    let mut run = TestRun::new("aggregations: []");
    run.take([visit(0, &"x".repeat(40_000))]);
    let mut run = run.restart(by_url);
    run.take([visit(1, "short")]);
    run.step([Step::End]);
    let run = run.restart(by_url);
    let found = backtrack(&run, Millis::MIN, true);
    assert_eq!((found.events, found.rows, found.rows_changed), (2, 1, 0));
    assert!(found.notes.iter().any(|note| note.contains("aggregation url")), "{:?}", found.notes);
    assert_eq!(run.rows(&run.tables().windows[0])[0].cells().text(dws::PRINCIPALS), "short");
}

#[test]
fn a_reading_that_was_set_aside_explains_the_increase_of_the_next_window() {
    let config = "{time: {too_late: set_aside}, \
                  aggregations: [{name: a, size: 1m, allowed_lateness: 0s, measures: {used: {increase: value}}}]}";
    let mut run = TestRun::new(config);
    run.take([event("t", TEN + MINUTE, "a", 9), event("t", TEN + 5 * MINUTE, "b", 1), event("t", TEN, "a", 1)]);
    run.step([Step::End]);
    let (run, mut late) = (run.restart(config), Vec::new());
    let request = Request { period: Millis::MIN..Millis::MAX, workflow: None, verify: true };
    let listener = &mut |difference| {
        late.push(matches!(difference, Difference::Row(row) if row.late));
        Ok(())
    };
    compare(&run.config, &*run.store, &run.workflows(), &request, &Control::default(), listener).unwrap();
    assert_eq!(late, [true, true]);
}
