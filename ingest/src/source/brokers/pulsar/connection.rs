//! A connection to one Pulsar broker: the login, requests and their answers, and finding the broker that has a topic.

use pulsar::message::{Codec, Message as Frame};
use pulsar::proto::base_command::Type;
use pulsar::proto::command_lookup_topic_response::LookupType;
use pulsar::proto::{self, BaseCommand, ServerError};
use tokio_util::codec::{Decoder, Encoder};
use weir_schemas::config::{self, Secret};
use weir_schemas::{Error, Result};

use crate::source::brokers::network::Server;
use crate::source::brokers::wire::Wire;

/// The version that brought what weir needs: challenges to log in again, and the last message's id.
const PROTOCOL_VERSION: i32 = 15;
const CLIENT_VERSION: &str = concat!("weir-", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 20;
/// A connection has only one consumer.
pub const CONSUMER_ID: u64 = 1;

/// A command of this type, whose one field the caller sets.
pub fn command(kind: Type) -> BaseCommand {
    BaseCommand { r#type: kind.into(), ..BaseCommand::default() }
}

/// A way to log in: its name, and what it sends.
pub type Login = Option<(&'static str, Secret)>;

pub struct Connection {
    pub wire: Wire,
    login: Login,
    requests: u64,
}

impl Connection {
    /// `behind` is the `host:port` of the broker that a proxy at `server` is to lead to.
    pub async fn open(server: &Server, login: &Login, behind: Option<String>) -> Result<Self> {
        let mut connection = Self { wire: Wire::connect(server).await?, login: login.clone(), requests: 0 };
        let proto::AuthData { auth_method_name, auth_data } = connection.credentials();
        let connect = proto::CommandConnect {
            client_version: CLIENT_VERSION.into(),
            protocol_version: Some(PROTOCOL_VERSION),
            auth_method_name,
            auth_data,
            proxy_to_broker_url: behind,
            feature_flags: Some(proto::FeatureFlags { supports_auth_refresh: Some(true), ..Default::default() }),
            ..Default::default()
        };
        connection.ask(BaseCommand { connect: Some(connect), ..command(Type::Connect) }, |it| it.connected).await?;
        Ok(connection)
    }

    /// Connects to the broker that has a topic, by way of the one at `server`.
    pub async fn to_owner(server: &Server, login: &Login, topic: &str) -> Result<Self> {
        let mut connection = Self::open(server, login, None).await?;
        let mut authoritative = None;
        for _ in 0..MAX_REDIRECTS {
            let request_id = connection.next_request();
            let lookup =
                proto::CommandLookupTopic { topic: topic.into(), request_id, authoritative, ..Default::default() };
            let request = BaseCommand { lookup_topic: Some(lookup), ..command(Type::Lookup) };
            let answer = connection.ask(request, |it| it.lookup_topic_response).await?;
            if answer.response() == LookupType::Failed {
                return Err(connection.refusal(answer.error(), answer.message()));
            }
            let url = if server.address.is_tls { answer.broker_service_url_tls() } else { answer.broker_service_url() };
            // An address without TLS is not taken in place of one with it, since the login would go there.
            let address = config::Pulsar::address_of(url).filter(|address| address.is_tls == server.address.is_tls);
            let Some(address) = address else {
                return Err(Error::failure(format!("{server} gives no usable address for the broker of {topic}"))
                    .hint("the brokers must advertise an address of the same scheme as source.pulsar.url"));
            };
            connection = if answer.proxy_through_service_url() {
                Self::open(server, login, Some(address.to_string())).await?
            } else {
                Self::open(&Server { address, ..server.clone() }, login, None).await?
            };
            if answer.response() == LookupType::Connect {
                return Ok(connection);
            }
            authoritative = answer.authoritative;
        }
        Err(server.away(format!("its brokers keep passing {topic} on to each other")))
    }

    /// How many partitions a topic has; 0 if it is not partitioned.
    pub async fn partitions(&mut self, topic: &str) -> Result<u32> {
        let request_id = self.next_request();
        let metadata = proto::CommandPartitionedTopicMetadata { topic: topic.into(), request_id, ..Default::default() };
        let request = BaseCommand { partition_metadata: Some(metadata), ..command(Type::PartitionedMetadata) };
        let answer = self.ask(request, |it| it.partition_metadata_response).await?;
        match answer.error {
            Some(_) => Err(self.refusal(answer.error(), &format!("{topic}: {}", answer.message()))),
            None => Ok(answer.partitions()),
        }
    }

    pub fn next_request(&mut self) -> u64 {
        self.requests += 1;
        self.requests
    }

    /// Adds a command to what the next flush sends.
    pub fn send(&mut self, command: BaseCommand) {
        let encoded = Codec.encode(Frame { command, payload: None }, &mut self.wire.output);
        encoded.expect("the buffer grows as needed");
    }

    /// The next frame. Its answer, if the broker waits for one, goes with the next flush.
    pub async fn next(&mut self) -> Result<Frame> {
        let frame = self.wire.next(|input| Codec.decode(input).map_err(|error| error.to_string())).await?;
        if let Some(error) = &frame.command.error {
            return Err(self.refusal(error.error(), &error.message));
        }
        if frame.command.ping.is_some() {
            self.send_pong();
        }
        if frame.command.auth_challenge.is_some() {
            let response = proto::CommandAuthResponse {
                client_version: Some(CLIENT_VERSION.into()),
                response: Some(self.credentials()),
                protocol_version: Some(PROTOCOL_VERSION),
            };
            self.send(BaseCommand { auth_response: Some(response), ..command(Type::AuthResponse) });
        }
        Ok(frame)
    }

    /// Tells the broker that weir is there.
    pub fn send_pong(&mut self) {
        self.send(BaseCommand { pong: Some(proto::CommandPong {}), ..command(Type::Pong) });
    }

    /// Sends a request, and waits for the first frame in which `pick` finds the answer. Other frames are dropped.
    pub async fn ask<T>(&mut self, request: BaseCommand, pick: impl Fn(BaseCommand) -> Option<T>) -> Result<T> {
        self.send(request);
        let server = self.wire.server.clone();
        let waiting = async {
            loop {
                self.wire.flush().await?;
                if let Some(answer) = pick(self.next().await?.command) {
                    return Ok(answer);
                }
            }
        };
        server.in_time(waiting).await
    }

    fn credentials(&self) -> proto::AuthData {
        let Some((method, secret)) = &self.login else { return proto::AuthData::default() };
        proto::AuthData { auth_method_name: Some((*method).into()), auth_data: Some(secret.expose().into()) }
    }

    fn refusal(&self, code: ServerError, reason: &str) -> Error {
        let server = &self.wire.server;
        let error = match code {
            // A broker's reason may quote a token that it cannot read.
            ServerError::AuthenticationError => {
                return server.refused_login(code.as_str_name(), "`token`, or `username` and `password`,");
            }
            ServerError::AuthorizationError | ServerError::NotAllowedError => {
                Error::failure(format!("{server} refused access"))
                    .hint("let this role consume the topics of source.pulsar.topics, with source.pulsar.subscription")
            }
            ServerError::TopicNotFound | ServerError::InvalidTopicName => {
                Error::failure(format!("{server} has no such topic"))
                    .hint("check source.pulsar.topics, or create it with `pulsar-admin topics create`; weir makes none")
            }
            ServerError::ConsumerBusy => {
                Error::unavailable(format!("another consumer has the subscription on {server}"))
                    .hint("stop that one, or give weir a source.pulsar.subscription of its own")
            }
            _ => Error::unavailable(format!("{server} cannot serve the topic now")),
        };
        error.detail(format!("{}: {reason}", code.as_str_name()))
    }
}
