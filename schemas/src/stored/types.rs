//! Every type of stored value, with the version that this weir writes.
//!
//! To change a type, raise its version here, and read it with [`StoredType::decode_with`], which has an example. A
//! struct may be part of several types, and a change to it is a change to each of them. Never remove a line.
//!
//! A new version raises [`STORE_FORMAT`] by itself, and so makes an older weir refuse the store.

use super::codec::StoredType;

macro_rules! stored_types {
    ($($(#[$doc:meta])+ $name:ident = $definition:expr;)+) => {
        $($(#[$doc])+ pub const $name: StoredType = $definition;)+
        const ALL: &[StoredType] = &[$($name),+];
    };
}

stored_types! {
    /// The settings that the store's rows depend on. It is JSON with a `format` in place of the version byte, and
    /// needs no new version for a field that has a default, and that an older weir may drop.
    SETTINGS = StoredType::new("settings", 1);
    /// A task's last commit and its progress. It is JSON, as [`SETTINGS`] is.
    MANIFEST = StoredType::new("manifest", 1);
    /// The number of shards, and the cluster's generation.
    TOPOLOGY = StoredType::new("topology", 1);
    /// The workflows' versions, as JSON text.
    CATALOG = StoredType::new("workflow catalog", 1);
    /// One version's content and source, as JSON text.
    WORKFLOW_TEXT = StoredType::new("workflow text", 1);
    /// [`TOPOLOGY`] again, in a cluster that keeps all series of a key on one shard. It takes the place of
    /// a value of that type, and the first release refuses it for its version.
    TOPOLOGY_BY_KEY = StoredType::new("topology", 2).only_where_used();
    /// A change or a snapshot of a reference table, with its [`TABLE_EDITS`] or the name of their chunks.
    TABLE_RECORD = StoredType::new("table record", 1);
    /// Keys of a reference table, each with its new row or none, and perhaps the time at which that expires.
    TABLE_EDITS = StoredType::new("table edits", 1);
    /// The version of a reference table from which to look for the newest.
    TABLE_HEAD = StoredType::new("table head", 1);
    /// Where a task stood when a version of a reference table took effect in it.
    TABLE_EFFECT = StoredType::new("table effect", 1);
    /// An entry of the audit log.
    AUDIT_ENTRY = StoredType::new("audit entry", 1);
    /// What another process asks of a task, or the task's answer.
    REQUEST = StoredType::new("request", 1);
    /// A Kafka offset.
    START_OFFSET = StoredType::new("start offset", 1);
    /// A Kafka record's offset and hash.
    LANDMARK = StoredType::new("landmark", 1);
    /// An `Alert` on its way to a sink.
    NOTICE = StoredType::new("notice", 1);
    /// The key of the last notice that needs no more sending.
    LAST_SENT = StoredType::new("queue position", 1);
    /// What a sink has been sent of a firing episode, and whether it is owed more.
    TOLD = StoredType::new("record of a notice", 1);
    /// A time, and the epoch of the task's last owner that recorded the starts that it sent.
    HORIZON = StoredType::new("horizon of notices", 1);
    /// The counts and the last error of one sender of a sink.
    SINK_HEALTH = StoredType::new("sink's health", 1);
    /// A number that names an erasure of notices, and whether that is under way.
    NOTICE_ERASURE = StoredType::new("erasure of notices", 1);
    /// The keys of the notices that a migration writes with this row's stamp.
    INTENT = StoredType::new("intent to copy notices", 1);
    /// A `Lease`.
    DUTY_LEASE = StoredType::new("duty lease", 1);
    /// The counts that the watchdog last acted on, and its alerts.
    WATCHDOG = StoredType::new("watchdog", 1);
    /// A mute.
    MUTE = StoredType::new("mute", 1);
    /// A mute's id, and a random number.
    LAST_MUTE = StoredType::new("last mute", 1);
    /// An acknowledgement, and the severities that it covers.
    ACK = StoredType::new("acknowledgement", 1);
    /// The key of an acknowledgement.
    LAST_SWEPT = StoredType::new("sweep position", 1);
    /// A commit's `Rows`, each with its `Table`, and its batches for other tasks.
    OUTBOX = StoredType::new("outbox", 1);
    /// A record of a cluster's internal topic: a header, and `Item`s or `Event`s.
    BATCH = StoredType::new("batch", 1);
    /// In `t_sys_seen`: how many events have had a fingerprint or a row key.
    SEEN = StoredType::new("count of seen events", 1);
    /// Beside a closed DWS row: its `Accumulator`, and the run that last changed it.
    CLOSED_WINDOW = StoredType::new("closed window", 1);

    /// In a task's state: the highest event time before a position in a file.
    FILE_MARK = StoredType::new("file mark", 1);
    /// In a task's state: the position in a Pulsar partition, and the highest event time before it.
    PULSAR_POSITION = StoredType::new("Pulsar position", 1);
    /// In a task's state: the position after a record that was taken in part, and how many of its items were.
    PARTIAL_RECORD = StoredType::new("partial record", 1);
    /// In a task's state: how far an aggregation has closed its windows.
    FRONTIER = StoredType::new("frontier", 1);
    /// In a task's state: an open pane's `Accumulator`, whether its rows have yet to be written, and perhaps the time
    /// of its newest event.
    PANE = StoredType::new("pane", 1);
    /// In a task's state: an `Event` that a join holds, and whether it has found a partner.
    JOIN_EVENT = StoredType::new("join event", 1);
    /// In a task's state: the first window of an aggregation that workflows have not seen close.
    FIRST_UNJUDGED = StoredType::new("workflows' frontier", 1);
    /// In a task's state: what a workflow's episodes are about.
    WORKFLOW_PURPOSE = StoredType::new("workflow purpose", 1);
    /// In a task's state: what a workflow remembers of one key, and perhaps its last window with events.
    KEY_STATE = StoredType::new("key state", 1);
    /// In a task's state: the `Alert` of an episode that fires.
    EPISODE = StoredType::new("episode", 1);
    /// Nothing. Its key is the news.
    MARK = StoredType::new("mark", 1);
    /// In a task's state: the event time from which an episode's `resolve_after` counts.
    LAST_TRUE = StoredType::new("time of an episode", 1);
    /// In a task's state: the digest of a sequence's steps, and its workflow's term.
    SEQUENCE_STEPS = StoredType::new("sequence's steps", 1);
    /// In a task's state: an `Event` that a sequence holds.
    SEQUENCE_EVENT = StoredType::new("sequence's event", 1);
    /// In a task's state: the time of a key's last event, and the numbers of the events of each partial match.
    PARTIAL_MATCHES = StoredType::new("partial matches", 1);
}

/// The format of the stores that this weir writes. Every weir refuses a store of a later format than its own.
///
/// A process records it in the store's settings before it writes anything else, and in a task's manifest when it takes
/// the task. The first stops an older weir that starts, and the second one that is running already, in a cluster.
pub const STORE_FORMAT: u32 = store_format(ALL);

const fn store_format(types: &[StoredType]) -> u32 {
    let mut format = 1;
    let mut index = 0;
    while index < types.len() {
        format += types[index].format_changes();
        index += 1;
    }
    format
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_that_an_older_weir_cannot_read_raises_the_format() {
        let first = StoredType::new("a", 1);
        assert_eq!(store_format(&[first, StoredType::new("b", 1)]), 1);
        assert_eq!(store_format(&[first, StoredType::new("b", 2)]), 2);
        assert_eq!(store_format(&[StoredType::new("a", 2), StoredType::new("b", 2)]), 3);
        assert_eq!(store_format(&[first, StoredType::new("b", 1).required()]), 2);
    }

    #[test]
    fn the_format_has_a_fixture() {
        let fixture = format!("{}/../tests/fixtures/format-{STORE_FORMAT}", env!("CARGO_MANIFEST_DIR"));
        assert!(std::path::Path::new(&fixture).is_dir(), "keep a store of the new format in {fixture}");
    }
}
