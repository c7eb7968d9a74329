//! Settings for where rows live, for how long, and how the work on them is shared.

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::forms::{self, Either, List};
use crate::span::Span;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// The SQL schema of the tables.
    pub schema: String,
    /// Keeps the tables in HBase; `{}` gives the defaults.
    pub hbase: Option<HBase>,
}

impl Default for Store {
    fn default() -> Self {
        Self { schema: "rengine".into(), hbase: None }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HBase {
    /// The `host:port` of each Thrift gateway. weir spreads calls over them, and fails over.
    #[serde(deserialize_with = "forms::addresses")]
    #[schemars(with = "List<String>")]
    pub thrift: Vec<String>,
    /// How a row's columns lie in cells. Default: packed.
    pub layout: Layout,
    /// Phoenix salting, for whole-second clocks and busy DWS tables.
    #[schemars(range(max = 256))]
    pub salt_buckets: u16,
    /// Whether the HBase table is `schema:table`, or else `schema.table`. As in Phoenix's own settings.
    pub namespace_mapping: bool,
}

impl Default for HBase {
    fn default() -> Self {
        Self { thrift: vec!["localhost:9090".into()], layout: Layout::Packed, salt_buckets: 0, namespace_mapping: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// All in one cell, in Phoenix's own format.
    Packed,
    /// A named cell each, for tools that read HBase directly.
    Columns,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Of events, and the list of late ones.
    pub ods: Option<Span>,
    /// Of window and join rows.
    pub dws: Option<Span>,
    /// Of rejects.
    pub rejected: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    /// How many parts the work has. Fixed when the store is created.
    #[schemars(range(min = 1, max = 1024))]
    pub shards: u32,
}

impl Default for Cluster {
    fn default() -> Self {
        Self { shards: 16 }
    }
}

/// Sizes in bytes, or such as 64MB.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Memory {
    /// For finding duplicates and colliding row keys without reading the store.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Either<String, u64>")]
    pub recent_events: usize,
    /// For revising closed windows without reading the store.
    #[serde(deserialize_with = "bytes")]
    #[schemars(with = "Either<String, u64>")]
    pub closed_windows: usize,
}

impl Default for Memory {
    fn default() -> Self {
        Self { recent_events: 32 << 20, closed_windows: 64 << 20 }
    }
}

/// Units count in powers of 1,024, however they are spelt.
fn bytes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let text = String::deserialize(deserializer)?;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let power = ["", "k", "m", "g"].iter().position(|name| *name == unit.trim_end_matches('b').trim_end_matches('i'));
    let size = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024_f64.powi(power as i32));
    size.filter(|size| (0.0..1e15).contains(size))
        .map(|size| size as usize)
        .ok_or_else(|| Error::custom(format!("`{text}` is not a size; write it like 512KB, 64MB or 1GB")))
}
