//! What a seed runs: settings, workflow versions and records. The order of the records is decided as they are read.

use std::fmt::Write;
use std::sync::Arc;

use fastrand::Rng;
use weir_aggregator::PartitionStatus;
use weir_executor::catalog::Catalog;
use weir_executor::{Workflow, Workflows};
use weir_ingest::parse::Parser;
use weir_schemas::Millis;
use weir_schemas::config::Config;
use weir_schemas::table::Tables;
use weir_schemas::time::span::{DAY, HOUR, MINUTE, SECOND};
use weir_schemas::window::VersionId;

use super::input::{self, Event, Record};
use super::measures::{INCREASES, MEASURES, PLAIN_MEASURES};
use super::rules::Rule;
use super::{one_in, pick};

/// One thing that happens to the pipeline. A run's history is a list of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Record {
        partition: usize,
        offset: usize,
    },
    Status {
        partition: usize,
        presence: PartitionStatus,
    },
    Tick(Millis),
    Watermark(Millis),
    Refresh,
    End,
    /// This one of [`Scenario::releases`] comes into force.
    Release(usize),
}

pub struct Aggregation {
    pub name: String,
    pub size: Millis,
    pub slide: Millis,
    pub lateness: Millis,
    pub key: &'static [&'static str],
    /// Whether it takes only the type `a`, and only events that are `ok`.
    pub only_a: bool,
    pub only_ok: bool,
    pub measures: Vec<&'static str>,
}

/// Named `j`, of the type `a` with `right`, on `body.order`.
pub struct Join {
    pub right: &'static str,
    pub lower: Millis,
    pub upper: Millis,
    pub lateness: Millis,
    /// Whether the right event must be `ok`.
    pub only_ok: bool,
    pub unmatched: bool,
}

/// A version that counts the values above a limit, for the type `a` in the first aggregation.
#[derive(Clone, Copy)]
pub struct Counter {
    pub version: u32,
    pub above: f64,
}

pub struct Release {
    pub workflows: Arc<Workflows>,
    pub counter: Option<Counter>,
}

/// The settings in plain terms, for the oracle.
pub struct Settings {
    pub offset: Millis,
    pub dedup: &'static str,
    pub out_of_order: Millis,
    pub repairs: bool,
    pub always_advances: bool,
    pub caps_by_receipt: bool,
    pub aggregations: Vec<Aggregation>,
    pub join: Option<Join>,
}

pub struct Scenario {
    pub settings: Settings,
    pub config: Arc<Config>,
    pub tables: Tables,
    pub parser: Parser,
    /// The first is in force from the start.
    pub releases: Vec<Release>,
    /// If there are any, they are its only workflows, and the oracle works out their alerts.
    pub rules: Vec<Rule>,
    pub partitions: Vec<Vec<Record>>,
    /// Whether events are read in the order of their times, and nothing but events moves the watermark.
    pub in_order: bool,
    /// Whether the run ends as a file does, and not as a Kafka run.
    pub ends: bool,
    /// The configuration and the workflows, for a failure's message.
    pub text: String,
}

impl Aggregation {
    fn new(rng: &mut Rng, place: usize) -> Self {
        let (size, slide) = pick(rng, &[(10, 10), (10, 10), (60, 60), (7, 7), (30, 10), (25, 10), (120, 60), (36, 4)]);
        Self {
            name: format!("g{place}"),
            size: size * SECOND,
            slide: slide * SECOND,
            lateness: pick(rng, &[0, 15, 60, 600]) * SECOND,
            key: pick(rng, &[&["principal"][..], &["principal"], &["body.model"], &["principal", "location.city"]]),
            only_a: one_in(rng, 3),
            only_ok: one_in(rng, 4),
            measures: MEASURES[..PLAIN_MEASURES].iter().map(|(name, _)| *name).filter(|_| one_in(rng, 3)).collect(),
        }
    }

    /// More often tumbling and by principal, so that workflows find something to read, and with the other measures too.
    fn for_rules(rng: &mut Rng, place: usize) -> Self {
        let mut aggregation = Self::new(rng, place);
        if rng.bool() {
            aggregation.key = &["principal"];
        }
        if one_in(rng, 3) {
            aggregation.size = aggregation.slide;
        }
        for (name, _) in &MEASURES[PLAIN_MEASURES..] {
            if one_in(rng, 3) && (aggregation.size == aggregation.slide || !INCREASES.contains(name)) {
                aggregation.measures.push(name);
            }
        }
        aggregation
    }

    pub fn has_increase(&self) -> bool {
        self.measures.iter().any(|name| INCREASES.contains(name))
    }

    pub fn takes(&self, event: &Event) -> bool {
        (event.kind == "a" || !self.only_a) && (event.ok || !self.only_ok)
    }

    pub fn key_of(&self, event: &Event) -> Vec<&'static str> {
        self.key.iter().map(|path| event.part(path)).collect()
    }

    fn yaml(&self) -> String {
        let Self { name, size, slide, lateness, key, .. } = self;
        let measures = MEASURES.iter().filter(|(name, _)| self.measures.contains(name));
        let measures: Vec<_> = measures.map(|(name, measure)| format!("{name}: {{{measure}}}")).collect();
        format!(
            "{{name: {name}, size: {size}ms, slide: {slide}ms, allowed_lateness: {lateness}ms, key: {key:?}, {}{}measures: {{{}}}}}",
            if self.only_a { "types: [a], " } else { "" },
            if self.only_ok { "where: body.ok, " } else { "" },
            measures.join(", ")
        )
    }
}

impl Join {
    fn new(rng: &mut Rng) -> Self {
        let (lower, upper) = pick(rng, &[(-5, 5), (0, 30), (3, 10), (-20, -2), (0, 0)]);
        Self {
            right: pick(rng, &["b", "b", "a"]),
            lower: lower * SECOND,
            upper: upper * SECOND,
            lateness: pick(rng, &[0, 20, 600]) * SECOND,
            only_ok: rng.bool(),
            unmatched: !one_in(rng, 4),
        }
    }

    fn yaml(&self) -> String {
        let Self { right, lower, upper, lateness, unmatched, .. } = self;
        let filter = if self.only_ok { ", where: right.body.ok" } else { "" };
        format!(
            "{{name: j, left: a, right: {right}, key: body.order, between: [{lower}ms, {upper}ms], \
             allowed_lateness: {lateness}ms, unmatched: {unmatched}{filter}}}"
        )
    }
}

impl Settings {
    fn new(rng: &mut Rng) -> Self {
        Self {
            offset: pick(rng, &[0, 8 * HOUR]),
            dedup: pick(rng, &["content", "content", "id", "off"]),
            out_of_order: pick(rng, &[0, 5 * SECOND]),
            repairs: !one_in(rng, 4),
            always_advances: one_in(rng, 4),
            caps_by_receipt: !one_in(rng, 4),
            aggregations: (0..rng.usize(1..3)).map(|place| Aggregation::new(rng, place)).collect(),
            join: rng.bool().then(|| Join::new(rng)),
        }
    }

    /// With caches that may be so small that everything is read from the store.
    fn config(&self, rng: &mut Rng) -> Config {
        let mut config = Config::parse(&self.yaml()).unwrap();
        config.memory.recent_events = pick(rng, &[0, 1000, 1 << 20]);
        config.memory.closed_windows = pick(rng, &[0, 0, 3000, 1 << 20]);
        config
    }

    fn yaml(&self) -> String {
        format!(
            "timezone: '+0{}:00'\ndedup: '{}'\n\
             time: {{out_of_order: {}ms, too_late: {}, idle_advance: {}, cap_by_receipt: {}}}\n\
             aggregations: [{}]\njoins: [{}]\n\
             notify: [{{webhook: {{url: 'http://127.0.0.1/never-called', max_age: 365d}}}}]\n",
            self.offset / HOUR,
            self.dedup,
            self.out_of_order,
            if self.repairs { "repair" } else { "set_aside" },
            if self.always_advances { "always" } else { "open_windows" },
            self.caps_by_receipt,
            self.aggregations.iter().map(Aggregation::yaml).collect::<Vec<_>>().join(", "),
            self.join.as_ref().map(Join::yaml).unwrap_or_default(),
        )
    }
}

/// Someone who publishes workflows, rolls them back and disables them.
struct Author<'a> {
    config: &'a Config,
    text: &'a mut String,
    level: f64,
    evaluations: &'static [&'static str],
    catalog: Catalog,
    compiled: Vec<Arc<Workflow>>,
    counters: Vec<Counter>,
    active: Option<Counter>,
}

impl Author<'_> {
    fn publish(&mut self, id: u64, version: u32, settings: &str) {
        let text = format!("{{id: {id}, version: {version}, name: w{id}, {settings}}}");
        let workflow = Workflow::parse("w.yaml", &text, None, self.config).unwrap();
        self.catalog.publish(std::slice::from_ref(&workflow), 0).unwrap();
        self.compiled.push(Arc::new(workflow));
        writeln!(self.text, "{text}").unwrap();
    }

    fn publish_counter(&mut self, rng: &mut Rng, shadow: bool) {
        let counter = Counter { version: self.counters.len() as u32 + 1, above: self.level + f64::from(rng.u8(..80)) };
        let rising = "size(history) > 0 && count >= history[0].count";
        let rule = pick(rng, &["matches >= 1", "matches >= 2", "variance > 200", "size(history) == 2", rising]);
        let settings = format!(
            "type: a, shadow: {shadow}, match: value > {}, history: {}, rules: {{r: '{rule}'}}, evaluate: {}, \
             alert: {{for: {}, cooldown: {}s, on_empty: {}{}}}",
            counter.above,
            rng.u8(2..4),
            pick(rng, self.evaluations),
            pick(rng, &[1, 1, 2, 3]),
            pick(rng, &[0, 0, 45]),
            pick(rng, &["resolve", "resolve", "keep"]),
            pick(rng, &["", "", ", until: count < 2"]),
        );
        self.publish(1, counter.version, &settings);
        self.counters.push(counter);
        self.active = if shadow { self.active } else { Some(counter) };
    }

    fn change(&mut self, rng: &mut Rng) {
        match rng.u8(..6) {
            0 => {
                self.catalog.disable(1).unwrap();
                self.active = None;
            }
            1 => {
                let counter = pick(rng, &self.counters);
                self.catalog.activate(VersionId { workflow: 1, version: counter.version }).unwrap();
                self.active = Some(counter);
            }
            choice => self.publish_counter(rng, choice == 2),
        }
    }

    fn release(&self) -> Release {
        let workflows = Arc::new(Workflows::new(&self.catalog, self.compiled.clone(), Vec::new()));
        Release { workflows, counter: self.active }
    }
}

impl Scenario {
    pub fn new(rng: &mut Rng) -> Self {
        let (settings, in_order) = (Settings::new(rng), one_in(rng, 4));
        let (partitions, level) = input::partitions(rng, in_order, DAY);
        let (mut text, config) = (settings.yaml(), settings.config(rng));

        // What `on_update` sees depends on how far a slow partition holds the watermark back, which ODS does not keep.
        let evaluations = if in_order && partitions.len() > 1 { &["on_close"][..] } else { &["on_close", "on_update"] };
        let (catalog, compiled, counters, active) = Default::default();
        let mut author =
            Author { config: &config, text: &mut text, level, evaluations, catalog, compiled, counters, active };
        author.publish_counter(rng, false);
        if one_in(rng, 3) {
            let (place, silence) = (settings.aggregations.len() - 1, pick(rng, &[20, 70]));
            let forget = pick(rng, &["3m", "7d"]);
            let settings = format!("type: a, aggregation: g{place}, silent_for: {silence}s, forget_after: {forget}");
            author.publish(2, 1, &format!("{settings}, alert: {{}}"));
        }
        if settings.join.is_some() && rng.bool() {
            author.publish(3, 1, "join: j, rules: {r: right == null || !left.body.ok}, alert: {}");
        }
        let mut releases = vec![author.release()];
        for _ in 0..if in_order { 0 } else { rng.usize(..4) } {
            author.change(rng);
            releases.push(author.release());
        }

        let (tables, parser, ends) = (Tables::of(&config), Parser::new(&config).unwrap(), !one_in(rng, 4));
        let (config, rules) = (Arc::new(config), Vec::new());
        Self { settings, config, tables, parser, releases, rules, partitions, in_order, ends, text }
    }

    /// One whose workflows never change, and whose alerts the oracle works out.
    pub fn with_rules(rng: &mut Rng, in_order: bool) -> Self {
        let aggregations = (0..rng.usize(1..4)).map(|place| Aggregation::for_rules(rng, place)).collect();
        let mut settings = Settings { aggregations, join: None, ..Settings::new(rng) };
        // The oracle walks through every empty window, so no event is days old.
        let (partitions, level) = input::partitions(rng, in_order, 4 * MINUTE);
        let rules = Rule::some(rng, &settings, level, in_order);
        // Idle partitions may go on to the deadline of a beginning that has been answered.
        settings.always_advances |= rules.iter().filter_map(Rule::sequence).any(|sequence| sequence.absent.is_some());
        let (mut text, config) = (settings.yaml(), settings.config(rng));
        let (evaluations, catalog, compiled, counters, active) = Default::default();
        let mut author =
            Author { config: &config, text: &mut text, level, evaluations, catalog, compiled, counters, active };
        for rule in &rules {
            author.publish(rule.id, 1, &rule.yaml(&settings));
        }
        let (releases, ends) = (vec![author.release()], !one_in(rng, 4));
        let (tables, parser) = (Tables::of(&config), Parser::new(&config).unwrap());
        Self { settings, config: Arc::new(config), tables, parser, releases, rules, partitions, in_order, ends, text }
    }

    /// Whether the input may end here, and go on later. The end makes sequences take events that the watermark has not
    /// passed, and what they then do with an earlier one is not defined.
    fn may_end(&self, history: &[Act]) -> bool {
        let (mut newest_read, mut oldest_unread) = (Millis::MIN, Millis::MAX);
        for (partition, records) in self.partitions.iter().enumerate() {
            for (offset, record) in records.iter().enumerate() {
                for time in record.events().map(Event::time) {
                    if history.contains(&Act::Record { partition, offset }) {
                        newest_read = newest_read.max(time);
                    } else {
                        oldest_unread = oldest_unread.min(time);
                    }
                }
            }
        }
        self.rules.is_empty() || newest_read < oldest_unread
    }

    /// What may come after this history: some records, or a few other acts. Nothing once every record is read.
    pub fn next_acts(&self, history: &[Act], rng: &mut Rng) -> Vec<Act> {
        let mut offsets = vec![0; self.partitions.len()];
        for act in history {
            if let Act::Record { partition, offset } = act {
                offsets[*partition] = offset + 1;
            }
        }
        let next_record = |rng: &mut Rng| {
            let heads = offsets.iter().zip(&self.partitions).enumerate();
            let heads = heads.filter_map(|(place, (offset, records))| Some((records.get(*offset)?.received, place)));
            let heads: Vec<_> = heads.collect();
            let oldest = *heads.iter().min()?;
            let (_, partition) = if self.in_order || rng.bool() { oldest } else { pick(rng, &heads) };
            offsets[partition] += 1;
            Some(Act::Record { partition, offset: offsets[partition] - 1 })
        };
        let (most, mut next_record) = (rng.usize(1..8), next_record);
        let records: Vec<_> = std::iter::from_fn(|| next_record(rng)).take(most).collect();
        let idle = |partition| Act::Status { partition, presence: PartitionStatus::Idle };
        let (partitions, release) = (0..self.partitions.len(), release_after(history) + 1);
        match rng.u8(..24) {
            0..3 => vec![Act::Refresh],
            _ if self.in_order => records,
            3 | 4 => vec![idle(rng.usize(partitions))],
            5 => vec![Act::Status { partition: rng.usize(partitions), presence: PartitionStatus::Finished }],
            6 => partitions.map(idle).chain([0; 3].map(|_| Act::Tick(rng.i64(0..20) * SECOND))).collect(),
            7 if one_in(rng, 3) && self.may_end(history) => vec![Act::End],
            8..11 if !self.rules.is_empty() && self.may_end(history) => vec![Act::End],
            8..11 if release < self.releases.len() => vec![Act::Release(release)],
            _ => records,
        }
    }
}

/// The release that is in force after this history.
pub fn release_after(history: &[Act]) -> usize {
    history.iter().rev().find_map(|act| if let Act::Release(place) = act { Some(*place) } else { None }).unwrap_or(0)
}
