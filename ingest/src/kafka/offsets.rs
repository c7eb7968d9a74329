//! Where each partition starts. Records are never skipped unless the configuration says that they may be.

use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use weir_schemas::config::{Kafka, Start};
use weir_schemas::{Error, Result};

use super::decode::partition_name;
use super::survey::{CALL_TIMEOUT, Key, Offsets, Surveyor, list, offsets_of, persist};

pub const RESET: &str = "auto.offset.reset";
/// A new cluster makes its topic of group offsets when it is first asked.
const GROUP_PATIENCE: Duration = Duration::from_secs(20);

pub fn lost((topic, partition): &Key, offset: u64, detail: impl std::fmt::Display) -> Error {
    Error::failure(format!(
        "Kafka no longer has offset {offset} of {}, where weir must resume",
        partition_name(topic, *partition)
    ))
    .detail(detail)
    .hint(format!("to go on with what the broker has, run once with `{RESET}: earliest` in source.kafka.properties"))
}

/// The start of each partition in `ends`: its position, else the group's offset, else `start`.
pub fn resolve(surveyor: &Surveyor, positions: &Offsets, ends: &Offsets) -> Result<Offsets> {
    let settings = &surveyor.settings;
    let firsts = surveyor.offsets_at(ends.keys(), Offset::Beginning)?;
    let unplaced: Vec<_> = ends.keys().filter(|key| !positions.contains_key(*key)).collect();
    let (mut of_group, mut at_time) = (Offsets::new(), Offsets::new());
    if !unplaced.is_empty() {
        of_group = persist(GROUP_PATIENCE, || group_offsets(surveyor, &unplaced))?;
        if let Start::At(time) = settings.start {
            at_time = surveyor.offsets_at(unplaced, Offset::Offset(time.max(0)))?;
        }
    }
    let (mut starts, mut skipped) = (Offsets::new(), 0);
    for (key, &end) in ends {
        let first = firsts.get(key).copied().unwrap_or_default().min(end);
        let start = match (positions.get(key), of_group.get(key)) {
            (Some(&position), _) if (first..=end).contains(&position) => position,
            (Some(&position), _) => reset(settings, key, position, first, end)?,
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

/// Where to go on from a position that the broker does not have.
fn reset(settings: &Kafka, key: &Key, position: u64, first: u64, end: u64) -> Result<u64> {
    let cause = if position < first {
        format!("it starts at offset {first}: {} records were deleted before they were read", first - position)
    } else {
        format!("it ends at offset {end}: the topic was made anew or cut back")
    };
    let start = match settings.properties.get(RESET).map(String::as_str) {
        Some("earliest" | "smallest" | "beginning") => first,
        Some("latest" | "largest" | "end") => end,
        _ => return Err(lost(key, position, cause)),
    };
    tracing::warn!(
        "{} goes on from offset {start}, not {position}, as {RESET} allows; {cause}",
        partition_name(&key.0, key.1)
    );
    Ok(start)
}
