use std::collections::BTreeMap;

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};
use weir_schemas::Error;
use weir_schemas::config::Dedup;

use super::*;
use crate::parse::Parser;
use crate::testing::{START, event, parse, with_geoip};

/// A deduplicator, and a store that gets each commit one commit late.
struct Rig {
    deduplicator: Deduplicator,
    parser: Parser,
    stored: BTreeMap<(String, String), Row>,
    unpublished: VecDeque<Vec<Rows>>,
    commit: u64,
    newest: Option<Millis>,
    /// The number of keys in each read.
    reads: Vec<usize>,
}

impl Rig {
    fn new(config: &Config) -> Self {
        let (deduplicator, parser) =
            (Deduplicator::new(config, &Tables::of(config), None), Parser::new(config).unwrap());
        Self {
            deduplicator,
            parser,
            stored: BTreeMap::new(),
            unpublished: VecDeque::new(),
            commit: 0,
            newest: None,
            reads: Vec::new(),
        }
    }

    fn publish(&mut self, leave: usize) {
        while self.unpublished.len() > leave {
            for rows in self.unpublished.pop_front().unwrap() {
                for write in rows.iter() {
                    let key = String::from_utf8(write.key.into()).unwrap();
                    let row = Row { key: key.clone(), cells: write.cells.into(), state: write.state.into(), stamp: 0 };
                    let old = self.stored.insert((rows.table.name.clone(), key), row);
                    assert!(old.is_none() || write.cells.is_empty(), "{old:?} was overwritten");
                }
            }
        }
    }

    fn restart(&mut self, config: &Config) {
        self.publish(0);
        (self.deduplicator, self.parser) =
            (Deduplicator::new(config, &Tables::of(config), self.newest), Parser::new(config).unwrap());
    }

    /// One commit. Gives the row key of each event, or `None` for a duplicate.
    fn feed(&mut self, events: &[String]) -> Vec<Option<String>> {
        let batch: Vec<_> = events.iter().map(|text| parse(&self.parser, text)).collect();
        self.newest = self.newest.max(batch.iter().map(|parsed| parsed.event.time()).max());
        // The first attempt fails at its second read.
        for fails_at in [self.reads.len() + 2, 0] {
            let _ = self.deduplicator.prefetch(&mut batch.iter(), &mut |table, keys| {
                self.reads.push(keys.len());
                let row = |key: &String| self.stored.get(&(table.name.clone(), key.clone())).cloned();
                if self.reads.len() == fails_at {
                    Err(Error::unavailable("away"))
                } else {
                    Ok(keys.iter().map(row).collect())
                }
            });
        }
        self.commit += 1;
        let admit = |parsed| {
            let was_seen = self.deduplicator.has_seen(&parsed);
            let event = self.deduplicator.admit(parsed, self.commit);
            assert_eq!(was_seen, event.is_none());
            event.map(|event| event.key)
        };
        let keys = batch.into_iter().map(admit).collect();
        self.unpublished.push_back(self.deduplicator.take_rows());
        self.publish(1);
        self.deduplicator.trim(self.commit - 1);
        keys
    }
}

fn config(text: &str, recent_events: usize) -> Config {
    let mut config = Config::parse(text).unwrap();
    config.memory.recent_events = recent_events;
    config
}

/// What must be equal for one event to be a duplicate of another.
fn identity(text: &str, dedup: Dedup) -> Option<String> {
    let mut event: Value = serde_json::from_str(text).unwrap();
    let observed = event.as_object_mut().unwrap().remove("observedTime").unwrap();
    let time = event["source"].get("time").unwrap_or(&observed);
    let identity = if dedup == Dedup::Id { format!("{} {time}", event["id"]) } else { event.to_string() };
    (dedup != Dedup::Off && !event["id"].is_null()).then_some(identity)
}

#[test]
fn decisions_match_a_naive_model_whatever_the_cache_holds() {
    for seed in 0..54 {
        let mut random = fastrand::Rng::with_seed(seed);
        let settings = ["dedup: content", "dedup: id", "dedup: off"][seed as usize % 3].to_owned();
        let settings = settings + ["", "\nretention: {ods: 30d}"][seed as usize % 2];
        let config = config(&settings, [0, 3000, 1 << 20][seed as usize / 6 % 3]);
        let (mut rig, mut seen, mut counts) = (Rig::new(&config), BTreeSet::new(), BTreeMap::new());
        for step in 0..20 {
            let mut any_event = || {
                let mut source = json!({"location": {"city": (["x", "y"][random.usize(..2)])}});
                if random.u8(..5) > 0 {
                    source["time"] = json!(START + random.i64(0..=step / 2) * 500);
                }
                let (id, observed) = (Some(random.u8(..4)).filter(|id| *id > 0), START + random.i64(0..=step) * 500);
                event(0, json!({"id": id, "body": random.u8(..2), "observedTime": observed, "source": source}))
            };
            let batch: Vec<_> = (0..8).map(|_| any_event()).collect();
            let wanted = batch.iter().map(|text| {
                identity(text, config.dedup).is_none_or(|identity| seen.insert(identity)).then(|| {
                    let key = parse(&rig.parser, text).event.key;
                    rowkey::numbered(&key, *counts.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1))
                })
            });
            let wanted: Vec<_> = wanted.collect();
            assert_eq!(rig.feed(&batch), wanted, "seed {seed}, step {step}");
            if random.u8(..8) == 0 {
                rig.restart(&config);
            }
        }
    }
}

#[test]
fn events_in_order_read_nothing_even_after_a_fast_clock() {
    let mut rig = Rig::new(&config("", 20_000));
    rig.feed(&[event(600_000, json!({"id": "fast"}))]);
    for step in 0..20 {
        rig.feed(&(0..100).map(|n| event((step * 100 + n) * 50, json!({"id": n}))).collect::<Vec<_>>());
    }
    assert!(rig.reads.is_empty() && rig.deduplicator.cache.horizon.is_some());
    assert!(rig.stored.keys().all(|(table, _)| table == "t_ods_event"));
}

#[test]
fn a_long_chain_is_read_in_a_few_gets() {
    let config = config("", 0);
    let mut rig = Rig::new(&config);
    let events: Vec<_> = (0..=3000).map(|id| event(0, json!({"id": id}))).collect();
    rig.feed(&events[..3000]);
    rig.restart(&config);
    assert_eq!(rig.feed(&events[2999..]), [None, Some("000250301100000:a:t:::#3001".into())]);
    assert!(rig.reads.len() < 16 && rig.reads.iter().sum::<usize>() < 4500, "{:?}", rig.reads);
}

#[test]
fn a_key_whose_first_rows_have_expired_keeps_its_later_ones() {
    let config = config("retention: {ods: 30d}", 0);
    let mut rig = Rig::new(&config);
    let events: Vec<_> = (0..=20).map(|id| event(0, json!({"id": id}))).collect();
    for key in rig.feed(&events[..20]).into_iter().take(19) {
        rig.restart(&config);
        rig.stored.remove(&("t_ods_event".into(), key.unwrap()));
    }
    assert_eq!(rig.feed(&events[19..]), [None, Some("000250301100000:a:t:::#21".into())]);
}

#[test]
fn a_duplicate_is_found_when_geoip_has_changed_its_answer() {
    let sent = [event(0, json!({"id": 1, "source": {"time": START, "location": {"ipAddress": "10.0.0.1"}}}))];
    let ((lund, _first), (malmo, _second)) = (with_geoip("", "Lund"), with_geoip("", "Malmö"));
    let none = Config::default();
    for (before, after) in [(&lund, &malmo), (&none, &lund), (&lund, &none)] {
        let mut rig = Rig::new(before);
        assert!(rig.feed(&sent)[0].is_some());
        rig.restart(after);
        assert_eq!(rig.feed(&sent), [None]);
    }
}
