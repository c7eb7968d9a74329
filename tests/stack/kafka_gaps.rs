//! Runs whose topic loses records, or is made anew.

use std::time::Duration;

use serde_json::json;

use crate::support::job::{self, Job, TEN};
use crate::support::metrics::Metrics;
use crate::topics::{client, create, delete, delete_before, reading, send, send_plain, topic};

#[test]
fn a_gap_that_opens_during_a_run_costs_only_what_is_gone() {
    for reset in ["latest", "error"] {
        let settings = topic(1);
        let job = Job::embedded(reading(&settings, json!({"auto.offset.reset": reset})));
        send_plain(&settings, "a", 10);
        let (run, metrics) = Metrics::start(&job, &[]);
        job.wait_until(|| job.read() == 10);
        run.signal("STOP");
        // The fetch that was under way is answered, with nothing.
        std::thread::sleep(Duration::from_secs(1));
        send_plain(&settings, "b", 600);
        delete_before(&settings, 110);
        run.signal("CONT");
        job.wait_until(|| job.log().contains("100 records were deleted before they were read"));
        if reset == "latest" {
            job.wait_until(|| job.read() == 510);
            assert_eq!(metrics.get("weir_source_skipped_records_total"), Some(100.0));
            run.stop();
        } else {
            assert!(job.log().contains("where weir must resume") && job.read() == 10, "{}", job.log());
            assert_eq!(run.exit_code(), Some(1));
        }
    }
}

#[test]
fn a_topic_that_was_made_anew_is_noticed_though_it_has_grown() {
    let settings = topic(1);
    let job = Job::embedded(reading(&settings, json!({})));
    let make_anew = |principal: &str, count: i64| {
        delete(&settings.topics[0]);
        send_plain(&create(&settings.topics[0], 1, &[]), principal, count);
    };
    let run_once = || job.last(&["run", "--until-caught-up"])["read"].clone();
    send_plain(&settings, "a", 10);
    assert_eq!(run_once(), 10);

    make_anew("b", 30);
    for _ in 0..2 {
        assert!(job.says(1, &["run", "--until-caught-up"]).contains("made anew"));
    }
    job.configure(reading(&settings, json!({"auto.offset.reset": "latest"})));
    assert_eq!([run_once(), run_once()], [30, 0]);
    make_anew("c", 30);
    assert_eq!([run_once(), run_once()], [30, 0]);

    let run = job.start(&[]);
    send_plain(&settings, "d", 1);
    job.wait_until(|| job.read() == 71);
    // The run then finds its position in the new topic, and reads on before it notices.
    run.signal("STOP");
    make_anew("e", 50);
    run.signal("CONT");
    job.wait_until(|| job.log().contains("made anew") && job.read() == 121);
    run.stop();
    job.configure(reading(&settings, json!({})));
    assert_eq!((run_once(), job.count("t_ods_event")), (json!(0), 121));
}

#[test]
fn a_new_topic_with_fewer_partitions_is_not_held_back_by_the_old_ones() {
    let settings = topic(2);
    let mut config = reading(&settings, json!({"auto.offset.reset": "earliest"}));
    config["time"] = json!({"idle": "1s"});
    let job = Job::embedded(config);
    send_plain(&settings, "a", 10);
    let _run = job.start(&[]);
    job.wait_until(|| job.read() == 10);
    delete(&settings.topics[0]);
    job.wait_until(|| job.log().contains("has no topic"));
    let later = job::event(TEN + 60 * job::MINUTE, "b", json!(1)).to_string();
    send(&client().create().unwrap(), &create(&settings.topics[0], 1, &[]), 0, &[Some(later)]);
    job.wait_until(|| job.read() == 11 && job.select("closed", job::DWS)[0] == json!([1]));
}

#[test]
fn a_cluster_passes_a_gap_that_no_record_follows_and_refuses_a_new_topic() {
    let properties = json!({"auto.offset.reset": "latest"});
    let job = Job::on_stack(json!({"cluster": {"shards": 2}, "source": {"kafka": {"properties": properties}}}));
    let name = job.name.as_ref().unwrap();
    let settings = create(name, 1, &[]);
    send_plain(&settings, "a", 10);
    job.last(&["run", "--until-caught-up"]);
    send_plain(&settings, "b", 5);
    delete_before(&settings, 15);
    assert!(job.says(0, &["run", "--until-caught-up"]).contains("5 records were deleted"));
    send_plain(&settings, "c", 1);
    assert!(!job.says(0, &["run", "--until-caught-up"]).contains("were deleted"));

    delete(name);
    send_plain(&create(name, 1, &[]), "d", 30);
    let said = job.says(1, &["run", "--until-caught-up"]);
    assert!(said.contains("made anew") && said.contains("weir migrate"), "{said}");
    assert_eq!(job.read(), 11);
}
