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
    /// Whether there has been space between any two tokens.
    pub has_spaces: bool,
}

/// A key that is expected, in a form that one comparison finds.
#[derive(Clone, Copy)]
pub struct Name {
    text: &'static str,
    /// The bytes of `"text":`, and a mask as long.
    spelling: u128,
    mask: u128,
}

impl Name {
    /// `text` has 13 bytes at most, and none that JSON escapes.
    pub const fn new(text: &'static str) -> Self {
        let (mut spelling, length) = ([0; 16], text.len());
        spelling.split_at_mut(1).1.split_at_mut(length).0.copy_from_slice(text.as_bytes());
        (spelling[0], spelling[length + 1], spelling[length + 2]) = (b'"', b'"', b':');
        Self { text, spelling: u128::from_le_bytes(spelling), mask: u128::MAX >> (8 * (13 - length)) }
    }
}

pub enum Key<'a> {
    /// Its place among the expected names.
    Known(usize),
    Other(Cow<'a, str>),
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, has_escapes: false, has_spaces: false }
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not blank; `None` at the end.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        match self.byte()? {
            ..=b' ' => self.skip_space(),
            byte => Some(byte),
        }
    }

    fn skip_space(&mut self) -> Option<u8> {
        while self.skip(json::is_space) {
            self.has_spaces = true;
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
        (self.byte()? == wanted || self.skip_space()? == wanted).then(|| self.at += 1)
    }

    /// Takes an object. `member` gets each key, and must take its value. It is quickest if keys come as in `names`.
    #[inline]
    pub fn object(&mut self, names: &[Name], mut member: impl FnMut(&mut Self, Key<'a>) -> Option<()>) -> Option<()> {
        let mut next = 0;
        self.list(b'{', b'}', |scanner| {
            let key = scanner.plain_name(names, next).map(Key::Known).or_else(|| scanner.any_key(names))?;
            if let Key::Known(place) = key {
                next = place + 1;
            }
            member(scanner, key)
        })
    }

    /// Takes one of `names` and its colon, if they are written with no escape or space. Tries `first` first.
    #[inline]
    fn plain_name(&mut self, names: &[Name], first: usize) -> Option<usize> {
        self.peek()?;
        let ahead = u128::from_le_bytes(*self.text.as_bytes().get(self.at..)?.first_chunk()?);
        let is_ahead = |name: &Name| ahead & name.mask == name.spelling;
        let place = if names.get(first).is_some_and(is_ahead) { first } else { names.iter().position(is_ahead)? };
        self.at += names[place].text.len() + 3;
        Some(place)
    }

    /// Takes a key and its colon.
    fn any_key(&mut self, names: &[Name]) -> Option<Key<'a>> {
        self.peek().filter(|byte| *byte == b'"')?;
        let quoted = self.value()?;
        let key = if self.has_escapes { json::text(quoted)? } else { quoted.get(1..quoted.len() - 1)?.into() };
        self.expect(b':')?;
        Some(names.iter().position(|name| name.text == key).map_or(Key::Other(key), Key::Known))
    }

    #[inline]
    fn list(&mut self, open: u8, close: u8, mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.expect(open).filter(|()| self.depth < MAX_DEPTH)?;
        self.depth += 1;
        let mut has_more = self.peek()? != close;
        while has_more {
            item(self)?;
            has_more = self.expect(b',').is_some();
        }
        self.depth -= 1;
        self.expect(close)
    }

    /// Takes any value, and gives its text.
    #[inline(always)]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let start = self.at;
        if first == b'"' { self.string() } else { self.other_value(first) }?;
        self.text.get(start..self.at)
    }

    /// The text that `take` takes, from the next byte that is not blank.
    #[inline]
    pub fn text_of(&mut self, take: impl FnOnce(&mut Self) -> Option<()>) -> Option<&'a str> {
        self.peek()?;
        let start = self.at;
        take(self)?;
        self.text.get(start..self.at)
    }

    fn other_value(&mut self, first: u8) -> Option<()> {
        let word = match first {
            b'{' => return self.list(b'{', b'}', Self::unread_member),
            b'[' => return self.list(b'[', b']', |scanner| scanner.value().map(drop)),
            b't' => "true",
            b'f' => "false",
            b'n' => "null",
            _ => return self.number(),
        };
        self.text.as_bytes()[self.at..].starts_with(word.as_bytes()).then(|| self.at += word.len())
    }

    fn unread_member(&mut self) -> Option<()> {
        self.peek().filter(|byte| *byte == b'"')?;
        self.string()?;
        self.expect(b':')?;
        self.value().map(drop)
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
    #[inline(always)]
    fn string(&mut self) -> Option<()> {
        self.at += 1;
        loop {
            let stop = json::plain_until(self.text.as_bytes(), self.at);
            self.at = stop + 1;
            match self.text.as_bytes().get(stop)? {
                b'"' => return Some(()),
                b'\\' => self.escape()?,
                _ => return None,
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
    fn an_expected_key_is_found_however_it_is_written() {
        let names = ["id", "observedTimes", "i"].map(Name::new);
        let text = r#"{"i":0,"observedTimes":0, "id" :0,"\u0069d":0,"idx":0,"id:":0,"observedTimes2":0,"id":0}"#;
        let mut keys = Vec::new();
        let outcome = Scanner::new(text).object(&names, |scanner, key| {
            keys.push(match key {
                Key::Known(place) => place.to_string(),
                Key::Other(key) => key.into(),
            });
            scanner.value().map(drop)
        });
        assert!(outcome.is_some());
        assert_eq!(keys, ["2", "1", "0", "0", "idx", "id:", "observedTimes2", "0"]);
    }

    #[test]
    fn nesting_is_bounded() {
        let nested = |depth: usize| "[".repeat(depth) + &"]".repeat(depth);
        assert!(is_good(&nested(MAX_DEPTH)) && !is_good(&nested(MAX_DEPTH + 1)) && !is_good(&nested(1_000_000)));
    }
}
