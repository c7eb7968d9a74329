//! Ways to the same result that must agree: a run with and without a restart, a workflow's test, and a decision.

use serde_json::{Value, json};

use crate::support::job::{Job, MINUTE, TEN, event};
use crate::support::served::Served;

fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}

#[test]
fn a_restart_does_not_change_the_order_in_which_files_are_merged() {
    let first = [event(TEN + 100_000, "x", json!(1)), event(TEN + 1000, "y", json!(1))];
    let second = [event(TEN, "x", json!(1)), event(TEN + 120 * MINUTE, "x", json!(1))];
    let results = [false, true].map(|is_resumed| {
        let job =
            Job::embedded(json!({"time": {"allowed_lateness": "0s"}, "aggregations": [{"name": "a", "size": "1m"}]}));
        job.workflow("rules: {y: key == 'y'}, alert: {}");
        if is_resumed {
            job.write("a", &lines(&first[..1]));
            job.write("b", &lines(&second[..1]));
            job.text(&["run", "a", "b", "--keep-open"]);
        }
        job.write("a", &lines(&first));
        job.write("b", &lines(&second));
        job.text(&["run", "a", "b"]);
        (job.count("t_ads_alert"), job.count("t_ods_event_late"))
    });
    assert_eq!(results[0], results[1]);
}

#[test]
fn a_workflow_s_test_drops_duplicates_as_a_run_does() {
    let resent = |observed: i64| {
        let mut event = event(TEN + 30 * MINUTE, "b", json!(1));
        event["id"] = "x".into();
        event["observedTime"] = (TEN + observed * MINUTE).into();
        event
    };
    let events = [event(TEN + MINUTE, "a", json!(90)), resent(2), resent(31), event(TEN + 2 * MINUTE, "a", json!(10))];
    let job = Job::embedded(json!({}));
    job.workflow(&format!(
        "rules: {{hot: avg > 80}}, alert: {{}}, tests: [{{name: none, events: {}, alerts: []}}]",
        json!(events)
    ));
    let fired = job.run(&events, &[])["alerts"].as_i64().unwrap();
    job.exits(i32::from(fired > 0), &["workflow", "test"]);
}

#[test]
fn a_decision_counts_every_event_that_was_acknowledged() {
    let job = Job::embedded(json!({"aggregations": [{"name": "s", "size": "10m", "slide": "1s"}]}));
    job.workflow("flow: {output: {n: count}}");
    let weir = Served::start(&job.path(""), &["run"]);
    let now = weir_schemas::time::zone::now();
    weir.post("events", event(now - 9000, "a", json!(1))).json(200);
    weir.post("events", (0..6).map(|number| event(now - 1000 + number, "a", json!(1))).collect::<Value>()).json(200);
    assert_eq!(weir.post("workflows/1/decide", json!({"key": "a"})).json(200)["outputs"], json!({"n": 7}));
}
