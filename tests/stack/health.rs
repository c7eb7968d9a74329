//! Trouble that the metrics and the readiness probe have to show.

use std::time::Duration;

use hbase_thrift::hbase::THbaseSyncClient;
use serde_json::{Value, json};

use crate::store_hbase::bare_client;
use crate::support::job::Job;
use crate::support::metrics::Metrics;
use crate::support::receiver::Receiver;
use crate::topics::{create, delete, send_plain};

const LAG: &str = "weir_partition_lag_records";

/// Takes one of a job's tables offline, or brings it back.
fn set_online(job: &Job, table: &str, online: bool) {
    let name = format!("{}:{table}", job.name.as_ref().unwrap()).into_bytes();
    if online { bare_client().enable_table(name) } else { bare_client().disable_table(name) }.unwrap();
}

#[test]
fn an_offline_table_shows_in_the_store_metric_the_probe_and_the_lag() {
    let job = Job::on_stack(json!({}));
    let settings = create(job.name.as_ref().unwrap(), 1, &[]);
    let (run, metrics) = Metrics::start(&job, &[]);
    let shows = |store_up: bool, lag: f64| {
        metrics.get("weir_store_up") == Some(store_up.into())
            && metrics.is_ready() == store_up
            && metrics.get(LAG) == Some(lag)
    };
    send_plain(&settings, "a", 10);
    job.wait_until(|| job.read() == 10 && shows(true, 0.0));

    // No event is needed to find it out.
    set_online(&job, "t_ods_event", false);
    job.wait_until(|| shows(false, 0.0));
    for lag in [100.0, 200.0] {
        send_plain(&settings, &format!("b{lag}"), 100);
        job.wait_until(|| shows(false, lag));
    }
    set_online(&job, "t_ods_event", true);
    job.wait_until(|| shows(true, 0.0));

    // A table that is not probed is found out by the write that it refuses, while the lease is still renewed.
    set_online(&job, "t_ods_event_rejected", false);
    job.send(None, &["{"]);
    job.wait_until(|| shows(false, 1.0));
    for _ in 0..20 {
        std::thread::sleep(Duration::from_millis(250));
        assert!(shows(false, 1.0), "{}", job.log());
    }
    set_online(&job, "t_ods_event_rejected", true);
    job.wait_until(|| shows(true, 0.0));
    run.stop();
    job.assert_exact(211);
}

#[test]
fn a_deleted_topic_shows_in_one_process_and_in_a_cluster() {
    for cluster in [Value::Null, json!({"shards": 1})] {
        let job = Job::on_stack(json!({"cluster": cluster}));
        let name = job.name.as_ref().unwrap();
        let settings = create(name, 1, &[]);
        let (_run, metrics) = Metrics::start(&job, &[]);
        job.wait_until(|| metrics.get("weir_source_up") == Some(1.0) && metrics.get(LAG).is_some());
        delete(name);
        job.wait_until(|| metrics.get("weir_source_up") == Some(0.0) && job.log().contains("has no topic"));

        // Nothing was read from the old topic, so the new one can take its place.
        create(name, 1, &[]);
        send_plain(&settings, "a", 3);
        job.wait_until(|| metrics.get("weir_source_up") == Some(1.0) && job.read() == 3);
    }
}

#[test]
fn the_lags_of_a_clusters_instances_add_up_to_the_backlog() {
    let job = Job::on_stack(json!({"cluster": {"shards": 4}}));
    let settings = create(job.name.as_ref().unwrap(), 2, &[]);
    let instances = [0; 2].map(|_| Metrics::start(&job, &[]));
    let lags = || instances.each_ref().map(|(_, metrics)| metrics.get(LAG));
    job.wait_until(|| lags() == [Some(0.0); 2]);

    // With no checkpoint, nothing counts as taken.
    set_online(&job, "t_sys_state", false);
    send_plain(&settings, "a", 1000);
    job.wait_until(|| lags().iter().flatten().sum::<f64>() == 1000.0);
    set_online(&job, "t_sys_state", true);
    job.wait_until(|| lags() == [Some(0.0); 2]);
    assert_eq!(job.read(), 1000);
}

#[test]
fn no_counter_falls_when_tasks_move_to_another_instance() {
    let receiver = Receiver::start();
    let notify = json!([{"webhook": {"url": receiver.url}, "max_age": "36500d"}]);
    std::thread::spawn(move || receiver.into_requests().for_each(|request| _ = request.answer(200)));
    let job = Job::on_stack(json!({"cluster": {"shards": 4}, "notify": notify}));
    job.workflow("match: body.missing > 1, evaluate: on_update, rules: {any: count > 0}, alert: {}");
    let settings = create(job.name.as_ref().unwrap(), 1, &[]);
    for key in 0..40 {
        send_plain(&settings, &format!("k{key}"), 1);
    }
    let (_first, metrics) = Metrics::start(&job, &[]);
    let counters = ["weir_records_total", "weir_workflow_errors_total", "weir_notifications_total"];
    job.wait_until(|| counters.iter().all(|name| metrics.get(name) == Some(40.0)));

    let mut last = metrics.all();
    let _second = job.start(&[]);
    job.wait_until(|| {
        let now = metrics.all();
        for (series, before) in
            last.iter().filter(|(series, _)| series.contains("_total") || series.contains("_duration"))
        {
            assert!(now.get(series) >= Some(before), "{series} fell from {before} to {:?}", now.get(series));
        }
        last = now;
        last["weir_alerts_firing"] < 40.0
    });
}
