//! What a task takes as its input.

use weir_aggregator::Presence;
use weir_ingest::inbox::Origin;
use weir_ingest::record::{Item, Parsed, Position, Record};
use weir_schemas::Millis;
use weir_schemas::event::Event;
use weir_schemas::rows::Row;

use crate::exchange::Batch;

/// A lane is one partition, numbered from 0 in each run.
#[derive(Debug)]
pub enum Step {
    /// There are this many lanes. The watermark waits for each, also before it begins.
    Lanes(usize),
    Begin {
        lane: usize,
        name: String,
        origin: Origin,
        start: Position,
    },
    Record {
        lane: usize,
        record: Record,
    },
    /// A stored reject, and what it reads as now. It moves no watermark.
    Replay {
        reject: Box<Row>,
        items: Vec<Item>,
    },
    Presence {
        lane: usize,
        presence: Presence,
    },
    /// This much wall-clock time has passed.
    Tick(Millis),
    /// In a cluster: the next record of the task's internal topic.
    Batch(Box<Batch>),
    /// The watermark is at least this.
    Watermark(Millis),
    /// Write the open rows that changed.
    Refresh,
    /// The last file has ended.
    End,
}

impl Step {
    /// The events that stage 1 has yet to see.
    pub(super) fn parsed(&self) -> impl Iterator<Item = &Parsed> {
        let items = match self {
            Self::Record { record, .. } => &record.items[..],
            Self::Replay { items, .. } => items,
            _ => &[],
        };
        items.iter().filter_map(Item::parsed).chain(self.batch().into_iter().flat_map(Batch::parsed))
    }

    /// The events that stage 2 may get from it.
    pub(super) fn events(&self) -> impl Iterator<Item = &Event> {
        let own = self.batch().is_none().then(|| self.parsed().map(|parsed| &parsed.event));
        own.into_iter().flatten().chain(self.batch().map_or(&[][..], Batch::stored))
    }

    fn batch(&self) -> Option<&Batch> {
        if let Self::Batch(batch) = self { Some(batch) } else { None }
    }
}

/// What an event's time counts for in its partition's watermark.
pub fn counted_time(event: &Event, received: Millis, cap_by_receipt: bool) -> Millis {
    let time = event.time();
    if cap_by_receipt { time.min(received).min(event.observed_at().unwrap_or(time)) } else { time }
}
