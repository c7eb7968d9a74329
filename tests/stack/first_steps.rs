//! `weir init --kafka`, and `weir preview` on the configured topics.

use std::fs;

use serde_json::json;

use crate::support::job::{Job, TEN};
use crate::topics::{client, reading, send, topic};

#[test]
fn a_topic_is_sampled_without_moving_its_group() {
    let settings = topic(2);
    let record = |n: i64| Some(json!({"ts": TEN + n, "device": "pump", "kwh": n}).to_string());
    send(&client().create().unwrap(), &settings, 1, &[record(1), Some("not JSON".into()), record(2)]);
    let job = Job::embedded(reading(&settings, json!({})));
    let before = fs::read_to_string(job.path("weir.yaml")).unwrap();
    assert!(job.text(&["init", "--kafka"]).contains("principal: device"));
    assert_eq!(fs::read_to_string(job.path("weir.yaml")).unwrap(), before);

    fs::rename(job.path("weir.yaml"), job.path("topics.yaml")).unwrap();
    assert_eq!(job.last(&["init", "--kafka", "--config", "topics.yaml"])["written"], true);
    let shown = job.lines(0, &["preview"]);
    assert_eq!([&shown[0]["value"], &shown[1]["reason"]], [&json!(1.0), &json!("invalid_json")]);
    assert_eq!(job.last(&["run", "--until-caught-up"])["stored"], 2);
    assert_eq!(job.lines(0, &["preview"]).len(), 3);
}
