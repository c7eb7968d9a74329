//! Every scenario runs twice, straight through and with a restore after each step, and must give the same alerts.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use weir_schemas::event::Event;
use weir_schemas::packed::Packer;
use weir_schemas::table::ods;
use weir_schemas::window::{Window, Windows};

use super::*;
use crate::Workflow;
use crate::catalog::Catalog;

/// 2025-03-01T10:00Z in 10-minute slides. Scenarios count windows from here.
const FIRST: Index = 2_901_372;
const CONFIG: &str = "
aggregations: [{name: 10m, size: 10m}, {name: 30m, size: 30m, slide: 10m}]
joins: [{name: paid, left: t, right: u, key: principal, between: [0s, 1m], unmatched: true, allowed_lateness: 1m}]";
/// How many windows stay unexpired after they close.
const LATENESS: Index = 3;

type Episode = (Index, Option<Index>);

/// The windows of the key `a`.
#[derive(Default)]
struct Fake(BTreeMap<Index, Window>);

impl Windows for Fake {
    fn window(&self, _: &str, index: Index) -> Option<Window> {
        self.0.get(&index).cloned()
    }

    fn open(&self, _: &str) -> Vec<Index> {
        self.0.values().filter(|window| !window.closed).map(|window| window.index).collect()
    }
}

struct Rig {
    config: Config,
    catalog: Catalog,
    published: Vec<Arc<Workflow>>,
    executor: Executor,
    aggregation: usize,
    windows: Fake,
    first_open: Index,
    restarts: bool,
    state: BTreeMap<Vec<u8>, Vec<u8>>,
    alerts: Vec<Alert>,
}

fn run(workflow: &str, scenario: impl Fn(&mut Rig)) -> Rig {
    let [restarted, straight] = [true, false].map(|restarts| {
        let mut rig = Rig::new(workflow, restarts);
        scenario(&mut rig);
        rig
    });
    assert_eq!(restarted.alerts, straight.alerts);
    assert_eq!(restarted.state, straight.state);
    straight
}

impl Rig {
    fn new(workflow: &str, restarts: bool) -> Self {
        let config = Config::parse(CONFIG).unwrap();
        let mut rig = Self {
            executor: Executor::new(&config, &Tables::of(&config)),
            config,
            catalog: Catalog::default(),
            published: Vec::new(),
            aggregation: usize::from(workflow.contains("aggregation: 30m")),
            windows: Fake::default(),
            first_open: FIRST,
            restarts,
            state: BTreeMap::new(),
            alerts: Vec::new(),
        };
        rig.publish(workflow);
        rig
    }

    fn publish(&mut self, settings: &str) {
        let event_type = if settings.contains("join:") { "" } else { "type: t," };
        let text = format!("{{id: 1, name: w, {event_type} {settings}}}");
        let draft = Workflow::parse("w.yaml", &text, None, &self.config).unwrap();
        let id = self.catalog.publish(std::slice::from_ref(&draft), 0).unwrap()[0].id;
        self.published.push(Arc::new(Workflow::stored(id, draft.content(), "", &self.config).unwrap()));
        self.reload();
    }

    fn workflows(&self) -> Arc<Workflows> {
        Arc::new(Workflows::new(&self.catalog, self.published.clone(), Vec::new()))
    }

    fn reload(&mut self) {
        self.executor.set_workflows(self.workflows(), 0);
        self.commit();
    }

    fn commit(&mut self) {
        let mut changes = Changes::default();
        self.alerts.extend(self.executor.drain(&mut changes));
        for change in Changes::parse(changes.as_bytes()).unwrap() {
            match change.value {
                Some(value) => self.state.insert(change.key.into(), value.into()),
                None => self.state.remove(change.key),
            };
        }
        if self.restarts {
            self.executor = Executor::new(&self.config, &Tables::of(&self.config));
            for (key, value) in self.state.iter().rev() {
                self.executor.restore(Change { key, value: Some(value) }).unwrap();
            }
            self.executor.set_workflows(self.workflows(), 0);
        }
    }

    /// An event that leaves these windows with this average; NaN is no value.
    fn set(&mut self, windows: RangeInclusive<Index>, avg: f64) -> &mut Self {
        let (first, last) = (FIRST + windows.start(), FIRST + windows.end());
        let assigner = self.config.assigner(&self.config.aggregations[self.aggregation]);
        for index in first..=last {
            let (start, end, closed) = (assigner.start(index), assigner.end(index), index < self.first_open);
            let (series, avg) = ("a:t".into(), Some(avg).filter(|avg| !avg.is_nan()));
            self.windows
                .0
                .insert(index, Window { series, index, start, end, count: 1, avg, closed, ..Window::default() });
        }
        for index in first..self.first_open.min(last + 1) {
            self.executor.revised(self.aggregation, &self.windows.0[&index], &self.windows, 0);
        }
        self.executor.updated(self.aggregation, "a:t", first.max(self.first_open)..=last, &self.windows, 0);
        self.commit();
        self
    }

    fn advance(&mut self, first_open: Index) {
        self.first_open = first_open;
        while !self.executor.advance(self.aggregation, first_open, first_open - LATENESS, &self.windows, 1, 0) {}
        self.commit();
    }

    /// Closes the windows up to this one.
    fn close(&mut self, last: Index) -> &mut Self {
        for index in self.windows.open("").into_iter().filter(|index| *index <= FIRST + last) {
            self.advance(index);
            self.windows.0.get_mut(&index).unwrap().closed = true;
            self.executor.closed(self.aggregation, &self.windows.0[&index], &self.windows, 0);
        }
        self.advance(FIRST + last + 1);
        self
    }

    /// One word for each of the next windows: its average, `-` if it is empty, or `NaN`.
    fn feed(&mut self, windows: &str) -> &mut Self {
        let words: Vec<_> = (self.first_open - FIRST..).zip(windows.split(' ')).collect();
        for (index, avg) in words.iter().filter(|(_, word)| *word != "-") {
            self.close(index - 1).set(*index..=*index, avg.parse().unwrap());
        }
        self.close(words[words.len() - 1].0)
    }

    fn episodes(&self) -> Vec<Episode> {
        let number = |start: Millis| start / 600_000 - FIRST;
        let fired = self.alerts.iter().filter(|alert| alert.resolved_at.is_none());
        let last_state = fired.map(|fired| self.alerts.iter().rfind(|alert| alert.id == fired.id).unwrap());
        last_state.map(|alert| (number(alert.window_start), alert.resolved_window_start.map(number))).collect()
    }

    fn states(&self) -> Vec<&str> {
        self.alerts.iter().map(Alert::state).collect()
    }
}

fn hot(alert: &str) -> String {
    format!("rules: {{hot: avg > 80}}, alert: {{{alert}}}")
}

fn episodes(workflow: &str, windows: &str) -> Vec<Episode> {
    after(workflow, |rig| rig.feed(windows))
}

fn after(workflow: &str, scenario: impl Fn(&mut Rig) -> &mut Rig) -> Vec<Episode> {
    run(workflow, |rig| _ = scenario(rig)).episodes()
}

#[test]
fn episodes_fire_once_and_resolve() {
    assert_eq!(episodes(&hot(""), "70 90 95 91 60 99"), [(1, Some(4)), (5, None)]);
    assert_eq!(episodes(&hot(""), "90 - - 70"), [(0, Some(1))]);
    assert_eq!(episodes(&hot("for: 2"), "90 70 90 - 90 90 90 70"), [(5, Some(7))]);
    assert_eq!(episodes(&hot("until: avg < 70"), "81 79 81 79 65 81 -"), [(0, Some(4)), (5, Some(6))]);
    assert_eq!(episodes(&hot("for: 2, on_empty: keep"), "90 - - - - - - 90 - 90 - 70"), [(7, Some(11))]);
    assert_eq!(episodes("rules: {hot: avg > 80}", "90"), []);
}

#[test]
fn a_cooldown_counts_from_the_window_that_fired() {
    assert_eq!(episodes(&hot("cooldown: 35m"), "90 70 90 70 90 70"), [(0, Some(1)), (4, Some(5))]);
    assert_eq!(episodes(&hot("cooldown: 30m"), "90 70 90 90"), [(0, Some(1)), (3, None)]);
    assert_eq!(episodes(&hot("cooldown: 90m"), "90 - - - - - - - 90 90"), [(0, Some(1)), (9, None)]);
}

#[test]
fn an_error_changes_no_alert_and_is_counted() {
    assert_eq!(episodes(&hot(""), "NaN 90 NaN 70"), [(1, Some(3))]);
    assert_eq!(episodes(&hot("for: 2"), "90 NaN 90"), []);
    assert_eq!(episodes(&hot("until: max < 70"), "90 60"), [(0, None)]);
    let mut rig = run(&hot(""), |rig| _ = rig.feed("NaN NaN"));
    let version = "1:1".parse().unwrap();
    assert_eq!(rig.executor.errors(), [Errors { version, count: 2, example: "rule hot: `avg` has no value".into() }]);
    rig.executor.note_error(version, 5, "in match");
    assert_eq!(rig.executor.errors()[0].count, 7);
}

#[test]
fn a_revision_fires_only_the_newest_window_and_resolves_nothing() {
    assert_eq!(after(&hot(""), |rig| rig.feed("70 70").set(1..=1, 90.0)), [(1, None)]);
    assert_eq!(after(&hot(""), |rig| rig.feed("70 70").set(0..=0, 90.0)), []);
    assert_eq!(after(&hot(""), |rig| rig.feed("90 90").set(1..=1, 70.0).set(0..=0, 70.0)), [(0, None)]);
    // The key's first event; the empty window that had closed by then does not end the episode.
    assert_eq!(after(&hot(""), |rig| rig.close(1).set(0..=0, 90.0).close(1).close(2)), [(0, Some(2))]);
    // Neither the window that fired nor one within its episode fires again, but the one that resolved it may.
    assert_eq!(after(&hot(""), |rig| rig.feed("90 -").set(0..=0, 95.0)), [(0, Some(1))]);
    assert_eq!(after(&hot(""), |rig| rig.feed("90 90 -").set(1..=1, 95.0)), [(0, Some(2))]);
    assert_eq!(after(&hot(""), |rig| rig.feed("90 70").set(1..=1, 95.0)), [(0, Some(1)), (1, None)]);
    // One late event in three sliding windows.
    assert_eq!(after(&format!("aggregation: 30m, {}", hot("")), |rig| rig.close(2).set(0..=2, 90.0)), [(2, None)]);
}

#[test]
fn revisions_count_towards_for() {
    assert_eq!(after(&hot("for: 2"), |rig| rig.feed("90 70").set(1..=1, 90.0)), [(1, None)]);
    assert_eq!(after(&hot("for: 2"), |rig| rig.feed("90").set(0..=0, 91.0).set(0..=0, 92.0)), []);
    assert_eq!(after(&hot("for: 2"), |rig| rig.feed("90").set(0..=0, 70.0).feed("90")), []);
    assert_eq!(after(&hot("for: 3"), |rig| rig.feed("- 90").set(0..=0, 90.0).feed("90")), [(2, None)]);
    assert_eq!(after(&hot("for: 3"), |rig| rig.feed("70 90").set(0..=0, 90.0).feed("90")), [(2, None)]);
}

#[test]
fn on_update_fires_the_earliest_true_window_at_once() {
    let sliding = format!("aggregation: 30m, evaluate: on_update, {}", hot(""));
    assert_eq!(after(&sliding, |rig| rig.set(0..=0, 70.0).set(1..=2, 90.0).close(0)), [(1, None)]);
    assert_eq!(after(&sliding, |rig| rig.set(0..=2, 90.0).close(9)), [(0, Some(3))]);
    let twice = format!("evaluate: on_update, {}", hot("for: 2"));
    assert_eq!(after(&twice, |rig| rig.set(0..=0, 90.0).set(0..=0, 95.0)), []);
    assert_eq!(after(&twice, |rig| rig.feed("90").set(1..=1, 90.0)), [(1, None)]);
}

#[test]
fn on_update_resolves_only_while_no_open_window_is_true() {
    let workflow = format!("evaluate: on_update, {}", hot(""));
    assert_eq!(after(&workflow, |rig| rig.set(0..=0, 90.0).set(0..=0, 70.0).close(0)), [(0, None)]);
    assert_eq!(after(&workflow, |rig| rig.feed("90").set(1..=2, 70.0).close(1)), [(0, Some(1))]);
    assert_eq!(after(&workflow, |rig| rig.feed("90").set(1..=1, 70.0).set(2..=2, 90.0).close(3)), [(0, Some(3))]);
    assert_eq!(after(&workflow, |rig| rig.feed("90").set(3..=3, 90.0).close(1).close(4)), [(0, Some(4))]);
}

#[test]
fn history_holds_closed_windows_with_events() {
    let rising = "history: 2, rules: {up: 'size(history) > 0 && avg > history[0].avg'}, alert: {}";
    assert_eq!(episodes(rising, "1 - 2 - - 3"), [(2, Some(3))]);
    assert_eq!(after(&format!("evaluate: on_update, {rising}"), |rig| rig.set(0..=0, 1.0).set(1..=1, 2.0)), []);
    let interest = |workflow: &str, event_type| run(workflow, |_| {}).executor.interest(0, event_type);
    assert_eq!(interest(rising, "t"), Some(Interest { on_update: false, history: 2 }));
    assert_eq!((interest(&hot(""), "t"), interest(rising, "u")), (Some(Interest::default()), None));
}

#[test]
fn silence() {
    let silent = "silent_for: 30m, alert: {}";
    assert_eq!(episodes(silent, "1 1 - - - - 1 - - 1"), [(4, Some(6))]);
    assert_eq!(episodes(silent, "- - - - -"), []);
    assert_eq!(episodes("silent_for: 21m, alert: {}", "1 - - -"), [(3, None)]);
    assert_eq!(episodes("silent_for: 40m, aggregation: 30m, alert: {}", "1 - - -"), [(2, None)]);
    assert_eq!(episodes("silent_for: 10m, alert: {cooldown: 40m}", "1 - 1 - - - -"), [(1, Some(2)), (5, None)]);
    assert_eq!(after(silent, |rig| rig.feed("1 - -").set(1..=1, 1.0).close(9)), [(4, None)]);
    let forgotten = run(silent, |rig| _ = rig.feed("1").close(1_000_000_000));
    assert_eq!(forgotten.episodes(), [(3, Some(7 * 144))]);
    assert_eq!(forgotten.alerts[0].message, "w: a has been silent for 30m");
}

#[test]
fn a_late_event_of_a_forgotten_key_fires_no_window_again() {
    let silent = "silent_for: 10m, forget_after: 20m, alert: {}";
    let rig = run(silent, |rig| _ = rig.feed("50 - -").set(0..=0, 60.0).close(9));
    assert_eq!(rig.states(), ["firing", "resolved"]);
}

#[test]
fn state_is_dropped_once_it_is_of_no_use() {
    for workflow in [hot(""), hot("for: 3, cooldown: 1h"), format!("forget_after: 2h, {}", hot("on_empty: keep"))] {
        let rig = run(&workflow, |rig| _ = rig.feed("90 90 90 70 90").close(30));
        // What is left: the workflow's purpose, and the first open window.
        assert_eq!((rig.state.len(), rig.executor.firing()), (2, 0), "{workflow}");
    }
}

#[test]
fn episodes_outlive_edits_but_not_a_disable() {
    let edited = run(&hot("for: 3"), |rig| {
        rig.feed("90 90").publish("rules: {hot: avg > 85}, alert: {for: 3}");
        rig.feed("90").publish(&hot("on_empty: keep"));
        rig.feed("- 70");
    });
    assert_eq!((edited.episodes(), edited.alerts[1].version.version), (vec![(2, Some(4))], 2));
    let unseen_disable = run(&hot(""), |rig| {
        rig.feed("90").catalog.disable(1).unwrap();
        rig.catalog.activate("1:1".parse().unwrap()).unwrap();
        rig.reload();
    });
    assert_eq!(unseen_disable.states(), ["firing", "resolved"]);
    let moved = run(&hot(""), |rig| rig.feed("90").publish(&format!("{}, aggregation: 30m", hot(""))));
    assert_eq!(moved.states(), ["firing", "resolved"]);
}

#[test]
fn a_shadow_has_episodes_of_its_own_until_it_ends() {
    let rig = run(&hot(""), |rig| {
        rig.publish(&format!("shadow: true, {}", hot("")));
        rig.feed("90").catalog.activate("1:2".parse().unwrap()).unwrap();
        rig.reload();
        rig.feed("70 90");
    });
    let seen: Vec<_> = rig.alerts.iter().map(|alert| (alert.version.version, alert.shadow, alert.state())).collect();
    assert_eq!(
        seen,
        [
            (1, false, "firing"),
            (2, true, "firing"),
            (2, true, "resolved"),
            (1, false, "resolved"),
            (2, false, "firing")
        ]
    );
    assert_ne!(rig.alerts[0].id, rig.alerts[1].id);
}

#[test]
fn an_id_depends_on_no_version_and_never_changes() {
    let rig = run("version: 7, rules: {other: avg > 1}, alert: {severity: critical}", |rig| _ = rig.feed("90"));
    assert_eq!(rig.alerts[0].id, run(&hot(""), |rig| _ = rig.feed("99")).alerts[0].id);
    assert_eq!(rig.alerts[0].id, "250301100000-96b97f15bf1d516a");
}

fn event(key: &str, time: Millis) -> Event {
    let mut cells = Vec::new();
    let mut packer = Packer::new(&mut cells);
    for column in 0..ods::COLUMNS.len() {
        _ = if column == ods::EVENT_TIME { packer.int(time) } else { packer.null() };
    }
    packer.finish();
    drop(packer);
    Event { key: key.into(), cells }
}

#[test]
fn each_true_join_row_is_an_episode() {
    let time = FIRST * 600_000;
    let rig = run("join: paid, rules: {late: 'right == null || right.time > left.time + 500'}, alert: {}", |rig| {
        let row = |rig: &mut Rig, left: &str, right: Option<Millis>, replaces_unmatched| {
            let (left, right) = (event(left, time), right.map(|delay| event("r", time + delay)));
            rig.executor.joined(0, &Joined { key: "k".into(), left, right, replaces_unmatched }, 0);
            rig.commit();
        };
        row(rig, "on time", Some(1), false);
        row(rig, "paid late", None, false);
        row(rig, "unpaid", None, false);
        rig.executor.join_watermark(time + 120_000);
        row(rig, "paid late", Some(900), true);
        assert_eq!(rig.executor.firing(), 1);
        rig.executor.join_watermark(time + 120_001);
        rig.commit();
    });
    assert_eq!((rig.states(), rig.executor.firing()), (vec!["firing", "firing", "resolved", "firing"], 0));
    let ids: Vec<_> = rig.alerts.iter().map(|alert| &alert.id).collect();
    assert!(ids[0] == ids[2] && ids[0] != ids[1] && ids[0] != ids[3]);
}

#[test]
fn a_warm_up_that_is_sure_gives_the_episodes_of_all_history() {
    let alerts =
        ["", "for: 2", "until: avg < 70", "cooldown: 30m", "on_empty: keep", "until: avg < 70, on_empty: keep"];
    let silences = ["silent_for: 30m, alert: {}", "silent_for: 20m, forget_after: 1h, alert: {cooldown: 30m}"];
    let mut rng = fastrand::Rng::with_seed(1);
    for workflow in alerts.map(hot).into_iter().chain(silences.map(String::from)) {
        let mut sure = 0;
        for _ in 0..60 {
            let usual = rng.choice(["90", "75", "-"]).unwrap();
            let words = [(); 24].map(|()| rng.choice(["90", "75", "60", "NaN", "-", usual, usual, usual]).unwrap());
            let (first, last) = (rng.usize(1..6), rng.usize(6..20));
            let mut whole = Rig::new(&workflow, false);
            whole.feed(&words.join(" "));

            let mut warmed = Rig::new(&workflow, false);
            warmed.close(first as Index - 1).executor.begin_warm_up(0, FIRST + first as Index);
            if warmed.feed(&words[first..last].join(" ")).executor.end_warm_up() {
                warmed.feed(&words[last..].join(" "));
                let later = |rig: &Rig| Vec::from_iter(rig.episodes().into_iter().filter(|it| it.0 >= last as Index));
                assert_eq!(later(&warmed), later(&whole), "{workflow}: {words:?}, warmed up on {first}..{last}");
                sure += 1;
            }
        }
        assert!(sure > 0 || workflow.contains("keep") || workflow.contains("silent"), "{workflow} is never sure");
    }
}

#[test]
fn a_warm_up_is_sure_after_a_streak_or_once_no_silence_can_be_cooling_down() {
    let is_sure = |workflow: &str, windows: &str| {
        let mut rig = Rig::new(workflow, false);
        rig.close(0).executor.begin_warm_up(0, FIRST + 1);
        rig.feed(windows).executor.end_warm_up()
    };
    assert_eq!(["90 90", "90 90 90"].map(|windows| is_sure(&hot(""), windows)), [false, true]);
    let silent = "silent_for: 30m, forget_after: 40m, alert: {cooldown: 1h}";
    assert_eq!(["1 - - - ", "1 1 1 1 "].map(|windows| is_sure(silent, &(windows.repeat(4) + "1"))), [false, true]);
}
