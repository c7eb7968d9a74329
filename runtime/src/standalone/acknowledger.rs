//! Has brokers told, in bulk and only after the commit, how far their partitions are durable.

use std::collections::{BTreeMap, BTreeSet};

use weir_ingest::record::Position;
use weir_ingest::source::Source;
use weir_ingest::source::inbox::Origin;
use weir_schemas::Result;

use crate::task::Step;
use crate::task::driver::Driver;
use crate::worker::runner::TaskRunner;

#[derive(Default)]
pub struct Acknowledger {
    /// The partitions whose broker sends no more once a window of messages waits. Their commits must not linger.
    queues: BTreeSet<usize>,
    /// How far each partition has been fed since the last call of [`Self::arrange`].
    fed: BTreeMap<usize, Position>,
}

impl Acknowledger {
    /// Sees a step that is about to be fed to the task.
    pub fn note(&mut self, step: &Step) {
        match step {
            Step::Begin { lane, origin: Origin::Queue, .. } => _ = self.queues.insert(*lane),
            Step::Record { lane, record } => _ = self.fed.insert(*lane, record.next),
            _ => {}
        }
    }

    /// Has the records that were fed acknowledged once they are in the tables.
    pub fn arrange(&mut self, sources: &[Box<dyn Source>], runner: &mut TaskRunner) -> Result<()> {
        for (partition, through) in std::mem::take(&mut self.fed) {
            let Some(acknowledge) = sources.iter().find_map(|source| source.acknowledgement(partition, through)) else {
                continue;
            };
            // A commit holds the steps that the task has taken, and not those that wait for it.
            runner.finish([])?;
            if self.queues.contains(&partition) {
                runner.when_published(acknowledge);
            } else {
                runner.whenever_published(acknowledge);
            }
        }
        Ok(())
    }
}
