//! Settings for windows, their measures, and joins.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::forms::{self, List};
use crate::expr::Expr;
use crate::path::Path;
use crate::table::ColumnType;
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

/// One function of a window's events.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenMeasure")]
#[schemars(with = "WrittenMeasure")]
pub enum Measure {
    /// How many events the expression is true for.
    CountIf(Expr),
    /// How many different values the path has.
    Distinct(Path),
    /// A percentile of the path's numbers.
    Percentile {
        /// Which one.
        rank: f64,
        /// Where the numbers are.
        of: Path,
    },
    /// The sum of the path's numbers.
    Sum(Path),
    /// Their mean.
    Avg(Path),
    /// The least of them.
    Min(Path),
    /// The greatest of them.
    Max(Path),
    /// The path's text in the latest event.
    Last(Path),
    /// The path's number in the latest event.
    LastValue(Path),
    /// The path's number in the earliest event.
    FirstValue(Path),
}

impl Aggregation {
    /// Puts the event's encoded `key:type` in `series`. False if it is not of a type that this aggregation takes.
    pub fn series_of(&self, event: &crate::event::Event, series: &mut String) -> bool {
        if !self.types.is_empty() && !self.types.iter().any(|wanted| wanted == event.event_type()) {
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

impl Measure {
    /// Its key in the file.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::CountIf(_) => "count_if",
            Self::Distinct(_) => "distinct",
            Self::Percentile { .. } => "percentile",
            Self::Sum(_) => "sum",
            Self::Avg(_) => "avg",
            Self::Min(_) => "min",
            Self::Max(_) => "max",
            Self::Last(_) => "last",
            Self::LastValue(_) => "last_value",
            Self::FirstValue(_) => "first_value",
        }
    }

    /// What it reads from an event; `None` for `count_if`.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::CountIf(_) => None,
            Self::Percentile { of: path, .. }
            | Self::Distinct(path)
            | Self::Sum(path)
            | Self::Avg(path)
            | Self::Min(path)
            | Self::Max(path)
            | Self::Last(path)
            | Self::LastValue(path)
            | Self::FirstValue(path) => Some(path),
        }
    }

    /// The type of its column.
    pub fn column(&self) -> ColumnType {
        match self {
            Self::CountIf(_) | Self::Distinct(_) => ColumnType::Int,
            Self::Last(_) => ColumnType::Text,
            _ => ColumnType::Double,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenMeasure {
    /// Counts the events for which this expression is true.
    #[serde(default, deserialize_with = "forms::per_event")]
    #[schemars(with = "Option<String>")]
    count_if: Option<Expr>,
    /// Counts different texts: exactly up to 1,000, then within 2%.
    distinct: Option<Path>,
    /// From 0 to 100; within 1% of the nearest-rank value.
    #[schemars(with = "Option<forms::Either<String, f64>>")]
    percentile: Option<f64>,
    /// What `percentile` measures. Default: value.
    of: Option<Path>,
    /// The sum of these numbers.
    sum: Option<Path>,
    /// Their mean.
    avg: Option<Path>,
    /// The least of them.
    min: Option<Path>,
    /// The greatest of them.
    max: Option<Path>,
    /// The latest text by event time; on a tie, the greatest.
    last: Option<Path>,
    /// The latest number; on a tie, the greatest.
    last_value: Option<Path>,
    /// The earliest number; on a tie, the least.
    first_value: Option<Path>,
}

impl TryFrom<WrittenMeasure> for Measure {
    type Error = String;

    fn try_from(written: WrittenMeasure) -> Result<Self, String> {
        let percentile = match (written.percentile, written.of) {
            (Some(rank), of) => Some(Self::Percentile { rank, of: of.map_or_else(|| "value".parse(), Ok)? }),
            (None, Some(_)) => return Err("`of` goes with `percentile`; write others like {sum: body.amount}".into()),
            (None, None) => None,
        };
        let functions = [
            written.count_if.map(Self::CountIf),
            written.distinct.map(Self::Distinct),
            percentile,
            written.sum.map(Self::Sum),
            written.avg.map(Self::Avg),
            written.min.map(Self::Min),
            written.max.map(Self::Max),
            written.last.map(Self::Last),
            written.last_value.map(Self::LastValue),
            written.first_value.map(Self::FirstValue),
        ];
        forms::only(functions).ok_or_else(|| {
            "a measure takes exactly one of count_if, distinct, percentile, sum, avg, min, max, last, last_value and \
             first_value"
                .into()
        })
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
