//! Kafka as a source: every committed record of every partition, in order, from the positions that it is given.
//!
//! Partitions are assigned, not subscribed to: a lease in the store decides who runs. The group's offsets only trail
//! the checkpoint. Each partition has its own queue, so a full one holds no other back.

mod client;
pub mod decode;
mod forward;
mod forward_error;
mod framing;
mod landmarks;
mod observer;
mod offsets;
mod options;
mod poll;
mod probe;
#[cfg_attr(not(feature = "avro"), path = "without_avro.rs")]
mod registry;
mod survey;
mod unverified;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::{ClientConfig, Offset};
use weir_schemas::Result;
use weir_schemas::config::Kafka;
use weir_support::kafka::{client_config, create, set_default};

use self::client::Client;
use self::decode::Decoder;
pub use self::forward::Forwarder;
pub use self::forward_error::ForwardError;
use self::landmarks::Landmarks;
pub use self::observer::{Landmark, Observer};
use self::offsets::Gaps;
pub use self::options::ReadOptions;
use self::poll::Poller;
pub use self::probe::Probe;
use self::registry::Registry;
use self::survey::{Bounds, Offsets, Surveyor};
use self::watch::Watcher;
use crate::parse::Parser;
use crate::source::inbox::Inbox;
use crate::source::spawn;

/// What librdkafka's queues hold before it stops fetching. The fetch under way comes on top.
const QUEUED_BYTES: usize = 4 << 20;
const STOP_DEADLINE: Duration = Duration::from_secs(2);

/// What a reader and its two threads share.
#[derive(Default)]
struct Control {
    stopped: AtomicBool,
    woken: Mutex<bool>,
    alarm: Condvar,
    /// The latest offsets that the group has yet to be told.
    trailing: Mutex<Offsets>,
    /// Whether a partition waits to be told where it can go on.
    has_lost_position: AtomicBool,
    /// For each partition that is read from its start again, how far it had been read.
    abandoned: Mutex<Offsets>,
}

impl Control {
    fn wake(&self) {
        *self.woken.lock() = true;
        self.alarm.notify_one();
    }

    fn nap(&self, longest: Duration) {
        let mut woken = self.woken.lock();
        if !*woken {
            self.alarm.wait_for(&mut woken, longest);
        }
        *woken = false;
    }

    /// Unlike a nap, it is not ended by a message that arrives.
    #[cfg(feature = "avro")]
    fn sleep(&self, pause: Duration) {
        let until = std::time::Instant::now() + pause;
        let mut woken = self.woken.lock();
        while !self.is_stopped() && !self.alarm.wait_until(&mut woken, until).timed_out() {}
    }

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}

/// Stops the threads when it is dropped, without waiting for them.
pub struct Reader {
    control: Arc<Control>,
    /// Dropped to end the surveying thread.
    running: Option<Sender<()>>,
    /// Disconnects when the last offsets have been sent.
    ended: Mutex<Receiver<()>>,
}

/// First contact: fails within about 10 s, with the address and what to do, unless every partition can be read.
/// Gives where each ends.
pub fn check(settings: &Kafka) -> Result<BTreeMap<(String, i32), u64>> {
    Registry::of(settings)?;
    let surveyor = Surveyor::new(settings)?;
    let contact = surveyor.first_contact();
    // Closing a client can hang.
    std::thread::spawn(move || drop(surveyor));
    contact
}

/// Opens each partition in the inbox, and reads in the background. It fails as [`check`] does, before it opens any, and
/// may then be called again. Once it has returned, outages are reported and waited out.
pub fn start(
    settings: &Kafka,
    options: &ReadOptions,
    parser: Arc<Parser>,
    observer: Arc<dyn Observer>,
    inbox: &Inbox,
) -> Result<Reader> {
    let ReadOptions { only, positions, until_caught_up } = options;
    let decoder = Decoder { parser, registry: Registry::of(settings)? };
    let surveyor = Surveyor { only: only.clone(), ..Surveyor::new(settings)? };
    let ends = surveyor.first_contact()?;
    observer.surveyed(&ends, true);
    let gaps = Gaps::new(settings, only.is_some(), observer.clone());
    let mut landmarks = Landmarks::load(observer.clone(), positions)?;
    let firsts = surveyor.offsets_at(ends.keys(), Offset::Beginning)?;
    let bounds = Bounds { renewed: landmarks.check(&surveyor, &firsts, &ends)?, firsts };
    let starts = offsets::resolve(&surveyor, &gaps, positions, &bounds, &ends)?;
    landmarks.save();
    let consumer: Arc<Client> = Arc::new(create(&consumer_config(settings, ends.len()))?);
    let control = Arc::new(Control::default());
    let abandoned = positions.iter().filter(|(key, _)| bounds.renewed.contains(&key.0));
    control.abandoned.lock().extend(abandoned.map(|(key, position)| (key.clone(), *position)));
    let mut poller = Poller::new(consumer, decoder, inbox.clone(), control.clone(), gaps.clone(), *until_caught_up);
    poller.assign(&starts, &ends)?;

    let ((running, stopping), (ending, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    let reader = Reader { control: control.clone(), running: Some(running), ended: Mutex::new(ended) };
    let (found, surveys) = mpsc::sync_channel(4);
    spawn("weir-kafka", inbox, move || poller.run(&surveys))?;
    let mut watcher = Watcher { surveyor, landmarks, gaps, observer, control, committed: positions.clone(), ends };
    spawn("weir-survey", inbox, move || {
        let watched = watcher.run(&found, &stopping);
        // Before the client closes, which can hang.
        drop(ending);
        watched
    })?;
    Ok(reader)
}

fn consumer_config(settings: &Kafka, partitions: usize) -> ClientConfig {
    let mut config = client_config(&settings.brokers, &settings.properties);
    config.set("group.id", &settings.group).set("enable.partition.eof", "true");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    set_default(&mut config, "isolation.level", "read_committed");
    // librdkafka would apply the user's setting in silence, and with `latest` skip records that are still there.
    config.set(offsets::RESET, "error");
    // With a queue for each partition these limits are for each, and a fetch is measured before it is unpacked.
    let queued = (QUEUED_BYTES / partitions.max(1)).max(64 << 10);
    set_default(&mut config, "queued.max.messages.kbytes", queued >> 10);
    set_default(&mut config, "queued.min.messages", queued / 512);
    set_default(&mut config, "max.partition.fetch.bytes", (queued / 4).clamp(16 << 10, 1 << 20));
    // The default, a second, would starve a partition whose small queue was full for a moment.
    set_default(&mut config, "fetch.queue.backoff.ms", 10);
    // So would a long wait for other partitions that are at their end, since a broker has one fetch at a time.
    set_default(&mut config, "fetch.wait.max.ms", 50);
    config
}

impl Reader {
    /// Notes offsets that a checkpoint holds. The group is told within a second, for lag dashboards.
    pub fn committed(&self, offsets: Vec<(String, i32, u64)>) {
        self.control
            .trailing
            .lock()
            .extend(offsets.into_iter().map(|(topic, partition, offset)| ((topic, partition), offset)));
    }

    /// Stops reading, and waits up to 2 s for the group to be told the last offsets.
    pub fn stop(mut self) {
        self.running = None;
        let _ = self.ended.lock().recv_timeout(STOP_DEADLINE);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.control.stopped.store(true, Ordering::Relaxed);
        self.control.wake();
    }
}
