//! The settings that a note can be about. Each has an id, under which a task files what it sees.
//!
//! An id holds all the text that could mend the setting, so an edit leaves the old evidence behind.

use std::collections::{BTreeMap, BTreeSet};

use weir_aggregator::Side;
use weir_executor::{Workflow, Workflows};
use weir_schemas::config::map::{Locator, setting_name};
use weir_schemas::config::{Aggregation, Config, Join};
use weir_schemas::expr::Expr;
use weir_schemas::path::Path;
use xxhash_rust::xxh3::xxh3_64;

/// The settings that name each type or path.
type Places = BTreeMap<String, Vec<String>>;

/// A path that a principal or a key is read from.
pub struct Key {
    pub id: String,
    pub owner: KeyOwner,
    pub setting: String,
    pub path: String,
}

pub enum KeyOwner {
    Map,
    Aggregation,
    Join,
}

pub struct Expression {
    pub id: String,
    pub setting: String,
    pub expr: Expr,
}

/// Short however long the text is, since it is written with every commit.
fn id(name: &str, text: &str) -> String {
    format!("{name} {:08x}", xxh3_64(text.as_bytes()) as u32)
}

fn written(setting: Option<&impl ToString>) -> String {
    setting.map(ToString::to_string).unwrap_or_default()
}

fn add(places: &mut Places, name: &str, place: String) {
    let known = places.entry(name.into()).or_default();
    if !known.contains(&place) {
        known.push(place);
    }
}

fn place_of(workflow: &Workflow) -> String {
    format!("workflow {} ({})", workflow.id().workflow, workflow.name())
}

/// The types that workflows, aggregations and joins name.
pub fn named_types(config: &Config, workflows: &Workflows) -> Places {
    let mut places = Places::new();
    for (workflow, _) in workflows.running() {
        for (setting, event_type) in workflow.named_types() {
            add(&mut places, event_type, format!("`{setting}` of {}", place_of(workflow)));
        }
    }
    for aggregation in &config.aggregations {
        for event_type in &aggregation.types {
            add(&mut places, event_type, format!("`types` of aggregation {}", aggregation.name));
        }
    }
    for join in &config.joins {
        add(&mut places, &join.left, format!("`left` of join {}", join.name));
        add(&mut places, &join.right, format!("`right` of join {}", join.name));
    }
    places
}

/// The types of which `values` or a workflow expects a value.
pub fn expected_values(config: &Config, workflows: &Workflows) -> Places {
    let mut places = Places::new();
    for event_type in config.values.keys() {
        add(&mut places, event_type, "`values`".into());
    }
    for (workflow, _) in workflows.running() {
        for event_type in workflow.valued_types(config) {
            add(&mut places, event_type, place_of(workflow));
        }
    }
    places
}

/// Stands for a type, and how its value is read.
pub fn value_id(config: &Config, event_type: &str) -> String {
    let rule = config.values.get(event_type);
    let text = rule.map(|rule| {
        [written(rule.path.as_ref()), written(rule.expr.as_ref()), written(rule.valid.as_ref())].join("\n")
    });
    id(event_type, &text.unwrap_or_default())
}

/// `path` is as the parser's tallies give it.
pub fn principal_id(path: &str) -> String {
    id("map", path)
}

/// Mappings that read the same path are one key.
fn principal_keys(config: &Config) -> Vec<Key> {
    let (mappings, mut settings) = (config.mappings(), Places::new());
    for (place, mapping) in mappings.iter().enumerate() {
        if let Some(locator @ (Locator::Path(_) | Locator::Expr(_))) = &mapping.principal {
            add(&mut settings, &locator.to_string(), format!("`{}.principal`", setting_name(place, mappings.len())));
        }
    }
    let key = |(path, settings): (String, Vec<String>)| Key {
        id: principal_id(&path),
        owner: KeyOwner::Map,
        setting: settings.join(", "),
        path: path.trim_matches('`').into(),
    };
    settings.into_iter().map(key).collect()
}

pub fn aggregation_key(aggregation: &Aggregation, path: &Path) -> Key {
    let setting = format!("`key` of aggregation {}", aggregation.name);
    let text = format!("{path}\n{:?}\n{}", aggregation.types, written(aggregation.filter.as_ref()));
    Key { id: id(&aggregation.name, &text), owner: KeyOwner::Aggregation, setting, path: path.to_string() }
}

pub fn join_key(join: &Join, side: Side) -> Key {
    let (name, event_type, path) = match side {
        Side::Left => ("left_key", &join.left, &join.left_key),
        Side::Right => ("right_key", &join.right, &join.right_key),
    };
    let name = if join.left_key == join.right_key { "key" } else { name };
    let setting = format!("`{name}` of join {}, for the type {event_type:?}", join.name);
    Key { id: id(&join.name, &format!("{event_type}\n{path}")), owner: KeyOwner::Join, setting, path: path.to_string() }
}

/// The sides of a join that read a key of their own: one, if it pairs a type with itself by one path.
pub fn join_sides(join: &Join) -> &'static [Side] {
    if join.left == join.right && join.left_key == join.right_key { &[Side::Left] } else { &[Side::Left, Side::Right] }
}

/// Every path that a principal or a key is read from.
pub fn keys(config: &Config) -> Vec<Key> {
    let mut keys = principal_keys(config);
    for aggregation in &config.aggregations {
        keys.extend(aggregation.key.iter().map(|path| aggregation_key(aggregation, path)));
    }
    for join in &config.joins {
        keys.extend(join_sides(join).iter().map(|side| join_key(join, *side)));
    }
    // A key may list a path twice.
    let mut ids = BTreeSet::new();
    keys.retain(|key| ids.insert(key.id.clone()));
    keys
}

/// Every expression of the configuration, and of the workflows that run.
pub fn expressions(config: &Config, workflows: &Workflows) -> Vec<Expression> {
    let mut all = Vec::new();
    let mut add = |setting: String, expr: Option<&Expr>| {
        if let Some(expr) = expr {
            all.push(Expression { id: id(&setting, &expr.to_string()), setting, expr: expr.clone() });
        }
    };
    let mappings = config.mappings();
    for (place, mapping) in mappings.iter().enumerate() {
        for (setting, expr) in mapping.expressions() {
            add(format!("`{}.{setting}`", setting_name(place, mappings.len())), Some(&expr.0));
        }
    }
    for (event_type, rule) in &config.values {
        add(format!("`values.{event_type}.expr`"), rule.expr.as_ref());
        add(format!("`values.{event_type}.valid`"), rule.valid.as_ref());
    }
    for aggregation in &config.aggregations {
        add(format!("`where` of aggregation {}", aggregation.name), aggregation.filter.as_ref());
        for (name, measure) in &aggregation.measures {
            for (setting, expr) in measure.expressions() {
                add(format!("`measures.{name}.{setting}` of aggregation {}", aggregation.name), Some(expr));
            }
        }
    }
    for (name, expr) in &config.enrich {
        add(format!("`enrich.{name}`"), Some(expr));
    }
    for join in &config.joins {
        add(format!("`where` of join {}", join.name), join.filter.as_ref());
    }
    // The version is named, since a change of `params` alone may mend an expression.
    for (workflow, _) in workflows.running() {
        for (setting, expr) in workflow.expressions() {
            add(format!("`{setting}` of workflow {} ({})", workflow.id(), workflow.name()), Some(expr));
        }
    }
    all
}
