//! What a cluster needs of its machine and of its internal topics.

use serde_json::json;

use crate::support::job::Job;
use crate::support::stack;
use crate::topics::{alter, create, send_plain};

#[test]
fn sixty_four_shards_fit_in_1024_open_files() {
    let sinks = [(); 3].map(|()| json!({"kafka": {"topic": stack::unique_name()}}));
    let job = Job::on_stack(json!({"cluster": {"shards": 64}, "notify": sinks}));
    let records = job.troubled(4000);
    job.send(None, &records);
    // This sets the hard limit too, so weir cannot raise it.
    job.start_after("ulimit -n 1024", &["--until-caught-up"]).ends();
    assert!(!job.log().contains("open files"), "{}", job.log());
    job.assert_exact(records.len());
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let job = Job::on_stack(json!({"cluster": {"shards": 2}}));
    send_plain(&create(job.name.as_ref().unwrap(), 1, &[]), "a", 3);
    job.start_after("ulimit -S -n 32", &["--until-caught-up"]).ends();
    assert_eq!(job.read(), 3);
}

#[test]
fn an_internal_topic_that_was_made_in_advance_is_checked() {
    let job = Job::on_stack(json!({"cluster": {"shards": 2}}));
    let name = job.name.as_ref().unwrap();
    send_plain(&create(name, 1, &[]), "a", 3);
    let internal = format!("{name}-aggregate");
    create(&internal, 2, &[("retention.bytes", "1000000"), ("cleanup.policy", "compact")]);
    let said = job.says(2, &["run", "--until-caught-up"]);
    let remedy = "retention.ms=-1,retention.bytes=-1,cleanup.policy=delete,max.message.bytes=16777216";
    assert!(said.contains(&internal) && said.contains(remedy), "{said}");

    alter(&internal, &[("retention.ms", "-1"), ("max.message.bytes", "20000000")]);
    assert!(!job.says(0, &["run", "--until-caught-up"]).contains(&internal));
    assert_eq!(job.read(), 3);

    // A cluster that has run goes on.
    alter(&internal, &[("retention.ms", "-1")]);
    assert!(job.says(0, &["run", "--until-caught-up"]).contains("set max.message.bytes=16777216 on it"));
}
