//! The servers themselves go away. These tests would break any other that ran meanwhile, so `tests/run` gives them a
//! pass of their own.

use std::time::Duration;

use serde_json::json;

use crate::cluster::Pair;
use crate::support::job::{Job, load};
use crate::support::stack;

#[test]
#[ignore = "stops the servers; tests/run runs it after the others"]
fn nothing_is_lost_or_doubled_through_kills_and_outages_of_every_server() {
    let properties = json!({"session.timeout.ms": 6000, "max.poll.interval.ms": 6000});
    let store = json!({"hbase": {"thrift": [stack::thrift()]}});
    let job = Job::on_stack(json!({"source": {"kafka": {"properties": properties}}, "store": store}));
    let records = job.troubled(load());
    let (mut parts, mut random) = (records.chunks(records.len().div_ceil(24)), fastrand::Rng::with_seed(1));
    for part in parts.by_ref().take(20) {
        job.send(None, part);
        let (before, _run) = (job.read(), job.start(&[]));
        job.wait_until(|| job.read() > before);
        std::thread::sleep(Duration::from_millis(random.u64(..100)));
    }

    let run = job.start(&[]);
    for (action, server, seconds) in [("kill", "thrift", 8), ("kill", "hbase", 0), ("stop", "kafka", 2)] {
        let before = job.read();
        job.send(None, parts.next().unwrap());
        job.wait_until(|| job.read() > before);
        stack::control(action, server);
        if server != "kafka" {
            job.send(None, &[json!([])]);
        }
        std::thread::sleep(Duration::from_secs(seconds));
        stack::control("start", server);
    }
    job.send(None, parts.next().unwrap());
    job.wait_until(|| job.read() == records.len() + 2);
    run.stop();
    assert!(job.log().contains("the store is away") && job.log().contains("Kafka is unreachable"), "{}", job.log());
    job.assert_exact(records.len() + 2);
}

#[test]
#[ignore = "stops the broker; tests/run runs it after the others"]
fn separate_roles_equal_one_process_across_a_broker_restart() {
    let pair = Pair::new();
    let (job, parts) = (&pair.cluster, pair.parts(3));
    job.send(None, parts[0]);
    let [killed, ingest, aggregator, other] =
        ["ingest", "ingest", "aggregator", "aggregator"].map(|role| job.start(&["--role", role]));
    job.wait_until(|| job.read() > 0);
    job.send(None, parts[1]);
    stack::control("stop", "kafka");
    drop(killed);
    stack::control("start", "kafka");
    job.send(None, parts[2]);
    job.wait_until(|| job.read() > parts[0].len() + parts[1].len());
    drop(other);
    pair.assert_equal([ingest, aggregator]);
}
