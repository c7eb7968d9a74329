//! Pulsar, with the subscription `weir`.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use pulsar::consumer::InitialPosition;
use pulsar::{Consumer, ConsumerOptions, ProducerOptions, Pulsar, SubType, TokioExecutor};

/// As in Java's client, which Rengine uses.
const BATCH_MESSAGES: u32 = 1000;
const BATCH_BYTES: usize = 128 << 10;
const PERMITS: u32 = 4000;

async fn connect(port: u16) -> Result<Pulsar<TokioExecutor>> {
    Ok(Pulsar::builder(format!("pulsar://127.0.0.1:{port}"), TokioExecutor).build().await?)
}

async fn subscribe(port: u16, topic: &str) -> Result<Consumer<Vec<u8>, TokioExecutor>> {
    let consumer = connect(port).await?.consumer().with_topic(topic).with_batch_size(PERMITS);
    let options = ConsumerOptions::default().with_initial_position(InitialPosition::Earliest);
    Ok(consumer
        .with_subscription("weir")
        .with_subscription_type(SubType::Exclusive)
        .with_options(options)
        .build()
        .await?)
}

pub async fn create(port: u16, topic: &str) -> Result<()> {
    Ok(subscribe(port, topic).await?.close().await?)
}

pub async fn publish(port: u16, topic: &str, messages: &[String]) -> Result<()> {
    let options = ProducerOptions {
        batch_size: Some(BATCH_MESSAGES),
        batch_byte_size: Some(BATCH_BYTES),
        block_queue_if_full: true,
        ..ProducerOptions::default()
    };
    let client = connect(port).await?;
    let mut producer = client.producer().with_topic(topic).with_options(options).build().await?;
    for some in messages.chunks(10 * BATCH_MESSAGES as usize) {
        let receipts = producer.send_all(some.iter().map(String::as_str)).await?;
        producer.send_batch().await?;
        for receipt in receipts {
            receipt.await?;
        }
    }
    Ok(producer.close().await?)
}

pub async fn consume(port: u16, topic: &str, count: usize) -> Result<()> {
    let mut consumer = subscribe(port, topic).await?;
    for taken in 1..=count {
        let message = consumer.try_next().await?.context("the topic has ended")?;
        if taken % PERMITS as usize == 0 || taken == count {
            consumer.cumulative_ack(&message).await?;
        }
    }
    Ok(consumer.close().await?)
}
