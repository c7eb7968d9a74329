//! Settings for windows and joins.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Measure;
use super::forms::{self, List};
use crate::Millis;
use crate::expr::Expr;
use crate::path::Path;
use crate::time::span::{MINUTE, Span};
use crate::time::zone::Zone;

/// Windows of one size over one key, and the table that holds them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Aggregation {
    /// Ends the table's name: letters, digits and `_`.
    pub name: String,
    /// The length of a window, in whole seconds.
    pub size: Span,
    /// From one window's start to the next. Default: the size.
    pub slide: Option<Span>,
    /// The event types that count. Empty: all.
    #[serde(default, deserialize_with = "forms::list")]
    #[schemars(with = "List<String>")]
    pub types: Vec<String>,
    /// Only events for which this expression is true count.
    #[serde(rename = "where", default, deserialize_with = "forms::per_event")]
    #[schemars(with = "Option<String>")]
    pub filter: Option<Expr>,
    /// Default: that of `time`.
    pub allowed_lateness: Option<Span>,
    /// What events are grouped by, beside their type.
    #[serde(default = "by_principal", deserialize_with = "forms::list")]
    #[schemars(with = "List<Path>")]
    pub key: Vec<Path>,
    /// Windows of whole days start at midnight here. Default: the top-level timezone.
    pub timezone: Option<Zone>,
    /// More columns, by name, in the file's order.
    #[serde(default, deserialize_with = "in_order")]
    #[schemars(with = "BTreeMap<String, Measure>")]
    pub measures: Vec<(String, Measure)>,
}

fn by_principal() -> Vec<Path> {
    vec![Path::principal()]
}

pub(super) fn default() -> Vec<Aggregation> {
    vec![Aggregation {
        name: "10m".into(),
        size: Span(10 * MINUTE),
        slide: None,
        types: Vec::new(),
        filter: None,
        allowed_lateness: None,
        key: by_principal(),
        timezone: None,
        measures: Vec::new(),
    }]
}

pub(super) fn listed_or_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Aggregation>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_else(default))
}

fn in_order<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Measure)>, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, Measure)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("measures by name, such as {spent: {sum: body.amount}}")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| entries.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_any(Entries)
}

impl Aggregation {
    /// Whether it takes events of this type.
    pub fn takes(&self, event_type: &str) -> bool {
        self.types.is_empty() || self.types.iter().any(|wanted| wanted == event_type)
    }

    /// Whether an event may be in several of its windows.
    pub fn is_sliding(&self) -> bool {
        self.slide.is_some_and(|slide| slide != self.size)
    }

    /// How long before a window an event can still decide its row: the longest `max_gap` of an `increase`.
    pub fn look_back(&self) -> Millis {
        self.measures.iter().filter_map(|(_, measure)| measure.max_gap()).max().unwrap_or(0)
    }

    /// Puts the event's encoded `key:type` in `series`. False if it is not of a type that this aggregation takes.
    pub fn series_of(&self, event: &crate::event::Event, series: &mut String) -> bool {
        if !self.types.is_empty() && !self.takes(event.event_type()) {
            return false;
        }
        series.clear();
        if matches!(&self.key[..], [path] if path.is_principal())
            && let Some(plain) = event.plain_series()
        {
            series.push_str(plain);
            return true;
        }
        for path in &self.key {
            crate::rowkey::push_part(series, &path.text(event).unwrap_or_default());
            series.push(':');
        }
        crate::rowkey::push_part(series, event.event_type());
        true
    }
}

/// Pairs events of two types that have the same key and lie close in time.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenJoin")]
#[schemars(with = "WrittenJoin")]
pub struct Join {
    /// Names its table, and the join in workflows.
    pub name: String,
    /// The type of the left events.
    pub left: String,
    /// The type of the right events.
    pub right: String,
    /// Where a left event has its key.
    pub left_key: Path,
    /// Where a right event has its key.
    pub right_key: Path,
    /// `between`: left time + lower <= right time <= left time + upper.
    pub lower: Span,
    /// The second item of `between`.
    pub upper: Span,
    /// `where`.
    pub filter: Option<Expr>,
    /// Whether a left event with no partner gets a row too.
    pub unmatched: bool,
    /// Replaces `time.allowed_lateness` for this join.
    pub allowed_lateness: Option<Span>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenJoin {
    /// Ends the table's name: letters, digits and `_`.
    name: String,
    /// The type of the left events.
    left: String,
    /// The type of the right events.
    right: String,
    /// What the two must share.
    key: Option<Path>,
    /// The left event's key, if the two keep it in different places.
    left_key: Option<Path>,
    /// The right event's key.
    right_key: Option<Path>,
    /// Two bounds: left time + lower <= right time <= left time + upper.
    #[schemars(length(equal = 2))]
    between: Vec<Span>,
    /// Only pairs for which this expression over `left` and `right` is true join.
    #[serde(rename = "where", default, deserialize_with = "forms::per_pair")]
    #[schemars(with = "Option<String>")]
    filter: Option<Expr>,
    /// Also writes left events that found no partner.
    #[serde(default)]
    unmatched: bool,
    /// Default: that of `time`.
    allowed_lateness: Option<Span>,
}

impl TryFrom<WrittenJoin> for Join {
    type Error = &'static str;

    fn try_from(written: WrittenJoin) -> Result<Self, Self::Error> {
        let WrittenJoin { name, left, right, filter, unmatched, allowed_lateness, .. } = written;
        let (left_key, right_key) = match (written.key, written.left_key, written.right_key) {
            (Some(key), None, None) => (key.clone(), key),
            (None, Some(left), Some(right)) => (left, right),
            _ => return Err("a join takes either `key`, or both `left_key` and `right_key`"),
        };
        let [lower, upper] = written.between[..] else {
            return Err("`between` takes a lower and an upper bound, such as [-5s, 5s]");
        };
        Ok(Self { name, left, right, left_key, right_key, lower, upper, filter, unmatched, allowed_lateness })
    }
}
