//! The `on_event` workflows as an operator. It comes last, so that their reads count the event that they judge.

use std::sync::Arc;

use smallvec::SmallVec;
use weir_executor::workflow::Read;
use weir_executor::{Executor, Slot, Subject, Workflow};
use weir_schemas::event::Event;
use weir_schemas::stored::changes::Change;
use weir_schemas::{Millis, Result};

use super::{Aggregations, Context, KeyFilter, Operator, Output};
use crate::task::TaskScope;

struct Running {
    slot: Slot,
    workflow: Arc<Workflow>,
    event_type: String,
    /// What is noted of an event that lacks its key.
    keyless: String,
}

/// An event whose judging by one workflow waits for the store.
struct Unjudged {
    /// The workflow's place in `running`.
    place: usize,
    event: Event,
    key: String,
    /// As it was when the event came.
    watermark: Millis,
}

#[derive(Default)]
pub(in crate::task) struct EventOperator {
    running: Vec<Running>,
    unjudged: Vec<Unjudged>,
    /// The key of the event at hand.
    key: String,
}

impl EventOperator {
    /// Follows [`Executor::set_workflows`].
    pub fn set_workflows(&mut self, executor: &Executor) {
        self.running.clear();
        for (slot, workflow) in executor.alerting() {
            if let Subject::Events { event_type, key } = workflow.subject() {
                let keyless = format!("an event has no `{key}`, so it shares an episode with all others that lack it");
                self.running.push(Running {
                    slot,
                    workflow: workflow.clone(),
                    event_type: event_type.clone(),
                    keyless,
                });
            }
        }
    }
}

impl Running {
    /// False if it has to wait for the store.
    fn judge(
        &self,
        event: &Event,
        key: &str,
        watermark: Millis,
        others: Aggregations<'_>,
        context: &mut Context,
    ) -> bool {
        let (mut periods, mut is_ready) = (SmallVec::<[_; 4]>::new(), true);
        if !self.workflow.reads().is_empty() {
            for request in self.workflow.event_requests(event, key, &**context.executor.tables()) {
                let period = request.map(|request| context.period(request, Some(event), others));
                is_ready &= !matches!(period, Some(None));
                periods.push(period.flatten());
            }
        }
        if is_ready {
            context.executor.event(self.slot, event, key, &periods, watermark, context.step.now);
        }
        is_ready
    }
}

impl Operator for EventOperator {
    fn restore(&mut self, _: Change<'_>) -> Result<bool> {
        Ok(false)
    }

    fn keys(&mut self, event: &Event, visit: &mut dyn FnMut(&str)) {
        for running in self.running.iter().filter(|running| running.event_type == event.event_type()) {
            // The shard of what is left of the key counts the error.
            let _ = running.workflow.key_of(event, &mut self.key);
            visit(&self.key);
        }
    }

    fn set_watermark(&mut self, _: Millis) -> bool {
        false
    }

    fn end(&mut self) {}

    fn next_due(&self, _: &Context) -> Option<Millis> {
        (!self.unjudged.is_empty()).then_some(Millis::MIN)
    }

    fn advance(&mut self, _: Millis, others: Aggregations<'_>, context: &mut Context) {
        self.unjudged.retain(|it| !self.running[it.place].judge(&it.event, &it.key, it.watermark, others, context));
    }

    fn prefetch(&mut self, event: &Event, filter: KeyFilter<'_>, others: Aggregations<'_>, context: &mut Context) {
        for Running { workflow, event_type, .. } in &self.running {
            let is_whole = context.foreign.scope == TaskScope::Whole;
            let is_in_memory = |read: &Read| {
                is_whole && others.get(read.aggregation).is_complete_from(read.windows_at(event.time()).start)
            };
            if event_type != event.event_type()
                || workflow.reads().iter().all(is_in_memory)
                || workflow.is_too_late(event.time(), context.watermark)
                || workflow.key_of(event, &mut self.key).is_err()
                || !filter(event, &self.key)
            {
                continue;
            }
            for request in workflow.event_requests(event, &self.key, &**context.executor.tables()).into_iter().flatten()
            {
                context.prefetch_period(request, others);
            }
        }
    }

    fn add(&mut self, event: &Event, filter: KeyFilter<'_>, others: Aggregations<'_>, context: &mut Context) -> bool {
        let watermark = context.watermark;
        for (place, running) in self.running.iter().enumerate() {
            if running.event_type != event.event_type() || running.workflow.is_too_late(event.time(), watermark) {
                continue;
            }
            let keyed = running.workflow.key_of(event, &mut self.key);
            if !filter(event, &self.key) {
                continue;
            }
            if let Err(cause) = keyed {
                context.executor.note_error(running.workflow.id(), 1, &cause);
                continue;
            }
            if self.key.is_empty() {
                context.executor.note_error(running.workflow.id(), 1, &running.keyless);
            }
            if !running.judge(event, &self.key, watermark, others, context) {
                self.unjudged.push(Unjudged { place, event: event.clone(), key: self.key.clone(), watermark });
            }
        }
        !self.unjudged.is_empty()
    }

    fn can_commit(&self) -> bool {
        self.unjudged.is_empty()
    }

    fn pending_bytes(&self) -> usize {
        0
    }

    fn commit(&mut self, _: &mut Output<'_>, _: &mut Context) {}

    fn awaited(&self) -> Option<Millis> {
        None
    }
}
