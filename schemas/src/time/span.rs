//! Lengths of time as people write them: `500ms`, `5s`, `10m`, `1h30m`, `7d`, `-5s`.

use std::fmt;
use std::str::FromStr;

use crate::Millis;

/// A second.
pub const SECOND: Millis = 1000;
/// A minute.
pub const MINUTE: Millis = 60 * SECOND;
/// An hour.
pub const HOUR: Millis = 60 * MINUTE;
/// Twenty-four hours.
pub const DAY: Millis = 24 * HOUR;

const UNITS: [(&str, Millis); 5] = [("d", DAY), ("h", HOUR), ("m", MINUTE), ("s", SECOND), ("ms", 1)];
/// Keeps every sum of a time and a few spans far from overflow.
const LONGEST: Millis = 36_600 * DAY;

/// A length of time. It may be negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Millis);

impl Span {
    /// Its length in milliseconds.
    pub const fn millis(self) -> Millis {
        self.0
    }

    /// A negative span counts as zero.
    pub fn duration(self) -> std::time::Duration {
        std::time::Duration::from_millis(self.0.max(0) as u64)
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::read(text, &[])
    }
}

impl Span {
    /// Reads a length that a program measured, as Go prints one. It is rounded to a millisecond.
    pub fn measured(text: &str) -> Result<Self, String> {
        // The micro sign and the Greek letter look alike.
        Self::read(text, &[("us", 1e-3), ("\u{b5}s", 1e-3), ("\u{3bc}s", 1e-3), ("ns", 1e-6)])
    }

    fn read(text: &str, finer_units: &[(&str, f64)]) -> Result<Self, String> {
        let wrong = || format!("`{text}` is not a length of time; write it like 500ms, 5s, 10m, 1h30m or 7d");
        let (sign, mut rest) = text.trim().strip_prefix('-').map_or((1, text.trim()), |rest| (-1, rest));
        if rest == "0" {
            return Ok(Self(0));
        }
        let mut total = 0.0;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c: char| c.is_alphabetic()).ok_or_else(wrong)?);
            let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_alphabetic()).unwrap_or(tail.len()));
            let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or_else(wrong)?;
            let mut units =
                UNITS.iter().map(|(name, millis)| (*name, *millis as f64)).chain(finer_units.iter().copied());
            let (_, millis) = units.find(|(name, _)| *name == unit).ok_or_else(wrong)?;
            total += number * millis;
            rest = tail;
            if rest.is_empty() {
                break;
            }
        }
        if total > LONGEST as f64 {
            return Err(format!("`{text}` is longer than 100 years"));
        }
        Ok(Self(sign * total.round() as Millis))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.write_str("0s");
        }
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        let mut rest = self.0.abs();
        for (name, millis) in UNITS {
            if rest >= millis {
                write!(f, "{}{name}", rest / millis)?;
                rest %= millis;
            }
        }
        Ok(())
    }
}

crate::text_setting!(Span, "A length of time, such as 500ms, 5s, 10m, 1h30m or 7d.");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_read_and_print() {
        for (text, millis) in [("0s", 0), ("500ms", 500), ("-5s", -5000), ("1h30m", 90 * MINUTE), ("7d", 7 * DAY)] {
            assert_eq!(text.parse(), Ok(Span(millis)));
            assert_eq!(Span(millis).to_string(), text);
        }
        assert_eq!("1.5 h".parse(), Ok(Span(90 * MINUTE)));
        for text in ["", "5", "m", "5M", "1h-5m", "999999d"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
