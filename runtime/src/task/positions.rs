//! How far each partition has been read, and how that is remembered: Kafka offsets in the manifest, and files and
//! Pulsar in the state.

use std::collections::BTreeMap;

use weir_aggregator::WatermarkTracker;
use weir_ingest::record::Position;
use weir_ingest::source::Resume;
use weir_ingest::source::files::Mark;
use weir_ingest::source::inbox::Origin;
use weir_schemas::stored::changes::{Change, Changes, Space};
use weir_schemas::stored::types;
use weir_schemas::{Millis, Result};

use crate::checkpoint::progress::{Offset, Offsets, Partition, Progress, known};

/// The manifest lists no more partitions than this, to stay small.
const MAX_LISTED: usize = 256;

struct PartitionPosition {
    name: String,
    origin: Origin,
    position: Position,
    end: Option<u64>,
    /// The last mark of a file or of Pulsar: where it began in this run, or where this run last saved it.
    marked: Position,
    /// Whether this run saved that mark, and so replaces it. One that it resumed from stays, for copies of that file.
    owns_mark: bool,
}

pub struct Positions {
    partitions: BTreeMap<usize, PartitionPosition>,
    offsets: Offsets,
    /// The marks of earlier runs, each with the highest event time before it.
    marks: Vec<(Mark, Millis)>,
    /// Where earlier runs left each Pulsar partition, with the highest event time before that.
    pulsar: BTreeMap<String, (Position, Millis)>,
}

impl Positions {
    pub fn new(progress: &Progress) -> Self {
        Self {
            partitions: BTreeMap::new(),
            offsets: progress.offsets.clone(),
            marks: Vec::new(),
            pulsar: BTreeMap::new(),
        }
    }

    pub fn restore(&mut self, change: Change<'_>) -> Result<()> {
        if let Some(topic) = change.pulsar_partition() {
            self.pulsar.insert(topic.into(), change.decode_value_as(types::PULSAR_POSITION)?);
            return Ok(());
        }
        let (head, position) = change.decode_key()?;
        self.marks.push((Mark { head, position }, change.decode_value()?));
        Ok(())
    }

    pub fn marks(&self) -> Vec<Mark> {
        self.marks.iter().map(|(mark, _)| Mark { head: mark.head, position: mark.position }).collect()
    }

    /// Where earlier runs left each partition.
    pub fn resume(&self) -> Resume {
        let mut resume = Resume::default();
        for (topic, partitions) in &self.offsets {
            for (number, offset) in partitions {
                let origin = Origin::Kafka { topic: topic.clone(), partition: *number };
                resume.add(origin, Position { offset: offset.next, digest: 0 }, offset.high);
            }
        }
        for (mark, high) in &self.marks {
            resume.add(Origin::File { head: mark.head }, mark.position, known(*high));
        }
        for (topic, (position, high)) in &self.pulsar {
            resume.add(Origin::Pulsar { topic: topic.clone() }, *position, known(*high));
        }
        resume
    }

    /// The name of a partition whose records come again after a restart, with the same offsets.
    pub fn replayable_name(&self, index: usize) -> Option<&str> {
        let partition = self.partitions.get(&index)?;
        matches!(partition.origin, Origin::Kafka { .. } | Origin::Pulsar { .. }).then_some(&partition.name)
    }

    pub fn offset_of(&self, name: &str) -> Option<u64> {
        self.partitions.values().find(|partition| partition.name == name).map(|partition| partition.position.offset)
    }

    /// Starts a partition, or its next file. Gives the highest event time that earlier runs saw before `start`.
    pub fn begin(&mut self, index: usize, name: String, origin: Origin, start: Position) -> Millis {
        let high = match &origin {
            Origin::Kafka { topic, partition } => {
                self.offsets.get(topic).and_then(|partitions| partitions.get(partition)?.high)
            }
            Origin::File { head } => {
                self.marks.iter().find(|(mark, _)| mark.head == *head && mark.position == start).map(|(_, high)| *high)
            }
            Origin::Pulsar { topic } => self.pulsar.get(topic).map(|(_, high)| *high),
            Origin::Stream | Origin::Queue => None,
        };
        self.partitions.insert(
            index,
            PartitionPosition { name, origin, position: start, end: None, marked: start, owns_mark: false },
        );
        high.unwrap_or(Millis::MIN)
    }

    pub fn advance(&mut self, index: usize, position: Position) {
        if let Some(partition) = self.partitions.get_mut(&index) {
            partition.position = position;
        }
    }

    pub fn set_end(&mut self, index: usize, end: Option<u64>) {
        if let Some(partition) = self.partitions.get_mut(&index) {
            partition.end = end;
        }
    }

    pub fn save(&mut self, tracker: &WatermarkTracker, changes: &mut Changes) {
        for (index, partition) in &mut self.partitions {
            match &partition.origin {
                Origin::Kafka { topic, partition: number } => {
                    let offset = Offset { next: partition.position.offset, high: known(tracker.high(*index)) };
                    self.offsets.entry(topic.clone()).or_default().insert(*number, offset);
                }
                Origin::File { head } if partition.position != partition.marked => {
                    if partition.owns_mark {
                        changes.delete(Space::Files, &(head, partition.marked));
                    }
                    changes.put(Space::Files, &(head, partition.position), &tracker.high(*index));
                    partition.marked = partition.position;
                    partition.owns_mark = true;
                }
                Origin::Pulsar { topic } if partition.position != partition.marked => {
                    changes.put_pulsar(topic, &(partition.position, tracker.high(*index)));
                    partition.marked = partition.position;
                }
                Origin::File { .. } | Origin::Pulsar { .. } | Origin::Stream | Origin::Queue => {}
            }
        }
    }

    pub fn describe(&self, tracker: &WatermarkTracker, progress: &mut Progress) {
        progress.offsets = self.offsets.clone();
        if self.partitions.is_empty() {
            return;
        }
        let partitions = self.partitions.iter().map(|(index, partition)| Partition {
            name: partition.name.clone(),
            position: partition.position.offset,
            end: partition.end,
            watermark: known(tracker.watermark_of(*index)),
            state: tracker.status(*index),
        });
        progress.partitions = partitions.collect();
        progress.partitions.sort_by_key(Partition::rank);
        progress.partitions.truncate(MAX_LISTED);
    }
}
