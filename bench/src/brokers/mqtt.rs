//! MQTT 5 at QoS 1. The session is named as the topic is.

use anyhow::Result;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{ConnectProperties, Packet};
use rumqttc::v5::{AsyncClient, Event, EventLoop, MqttOptions};

const WINDOW: u16 = 4096;
const MAX_PACKET_BYTES: u32 = 16 << 20;

fn connect(port: u16, client_id: &str, is_kept: bool) -> (AsyncClient, EventLoop) {
    let mut options = MqttOptions::new(client_id, "127.0.0.1", port);
    let mut network = options.network_options();
    network.set_tcp_nodelay(true);
    network.set_connection_timeout(60);
    options.set_network_options(network).set_connection_timeout(60).set_clean_start(!is_kept);
    options.set_connect_properties(ConnectProperties {
        session_expiry_interval: is_kept.then_some(u32::MAX),
        receive_maximum: Some(WINDOW),
        max_packet_size: Some(MAX_PACKET_BYTES),
        ..ConnectProperties::default()
    });
    AsyncClient::new(options, WINDOW.into())
}

/// Drives the connection until this many packets of a kind have come.
async fn await_packets(events: &mut EventLoop, mut count: usize, is_wanted: fn(&Packet) -> bool) -> Result<()> {
    while count > 0 {
        if matches!(events.poll().await?, Event::Incoming(packet) if is_wanted(&packet)) {
            count -= 1;
        }
    }
    Ok(())
}

pub async fn create(port: u16, topic: &str) -> Result<()> {
    let (client, mut events) = connect(port, topic, true);
    client.subscribe(topic, QoS::AtLeastOnce).await?;
    await_packets(&mut events, 1, |packet| matches!(packet, Packet::SubAck(_))).await
}

pub async fn publish(port: u16, topic: &str, messages: &[String]) -> Result<()> {
    let (client, mut events) = connect(port, &format!("{topic}-publisher"), false);
    for some in messages.chunks(WINDOW.into()) {
        for message in some {
            client.publish(topic, QoS::AtLeastOnce, false, message.clone()).await?;
        }
        await_packets(&mut events, some.len(), |packet| matches!(packet, Packet::PubAck(_))).await?;
    }
    Ok(())
}

pub async fn consume(port: u16, topic: &str, count: usize) -> Result<()> {
    let (_client, mut events) = connect(port, topic, true);
    await_packets(&mut events, count, |packet| matches!(packet, Packet::Publish(_))).await
}
