//! What only Pulsar has: batches, compression, partitions, tokens, and a subscription beside the checkpoint.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::feed::{Broker, CATCH_UP, Feed, assert_each_once, events, stored};
use crate::support::job::Job;
use crate::support::metrics::Metrics;
use crate::support::stack;

fn admin_url(feed: &Feed, resource: &str) -> String {
    format!("http://127.0.0.1:{}/admin/v2/persistent/public/default/{}/{resource}", stack::port(6652), feed.name)
}

pub fn partitioned(partitions: u32) -> Feed {
    let feed = Feed::missing(Broker::Pulsar);
    let request = Metrics::agent().put(admin_url(&feed, "partitions")).content_type("application/json");
    assert_eq!(request.send(partitions.to_string()).unwrap().status(), 204);
    feed.create();
    feed
}

fn admin_get(feed: &Feed, resource: &str) -> Value {
    let mut answer = Metrics::agent().get(admin_url(feed, resource)).call().unwrap();
    serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap_or_default()
}

fn backlog(feed: &Feed) -> Value {
    admin_get(feed, "partitioned-stats")["subscriptions"]["weir"]["msgBacklog"].clone()
}

#[test]
fn javas_batches_are_read_in_every_compression_and_the_backlog_is_freed() {
    let _shared = Broker::Pulsar.share();
    let feed = partitioned(3);
    let mut publisher = Command::new(stack::SCRIPT);
    publisher.args(["publish", &feed.name, "NONE", "LZ4", "ZLIB", "ZSTD", "SNAPPY"]).stdin(Stdio::piped());
    let mut publisher = publisher.spawn().unwrap();
    publisher.stdin.take().unwrap().write_all(events(0..1000).join("\n").as_bytes()).unwrap();
    assert!(publisher.wait().unwrap().success());
    let batches = backlog(&feed).as_u64().unwrap();
    assert!((15..500).contains(&batches), "{batches}");

    let job = feed.job();
    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 1000);
    job.wait_until(|| backlog(&feed) == 0);
}

#[test]
fn a_partition_that_is_added_is_read() {
    let _shared = Broker::Pulsar.share();
    let feed = partitioned(1);
    let job = feed.job();
    feed.publish(&events(0..1));
    let run = job.start(&[]);
    job.wait_until(|| stored(&job) == 1);
    let request = Metrics::agent().post(admin_url(&feed, "partitions")).content_type("application/json");
    assert_eq!(request.send("2").unwrap().status(), 204);
    Feed { broker: Broker::Pulsar, name: format!("{}-partition-1", feed.name) }.publish(&events(1..2));
    job.wait_until(|| stored(&job) == 2);
    run.stop();
}

#[test]
fn the_checkpoint_decides_wherever_the_subscription_stands() {
    let _shared = Broker::Pulsar.share();
    let feed = Feed::new(Broker::Pulsar);
    let job = feed.job();
    feed.publish(&events(0..10));
    job.exits(0, &CATCH_UP);

    // Another store moves the subscription on.
    feed.publish(&events(10..20));
    assert_eq!(feed.job().last(&CATCH_UP)["stored"], 10);
    let said = job.says(0, &CATCH_UP);
    assert!(said.contains("so weir goes back"), "{said}");
    assert_each_once(&job, 20);

    // A new subscription starts at the oldest message.
    feed.publish(&events(20..30));
    job.configure(feed.settings(json!({"subscription": "another"})));
    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 30);
}

#[test]
fn a_token_logs_in() {
    let _shared = Broker::Pulsar.share();
    let feed = Feed::new(Broker::Pulsar);
    feed.publish(&events(0..1));
    let token = std::fs::read_to_string(stack::file("conf/pulsar.token")).unwrap();
    let job = Job::embedded(feed.settings(json!({"token": token.replace(".ey", ".eY")})));
    assert!(job.says(1, &CATCH_UP).contains("refused the login"));
    job.configure(feed.settings(json!({"token": token})));
    assert_eq!(job.last(&CATCH_UP)["stored"], 1);
}

#[test]
fn a_topic_that_does_not_exist_is_named() {
    let _shared = Broker::Pulsar.share();
    let feed = Feed::missing(Broker::Pulsar);
    let said = feed.job().says(1, &CATCH_UP);
    assert!(said.contains("no such topic") && said.contains(&feed.name), "{said}");
}

#[test]
fn reading_goes_on_after_pulsar_has_deleted_what_was_read() {
    let _shared = Broker::Pulsar.share();
    let feed = Feed::new(Broker::Pulsar);
    let job = feed.job();
    feed.publish(&events(0..10));
    job.exits(0, &CATCH_UP);
    // A topic that is loaded anew starts a new ledger, and the old one can then go.
    job.wait_until(|| {
        Metrics::agent().put(admin_url(&feed, "unload")).send_empty().unwrap();
        Metrics::agent().post(admin_url(&feed, "trim")).send_empty().unwrap();
        admin_get(&feed, "internalStats")["numberOfEntries"] == 0
    });
    let said = job.says(0, &CATCH_UP);
    assert!(!said.contains("WARN"), "{said}");
    feed.publish(&events(10..20));
    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 20);
}
