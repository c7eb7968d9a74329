//! What each broker's protocol has to provide.

use weir_schemas::Result;

use super::message::Message;
use crate::record::Position;
use crate::source::Guarantee;
use crate::source::inbox::Origin;

/// One ordered stream of a broker: a partition of a Pulsar topic, an MQTT session or a RabbitMQ queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    /// Names it in `status`, and in messages.
    pub name: String,
    pub origin: Origin,
    /// The topic or queue that it belongs to, as the settings have it.
    pub topic: String,
}

/// A kind of broker, with its settings.
pub trait Broker: Send + Sync + 'static {
    type Session: Session;
    /// Its key under `source`.
    const NAME: &'static str;
    const GUARANTEE: Guarantee;
    /// Whether partitions may be added while it is being read.
    const GROWS: bool = false;

    /// Asks the broker what there is to read, in a way that disturbs no other reader.
    async fn partitions(&self) -> Result<Vec<Partition>>;

    /// Connects. `after` is the position of the last message that the run has; positions go on from there.
    async fn open(&self, partition: &Partition, after: Position) -> Result<Self::Session>;

    /// Where in its partition a message was, for its reject.
    fn place_of(message: &Message) -> String;
}

/// One connection that reads one partition. After any error it is dropped.
pub trait Session: Send + 'static {
    /// Waits for the broker to say something, and adds the messages in it. Dropping the future loses nothing.
    async fn receive(&mut self, messages: &mut Vec<Message>) -> Result<()>;

    /// Tells the broker that the messages up to this position are durable. They may be those of an earlier session.
    async fn acknowledge(&mut self, through: Position) -> Result<()>;

    /// Does what keeps the connection going. It is called several times a second. `is_reading` is false while
    /// [`Self::receive`] is not called, when silence says nothing of the broker.
    async fn tend(&mut self, is_reading: bool) -> Result<()>;

    /// Whether it has received all that the broker is known to have.
    fn is_at_end(&self) -> bool {
        true
    }

    /// The offset at which the partition ends, if the broker tells.
    fn end(&self) -> Option<u64> {
        None
    }

    /// Whether it has received what was waiting when it was opened.
    fn has_read_backlog(&self) -> bool;

    /// Returns once the broker has seen every acknowledgement.
    async fn close(self) -> Result<()>;
}
