//! How far each partition has been read, and how that is remembered: Kafka offsets in the pointer, files in the state.

use std::collections::BTreeMap;

use weir_aggregator::Clock;
use weir_ingest::files::Mark;
use weir_ingest::inbox::Origin;
use weir_ingest::record::Position;
use weir_schemas::changes::{Change, Changes, Space};
use weir_schemas::{Millis, Result};

use crate::progress::{Offset, Offsets, Partition, Progress, known};

/// The pointer lists no more partitions than this, to stay small.
const MOST_LISTED: usize = 256;

struct Lane {
    name: String,
    origin: Origin,
    position: Position,
    end: Option<u64>,
    /// The file's last mark: where it began in this run, or where this run last saved it.
    marked: Position,
    /// Whether this run saved that mark, and so replaces it. One that it resumed from stays, for copies of that file.
    owns_mark: bool,
}

pub struct Positions {
    lanes: BTreeMap<usize, Lane>,
    offsets: Offsets,
    /// The marks of earlier runs, each with the highest event time before it.
    marks: Vec<(Mark, Millis)>,
}

impl Positions {
    pub fn new(progress: &Progress) -> Self {
        Self { lanes: BTreeMap::new(), offsets: progress.offsets.clone(), marks: Vec::new() }
    }

    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        let (head, position) = change.decode_key()?;
        self.marks.push((Mark { head, position }, change.decode_value()?));
        Ok(())
    }

    pub fn marks(&self) -> Vec<Mark> {
        self.marks.iter().map(|(mark, _)| Mark { head: mark.head, position: mark.position }).collect()
    }

    /// Starts a lane, or its next file. Gives the highest event time that earlier runs saw before `start`.
    pub fn begin(&mut self, lane: usize, name: String, origin: Origin, start: Position) -> Millis {
        let high = match &origin {
            Origin::Kafka { topic, partition } => {
                self.offsets.get(topic).and_then(|partitions| partitions.get(partition)?.high)
            }
            Origin::File { head } => {
                self.marks.iter().find(|(mark, _)| mark.head == *head && mark.position == start).map(|(_, high)| *high)
            }
            Origin::Stream => None,
        };
        self.lanes.insert(lane, Lane { name, origin, position: start, end: None, marked: start, owns_mark: false });
        high.unwrap_or(Millis::MIN)
    }

    pub fn advance(&mut self, lane: usize, position: Position) {
        if let Some(lane) = self.lanes.get_mut(&lane) {
            lane.position = position;
        }
    }

    pub fn set_end(&mut self, lane: usize, end: Option<u64>) {
        if let Some(lane) = self.lanes.get_mut(&lane) {
            lane.end = end;
        }
    }

    pub fn save(&mut self, clock: &Clock, changes: &mut Changes) {
        for (index, lane) in &mut self.lanes {
            match &lane.origin {
                Origin::Kafka { topic, partition } => {
                    let offset = Offset { next: lane.position.offset, high: known(clock.high(*index)) };
                    self.offsets.entry(topic.clone()).or_default().insert(*partition, offset);
                }
                Origin::File { head } if lane.position != lane.marked => {
                    if lane.owns_mark {
                        changes.delete(Space::Files, &(head, lane.marked));
                    }
                    changes.put(Space::Files, &(head, lane.position), &clock.high(*index));
                    (lane.marked, lane.owns_mark) = (lane.position, true);
                }
                Origin::File { .. } | Origin::Stream => {}
            }
        }
    }

    pub fn describe(&self, clock: &Clock, progress: &mut Progress) {
        progress.offsets = self.offsets.clone();
        if self.lanes.is_empty() {
            return;
        }
        let partitions = self.lanes.iter().map(|(index, lane)| Partition {
            name: lane.name.clone(),
            position: lane.position.offset,
            end: lane.end,
            watermark: known(clock.watermark_of(*index)),
            state: clock.presence(*index),
        });
        progress.partitions = partitions.collect();
        progress.partitions.sort_by_key(Partition::rank);
        progress.partitions.truncate(MOST_LISTED);
    }
}
