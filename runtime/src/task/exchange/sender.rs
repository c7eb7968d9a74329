//! A stage-1 task's side: sends stored events on to the stage-2 tasks that have their keys.
//!
//! A commit's batches are part of its outbox, so only what is in ODS for good is ever counted.

use weir_schemas::Millis;
use weir_schemas::event::Event;

use super::{Header, Load, ShardAssignment, message};
use crate::checkpoint::Message;
use crate::checkpoint::topology::shard_of;

/// Collects the events of one commit for each shard.
pub struct ExchangeSender {
    assignment: ShardAssignment,
    events: Vec<Vec<Event>>,
    bytes: usize,
    /// The shards of the event at hand.
    shards: Vec<u32>,
    /// What the last batches said of the time.
    told: Option<(Millis, bool)>,
    elapsed: Millis,
}

impl ExchangeSender {
    /// A sender with nothing to send yet.
    pub fn new(assignment: ShardAssignment) -> Self {
        Self {
            assignment,
            events: vec![Vec::new(); assignment.shards as usize],
            bytes: 0,
            shards: Vec::new(),
            told: None,
            elapsed: 0,
        }
    }

    /// Sends an event once to each shard that has one of the keys that `keys` visits.
    pub fn send(&mut self, event: Event, keys: impl FnOnce(&Event, &mut dyn FnMut(&str))) {
        keys(&event, &mut |key| self.shards.push(shard_of(key, self.assignment.shards)));
        self.shards.sort_unstable();
        self.shards.dedup();
        self.bytes += self.shards.len() * (event.key.len() + event.cells.len());
        let copies = std::iter::repeat_n(event, self.shards.len());
        self.shards.drain(..).zip(copies).for_each(|(shard, event)| self.events[shard as usize].push(event));
    }

    /// Makes the commit count as larger, for an event that costs stage 2 more than its size. Stage 2 takes each batch in
    /// one commit.
    pub fn add_weight(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    /// This much time has passed with every source partition idle.
    pub fn drift(&mut self, elapsed: Millis) {
        self.elapsed += elapsed;
    }

    /// About how much it has to send with the next commit.
    pub fn pending_bytes(&self) -> usize {
        self.bytes
    }

    /// Ends a commit: one batch for each shard, if there is anything to tell. `sent` counts such commits.
    pub fn seal(&mut self, high: Millis, idle: bool, sent: &mut u64) -> Vec<Message> {
        let is_news = self.told.replace((high, idle)) != Some((high, idle));
        let (bytes, elapsed) = (std::mem::take(&mut self.bytes), std::mem::take(&mut self.elapsed));
        if !is_news && bytes == 0 && elapsed == 0 {
            return Vec::new();
        }
        *sent += 1;
        let (generation, sender) = (self.assignment.generation, self.assignment.task());
        let header =
            Header { generation, sender, topic: None, from: *sent - 1, to: *sent, end: None, high, idle, elapsed };
        let loads = self.events.iter_mut().map(|events| Load::Events(std::mem::take(events)));
        loads.enumerate().map(|(shard, load)| message(shard, &header, &load)).collect()
    }
}
