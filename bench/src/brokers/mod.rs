//! A publisher and a bare consumer for each of the brokers of `deploy/stack up brokers`. `tests/brokers` uses them too.
//!
//! One name stands for all that a broker needs: a topic, a queue, or an MQTT topic and its session.

mod mqtt;
mod pulsar;
mod rabbitmq;

use anyhow::Result;

/// A kind of broker, named as under `source`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Broker {
    Pulsar,
    Mqtt,
    Rabbitmq,
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

impl Broker {
    /// Has the broker keep, for weir, what is published under this name.
    pub fn create(self, port: u16, name: &str) -> Result<()> {
        match self {
            Self::Pulsar => block_on(pulsar::create(port, name)),
            Self::Mqtt => block_on(mqtt::create(port, name)),
            Self::Rabbitmq => block_on(rabbitmq::create(port, name)),
        }
    }

    /// Returns once the broker has confirmed every message.
    pub fn publish(self, port: u16, name: &str, messages: &[String]) -> Result<()> {
        match self {
            Self::Pulsar => block_on(pulsar::publish(port, name, messages)),
            Self::Mqtt => block_on(mqtt::publish(port, name, messages)),
            Self::Rabbitmq => block_on(rabbitmq::publish(port, name, messages)),
        }
    }

    /// Receives and acknowledges this many messages, with the client's own consumer and weir's window.
    pub fn consume(self, port: u16, name: &str, count: usize) -> Result<()> {
        match self {
            Self::Pulsar => block_on(pulsar::consume(port, name, count)),
            Self::Mqtt => block_on(mqtt::consume(port, name, count)),
            Self::Rabbitmq => block_on(rabbitmq::consume(port, name, count)),
        }
    }
}
