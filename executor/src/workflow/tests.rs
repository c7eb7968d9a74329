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
        ("silent_for: 1h\nrules: {a: true}", "no meaning beside `silent_for`"),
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
