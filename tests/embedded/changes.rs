//! What weir does, and says, when a store's rows no longer fit the configuration or the meaning of an expression.

use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use serde_json::json;

use crate::support::job::{DWS, Job, TEN, event};

#[test]
fn a_changed_join_warns_of_the_events_that_it_drops() {
    let join = |key| json!({"joins": [{"name": "j", "left": "t", "right": "u", "key": key, "between": ["0s", "1h"]}]});
    let job = Job::embedded(join("principal"));
    job.run(&[event(TEN, "a", json!({"id": "b"}))], &["--keep-open"]);
    job.configure(join("body.id"));
    assert!(job.says(0, &["run", "in.jsonl"]).contains("the join j was removed or changed, so 1 of"));
}

#[test]
fn a_new_aggregation_leaves_out_a_key_that_no_row_can_have() {
    let job = Job::embedded(json!({}));
    job.run(&[event(TEN, "a", json!({"k": "k".repeat(40_000)})), event(TEN + 1, "b", json!({"k": "short"}))], &[]);
    job.configure(
        json!({"aggregations": [{"name": "10m", "size": "10m"}, {"name": "k", "size": "10m", "key": "body.k"}]}),
    );
    job.text(&["backtrack", "--apply"]);
    assert_eq!(job.select("principals count", "t_dws_event_with_aggregated_of_k"), json!([["short", 1]]));
    assert_eq!(job.last(&["verify"])["rows_changed"], 0);

    let of_key = job.lines(0, &["events", "--aggregation", "k", "--key", "short"]);
    assert_eq!(of_key.iter().map(|event| &event["source"]["principals"][0]).collect::<Vec<_>>(), ["b"]);
}

#[test]
fn rows_that_a_release_counted_under_a_patterns_old_meaning_are_named_and_can_be_recomputed() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/old-pattern");
    let job = Job::embedded(json!({}));
    fs::copy(fixture.join("weir.yaml"), job.path("weir.yaml")).unwrap();
    fs::create_dir(job.path("weir-data")).unwrap();
    let mut packed = GzDecoder::new(File::open(fixture.join("weir.db.gz")).unwrap());
    std::io::copy(&mut packed, &mut File::create(job.path("weir-data/weir.db")).unwrap()).unwrap();
    assert_eq!(job.select("count words", DWS), json!([[2, 2]]));

    job.write("none.jsonl", "");
    assert!(job.says(0, &["run", "none.jsonl"]).contains("weir backtrack --apply"));
    let verified = job.exits(1, &["verify"]);
    let said = String::from_utf8([verified.stdout, verified.stderr].concat()).unwrap();
    assert!(said.contains("another meaning") && said.contains("body.name.matches"), "{said}");

    job.text(&["backtrack", "--apply"]);
    assert_eq!(job.select("count words", DWS), json!([[2, 1]]));
    assert_eq!(job.last(&["verify"])["rows_changed"], 0);
    assert!(!job.says(0, &["run", "none.jsonl"]).contains("--apply"));
}
