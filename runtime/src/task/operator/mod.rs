//! The life cycle that aggregations, joins, sequences and `on_event` workflows share. [`KeyedStage`](super::KeyedStage) calls it, in this order:
//!
//! 1. `restore` for each entry of the checkpoint, and then `restored`.
//! 2. `set_watermark`, and then `advance` for as long as `next_due` gives a time.
//! 3. `prefetch` for the next events until it asks for nothing, and then `add` for each. Step 2 comes between them.
//! 4. `commit`, at any point where `can_commit` holds.

mod all;
mod event;
mod join;
mod key_counts;
mod sequence;
mod window;

use weir_aggregator::{EvalErrors, StepContext};
use weir_executor::{Executor, Workflows};
use weir_schemas::event::Event;
use weir_schemas::rows::Rows;
use weir_schemas::stored::changes::{Change, Changes};
use weir_schemas::{Millis, Result};

pub(super) use self::all::Operators;
pub(super) use self::event::EventOperator;
pub(super) use self::join::JoinOperator;
pub(super) use self::key_counts::KeyCounts;
pub(super) use self::sequence::SequenceOperator;
pub(super) use self::window::WindowOperator;
use super::late::LateEvents;
use super::periods::{Aggregations, ForeignPeriods};
use super::reads::Reads;
use crate::checkpoint::counts::Counts;

/// Says whether an event is to be taken under a key: a series' route, or the key of a join or a workflow.
pub type KeyFilter<'a> = &'a dyn Fn(&Event, &str) -> bool;

/// What the operators of a task share.
pub(super) struct Context {
    pub executor: Executor,
    pub workflows: std::sync::Arc<Workflows>,
    pub late: LateEvents,
    /// An operator that cannot go on without the store says here what it needs.
    pub reads: Reads,
    pub foreign: ForeignPeriods,
    pub watermark: Millis,
    pub step: StepContext,
}

/// What the operators add to a commit.
pub(super) struct Output<'a> {
    pub rows: &'a mut Vec<Rows>,
    pub changes: &'a mut Changes,
    pub counts: Counts,
}

/// Keeps state by key, takes events and watermarks, and hands what it makes to the workflows. For their reads, it is
/// lent the `others` among the aggregations.
pub(super) trait Operator {
    /// Takes back one entry of the checkpoint, and says whether it did. What no operator takes is deleted.
    fn restore(&mut self, change: Change<'_>) -> Result<bool>;

    fn restored(&mut self) {}

    /// Visits each key that it would take the event under. A cluster sends the event to the shards of those.
    fn keys(&mut self, event: &Event, visit: &mut dyn FnMut(&str));

    /// Says whether anything may have become due.
    fn set_watermark(&mut self, watermark: Millis) -> bool;

    /// The input has ended, so all that waits for time to pass is due.
    fn end(&mut self);

    /// The event time of its next piece of due work. The operator with the earliest goes first.
    fn next_due(&self, context: &Context) -> Option<Millis>;

    /// Does a bounded amount of the work that is due no later than `until`, or asks for reads.
    fn advance(&mut self, until: Millis, others: Aggregations<'_>, context: &mut Context);

    /// Asks for the reads that the event will need.
    fn prefetch(&mut self, _event: &Event, _filter: KeyFilter<'_>, _others: Aggregations<'_>, _context: &mut Context) {}

    /// Takes an event. Says whether anything may have become due.
    fn add(&mut self, event: &Event, filter: KeyFilter<'_>, others: Aggregations<'_>, context: &mut Context) -> bool;

    /// False while it is in the middle of an event.
    fn can_commit(&self) -> bool {
        true
    }

    /// About how much [`Self::commit`] would give.
    fn pending_bytes(&self) -> usize;

    /// Hands over the rows, state changes and counts since the last commit.
    fn commit(&mut self, output: &mut Output<'_>, context: &mut Context);

    /// The watermark at which nothing that it holds waits any more.
    fn awaited(&self) -> Option<Millis>;

    /// Its name in messages, and the evaluations of its expressions that had no answer. Those of a workflow go to
    /// the executor.
    fn errors(&self) -> Option<(String, &EvalErrors)> {
        None
    }
}
