//! Several brokers in one run.

use serde_json::{Map, Value, json};

use crate::feed::{Broker, CATCH_UP, Feed, assert_each_once, events, stored};
use crate::support::job::Job;
use crate::support::metrics::Metrics;

fn job_of(feeds: &[Feed]) -> Job {
    let source: Map<_, _> = feeds.iter().map(|feed| (feed.broker.key().into(), feed.section(json!({})))).collect();
    Job::embedded(json!({"source": source}))
}

#[test]
fn all_are_read_beside_http_and_a_clean_stop_repeats_nothing() {
    let _shared = Broker::ALL.map(Broker::share);
    let feeds = Broker::ALL.map(Feed::new);
    let job = job_of(&feeds);
    for (place, feed) in feeds.iter().enumerate() {
        feed.publish(&events(place * 3000..(place + 1) * 3000));
    }
    let (run, metrics) = Metrics::start(&job, &[]);
    job.wait_until(|| metrics.is_ready() && stored(&job) > 0);
    let mut answer =
        Metrics::agent().post(format!("{}/api/v1/events", metrics.url)).send(&events(9000..9001)[0]).unwrap();
    let answer: Value = serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap();
    assert_eq!(answer["stored"], 1, "{answer}");
    run.stop();

    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 9001);
    assert_eq!(job.last(&CATCH_UP)["read"], 0);
    let status = job.text(&["status"]);
    for feed in &feeds {
        let prefix = match feed.broker {
            Broker::Pulsar => "persistent://public/default/",
            Broker::Mqtt => "mqtt:",
            Broker::Rabbitmq => "rabbitmq:",
        };
        assert!(status.contains(&format!("{prefix}{}", feed.name)), "{status}");
    }
    // The brokers go on after a run that has caught up, so their windows stay open.
    assert_eq!(job.sql(r#"select max("closed") from @"t_dws_event_with_aggregated_of_10m""#), json!([[0]]));
}

#[test]
fn a_message_that_is_no_event_is_kept_with_its_origin_and_costs_only_itself() {
    let _shared = Broker::ALL.map(Broker::share);
    let feeds = Broker::ALL.map(Feed::new);
    let job = job_of(&feeds);
    for (place, feed) in feeds.iter().enumerate() {
        feed.publish(&[vec!["not JSON".into(), " ".into()], events(place..place + 1)].concat());
    }
    let summary = job.last(&CATCH_UP);
    assert_eq!([&summary["stored"], &summary["rejected"], &summary["empty"]], [3, 3, 3]);
    let origins = job.select("origin", "t_ods_event_rejected").to_string();
    assert!(feeds.iter().all(|feed| origins.contains(&feed.name)), "{origins}");
}
