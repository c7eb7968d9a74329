//! Looks into JSON text without building a tree, so numbers keep their digits.
//!
//! The text must already be known to be valid. On other text the answers mean nothing, but nothing panics.

use std::borrow::Cow;
use std::fmt::Write;

use crate::path::Step;

/// The deepest nesting that an event may have.
pub const MAX_DEPTH: usize = 64;

/// Whether a byte is white space in JSON.
#[inline]
pub fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b'\r')
}

/// The index after the string that opens at `start`.
#[inline(always)]
pub fn string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    loop {
        at = plain_until(bytes, at);
        match bytes.get(at) {
            Some(b'"') => return at + 1,
            Some(b'\\') => at += 2,
            Some(_) => at += 1,
            None => return bytes.len(),
        }
    }
}

/// The place of the first quote, backslash or control character from `at` on; or one that is past the end.
#[inline(always)]
pub fn plain_until(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is below `limit`, and maybe of later ones.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes) {
        // Flipping one bit puts the quote next to the control characters.
        let stops = below(word ^ (ONES * 2), b'!') | below(word ^ (ONES * u64::from(b'\\')), 1);
        if stops != 0 {
            return at + stops.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}

/// The length of the value that `bytes` start with, and how deep it nests.
fn measure(bytes: &[u8]) -> (usize, usize) {
    match bytes.first() {
        Some(b'"') => return (string_end(bytes, 0), 0),
        Some(b'{' | b'[') => {}
        _ => {
            let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || is_space(*byte);
            return (bytes.iter().position(ends).unwrap_or(bytes.len()), 0);
        }
    }
    let (mut at, mut depth, mut deepest) = (0, 0, 0);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'{' | b'[' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b'}' | b']' if depth == 1 => return (at + 1, deepest),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    (bytes.len(), deepest)
}

/// 0 for a scalar, 1 for `{}` or `[1]`, and so on.
pub fn depth(json: &str) -> usize {
    measure(json.trim_ascii_start().as_bytes()).1
}

/// Takes the next key or value off the inside of an object or array.
#[inline(always)]
fn take<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let bytes = rest.as_bytes();
    let start = bytes.iter().position(|byte| *byte == b'"' || !is_space(*byte) && !matches!(byte, b',' | b':'))?;
    let end = if bytes[start] == b'"' { string_end(bytes, start) } else { start + measure(&bytes[start..]).0 };
    let token = rest.get(start..end)?;
    *rest = &rest[end..];
    Some(token).filter(|token| !token.is_empty())
}

/// The keys and the JSON texts of the values, in order. None if `json` is no object.
#[inline]
pub fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut rest = json.trim_ascii_start().strip_prefix('{').unwrap_or_default();
    std::iter::from_fn(move || Some((text(take(&mut rest)?)?, take(&mut rest)?)))
}

/// The JSON texts of the elements. None if `json` is no array.
#[inline]
pub fn elements(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json.trim_ascii_start().strip_prefix('[').unwrap_or_default();
    std::iter::from_fn(move || take(&mut rest))
}

/// The JSON text under a key. If the key is repeated, the last wins.
pub fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json).filter(|(name, _)| name == key).last().map(|(_, value)| value)
}

/// The JSON text one step further in.
pub fn step<'a>(json: &'a str, step: &Step) -> Option<&'a str> {
    match step {
        Step::Key(key) => member(json, key),
        Step::Index(index) => elements(json).nth(*index),
    }
}

/// The JSON text at the end of all the steps.
pub fn walk<'a>(json: &'a str, steps: &[Step]) -> Option<&'a str> {
    steps.iter().try_fold(json, step)
}

/// Like [`walk`], but it goes on inside a string that holds a JSON object or array.
pub fn reach<'a>(json: &'a str, steps: &[Step]) -> Option<Cow<'a, str>> {
    let Some((first, rest)) = steps.split_first() else { return Some(json.into()) };
    match held(json) {
        Some(inside) => reach(step(&inside, first)?, rest).map(|found| found.into_owned().into()),
        None => reach(step(json, first)?, rest),
    }
}

/// The object or array that a JSON string holds, if it holds one.
#[inline]
pub fn held(json: &str) -> Option<Cow<'_, str>> {
    let inside = text(json)?;
    is_container(&inside).then(|| inside.trim_ascii().to_owned().into())
}

/// Whether any text is a JSON object or array.
pub fn is_container(text: &str) -> bool {
    text.trim_ascii_start().starts_with(['{', '[']) && is_valid(text)
}

/// A path of several keys as one name, such as `id.orig_h`.
pub fn dotted_name(steps: &[Step]) -> Option<String> {
    if steps.len() < 2 {
        return None;
    }
    let keys = steps.iter().map(|step| if let Step::Key(key) = step { Some(key.as_str()) } else { None });
    Some(keys.collect::<Option<Vec<_>>>()?.join("."))
}

/// What a JSON string holds, or `None` if `json` is no string. Half a surrogate pair becomes U+FFFD.
#[inline]
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    let is_plain = plain_until(json.as_bytes(), 1) == json.len() - 1;
    Some(if is_plain { Cow::Borrowed(inside) } else { Cow::Owned(unescape(inside)) })
}

fn unescape(mut rest: &str) -> String {
    let mut out = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if let Some(first) = take_code_unit(&mut rest) {
            let units = std::iter::once(first).chain(std::iter::from_fn(|| take_code_unit(&mut rest)));
            out.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
            continue;
        }
        let mut chars = rest[1..].chars();
        out.extend(chars.next().map(|letter| match letter {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            other => other,
        }));
        rest = chars.as_str();
    }
    out + rest
}

fn take_code_unit(rest: &mut &str) -> Option<u16> {
    let (hex, tail) = rest.strip_prefix("\\u")?.split_at_checked(4)?;
    let unit = u16::from_str_radix(hex, 16).ok()?;
    *rest = tail;
    Some(unit)
}

/// Appends text as a JSON string.
pub fn push_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            ..' ' => _ = write!(out, "\\u{:04x}", c as u32),
            _ => out.push(c),
        }
    }
    out.push('"');
}

/// An array of strings.
pub fn strings<T: AsRef<str>>(texts: impl IntoIterator<Item = T>) -> String {
    let mut out = String::from("[");
    for text in texts {
        out.push_str(if out.len() > 1 { "," } else { "" });
        push_string(&mut out, text.as_ref());
    }
    out + "]"
}

/// The same JSON without the space between its tokens.
pub fn compact(json: &str) -> Cow<'_, str> {
    let bytes = json.as_bytes();
    let (mut out, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(&byte) = bytes.get(at) {
        if is_space(byte) {
            out.reserve(json.len() - copied);
            out.push_str(&json[copied..at]);
            copied = at + 1;
        }
        at = if byte == b'"' { string_end(bytes, at) } else { at + 1 };
    }
    if copied == 0 { Cow::Borrowed(json) } else { Cow::Owned(out + &json[copied..]) }
}

/// Whether valid JSON is a number.
#[inline]
pub fn is_number(json: &str) -> bool {
    matches!(json.as_bytes().first(), Some(b'-' | b'0'..=b'9'))
}

/// `string`, `number`, `object`, `array`, `boolean` or `null`.
pub fn type_name(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'"') => "string",
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

/// Whether any text is one JSON value, nested no deeper than [`MAX_DEPTH`].
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() && depth(text) <= MAX_DEPTH
}

/// Writes an object, a member at a time. It allocates nothing while it is empty.
#[derive(Clone, Debug, Default)]
pub struct Object(String);

impl Object {
    fn key(&mut self, key: &str) -> &mut String {
        self.0.push(if self.0.is_empty() { '{' } else { ',' });
        push_string(&mut self.0, key);
        self.0.push(':');
        &mut self.0
    }

    /// Adds a value that is JSON already.
    pub fn json(&mut self, key: &str, json: &str) {
        self.key(key).push_str(&compact(json));
    }

    /// Adds a member whose value is a string.
    pub fn text(&mut self, key: &str, text: &str) {
        push_string(self.key(key), text);
    }

    /// Adds another object, unless that is empty.
    #[inline]
    pub fn nest(&mut self, key: &str, inner: Self) {
        if !inner.is_empty() {
            self.key(key).push_str(&inner.finish());
        }
    }

    /// Whether it has no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives the JSON text.
    pub fn finish(self) -> String {
        if self.is_empty() { "{}".into() } else { self.0 + "}" }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn members_are_found_past_strings_and_nesting() {
        let json = r#" { "a" : [1, {"b": "]\"}"} , 2.50 ], "\u0062": 1, "c": {}, "b": -1e3 } "#;
        assert_eq!(member(json, "b"), Some("-1e3"));
        assert_eq!(walk(json, &[Step::Key("a".into()), Step::Index(2)]), Some("2.50"));
        assert_eq!(walk(json, &[Step::Key("a".into()), Step::Index(3)]), None);
        assert_eq!(compact(json), r#"{"a":[1,{"b":"]\"}"},2.50],"\u0062":1,"c":{},"b":-1e3}"#);
        assert_eq!(depth(json), 3);
    }

    #[test]
    fn escapes_are_undone() {
        assert_eq!(text(r#""\ud83d\ude00\/\\u\ud83d!""#).unwrap(), "😀/\\u\u{fffd}!");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn strings_agree_with_serde(any in "(?s)([\"\\\\\x00-\x1f]|.){0,12}") {
            let (mut ours, theirs) = (String::new(), serde_json::to_string(&any).unwrap());
            push_string(&mut ours, &any);
            prop_assert_eq!(&serde_json::from_str::<String>(&ours).unwrap(), &any);
            prop_assert_eq!(text(&theirs).unwrap(), any);
        }

        #[test]
        fn other_text_never_panics(any in r#"[\[\]{}",:\\ué1 ]{0,16}"#) {
            prop_assert!(members(&any).count() + elements(&any).count() + depth(&any) <= 2 * any.len());
            prop_assert!(compact(&any).len() <= any.len());
        }
    }
}
