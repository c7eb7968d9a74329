//! From a Kafka message to a record, however it was polled.

use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use weir_schemas::Millis;

use crate::parse::Parser;
use crate::record::{Position, Record};

/// How a partition is named in lanes and messages.
pub fn partition_name(topic: &str, partition: i32) -> String {
    format!("{topic}[{partition}]")
}

pub fn position(offset: u64) -> Position {
    Position { offset, digest: 0 }
}

pub fn record(message: &BorrowedMessage<'_>, parser: &Parser, now: Millis) -> Record {
    let origin =
        || format!("topic {}, partition {}, offset {}", message.topic(), message.partition(), message.offset());
    // Some producers leave the timestamp at zero.
    let stamp = message.timestamp().to_millis().filter(|stamp| *stamp > 0);
    Record {
        next: position(message.offset() as u64 + 1),
        received: stamp.map_or(now, |stamp| stamp.min(now)),
        items: parser.items(message.payload().unwrap_or_default(), now, &origin),
    }
}

/// Moves the position past offsets that hold nothing to read, such as transaction markers.
pub fn gap(next: u64, now: Millis) -> Record {
    Record { next: position(next), received: now, items: Default::default() }
}
