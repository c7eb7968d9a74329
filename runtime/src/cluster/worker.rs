//! The threads of an instance, kept in step with what it is assigned.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use weir_schemas::{Error, Result};

use super::{Cluster, Job};
use crate::live::{self, Report};

struct Worker {
    dismissed: Arc<AtomicBool>,
    thread: JoinHandle<Result<Report>>,
}

pub struct Workers {
    cluster: Arc<Cluster>,
    workers: BTreeMap<Job, Worker>,
    /// What the workers that have ended had to tell.
    report: Report,
}

impl Workers {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, workers: BTreeMap::new(), report: Report::default() }
    }

    /// Starts the jobs that are new and dismisses the rest, without waiting. Fails if a worker has.
    pub fn assign(&mut self, jobs: &[Job]) -> Result<()> {
        let ended: Vec<_> = self.workers.extract_if(.., |_, worker| worker.thread.is_finished()).collect();
        ended.into_iter().try_for_each(|(_, worker)| self.collect(worker))?;
        for (job, worker) in &self.workers {
            worker.dismissed.fetch_or(!jobs.contains(job), Ordering::Relaxed);
        }
        for job in jobs {
            if !self.workers.contains_key(job) {
                let (cluster, dismissed) = (self.cluster.clone(), Arc::<AtomicBool>::default());
                let (started, flag) = (job.clone(), dismissed.clone());
                let thread = live::spawn("worker", move || live::or_bug(|| started.run(&cluster, &flag)))?;
                self.workers.insert(job.clone(), Worker { dismissed, thread });
            }
        }
        Ok(())
    }

    fn collect(&mut self, worker: Worker) -> Result<()> {
        let report = worker.thread.join().unwrap_or_else(|_| Err(Error::failure("a worker has crashed")))?;
        self.report.join(report);
        Ok(())
    }

    /// Dismisses all, and waits until they have committed.
    pub fn finish(mut self) -> Result<Report> {
        self.workers.values().for_each(|worker| worker.dismissed.store(true, Ordering::Relaxed));
        let workers = std::mem::take(&mut self.workers).into_values();
        let outcomes: Vec<_> = workers.map(|worker| self.collect(worker)).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| self.report)
    }
}
