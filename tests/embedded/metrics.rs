//! The metrics that need no server.

use serde_json::json;

use crate::support::job::{Job, TEN, event};
use crate::support::metrics::Metrics;

#[test]
fn commits_and_decisions_are_timed() {
    let job = Job::embedded(json!({}));
    job.workflow("rules: {any: count > 0}");
    let (_run, metrics) = Metrics::start(&job, &[]);
    let post = |path: &str, body: String| {
        assert_eq!(Metrics::agent().post(format!("{}/api/v1/{path}", metrics.url)).send(body).unwrap().status(), 200);
    };
    post("events", event(TEN, "a", json!(1)).to_string());
    for _ in 0..3 {
        post("workflows/1/decide", json!({"key": "a"}).to_string());
    }
    let all = metrics.all();
    assert!(all["weir_commits_total"] >= 1.0);
    for (name, count) in [("commit", all["weir_commits_total"]), ("decision", 3.0)] {
        let sample = |suffix: &str| all[&format!("weir_{name}_duration_seconds_{suffix}")];
        assert_eq!(["count", r#"bucket{le="30"}"#, r#"bucket{le="+Inf"}"#].map(sample), [count; 3], "{name}");
        assert!(sample("sum") > 0.0, "{name}");
    }
    assert_eq!(metrics.get("weir_source_up"), None);
}
