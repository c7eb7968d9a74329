//! Times as people write them: ISO 8601, or relative to now.

use std::ops::Range;
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::time::span::Span;
use crate::time::zone::iso;
use crate::{Error, Millis};

/// Reads ISO 8601 text. `offset` is that of a time that names none.
pub fn calendar(text: &str, offset: Millis) -> Option<Millis> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.timestamp_millis());
    }
    let text = text.to_ascii_uppercase().replace(',', ".");
    let text = if text.as_bytes().get(10) == Some(&b' ') { text.replacen(' ', "T", 1) } else { text };
    let local = |time: NaiveDateTime| time.and_utc().timestamp_millis() - offset;
    let forms = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y%m%dT%H%M%S%.f", "%Y%m%dT%H%M"];
    let with_clock = forms.iter().find_map(|form| match NaiveDateTime::parse_and_remainder(&text, form).ok()? {
        (time, "") => Some(local(time)),
        (time, " UTC") => Some(time.and_utc().timestamp_millis()),
        _ => Some(DateTime::parse_from_str(&text, &format!("{form}%#z")).ok()?.timestamp_millis()),
    });
    with_clock.or_else(|| Some(local(NaiveDate::parse_from_str(&text, "%Y-%m-%d").ok()?.and_time(NaiveTime::MIN))))
}

/// One end of a period: ISO 8601 text, `-2h`, `now`, or the epoch milliseconds that tables show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBound {
    /// A time that names its offset.
    Instant(Millis),
    /// What the clock in `timezone` reads.
    Local(Millis),
    /// A time such as `-1h`.
    FromNow(Span),
}

impl TimeBound {
    /// The instant that it means. `offset` is that of the local time.
    pub fn resolve(self, offset: Millis, now: Millis) -> Millis {
        match self {
            Self::Instant(time) => time,
            Self::Local(local) => local - offset,
            Self::FromNow(span) => now + span.millis(),
        }
    }
}

impl FromStr for TimeBound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let moment = match text {
            "now" => Some(Self::FromNow(Span(0))),
            _ if text.starts_with('-') => text.parse().ok().map(Self::FromNow),
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => {
                if matches!(text.len(), 12 | 13) {
                    text.parse().ok().map(Self::Instant)
                } else {
                    None
                }
            }
            // Only a time that names no offset moves with the one that it is given.
            _ => calendar(text, 0)
                .map(|time| if calendar(text, 1) == Some(time) { Self::Instant(time) } else { Self::Local(time) }),
        };
        moment.ok_or_else(|| format!("`{text}` is not a time; write it like 2025-03-01T10:00:00Z, 2025-03-01 or -2h"))
    }
}

/// The period `[from, to)`. An end that is not given is `Millis::MIN` or `Millis::MAX`.
pub fn period(
    from: Option<TimeBound>,
    to: Option<TimeBound>,
    offset: Millis,
    now: Millis,
) -> crate::Result<Range<Millis>> {
    let resolve = |end: Option<TimeBound>, open| end.map_or(open, |end| end.resolve(offset, now));
    let (start, end) = (resolve(from, Millis::MIN), resolve(to, Millis::MAX));
    if start > end {
        let message = format!("the period starts at {}, after its end at {}", iso(start, offset), iso(end, offset));
        return Err(Error::usage(message).hint("swap `from` and `to`"));
    }
    Ok(start..end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::span::HOUR;

    const MARCH: Millis = 1_740_787_200_000;

    #[test]
    fn each_form_names_its_instant() {
        for text in ["2025-03-01T00:00Z", "2025-03-01 08:00", "2025-02-28T19:00:00-05:00", "-2h", "1740787200000"] {
            assert_eq!(text.parse::<TimeBound>().unwrap().resolve(8 * HOUR, MARCH + 2 * HOUR), MARCH, "{text}");
        }
        for text in ["", "2h", "-2", "2025", "yesterday", "2025-02-30"] {
            assert!(text.parse::<TimeBound>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_period_may_be_open_and_never_runs_backwards() {
        let (now, earlier) = ("now".parse().ok(), "-1h".parse().ok());
        assert_eq!(period(earlier, None, 0, MARCH).unwrap(), MARCH - HOUR..Millis::MAX);
        assert!(period(now, earlier, 0, MARCH).is_err());
    }
}
