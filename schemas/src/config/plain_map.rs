//! The form of `map` that the first release had, which Rust programs may read and build: one mapping, of paths and
//! fixed texts.

use super::map::{Locator, RecordMap, RecordPath, TimeField};
use crate::path::JsonPath;

/// Where a record keeps each field of an event. The whole record becomes the body.
#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "RecordMap")]
#[schemars(with = "RecordMap")]
pub struct Mapping {
    /// The event's type.
    pub event_type: Mapped,
    /// The event time.
    pub time: Mapped,
    /// The user or device.
    pub principal: Option<Mapped>,
    /// The id by which duplicates are found.
    pub id: Option<Mapped>,
    /// When a collector received the event.
    pub observed_time: Option<Mapped>,
    /// The address for GeoIP.
    pub ip_address: Option<Mapped>,
}

/// A path from the record's root, or `{value: TEXT}`.
#[derive(Clone, Debug, serde::Deserialize, schemars::JsonSchema)]
#[serde(try_from = "Locator")]
#[schemars(with = "Locator")]
pub enum Mapped {
    /// The field is read from the record.
    Path(JsonPath),
    /// The field has this text in every event.
    Fixed(String),
}

const NOT_PLAIN: &str = "this takes only paths and fixed texts";

impl TryFrom<Locator> for Mapped {
    type Error = &'static str;

    fn try_from(locator: Locator) -> Result<Self, Self::Error> {
        match locator {
            Locator::Path(path) if path.arrays.is_empty() => Ok(Self::Path(path.rest)),
            Locator::Fixed(text) => Ok(Self::Fixed(text)),
            _ => Err(NOT_PLAIN),
        }
    }
}

impl TryFrom<RecordMap> for Mapping {
    type Error = &'static str;

    fn try_from(map: RecordMap) -> Result<Self, Self::Error> {
        let time = |field: TimeField| match field {
            TimeField { locator, format: None, zone: None } => Mapped::try_from(locator),
            _ => Err(NOT_PLAIN),
        };
        let has_more = map.when.is_some() || !map.each.is_empty() || map.body.is_some();
        if has_more || map.attributes.is_some() || !map.location.is_empty() {
            return Err(NOT_PLAIN);
        }
        Ok(Self {
            event_type: map.event_type.try_into()?,
            time: time(map.time)?,
            principal: map.principal.map(Mapped::try_from).transpose()?,
            id: map.id.map(Mapped::try_from).transpose()?,
            observed_time: map.observed_time.map(time).transpose()?,
            ip_address: map.ip_address.map(Mapped::try_from).transpose()?,
        })
    }
}

impl From<Mapped> for Locator {
    fn from(mapped: Mapped) -> Self {
        match mapped {
            Mapped::Path(rest) => Self::Path(RecordPath { starts_at_record: false, arrays: Vec::new(), rest }),
            Mapped::Fixed(text) => Self::Fixed(text),
        }
    }
}

impl From<Mapping> for RecordMap {
    fn from(plain: Mapping) -> Self {
        let time = |mapped: Mapped| TimeField { locator: mapped.into(), format: None, zone: None };
        Self {
            when: None,
            each: Vec::new(),
            event_type: plain.event_type.into(),
            time: time(plain.time),
            principal: plain.principal.map(Into::into),
            id: plain.id.map(Into::into),
            observed_time: plain.observed_time.map(time),
            ip_address: plain.ip_address.map(Into::into),
            location: Default::default(),
            attributes: None,
            body: None,
        }
    }
}
