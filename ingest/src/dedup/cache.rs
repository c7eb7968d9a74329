//! What stage 1 remembers of row keys. It is complete above [`Cache::horizon`]: no entry there means no row.
//!
//! Entries leave oldest event time first, so an event from a fast clock leaves last and does not raise the horizon.
//! Pinned entries do not count against the limit: they are bounded by the size of commits, and if they did count, a
//! slow store would push out everything else.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use weir_schemas::Millis;

/// An entry with its share of the map's spare room.
const ENTRY_BYTES: usize = 112;
/// A ticket, or a further fingerprint.
const SMALL_BYTES: usize = 32;
/// Entries whose times are this close leave in any order.
const BUCKET: Millis = 128;

#[derive(Default)]
pub struct Entry {
    /// The highest `#n` in use; 0 if the key has no row.
    pub count: u32,
    /// It stays until the last of them has left.
    tickets: u32,
    first: Option<std::num::NonZeroU128>,
    /// Boxed, since most keys have one event and the entry should stay small.
    more: Option<Box<HashSet<u128>>>,
}

impl Entry {
    #[inline]
    pub fn holds(&self, fingerprint: u128) -> bool {
        self.first.is_some_and(|first| first.get() == fingerprint)
            || self.more.as_ref().is_some_and(|more| more.contains(&fingerprint))
    }

    #[inline]
    pub fn add(&mut self, fingerprint: u128) {
        match (self.first, fingerprint.try_into()) {
            (None, Ok(first)) => self.first = Some(first),
            _ => _ = self.more.get_or_insert_default().insert(fingerprint),
        }
    }

    pub fn remove(&mut self, fingerprint: u128) {
        self.first.take_if(|first| first.get() == fingerprint);
        if let Some(more) = &mut self.more {
            more.remove(&fingerprint);
        }
    }

    fn bytes(&self) -> usize {
        ENTRY_BYTES + self.more.as_ref().map_or(0, |more| ENTRY_BYTES + more.len() * SMALL_BYTES)
    }
}

/// An entry's place in line. An entry gets one when it is loaded, and one for each row, once that is published.
#[derive(Clone, Copy)]
#[repr(Rust, packed(8))]
pub struct Ticket {
    /// The hash of a row key, or a fingerprint.
    pub id: u128,
    pub time: Millis,
}

impl Ticket {
    /// The first byte of an id chooses its map. Here that is the second of the event, so that events in order keep to a
    /// few small maps, which stay in the processor's cache.
    pub fn of_key(hash: u128, time: Millis) -> Self {
        Self { id: u128::from((time >> 10) as u8) << 120 | hash >> 8, time }
    }
}

fn map_of(id: u128) -> usize {
    (id >> 120) as usize
}

pub struct Cache {
    entries: Vec<HashMap<u128, Entry>>,
    /// The tickets of unpublished commits, oldest commit first.
    pinned: VecDeque<(u64, Vec<Ticket>)>,
    line: BTreeMap<Millis, SmallVec<[Ticket; 1]>>,
    /// The highest event time that may have a row and no entry. `None`: every row has its entry.
    pub horizon: Option<Millis>,
    bytes: usize,
    limit: usize,
}

impl Cache {
    pub fn new(limit: usize, horizon: Option<Millis>) -> Self {
        let entries = (0..=u8::MAX).map(|_| HashMap::default()).collect();
        Self { entries, pinned: VecDeque::new(), line: BTreeMap::new(), horizon, bytes: 0, limit }
    }

    #[inline]
    pub fn get(&self, id: u128) -> Option<&Entry> {
        self.entries[map_of(id)].get(&id)
    }

    /// Adds what the store holds for an id that has no entry.
    pub fn load(&mut self, ticket: Ticket, entry: Entry) {
        self.bytes += entry.bytes() + SMALL_BYTES;
        self.entries[map_of(ticket.id)].insert(ticket.id, Entry { tickets: 1, ..entry });
        self.line.entry(ticket.time / BUCKET).or_default().push(ticket);
    }

    /// Counts one more row under an id and gives its number, unless the id holds this fingerprint already.
    #[inline]
    pub fn add(&mut self, ticket: Ticket, fingerprint: Option<u128>, commit: u64) -> Option<u32> {
        self.change(ticket, commit, |entry| {
            if let Some(fingerprint) = fingerprint {
                if entry.holds(fingerprint) {
                    return None;
                }
                entry.add(fingerprint);
            }
            entry.count += 1;
            Some(entry.count)
        })
    }

    /// Changes an entry, which then stays until `commit` is published. `change` gives `None` if it changed nothing.
    #[inline]
    pub fn change<T>(
        &mut self,
        ticket: Ticket,
        commit: u64,
        change: impl FnOnce(&mut Entry) -> Option<T>,
    ) -> Option<T> {
        let entry = self.entries[map_of(ticket.id)].entry(ticket.id).or_insert_with(|| {
            self.bytes += ENTRY_BYTES;
            Entry::default()
        });
        let before = entry.bytes();
        let outcome = change(entry)?;
        self.bytes = self.bytes + entry.bytes() + SMALL_BYTES - before;
        match self.pinned.back_mut() {
            Some((last, tickets)) if *last == commit => tickets.push(ticket),
            _ => self.pinned.push_back((commit, vec![ticket])),
        }
        entry.tickets += 1;
        Some(outcome)
    }

    /// Unpins what is published, and says whether any entry had to leave. Each ticket is handled twice in its life.
    pub fn trim(&mut self, published: u64) -> bool {
        while let Some((_, tickets)) = self.pinned.pop_front_if(|(commit, _)| *commit <= published) {
            for run in tickets.chunk_by(|a, b| a.time / BUCKET == b.time / BUCKET) {
                self.line.entry(run[0].time / BUCKET).or_default().extend_from_slice(run);
            }
        }
        let pinned = self.pinned.iter().map(|(_, tickets)| tickets.len()).sum::<usize>() * (ENTRY_BYTES + SMALL_BYTES);
        if self.bytes.saturating_sub(pinned) <= self.limit {
            return false;
        }
        // Going well below the limit makes evictions, and the reads that follow them, rare.
        let target = pinned + self.limit - self.limit / 8;
        let mut any = false;
        while self.bytes > target
            && let Some((_, tickets)) = self.line.pop_first()
        {
            tickets.into_iter().for_each(|ticket| any |= self.evict(ticket));
        }
        any
    }

    fn evict(&mut self, ticket: Ticket) -> bool {
        self.bytes -= SMALL_BYTES;
        let map = &mut self.entries[map_of(ticket.id)];
        let Slot::Occupied(mut entry) = map.entry(ticket.id) else { return false };
        entry.get_mut().tickets -= 1;
        if entry.get().tickets > 0 {
            return false;
        }
        self.bytes -= entry.remove().bytes();
        self.horizon = self.horizon.max(Some(ticket.time));
        // At a high rate each map is large in its turn.
        if map.len() < map.capacity() / 8 {
            map.shrink_to_fit();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_loses_only_the_fingerprint_that_is_removed() {
        for removed in [1, 2] {
            let mut entry = Entry::default();
            (1..=3).for_each(|fingerprint| entry.add(fingerprint));
            entry.remove(removed);
            assert!((1..=3).all(|fingerprint| entry.holds(fingerprint) == (fingerprint != removed)));
        }
    }

    #[test]
    fn the_oldest_entries_leave_until_an_eighth_is_free() {
        let mut cache = Cache::new(80 * (ENTRY_BYTES + SMALL_BYTES), None);
        for id in 0..100 {
            cache.add(Ticket { id, time: id as Millis * BUCKET }, None, 1);
        }
        assert!(!cache.trim(0) && cache.trim(1));
        assert!((0..100).all(|id| cache.get(id).is_some() == (id >= 30)));
        assert_eq!(cache.horizon, Some(29 * BUCKET));
    }
}
