//! Follows one partition for a whole run, through as many sessions as that takes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use weir_schemas::time::zone::now;
use weir_schemas::{Error, ErrorKind, Result};
use weir_support::Backoff;

use super::Reading;
use super::message::Message;
use super::session::{Broker, Partition, Session};
use crate::parse::pool::parse_all;
use crate::record::Position;
use crate::source::inbox::{Delivery, Inbox, Origin, PartitionSender};

/// Messages are parsed in batches of up to about this many, or this size.
const BATCH_MESSAGES: usize = 1024;
const BATCH_BYTES: usize = 256 << 10;
const TEND_INTERVAL: Duration = Duration::from_millis(100);
const ROOM_CHECK: Duration = Duration::from_millis(2);
/// A queue's broker holds messages back until earlier ones are acknowledged. After this long, silence is not idleness.
const SLOW_COMMIT: Duration = Duration::from_secs(1);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// What the run wants of a follower.
#[derive(Clone, Copy)]
pub struct Orders {
    /// The messages up to here may be acknowledged.
    pub durable: Position,
    pub stop: bool,
}

/// What the run was last told of the partition.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Reading,
    CaughtUp,
    Unknown,
    Finished,
}

pub struct Follower<B> {
    broker: Arc<B>,
    partition: Partition,
    reading: Reading,
    inbox: Inbox,
    sender: PartitionSender,
    orders: watch::Receiver<Orders>,
    /// After the last message that was delivered to the run.
    position: Position,
    /// Since when delivered messages have waited with no commit.
    waiting_since: Option<Instant>,
    standing: Standing,
    backoff: Backoff,
    /// What was last logged of this outage.
    complaint: Option<String>,
}

impl<B: Broker> Follower<B> {
    /// Tells the run of the partition, which starts where it is durable.
    pub fn begin(
        broker: Arc<B>,
        partition: Partition,
        reading: Reading,
        inbox: Inbox,
        sender: PartitionSender,
        orders: watch::Receiver<Orders>,
    ) -> Self {
        let position = orders.borrow().durable;
        sender.send(Delivery::Begin {
            name: partition.name.clone(),
            origin: partition.origin.clone(),
            start: position,
        });
        Self {
            broker,
            partition,
            reading,
            inbox,
            sender,
            orders,
            position,
            waiting_since: None,
            standing: Standing::Reading,
            backoff: Backoff::new(FIRST_PAUSE, LONGEST_PAUSE),
            complaint: None,
        }
    }

    /// Runs until it is told to stop. `first` is a session that is open already.
    pub async fn run(mut self, mut first: Option<B::Session>) -> Result<()> {
        loop {
            let opened = match first.take() {
                Some(session) => Ok(session),
                None => tokio::select! {
                    opened = sleep(self.backoff.pause()).then(|()| self.broker.open(&self.partition, self.position)) => opened,
                    _ = self.orders.wait_for(|orders| orders.stop) => return Ok(()),
                },
            };
            let error = match opened {
                Ok(session) => match self.follow(session).await {
                    Ok(()) => return Ok(()),
                    Err(error) => error,
                },
                Err(error) => error,
            };
            // A run that is meant to end does not wait for someone to mend a login or a queue.
            if self.reading.until_caught_up && error.kind != ErrorKind::Unavailable {
                return Err(error);
            }
            self.note_outage(&error);
        }
    }

    fn note_outage(&mut self, error: &Error) {
        self.backoff.fail();
        if self.complaint.as_ref() != Some(&error.message) {
            tracing::warn!("{} cannot be read, and weir keeps trying: {error}", self.partition.name);
            self.complaint = Some(error.message.clone());
        }
        (self.reading.health)(&self.partition.name, false);
        self.tell(Standing::Unknown);
    }

    /// Reads one session until it fails, or the run stops.
    async fn follow(&mut self, mut session: B::Session) -> Result<()> {
        if self.complaint.take().is_some() {
            tracing::info!("{} can be read again", self.partition.name);
        }
        (self.reading.health)(&self.partition.name, true);
        self.tell(Standing::Reading);
        self.orders.mark_changed();
        let opened = Instant::now();
        loop {
            let wants_more = self.standing != Standing::Finished && !self.inbox.is_closed();
            let is_reading = wants_more && self.sender.has_room();
            session.tend(is_reading).await?;
            let mut messages = Vec::new();
            tokio::select! {
                biased;
                changed = self.orders.changed() => {
                    let orders = *self.orders.borrow_and_update();
                    if orders.stop || changed.is_err() {
                        self.close(session, orders.durable).await;
                        return Ok(());
                    }
                    session.acknowledge(orders.durable).await?;
                    self.waiting_since = (orders.durable != self.position).then(Instant::now);
                }
                received = session.receive(&mut messages), if is_reading => {
                    let received = received.and_then(|()| receive_waiting(&mut session, &mut messages));
                    self.deliver(&messages)?;
                    received?;
                    // The other partitions share this thread.
                    tokio::task::yield_now().await;
                }
                () = sleep(if wants_more && !is_reading { ROOM_CHECK } else { TEND_INTERVAL }) => {}
            }
            // A session that is lost at once, as when another client has its name, does not end the back-off.
            if opened.elapsed() > LONGEST_PAUSE {
                self.backoff.succeed();
            }
            self.report(&session);
        }
    }

    async fn close(&self, mut session: B::Session, durable: Position) {
        let closing = async {
            session.acknowledge(durable).await?;
            session.close().await
        };
        let is_closed = matches!(timeout(CLOSE_TIMEOUT, closing).await, Ok(Ok(())));
        if !is_closed && self.partition.origin == Origin::Queue {
            tracing::warn!(
                "{} did not confirm the last acknowledgements, so some messages may come again",
                self.partition.name
            );
        }
    }

    fn deliver(&mut self, messages: &[Message]) -> Result<()> {
        let Some(last) = messages.last() else { return Ok(()) };
        let (parser, name, now) = (&self.reading.parser, &self.partition.name, now());
        let records = parse_all(messages.iter().collect(), |message: &Message| {
            message.record(parser, now, &|| format!("{name}, {}", B::place_of(message)))
        })?;
        self.sender.send(Delivery::Records(records));
        self.position = last.next;
        self.waiting_since.get_or_insert_with(Instant::now);
        self.standing = Standing::Reading;
        Ok(())
    }

    fn report(&mut self, session: &B::Session) {
        if let Some(end) = session.end() {
            self.sender.report_end(end);
        }
        let is_commit_slow = self.waiting_since.is_some_and(|since| since.elapsed() > SLOW_COMMIT);
        if self.reading.until_caught_up && session.has_read_backlog() {
            self.tell(Standing::Finished);
        } else if is_commit_slow && self.partition.origin == Origin::Queue {
            self.tell(Standing::Unknown);
        } else if session.is_at_end() {
            self.tell(Standing::CaughtUp);
        }
    }

    fn tell(&mut self, standing: Standing) {
        if self.standing == standing || self.standing == Standing::Finished || self.inbox.is_closed() {
            return;
        }
        self.standing = standing;
        match standing {
            Standing::Reading => {}
            Standing::CaughtUp => self.sender.send(Delivery::CaughtUp),
            Standing::Unknown => self.sender.send(Delivery::Unreachable),
            Standing::Finished => self.sender.send(Delivery::Finished),
        }
    }
}

/// Fills a batch with what has arrived already.
fn receive_waiting(session: &mut impl Session, messages: &mut Vec<Message>) -> Result<()> {
    let (mut counted, mut bytes) = (0, 0);
    loop {
        bytes += messages[counted..].iter().map(|message| message.payload.len()).sum::<usize>();
        counted = messages.len();
        if counted >= BATCH_MESSAGES || bytes >= BATCH_BYTES {
            return Ok(());
        }
        match session.receive(messages).now_or_never() {
            Some(received) => received?,
            None => return Ok(()),
        }
    }
}
