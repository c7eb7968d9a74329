//! The store's format version and the settings that its rows depend on, kept as JSON in one system row.
//!
//! Every command checks them. Only a run records them, since only its rows depend on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::config::{Aggregation, Config};
use weir_schemas::span::{DAY, Span};
use weir_schemas::table::Table;
use weir_schemas::zone::{self, Zone};
use weir_schemas::{Error, Result, codec};

use crate::{Access, Store};

const KEY: &str = "settings";
const FORMAT: u32 = 1;
/// Each failed attempt means that another instance recorded its settings meanwhile.
const ATTEMPTS: usize = 16;

/// Values by the names of their settings, spelled so that equal means the same rows.
type Values = BTreeMap<String, String>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Settings {
    format: u32,
    store: Values,
    aggregations: BTreeMap<String, Values>,
}

impl Settings {
    fn of(config: &Config) -> Self {
        let mut store = Values::from([("timezone".into(), Zone::Fixed(config.offset()).to_string())]);
        if let Some(hbase) = &config.store.hbase {
            store.insert("layout".into(), crate::layout_name(hbase.layout).into());
            store.insert("salt_buckets".into(), hbase.salt_buckets.to_string());
        }
        let aggregations = config.aggregations.iter().map(|each| (each.name.clone(), shape(config, each))).collect();
        Self { format: FORMAT, store, aggregations }
    }

    fn parse(stored: &[u8]) -> Result<Self> {
        codec::decode_json(stored, "the store", FORMAT)
    }

    /// These settings with the aggregations that `wanted` adds, unless it contradicts them.
    fn extended(mut self, wanted: &Self, store: &dyn Store) -> Result<Self> {
        if let Some((name, was, is)) = difference(&self.store, &wanted.store) {
            return Err(Error::usage(format!("`{name}` is {is}, but {} was written with {was}", store.describe()))
                .hint(format!("set `{name}` to {was}, or start a new store with another --data or `store.schema`")));
        }
        for (aggregation, shape) in &wanted.aggregations {
            let recorded = self.aggregations.entry(aggregation.clone()).or_insert_with(|| shape.clone());
            if let Some((name, was, is)) = difference(recorded, shape) {
                let message = match name {
                    // What is compared may be only a remainder of the offset, which nobody wrote.
                    "timezone" => format!("the timezone of aggregation `{aggregation}` moves its stored windows"),
                    _ => format!("aggregation `{aggregation}` has {name} {is}, but its stored rows have {was}"),
                };
                return Err(Error::usage(message).hint(format!(
                    "set its `{name}` to {was}, or give the changed aggregation a new name and fill it with \
                     `weir backtrack --apply`"
                )));
            }
        }
        Ok(self)
    }
}

fn shape(config: &Config, aggregation: &Aggregation) -> Values {
    let grid = config.grid(aggregation);
    let zone = aggregation.timezone.unwrap_or(config.timezone);
    let zone = match grid.size() % DAY == 0 && grid.slide() % DAY == 0 {
        true if !zone.is_steady() => zone,
        true => Zone::Fixed(zone.standard_offset()),
        // Shorter windows are moved only by what is left of the offset after whole slides.
        false => Zone::Fixed(zone.standard_offset().rem_euclid(grid.slide())),
    };
    let key: Vec<_> = aggregation.key.iter().map(ToString::to_string).collect();
    Values::from([
        ("size".into(), Span(grid.size()).to_string()),
        ("slide".into(), Span(grid.slide()).to_string()),
        ("key".into(), format!("[{}]", key.join(", "))),
        ("timezone".into(), zone.to_string()),
    ])
}

/// The first setting that differs: its name, its recorded value and the wanted one.
fn difference<'a>(recorded: &'a Values, wanted: &'a Values) -> Option<(&'a str, &'a str, &'a str)> {
    let pairs =
        recorded.iter().filter_map(|(name, was)| Some((name.as_str(), was.as_str(), wanted.get(name)?.as_str())));
    pairs.into_iter().find(|(_, was, is)| was != is)
}

fn load(store: &dyn Store) -> Result<Option<Vec<u8>>> {
    Ok(store.get(&Table::system(), &[KEY.into()])?.pop().flatten().map(|row| row.state))
}

/// Fails if a newer weir wrote the store.
pub fn check_format(store: &dyn Store) -> Result<()> {
    load(store)?.map_or(Ok(()), |stored| Settings::parse(&stored).map(drop))
}

pub fn check(store: &dyn Store, config: &Config, access: Access) -> Result<()> {
    let wanted = Settings::of(config);
    for _ in 0..ATTEMPTS {
        let stored = load(store)?;
        let recorded = stored.as_deref().map(Settings::parse).transpose()?;
        let merged = recorded.clone().unwrap_or_else(|| wanted.clone()).extended(&wanted, store)?;
        if access != Access::Own || recorded.as_ref() == Some(&merged) {
            return Ok(());
        }
        let json = serde_json::to_vec(&merged).map_err(codec::damaged)?;
        if store.swap(KEY, stored.as_deref(), &json, &[], zone::now())? {
            return Ok(());
        }
    }
    Err(Error::unavailable(format!("other instances keep changing the settings of {}", store.describe())))
}
