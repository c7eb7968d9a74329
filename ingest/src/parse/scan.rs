//! Walks JSON text once, checking it and giving the text of each value without copying it.
//!
//! It only says whether the text is good; serde_json then says what is wrong. Reading every event through serde_json's
//! raw values took more than twice as long. A property test holds the two to the same answers.

use std::borrow::Cow;

use weir_schemas::json::{self, MAX_DEPTH};

/// Each method gives `None` if the text is not JSON, or nests deeper than [`MAX_DEPTH`].
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    /// Whether any string so far has had an escape.
    pub has_escapes: bool,
}

const ONES: u64 = u64::MAX / 255;

/// Sets the top bit of the first byte that is below `limit`, and maybe of later ones.
#[inline]
fn bytes_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7)
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, has_escapes: false }
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not blank; `None` at the end.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        while json::is_space(self.byte()?) {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    fn skip(&mut self, wanted: impl Fn(u8) -> bool) -> bool {
        let is_there = self.byte().is_some_and(wanted);
        self.at += usize::from(is_there);
        is_there
    }

    #[inline]
    fn expect(&mut self, wanted: u8) -> Option<()> {
        (self.peek()? == wanted).then(|| self.at += 1)
    }

    /// Takes an object. `member` gets each key, and must take its value.
    #[inline]
    pub fn object(&mut self, mut member: impl FnMut(&mut Self, &str) -> Option<()>) -> Option<()> {
        self.list(b'{', b'}', |scanner| {
            scanner.peek().filter(|byte| *byte == b'"')?;
            let start = scanner.at;
            scanner.string()?;
            let key = match scanner.has_escapes {
                true => json::text(scanner.text.get(start..scanner.at)?)?,
                false => Cow::Borrowed(scanner.text.get(start + 1..scanner.at - 1)?),
            };
            scanner.expect(b':')?;
            member(scanner, &key)
        })
    }

    #[inline]
    fn list(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.expect(open).filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        if self.peek()? != close {
            item(self)?;
            while self.expect(b',').is_some() {
                item(self)?;
            }
        }
        self.depth -= 1;
        self.expect(close)
    }

    /// Takes any value, and gives its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let start = self.at;
        if first == b'"' { self.string() } else { self.other_value(first) }?;
        self.text.get(start..self.at)
    }

    fn other_value(&mut self, first: u8) -> Option<()> {
        let word = match first {
            b'{' => return self.object(|scanner, _| scanner.value().map(drop)),
            b'[' => return self.list(b'[', b']', |scanner| scanner.value().map(drop)),
            b't' => "true",
            b'f' => "false",
            b'n' => "null",
            _ => return self.number(),
        };
        self.text.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    fn number(&mut self) -> Option<()> {
        self.skip(|byte| byte == b'-');
        if !self.skip(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.skip(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.skip(|byte| matches!(byte, b'e' | b'E')) {
            self.skip(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.text.as_bytes()[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

    /// From its opening quote.
    #[inline]
    fn string(&mut self) -> Option<()> {
        self.at += 1;
        loop {
            // Eight bytes at a time, up to a quote, a backslash or a control character.
            while let Some(word) = self.text.as_bytes().get(self.at..)?.first_chunk().copied().map(u64::from_le_bytes) {
                let equal = |byte: u8| bytes_below(word ^ (ONES * u64::from(byte)), 1);
                let stops = equal(b'"') | equal(b'\\') | bytes_below(word, b' ');
                if stops != 0 {
                    self.at += stops.trailing_zeros() as usize / 8;
                    break;
                }
                self.at += 8;
            }
            let byte = self.byte()?;
            self.at += 1;
            match byte {
                b'"' => return Some(()),
                b'\\' => self.escape()?,
                ..b' ' => return None,
                _ => {}
            }
        }
    }

    #[cold]
    fn escape(&mut self) -> Option<()> {
        self.has_escapes = true;
        let is_good = self.skip(|byte| b"\"\\/bfnrt".contains(&byte))
            || self.skip(|byte| byte == b'u') && (0..4).all(|_| self.skip(|byte| byte.is_ascii_hexdigit()));
        is_good.then_some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_good(text: &str) -> bool {
        let mut scanner = Scanner::new(text);
        scanner.value().is_some() && scanner.peek().is_none()
    }

    #[test]
    fn it_accepts_exactly_what_serde_json_does() {
        let whole =
            r#"{"a key of some length": [0, -1.5e+10, 2E3, true, false, null, {}], "é\u00e9\ud800\n\\": {"b": [[]]}}"#;
        let spare: Vec<char> = "\"\\{}[],:0-+.eEu1a/ \n\t\0\u{1f}\u{7f}é#!".chars().collect();
        let (mut random, mut good) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..30_000 {
            let mut chars: Vec<char> = whole.chars().collect();
            for _ in 0..random.usize(1..3) {
                let (place, removed, added) = (random.usize(..chars.len()), random.usize(..2), random.usize(..2));
                chars.splice(place..place + removed, random.choice(&spare).copied().into_iter().take(added));
            }
            let text: String = chars.into_iter().collect();
            assert_eq!(is_good(&text), json::is_valid(&text), "{text}");
            good += u32::from(is_good(&text));
        }
        assert!((5_000..25_000).contains(&good));
    }

    #[test]
    fn nesting_is_bounded() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(is_good(&nested(MAX_DEPTH)) && !is_good(&nested(MAX_DEPTH + 1)) && !is_good(&nested(1_000_000)));
    }
}
