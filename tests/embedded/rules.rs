//! Events, reads, tables, sequences and levels, through the command line and across runs.

use serde_json::{Value, json};

use crate::support::job::{DWS, Job, MINUTE, TEN, event};
use crate::support::receiver::Receiver;

const ALERTS: &str = "t_ads_alert";

fn typed(event_type: &str, minute: i64, principal: &str, body: Value) -> Value {
    let mut event = event(TEN + minute * MINUTE, principal, body);
    event["type"] = event_type.into();
    event
}

fn at(minute: i64) -> i64 {
    TEN + minute * MINUTE
}

fn sequence(job: &Job, steps: &str, rest: &str) {
    job.write("workflows/s.yaml", &format!("{{id: 2, name: s, sequence: {{within: 15m, steps: [{steps}]}}, {rest}}}"));
}

#[track_caller]
fn assert_a_backtrack_agrees(job: &Job, flags: &[&str]) {
    let summary = job.last(&[&["backtrack"], flags].concat());
    assert_eq!(["rows_changed", "alerts_added", "alerts_removed"].map(|name| &summary[name]), [0, 0, 0], "{summary}");
}

fn explain(job: &Job, place: usize) -> String {
    job.text(&["explain", job.select("alertId", ALERTS)[place][0].as_str().unwrap()])
}

#[test]
fn an_episode_of_events_lasts_while_true_ones_come_and_outlives_a_run() {
    let job = Job::embedded(json!({}));
    job.workflow(
        "evaluate: on_event, read: {hour: {over: 1h}}, rules: {big: value > 100}, alert: {message: '{hour.count}'}",
    );
    for minutes in [[0, 9], [18, 28], [29, 50]] {
        job.run(&minutes.map(|minute| event(at(minute), "a", json!(if minute == 50 { 1 } else { 500 }))), &[]);
    }
    let episodes = json!([[at(0), at(28), "1"], [at(28), at(39), "4"]]);
    assert_eq!(job.select("windowStart resolvedWindowStart message", ALERTS), episodes);
    let text = explain(&job, 1);
    assert!(text.contains("on the event at") && text.contains("read hour: ") && text.contains("sum = 2000"), "{text}");
    assert_a_backtrack_agrees(&job, &[]);
    assert_a_backtrack_agrees(&job, &["--from", "2025-03-01T10:15:00Z"]);
}

#[test]
fn a_sequence_goes_on_across_runs_and_versions_with_the_same_steps() {
    let job = Job::embedded(json!({}));
    let steps = "{name: order, type: order}, {name: pay, type: pay, where: body.n == order.body.n}";
    sequence(&job, steps, "alert: {}");
    job.run(&[1, 2, 3].map(|n| typed("order", n, if n == 3 { "b" } else { "a" }, json!({"n": n}))), &[]);
    sequence(&job, steps, "alert: {message: 'order {order.body.n}'}");
    let summary = job.run(&[typed("pay", 5, "a", json!({"n": 1})), typed("pay", 0, "b", json!({"n": 3}))], &[]);
    assert_eq!(summary["sequences"], json!({"s": {"matches": 1, "too_late": 1, "dropped": 0}}));
    assert_eq!(job.select("aggregation", "t_ods_event_late"), json!([["s"]]));
    assert!(explain(&job, 0).contains("  order at 2025-03-01T10:01:00"));

    sequence(&job, &steps.replace("==", ">="), "alert: {}");
    job.run(&[typed("pay", 6, "b", json!({"n": 3}))], &[]);
    assert_eq!(job.select("principals windowStart message", ALERTS), json!([["a", at(5), "order 1"]]));
}

#[test]
fn a_key_holds_a_bounded_number_of_partial_matches() {
    let job = Job::embedded(json!({}));
    sequence(&job, "{name: a, type: t}, {name: b, type: u, where: value == a.value}", "alert: {message: '{a.value}'}");
    let mut events: Vec<_> = (0..1005).map(|n| event(TEN + n, "a", json!(n))).collect();
    events.extend([typed("u", 1, "a", json!(4)), typed("u", 2, "a", json!(5))]);
    assert_eq!(job.run(&events, &[])["sequences"]["s"]["dropped"], 5);
    assert_eq!(job.select("message", ALERTS), json!([["5"]]));
}

#[test]
fn a_backtrack_gives_windows_sequences_and_silences_the_table_that_they_had() {
    let job = Job::embedded(json!({"tables": {"watched": {"key": "id"}}}));
    job.workflow("rules: {a: key in tables.watched}, alert: {}");
    sequence(&job, "{name: a, type: t, where: principal in tables.watched}", "alert: {}");
    job.write(
        "workflows/q.yaml",
        "{id: 3, name: q, type: t, silent_for: 10m, rules: {a: key in tables.watched}, alert: {}}",
    );
    let both = |minute| ["a", "b"].map(|key| event(at(minute), key, json!(1)));
    job.text(&["table", "put", "watched", "a"]);
    job.run(&both(1), &[]);
    job.text(&["table", "delete", "watched", "a"]);
    job.run(&[event(at(31), "c", json!(1))], &[]);
    job.text(&["table", "put", "watched", "b"]);
    job.run(&both(61), &[]);
    let mut fired = job.select("name principals windowStart", ALERTS).as_array().unwrap().clone();
    fired.sort_by_key(ToString::to_string);
    let expected =
        json!([["q", "b", at(40)], ["s", "a", at(1)], ["s", "b", at(61)], ["w", "a", at(0)], ["w", "b", at(60)]]);
    assert_eq!(Value::from(fired), expected);
    assert!(explain(&job, 0).contains(r#"tables.watched["a"]: id = "a""#));
    assert_a_backtrack_agrees(&job, &[]);
    assert_eq!(job.last(&["backtrack", "--tables", "now"])["alerts_removed"], 3);
}

#[test]
fn a_backtrack_gives_a_wait_that_the_end_of_a_file_cut_short_the_table_that_it_had() {
    let job = Job::embedded(json!({"tables": {"watched": {"key": "id"}}}));
    let steps = "{name: a, type: t}, {name: b, type: u, absent: true}";
    sequence(&job, steps, "rules: {a: key in tables.watched}, alert: {}");
    job.run(&[event(at(1), "a", json!(1))], &[]);
    job.text(&["table", "put", "watched", "a"]);
    job.run(&[event(at(40), "a", json!(1))], &[]);
    assert_eq!(job.select("windowStart", ALERTS), json!([[at(55)]]));
    assert_a_backtrack_agrees(&job, &[]);
}

#[test]
fn a_beginning_that_has_been_answered_takes_no_more_events() {
    let job = Job::embedded(json!({}));
    sequence(&job, "{name: a, type: a}, {name: b, type: b}, {name: c, type: c, absent: true}", "alert: {}");
    let of = |key, types: &str| {
        types.split(' ').zip(0..).map(|(name, minute)| typed(name, minute, key, json!(1))).collect::<Vec<_>>()
    };
    job.run(&[of("answered", "a b c b"), of("too early", "a c b")].concat(), &["--sort"]);
    assert_eq!(job.select("principals", ALERTS), json!([["too early"]]));
}

#[test]
fn a_number_in_an_event_finds_the_key_with_its_digits() {
    let job = Job::embedded(json!({"tables": {"sims": {"key": "id"}}}));
    job.workflow("evaluate: on_event, rules: {a: body.sim in tables.sims}, alert: {}");
    let mut lines = String::new();
    for (key, sim) in [("a", "89014103211118510721"), ("b", "89014103211118510722"), ("c", "1.50"), ("d", "7.0")] {
        lines += &(event(TEN, key, json!({"sim": "SIM"})).to_string().replace(r#""SIM""#, sim) + "\n");
    }
    for key in ["89014103211118510721", "1.50", "7"] {
        job.text(&["table", "put", "sims", key]);
    }
    job.write("sims.jsonl", &lines);
    job.text(&["run", "sims.jsonl"]);
    let mut fired = job.select("principals", ALERTS).as_array().unwrap().clone();
    fired.sort_by_key(ToString::to_string);
    assert_eq!(Value::from(fired), json!([["a"], ["c"], ["d"]]));
}

#[test]
fn a_decision_places_its_reading_among_those_of_a_meter() {
    let measures = json!({"used": {"increase": "value"}});
    let job = Job::embedded(json!({"aggregations": [{"name": "10m", "size": "10m", "measures": measures}]}));
    let reading = |minute, value: i32| event(at(minute), "a", json!(value));
    // Between two readings, as a reset between them, after them, and first in the next window.
    let decisions = [(3, 12, 5), (3, 2, 15), (6, 18, 8), (11, 19, 4)]
        .map(|(minute, value, used)| json!({"event": reading(minute, value), "outputs": {"used": used}}));
    let tests = json!([{"name": "x", "events": [reading(1, 10), reading(5, 15)], "decisions": decisions}]);
    job.workflow(&format!(
        "evaluate: on_event, read: {{now: {{}}}}, rules: {{a: 'true'}}, flow: {{all: [a, {{output: {{used: now.used}}}}]}}, tests: {tests}"
    ));
    assert!(job.text(&["workflow", "test", "workflows"]).contains("1 passed, 0 failed"));
}

#[test]
fn an_enriched_event_is_a_duplicate_of_itself_whatever_the_table_says() {
    let job = Job::embedded(json!({"tables": {"d": {"key": "id"}}, "enrich": {"site": "tables.d[principal].site"}}));
    let mut sent = event(TEN, "a", json!(1));
    sent["id"] = "1".into();
    job.text(&["table", "put", "d", "a", r#"{"site": "north"}"#]);
    job.run(std::slice::from_ref(&sent), &[]);
    job.text(&["table", "put", "d", "a", r#"{"site": "south"}"#]);
    assert_eq!(job.run(&[event(at(1), "a", json!(1)), sent], &[])["duplicate"], 1);
    assert_eq!(job.select("attributes", "t_ods_event"), json!([[r#"{"site":"north"}"#], [r#"{"site":"south"}"#]]));
}

#[test]
fn a_sink_gets_the_end_of_what_it_got_the_start_or_a_rise_of() {
    let receivers = ["warning", "critical", "fatal"].map(|severity| (severity, Receiver::start()));
    let sinks = receivers
        .iter()
        .map(|(severity, it)| json!({"webhook": {"url": it.url}, "severity": severity, "max_age": "36500d"}));
    let job = Job::embedded(json!({"notify": sinks.collect::<Vec<_>>()}));
    job.workflow(
        "rules: {hot: avg > 30}, alert: {message: '{avg}', escalate: [{severity: critical, when: avg > 40}, {severity: fatal, when: avg > 90}]}",
    );
    let events =
        (0..).zip([35, 45, 35, 45, 20]).map(|(n, value)| format!("{}\n", event(at(10 * n), "a", json!(value))));
    job.write("in.jsonl", &events.collect::<String>());
    let run = job.start(&["in.jsonl"]);
    for ((_, receiver), firing) in receivers.iter().zip([":firing", ":firing:critical"]) {
        for end in [firing, ":resolved"] {
            assert!(receiver.next().answer(200).headers["x-weir-delivery"].ends_with(end), "{end}");
        }
    }
    run.ends();
    assert!(receivers.iter().all(|(_, receiver)| receiver.is_quiet()));
    assert_eq!((job.select("severity", ALERTS), &job.counts()["alerts"]), (json!([["critical"]]), &json!(1)));
    assert_eq!(job.select("message", ALERTS), json!([["45"]]));
    assert!(explain(&job, 0).contains("It rose to critical at 2025-03-01T10:10:00"));
}

#[test]
fn resolve_after_ends_the_episodes_of_a_join() {
    let join =
        json!({"name": "j", "left": "t", "right": "u", "key": "principal", "between": ["0s", "1m"], "unmatched": true});
    let job = Job::embedded(json!({"joins": [join]}));
    job.write("workflows/j.yaml", "{id: 1, name: j, join: j, rules: {a: true}, alert: {resolve_after: 30m}}");
    job.run(&[typed("t", 0, "a", json!(1)), typed("u", 1, "a", json!(1)), typed("t", 2, "b", json!(1))], &[]);
    job.run(&[typed("x", 31, "c", json!(1))], &[]);
    assert_eq!(job.select("state", ALERTS), json!([["firing"], ["firing"]]));
    job.run(&[typed("x", 33, "c", json!(1))], &[]);
    assert_eq!(job.select("resolvedWindowStart", ALERTS), json!([[at(31)], [at(32)]]));
}

#[test]
fn a_period_of_a_meter_is_recomputed_from_the_reading_before_it() {
    let job = Job::embedded(
        json!({"aggregations": [{"name": "10m", "size": "10m", "measures": {"used": {"increase": "value"}}}]}),
    );
    for (minute, reading) in [(0, 100), (600, 130), (300, 110)] {
        job.run(&[event(at(minute), "a", json!(reading))], &[]);
    }
    assert_eq!(job.select("used", DWS), json!([[0.0], [10.0], [20.0]]));
    job.text(&["verify", "--from", "2025-03-01T19:00:00Z"]);
}

#[test]
fn a_run_tells_of_events_that_lack_the_key() {
    let job = Job::embedded(json!({}));
    job.workflow("evaluate: on_event, key: body.card, rules: {a: true}, alert: {}");
    job.write("in.jsonl", &event(TEN, "a", json!({"value": 1})).to_string());
    assert!(job.text(&["run", "in.jsonl"]).contains("an event has no `body.card`"));
}

#[test]
fn a_wrong_decision_fails_its_test() {
    let job = Job::embedded(json!({"tables": {"limits": {"key": "id"}}}));
    let test = |result| {
        let decision = json!({"event": event(at(1), "a", json!(5)), "result": result, "outputs": {"spent": 12}});
        json!({"name": "t", "events": [event(at(0), "a", json!(7))], "tables": {"limits": [{"id": "a", "most": 10}]}, "args": {"extra": 1}, "decisions": [decision]})
    };
    let rest = "evaluate: on_event, read: {r: {}}, rules: {over: 'r.sum > tables.limits[key].most + args.extra'}, \
                flow: {all: [{output: {spent: r.sum}}, over]}";
    job.workflow(&format!("{rest}, tests: [{}, {}]", test(true), test(false)));
    let lines = job.lines(1, &["workflow", "test"]);
    assert_eq!(lines[2], json!({"passed": 1, "failed": 1}));
    assert!(lines[1]["decisions"][0].as_str().unwrap().contains(r#"got {"result":true"#), "{}", lines[1]);
}
