//! `weir run` on CSV, Parquet and large documents, and with `--sort`.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::job::{DWS, Job, MINUTE, TEN, event};

const PARQUET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/parquet");

fn table_job() -> Job {
    Job::embedded(json!({"map": {"type": {"value": "t"}, "time": "time", "principal": {"expr": "topic"}}}))
}

#[test]
fn tables_are_merged_by_time_and_named_by_their_files() {
    let job = table_job();
    job.write("in/a.csv", "time,value\n2025-03-01 10:00,1\n2025-03-01 12:00,2\n");
    job.write("in/b.csv", "\u{feff}Export;\r\n Time ;value\r\n2025-03-01 10:00;3,5\r\n2025-03-01 12:00;4\r\n");
    assert_eq!(job.last(&["run", "in/a.csv", "in/b.csv"])["stored"], 4);
    let wanted = json!([["a.csv", 1.0], ["b.csv", 3.5], ["a.csv", 2.0], ["b.csv", 4.0]]);
    assert_eq!((job.select("principals sum", DWS), job.count("t_ods_event_late")), (wanted, 0));
}

#[test]
fn a_last_row_that_has_grown_gets_one_warning() {
    let job = table_job();
    job.write("a.csv", "time,value\n1740823200,1\n1740823201,7");
    assert_eq!(job.last(&["run", "a.csv"])["stored"], 2);
    job.write("a.csv", "time,value\n1740823200,1\n1740823201,75\n");
    assert!(job.says(0, &["run", "a.csv"]).contains("a.csv:3: this row has grown"));
    assert!(!job.says(0, &["run", "a.csv"]).contains("grown"));
    job.assert_exact(2);
}

#[test]
fn a_table_needs_a_map() {
    let job = Job::embedded(json!({}));
    job.write("a.csv", "time,value\n1740823200,1\n");
    assert!(job.says(1, &["run", "a.csv"]).contains("weir init a.csv"));
}

#[test]
fn standard_input_may_be_a_table_and_may_be_sorted() {
    for (flags, late) in [(&["-"][..], 1), (&["-", "--sort"], 0)] {
        let job = table_job();
        job.write("a.csv", "Export\ntime,value\n2025-03-01 12:00,1\n2025-03-01 10:00,2");
        job.start_after("exec < a.csv", flags).ends();
        assert_eq!((job.count("t_ods_event"), job.count("t_ods_event_late")), (2, late));
    }
    assert!(table_job().says(2, &["run", "--sort"]).contains("--sort needs files"));
}

#[test]
fn a_streamed_document_warns_of_members_after_its_array() {
    let map = json!({"each": "items", "type": {"value": "t"}, "time": "at", "principal": "$.site", "body": "at"});
    let job = Job::embedded(json!({"map": map}));
    let items = vec![format!(r#"{{"at":{TEN},"pad":"{}"}}"#, "x".repeat(900_000)); 19].join(",");
    job.write("a.json", &format!(r#"{{"items":[{items}],"site":"north"}}"#));
    let said = job.says(0, &["run", "a.json"]);
    assert!(said.contains("follow the array (`site`)"), "{said}");
    assert_eq!(job.read(), 19);
}

#[test]
fn sorted_files_raise_the_alerts_of_files_in_order() {
    let job = Job::embedded(json!({}));
    job.workflow("rules: {hot: avg > 80}, alert: {}");
    for (file, hours) in [("a.jsonl", [3, 0]), ("b.jsonl", [2, 1])] {
        let line =
            |hour: i64| format!("{}\n", event(TEN + hour * 60 * MINUTE, "a", json!(if hour == 0 { 90 } else { 1 })));
        job.write(file, &hours.map(line).concat());
    }
    let summary = job.last(&["run", "--sort", "a.jsonl", "b.jsonl"]);
    assert_eq!([&summary["stored"], &summary["alerts"]], [4, 1]);
    assert_eq!((job.select("windowStart", "t_ads_alert"), job.count("t_ods_event_late")), (json!([[TEN]]), 0));
    for again in [&["run", "--sort", "b.jsonl"][..], &["run", "a.jsonl", "b.jsonl"]] {
        assert_eq!(job.last(again)["read"], 0);
    }
}

/// Kills a run twice, each time once it has committed more, and then lets it finish. The events have no ids, so one
/// that was read twice would be stored twice.
fn survives_kills(job: &Job, flags: &[&str], events: usize) {
    for _ in 0..2 {
        let before = job.read();
        let _running = job.start(flags);
        job.wait_until(|| job.read() > before || before == events);
    }
    job.start(flags).ends();
    job.assert_exact(events);
    assert_eq!(job.count("t_ods_event"), events as u64);
}

const KILLED_EVENTS: i64 = 60_000;

#[test]
fn a_killed_sort_resumes() {
    let (job, mut text) = (table_job(), String::from("time,value\n"));
    for number in (0..KILLED_EVENTS).rev() {
        writeln!(text, "{},{number}", TEN + number / 2 * 1000).unwrap();
    }
    job.write("a.csv", &text);
    survives_kills(&job, &["--sort", "a.csv"], KILLED_EVENTS as usize);
    assert_eq!(job.count("t_ods_event_late"), 0);
}

#[test]
fn a_run_that_is_killed_within_a_record_resumes() {
    let job =
        Job::embedded(json!({"map": {"each": "items", "type": {"value": "t"}, "time": "at", "principal": "$.site"}}));
    let items: Value = (0..KILLED_EVENTS).map(|number| json!({"at": TEN + number * 100, "value": number})).collect();
    job.write("a.json", &json!({"items": items, "site": "north"}).to_string());
    survives_kills(&job, &["a.json"], KILLED_EVENTS as usize);
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_gives_the_windows_that_duckdb_computes() {
    let measures = json!({"paid": {"sum": "body.parts[0].amount"}, "rpm": {"max": "body.gauges.rpm"}});
    let job = Job::embedded(json!({
        "map": {"type": {"value": "t"}, "time": "taken", "principal": "device.name"},
        "values": {"t": "body.level"},
        "aggregations": [{"name": "10m", "size": "10m", "measures": measures}],
    }));
    let run = ["run", &format!("{PARQUET}/readings.parquet")];
    assert_eq!([&job.last(&run)["stored"], &job.last(&run)["read"]], [4500, 0]);

    let found = job.select("windowStart principals count valueCount min max sum avg variance paid rpm", DWS);
    let wanted = std::fs::read_to_string(format!("{PARQUET}/windows.jsonl")).unwrap();
    assert_eq!(found.as_array().unwrap().len(), wanted.lines().count());
    for (row, line) in found.as_array().unwrap().iter().zip(wanted.lines()) {
        let window: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        for (ours, theirs) in row.as_array().unwrap().iter().zip(window.values()) {
            let is_close = ours.as_f64().zip(theirs.as_f64()).is_some_and(|(a, b)| (a - b).abs() <= 1e-13 * b.abs());
            assert!(ours == theirs || is_close, "{row} against {line}");
        }
    }
}

#[cfg(not(feature = "parquet"))]
#[test]
fn a_build_without_parquet_says_how_to_get_it() {
    assert!(table_job().says(2, &["run", &format!("{PARQUET}/readings.parquet")]).contains("--features"));
}
