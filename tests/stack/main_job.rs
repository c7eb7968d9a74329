//! Kafka to HBase, read back with Phoenix.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::job::{DWS, Job, MINUTE, TEN, event, load};
use crate::support::proxy::Proxy;
use crate::support::receiver::Receiver;
use crate::support::stack;

#[test]
fn the_documented_queries_find_their_rows() {
    let job = Job::on_stack(json!({"timezone": "+08:00"}));
    let location = json!({"city": "Mountain View", "region": "California", "country": "US"});
    let source = json!({"time": 1_665_931_161_234_i64, "principals": ["user1234@example.com"], "location": location});
    job.send(None, &[json!({"type": "iot_temp_warn", "body": "69(℃)", "source": source})]);
    assert_eq!(job.last(&["run", "--until-caught-up"])["stored"], 1);
    let find = |column: &str, table: &str, key: &str| {
        let schema = job.name.as_ref().unwrap();
        stack::phoenix(&format!(r#"select * from "{schema}"."{table}" where "ROW"='{key}' limit 1"#))[0][column].clone()
    };
    let key = "234221016223921:user1234@example.com:iot_temp_warn:US:California:Mountain_View";
    assert_eq!(find("body", "t_ods_event", key), "69(℃)");
    assert_eq!(find("avg", DWS, "2210162230:user1234@example.com:iot_temp_warn"), 69.0);
    assert_eq!(job.last(&["run", "--until-caught-up"])["read"], 0);
}

#[test]
fn a_window_closes_in_silence_and_the_watermark_then_stops() {
    let job = Job::on_stack(json!({"time": {"idle": "1s", "refresh": "500ms"}}));
    job.workflow("rules: {high: avg > 1}, alert: {}");
    job.send(Some(0), &[50, 51, 58].map(|second| event(TEN + 9 * MINUTE + second * 1000, "a", json!(5))));
    let run = job.start(&[]);
    job.wait_until(|| job.select("count closed", DWS) == json!([[3, 1]]) && job.count("t_ads_alert") == 1);
    run.stop();
    assert_eq!(job.last(&["status"])["watermark"], TEN + 10 * MINUTE);
    assert_eq!(job.select("state", "t_ads_alert"), json!([["firing"]]));
}

#[test]
fn a_stalled_store_makes_no_partition_idle_and_status_names_the_slow_one() {
    let proxy = Proxy::to(stack::thrift());
    let job = Job::on_stack(
        json!({"time": {"idle": "2s", "allowed_lateness": "0s"}, "store": {"hbase": {"thrift": [proxy.address]}}}),
    );
    job.send(Some(0), &[event(TEN + 30 * MINUTE, "ahead", json!(1))]);
    job.send(Some(1), &(0..1000).map(|millis| event(TEN + MINUTE + millis, "behind", json!(1))).collect::<Vec<_>>());
    let run = job.start(&["--until-caught-up"]);
    // Once the run has made its first calls, the store gives no answer for three times `idle`.
    while proxy.answered_bytes() == 0 {
        std::thread::yield_now();
    }
    proxy.stall(Duration::from_secs(6));
    run.ends();
    assert_eq!(job.counts()["aggregations"]["10m"]["on_time"], 1001);

    // The empty partitions get an event too, so that the one at 10:01 is the furthest behind.
    (2..4).for_each(|partition| job.send(Some(partition), &[event(TEN + 30 * MINUTE, "ahead", json!(1))]));
    job.configure(json!({}));
    job.last(&["run", "--until-caught-up"]);
    job.send(Some(1), &[event(TEN + MINUTE, "behind", json!(1))]);
    let status = job.last(&["status"]);
    let slow = format!("{}[1]", job.name.as_ref().unwrap());
    assert_eq!(status["aggregations"][0]["oldestOpen"]["heldBy"], slow);
    assert_eq!((&status["partitions"][0]["name"], &status["partitions"][0]["lag"]), (&json!(slow), &json!(1)));
}

#[test]
fn a_standby_takes_over_from_a_killed_run_and_from_a_paused_one() {
    let job = Job::on_stack(json!({}));
    let records = job.troubled(load());
    let parts: Vec<_> = records.chunks(records.len().div_ceil(3)).collect();
    job.send(None, parts[0]);
    let first = job.start(&[]);
    job.wait_until(|| job.read() > 0);
    job.write("in.jsonl", "");
    assert!(job.says(1, &["run", "in.jsonl"]).contains(&format!("process {}", first.pid())));
    let second = job.start(&[]);
    job.wait_until(|| job.log().contains("standby"));
    drop(first);
    job.send(None, parts[1]);
    job.wait_until(|| job.read() > parts[0].len());

    second.signal("STOP");
    let third = job.start(&[]);
    job.send(None, parts[2]);
    job.wait_until(|| job.read() == records.len());
    second.signal("CONT");
    job.wait_until(|| job.log().contains("has taken over"));
    second.stop();
    third.stop();
    job.assert_exact(records.len());
}

#[test]
fn a_version_that_is_published_mid_window_counts_only_new_rows() {
    let job = Job::on_stack(json!({"time": {"refresh": "200ms"}}));
    job.workflow("version: 9, match: value >= 90");
    let mut rounds = 0;
    // Each round adds 100 events to the row of every earlier round, and starts a row of its own.
    let mut send_round = || {
        rounds += 1;
        let events = (0..rounds * 100).map(|n| event(TEN + n, &format!("p{:04}", n / 100), json!(n % 100)));
        job.send(None, &events.collect::<Vec<_>>());
        rounds as usize
    };
    send_round();
    let run = job.start(&[]);
    let mut comes_into_force = |version: &str| {
        let started = std::time::Instant::now();
        job.wait_until(|| {
            let rows = send_round();
            job.wait_until(|| job.count(DWS) as usize == rows);
            job.select("matchesVersion", DWS)[rows - 1][0] == version
        });
        println!("{version} counted a new row after {:?}", started.elapsed());
    };
    comes_into_force("1:9");
    job.workflow("version: 10, match: value >= 50");
    comes_into_force("1:10");
    job.workflow("version: 11, match: valeu >= 50");
    job.wait_until(|| job.log().contains("valeu"));
    comes_into_force("1:10");
    job.text(&["workflow", "activate", "1:9"]);
    comes_into_force("1:9");
    run.stop();
    for row in job.select("matchesVersion count matches", DWS).as_array().unwrap() {
        assert_eq!(row[1].as_i64().unwrap() / if row[0] == "1:9" { 10 } else { 2 }, row[2], "{row}");
    }
    job.exits(0, &["verify"]);
}

#[test]
fn every_episode_reaches_a_webhook_that_was_down_while_weir_was_killed() {
    let receiver = Receiver::start();
    let job = Job::on_stack(
        json!({"time": {"idle": "1s"}, "notify": [{"webhook": {"url": receiver.url}, "max_age": "36500d"}]}),
    );
    job.workflow("rules: {hot: avg > 80}, alert: {}");
    let events: Vec<_> = (0..210)
        .map(|n| event(TEN + (n / 10 * 10 + 1) * MINUTE, &format!("p{}", n % 10), json!(n / 10 % 2 * 99)))
        .collect();
    let outage = Duration::from_secs(if load() > 100_000 { 60 } else { 2 });
    for part in events.chunks(105) {
        job.send(Some(0), part);
        let (_run, started) = (job.start(&[]), std::time::Instant::now());
        while started.elapsed() < outage / 2 {
            receiver.next().answer(503);
        }
    }
    job.send(Some(0), &[event(TEN + 300 * MINUTE, "last", json!(0))]);
    let run = job.start(&[]);
    let mut states = BTreeMap::<String, Vec<Value>>::new();
    while states.values().filter(|states| states.len() > 1).count() < 100 {
        let notice: Value = serde_json::from_str(&receiver.next().answer(200).body).unwrap();
        let states = states.entry(notice["alertId"].as_str().unwrap().into()).or_default();
        states.push(notice["state"].clone());
        states.dedup();
    }
    run.stop();
    assert!(states.values().all(|states| states == &["firing", "resolved"]), "{states:?}");
    assert_eq!(job.select("alertId", "t_ads_alert"), states.keys().map(|id| json!([id])).collect::<Value>());
}
