//! The one consumer of a subscription, on one partition.

use std::time::{Duration, Instant};

use pulsar::Payload;
use pulsar::proto::base_command::Type;
use pulsar::proto::command_ack::AckType;
use pulsar::proto::command_subscribe::{InitialPosition, SubType};
use pulsar::proto::{self, BaseCommand};
use weir_schemas::{Error, Result, config};

use super::connection::{CONSUMER_ID, Connection, command};
use super::entry;
use super::place::{EntryId, Place};
use crate::record::Position;
use crate::source::brokers::message::Message;
use crate::source::brokers::session::{Partition, Session};

/// How many messages the broker may send ahead. What weir has no room for waits in the socket.
const PERMITS: u32 = 4000;
/// How often the broker is asked where the partition ends. Its answer also shows that it is there.
const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
const NOWHERE: EntryId = EntryId { ledger: -1, entry: -1 };

/// Where a partition and its subscription stand.
#[derive(Clone, Copy)]
struct Survey {
    /// The partition's last entry.
    last: EntryId,
    /// The subscription has acknowledged every entry up to this.
    acknowledged: EntryId,
}

impl Survey {
    fn of(answer: &proto::CommandGetLastMessageIdResponse) -> Self {
        let acknowledged = answer.consumer_mark_delete_position.as_ref().map_or(NOWHERE, EntryId::of);
        Self { last: EntryId::of(&answer.last_message_id), acknowledged }
    }
}

pub struct TopicSession {
    connection: Connection,
    partition: Partition,
    /// After the last message that the run has. Whatever comes again up to there is dropped.
    position: Position,
    acknowledged: EntryId,
    /// The permits that messages have used up.
    spent: u32,
    /// The partition's last entry when the session was opened.
    backlog_end: EntryId,
    survey: Survey,
    surveyed: Instant,
}

impl TopicSession {
    pub async fn subscribe(
        connection: Connection,
        partition: &Partition,
        subscription: &str,
        after: Position,
    ) -> Result<Self> {
        let mut session = Self {
            connection,
            partition: partition.clone(),
            position: after,
            acknowledged: NOWHERE,
            spent: PERMITS,
            backlog_end: NOWHERE,
            survey: Survey { last: NOWHERE, acknowledged: NOWHERE },
            surveyed: Instant::now(),
        };
        session.attach(subscription).await?;
        if let Some(place) = Place::of(after) {
            session.require_reached(place)?;
            if session.is_ahead_of(place) {
                session.go_back(place, subscription).await?;
            }
        }
        session.backlog_end = session.survey.last;
        Ok(session)
    }

    /// Becomes the subscription's consumer, and learns where it stands. No message comes before permits are given.
    async fn attach(&mut self, subscription: &str) -> Result<()> {
        let subscribe = proto::CommandSubscribe {
            topic: self.partition.name.clone(),
            subscription: subscription.into(),
            sub_type: SubType::Exclusive.into(),
            consumer_id: CONSUMER_ID,
            request_id: self.connection.next_request(),
            consumer_name: Some("weir".into()),
            initial_position: Some(InitialPosition::Earliest.into()),
            // A mistyped topic must not be made, and stay empty. A partition of a topic that exists may be.
            force_topic_creation: Some(self.partition.name != config::Pulsar::full_name(&self.partition.topic)),
            ..Default::default()
        };
        let request = BaseCommand { subscribe: Some(subscribe), ..command(Type::Subscribe) };
        self.connection.ask(request, |it| it.success).await?;
        let request = self.survey_request();
        self.survey = Survey::of(&self.connection.ask(request, |it| it.get_last_message_id_response).await?);
        Ok(())
    }

    fn survey_request(&mut self) -> BaseCommand {
        let request =
            proto::CommandGetLastMessageId { consumer_id: CONSUMER_ID, request_id: self.connection.next_request() };
        BaseCommand { get_last_message_id: Some(request), ..command(Type::GetLastMessageId) }
    }

    /// Fails if the partition ends before the store's place in it. Its messages would all be dropped as repeats.
    fn require_reached(&self, place: Place) -> Result<()> {
        let end = self.survey.last.max(self.survey.acknowledged);
        if end >= place.id {
            return Ok(());
        }
        let (name, read) = (&self.partition.name, place.id);
        Err(Error::failure(format!("{name} ends at entry {end}, but this store has read it up to {read}")).hint(
            "it is not the topic that was read before, or Pulsar has lost data: check source.pulsar.url, or use a topic \
             of another name, or a new store",
        ))
    }

    /// Whether the subscription has let go of something after this place.
    fn is_ahead_of(&self, place: Place) -> bool {
        self.survey.acknowledged > place.last_whole()
    }

    async fn go_back(&mut self, place: Place, subscription: &str) -> Result<()> {
        // A subscription moves to the start of a new ledger by itself.
        if self.survey.acknowledged.entry >= 0 {
            tracing::warn!(
                "the subscription `{subscription}` has passed entry {} of {}, and this store only {}, so weir goes back; \
                 what Pulsar has deleted meanwhile is lost. Messages have expired, the store is from a back-up, or \
                 another consumer uses source.pulsar.subscription",
                self.survey.acknowledged,
                self.partition.name,
                place.id
            );
        }
        let seek = proto::CommandSeek {
            consumer_id: CONSUMER_ID,
            request_id: self.connection.next_request(),
            message_id: Some(place.id.message_id()),
            message_publish_time: None,
        };
        self.connection.ask(BaseCommand { seek: Some(seek), ..command(Type::Seek) }, |it| it.success).await?;
        // The broker drops the consumer when it moves the subscription.
        self.attach(subscription).await
    }

    /// Adds those messages of an entry that the run does not have.
    fn take(&mut self, id: EntryId, payload: Payload, messages: &mut Vec<Message>) {
        self.spent = self.spent.saturating_add(payload.metadata.num_messages_in_batch().max(1).cast_unsigned());
        let had = Place::of(self.position);
        if had >= Some(Place::after(id)) {
            return;
        }
        let batch = entry::messages(payload);
        let count = batch.len();
        for (index, message) in batch.into_iter().enumerate() {
            let place = if index + 1 == count { Place::after(id) } else { Place { id, taken: index as u32 + 1 } };
            if Some(place) > had {
                self.position = place.position(self.position.offset + 1);
                messages.push(Message { topic: self.partition.topic.clone(), next: self.position, ..message });
            }
        }
    }

    /// Whether no more is to come up to the end of this entry.
    fn has_passed(&self, id: EntryId) -> bool {
        id.entry < 0 || self.survey.acknowledged >= id || Place::of(self.position) >= Some(Place::after(id))
    }
}

impl Session for TopicSession {
    async fn receive(&mut self, messages: &mut Vec<Message>) -> Result<()> {
        let frame = self.connection.next().await?;
        if let (Some(message), Some(payload)) = (&frame.command.message, frame.payload) {
            self.take(EntryId::of(&message.message_id), payload, messages);
        }
        if let Some(answer) = &frame.command.get_last_message_id_response {
            self.survey = Survey::of(answer);
        }
        if frame.command.close_consumer.is_some() {
            return Err(Error::unavailable(format!("{} has let go of the topic", self.connection.wire.server)));
        }
        Ok(())
    }

    async fn acknowledge(&mut self, through: Position) -> Result<()> {
        let Some(id) = Place::of(through).map(Place::last_whole) else { return Ok(()) };
        if id.entry < 0 || id <= self.acknowledged {
            return Ok(());
        }
        self.acknowledged = id;
        let ack = proto::CommandAck {
            consumer_id: CONSUMER_ID,
            ack_type: AckType::Cumulative.into(),
            message_id: vec![id.message_id()],
            ..Default::default()
        };
        self.connection.send(BaseCommand { ack: Some(ack), ..command(Type::Ack) });
        self.connection.wire.flush().await
    }

    async fn tend(&mut self, is_reading: bool) -> Result<()> {
        if self.spent >= PERMITS / 2 {
            let flow =
                proto::CommandFlow { consumer_id: CONSUMER_ID, message_permits: std::mem::take(&mut self.spent) };
            self.connection.send(BaseCommand { flow: Some(flow), ..command(Type::Flow) });
        }
        if self.surveyed.elapsed() >= SURVEY_INTERVAL {
            self.surveyed = Instant::now();
            if is_reading {
                let request = self.survey_request();
                self.connection.send(request);
            } else {
                // The broker's ping may be waiting behind unread messages.
                self.connection.send_pong();
            }
        }
        self.connection.wire.flush().await?;
        self.connection.wire.check_alive(is_reading)
    }

    fn is_at_end(&self) -> bool {
        self.has_passed(self.survey.last)
    }

    fn has_read_backlog(&self) -> bool {
        self.has_passed(self.backlog_end)
    }

    async fn close(mut self) -> Result<()> {
        let close =
            proto::CommandCloseConsumer { consumer_id: CONSUMER_ID, request_id: self.connection.next_request() };
        let request = BaseCommand { close_consumer: Some(close), ..command(Type::CloseConsumer) };
        self.connection.ask(request, |it| it.success).await.map(drop)
    }
}
