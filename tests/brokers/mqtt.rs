//! What only MQTT has: two versions, levels of QoS, retained messages, and subscriptions that outlast the settings.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use rumqttc::{Client, Event, MqttOptions, Outgoing, Packet, QoS};
use serde_json::json;

use crate::feed::{Broker, CATCH_UP, Feed, assert_each_once, events, stored};
use crate::support::job::Job;
use crate::support::stack;

/// The URL of a broker that speaks only 3.1.1: it refuses version 5, and passes the rest on to Mosquitto.
fn old_broker() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = Broker::Mqtt.url_at(&listener.local_addr().unwrap().to_string());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            // A short CONNECT, up to its version.
            let mut start = [0; 9];
            if client.read_exact(&mut start).is_err() || start[8] == 5 {
                let _ = client.write_all(&[0x20, 2, 0, 1]);
                continue;
            }
            let mut server = TcpStream::connect(("127.0.0.1", Broker::Mqtt.port())).unwrap();
            server.write_all(&start).unwrap();
            for (mut from, mut to) in [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)] {
                to.set_nodelay(true).unwrap();
                std::thread::spawn(move || {
                    let _ = std::io::copy(&mut from, &mut to);
                    let _ = to.shutdown(Shutdown::Write);
                });
            }
        }
    });
    url
}

fn publish_one(topic: &str, qos: QoS, retain: bool, payload: &str) {
    let (client, mut connection) =
        Client::new(MqttOptions::new(stack::unique_name(), "127.0.0.1", Broker::Mqtt.port()), 1);
    client.publish(topic, qos, retain, payload).unwrap();
    let is_done = |event: &Event| match event {
        Event::Outgoing(Outgoing::Publish(_)) => qos == QoS::AtMostOnce,
        event => matches!(event, Event::Incoming(Packet::PubAck(_))),
    };
    connection.iter().map(Result::unwrap).find(is_done).unwrap();
}

#[test]
fn a_broker_of_version_3_is_read_through_its_narrow_window() {
    let _shared = Broker::Mqtt.share();
    let feed = Feed::new(Broker::Mqtt);
    feed.publish(&events(0..1000));
    let job = Job::embedded(feed.settings(json!({"url": old_broker()})));
    job.exits(0, &CATCH_UP);
    assert_each_once(&job, 1000);
}

#[test]
fn a_retained_message_is_read_once() {
    let _shared = Broker::Mqtt.share();
    for way in [json!({}), json!({"url": old_broker()})] {
        let feed = Feed::missing(Broker::Mqtt);
        publish_one(&feed.name, QoS::AtLeastOnce, true, &events(0..1)[0]);
        let job = Job::embedded(feed.settings(way));
        assert_eq!([job.last(&CATCH_UP)["read"].clone(), job.last(&CATCH_UP)["read"].clone()], [1, 0]);
    }
}

#[test]
fn qos_0_is_read_with_a_warning() {
    let _shared = Broker::Mqtt.share();
    let feed = Feed::missing(Broker::Mqtt);
    let url = feed.broker.url_at(&format!("127.0.0.1:{}", stack::port(1884)));
    let job = Job::embedded(feed.settings(json!({"url": url})));
    let run = job.start(&[]);
    job.wait_until(|| job.log().contains("only at QoS 0"));
    for event in events(0..2) {
        publish_one(&feed.name, QoS::AtMostOnce, false, &event);
    }
    job.wait_until(|| stored(&job) == 2);
    run.stop();
    assert_eq!(job.log().matches("came at QoS 0").count(), 1, "{}", job.log());
}

#[test]
fn a_topic_that_only_the_session_remembers_is_told_of() {
    let _shared = Broker::Mqtt.share();
    let feed = Feed::new(Broker::Mqtt);
    feed.publish(&events(0..1));
    let job = Job::embedded(feed.settings(json!({"topics": [format!("{}/+/other", feed.name)]})));
    assert!(job.says(0, &CATCH_UP).contains("subscribed to it earlier"));
    assert_each_once(&job, 1);
}

#[test]
fn a_client_certificate_logs_in() {
    let _shared = Broker::Mqtt.share();
    let feed = Feed::new(Broker::Mqtt);
    feed.publish(&events(0..1));
    let [ca, cert, key] = ["ca", "cert", "key"].map(|file| stack::file(&format!("tls/brokers-{file}.pem")));
    let url = format!("mqtts://127.0.0.1:{}", stack::port(8884));
    let job = Job::embedded(feed.settings(json!({"url": url, "tls": {"ca": ca, "cert": cert, "key": key}})));
    assert_eq!(job.last(&CATCH_UP)["stored"], 1);
}
