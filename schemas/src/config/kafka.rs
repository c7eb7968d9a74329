//! `source.kafka`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path as FilePath;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{self, List};
use crate::Millis;

/// The Kafka topics to read.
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
    /// The URL of a Confluent schema registry, for values in Avro. It may hold a login: `https://USER:PASSWORD@HOST`.
    pub schema_registry: Option<String>,
}

impl Default for Kafka {
    fn default() -> Self {
        Self {
            brokers: "localhost:9092".into(),
            topics: vec!["rengine_event".into()],
            group: "weir".into(),
            start: Start::Earliest,
            properties: BTreeMap::new(),
            schema_registry: None,
        }
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Kafka");
        fields.field("brokers", &self.brokers).field("topics", &self.topics).field("group", &self.group);
        fields.field("start", &self.start).field("properties", &forms::hidden(&self.properties));
        fields.field("schema_registry", &self.schema_registry.as_ref().map(|_| forms::HIDDEN)).finish()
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
    /// The first record that the broker has.
    Earliest,
    /// The next record to arrive.
    Latest,
    /// The first record at or after this time.
    At(Millis),
}

impl Start {
    /// `offset` is that of a time that names none.
    pub(super) fn read(text: &str, offset: Millis) -> Result<Self, String> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => crate::time::bound::calendar(text, offset).map(Self::At).ok_or_else(|| {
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
