use serde_json::json;
use weir_schemas::packed::Datum;
use weir_schemas::reference::{Clock, TableSet};
use weir_schemas::time::assigner::Index;
use weir_schemas::window::Standing;
use weir_schemas::window::{Window, Windows};

use super::*;
use crate::Workflows;
use crate::catalog::Catalog;

const CONFIG: &str = "
aggregations:
  - {name: 10m, size: 10m, measures: {users: {distinct: principal}}}
  - {name: logins, size: 1m, types: [login]}
  - {name: pairs, size: 1h, slide: 10m, key: [principal, body.ip]}
tables: {blocked: {key: card}}
joins: [{name: paid, left: t, right: u, key: principal, between: [0s, 1m]}]";

fn parse_in(folder: Option<&Path>, rest: &str) -> Result<Workflow> {
    Workflow::parse("w.yaml", &format!("id: 1\nname: w\ntype: t\n{rest}"), folder, &Config::parse(CONFIG).unwrap())
}

fn parse(rest: &str) -> Workflow {
    parse_in(None, rest).unwrap_or_else(|error| panic!("{error}"))
}

/// Every window is closed, and has the average 90.
struct Steady;

impl Windows for Steady {
    fn window(&self, series: &str, index: Index) -> Option<Window> {
        let [row, shadow] = ["1:1", "1:2"].map(|id| id.parse().unwrap());
        Some(Window {
            series: series.into(),
            index,
            count: 3,
            avg: Some(90.0),
            matches_version: Some(row),
            counted: [(row, 1), (shadow, 2)].into_iter().collect(),
            measures: vec![Datum::Int(2)],
            closed: true,
            ..Window::default()
        })
    }

    fn open(&self, _: &str) -> Vec<Index> {
        Vec::new()
    }
}

fn decide(workflow: &Workflow) -> Decision {
    workflow.decide("a%3Ab:c:t", &Steady.window("", 5).unwrap(), &Steady, &json!({"amount": 7}))
}

fn flow(flow: &str) -> Decision {
    decide(&parse(&format!("rules: {{y: avg > 80, n: count > 5, e: max > 0}}\nflow: {flow}")))
}

#[test]
fn each_flow_node() {
    let error = Err("rule e: `max` has no value".to_owned());
    for (tree, result) in [
        ("y", Ok(true)),
        ("{all: [y, n, e]}", Ok(false)),
        ("{all: [y, e, n]}", error.clone()),
        ("{any: [n, y, e]}", Ok(true)),
        ("{not: e}", error.clone()),
        ("{if: n, then: y}", Ok(false)),
        ("{if: n, then: e, else: {not: n}}", Ok(true)),
        ("{try: {any: [n, e]}, else: y}", Ok(true)),
        ("{try: n, else: y}", Ok(false)),
        ("{score: {y: 2, n: 5}, at_least: 2}", Ok(true)),
        ("{score: {y: 2, n: 5}, at_least: 2.5}", Ok(false)),
        ("{score: {y: 2, e: 5}, at_least: 2}", error),
    ] {
        assert_eq!(flow(tree).result, result, "{tree}");
    }
}

#[test]
fn outputs_of_a_failed_try_are_dropped() {
    let decision = flow(
        "{all: [{score: {y: 75}, at_least: 1}, {try: {all: [{output: {lost: 1}}, e]}, else: \
         {output: {keys: keys, half: avg / 4, more: args.amount + users}}}]}",
    );
    assert_eq!(json!(decision.outputs), json!({"score": 75, "keys": ["a:b", "c"], "half": 22.5, "more": 9}));
}

#[test]
fn a_trace_shows_inputs_and_the_path_taken() {
    let trace = decide(&parse("rules: {a: 'avg > history[0].avg', b: max > 1}")).trace;
    assert_eq!((&trace["window"]["key"], &trace["history"][0]["users"]), (&json!("a:b:c"), &json!(2)));
    assert_eq!(
        trace["rules"],
        json!({
            "a": {"expression": "avg > history[0].avg", "inputs": {"avg": 90, "history[0].avg": 90}, "result": false},
            "b": {"expression": "max > 1", "inputs": {"max": null}, "error": "`max` has no value"},
        })
    );
    let children =
        json!([{"node": "rule", "name": "a", "result": false}, {"node": "rule", "name": "b", "skipped": true}]);
    assert_eq!(trace["flow"], json!({"node": "all", "children": children, "result": false}));
}

#[test]
fn a_message_reads_the_window_and_the_outputs() {
    let workflow =
        parse("flow: {output: {act: '\"stop\"'}}\nalert: {message: '{key} {avg} {avg / 7:.1} {max} {{{act}}}'}");
    let window = Steady.window("a:t", 0).unwrap();
    let tables = TableSet::default();
    let facts = Facts::new(&workflow, About::Window(&window, &Steady), &tables, Clock::Event(0));
    assert_eq!(facts.explain(workflow.alerting.as_ref().unwrap()).1.message, "a 90 12.9 ? {stop}");
}

#[test]
fn only_a_shadow_reads_its_own_matches() {
    let matches = |rest: &str| decide(&parse(&format!("version: 2\n{rest}"))).trace["window"]["matches"].clone();
    assert_eq!(matches("match: value > 1"), 1);
    assert_eq!(matches("match: value > 1\nshadow: true"), 2);
    assert_eq!(matches("shadow: true"), 1);
}

#[test]
fn mistakes_name_their_file_line_and_setting() {
    for (rest, expected) in [
        ("rules:\n  ok: avg > 1\n  hot: avgg > 80", "w.yaml:6: rules.hot: unknown name `avgg`; did you mean `avg`?"),
        ("rules: {typed: 'avg > \"80\"'}", "w.yaml:4: rules.typed: `>` cannot take a number and text"),
        ("rules: {a: 'history[0].agv > 1'}", "unknown field `agv`"),
        ("rules: {a: value > 1}", "unknown name `value`"),
        ("rules:\n  a: !has(args.x) && count > 1", "quotes"),
        ("match: avg > 1", "w.yaml:4: match: unknown name `avg`"),
        ("params: {limit: '80'}\nmatch: value > params.limit", "a number and text"),
        ("params: {file: x.yaml}", "w.yaml:4: params: a file cannot be read"),
        ("rules: {hot: avg > 1}\nflow:\n  any:\n    - hot\n    - hott", "w.yaml:8: flow.any[1]: unknown rule `hott`"),
        ("flow: {alll: []}", "did you mean `all`"),
        ("flow: {all: [], any: []}", "cannot stand beside"),
        ("flow: {try: {all: []}}", "needs `else`"),
        ("flow: {output: {action: block}}", "its own quotes"),
        ("alert: {cooldwn: 1m}", "did you mean `cooldown`"),
        ("alert: {for: 0}", "alert.for"),
        ("alert: {until: avg}", "alert.until"),
        ("alert: {message: '{cnt}'}", "alert.message: unknown name `cnt`"),
        ("aggregation: login", "did you mean `logins`"),
        ("aggregation: logins", "takes no events of type `t`"),
        ("join: paid", "w.yaml:3: type: it has no meaning beside `join`"),
        ("silent_for: 1h\nrules: {a: count > 1}", "rules see `key` and `tables`"),
        ("match: principal in tables.blocked", "`enrich`"),
        ("rules: {a: key in tables.blokced}", "did you mean `blocked`"),
        ("rules: {a: size(tables.blocked) > 1}", "read a table by key"),
        ("key: body.card", "w.yaml:4: key: a window has the key of its aggregation"),
        ("read:\n  day:\n    over: 25m", "w.yaml:6: read.day.over: 25m is not a multiple of 10m"),
        ("read: {day: {over: 70d}}", "the limit is 10000"),
        ("read: {day: {offset: -10m}}", "read.day.offset"),
        ("read: {day: {aggregation: pairs, key: [key, key], over: 2h}}", "slide, so they cannot be merged"),
        ("read: {day: {aggregation: pairs}}", "one expression for each part"),
        ("read: {day: {aggregation: logins}}", "takes no events of type `t`"),
        ("read: {count: {}}", "already means something else"),
        ("read: {last-day: {}}", "no name that an expression can use"),
        ("read: {day: {}}\nrules: {a: day.cuont > 1}", "did you mean `count`"),
        ("evaluate: on_event\nrules: {a: count > 1}", "unknown name `count`"),
        ("evaluate: on_event\nalert: {cooldown: 1h}", "`alert.resolve_after` says"),
        ("alert: {resolve_after: 1h}", "it is for `on_event`, joins and sequences"),
        ("alert: {escalate: [{severity: warning, when: avg > 1}]}", "alert.escalate[0].severity"),
        ("alert: {labels: {site: {expr: ste}}}", "alert.labels.site.expr: unknown name"),
        ("sequence: {within: 1m, steps: [{name: a, type: t}]}", "type: it has no meaning beside `sequence`"),
        (&format!("params: {{a: {}1{}}}", "[".repeat(130), "]".repeat(130)), "w.yaml:4"),
        (&format!("flow: {}{{all: []}}{}", "{not: ".repeat(40), "}".repeat(40)), "nested 32 deep"),
        (&format!("flow: {}1{}", "[".repeat(5000), "]".repeat(5000)), "w.yaml:"),
        ("silent_for: 8d", "shorter than `forget_after`"),
    ] {
        let error = parse_in(None, rest).map(drop).expect_err(rest);
        assert!(
            error.kind == weir_schemas::ErrorKind::Usage && error.to_string().contains(expected),
            "{rest}\n{error}"
        );
    }
}

#[test]
fn mistakes_in_steps_name_their_line() {
    for (second, expected) in [
        ("{name: a, type: t}", "w.yaml:7: sequence.steps[1].name: `a` already means"),
        ("{name: value, type: t}", "`value` already means"),
        ("{name: b, type: t, where: b.value > 1}", "w.yaml:7: sequence.steps[1].where: unknown name `b`"),
        ("{name: b, type: t, times: 0}", "`absent: true`"),
        ("{name: b, type: t, times: 100}", "1 to 100 events"),
        ("{name: b, type: t, absent: true, next: true}", "no meaning beside"),
        ("{name: b, type: t, absent: true}\n    - {name: c, type: t}", "only the last"),
    ] {
        let text =
            format!("id: 1\nname: w\nsequence:\n  within: 1m\n  steps:\n    - {{name: a, type: t}}\n    - {second}");
        let error = Workflow::parse("w.yaml", &text, None, &Config::default()).map(drop).expect_err(second);
        assert!(error.to_string().contains(expected), "{second}\n{error}");
    }
}

#[test]
fn what_cannot_do_what_it_seems_to_is_warned_of() {
    let warnings = |config: &str, rest: &str| {
        let config = Config::parse(config).unwrap();
        Workflow::parse("w.yaml", &format!("{{id: 1, name: w, {rest}}}"), None, &config).unwrap().warnings().join("\n")
    };
    let joins = "joins: [{name: a, left: t, right: u, key: id, between: [0s, 1s]}, {name: b, left: a, right: u, key: id, between: [0s, 1s]}]";
    let cluster = "{cluster: {}, source: {kafka: {brokers: 'k:1'}}, store: {hbase: {thrift: 'h:1'}}}";
    for (config, rest, expected) in [
        ("", "type: t, rules: {a: count == 0}, alert: {}", "`on_empty: evaluate`"),
        ("", "type: t, rules: {a: count < 1 && key != 'x'}, alert: {}", "`on_empty: evaluate`"),
        ("", "type: t, rules: {a: count < 3}, alert: {severity: '{key}'}", "braces in the severity"),
        ("", "type: t, rules: {a: count < 3}, alert: {labels: {x: '{key}'}}", "braces in the label `x`"),
        ("map: {type: {value: u}, time: at}", "type: t", "`map` gives only: u"),
        (joins, "join: b", "the name of another join"),
        (cluster, "type: t, evaluate: on_event, read: {r: {key: body.ip}}", "it can lag"),
    ] {
        assert!(warnings(config, rest).contains(expected), "{rest}: {}", warnings(config, rest));
    }
    for (config, rest) in [
        ("", "type: t, rules: {a: count == 0}, alert: {on_empty: evaluate}"),
        ("", "type: t, rules: {a: count < 3, b: count == 500 || avg > 1}, alert: {}"),
        ("", "sequence: {within: 1m, steps: [{name: a, type: t, times: 2}]}, alert: {}"),
        (cluster, "type: t, evaluate: on_event, read: {r: {type: u, over: 1h}}"),
    ] {
        assert_eq!(warnings(config, rest), "", "{rest}");
    }
}

#[test]
fn a_label_is_text_as_it_was_written() {
    let labels = json!({"a": "1.10", "b": "no", "c": "007"});
    assert_eq!(parse("alert: {labels: {a: 1.10, b: no, c: 007}}").content()["alert"]["labels"], labels);
    let mixed = parse("alert: {labels: {a: 1.10, b: no, c: 007, d: {expr: key}}}");
    assert_eq!(mixed.content()["alert"]["labels"], json!({"a": "1.10", "b": "no", "c": "007", "d": {"expr": "key"}}));
}

#[test]
fn params_from_a_file_are_frozen_into_the_content() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("p.yaml"), "limit: 80\nother: 1").unwrap();
    let rules = "rules: {hot: avg > params.limit}\nalert: {cooldown: 60m}";
    let read = parse_in(Some(folder.path()), &format!("params: {{file: p.yaml}}\n{rules}")).unwrap();
    assert_eq!(
        read.digest(),
        parse(&format!("params: {{other: 1, limit: 80}}\n{}", rules.replace("60m", "1h"))).digest()
    );
    let stored = Workflow::stored(read.id(), read.content(), "", &Config::default()).unwrap();
    assert_eq!((stored.digest(), decide(&stored).result), (read.digest(), Ok(true)));
}

#[test]
fn a_backtrack_runs_one_version_alone() {
    let (mut catalog, files) = (Catalog::default(), ["version: 1", "version: 2\nshadow: true"]);
    let files = files.map(|rest| parse(&format!("match: value > 1\n{rest}")));
    catalog.publish(&files, 0).unwrap();
    let live = Workflows::new(&catalog, files.map(Arc::new).into(), Vec::new());
    let standings = |workflows: &Workflows| workflows.matchers().iter().map(|each| each.standing).collect::<Vec<_>>();
    assert_eq!(standings(&live), [Standing::Active, Standing::Shadow]);
    let only = live.only(Arc::new(parse("match: value > 2\nshadow: true")));
    assert_eq!(standings(&only), [Standing::Active, Standing::Retired, Standing::Retired]);
    assert_eq!(only.active().map(|each| each.id().version).collect::<Vec<_>>(), [0]);
    assert_eq!(only.running().count(), 1);
    assert_eq!(standings(&live.only(Arc::new(parse("")))), [Standing::Active, Standing::Retired]);
}

#[test]
fn the_schema_is_current() {
    let (file, text) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../schemas/workflow.schema.json"), format!("{:#}\n", schema()));
    if std::env::var_os("WEIR_BLESS").is_some() {
        std::fs::write(file, &text).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == text, "run this test with WEIR_BLESS=1 to write {file}");
}
