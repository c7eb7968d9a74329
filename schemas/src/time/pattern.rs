//! Reads a time by a strftime pattern, as Python and C mean one.

use std::fmt::{self, Write};
use std::str::FromStr;

use chrono::format::{Fixed, Item, Numeric, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{DateTime, NaiveTime};

use crate::time::spelling::Written;
use crate::time::zone::Zone;

/// 2025-11-23T14:35:46Z: no part of it can be taken for another.
const SAMPLE: i64 = 1_763_908_546;

/// A strftime pattern that gives a whole date.
#[derive(Clone, Debug)]
pub struct TimePattern {
    source: String,
    items: Vec<Item<'static>>,
}

impl TimePattern {
    /// `None` if the text does not fit. A zone's name that weir does not know is passed over only if `has_zone`.
    pub fn read(&self, text: &str, has_zone: bool) -> Option<Written> {
        let (mut parsed, mut rest, mut named) = (Parsed::new(), text, None);
        for item in &self.items {
            rest = match item {
                // chrono would count nanoseconds, so that .5 is not half a second.
                Item::Numeric(Numeric::Nanosecond, _) => {
                    let (digits, rest) = split_while(rest, |c| c.is_ascii_digit())?;
                    parsed.set_nanosecond(format!("{digits:0<9.9}").parse().ok()?).ok()?;
                    rest
                }
                // chrono would skip the name.
                Item::Fixed(Fixed::TimezoneName) => {
                    let (name, rest) = split_while(rest, |c| c.is_ascii_alphanumeric() || "/_+-".contains(c))?;
                    named = Some(Zone::named(name));
                    rest
                }
                Item::Fixed(Fixed::TimezoneOffset | Fixed::TimezoneOffsetColon) if rest.starts_with('Z') => {
                    parsed.set_offset(0).ok()?;
                    &rest[1..]
                }
                item => parse_and_remainder(&mut parsed, rest, [item].into_iter()).ok()?,
            };
        }
        if !rest.is_empty() {
            return None;
        }
        if let Some(seconds) = parsed.timestamp() {
            let millis = i64::from(parsed.nanosecond().unwrap_or(0) / 1_000_000);
            return Some(Written::Instant(seconds.checked_mul(1000)?.checked_add(millis)?));
        }
        let has_hour = parsed.hour_mod_12().is_some();
        if has_hour && parsed.minute().is_none() {
            parsed.set_minute(0).ok()?;
        }
        let clock = if has_hour { parsed.to_naive_time().ok()? } else { NaiveTime::MIN };
        let local = parsed.to_naive_date().ok()?.and_time(clock).and_utc().timestamp_millis();
        match (parsed.offset(), named) {
            (Some(offset), _) => Some(Written::Instant(local - i64::from(offset) * 1000)),
            (None, Some(Some(zone))) => Some(Written::Instant(Written::Local(local).resolve(zone))),
            (None, Some(None)) if !has_zone => None,
            (None, _) => Some(Written::Local(local)),
        }
    }
}

/// The start, which is not empty, and the rest.
fn split_while(text: &str, fits: impl Fn(char) -> bool) -> Option<(&str, &str)> {
    Some(text.split_at(text.find(|c| !fits(c)).unwrap_or(text.len()))).filter(|(start, _)| !start.is_empty())
}

impl FromStr for TimePattern {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let wrong = |problem: &str| format!("`{source}` {problem}; write it like \"%d.%m.%Y %H:%M:%S\"");
        let items = StrftimeItems::new(source).parse_to_owned().map_err(|_| wrong("is not a strftime pattern"))?;
        let pattern = Self { source: source.into(), items };
        let mut sample = String::new();
        let instant = DateTime::from_timestamp(SAMPLE, 0).unwrap_or_default();
        write!(sample, "{}", instant.format(&source.replace("%#z", "%z")))
            .map_err(|_| wrong("is not a strftime pattern"))?;
        let count = |wanted: Numeric| {
            pattern.items.iter().filter(|item| matches!(item, Item::Numeric(part, _) if *part == wanted)).count()
        };
        let has = |part| count(part) > 0;
        match pattern.read(&sample, true) {
            // Most likely %m and %M are swapped.
            Some(_) if has(Numeric::Minute) && !has(Numeric::Hour) && !has(Numeric::Hour12) => {
                Err(wrong("has minutes (%M) but no hour"))
            }
            Some(_) if count(Numeric::Month) > 1 => Err(wrong("has the month (%m) twice; minutes are %M")),
            Some(_) => Ok(pattern),
            None if has(Numeric::Hour12) && !source.contains("%p") && !source.contains("%P") => {
                Err(wrong("has a 12-hour clock (%I) but no AM or PM (%p)"))
            }
            None => Err(wrong("does not give one year, month and day (an `expr` can add a year that is left out)")),
        }
    }
}

impl fmt::Display for TimePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

crate::text_setting!(TimePattern, "A strftime pattern, such as %d.%m.%Y %H:%M:%S.");

#[cfg(test)]
mod tests {
    use super::*;

    const TEN: i64 = 1_740_823_200_000;

    fn read(pattern: &str, text: &str) -> Option<Written> {
        pattern.parse::<TimePattern>().unwrap().read(text, false)
    }

    #[test]
    fn patterns_mean_what_they_do_in_python() {
        for (pattern, text, time) in [
            ("%d.%m.%Y %H:%M:%S", "1.3.2025 10:00:07", Written::Local(TEN + 7000)),
            ("%Y-%m-%d %H:%M:%S,%f", "2025-03-01 10:00:00,5", Written::Local(TEN + 500)),
            ("%F %T.%f", "2025-03-01 10:00:00.123456789123", Written::Local(TEN + 123)),
            ("%m/%d/%y %I:%M %p", "3/1/25 10:00 am", Written::Local(TEN)),
            ("%Y%m%d%H", "2025030110", Written::Local(TEN)),
            ("%d %b %Y", "01 Mar 2025", Written::Local(TEN - 36_000_000)),
            ("%FT%T%z", "2025-03-01T10:00:00Z", Written::Instant(TEN)),
            ("%FT%T%z", "2025-03-01T11:00:00+01:00", Written::Instant(TEN)),
            ("%a %b %e %T %Z %Y", "Sat Mar  1 05:00:00 EST 2025", Written::Instant(TEN)),
            ("%s.%f", "1740823200.25", Written::Instant(TEN + 250)),
        ] {
            assert_eq!(read(pattern, text), Some(time), "{pattern}");
        }
        assert_eq!(read("%F %T %Z", "2025-03-01 10:00:00 PST"), None);
        assert_eq!(read("%F", "2025-03-01 10:00"), None);
    }

    #[test]
    fn a_pattern_that_can_read_no_time_is_refused() {
        for pattern in ["yyyy-MM-dd", "%b %d %T", "%Y-%M-%d", "%F %I:%M", "%F %Q", "%F %M:%S", "%F %H:%m", ""] {
            assert!(pattern.parse::<TimePattern>().is_err(), "{pattern}");
        }
    }
}
