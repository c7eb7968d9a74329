//! A stage-1 task's side: sends stored events on to the stage-2 tasks that have their keys.
//!
//! A commit's batches are part of its outbox, so only what is in ODS for good is ever counted.

use weir_schemas::Millis;
use weir_schemas::event::Event;

use super::{Header, Load, Seat, message};
use crate::journal::Message;
use crate::shards::shard_of;

pub struct Outlet {
    seat: Seat,
    events: Vec<Vec<Event>>,
    bytes: usize,
    /// The shards of the event at hand.
    shards: Vec<u32>,
    /// What the last batches said of the time.
    told: Option<(Millis, bool)>,
    elapsed: Millis,
}

impl Outlet {
    pub fn new(seat: Seat) -> Self {
        Self {
            seat,
            events: vec![Vec::new(); seat.shards as usize],
            bytes: 0,
            shards: Vec::new(),
            told: None,
            elapsed: 0,
        }
    }

    /// Sends an event once to each shard that has one of the keys that `keys` visits.
    pub fn send(&mut self, event: Event, keys: impl FnOnce(&Event, &mut dyn FnMut(&str))) {
        keys(&event, &mut |key| self.shards.push(shard_of(key, self.seat.shards)));
        self.shards.sort_unstable();
        self.shards.dedup();
        self.bytes += self.shards.len() * (event.key.len() + event.cells.len());
        let copies = std::iter::repeat_n(event, self.shards.len());
        self.shards.drain(..).zip(copies).for_each(|(shard, event)| self.events[shard as usize].push(event));
    }

    /// This much time has passed with every source partition idle.
    pub fn drift(&mut self, elapsed: Millis) {
        self.elapsed += elapsed;
    }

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
        let (generation, sender) = (self.seat.generation, self.seat.task());
        let header =
            Header { generation, sender, topic: None, from: *sent - 1, to: *sent, end: None, high, idle, elapsed };
        let loads = self.events.iter_mut().map(|events| Load::Events(std::mem::take(events)));
        loads.enumerate().map(|(shard, load)| message(shard, &header, &load)).collect()
    }
}
