//! A new user's data: `init`, `preview`, and mending a `map`.

use std::fs;

use serde_json::json;

use crate::support::job::{DWS, Job, TEN};

const EXPORT: &str =
    "Boiler export;;\r\n;;\r\nTime;Device;Temp (°C)\r\n01.03.2025 10:00;007;70,5\r\n01.03.2025 10:05;007;71,5\r\n";

fn unconfigured() -> Job {
    let job = Job::embedded(json!({}));
    fs::remove_file(job.path("weir.yaml")).unwrap();
    job
}

#[test]
fn a_spreadsheet_runs_after_init() {
    let job = unconfigured();
    job.write("my boiler.csv", EXPORT);
    assert!(job.says(1, &["run", "my boiler.csv"]).contains("weir init"));
    assert!(job.text(&["init", "my boiler.csv"]).contains("`weir run 'my boiler.csv'`"));
    let first = &job.lines(0, &["preview", "my boiler.csv"])[0];
    assert_eq!([&first["principal"], &first["eventTime"], &first["value"]], [&json!("007"), &json!(TEN), &json!(70.5)]);
    assert_eq!(job.last(&["run", "my boiler.csv"])["stored"], 2);
    job.write("loud.csv", &EXPORT.to_uppercase().replace("10:0", "10:1"));
    assert_eq!(job.last(&["run", "loud.csv"])["stored"], 2);
    let windows = json!([["2503011000:007:my boiler", 2, 71.0], ["2503011010:007:my boiler", 2, 71.0]]);
    assert_eq!(job.select("ROW count avg", DWS), windows);
}

#[test]
fn init_overwrites_nothing_and_preview_stores_nothing() {
    let job = unconfigured();
    job.write("a.csv", EXPORT);
    job.write("weir.yaml", "map: {type: {value: t}, time: Time}\n");
    assert!(job.says(1, &["init", "a.csv"]).contains("left as it is"));
    assert_eq!(fs::read_to_string(job.path("weir.yaml")).unwrap(), "map: {type: {value: t}, time: Time}\n");
    assert_eq!(job.lines(0, &["preview", "a.csv", "--limit", "1"])[0]["reason"], "bad_time");
    assert!(job.text(&["init", "a.csv", "--config", "new.yaml"]).contains("weir run a.csv --config new.yaml"));
    assert!(!job.path("weir-data").exists());
    job.write("empty.json", "");
    assert!(job.says(1, &["init", "empty.json", "--config", "none.yaml"]).contains("no record"));
}

#[test]
fn a_rejected_element_is_replayed_with_its_file_and_its_neighbouring_fields() {
    let map = |time| json!({"map": {"each": "r", "type": {"expr": "topic"}, "time": time, "principal": "$.device"}});
    let job = Job::embedded(map("at"));
    let element = json!({"t": TEN, "value": 3});
    job.write("pumps", &json!({"r": [{"at": TEN, "value": 1}, element], "device": "p"}).to_string());
    assert_eq!(job.last(&["run", "pumps"])["rejected"], 1);
    job.configure(map("t"));
    assert_eq!(job.last(&["replay"])["stored"], 1);
    assert_eq!(job.select("ROW count avg", DWS), json!([["2503011000:p:pumps", 2, 2.0]]));
    assert_eq!(job.lines(0, &["events", "--raw"])[1], element);
}

#[test]
fn an_each_that_finds_no_array_is_warned_of_once() {
    let warnings = |each: &str, records: &[&str]| {
        let job = Job::embedded(json!({"map": {"each": each, "type": {"value": "t"}, "time": "at"}}));
        job.write("in.jsonl", &records.join("\n"));
        job.says(0, &["run", "in.jsonl"]).matches(".each names `").count()
    };
    let full = r#"{"a": [{"b": [{"at": "2025-03-01T10:00:00Z"}]}]}"#;
    assert_eq!(warnings("A[*].b", &[full, full]), 1);
    assert_eq!(warnings("a[*].B", &[full, full]), 1);
    assert_eq!(warnings("a[*].b", &[r#"{"a": []}"#, full, "{}"]), 0);
}
