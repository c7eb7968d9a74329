//! Pulsar, exactly once. The checkpoint says where each partition stands. The subscription only keeps the messages
//! after that from being deleted, and is acknowledged after each commit.
//!
//! The `pulsar` crate gives the frames and the commands. Its consumer is not used: that drops an entry which it cannot
//! decode without saying which, cannot read the Snappy of Java's client, and has no client certificates.

mod connection;
mod entry;
mod place;
mod session;

use weir_schemas::{Result, config};

use self::connection::{Connection, Login};
use self::place::Place;
use self::session::TopicSession;
use super::Configured;
use super::message::Message;
use super::network::Server;
use super::session::{Broker, Partition};
use crate::record::Position;
use crate::source::Guarantee;
use crate::source::inbox::Origin;

pub fn configure(settings: &config::Pulsar) -> Result<Box<dyn Configured>> {
    let server = Server::new("Pulsar", "source.pulsar", settings.address(), settings.tls.as_ref())?;
    let password = server.address.password.as_ref().map_or("", |password| password.expose());
    let login = match (&settings.token, &server.address.username) {
        // A token that was read from a file often ends with a line break.
        (Some(token), _) => Some(("token", token.expose().trim().into())),
        (None, Some(username)) => Some(("basic", format!("{username}:{password}").into())),
        (None, None) if server.tls.cert.is_some() => Some(("tls", "".into())),
        (None, None) => None,
    };
    Ok(Box::new(Pulsar { server, login, settings: settings.clone() }))
}

struct Pulsar {
    server: Server,
    login: Login,
    settings: config::Pulsar,
}

impl Broker for Pulsar {
    type Session = TopicSession;
    const NAME: &'static str = "pulsar";
    const GUARANTEE: Guarantee = Guarantee::Replayable;
    const GROWS: bool = true;

    async fn partitions(&self) -> Result<Vec<Partition>> {
        let mut connection = Connection::open(&self.server, &self.login, None).await?;
        let mut partitions = Vec::new();
        for topic in &self.settings.topics {
            let whole = config::Pulsar::full_name(topic);
            let names = match connection.partitions(&whole).await? {
                0 => vec![whole],
                count => (0..count).map(|number| format!("{whole}-partition-{number}")).collect(),
            };
            for name in names {
                partitions.push(Partition {
                    origin: Origin::Pulsar { topic: name.clone() },
                    name,
                    topic: topic.clone(),
                });
            }
        }
        Ok(partitions)
    }

    async fn open(&self, partition: &Partition, after: Position) -> Result<TopicSession> {
        let connection = Connection::to_owner(&self.server, &self.login, &partition.name).await?;
        TopicSession::subscribe(connection, partition, &self.settings.subscription, after).await
    }

    fn place_of(message: &Message) -> String {
        Place::of(message.next).map(|place| format!("entry {}", place.id)).unwrap_or_default()
    }
}
