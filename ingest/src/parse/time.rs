//! Every spelling of a time. What is finer than a millisecond is cut off.

use weir_schemas::Millis;
use weir_schemas::time::spelling;
use weir_schemas::time::zone::{CENTURY, Zone, iso};

use super::draft::text_or_digits;
use super::{Checked, ParseError};
use crate::record::Reason;

/// Reads a JSON string or number.
#[inline]
pub fn read(field: &str, json: &str, offset: Millis) -> Checked<Millis> {
    if is_millis(json) {
        let time = json.bytes().fold(0, |time, digit| time * 10 + Millis::from(digit - b'0'));
        if CENTURY.contains(&(time + offset)) {
            return Ok(time);
        }
    }
    let text = text_or_digits(json).ok_or_else(|| ParseError::wrong_type(field, json, "a number or a string"))?;
    of_text(&text, offset).map_err(|cause| flaw(field, &text, &cause))
}

pub fn flaw(field: &str, sent: &str, cause: &str) -> ParseError {
    let start = &sent[..sent.floor_char_boundary(60)];
    let more = if start.len() < sent.len() { "..." } else { "" };
    let quote = if sent.parse::<f64>().is_ok() { "" } else { "\"" };
    ParseError::new(Reason::BadTime, format!("{field} is {quote}{start}{more}{quote}, which {cause}"))
}

/// Whether JSON is a whole number of milliseconds.
#[inline]
pub fn is_millis(json: &str) -> bool {
    // The two ends overlap, and each is checked in one step.
    let are_digits =
        |end: Option<&[u8; 8]>| end.is_some_and(|end| end.iter().fold(true, |all, byte| all & byte.is_ascii_digit()));
    matches!(json.len(), 12 | 13)
        && are_digits(json.as_bytes().first_chunk())
        && are_digits(json.as_bytes().last_chunk())
}

/// `offset` is that of the zone in which text with none is read, and in which the year must fit a row key.
#[inline]
pub fn of_text(text: &str, offset: Millis) -> Result<Millis, String> {
    in_zone(text, Zone::Fixed(offset), offset)
}

/// The same, where text with no offset is in another zone.
#[inline]
pub fn in_zone(text: &str, zone: Zone, offset: Millis) -> Result<Millis, String> {
    let text = text.trim_ascii();
    match epoch(text).or_else(|| Some(spelling::read(text)?.resolve(zone))) {
        Some(time) => in_century(time, offset),
        None if spelling::is_ambiguous(text) => {
            Err("is ambiguous; give the time in `map` a `format`, such as \"%d/%m/%Y %H:%M:%S\"".into())
        }
        None => Err("is neither an epoch time nor a usual spelling such as ISO 8601; `map` takes a `format`".into()),
    }
}

/// Refuses a time whose year does not fit a row key.
#[inline]
pub fn in_century(time: Millis, offset: Millis) -> Result<Millis, String> {
    if CENTURY.contains(&time.saturating_add(offset)) {
        Ok(time)
    } else {
        Err(format!("reads as {}, outside the years 2000 to 2099", iso(time, offset)))
    }
}

#[inline]
fn epoch(text: &str) -> Option<Millis> {
    let by_size = |whole: i64, thousandths: i64| match whole.unsigned_abs() {
        ..100_000_000_000 => whole * 1000 + thousandths,
        100_000_000_000..100_000_000_000_000 => whole,
        100_000_000_000_000..100_000_000_000_000_000 => whole / 1000,
        _ => whole / 1_000_000,
    };
    if let Ok(whole) = text.parse() {
        return Some(by_size(whole, 0));
    }
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // The decimal digits are exact where the double is not: 0.234 s must not become 233 ms.
    let digits = if text.contains(['e', 'E']) { &number.to_string() } else { text };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    Some(by_size(whole.parse().unwrap_or(number as i64), format!("{fraction:0<3.3}").parse().ok()?))
}

#[cfg(test)]
mod tests {
    use weir_schemas::time::span::HOUR;

    use super::*;

    #[test]
    fn every_spelling_names_the_same_instant() {
        let exact = "1740823207234|1740823207.234|1.740823207234e9|1740823207234.9|1740823207234999|1740823207234999999|\
            2025-03-01T10:00:07.234Z|2025-03-01 18:00:07,2349|2025-03-01T05:00:07.234-0500|20250301T110007.234+01|\
            2025-03-01 11:00:07.234 +01:00|2025-03-01 10:00:07.234 UTC";
        for text in exact.split('|') {
            assert_eq!(of_text(text, 8 * HOUR), Ok(1_740_823_207_234), "{text}");
        }
        for json in ["1740823207234", "946684800000", "946684799999", "1740823207.23", "4102444800000"] {
            assert_eq!(read("time", json, 0).ok(), of_text(json, 0).ok(), "{json}");
        }
        for text in ["1740787200", "2025-03-01", "2025-03-01T00:00", "2025-03-01t01:00+01:00"] {
            assert_eq!(of_text(text, 0), Ok(1_740_787_200_000), "{text}");
        }
    }

    #[test]
    fn the_year_must_fit_on_the_local_clock() {
        assert!(of_text("1999-12-31T23:00:00Z", HOUR).is_ok() && of_text("2099-12-31T23:00:00Z", HOUR).is_err());
        for text in ["", "213", "-1740823207", "1e300", "NaN", "soon", "2025-02-30", "99999999999999999999"] {
            assert!(of_text(text, 0).is_err(), "{text}");
        }
    }
}
