//! Notices a topic that was deleted and made anew, even once it has grown past the old positions.
//!
//! Kafka's client does not give a topic's id. So one record of each partition is remembered, and read again at each
//! start and now and then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset};
use weir_schemas::{Error, Result};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::decode::partition_name;
use super::observer::{Landmark, Observer};
use super::survey::{Key, Offsets, Surveyor, list};

/// A landmark is taken this far before the end, since the last offsets may be transaction markers.
const BEFORE_END: u64 = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct Landmarks {
    observer: Arc<dyn Observer>,
    known: BTreeMap<Key, Landmark>,
    /// The partitions whose landmark the observer has yet to keep.
    unsaved: BTreeSet<Key>,
    /// Topics that were made anew, and whose checkpoint still has positions in the old topic. Their old landmarks must
    /// outlive those positions.
    held: BTreeSet<String>,
}

impl Landmarks {
    /// Loads those of the partitions that have been read from. For another, it does not matter what the topic once was.
    pub fn load(observer: Arc<dyn Observer>, positions: &Offsets) -> Result<Self> {
        let read: Vec<_> = positions.iter().filter(|(_, position)| **position > 0).map(|(key, _)| key).collect();
        let names: Vec<_> = read.iter().map(|(topic, partition)| partition_name(topic, *partition)).collect();
        let mut known = BTreeMap::new();
        for (key, landmark) in read.into_iter().zip(observer.landmarks(&names)?) {
            known.extend(landmark.map(|landmark| (key.clone(), landmark)));
        }
        Ok(Self { observer, known, unsaved: BTreeSet::new(), held: BTreeSet::new() })
    }

    /// Whether a partition has records and no landmark, or ends before its landmark.
    pub fn is_check_due(&self, ends: &Offsets, ends_at_last_check: &Offsets) -> bool {
        ends.iter().any(|(key, end)| match self.known.get(key) {
            Some(landmark) => *end <= landmark.offset,
            None => *end > 0 && ends_at_last_check.get(key) != Some(end),
        })
    }

    /// Gives the topics that were made anew, and takes the landmarks that are missing. An error changes nothing.
    pub fn check(&mut self, surveyor: &Surveyor, firsts: &Offsets, ends: &Offsets) -> Result<BTreeSet<String>> {
        let first_of = |key: &Key| firsts.get(key).copied().unwrap_or_default();
        let (mut renewed, mut to_read) = (BTreeSet::new(), Offsets::new());
        for (key, landmark) in &self.known {
            match ends.get(key) {
                Some(end) if *end <= landmark.offset => _ = renewed.insert(key.0.clone()),
                Some(_) if first_of(key) <= landmark.offset => _ = to_read.insert(key.clone(), landmark.offset),
                _ => {}
            }
        }
        let mut intact = BTreeSet::new();
        for (key, found) in read(surveyor, to_read)? {
            if found == self.known[&key] {
                intact.insert(key);
            } else if found.offset == self.known[&key].offset {
                renewed.insert(key.0);
            }
        }
        // The others have gone with retention or compaction, or are the old topic's.
        let lacking: Vec<_> = ends.keys().filter(|key| !intact.contains(*key) || renewed.contains(&key.0)).collect();
        let filled = lacking.iter().filter(|key| ends[**key] > first_of(key));
        let near_end = |key: &&Key| ((*key).clone(), ends[*key].saturating_sub(BEFORE_END).max(first_of(key)));
        let taken = read(surveyor, filled.map(near_end).collect())?;
        for key in lacking {
            if let Some(landmark) = taken.get(key) {
                self.known.insert(key.clone(), *landmark);
                self.unsaved.insert(key.clone());
            } else if renewed.contains(&key.0) {
                self.known.remove(key);
                self.unsaved.insert(key.clone());
            }
        }
        self.held.extend(renewed.iter().cloned());
        Ok(renewed)
    }

    /// Lets a topic's new landmarks be saved, if `has_moved` says that its checkpoint is in the new topic.
    pub fn release(&mut self, has_moved: impl Fn(&str) -> bool) {
        self.held.retain(|topic| !has_moved(topic));
    }

    /// What fails is left for the next call.
    pub fn save(&mut self) {
        let due: Vec<_> = self.unsaved.iter().filter(|key| !self.held.contains(&key.0)).cloned().collect();
        for key in due {
            let name = partition_name(&key.0, key.1);
            if let Err(error) = self.observer.keep_landmark(&name, self.known.get(&key).copied()) {
                tracing::debug!("cannot keep the landmark of {name}: {error}");
                return;
            }
            self.unsaved.remove(&key);
        }
    }
}

/// The first record at or after each offset, where there is one.
fn read(surveyor: &Surveyor, mut wanted: Offsets) -> Result<BTreeMap<Key, Landmark>> {
    let (client, mut found, deadline) = (&surveyor.client, BTreeMap::new(), Instant::now() + READ_TIMEOUT);
    // The end of a partition is reported without its topic, so topics take turns.
    while let Some(topic) = wanted.keys().next().map(|key| key.0.clone()) {
        let mut pending: Offsets = wanted.extract_if(.., |key, _| key.0 == topic).collect();
        let starts = list(pending.iter().map(|(key, offset)| (key, Offset::Offset(*offset as i64))));
        surveyor.explain(starts.and_then(|starts| client.assign(&starts)))?;
        while !pending.is_empty() && Instant::now() < deadline {
            let (partition, landmark) = match client.poll(POLL_INTERVAL) {
                Some(Ok(message)) => {
                    let stamp = message.timestamp().to_millis().unwrap_or_default();
                    let hash = xxh3_64_with_seed(message.payload().unwrap_or_default(), stamp as u64);
                    (message.partition(), Some(Landmark { offset: message.offset() as u64, hash }))
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => (partition, None),
                _ => continue,
            };
            let key = (topic.clone(), partition);
            if pending.remove(&key).is_some() {
                found.extend(landmark.map(|landmark| (key, landmark)));
            }
        }
        surveyor.explain(client.unassign())?;
        if let Some((topic, partition)) = pending.keys().next() {
            return Err(Error::unavailable(format!("Kafka gives no record of {}", partition_name(topic, *partition))));
        }
    }
    Ok(found)
}
