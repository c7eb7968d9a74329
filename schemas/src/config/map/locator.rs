//! Where a mapping gets one field from, and the ways to write that.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::RecordPath;
use crate::config::forms::{self, Either, NoList};
use crate::expr::{Expr, Scope, Type};
use crate::time::pattern::TimePattern;
use crate::time::zone::Zone;

/// A path, `{value: TEXT}` or `{expr: CEL}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Either<RecordPath, NoList<WrittenLocator>>")]
#[schemars(with = "Either<RecordPath, WrittenLocator>")]
pub enum Locator {
    /// The field is read from the record.
    Path(RecordPath),
    /// The field has this text in every event.
    Fixed(String),
    /// The field is computed.
    Expr(MapExpr),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenLocator {
    /// The same for every record.
    value: Option<String>,
    /// An expression on record, item, topic, key, headers and received.
    expr: Option<MapExpr>,
    /// A path into the record.
    path: Option<RecordPath>,
}

impl TryFrom<Either<RecordPath, NoList<WrittenLocator>>> for Locator {
    type Error = &'static str;

    fn try_from(written: Either<RecordPath, NoList<WrittenLocator>>) -> Result<Self, Self::Error> {
        match written {
            Either::Short(path) => Ok(Self::Path(path)),
            Either::Full(NoList(WrittenLocator { value, expr, path })) => {
                forms::only([value.map(Self::Fixed), expr.map(Self::Expr), path.map(Self::Path)])
                    .ok_or("write exactly one of `path`, `value` and `expr`")
            }
        }
    }
}

impl fmt::Display for Locator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.fmt(f),
            Self::Fixed(text) => write!(f, "{text:?}"),
            Self::Expr(MapExpr(expr)) => write!(f, "`{expr}`"),
        }
    }
}

/// Where a time is, and how its text is read.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Either<RecordPath, NoList<WrittenTime>>")]
#[schemars(with = "Either<RecordPath, WrittenTime>")]
pub struct TimeField {
    /// Where it is.
    pub locator: Locator,
    /// `None`: an epoch time, or one of the usual spellings.
    pub format: Option<TimePattern>,
    /// Of text that has no offset. `None`: `timezone`.
    pub zone: Option<Zone>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenTime {
    /// A path into the record.
    path: Option<RecordPath>,
    /// An expression on record, item, topic, key, headers and received.
    expr: Option<MapExpr>,
    /// The same for every record.
    value: Option<String>,
    /// A strftime pattern. Default: an epoch time, or one of the usual spellings.
    format: Option<TimePattern>,
    /// The zone of text that has no offset. Default: timezone.
    zone: Option<Zone>,
}

impl TryFrom<Either<RecordPath, NoList<WrittenTime>>> for TimeField {
    type Error = &'static str;

    fn try_from(written: Either<RecordPath, NoList<WrittenTime>>) -> Result<Self, Self::Error> {
        match written {
            Either::Short(path) => Ok(Self { locator: Locator::Path(path), format: None, zone: None }),
            Either::Full(NoList(WrittenTime { path, expr, value, format, zone })) => Ok(Self {
                locator: Either::Full(NoList(WrittenLocator { value, expr, path })).try_into()?,
                format,
                zone,
            }),
        }
    }
}

/// An expression on a record and what came with it.
#[derive(Clone, Debug)]
pub struct MapExpr(pub Expr);

impl MapExpr {
    /// The number of the document `record`.
    pub const RECORD: usize = 0;
    /// The number of the document `item`.
    pub const ITEM: usize = 1;
    /// The number of the variable `topic`.
    pub const TOPIC: usize = 0;
    /// The number of the variable `key`.
    pub const KEY: usize = 1;
    /// The number of the variable `headers`.
    pub const HEADERS: usize = 2;
    /// The number of the variable `received`.
    pub const RECEIVED: usize = 3;
    /// The number of the first of [`Expr::members`].
    pub const MEMBERS: usize = 4;

    fn scope() -> Scope {
        let mut scope = Scope::default();
        scope.document("record");
        scope.document("item");
        scope.variable("topic", Type::Text);
        scope.variable("key", Type::Text);
        scope.variable("headers", Type::Map);
        scope.variable("received", Type::Number);
        scope
    }

    /// Whether it reads the element.
    pub fn reads_item(&self) -> bool {
        self.0.members().iter().any(|(document, _)| *document == Self::ITEM)
    }

    pub(super) fn condition<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Self>, D::Error> {
        let compile = |text: String| Expr::condition(&text, &Self::scope()).map(Self).map_err(D::Error::custom);
        Option::<String>::deserialize(deserializer)?.map(compile).transpose()
    }
}

impl<'de> Deserialize<'de> for MapExpr {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Expr::compile(&String::deserialize(deserializer)?, &Self::scope()).map(Self).map_err(D::Error::custom)
    }
}

impl JsonSchema for MapExpr {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "MapExpr".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        String::json_schema(generator)
    }
}
