//! The executor's calls for workflows that judge events and sequences, and for the episodes that time ends.

use std::sync::Arc;

use weir_schemas::Millis;
use weir_schemas::event::Event;
use weir_schemas::period::Period;
use weir_schemas::sequence::Taken;

use super::Executor;
use crate::Workflow;

/// Names one of the running workflows with an `alert`, until the next [`Executor::set_workflows`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(usize);

impl Executor {
    /// The running workflows that raise alerts.
    pub fn alerting(&self) -> impl Iterator<Item = (Slot, &Arc<Workflow>)> {
        self.workflow_states.iter().enumerate().map(|(place, state)| (Slot(place), &state.workflow))
    }

    /// Runs an `on_event` workflow. `key` is encoded, and `periods` answer the workflow's requests.
    pub fn event(
        &mut self,
        slot: Slot,
        event: &Event,
        key: &str,
        periods: &[Option<Period>],
        watermark: Millis,
        now: Millis,
    ) {
        self.workflow_states[slot.0].event(event, key, periods, watermark, &mut self.output, now);
    }

    /// A workflow's sequence has matched.
    pub fn matched(&mut self, slot: Slot, taken: Taken<'_>, time: Millis, now: Millis) {
        self.workflow_states[slot.0].matched(taken, time, &mut self.output, now);
    }

    /// Whether the `resolve_after` of any episode is over at this watermark.
    #[inline]
    pub fn has_expired(&self, watermark: Millis) -> bool {
        let mut firsts = self.timed.iter().filter_map(|place| self.workflow_states[*place].expiries.first());
        firsts.any(|(time, _)| *time <= watermark)
    }

    /// Resolves one episode whose `resolve_after` is over. False if there is none.
    pub fn expire_next(&mut self, watermark: Millis, now: Millis) -> bool {
        self.timed.iter().any(|place| self.workflow_states[*place].expire_next(watermark, &mut self.output, now))
    }

    /// The watermark at which no `resolve_after` is pending.
    pub fn awaited(&self) -> Option<Millis> {
        self.timed.iter().filter_map(|place| self.workflow_states[*place].expiries.last()).map(|(time, _)| *time).max()
    }
}
