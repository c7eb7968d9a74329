//! Stage 1 with its bookkeeping: every item ends up stored, a duplicate, rejected or empty, and is counted as such.

use std::collections::BTreeMap;
use std::ops::Range;

use weir_ingest::gate::Gate;
use weir_ingest::record::{Item, Parsed, Reject};
use weir_schemas::config::Config;
use weir_schemas::event::Event;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Tables, rejected};
use weir_schemas::zone::TextTime;
use weir_schemas::{Millis, Result};

use super::Read;
use crate::counts::Counts;
use crate::progress::{Progress, widen};

/// A report names at most this many types.
const MOST_TYPES: usize = 50;

pub struct Intake {
    gate: Gate,
    task: String,
    offset: Millis,
    rejects: Rows,
    /// Numbers the rejects of this task, over all its runs.
    next_reject: u64,
    /// Holds the time of every stored event.
    pub events: Option<Range<Millis>>,
    /// The events that gave no value, by type.
    pub valueless: BTreeMap<String, u64>,
}

impl Intake {
    pub fn new(config: &Config, tables: &Tables, task: &str, progress: &Progress) -> Self {
        Self {
            gate: Gate::new(config, tables, progress.events.as_ref().map(|events| events.end - 1)),
            task: task.into(),
            offset: config.offset(),
            rejects: Rows::new(tables.rejects.clone()),
            next_reject: progress.counts.rejected,
            events: progress.events.clone(),
            valueless: BTreeMap::new(),
        }
    }

    /// Loads what [`Self::take`] needs for these events.
    pub fn prefetch(&mut self, events: &mut dyn Iterator<Item = &Parsed>, read: Read<'_>) -> Result<()> {
        self.gate.prefetch(events, read)
    }

    /// Gives the event if it is stored.
    pub fn take(&mut self, item: Item, commit: u64, now: Millis, counts: &mut Counts) -> Option<Event> {
        counts.read += u64::from(!matches!(item, Item::Reject(_)));
        match item {
            Item::Event(parsed) => match self.gate.admit(parsed, commit) {
                Some(event) => {
                    counts.stored += 1;
                    self.note(&event);
                    return Some(event);
                }
                None => counts.duplicate += 1,
            },
            Item::Reject(reject) => {
                counts.count_reject(reject.reason);
                self.keep(&reject, now);
            }
            Item::Empty => counts.empty += 1,
        }
        None
    }

    fn note(&mut self, event: &Event) {
        widen(&mut self.events, event.time()..event.time() + 1);
        if event.value().is_none() {
            if let Some(count) = self.valueless.get_mut(event.event_type()) {
                *count += 1;
            } else if self.valueless.len() < MOST_TYPES {
                self.valueless.insert(event.event_type().into(), 1);
            }
        }
    }

    fn keep(&mut self, reject: &Reject, now: Millis) {
        self.next_reject += 1;
        let key = format!("{}:{}:{:012}", TextTime::new(now + self.offset).as_str(), self.task, self.next_reject);
        self.rejects.pack(&key, &[], |row| {
            row.text(reject.reason.name()).text(&reject.detail).text(&reject.origin).bytes(&reject.payload);
            row.int(now).null();
        });
    }

    pub fn mark_replayed(&mut self, reject: &Row, now: Millis) {
        let cells = reject.cells().replacing(rejected::REPLAYED_AT, |row| {
            row.int(now);
        });
        self.rejects.put(&reject.key, &cells, &[]);
    }

    pub fn pending_bytes(&self) -> usize {
        self.gate.pending_bytes() + self.rejects.bytes()
    }

    pub fn seal(&mut self, rows: &mut Vec<Rows>) {
        rows.append(&mut self.gate.take_rows());
        rows.push(self.rejects.take());
    }

    /// If it says that it evicted anything, prefetch again.
    pub fn trim(&mut self, published: u64) -> bool {
        self.gate.trim(published)
    }
}
