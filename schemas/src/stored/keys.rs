//! Every key of `t_sys_state`. Add a function here for a new key, and never change one.
//!
//! An older weir passes over a key that it does not know. If that would give wrong results, list the key's value in
//! [`super::types`] as `required`.

/// The store's format, and the settings that its rows depend on: [`SETTINGS`](super::types::SETTINGS).
pub const SETTINGS: &str = "settings";

/// How the work is divided into tasks: [`TOPOLOGY`](super::types::TOPOLOGY).
pub const TOPOLOGY: &str = "shards";

/// The workflows' versions, and which of them run: [`CATALOG`](super::types::CATALOG).
pub const CATALOG: &str = "workflow/catalog";

/// The text of a workflow's version, by its hash: [`WORKFLOW_TEXT`](super::types::WORKFLOW_TEXT).
pub fn workflow_text(digest: &str) -> String {
    format!("workflow/text/{digest}")
}

/// A task's last commit: [`MANIFEST`](super::types::MANIFEST).
pub fn manifest(task: &str) -> String {
    format!("pointer/{task}")
}

/// The start of the keys of all of a task's blobs.
pub fn blobs(task: &str) -> String {
    format!("blob/{task}/")
}

/// The start of the keys of the blobs that one owner of a task wrote. Those of later owners sort after it.
pub fn blobs_of_epoch(task: &str, epoch: u64) -> String {
    format!("{}{epoch:08x}", blobs(task))
}

/// A compressed piece of a blob, which holds [`Changes`](super::changes::Changes) or an
/// [`OUTBOX`](super::types::OUTBOX).
pub fn blob_chunk(task: &str, epoch: u64, blob: u64, chunk: u32) -> String {
    format!("{}/{blob:010x}/{chunk:05x}", blobs_of_epoch(task, epoch))
}

/// Where a cluster began to read a source partition: [`START_OFFSET`](super::types::START_OFFSET).
pub fn start_offset(generation: u64, partition: &str) -> String {
    format!("start/{generation:016x}/{partition}")
}

/// A record of a source partition, by which a new topic of the same name is told from it:
/// [`LANDMARK`](super::types::LANDMARK).
pub fn landmark(partition: &str) -> String {
    format!("landmark/{partition}")
}

/// The change that made a version of a reference table: [`TABLE_RECORD`](super::types::TABLE_RECORD).
pub fn table_change(table: &str, version: u64) -> String {
    format!("table/{table}/change/{version:016x}")
}

/// All rows of a version of a reference table: [`TABLE_RECORD`](super::types::TABLE_RECORD).
pub fn table_snapshot(table: &str, version: u64) -> String {
    format!("table/{table}/snapshot/{version:016x}")
}

/// A compressed piece of a large change or snapshot: [`TABLE_EDITS`](super::types::TABLE_EDITS).
pub fn table_chunk(table: &str, nonce: u64, chunk: u32) -> String {
    format!("table/{table}/chunk/{nonce:016x}/{chunk:05x}")
}

/// A recent version of a reference table: [`TABLE_HEAD`](super::types::TABLE_HEAD).
pub fn table_head(table: &str) -> String {
    format!("table/{table}/head")
}

/// The start of the keys that say when the versions of a reference table took effect.
pub fn table_effects(table: &str) -> String {
    format!("table/{table}/effect/")
}

/// When a version of a reference table took effect in a task: [`TABLE_EFFECT`](super::types::TABLE_EFFECT).
pub fn table_effect(table: &str, version: u64, task: &str) -> String {
    format!("{}{version:016x}/{task}", table_effects(table))
}

/// The start of the keys of the audit log.
pub const AUDIT: &str = "audit/";

/// An entry of the audit log, by its time in microseconds: [`AUDIT_ENTRY`](super::types::AUDIT_ENTRY).
pub fn audit_entry(micros: u64, nonce: u32) -> String {
    format!("{AUDIT}{micros:016x}{nonce:08x}")
}

/// The start of the keys of what other processes ask of a task.
pub fn requests(task: &str) -> String {
    format!("request/{task}/")
}

/// One thing that is asked of a task, and then its answer: [`REQUEST`](super::types::REQUEST).
pub fn request(task: &str, micros: u64, nonce: u32) -> String {
    format!("{}{micros:016x}{nonce:08x}", requests(task))
}

/// What follows a [`request`]'s key in that of its answer.
pub const ANSWER: &str = "/answer";

/// Says that a task has had its part of a record, given the hash of its file up to there:
/// [`MARK`](super::types::MARK). Only a replay beside a run leaves these.
pub fn replayed_records(task: &str, digest: u128) -> String {
    format!("replayed/{task}/{digest:032x}")
}

/// The start of the keys that all tasks keep for their sinks.
pub const ALL_SINKS: &str = "notify/";

/// The start of the keys that a task keeps for all its sinks. The sink's id and a slash follow.
pub fn sinks(task: &str) -> String {
    format!("{ALL_SINKS}{task}/")
}

/// The start of the keys of a sink's unsent alerts, each a [`NOTICE`](super::types::NOTICE). The commit's number
/// follows in 16 hexadecimal digits, and then the place in the commit in 8.
pub fn sink_queue(task: &str, sink: &str) -> String {
    format!("{}{sink}/queue/", sinks(task))
}

/// How far a sink's queue has been sent: [`LAST_SENT`](super::types::LAST_SENT).
pub fn sink_done(task: &str, sink: &str) -> String {
    format!("{}{sink}/done", sinks(task))
}

/// The start of the keys of the episodes whose firing a sink has been sent and whose end it has not,
/// each a [`NOTICE`](super::types::NOTICE).
/// The alert's id follows.
pub fn sink_firing(task: &str, sink: &str) -> String {
    format!("{}{sink}/firing/", sinks(task))
}

/// The start of the keys that say what a sink knows of a firing episode, each a [`TOLD`](super::types::TOLD).
/// The alert's id follows.
pub fn sink_told(task: &str, sink: &str) -> String {
    format!("{}{sink}/told/", sinks(task))
}

/// The start of the keys of all [`intent`]s.
pub const INTENTS: &str = "intent/";

/// What a migration is about to copy to a task: [`INTENT`](super::types::INTENT).
/// Two migrations can have one stamp, so the key has the hash of the value.
pub fn intent(task: &str, stamp: crate::Millis, hash: u64) -> String {
    format!("{INTENTS}{task}/{stamp:016x}{hash:016x}")
}

/// Since when every start that a task has sent is on record: [`HORIZON`](super::types::HORIZON).
pub fn horizon(task: &str) -> String {
    format!("horizon/{task}")
}

/// The start of the keys that say how sinks are doing.
pub const SINK_HEALTH: &str = "sink/";

/// How one sender of a sink is doing: [`SINK_HEALTH`](super::types::SINK_HEALTH).
pub fn sink_health(sink: &str, sender: &str) -> String {
    format!("{SINK_HEALTH}{sink}/{sender}")
}

/// The latest erasure of notices: [`NOTICE_ERASURE`](super::types::NOTICE_ERASURE).
pub const NOTICE_ERASURE: &str = "on-call/erasure";

/// The instance that does what a cluster must do only once: [`DUTY_LEASE`](super::types::DUTY_LEASE).
pub const DUTY_LEASE: &str = "on-call/duty";

/// What the watchdog has raised: [`WATCHDOG`](super::types::WATCHDOG).
pub const WATCHDOG: &str = "on-call/watchdog";

/// The id of the newest mute: [`LAST_MUTE`](super::types::LAST_MUTE).
pub const LAST_MUTE: &str = "on-call/last-mute";

/// The start of the keys of mutes.
pub const MUTES: &str = "mute/";

/// One mute: [`MUTE`](super::types::MUTE).
pub fn mute(id: u64) -> String {
    format!("{MUTES}{id:016x}")
}

/// Where the search for acknowledgements of expired alerts goes on: [`LAST_SWEPT`](super::types::LAST_SWEPT).
pub const LAST_SWEPT: &str = "on-call/last-swept";

/// The start of the keys of acknowledgements.
pub const ACKS: &str = "ack/";

/// Who has an alert: [`ACK`](super::types::ACK).
pub fn ack(alert: &str) -> String {
    format!("{ACKS}{alert}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_those_of_format_1() {
        assert_eq!([SETTINGS, TOPOLOGY, CATALOG], ["settings", "shards", "workflow/catalog"]);
        assert_eq!(workflow_text("0a"), "workflow/text/0a");
        assert_eq!(manifest("main"), "pointer/main");
        assert_eq!(blob_chunk("main", 10, 11, 12), "blob/main/0000000a/000000000b/0000c");
        assert_eq!(start_offset(255, "events/2"), "start/00000000000000ff/events/2");
        assert_eq!(sink_queue("main", "0a"), "notify/main/0a/queue/");
        assert_eq!(sink_done("main", "0a"), "notify/main/0a/done");
        assert_eq!(sink_firing("main", "0a"), "notify/main/0a/firing/");
    }
}
