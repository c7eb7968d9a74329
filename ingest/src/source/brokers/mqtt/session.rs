//! One connection to an MQTT broker, once it has subscribed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rumqttc::mqttbytes::v4::{Packet, PubAck};
use weir_schemas::{Error, ErrorKind, Result};

use super::packets::{self, Incoming, Publication, Version};
use super::warnings::Warnings;
use crate::record::Position;
use crate::source::brokers::message::{Content, Message};
use crate::source::brokers::session::Session;
use crate::source::brokers::wire::Wire;

const PING_INTERVAL: Duration = Duration::from_secs(5);
/// MQTT does not tell where a backlog ends. It counts as read when the broker, free to send, has sent nothing this long.
const QUIET: Duration = Duration::from_secs(1);

pub struct MqttSession {
    wire: Wire,
    version: Version,
    warnings: Arc<Warnings>,
    /// Version 3.1.1 sends the retained messages again each time that weir connects.
    skips_retained: bool,
    /// What came before the subscription was granted.
    early: VecDeque<Incoming>,
    /// Counts messages.
    offset: u64,
    /// The offset and the id of each message that waits for its commit. An id means nothing to another connection.
    unacknowledged: VecDeque<(u64, u16)>,
    /// When a message last came or was acknowledged.
    active: Instant,
    /// When the last ping was sent.
    pinged: Instant,
    unanswered_pings: usize,
}

impl MqttSession {
    pub fn new(
        wire: Wire,
        version: Version,
        has_session: bool,
        early: Vec<Incoming>,
        after: Position,
        warnings: Arc<Warnings>,
    ) -> Self {
        Self {
            wire,
            version,
            warnings,
            skips_retained: has_session && version == Version::V311,
            early: early.into(),
            offset: after.offset,
            unacknowledged: VecDeque::new(),
            active: Instant::now(),
            pinged: Instant::now(),
            unanswered_pings: 0,
        }
    }

    async fn next(&mut self) -> Result<Incoming> {
        match self.early.pop_front() {
            Some(incoming) => Ok(incoming),
            None => self.wire.next(|input| self.version.decode(input)).await,
        }
    }

    fn message(&mut self, publication: Publication) -> Message {
        self.warnings.received(&publication);
        self.offset += 1;
        self.active = Instant::now();
        if let Some(id) = publication.id {
            self.unacknowledged.push_back((self.offset, id));
        }
        Message {
            payload: publication.payload,
            content: if publication.is_retained && self.skips_retained { Content::Nothing } else { Content::Readable },
            topic: publication.topic,
            headers: publication.properties.into_iter().map(|(name, value)| (name, value.into())).collect(),
            next: Position { offset: self.offset, digest: 0 },
            ..Message::default()
        }
    }

    fn has_pinged_in_quiet(&self) -> bool {
        self.pinged >= self.active + QUIET
    }
}

/// A broker ends a connection when another client takes its id, and need not say so.
fn lost(error: Error) -> Error {
    if error.kind != ErrorKind::Unavailable {
        return error;
    }
    error.hint("if the broker is up and this keeps happening, another client uses the same source.mqtt.client_id")
}

impl Session for MqttSession {
    async fn receive(&mut self, messages: &mut Vec<Message>) -> Result<()> {
        match self.next().await.map_err(lost)? {
            Incoming::Publication(publication) => messages.push(self.message(publication)),
            Incoming::Pong => self.unanswered_pings = self.unanswered_pings.saturating_sub(1),
            Incoming::Goodbye(reason) => return Err(lost(self.wire.server.away(format!("it hung up: {reason}")))),
            Incoming::Welcome(_) | Incoming::Grants(_) | Incoming::Other => {}
        }
        Ok(())
    }

    async fn acknowledge(&mut self, through: Position) -> Result<()> {
        while let Some((_, id)) = self.unacknowledged.pop_front_if(|(offset, _)| *offset <= through.offset) {
            packets::write(&Packet::PubAck(PubAck::new(id)), &mut self.wire.output);
            self.active = Instant::now();
        }
        self.wire.flush().await
    }

    async fn tend(&mut self, is_reading: bool) -> Result<()> {
        // The answer to a ping shows that the quiet was not that of a broker or a network that had stalled.
        let has_gone_quiet = self.active.elapsed() >= QUIET && !self.has_pinged_in_quiet();
        if has_gone_quiet || self.pinged.elapsed() >= PING_INTERVAL {
            packets::write(&Packet::PingReq, &mut self.wire.output);
            self.pinged = Instant::now();
            self.unanswered_pings += 1;
            self.wire.flush().await?;
        }
        self.wire.check_alive(is_reading)
    }

    fn has_read_backlog(&self) -> bool {
        self.unacknowledged.is_empty() && self.has_pinged_in_quiet() && self.unanswered_pings == 0
    }

    async fn close(mut self) -> Result<()> {
        packets::write(&Packet::Disconnect, &mut self.wire.output);
        self.wire.flush().await?;
        // Closing a socket with unread input resets it, and the broker may then miss the last acknowledgements.
        while self.next().await.is_ok() {}
        Ok(())
    }
}
