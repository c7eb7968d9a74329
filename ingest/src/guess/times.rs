//! Whether a field holds times, and how they are written.

use weir_schemas::time::pattern::TimePattern;
use weir_schemas::time::spelling::{self, Written};

use super::survey::Column;
use crate::parse::time;

const DAY_FIRST: [&str; 5] = ["%d.%m.%y", "%d.%m.%Y", "%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"];
const OTHER_DATES: [&str; 7] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y"];
const CLOCKS: [&str; 6] = [" %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", ""];
const WHOLE: [&str; 3] = ["%Y%m%d%H%M%S", "%Y%m%d", "%a %b %d %H:%M:%S %Y"];
const HINTS: [&str; 12] =
    ["time", "timestamp", "ts", "t", "bt", "date", "datetime", "at", "epoch", "created", "updated", "when"];

/// How a field's times are read.
#[derive(Clone, Default)]
pub struct Spelling {
    /// `None` if weir needs no `format`.
    pub format: Option<String>,
    /// The format with day and month swapped, if that fits as well.
    pub other_format: Option<String>,
    /// Whether the text names no offset.
    pub is_local: bool,
}

/// Whether its name says that it is a time.
pub fn is_hinted(column: &Column) -> bool {
    column.words().iter().any(|word| HINTS.contains(&word.as_str()))
}

/// Whether it holds a time of day, and no date.
pub fn is_clock(column: &Column) -> bool {
    let is_part = |c: char| c.is_ascii_digit() || ":. APMapm".contains(c);
    column.mostly(|text| text.contains(':') && text.len() <= 15 && text.chars().all(is_part) && !text.ends_with(':'))
}

/// `None` if it does not hold times.
pub fn spelling_of(column: &Column) -> Option<Spelling> {
    // Ids and counters look like epoch times.
    if !is_hinted(column) && column.mostly(|text| text.parse::<f64>().is_ok()) {
        return None;
    }
    if column.mostly(|text| time::of_text(text, 0).is_ok()) {
        let is_local = column.mostly(|text| matches!(spelling::read(text), Some(Written::Local(_))));
        return Some(Spelling { is_local, ..Spelling::default() });
    }
    if !column.mostly(|text| text.len() >= 6 && text.len() < 40 && text.contains(|c: char| c.is_ascii_digit())) {
        return None;
    }
    let dated = DAY_FIRST.iter().chain(&OTHER_DATES).flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
    let mut fitting = dated.chain(WHOLE.map(String::from)).filter_map(|format| {
        let pattern: TimePattern = format.parse().ok()?;
        let fits = |text: &str| match pattern.read(text.trim(), false) {
            Some(Written::Local(local)) => time::in_century(local, 0).is_ok(),
            _ => false,
        };
        column.texts().take(10).any(|text| fits(&text)).then_some(())?;
        let count = column.texts().filter(|text| fits(text)).count();
        (count * 10 >= column.cells.len() * 9).then_some((count, format))
    });
    let (first, second) = (fitting.next()?, fitting.next());
    let (format, other_format) = match second {
        // One day past the 12th settles it.
        Some(second) if second.0 > first.0 => (second.1, None),
        Some(second) if second.0 == first.0 => (first.1, Some(second.1)),
        _ => (first.1, None),
    };
    Some(Spelling { format: Some(format), other_format, is_local: true })
}
