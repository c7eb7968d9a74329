//! The usual ways in which programs write a time as text.

use chrono::DateTime;

use crate::Millis;
use crate::time::bound::calendar;
use crate::time::span::DAY;
use crate::time::zone::Zone;

/// A time as it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It names its offset.
    Instant(Millis),
    /// What some clock read.
    Local(Millis),
}

impl Written {
    /// A local time that occurs twice is the earlier one. One that is skipped moves forward by the length of the gap.
    pub fn resolve(self, zone: Zone) -> Millis {
        let local = match self {
            Self::Instant(time) => return time,
            Self::Local(local) => local,
        };
        let (before, after) = (zone.offset_at(local - DAY), zone.offset_at(local + DAY));
        let holds = |offset| zone.offset_at(local - offset) == offset;
        local - if before == after || holds(before) || !holds(after) { before } else { after }
    }
}

/// Reads ISO 8601, `2025/03/01 10:00:07`, RFC 2822, and what web servers, Java and Go write.
pub fn read(text: &str) -> Option<Written> {
    if text.as_bytes().first_chunk::<4>().is_some_and(|year| year.iter().all(u8::is_ascii_digit)) {
        return iso(text).or_else(|| slashed(text)).or_else(|| java(text)).or_else(|| go(text));
    }
    let log = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    let time = DateTime::parse_from_str(log, "%d/%b/%Y:%H:%M:%S%.f %z")
        .or_else(|_| DateTime::parse_from_rfc2822(&text.replace(" UTC", " GMT")));
    time.ok().map(|time| Written::Instant(time.timestamp_millis()))
}

/// Whether the text starts like `01/03/2025`, where only its author knows which is the day.
pub fn is_ambiguous(text: &str) -> bool {
    let mut parts = text.splitn(3, ['/', '.', '-']);
    let mut is_short = || parts.next().is_some_and(|part| part.len() <= 2 && part.parse::<u8>().is_ok());
    is_short() && is_short() && parts.next().is_some_and(|year| year.starts_with(|c: char| c.is_ascii_digit()))
}

fn iso(text: &str) -> Option<Written> {
    // The two commonest forms, for which chrono has a quick reader.
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(Written::Instant(time.timestamp_millis()));
    }
    if let Ok(time) = DateTime::parse_from_rfc3339(&[text, "Z"].concat()) {
        return Some(Written::Local(time.timestamp_millis()));
    }
    // Only a time that names no offset moves with the one that it is given.
    let time = calendar(text, 0)?;
    Some(if calendar(text, 1) == Some(time) { Written::Instant(time) } else { Written::Local(time) })
}

fn slashed(text: &str) -> Option<Written> {
    (text.as_bytes().get(4) == Some(&b'/')).then(|| iso(&text.replacen('/', "-", 2).replacen(' ', "T", 1)))?
}

/// `2025-03-01T11:00:07+01:00[Europe/Paris]`.
fn java(text: &str) -> Option<Written> {
    let (time, zone) = text.strip_suffix(']')?.split_once('[')?;
    match iso(time)? {
        local @ Written::Local(_) => Some(Written::Instant(local.resolve(Zone::named(zone)?))),
        instant => Some(instant),
    }
}

/// `2025-03-01 11:00:07 +0100 CET`, maybe with the monotonic clock after it.
fn go(text: &str) -> Option<Written> {
    let (time, _name) = text.split(" m=").next()?.rsplit_once(' ')?;
    let time = DateTime::parse_from_str(time, "%Y-%m-%d %H:%M:%S%.f %z").ok()?;
    Some(Written::Instant(time.timestamp_millis()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_same_instant() {
        for text in [
            "2025/03/01 11:00:07",
            "2025/3/1 11:00:07",
            "2025/03/01 10:00:07 +0000",
            "2025-03-01 11:00:07",
            "Sat, 01 Mar 2025 10:00:07 GMT",
            "Sat, 01 Mar 2025 10:00:07 UTC",
            "1 Mar 2025 05:00:07 EST",
            "Sat, 1 Mar 2025 11:00:07 +0100 (CET)",
            "01/Mar/2025:11:00:07 +0100",
            "[01/Mar/2025:10:00:07 +0000]",
            "2025-03-01T11:00:07+01:00[Europe/Paris]",
            "2025-03-01T10:00:07Z[UTC]",
            "2025-03-01T18:00:07[Asia/Shanghai]",
            "2025-03-01 10:00:07 +0000 UTC",
            "2025-03-01 13:00:07.000000001 +0300 +03 m=+0.000012",
        ] {
            assert_eq!(read(text).map(|it| it.resolve(Zone::Fixed(3_600_000))), Some(1_740_823_207_000), "{text}");
        }
        for text in ["01/03/2025", "1.3.25 10:00", "01-03-25"] {
            assert!(is_ambiguous(text) && read(text).is_none(), "{text}");
        }
        for text in ["2025-03-01 10:00:07 CEST", "Sat, 01 Mar 2025 10:00:07 CEST", "2025/03", "Mar  1 10:00:07"] {
            assert!(!is_ambiguous(text) && read(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_repeated_time_is_the_earlier_and_a_skipped_one_moves_forward() {
        for (zone, local, utc) in [
            ("Europe/Berlin", "2025-10-26 02:30", "2025-10-26T00:30Z"),
            ("Europe/Berlin", "2025-10-26 03:00", "2025-10-26T02:00Z"),
            ("Europe/Berlin", "2025-03-30 01:59", "2025-03-30T00:59Z"),
            ("Europe/Berlin", "2025-03-30 02:30", "2025-03-30T01:30Z"),
            ("Europe/Berlin", "2025-03-30 03:00", "2025-03-30T01:00Z"),
            ("America/New_York", "2025-11-02 01:30", "2025-11-02T05:30Z"),
            ("America/New_York", "2025-03-09 02:30", "2025-03-09T07:30Z"),
        ] {
            assert_eq!(Some(read(local).unwrap().resolve(zone.parse().unwrap())), calendar(utc, 0), "{local}");
        }
    }
}
