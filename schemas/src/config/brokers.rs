//! `source.pulsar`, `source.mqtt` and `source.rabbitmq`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::address::{Address, Schemes};
use super::forms::{self, List};
use super::{Secret, Tls};

/// The Pulsar topics to read.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pulsar {
    /// `pulsar://host:6650`, or `pulsar+ssl://host:6651` for TLS.
    pub url: Secret,
    /// Each a name in `public/default`, or `persistent://tenant/namespace/name`.
    #[serde(deserialize_with = "forms::list")]
    #[schemars(with = "List<String>")]
    pub topics: Vec<String>,
    /// The subscription that keeps messages until weir has them. A new one starts at the oldest message.
    pub subscription: String,
    /// A token to log in with.
    pub token: Option<Secret>,
    /// The user, if the broker asks for a password.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// The certificates, for a URL with TLS.
    pub tls: Option<Tls>,
}

impl Pulsar {
    pub(super) const SCHEMES: Schemes = Schemes { plain: ("pulsar", 6650), tls: ("pulsar+ssl", 6651) };

    /// The broker and the login. `None` if `url` is not a Pulsar URL.
    pub fn address(&self) -> Option<Address> {
        Some(Self::address_of(self.url.expose())?.with_login(self.username.as_ref(), self.password.as_ref()))
    }

    /// Reads a URL such as brokers give for each other.
    pub fn address_of(url: &str) -> Option<Address> {
        Address::parse(url, Self::SCHEMES)
    }

    /// A topic's name as `persistent://tenant/namespace/name`.
    pub fn full_name(topic: &str) -> String {
        match (topic.contains("://"), topic.contains('/')) {
            (true, _) => topic.into(),
            (false, true) => format!("persistent://{topic}"),
            (false, false) => format!("persistent://public/default/{topic}"),
        }
    }
}

impl Default for Pulsar {
    fn default() -> Self {
        Self {
            url: "pulsar://localhost:6650".into(),
            topics: vec!["rengine_event".into()],
            subscription: "weir".into(),
            token: None,
            username: None,
            password: None,
            tls: None,
        }
    }
}

/// The MQTT topics to read.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mqtt {
    /// `mqtt://host:1883`, or `mqtts://host:8883` for TLS.
    pub url: Secret,
    /// Topic filters, in which `+` stands for one level and `#` for all that follow.
    #[serde(deserialize_with = "forms::list")]
    #[schemars(with = "List<String>")]
    pub topics: Vec<String>,
    /// Names the session in which the broker keeps messages for weir. No other client may use it.
    pub client_id: String,
    /// The user to log in as.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// The certificates, for a URL with TLS.
    pub tls: Option<Tls>,
}

impl Mqtt {
    pub(super) const SCHEMES: Schemes = Schemes { plain: ("mqtt", 1883), tls: ("mqtts", 8883) };

    /// The broker and the login. `None` if `url` is not an MQTT URL.
    pub fn address(&self) -> Option<Address> {
        let address = Address::parse(self.url.expose(), Self::SCHEMES)?;
        Some(address.with_login(self.username.as_ref(), self.password.as_ref()))
    }
}

impl Default for Mqtt {
    fn default() -> Self {
        Self {
            url: "mqtt://localhost:1883".into(),
            topics: Vec::new(),
            client_id: "weir".into(),
            username: None,
            password: None,
            tls: None,
        }
    }
}

/// The RabbitMQ queues to read.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RabbitMq {
    /// `amqp://host:5672`, or `amqps://host:5671` for TLS. A virtual host follows a `/`.
    pub url: Secret,
    /// The queues to read. They must exist.
    #[serde(deserialize_with = "forms::list")]
    #[schemars(with = "List<String>")]
    pub queues: Vec<String>,
    /// How many messages of each queue weir may hold that are not yet durable. Default: 2000.
    pub prefetch: u16,
    /// The user to log in as. Default: guest.
    pub username: Option<String>,
    /// That user's password.
    pub password: Option<Secret>,
    /// The certificates, for a URL with TLS.
    pub tls: Option<Tls>,
}

impl RabbitMq {
    pub(super) const SCHEMES: Schemes = Schemes { plain: ("amqp", 5672), tls: ("amqps", 5671) };

    /// The broker and the login. `None` if `url` is not an AMQP URL.
    pub fn address(&self) -> Option<Address> {
        let address = Address::parse(self.url.expose(), Self::SCHEMES)?;
        Some(address.with_login(self.username.as_ref(), self.password.as_ref()))
    }
}

impl Default for RabbitMq {
    fn default() -> Self {
        Self {
            url: "amqp://localhost:5672".into(),
            queues: vec!["rengine_event".into()],
            prefetch: 2000,
            username: None,
            password: None,
            tls: None,
        }
    }
}
