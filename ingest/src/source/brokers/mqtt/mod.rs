//! MQTT, at QoS 1 in a session that lasts. All topics together are one partition.
//!
//! `rumqttc` gives the packets. Its event loop is not used: that cannot acknowledge or ping while reading is paused.

mod packets;
mod session;
mod warnings;

use std::sync::Arc;

use weir_schemas::{Error, ErrorKind, Result, config};

use self::packets::{Grant, Incoming, Version, Welcome};
use self::session::MqttSession;
use self::warnings::Warnings;
use super::Configured;
use super::message::Message;
use super::network::Server;
use super::session::{Broker, Partition};
use super::wire::Wire;
use crate::record::Position;
use crate::source::Guarantee;
use crate::source::inbox::Origin;

pub fn configure(settings: &config::Mqtt) -> Result<Box<dyn Configured>> {
    let server = Server::new("MQTT", "source.mqtt", settings.address(), settings.tls.as_ref())?;
    Ok(Box::new(Mqtt { server, settings: settings.clone(), warnings: Arc::new(Warnings::new(settings)) }))
}

struct Mqtt {
    server: Server,
    settings: config::Mqtt,
    warnings: Arc<Warnings>,
}

impl Mqtt {
    async fn greet(&self, wire: &mut Wire, version: Version) -> Result<Welcome> {
        version.connect(&self.settings.client_id, &self.server.address, &mut wire.output);
        wire.flush().await?;
        match wire.next(|input| version.decode(input)).await? {
            Incoming::Welcome(welcome) => Ok(welcome),
            _ => Err(self.server.away("it does not speak MQTT")),
        }
    }

    /// Connects with the latest version that the broker speaks.
    async fn connect(&self) -> Result<(Wire, Version, Welcome)> {
        let mut wire = Wire::connect(&self.server).await?;
        match self.greet(&mut wire, Version::V5).await {
            // An old broker may answer in its own version, or just hang up.
            Ok(Welcome::WrongVersion) | Err(Error { kind: ErrorKind::Unavailable, .. }) => {}
            welcome => return Ok((wire, Version::V5, welcome?)),
        }
        let mut wire = Wire::connect(&self.server).await?;
        let welcome = self.greet(&mut wire, Version::V311).await?;
        Ok((wire, Version::V311, welcome))
    }

    /// Whether the broker had kept the session; or why it will not have weir.
    fn accept(&self, welcome: Welcome) -> Result<bool> {
        let server = &self.server;
        match welcome {
            Welcome::Accepted { has_session, session_expiry } => {
                self.warnings.connected(has_session, session_expiry);
                Ok(has_session)
            }
            Welcome::WrongVersion => Err(Error::failure(format!("{server} speaks neither version 5 nor 3.1.1"))),
            Welcome::WrongLogin(code) => Err(server.refused_login(code, "`username` and `password`")),
            Welcome::Busy(code) => Err(server.away(code)),
            Welcome::Refused(code) => Err(Error::failure(format!("{server} refused the connection"))
                .detail(code)
                .hint("check source.mqtt.client_id, and that the broker lets this client keep a session")),
        }
    }

    async fn subscribe(&self, after: Position) -> Result<MqttSession> {
        let (mut wire, version, welcome) = self.connect().await?;
        let has_session = self.accept(welcome)?;
        version.subscribe(&self.settings.topics, &mut wire.output);
        wire.flush().await?;
        // What the session has kept may come before the answer.
        let mut early = Vec::new();
        let grants = loop {
            match wire.next(|input| version.decode(input)).await? {
                Incoming::Grants(grants) => break grants,
                other => early.push(other),
            }
        };
        for (filter, grant) in self.settings.topics.iter().zip(grants) {
            match grant {
                Grant::Acknowledged => {}
                Grant::AtMostOnce => self.warnings.granted_at_most_once(filter),
                Grant::Refused(code) => {
                    return Err(Error::failure(format!("{} refused the subscription to `{filter}`", self.server))
                        .detail(code)
                        .hint("check source.mqtt.topics, and what the broker lets this user read"));
                }
            }
        }
        Ok(MqttSession::new(wire, version, has_session, early, after, self.warnings.clone()))
    }
}

impl Broker for Mqtt {
    type Session = MqttSession;
    const NAME: &'static str = "mqtt";
    const GUARANTEE: Guarantee = Guarantee::Acknowledged;

    async fn partitions(&self) -> Result<Vec<Partition>> {
        // Logging in would throw out a run that has the session.
        Wire::connect(&self.server).await?;
        Ok(vec![Partition {
            name: format!("mqtt:{}", self.settings.client_id),
            origin: Origin::Queue,
            topic: String::new(),
        }])
    }

    async fn open(&self, _: &Partition, after: Position) -> Result<MqttSession> {
        self.server.in_time(self.subscribe(after)).await
    }

    fn place_of(message: &Message) -> String {
        format!("topic {}", message.topic)
    }
}
