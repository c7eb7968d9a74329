//! The columns of a window or a period, computed from a list of its events.

use std::collections::BTreeSet;
use std::ops::Range;

use weir_schemas::Millis;
use weir_schemas::packed::Datum;
use weir_schemas::time::span::{MINUTE, SECOND};

use super::input::Event;

/// Each measure, by its name.
pub const MEASURES: [(&str, &str); 15] = [
    ("oks", "count_if: body.ok"),
    ("models", "distinct: body.model"),
    ("p90", "percentile: 90, of: value"),
    ("total", "sum: body.value"),
    ("mean", "avg: body.value"),
    ("least", "min: body.value"),
    ("most", "max: body.value"),
    ("model", "last: body.model"),
    ("latest", "last_value: body.value"),
    ("earliest", "first_value: body.value"),
    ("spent", "sum: {expr: body.value * body.order}, where: body.ok"),
    ("okModels", "distinct: body.model, where: body.ok"),
    ("negated", "max: {expr: '0 - value'}"),
    ("used", "increase: body.value, max_gap: 12s"),
    ("okUsed", "increase: body.value, max_gap: 3m, where: body.ok"),
];
/// Those after this many are only in scenarios with rules.
pub const PLAIN_MEASURES: usize = 10;
pub const INCREASES: [&str; 2] = ["used", "okUsed"];

#[derive(Clone, Debug)]
pub enum Cell {
    Is(Datum),
    /// Within this relative error.
    Near(f64, f64),
}

pub type Columns = Vec<(&'static str, Cell)>;

impl Cell {
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Is(Datum::Int(number)) => Some(*number as f64),
            Self::Is(Datum::Double(number)) | Self::Near(number, _) => Some(*number),
            Self::Is(_) => None,
        }
    }

    pub fn agrees(&self, found: &Datum) -> bool {
        match (self, found) {
            (Self::Near(exact, error), Datum::Double(found)) => (found - exact).abs() <= error * exact.abs(),
            (Self::Near(..), _) => false,
            (Self::Is(exact), found) => exact == found,
        }
    }
}

pub fn text(text: impl Into<String>) -> Cell {
    Cell::Is(Some(text.into()).filter(|text| !text.is_empty()).map_or(Datum::Null, Datum::Text))
}

pub fn int(number: impl TryInto<i64>) -> Cell {
    Cell::Is(number.try_into().map_or(Datum::Null, Datum::Int))
}

pub fn double(number: Option<f64>) -> Cell {
    Cell::Is(number.map_or(Datum::Null, Datum::Double))
}

fn near(number: Option<f64>, error: f64) -> Cell {
    number.map_or(Cell::Is(Datum::Null), |number| Cell::Near(number, error))
}

/// Sum, mean and variance. Every value is a whole multiple of 2^-60, so sums and deviations are exact as integers.
fn moments(values: &[f64]) -> [Option<f64>; 3] {
    let (scale, count) = (2f64.powi(60), values.len() as f64);
    let whole = || values.iter().map(|value| (value * scale) as i128);
    let sum: i128 = whole().sum();
    let deviations = whole().map(|value| (value * values.len() as i128 - sum) as f64 / scale / count);
    let variance = deviations.map(|deviation| deviation * deviation).sum::<f64>() / count;
    [sum as f64 / scale, sum as f64 / scale / count, variance].map(|context| (count > 0.0).then_some(context))
}

/// The times and values, in that order.
fn readings<'a>(events: impl Iterator<Item = &'a Event>) -> Vec<(Millis, f64)> {
    let mut readings: Vec<_> = events.filter_map(|event| Some((event.time(), event.value?))).collect();
    readings.sort_by(|a, b| a.partial_cmp(b).unwrap());
    readings
}

/// What those of a key's readings add that lie in the period.
fn increase(readings: &[(Millis, f64)], period: &Range<Millis>, max_gap: Millis) -> Cell {
    let mut terms = Vec::new();
    for (place, (time, value)) in readings.iter().enumerate().filter(|(_, (time, _))| period.contains(time)) {
        match readings[..place].last() {
            Some((then, _)) if time - then > max_gap => terms.push(0.0),
            Some((_, before)) if value < before => terms.push(*value),
            Some((_, before)) => terms.extend([*value, -before]),
            None => terms.push(0.0),
        }
    }
    near(moments(&terms)[0], 1e-12)
}

/// `events` are those of the period, and `series` all that their key and type have.
pub fn columns(events: &[&Event], series: &[&Event], period: Range<Millis>, measures: &[&'static str]) -> Columns {
    let all = || events.iter().copied();
    let oks = || all().filter(|event| event.ok);
    let own = readings(all());
    let mut values: Vec<_> = own.iter().map(|(_, value)| *value).collect();
    values.sort_by(f64::total_cmp);
    let ([sum, avg, variance], min, max) = (moments(&values), values.first().copied(), values.last().copied());
    let mut columns = vec![
        ("count", int(events.len())),
        ("valueCount", int(values.len())),
        ("sum", near(sum, 1e-12)),
        ("avg", near(avg, 1e-12)),
        ("variance", near(variance, 1e-12)),
        ("min", double(min)),
        ("max", double(max)),
    ];
    let measure = |name| match name {
        "oks" => int(oks().count()),
        "models" => int(all().filter_map(|event| event.model).collect::<BTreeSet<_>>().len()),
        "p90" => near((values.len() * 9).div_ceil(10).checked_sub(1).map(|rank| values[rank]), 0.01),
        "total" => near(sum, 1e-12),
        "mean" => near(avg, 1e-12),
        "least" => double(min),
        "most" => double(max),
        "model" => text(all().filter_map(|it| Some((it.time(), it.model?))).max().map_or("", |last| last.1)),
        "latest" => double(own.last().map(|(_, value)| *value)),
        "earliest" => double(own.first().map(|(_, value)| *value)),
        "spent" => {
            let products = Vec::from_iter(oks().filter_map(|event| Some(event.value? * f64::from(event.order?))));
            near(moments(&products)[0], 1e-12)
        }
        "okModels" => int(oks().filter_map(|event| event.model).collect::<BTreeSet<_>>().len()),
        "negated" => double(min.map(|min| 0.0 - min)),
        "used" => increase(&readings(series.iter().copied()), &period, 12 * SECOND),
        "okUsed" => increase(&readings(series.iter().copied().filter(|event| event.ok)), &period, 3 * MINUTE),
        _ => unreachable!("no measure is named {name}"),
    };
    columns.extend(measures.iter().map(|name| (*name, measure(*name))));
    columns
}

/// In a read and in an empty window, a sum of nothing is 0.
pub fn fill_sums(columns: &mut Columns) {
    for (name, cell) in columns {
        if cell.number().is_none() && (["sum", "total", "spent"].contains(name) || INCREASES.contains(name)) {
            *cell = double(Some(0.0));
        }
    }
}
