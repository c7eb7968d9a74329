//! The input of a process that is not in a cluster: files or Kafka, and what is submitted over HTTP.

use std::sync::Arc;
use std::time::Duration;

use weir_ingest::inbox::{Delivery, Inbox, Origin};
use weir_ingest::parse::Parser;
use weir_ingest::record::Position;
use weir_ingest::{files, kafka};
use weir_schemas::config::Config;
use weir_schemas::{Error, ErrorKind, Millis, Result};

use super::Options;
use super::driver::{Fed, Input};
use super::handle::{Handle, Submission};
use super::merge::Merger;
use super::owner::{Owner, Watched};
use crate::counts::Counts;
use crate::task::Step;

/// Steps for one turn: few enough to stay in the processor's cache, or, while the task reads the store, enough to batch
/// that.
const TURN: usize = 256;
const READING_TURN: usize = 4096;

pub struct Sources<'a> {
    options: &'a Options,
    handle: &'a Handle,
    inbox: Inbox,
    merger: Merger,
    kafka: Option<kafka::Reader>,
    http_lane: Option<usize>,
    /// The last commit whose offsets the Kafka group was told.
    commits_told: u64,
    /// A source's error, held until what was read before it is committed.
    pub failure: Option<Error>,
}

impl<'a> Sources<'a> {
    pub fn start(
        config: &Config,
        options: &'a Options,
        parser: &Arc<Parser>,
        handle: &'a Handle,
        owner: &Owner,
    ) -> Result<Self> {
        let (inbox, task) = (Inbox::default(), owner.watched.task.read());
        let mut reader = None;
        if !options.files.is_empty() {
            files::start(&options.files, task.marks(), parser.clone(), &inbox)?;
        } else if let Some(settings) = &config.source.kafka {
            let positions = task.progress().next_offsets().map(|(topic, partition, next)| ((topic, partition), next));
            let (positions, once) = (positions.collect(), options.until_caught_up);
            // The brokers answered at first contact, so this is an outage like any other.
            while reader.is_none() && handle.stopping_for().is_none() {
                match kafka::start(settings, &positions, once, parser.clone(), &inbox) {
                    Err(error) if error.kind == ErrorKind::Unavailable => tracing::warn!("weir keeps trying: {error}"),
                    started => reader = Some(started?),
                }
            }
        }
        let mut merger = Merger::new(inbox.clone(), &config.time);
        let http_lane = options.listening.then(|| {
            let lane = inbox.open_lane();
            lane.send(Delivery::Begin { name: "http".into(), origin: Origin::Stream, start: Position::default() });
            lane.send(Delivery::CaughtUp);
            // Beside another source, the API may be there only for the console.
            if lane.index() > 0 {
                merger.presume_quiet(lane.index());
            }
            handle.set_taker(Some(inbox.clone()));
            lane.index()
        });
        Ok(Self { options, handle, inbox, merger, kafka: reader, http_lane, commits_told: 0, failure: None })
    }

    /// Moves the Kafka group's offsets up to the last published commit. They are for lag dashboards, not for recovery.
    pub fn tell_group(&mut self, watched: &Watched) {
        let report = watched.report.lock();
        if let Some(reader) = self.kafka.as_ref().filter(|_| report.commits > self.commits_told) {
            self.commits_told = report.commits;
            reader.committed(report.progress.next_offsets().collect());
        }
    }

    fn take_submissions(&mut self, lane: usize, owner: &mut Owner) -> Result<()> {
        for (submission, receipt) in self.handle.take_submissions() {
            let step = match submission {
                Submission::Record(record) => self.merger.step_of(lane, record),
                Submission::Replay { reject, items } => Step::Replay { reject, items },
            };
            owner.finish([])?;
            let before = owner.watched.task.read().taken();
            owner.finish([step])?;
            let after = owner.watched.task.read().taken();
            let [stored, duplicate, rejected, empty] = std::array::from_fn(|outcome| after[outcome] - before[outcome]);
            let read = stored + duplicate + rejected + empty;
            let counts = Counts { read, stored, duplicate, rejected, empty, ..Counts::default() };
            owner.when_published(Box::new(move || receipt(counts)));
        }
        Ok(())
    }

    fn has_ended(&self) -> bool {
        let ends = !self.options.files.is_empty() || self.options.until_caught_up;
        ends && self.merger.have_finished((0..self.inbox.lanes()).filter(|lane| Some(*lane) != self.http_lane))
    }
}

impl Input for Sources<'_> {
    fn feed(&mut self, owner: &mut Owner, elapsed: Millis) -> Result<Fed> {
        self.tell_group(&owner.watched);
        self.failure = self.inbox.failure();
        if self.failure.is_some() {
            self.stop();
        }
        let mut steps = self.merger.steps(if owner.is_reading() { READING_TURN } else { TURN }, elapsed);
        let mut fed = match steps.iter().any(|step| matches!(step, Step::Record { .. })) {
            true => Fed::Records,
            false if self.failure.is_some() => Fed::Ended,
            false => Fed::Nothing,
        };
        // A reader that was stopped may finish its lane early, which is not the end of its file.
        if self.has_ended() && !self.inbox.is_closed() && self.inbox.failure().is_none() {
            steps.extend((!self.options.files.is_empty() && !self.options.keep_open).then_some(Step::End));
            fed = Fed::Ended;
        }
        let mut task = owner.watched.task.write();
        (0..self.inbox.lanes()).for_each(|lane| task.set_end(lane, self.inbox.end(lane)));
        task.feed(steps);
        drop(task);
        if let Some(lane) = self.http_lane.filter(|_| fed != Fed::Ended) {
            self.take_submissions(lane, owner)?;
        }
        Ok(fed)
    }

    fn wait(&mut self, timeout: Duration) {
        self.inbox.wait(timeout);
    }

    fn take_caught_up(&mut self) -> bool {
        self.merger.take_caught_up()
    }

    fn stop(&mut self) {
        self.handle.set_taker(None);
        self.inbox.close();
        self.merger.hurry();
    }
}

impl Drop for Sources<'_> {
    fn drop(&mut self) {
        self.stop();
        self.kafka.take().into_iter().for_each(kafka::Reader::stop);
    }
}
