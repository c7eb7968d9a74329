//! The pointers of all of a store's tasks, read at one time by a process that owns none of them.
//!
//! Each row carries the timestamp of its commit, so these also say which rows agree with each other while a run goes on.

use std::collections::BTreeMap;
use std::ops::Range;

use weir_schemas::config::Config;
use weir_schemas::grid::Index;
use weir_schemas::{Millis, Result};
use weir_store::Store;

use crate::counts::Counts;
use crate::journal::Pointer;
use crate::progress::{Frontier, Progress};
use crate::shards::{Division, Record, Stage};

#[derive(Clone)]
pub struct Snapshot {
    pub division: Division,
    /// By task name: those of stage 1, then those of stage 2. One process has one, for both.
    pub tasks: Vec<(String, Pointer)>,
}

impl Snapshot {
    pub fn read(store: &dyn Store) -> Result<Self> {
        Self::read_as(store, Record::read(store)?.map(|record| record.division).unwrap_or_default())
    }

    pub fn read_as(store: &dyn Store, division: Division) -> Result<Self> {
        let mut names = [Stage::Ingest, Stage::Aggregate].map(|stage| division.tasks(stage)).concat();
        names.dedup();
        let pointers = Pointer::read_all(store, &names)?;
        Ok(Self { division, tasks: names.into_iter().zip(pointers).collect() })
    }

    /// By shard.
    pub fn stage(&self, stage: Stage) -> &[(String, Pointer)] {
        let shards = self.division.0.unwrap_or(1) as usize;
        match stage {
            Stage::Ingest => &self.tasks[..shards],
            Stage::Aggregate => &self.tasks[self.tasks.len() - shards..],
        }
    }

    pub fn pointers(&self, stage: Stage) -> impl Iterator<Item = &Pointer> {
        self.stage(stage).iter().map(|(_, pointer)| pointer)
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        self.tasks.iter().for_each(|(_, pointer)| counts.add(&pointer.progress.counts));
        counts
    }

    /// In a cluster: how far every stage-1 task has taken a source partition. `None` if one has yet to hear of it.
    pub fn taken(&self, partition: &str) -> Option<u64> {
        self.pointers(Stage::Ingest).map(|pointer| Some(pointer.progress.senders.get(partition)?.next)).min()?
    }

    /// In a cluster: the most batches that any stage-2 task has yet to take of what one stage-1 task had sent at `then`.
    pub fn batches_behind(&self, then: &Self) -> u64 {
        let behind = |taker: &Pointer, (name, sender): &(String, Pointer)| {
            sender.progress.sent.saturating_sub(taker.progress.senders.get(name).map_or(0, |taken| taken.next))
        };
        let pairs = self
            .pointers(Stage::Aggregate)
            .flat_map(|taker| then.stage(Stage::Ingest).iter().map(move |sender| (taker, sender)));
        pairs.map(|(taker, sender)| behind(taker, sender)).max().unwrap_or_default()
    }

    /// What stage 2 has made, in all tasks together.
    pub fn judged(&self) -> Progress {
        let mut all = Progress::default();
        self.pointers(Stage::Aggregate).for_each(|pointer| all.add_windows(&pointer.progress));
        all
    }

    pub fn windows(&self) -> BTreeMap<String, Frontier> {
        self.judged().aggregations
    }

    /// The lowest of any task with windows.
    pub fn watermark(&self) -> Option<Millis> {
        self.pointers(Stage::Aggregate).map(|pointer| pointer.progress.watermark).min()?
    }

    /// Holds the time of every stored event.
    pub fn events(&self) -> Option<Range<Millis>> {
        let periods = self.pointers(Stage::Ingest).filter_map(|pointer| pointer.progress.events.clone());
        periods.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// Windows that start before this may have lost rows to retention.
    pub fn whole_from(&self, config: &Config, now: Millis) -> Option<Millis> {
        self.tasks.iter().filter_map(|(_, pointer)| pointer.progress.whole_from(config, now)).max()
    }

    /// As of what each task has published. A task that has not run this aggregation has no rows in it.
    fn frontiers(&self, aggregation: &str) -> impl Iterator<Item = &Frontier> {
        self.pointers(Stage::Aggregate).filter_map(move |pointer| pointer.published.aggregations.get(aggregation))
    }

    /// Every earlier window has closed, and its rows are in the table. `None` if the aggregation has never run.
    pub fn first_open(&self, aggregation: &str) -> Option<Index> {
        self.frontiers(aggregation).map(|frontier| frontier.first_open).min()
    }

    /// Whether the table has the open windows too, as they were at the published commits.
    pub fn has_open_rows(&self, aggregation: &str) -> bool {
        self.frontiers(aggregation).all(|frontier| frontier.open_written)
    }

    /// The timestamp up to which the rows of a series are settled.
    pub fn stamp_of(&self, series: &str) -> Millis {
        self.stage(Stage::Aggregate)[self.division.place_of(series)].1.published.stamp
    }

    /// Whether the settled rows of `key` have taken in an ODS row of this principal and timestamp.
    pub fn has_taken(&self, key: &str, principal: &str, stamp: Millis) -> bool {
        let published = &self.stage(Stage::Aggregate)[self.division.place_of(key)].1.published;
        match self.division.0 {
            None => stamp <= published.stamp,
            Some(_) => {
                let (sender, _) = &self.stage(Stage::Ingest)[self.division.place_of(principal)];
                published.senders.get(sender).is_some_and(|taken| stamp <= *taken)
            }
        }
    }
}
