//! RabbitMQ, by AMQP 0-9-1. Each queue is a partition, with a connection of its own.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPHardError, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::{AMQPAuthority, AMQPQueryString, AMQPScheme, AMQPUri, AMQPUserInfo};
use lapin::{Channel, Connection, ConnectionProperties, Consumer, Queue};
use weir_schemas::time::span::SECOND;
use weir_schemas::{Error, Millis, Result, config};

use super::Configured;
use super::message::Message;
use super::network::Server;
use super::session::{Broker, Partition, Session};
use crate::record::Position;
use crate::source::Guarantee;
use crate::source::inbox::Origin;

/// How often the queue is asked for its length.
const SURVEY_INTERVAL: Duration = Duration::from_secs(1);
const HEARTBEAT_SECONDS: u16 = 30;
const REPLY_SUCCESS: u16 = 200;

pub fn configure(settings: &config::RabbitMq) -> Result<Box<dyn Configured>> {
    let server = Server::new("RabbitMQ", "source.rabbitmq", settings.address(), settings.tls.as_ref())?;
    Ok(Box::new(RabbitMq { server, settings: settings.clone() }))
}

/// Says what a failure of the client means for the user.
fn explain(server: &Server, error: &lapin::Error) -> Error {
    let lapin::ErrorKind::ProtocolError(refusal) = error.kind() else { return server.away(error) };
    let reason = refusal.get_message().as_str();
    match refusal.kind() {
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) if reason.contains("Login was refused") => {
            server.refused_login(reason, "`username` and `password`")
        }
        // A queue whose node is down is not found either.
        AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) if reason.contains("no queue") => {
            Error::failure(format!("{server} has no such queue"))
                .detail(reason)
                .hint("check source.rabbitmq.queues, or declare it as a durable queue and bind it; weir makes none")
        }
        AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED | AMQPSoftError::RESOURCELOCKED)
        | AMQPErrorKind::Hard(AMQPHardError::NOTALLOWED) => Error::failure(format!("{server} refused access"))
            .detail(reason)
            .hint("check the virtual host at the end of source.rabbitmq.url, and that this user may read the queue"),
        _ => server.away(reason),
    }
}

async fn call<T>(server: &Server, request: impl Future<Output = lapin::Result<T>>) -> Result<T> {
    server.in_time(async { request.await.map_err(|error| explain(server, &error)) }).await
}

/// Asks for a queue's counts, and never makes it.
async fn survey(server: &Server, channel: &Channel, queue: &str) -> Result<Queue> {
    let options = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
    call(server, channel.queue_declare(queue.into(), options, FieldTable::default())).await
}

struct RabbitMq {
    server: Server,
    settings: config::RabbitMq,
}

impl RabbitMq {
    fn uri(&self) -> AMQPUri {
        let address = &self.server.address;
        let userinfo = match &address.username {
            Some(username) => AMQPUserInfo {
                username: username.clone(),
                password: address.password.as_ref().map_or("", |password| password.expose()).into(),
            },
            None => AMQPUserInfo::default(),
        };
        AMQPUri {
            scheme: if address.is_tls { AMQPScheme::AMQPS } else { AMQPScheme::AMQP },
            authority: AMQPAuthority {
                userinfo,
                host: address.host.trim_matches(['[', ']']).into(),
                port: address.port,
            },
            vhost: if address.path.is_empty() { "/".into() } else { address.path.clone() },
            query: AMQPQueryString { heartbeat: Some(HEARTBEAT_SECONDS), ..AMQPQueryString::default() },
        }
    }

    fn certificates(&self) -> Result<OwnedTLSConfig> {
        let (server, mut certificates) = (&self.server, OwnedTLSConfig::default());
        if let Some(file) = &server.tls.ca {
            certificates.cert_chain = Some(server.read("ca", file)?);
        }
        if let (Some(cert), Some(key)) = (&server.tls.cert, &server.tls.key) {
            let (pem, key) = (server.read("cert", cert)?.into(), server.read("key", key)?.into());
            certificates.identity = Some(OwnedIdentity::PKCS8 { pem, key });
        }
        Ok(certificates)
    }

    async fn connect(&self) -> Result<(Connection, Channel)> {
        let server = &self.server;
        let runtime = lapin::runtime::default_runtime().map_err(|error| explain(server, &error))?;
        let properties = ConnectionProperties::default().with_connection_name("weir".into());
        let connecting = Connection::connect_uri_with_config(self.uri(), properties, self.certificates()?, runtime);
        let connection = call(server, connecting).await?;
        let channel = call(server, connection.create_channel()).await?;
        Ok((connection, channel))
    }
}

impl Broker for RabbitMq {
    type Session = QueueSession;
    const NAME: &'static str = "rabbitmq";
    const GUARANTEE: Guarantee = Guarantee::Acknowledged;

    async fn partitions(&self) -> Result<Vec<Partition>> {
        let (connection, channel) = self.connect().await?;
        let mut partitions = Vec::new();
        for queue in &self.settings.queues {
            survey(&self.server, &channel, queue).await?;
            partitions.push(Partition {
                name: format!("rabbitmq:{queue}"),
                origin: Origin::Queue,
                topic: queue.clone(),
            });
        }
        call(&self.server, connection.close(REPLY_SUCCESS, "".into())).await?;
        Ok(partitions)
    }

    async fn open(&self, partition: &Partition, after: Position) -> Result<QueueSession> {
        let (server, queue) = (&self.server, partition.topic.as_str());
        let (connection, channel) = self.connect().await?;
        let counts = survey(server, &channel, queue).await?;
        if counts.consumer_count() > 0 {
            tracing::warn!(
                "the RabbitMQ queue `{queue}` has another consumer, and weir does not get what that one takes; give \
                 weir a queue of its own, bound to the same exchange"
            );
        }
        call(server, channel.basic_qos(self.settings.prefetch, BasicQosOptions::default())).await?;
        let consuming =
            channel.basic_consume(queue.into(), "weir".into(), BasicConsumeOptions::default(), FieldTable::default());
        let consumer = call(server, consuming).await?;
        let end = after.offset + u64::from(counts.message_count());
        Ok(QueueSession {
            server: server.clone(),
            queue: queue.into(),
            connection,
            channel,
            consumer,
            start: after.offset,
            offset: after.offset,
            acknowledged: after.offset,
            backlog_end: end,
            end,
            surveyed: Instant::now(),
            empty_surveys: 0,
        })
    }

    fn place_of(message: &Message) -> String {
        format!("routing key `{}`", String::from_utf8_lossy(message.key.as_deref().unwrap_or_default()))
    }
}

struct QueueSession {
    server: Server,
    queue: String,
    connection: Connection,
    channel: Channel,
    consumer: Consumer,
    /// The offset before this session's first message. A channel numbers its deliveries from 1, so a message's tag is
    /// its offset less this.
    start: u64,
    offset: u64,
    acknowledged: u64,
    /// Where the queue ended when the session was opened, and where it ends as far as is known.
    backlog_end: u64,
    end: u64,
    surveyed: Instant,
    /// How often in a row the queue was found empty, with no message since.
    empty_surveys: u32,
}

/// A header as text. Tables and arrays have none.
fn header_text(value: &AMQPValue) -> Option<Vec<u8>> {
    let text = match value {
        AMQPValue::LongString(text) => return Some(text.as_bytes().into()),
        AMQPValue::ByteArray(bytes) => return Some(bytes.as_slice().into()),
        AMQPValue::ShortString(text) => text.to_string(),
        AMQPValue::Boolean(value) => value.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Float(number) => number.to_string(),
        AMQPValue::Double(number) => number.to_string(),
        AMQPValue::Timestamp(seconds) => seconds.to_string(),
        _ => return None,
    };
    Some(text.into())
}

impl QueueSession {
    fn message(&mut self, delivery: Delivery) -> Message {
        self.offset = self.start + delivery.delivery_tag;
        self.empty_surveys = 0;
        let headers = delivery.properties.headers().iter().flat_map(FieldTable::inner);
        let seconds = delivery.properties.timestamp().and_then(|seconds| Millis::try_from(seconds).ok());
        Message {
            topic: self.queue.clone(),
            key: Some(delivery.routing_key.as_str().into()),
            headers: headers.filter_map(|(name, value)| Some((name.to_string(), header_text(value)?))).collect(),
            // Some publishers put milliseconds there, which as seconds would be far in the future.
            received: seconds.map(|stamp| if stamp < Millis::from(u32::MAX) { stamp * SECOND } else { stamp }),
            next: Position { offset: self.offset, digest: 0 },
            payload: delivery.data.into(),
            ..Message::default()
        }
    }
}

impl Session for QueueSession {
    async fn receive(&mut self, messages: &mut Vec<Message>) -> Result<()> {
        match self.consumer.next().await {
            Some(Ok(delivery)) => messages.push(self.message(delivery)),
            Some(Err(error)) => return Err(explain(&self.server, &error)),
            None => return Err(self.server.away("it has ended the subscription, as when a queue is deleted")),
        }
        Ok(())
    }

    async fn acknowledge(&mut self, through: Position) -> Result<()> {
        if through.offset <= self.acknowledged {
            return Ok(());
        }
        self.acknowledged = through.offset;
        call(&self.server, self.channel.basic_ack(through.offset - self.start, BasicAckOptions { multiple: true }))
            .await
    }

    async fn tend(&mut self, is_reading: bool) -> Result<()> {
        if self.surveyed.elapsed() < SURVEY_INTERVAL {
            return Ok(());
        }
        let waiting = survey(&self.server, &self.channel, &self.queue).await?.message_count();
        self.surveyed = Instant::now();
        self.end = self.offset + u64::from(waiting);
        self.empty_surveys = if waiting == 0 && is_reading { self.empty_surveys.saturating_add(1) } else { 0 };
        Ok(())
    }

    fn end(&self) -> Option<u64> {
        Some(self.end.max(self.offset))
    }

    fn has_read_backlog(&self) -> bool {
        // Messages may have expired, or gone to another consumer. An empty queue's last ones may still be on their way.
        self.offset >= self.backlog_end || self.empty_surveys >= 3
    }

    async fn close(self) -> Result<()> {
        call(&self.server, self.channel.close(REPLY_SUCCESS, "".into())).await?;
        call(&self.server, self.connection.close(REPLY_SUCCESS, "".into())).await
    }
}
