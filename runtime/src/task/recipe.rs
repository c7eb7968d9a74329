//! The settings that decide what an aggregation's rows hold. When they change, older rows need a backtrack.

use std::collections::BTreeMap;

use weir_schemas::config::{Aggregation, Config, Measure};
use xxhash_rust::xxh3::xxh3_64;

use crate::progress::Frontier;

/// Whether all of an aggregation's rows were made to today's recipe.
pub fn is_current(config: &Config, aggregation: &Aggregation, frontiers: &BTreeMap<String, Frontier>) -> bool {
    frontiers
        .get(&aggregation.name)
        .is_some_and(|frontier| !frontier.outdated && frontier.recipe == of(config, aggregation))
}

pub fn of(config: &Config, aggregation: &Aggregation) -> String {
    fn shown(setting: &Option<impl ToString>) -> String {
        setting.as_ref().map(ToString::to_string).unwrap_or_default()
    }
    let mut lines = vec![format!("where {}", shown(&aggregation.filter))];
    lines.extend(aggregation.types.iter().map(|event_type| format!("type {event_type}")));
    for (event_type, rule) in &config.values {
        if aggregation.types.is_empty() || aggregation.types.contains(event_type) {
            lines.push(format!("value {event_type} {} {}", shown(&rule.path), shown(&rule.valid)));
        }
    }
    for (name, measure) in &aggregation.measures {
        let argument = match measure {
            Measure::CountIf(test) => test.to_string(),
            Measure::Percentile { rank, .. } => rank.to_string(),
            _ => String::new(),
        };
        lines.push(format!("measure {name} {} {argument} {}", measure.kind(), shown(&measure.path())));
    }
    lines.sort();
    format!("{:016x}", xxh3_64(lines.join("\n").as_bytes()))
}
