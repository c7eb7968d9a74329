//! Kafka as a source: every committed record of every partition, in order, from the positions that it is given.
//!
//! Partitions are assigned, not subscribed to: a lease in the store decides who runs. The group's offsets only trail
//! the checkpoint. Each partition has its own queue and lane, so a full lane holds no other back.

mod client;
pub mod decode;
mod offsets;
mod poll;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::{ClientConfig, Offset};
use weir_schemas::Result;
use weir_schemas::config::Kafka;

use self::client::Client;
pub use self::client::{client_config, refused_settings, set_default};
use self::poll::Poller;
use self::survey::{Offsets, Survey, Surveyor};
use crate::inbox::Inbox;
use crate::parse::Parser;
use crate::spawn;

/// What librdkafka's queues hold before it stops fetching. The fetch under way comes on top.
const QUEUED_BYTES: usize = 4 << 20;
const SURVEY_EVERY: Duration = Duration::from_secs(1);
const STOP_DEADLINE: Duration = Duration::from_secs(2);

/// How other threads reach the polling one.
#[derive(Default)]
struct Control {
    stopped: AtomicBool,
    woken: Mutex<bool>,
    alarm: Condvar,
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

    fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }
}

/// Stops the threads when it is dropped, without waiting for them.
pub struct Reader {
    control: Arc<Control>,
    /// The latest offsets that the group has yet to be told.
    trailing: Arc<Mutex<Offsets>>,
    /// Dropped to end the surveying thread.
    running: Option<Sender<()>>,
    /// Disconnects when the last offsets have been sent.
    ended: Mutex<Receiver<()>>,
}

/// First contact: fails within about 10 s, with the address and what to do, unless every partition can be read.
/// Gives where each ends.
pub fn check(settings: &Kafka) -> Result<BTreeMap<(String, i32), u64>> {
    let surveyor = Surveyor::new(settings)?;
    let contact = surveyor.first_contact();
    // Closing a client can hang.
    std::thread::spawn(move || drop(surveyor));
    contact
}

/// Opens a lane for each partition and reads in the background. It fails as [`check`] does, before it opens any lane,
/// and may then be called again. Once it has returned, outages are reported and waited out.
pub fn start(
    settings: &Kafka,
    positions: &BTreeMap<(String, i32), u64>,
    until_caught_up: bool,
    parser: Arc<Parser>,
    inbox: &Inbox,
) -> Result<Reader> {
    start_on(settings, None, positions, until_caught_up, parser, inbox)
}

/// As [`start`], on `only` these partitions if any are given.
pub fn start_on(
    settings: &Kafka,
    only: Option<&BTreeSet<(String, i32)>>,
    positions: &BTreeMap<(String, i32), u64>,
    until_caught_up: bool,
    parser: Arc<Parser>,
    inbox: &Inbox,
) -> Result<Reader> {
    let surveyor = Surveyor { only: only.cloned(), ..Surveyor::new(settings)? };
    let ends = surveyor.first_contact()?;
    let starts = offsets::resolve(&surveyor, positions, &ends)?;
    let consumer: Arc<Client> = Arc::new(client::create(&consumer_config(settings, ends.len()))?);
    let control = Arc::new(Control::default());
    let mut poller = Poller::new(consumer, parser, inbox.clone(), control.clone(), until_caught_up);
    poller.assign(&starts, &ends)?;

    let ((running, stopping), (ending, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    let reader = Reader { control, trailing: Arc::default(), running: Some(running), ended: Mutex::new(ended) };
    let (found, surveys) = mpsc::sync_channel(4);
    spawn("weir-kafka", inbox, move || poller.run(&surveys))?;
    let trailing = reader.trailing.clone();
    spawn("weir-survey", inbox, move || {
        watch(&surveyor, &found, &trailing, &stopping);
        tell_group(&surveyor, &trailing, CommitMode::Sync);
        drop(ending);
        Ok(())
    })?;
    Ok(reader)
}

fn consumer_config(settings: &Kafka, partitions: usize) -> ClientConfig {
    let mut config = client_config(&settings.brokers, &settings.properties);
    config.set("group.id", &settings.group).set("enable.partition.eof", "true");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    set_default(&mut config, "isolation.level", "read_committed");
    set_default(&mut config, offsets::RESET, "error");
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

/// Surveys the brokers until the reader stops, and logs each outage once.
fn watch(surveyor: &Surveyor, found: &SyncSender<Survey>, trailing: &Mutex<Offsets>, stopping: &Receiver<()>) {
    let mut is_out = false;
    while stopping.recv_timeout(SURVEY_EVERY) == Err(RecvTimeoutError::Timeout) {
        let survey = surveyor.survey();
        match (&survey.trouble, is_out) {
            (Some(trouble), false) => tracing::warn!("Kafka is unreachable, and weir will keep trying: {trouble}"),
            (None, true) => tracing::info!("Kafka at {} is back", surveyor.settings.brokers),
            _ => {}
        }
        is_out = survey.trouble.is_some();
        // If the poller is behind or gone, the next survey serves as well.
        let _ = found.try_send(survey);
        if !is_out {
            tell_group(surveyor, trailing, CommitMode::Async);
        }
    }
}

/// Nothing depends on the group's offsets, so a failure is only logged.
fn tell_group(surveyor: &Surveyor, trailing: &Mutex<Offsets>, mode: CommitMode) {
    let offsets = std::mem::take(&mut *trailing.lock());
    let list = survey::list(offsets.iter().map(|(key, offset)| (key, Offset::Offset(*offset as i64))));
    if !offsets.is_empty()
        && let Err(error) = list.and_then(|list| surveyor.client.commit(&list, mode))
    {
        tracing::debug!("cannot commit the group's offsets: {error}");
    }
}

impl Reader {
    /// Notes offsets that a checkpoint holds. The group is told within a second, for lag dashboards.
    pub fn committed(&self, offsets: Vec<(String, i32, u64)>) {
        self.trailing.lock().extend(offsets.into_iter().map(|(topic, partition, offset)| ((topic, partition), offset)));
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
