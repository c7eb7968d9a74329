//! The time from handing an event to a Kafka producer until its ODS row can be read. A figure is never too low: it
//! includes the wait for the next poll, and a sample that does not arrive is an error.

use std::collections::{BTreeMap, HashMap};
use std::io::BufRead;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hbase_thrift::hbase::THbaseSyncClient;
use rdkafka::ClientConfig;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, ThreadedProducer};
use serde_json::{Value, json};

use crate::events::{self, Event};
use crate::gateway::{self, Ods};

/// More samples or faster polls would take CPU from what is measured.
const SAMPLE_EVERY: usize = 97;
const POLL_EVERY: Duration = Duration::from_millis(25);
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Probe {
    file: PathBuf,
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    topic: String,
    /// Events a second
    #[arg(long, default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    #[command(flatten)]
    ods: Ods,
}

/// A row key, and when its event was sent.
type Sample = (String, Instant);

impl Probe {
    pub fn run(&self) -> Result<Value> {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", &self.brokers).set("compression.type", "gzip");
        let producer: ThreadedProducer<DefaultProducerContext> = settings.create()?;
        let mut lines = events::open(&self.file)?.lines();
        let send =
            |line: &str| producer.send(BaseRecord::<(), _>::to(&self.topic).payload(line)).map_err(|(error, _)| error);

        // The first event shows that weir has started and is reading.
        let first = lines.next().context("the file is empty")??;
        let (samples, sent) = mpsc::channel();
        samples.send((Event::parse(&first)?.key(), Instant::now()))?;
        drop(samples);
        send(&first)?;
        self.watch(sent)?;

        let (samples, sent) = mpsc::channel();
        let (events, took, mut delays) = thread::scope(|scope| {
            let watcher = scope.spawn(|| self.watch(sent));
            let (start, mut events) = (Instant::now(), 0);
            for line in lines {
                let line = line?;
                if events % SAMPLE_EVERY == 0 {
                    // Timed from when it was due, so that a stalled producer hides nothing.
                    let due = start + Duration::from_secs_f64(events as f64 / f64::from(self.rate));
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    if samples.send((Event::parse(&line)?.key(), due)).is_err() {
                        break;
                    }
                }
                send(&line)?;
                events += 1;
            }
            drop(samples);
            anyhow::Ok((events, start.elapsed(), gateway::join(watcher)?))
        })?;

        ensure!(!delays.is_empty(), "the file has too few events");
        delays.sort();
        let percentile = |percent: usize| delays[(delays.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
        Ok(json!({
            "events": events, "rate": events as f64 / took.as_secs_f64(), "samples": delays.len(),
            "p50_ms": percentile(50), "p99_ms": percentile(99), "max_ms": percentile(100),
        }))
    }

    /// Polls for each sample's row until the sender is done and all are found.
    fn watch(&self, sent: Receiver<Sample>) -> Result<Vec<Duration>> {
        let mut client = self.ods.connect()?;
        let (mut awaited, mut delays) = (HashMap::new(), Vec::new());
        loop {
            if awaited.is_empty() {
                let Ok((key, at)) = sent.recv() else { return Ok(delays) };
                awaited.insert(key, at);
            }
            thread::sleep(POLL_EVERY);
            awaited.extend(sent.try_iter());
            let keys = awaited.keys().map(|key| key.as_bytes().to_vec()).collect();
            for row in client.get_rows(self.ods.table(), keys, BTreeMap::new()).map_err(gateway::refused)? {
                let key = String::from_utf8(row.row.unwrap_or_default())?;
                delays.extend(awaited.remove(&key).map(|at| at.elapsed()));
            }
            ensure!(awaited.values().all(|at| at.elapsed() < TIMEOUT), "a row did not reach HBase in {TIMEOUT:?}");
        }
    }
}
