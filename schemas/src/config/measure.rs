//! Settings for an aggregation's measures.

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{self, Either, NoList};
use crate::Millis;
use crate::expr::{Expr, Scope};
use crate::path::Path;
use crate::table::ColumnType;
use crate::time::span::{DAY, Span};

const DEFAULT_MAX_GAP: Span = Span(DAY);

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
    /// How much a cumulative meter has risen.
    Increase {
        /// Where the readings are.
        of: Path,
        /// A reading adds nothing if the one before it is older than this.
        max_gap: Span,
    },
    /// One of the others, over an expression or over some of the events.
    Refined {
        /// The other.
        function: Box<Measure>,
        /// Stands in for its path.
        expr: Option<Expr>,
        /// `where`.
        filter: Option<Expr>,
    },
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
            Self::Increase { .. } => "increase",
            Self::Refined { function, .. } => function.kind(),
        }
    }

    /// What it computes, whatever from.
    pub fn function(&self) -> &Self {
        if let Self::Refined { function, .. } = self { function } else { self }
    }

    /// The expression that stands in for its path.
    pub fn expr(&self) -> Option<&Expr> {
        if let Self::Refined { expr, .. } = self { expr.as_ref() } else { None }
    }

    /// Its `where`.
    pub fn filter(&self) -> Option<&Expr> {
        if let Self::Refined { filter, .. } = self { filter.as_ref() } else { None }
    }

    /// Each of its expressions, with the setting that holds it.
    pub fn expressions(&self) -> impl Iterator<Item = (&'static str, &Expr)> {
        let test = if let Self::CountIf(test) = self.function() { Some(test) } else { None };
        let own = test.or(self.expr()).map(|expr| (self.kind(), expr));
        own.into_iter().chain(self.filter().map(|filter| ("where", filter)))
    }

    /// `None` unless it is an `increase`.
    pub fn max_gap(&self) -> Option<Millis> {
        if let Self::Increase { max_gap, .. } = self.function() { Some(max_gap.millis()) } else { None }
    }

    /// What it reads from an event; `None` for `count_if`, and for an expression.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::CountIf(_) | Self::Refined { expr: Some(_), .. } => None,
            Self::Refined { function, .. } => function.path(),
            Self::Percentile { of: path, .. }
            | Self::Increase { of: path, .. }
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
        match self.function() {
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
    distinct: Option<Operand>,
    /// From 0 to 100; within 1% of the nearest-rank value.
    #[schemars(with = "Option<forms::Either<String, f64>>")]
    percentile: Option<f64>,
    /// What `percentile` measures. Default: value.
    of: Option<Operand>,
    /// The sum of these numbers.
    sum: Option<Operand>,
    /// Their mean.
    avg: Option<Operand>,
    /// The least of them.
    min: Option<Operand>,
    /// The greatest of them.
    max: Option<Operand>,
    /// The latest text by event time; on a tie, the greatest.
    last: Option<Operand>,
    /// The latest number; on a tie, the greatest.
    last_value: Option<Operand>,
    /// The earliest number; on a tie, the least.
    first_value: Option<Operand>,
    /// How much a cumulative meter has risen; a fall is a reset. Not in sliding windows.
    increase: Option<Operand>,
    /// For `increase`: a reading adds nothing if the one before it is older than this. Default: 24h.
    max_gap: Option<Span>,
    /// Only events for which this expression is true count.
    #[serde(rename = "where", default, deserialize_with = "forms::per_event")]
    #[schemars(with = "Option<String>")]
    filter: Option<Expr>,
}

/// A path, or `{expr: CEL}`.
type Operand = Either<Path, NoList<WrittenExpr>>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenExpr {
    /// An expression on the event.
    expr: String,
}

impl TryFrom<WrittenMeasure> for Measure {
    type Error = String;

    fn try_from(written: WrittenMeasure) -> Result<Self, String> {
        if written.of.is_some() && written.percentile.is_none() {
            return Err("`of` goes with `percentile`; write others like {sum: body.amount}".into());
        }
        if written.max_gap.is_some() && written.increase.is_none() {
            return Err("`max_gap` goes with `increase`".into());
        }
        let (value, max_gap) = ("value".parse::<Path>()?, written.max_gap.unwrap_or(DEFAULT_MAX_GAP));
        let mut source = None;
        let mut path = |operand: Operand| match operand {
            Either::Short(path) => path,
            Either::Full(NoList(WrittenExpr { expr })) => {
                source = Some(expr);
                value.clone()
            }
        };
        let of = written.of.map_or_else(|| value.clone(), &mut path);
        let functions = [
            written.count_if.map(Self::CountIf),
            written.distinct.map(&mut path).map(Self::Distinct),
            written.percentile.map(|rank| Self::Percentile { rank, of }),
            written.sum.map(&mut path).map(Self::Sum),
            written.avg.map(&mut path).map(Self::Avg),
            written.min.map(&mut path).map(Self::Min),
            written.max.map(&mut path).map(Self::Max),
            written.last.map(&mut path).map(Self::Last),
            written.last_value.map(&mut path).map(Self::LastValue),
            written.first_value.map(&mut path).map(Self::FirstValue),
            written.increase.map(&mut path).map(|of| Self::Increase { of, max_gap }),
        ];
        let function = forms::only(functions).ok_or(
            "a measure takes exactly one of count_if, distinct, percentile, sum, avg, min, max, last, last_value, \
             first_value and increase",
        )?;
        let expr = source.map(|source| match function {
            Self::Distinct(_) | Self::Last(_) => Expr::compile(&source, &Scope::event()),
            _ => Expr::quantity(&source),
        });
        Ok(match (expr.transpose()?, written.filter) {
            (None, None) => function,
            (expr, filter) => Self::Refined { function: function.into(), expr, filter },
        })
    }
}
