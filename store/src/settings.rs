//! The store's format version and the settings that its rows depend on, kept as JSON in one system row.
//!
//! Every command checks them. Only a run records the settings, since only its rows depend on them. Whoever may write
//! records the format first, so that an older weir refuses the store before it meets a value that it cannot read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_schemas::config::{Aggregation, Config};
use weir_schemas::stored::types::STORE_FORMAT;
use weir_schemas::stored::{codec, keys};
use weir_schemas::table::Table;
use weir_schemas::time::span::{DAY, Span};
use weir_schemas::time::zone::{self, Zone};
use weir_schemas::{Error, Result};

use crate::{Access, Store};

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
        Self { format: STORE_FORMAT, store, aggregations }
    }

    /// What holds for a store with no row of settings.
    fn unrecorded() -> Self {
        Self { format: 1, store: Values::new(), aggregations: BTreeMap::new() }
    }

    fn parse(stored: &[u8], newest_format: u32) -> Result<Self> {
        codec::decode_json(stored, "the store", newest_format)
    }

    /// These settings with what `wanted` adds, unless it contradicts them.
    fn extended(mut self, wanted: &Self, store: &dyn Store) -> Result<Self> {
        if let Some((name, was, is)) = difference(&self.store, &wanted.store) {
            return Err(Error::usage(format!("`{name}` is {is}, but {} was written with {was}", store.describe()))
                .hint(format!("set `{name}` to {was}, or start a new store with another --data or `store.schema`")));
        }
        if self.store.is_empty() {
            self.store = wanted.store.clone();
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
    let assigner = config.assigner(aggregation);
    let zone = aggregation.timezone.unwrap_or(config.timezone);
    let zone = match assigner.size() % DAY == 0 && assigner.slide() % DAY == 0 {
        true if !zone.is_steady() => zone,
        true => Zone::Fixed(zone.standard_offset()),
        // Shorter windows are moved only by what is left of the offset after whole slides.
        false => Zone::Fixed(zone.standard_offset().rem_euclid(assigner.slide())),
    };
    let key: Vec<_> = aggregation.key.iter().map(ToString::to_string).collect();
    Values::from([
        ("size".into(), Span(assigner.size()).to_string()),
        ("slide".into(), Span(assigner.slide()).to_string()),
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
    Ok(store.get(&Table::system(), &[keys::SETTINGS.into()])?.pop().flatten().map(|row| row.state))
}

/// Fails if a newer weir wrote the store.
pub fn check_format(store: &dyn Store) -> Result<()> {
    load(store)?.map_or(Ok(()), |stored| Settings::parse(&stored, STORE_FORMAT).map(drop))
}

/// Fails if the configuration contradicts the store, or a newer weir wrote it. Records what `access` may.
pub fn check(store: &dyn Store, config: &Config, access: Access) -> Result<()> {
    reconcile(store, &Settings::of(config), access)
}

fn reconcile(store: &dyn Store, wanted: &Settings, access: Access) -> Result<()> {
    for _ in 0..ATTEMPTS {
        let stored = load(store)?;
        let recorded = match &stored {
            Some(bytes) => Settings::parse(bytes, wanted.format)?,
            None => Settings::unrecorded(),
        };
        let extended = recorded.clone().extended(wanted, store)?;
        let mut new = match access {
            Access::Read => return Ok(()),
            Access::Admin => recorded.clone(),
            Access::Own => extended,
        };
        new.format = wanted.format;
        if new == recorded {
            return Ok(());
        }
        let json = serde_json::to_vec(&new).map_err(codec::damaged)?;
        if store.swap(keys::SETTINGS, stored.as_deref(), &json, &[], zone::now())? {
            return Ok(());
        }
    }
    Err(Error::unavailable(format!("other instances keep changing the settings of {}", store.describe())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn once_a_newer_weir_may_have_written_an_older_one_is_refused() {
        let config = Config::parse("").unwrap();
        let newer = Settings { format: STORE_FORMAT + 1, ..Settings::of(&config) };
        for made_by in [Access::Admin, Access::Own] {
            for writer in [Access::Admin, Access::Own] {
                let folder = tempfile::tempdir().unwrap();
                let store = crate::open(&config, folder.path(), made_by).unwrap();
                reconcile(&*store, &newer, Access::Read).unwrap();
                check(&*store, &config, Access::Read).unwrap();

                reconcile(&*store, &newer, writer).unwrap();
                for access in [Access::Read, Access::Admin, Access::Own] {
                    let error = check(&*store, &config, access).unwrap_err();
                    assert!(error.message.contains(&format!("has format {}", newer.format)), "{error}");
                }
                reconcile(&*store, &newer, Access::Own).unwrap();
                assert!(Settings::parse(&load(&*store).unwrap().unwrap(), newer.format).unwrap() == newer);
            }
        }
    }
}
