//! What only RabbitMQ has: queues that must exist, and that others may read too.

use serde_json::json;

use crate::feed::{Broker, CATCH_UP, Feed, assert_each_once, events, stored};
use crate::support::job::Job;
use crate::support::proxy::Proxy;

#[test]
fn a_queue_or_a_virtual_host_that_does_not_exist_is_named() {
    let _shared = Broker::Rabbitmq.share();
    let feed = Feed::missing(Broker::Rabbitmq);
    let said = feed.job().says(1, &CATCH_UP);
    assert!(said.contains("no such queue") && said.contains(&feed.name), "{said}");
    let url = feed.broker.url_at(&format!("127.0.0.1:{}/nowhere", feed.broker.port()));
    let said = Job::embedded(feed.settings(json!({"url": url}))).says(1, &CATCH_UP);
    assert!(said.contains("virtual host") && said.contains("nowhere"), "{said}");
}

#[test]
fn several_queues_are_read_through_a_narrow_window() {
    let _shared = Broker::Rabbitmq.share();
    let feeds = [Broker::Rabbitmq; 2].map(Feed::new);
    feeds[0].publish(&events(0..100));
    feeds[1].publish(&events(100..200));
    let job = Job::embedded(feeds[0].settings(json!({"queues": [feeds[0].name, feeds[1].name], "prefetch": 5})));
    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 200);
}

#[test]
fn another_consumer_of_the_queue_is_told_of() {
    let _shared = Broker::Rabbitmq.share();
    let feed = Feed::new(Broker::Rabbitmq);
    feed.publish(&events(0..1));
    let other = feed.job();
    let _run = other.start(&[]);
    other.wait_until(|| stored(&other) == 1);
    assert!(feed.job().says(0, &CATCH_UP).contains("has another consumer"));
}

#[test]
fn acknowledgements_go_on_after_a_lost_connection() {
    let _shared = Broker::Rabbitmq.share();
    let feed = Feed::new(Broker::Rabbitmq);
    let proxy = Proxy::to(format!("127.0.0.1:{}", feed.broker.port()));
    let job = Job::embedded(feed.settings(json!({"url": feed.broker.url_at(&proxy.address), "prefetch": 5})));
    let with_id = |event: &String| event.replacen('{', &format!(r#"{{"id": "{}", "#, fastrand::u64(..)), 1);
    let events: Vec<_> = events(0..100).iter().map(with_id).collect();
    feed.publish(&events[..50]);
    let run = job.start(&[]);
    job.wait_until(|| stored(&job) > 0);
    proxy.drop_connections();
    feed.publish(&events[50..]);
    job.wait_until(|| stored(&job) == 100);
    run.stop();
    assert_eq!(job.last(&CATCH_UP)["read"], 0);
}
