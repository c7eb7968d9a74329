//! The hash of JSON, for fingerprints. Stores hold those, so its results can never change.

use std::borrow::Cow;

use smallvec::SmallVec;
use weir_schemas::json;
use weir_schemas::path::Step;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

/// The paths of members that are left out.
pub type Skipped<'a> = SmallVec<[&'a [Step]; 2]>;

/// The hash of JSON as data: key order, spacing and the spelling of escapes aside. `skip` names members to leave out.
pub fn hash_data(json: &str, skip: &[&[Step]]) -> u128 {
    Hasher { json, at: 0, members: SmallVec::new() }.value(skip)
}

/// Hashes valid JSON in one pass.
struct Hasher<'a> {
    json: &'a str,
    at: usize,
    /// The hashes of the members so far of each object that is open.
    members: SmallVec<[(u64, u128); 32]>,
}

impl<'a> Hasher<'a> {
    /// Moves on to the next key, value or closing bracket.
    #[inline]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.as_bytes().get(self.at)? {
                byte if byte == b',' || byte == b':' || json::is_space(byte) => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    /// From its opening quote.
    #[inline]
    fn text(&mut self) -> Cow<'a, str> {
        let (bytes, start) = (self.json.as_bytes(), self.at);
        let stop = json::plain_until(bytes, start + 1);
        if bytes.get(stop) == Some(&b'"') {
            self.at = stop + 1;
            return self.json[start + 1..stop].into();
        }
        self.at = json::string_end(bytes, start);
        json::text(&self.json[start..self.at]).unwrap_or_default()
    }

    #[inline]
    fn value(&mut self, skip: &[&[Step]]) -> u128 {
        match self.peek() {
            Some(b'{') => self.object(skip),
            Some(b'[') => self.array(),
            Some(b'"') => xxh3_128_with_seed(self.text().as_bytes(), 1),
            _ => {
                let rest = self.json.as_bytes().get(self.at..).unwrap_or_default();
                let ends = |byte: &u8| matches!(byte, b',' | b'}' | b']') || json::is_space(*byte);
                let word = &rest[..rest.iter().position(ends).unwrap_or(rest.len())];
                self.at += word.len().max(1);
                xxh3_128(word)
            }
        }
    }

    fn array(&mut self) -> u128 {
        let mut hash = 1;
        self.at += 1;
        while self.peek().is_some_and(|byte| byte != b']') {
            hash = mix(hash, self.value(&[]));
        }
        self.at += 1;
        hash
    }

    fn object(&mut self, skip: &[&[Step]]) -> u128 {
        let first = self.members.len();
        self.at += 1;
        while self.peek() == Some(b'"') {
            let key = self.text();
            let mut within = Skipped::new();
            for steps in skip {
                if let [Step::Key(name), rest @ ..] = steps
                    && *name == key
                {
                    within.push(rest);
                }
            }
            let value = self.value(&within);
            if !within.iter().any(|rest| rest.is_empty()) {
                self.members.push((xxh3_64(key.as_bytes()), value));
            }
        }
        self.at += 1;
        let hash = hash_members(&mut self.members[first..]);
        self.members.truncate(first);
        hash
    }
}

/// Takes the hashes of keys and values. Of a repeated key, the last counts.
pub fn hash_members(members: &mut [(u64, u128)]) -> u128 {
    members.sort_by_key(|(key, _)| *key);
    let last_of_each = members.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
    last_of_each.fold(2, |hash, (key, value)| mix(hash ^ u128::from(*key) << 64, *value))
}

pub fn mix(hash: u128, next: u128) -> u128 {
    xxh3_128([hash.to_le_bytes(), next.to_le_bytes()].as_flattened())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition, a level at a time.
    fn plainly(json: &str, skip: &[Step]) -> u128 {
        match json.as_bytes().first() {
            Some(b'{') => {
                let members = json::members(json).filter_map(|(key, value)| {
                    let skip = match skip {
                        [Step::Key(name)] if *name == key => return None,
                        [Step::Key(name), rest @ ..] if *name == key => rest,
                        _ => &[],
                    };
                    Some((xxh3_64(key.as_bytes()), plainly(value, skip)))
                });
                hash_members(&mut members.collect::<Vec<_>>())
            }
            Some(b'[') => json::elements(json).fold(1, |hash, element| mix(hash, plainly(element, &[]))),
            Some(b'"') => xxh3_128_with_seed(json::text(json).unwrap_or_default().as_bytes(), 1),
            _ => xxh3_128(json.as_bytes()),
        }
    }

    fn any_json(random: &mut fastrand::Rng, depth: usize) -> String {
        const TEXTS: [&str; 6] =
            [r#""a""#, r#""b""#, r#""\u0061""#, r#""""#, r#""é\"}, \\""#, r#""a longer text: [1]""#];
        let text = |random: &mut fastrand::Rng| random.choice(TEXTS).unwrap().to_owned();
        let (space, count) = (random.choice(["", " ", "\n"]).unwrap(), random.usize(..4));
        match random.usize(..if depth == 0 { 2 } else { 5 }) {
            0 => text(random),
            1 => random.choice(["1", "-1.50e3", "true", "null"]).unwrap().into(),
            2 => format!("[{}{space}]", (0..count).map(|_| any_json(random, depth - 1)).collect::<Vec<_>>().join(", ")),
            _ => {
                let member = |_| format!("{space}{}{space}:{space}{}", text(random), any_json(random, depth - 1));
                format!("{{{}{space}}}", (0..count).map(member).collect::<Vec<_>>().join(","))
            }
        }
    }

    #[test]
    fn one_pass_gives_the_defined_hash() {
        let mut random = fastrand::Rng::with_seed(1);
        let skip = ["a", "b"].map(|name| Step::Key(name.into()));
        for json in (0..5000).map(|_| any_json(&mut random, 4)).chain([String::new()]) {
            assert_eq!(hash_data(&json, &[]), plainly(&json, &[]), "{json}");
            assert_eq!(hash_data(&json, &[&skip]), plainly(&json, &skip), "{json}");
        }
    }
}
