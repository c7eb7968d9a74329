//! The reader's second thread: surveys the brokers, checks the landmarks, and tells the group how far the run is.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use weir_schemas::Result;

use super::Control;
use super::landmarks::Landmarks;
use super::observer::Observer;
use super::offsets::Gaps;
use super::survey::{self, Bounds, Offsets, Survey, Surveyor};

const SURVEY_EVERY: Duration = Duration::from_secs(1);
const CHECK_EVERY: Duration = Duration::from_secs(10);

pub struct Watcher {
    pub surveyor: Surveyor,
    pub landmarks: Landmarks,
    pub gaps: Gaps,
    pub observer: Arc<dyn Observer>,
    pub control: Arc<Control>,
    /// The positions in the checkpoint.
    pub committed: Offsets,
    /// As of the last check of the landmarks.
    pub ends: Offsets,
}

impl Watcher {
    /// Runs until `stopping` disconnects, and logs each outage once.
    pub fn run(&mut self, found: &SyncSender<Survey>, stopping: &Receiver<()>) -> Result<()> {
        let (mut is_out, mut checked_at) = (false, Some(Instant::now()));
        while stopping.recv_timeout(SURVEY_EVERY) == Err(RecvTimeoutError::Timeout) {
            let mut survey = self.surveyor.survey();
            self.observer.surveyed(&survey.ends, survey.trouble.is_none());
            // A cluster's probe does the logging.
            if self.surveyor.only.is_none() {
                survey.log_change(is_out, &self.surveyor.settings);
            }
            is_out = survey.trouble.is_some();
            let is_answered = survey.is_answered();
            if !is_answered {
                // A topic may be another one when the brokers are back.
                checked_at = None;
            } else if checked_at.is_none_or(|at| at.elapsed() >= CHECK_EVERY) || self.has_doubts(&survey.ends) {
                survey.bounds = self.check(&survey.ends)?;
                checked_at = survey.bounds.is_some().then(Instant::now);
            }
            // If the poller is behind, the next survey serves as well, unless this one has found a new topic.
            if survey.bounds.as_ref().is_some_and(|bounds| !bounds.renewed.is_empty()) {
                let _ = found.send(survey);
            } else {
                let _ = found.try_send(survey);
            }
            if is_answered {
                self.follow_checkpoint(CommitMode::Async);
            }
        }
        self.follow_checkpoint(CommitMode::Sync);
        Ok(())
    }

    /// Whether the landmarks have to be checked ahead of their time.
    fn has_doubts(&self, ends: &Offsets) -> bool {
        self.control.has_lost_position.load(Ordering::Relaxed)
            || !ends.keys().eq(self.ends.keys())
            || self.landmarks.is_check_due(ends, &self.ends)
    }

    /// `None` if the brokers did not answer.
    fn check(&mut self, ends: &Offsets) -> Result<Option<Bounds>> {
        let checked = self
            .surveyor
            .offsets_at(ends.keys(), Offset::Beginning)
            .and_then(|firsts| Ok(Bounds { renewed: self.landmarks.check(&self.surveyor, &firsts, ends)?, firsts }));
        let Ok(bounds) = checked.inspect_err(|error| tracing::debug!("cannot check the landmarks: {error}")) else {
            return Ok(None);
        };
        for topic in &bounds.renewed {
            self.gaps.accept_new_topic(topic)?;
        }
        self.ends = ends.clone();
        Ok(Some(bounds))
    }

    /// Nothing depends on the group's offsets, so a failure is only logged.
    fn follow_checkpoint(&mut self, mode: CommitMode) {
        let offsets = std::mem::take(&mut *self.control.trailing.lock());
        let abandoned = self.control.abandoned.lock().clone();
        self.landmarks.release(|topic| {
            let reported = || offsets.iter().filter(|(key, _)| key.0 == topic && abandoned.contains_key(*key));
            // A position in the old topic lies between the last that was committed and the one at which reading left it.
            let is_new = |(key, offset)| self.committed.get(key) > Some(offset) || abandoned.get(key) < Some(offset);
            // One that is the new topic's end cannot be told from an old one, and need not be.
            let is_at_end = |(key, offset)| self.ends.get(key) == Some(offset);
            reported().any(is_new) || reported().next().is_some() && reported().all(is_at_end)
        });
        self.landmarks.save();
        let list = survey::list(offsets.iter().map(|(key, offset)| (key, Offset::Offset(*offset as i64))));
        if !offsets.is_empty()
            && let Err(error) = list.and_then(|list| self.surveyor.client.commit(&list, mode))
        {
            tracing::debug!("cannot commit the group's offsets: {error}");
        }
        self.committed.extend(offsets);
    }
}
