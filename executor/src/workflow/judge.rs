//! Running a workflow's flow from outside the episodes: what it needs, and its decision. Nothing here changes anything.

use std::ops::Range;

use serde_json::Value as Json;
use weir_schemas::Millis;
use weir_schemas::event::Event;
use weir_schemas::expr::Env;
use weir_schemas::period::Period;
use weir_schemas::reference::{Clock, TableSet, TableSource};
use weir_schemas::time::assigner::{Index, WindowAssigner};
use weir_schemas::window::{Window, Windows};

use super::{About, Decision, Facts, Requests, Subject, Workflow};

/// When an event is too late for an `on_event` workflow.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Expiry {
    /// The lateness counts from the end of its last window here. With none, from its own time.
    pub windows: Option<WindowAssigner>,
    pub lateness: Millis,
}

struct NoWindows;

impl Windows for NoWindows {
    fn window(&self, _: &str, _: Index) -> Option<Window> {
        None
    }

    fn open(&self, _: &str) -> Vec<Index> {
        Vec::new()
    }
}

impl Workflow {
    /// Whether an event at `time` comes too late for this `on_event` workflow.
    pub fn is_too_late(&self, time: Millis, watermark: Millis) -> bool {
        let Expiry { windows, lateness } = &self.expiry;
        let end = || windows.map_or(time + 1, |windows| windows.end(*windows.containing(time).end()));
        time < watermark && end() + lateness <= watermark
    }

    /// Puts in `key` the encoded key of an event, for an `on_event` workflow or a sequence.
    pub fn key_of(&self, event: &Event, key: &mut String) -> Result<(), String> {
        let expr = self.key.as_ref().or(self.pattern.as_ref().map(|pattern| &pattern.key));
        expr.map_or(Ok(()), |expr| expr.encode(Env::of_event(event), key))
    }

    /// What its reads ask for, to judge an event with this encoded key.
    pub fn event_requests(&self, event: &Event, key: &str, tables: &dyn TableSource) -> Requests {
        Facts::new(self, About::Event(event, key, &[]), tables, Clock::Event(event.time())).requests()
    }

    /// What its reads ask for, to judge a series' window with this start and end.
    pub fn window_requests(
        &self,
        series: &str,
        period: Range<Millis>,
        tables: &dyn TableSource,
        clock: Clock,
    ) -> Requests {
        let window = Window { series: series.into(), start: period.start, end: period.end, ..Window::default() };
        Facts::new(self, About::Window(&window, &NoWindows), tables, clock).requests()
    }

    /// Runs the flow on one window, with empty tables.
    pub fn decide(&self, series: &str, window: &Window, windows: &dyn Windows, args: &Json) -> Decision {
        self.decide_window(&Window { series: series.into(), ..window.clone() }, windows, args, &TableSet::default())
    }

    /// Runs the flow on one window. `windows` has its history, and the answers to [`Self::window_requests`].
    pub fn decide_window(&self, window: &Window, windows: &dyn Windows, args: &Json, tables: &TableSet) -> Decision {
        let refusal = format!("`{}` has no rules on windows to decide with", self.name);
        if !matches!(self.subject, Subject::Windows { .. }) {
            return Decision { result: Err(refusal), outputs: Default::default(), trace: Json::Null };
        }
        let facts = Facts::new(self, About::Window(window, windows), tables, Clock::Event(window.start));
        let mut decision = facts.with_args(args).decide();
        if self.silent_for.is_some() {
            decision.result = Err(refusal);
        }
        decision
    }

    /// Runs the flow of an `on_event` workflow. `periods` are the answers to [`Self::event_requests`].
    pub fn decide_event(
        &self,
        event: &Event,
        key: &str,
        periods: &[Option<Period>],
        args: &Json,
        tables: &TableSet,
    ) -> Decision {
        Facts::new(self, About::Event(event, key, periods), tables, Clock::Event(event.time())).with_args(args).decide()
    }
}
