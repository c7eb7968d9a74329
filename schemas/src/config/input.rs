//! Settings for where events come from, and how they are read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path as FilePath;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{self, Either, List};
use crate::Millis;
use crate::expr::Expr;
use crate::path::{JsonPath, Path};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Source {
    /// Reads Kafka topics; `{}` gives the defaults.
    pub kafka: Option<Kafka>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kafka {
    /// Each `host:port`, separated by commas.
    #[serde(deserialize_with = "forms::brokers")]
    #[schemars(with = "List<String>")]
    pub brokers: String,
    /// The topics to read.
    #[serde(deserialize_with = "forms::list")]
    #[schemars(with = "List<String>")]
    pub topics: Vec<String>,
    /// The consumer group. A cluster's internal topics are named after it.
    pub group: String,
    /// Where a new group starts: earliest (the default), latest, or an ISO 8601 time.
    #[schemars(with = "String")]
    pub start: Start,
    /// Any librdkafka setting, such as those for TLS and SASL.
    #[serde(deserialize_with = "forms::section")]
    #[schemars(schema_with = "forms::scalars")]
    pub properties: BTreeMap<String, String>,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: "localhost:9092".into(),
            topics: vec!["rengine_event".into()],
            group: "weir".into(),
            start: Start::Earliest,
            properties: BTreeMap::new(),
        }
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Kafka");
        fields.field("brokers", &self.brokers).field("topics", &self.topics).field("group", &self.group);
        fields.field("start", &self.start).field("properties", &forms::hidden(&self.properties)).finish()
    }
}

/// Makes the files that librdkafka settings name relative to `folder`.
pub(super) fn anchor_paths(properties: &mut BTreeMap<String, String>, folder: &FilePath) {
    for (name, value) in properties {
        // `probe` asks for the system's certificates.
        if name.ends_with(".location") && !["", "probe"].contains(&value.as_str()) {
            *value = folder.join(&*value).display().to_string();
        }
    }
}

/// Where a new group starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Start {
    Earliest,
    Latest,
    At(Millis),
}

impl Start {
    /// `offset` is that of a time that names none.
    pub(super) fn read(text: &str, offset: Millis) -> Result<Self, String> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => crate::moment::calendar(text, offset).map(Self::At).ok_or_else(|| {
                format!("`{text}` is no place to start; write earliest, latest, or a time such as 2025-01-31T08:00:00Z")
            }),
        }
    }
}

impl TryFrom<String> for Start {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::read(&text, 0)
    }
}

/// Where a record keeps each field of an event. The whole record becomes the body.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mapping {
    /// The event's type.
    #[serde(rename = "type")]
    pub event_type: Mapped,
    /// The event time.
    pub time: Mapped,
    /// The user or device.
    pub principal: Option<Mapped>,
    /// The id by which duplicates are found.
    pub id: Option<Mapped>,
    /// When a collector received the event.
    #[serde(alias = "observedTime")]
    pub observed_time: Option<Mapped>,
    /// The address for GeoIP.
    #[serde(alias = "ipAddress")]
    pub ip_address: Option<Mapped>,
}

/// A path from the record's root, or `{value: TEXT}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Either<JsonPath, FixedValue>")]
#[schemars(with = "Either<JsonPath, FixedValue>")]
pub enum Mapped {
    Path(JsonPath),
    Fixed(String),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path, or {value: TEXT}")]
struct FixedValue {
    /// The same for every record.
    value: String,
}

impl From<Either<JsonPath, FixedValue>> for Mapped {
    fn from(written: Either<JsonPath, FixedValue>) -> Self {
        match written {
            Either::Short(path) => Self::Path(path),
            Either::Full(fixed) => Self::Fixed(fixed.value),
        }
    }
}

/// A path, or `{path, valid}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Either<Path, FullValueRule>")]
#[schemars(with = "Either<Path, FullValueRule>")]
pub struct ValueRule {
    /// `None`: `body.value`, or the body itself.
    pub path: Option<Path>,
    pub valid: Option<Expr>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path, or {path: PATH, valid: EXPRESSION}")]
struct FullValueRule {
    /// Default: body.value, or the body itself.
    path: Option<Path>,
    /// A reading for which this expression is not true gives no value.
    #[serde(default, deserialize_with = "forms::per_event")]
    #[schemars(with = "Option<String>")]
    valid: Option<Expr>,
}

impl From<Either<Path, FullValueRule>> for ValueRule {
    fn from(written: Either<Path, FullValueRule>) -> Self {
        match written {
            Either::Short(path) => Self { path: Some(path), valid: None },
            Either::Full(FullValueRule { path, valid }) => Self { path, valid },
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dedup {
    /// It equals a stored event in everything but observedTime.
    Content,
    /// A stored event has the same id, type, principal and event time.
    Id,
    /// Nothing: all are kept.
    Off,
}
