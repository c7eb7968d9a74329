//! RabbitMQ, with a durable queue and persistent messages.

use anyhow::{Context, Result, ensure};
use futures_util::TryStreamExt;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};

const PREFETCH: u16 = 2000;
const PERSISTENT: u8 = 2;

async fn connect(port: u16) -> Result<(Connection, Channel)> {
    let url = format!("amqp://weir:weir-secret@127.0.0.1:{port}/%2f");
    let connection = Connection::connect(&url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    Ok((connection, channel))
}

async fn close(connection: Connection) -> Result<()> {
    Ok(connection.close(200, "".into()).await?)
}

pub async fn create(port: u16, queue: &str) -> Result<()> {
    let (connection, channel) = connect(port).await?;
    let options = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
    channel.queue_declare(queue.into(), options, Default::default()).await?;
    close(connection).await
}

pub async fn publish(port: u16, queue: &str, messages: &[String]) -> Result<()> {
    let (connection, channel) = connect(port).await?;
    channel.confirm_select(Default::default()).await?;
    for some in messages.chunks(PREFETCH.into()) {
        let mut confirms = Vec::new();
        for message in some {
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            confirms.push(
                channel
                    .basic_publish("".into(), queue.into(), Default::default(), message.as_bytes(), properties)
                    .await?,
            );
        }
        for confirm in confirms {
            ensure!(confirm.await?.is_ack(), "RabbitMQ refused a message");
        }
    }
    close(connection).await
}

pub async fn consume(port: u16, queue: &str, count: usize) -> Result<()> {
    let (connection, channel) = connect(port).await?;
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let mut consumer =
        channel.basic_consume(queue.into(), "bare".into(), Default::default(), Default::default()).await?;
    for taken in 1..=count {
        let delivery = consumer.try_next().await?.context("the queue has gone")?;
        if taken % usize::from(PREFETCH / 4) == 0 || taken == count {
            channel.basic_ack(delivery.delivery_tag, BasicAckOptions { multiple: true }).await?;
        }
    }
    close(connection).await
}
