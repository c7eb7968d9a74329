//! Where each partition starts. Records are never skipped unless the configuration says that they may be.

use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use weir_schemas::config::{Kafka, Start};
use weir_schemas::{Error, Result};

use super::decode::partition_name;
use super::observer::Observer;
use super::survey::{Bounds, CALL_TIMEOUT, Key, Offsets, Surveyor, list, offsets_of, persist};

pub const RESET: &str = "auto.offset.reset";
/// A new cluster makes its topic of group offsets when it is first asked.
const GROUP_TIMEOUT: Duration = Duration::from_secs(20);

/// Decides about positions that the broker no longer has. Where reading goes on, it does so at the partition's first
/// record, so that only what is gone is skipped.
#[derive(Clone)]
pub struct Gaps {
    may_skip: bool,
    /// A cluster's tasks drop the offsets that they have had before.
    is_cluster: bool,
    observer: Arc<dyn Observer>,
}

impl Gaps {
    pub fn new(settings: &Kafka, is_cluster: bool, observer: Arc<dyn Observer>) -> Self {
        Self { may_skip: settings.properties.get(RESET).is_some_and(|reset| reset != "error"), is_cluster, observer }
    }

    /// Fails unless a partition may go on from `first` in place of `position`.
    pub fn accept(&self, (topic, partition): &Key, position: u64, first: u64, end: u64) -> Result<()> {
        let name = partition_name(topic, *partition);
        let deleted = first.saturating_sub(position);
        let cause = if deleted > 0 {
            format!("it starts at offset {first}: {deleted} records were deleted before they were read")
        } else {
            format!("it ends at offset {end}: the topic was made anew or cut back")
        };
        let lost = Error::failure(format!("Kafka no longer has offset {position} of {name}, where weir must resume"));
        self.allow(lost.detail(&cause), deleted == 0)?;
        tracing::warn!("{name} goes on from offset {first}, not {position}, as {RESET} allows; {cause}");
        self.observer.skipped(deleted);
        Ok(())
    }

    /// Fails unless a topic that was made anew may be read from its start.
    pub fn accept_new_topic(&self, topic: &str) -> Result<()> {
        let error = Error::failure(format!("the topic {topic} was made anew, and weir's positions are in the old one"));
        self.allow(error.detail("a record that weir has seen there is no longer at its offset"), true)?;
        tracing::warn!("the topic {topic} was made anew, and is read from its start, as {RESET} allows");
        Ok(())
    }

    fn allow(&self, refusal: Error, goes_back: bool) -> Result<()> {
        let hint =
            format!("to go on with what the broker has, run once with `{RESET}: earliest` in source.kafka.properties");
        if goes_back && self.is_cluster {
            return Err(refusal
                .hint(format!("{hint}; a cluster cannot, so move it to one process for that with `weir migrate`")));
        }
        if self.may_skip { Ok(()) } else { Err(refusal.hint(hint)) }
    }
}

/// The start of each partition in `ends`: its position, else the group's offset, else `start`.
pub fn resolve(
    surveyor: &Surveyor,
    gaps: &Gaps,
    positions: &Offsets,
    bounds: &Bounds,
    ends: &Offsets,
) -> Result<Offsets> {
    let settings = &surveyor.settings;
    let unplaced: Vec<_> = ends.keys().filter(|key| !positions.contains_key(*key)).collect();
    let (mut of_group, mut at_time) = (Offsets::new(), Offsets::new());
    if !unplaced.is_empty() {
        of_group = persist(GROUP_TIMEOUT, || group_offsets(surveyor, &unplaced))?;
        if let Start::At(time) = settings.start {
            at_time = surveyor.offsets_at(unplaced, Offset::Offset(time.max(0)))?;
        }
    }
    for topic in &bounds.renewed {
        gaps.accept_new_topic(topic)?;
    }
    let (mut starts, mut skipped) = (Offsets::new(), 0);
    for (key, &end) in ends {
        let first = bounds.firsts.get(key).copied().unwrap_or_default().min(end);
        let start = match (positions.get(key), of_group.get(key)) {
            (Some(_), _) if bounds.renewed.contains(&key.0) => first,
            (Some(&position), _) if (first..=end).contains(&position) => position,
            (Some(&position), _) => gaps.accept(key, position, first, end).map(|()| first)?,
            (None, Some(&offset)) if offset <= end => {
                skipped += offset.saturating_sub(first);
                offset.max(first)
            }
            // It was added to a topic that is being read, so all that it holds is new.
            _ if positions.keys().any(|(topic, _)| *topic == key.0) => first,
            _ => match settings.start {
                Start::Earliest => first,
                Start::Latest => end,
                Start::At(_) => at_time.get(key).copied().unwrap_or(end),
            },
        };
        starts.insert(key.clone(), start);
    }
    if skipped > 0 {
        tracing::info!(
            "starting at the offsets of the group {}, after about {skipped} records; to read those too, name a new source.kafka.group",
            settings.group
        );
    }
    Ok(starts)
}

fn group_offsets(surveyor: &Surveyor, keys: &[&Key]) -> Result<Offsets> {
    let asked = list(keys.iter().map(|key| (*key, Offset::Invalid)));
    match asked.and_then(|asked| offsets_of(&surveyor.client.committed_offsets(asked, CALL_TIMEOUT)?)) {
        Err(error) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::GroupAuthorizationFailed) => {
            Err(Error::failure(format!("Kafka does not let this user read the group {}", surveyor.settings.group))
                .hint("grant Read on the group, or correct source.kafka.group"))
        }
        answer => surveyor.explain(answer),
    }
}
