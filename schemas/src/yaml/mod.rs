//! Reading YAML files, with errors that give the file, the line and a suggestion, and never quote a line.

mod explain;
mod outline;
mod variables;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

use self::explain::explain;
pub use self::outline::Outline;
pub use self::variables::expand;
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 16 << 20;
/// More than fit the 8 MiB of a workflow, at two bytes each.
const MAX_VALUES: usize = 4_200_000;

/// Reads a text file: UTF-8 with or without a BOM, or UTF-16 with one.
pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |error: std::io::Error| Error::usage(format!("cannot read {}", path.display())).detail(error);
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    decoder.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::usage(format!("{} is larger than 16 MiB", path.display())).hint("is it the right file?"));
    }
    let is_text = |chunk: &std::str::Utf8Chunk<'_>| chunk.invalid().is_empty() && !chunk.valid().contains('\0');
    match bytes.utf8_chunks().next() {
        Some(chunk) if !is_text(&chunk) => {
            let line = 1 + chunk.valid().chars().take_while(|c| *c != '\0').filter(|c| *c == '\n').count();
            Err(error_at(path.display(), line, "", "this is not UTF-8 text").hint("save the file as UTF-8"))
        }
        chunk => Ok(chunk.map_or("", |chunk| chunk.valid()).into()),
    }
}

/// Parses YAML 1.2, and so JSON. `name` is the file's name in errors.
pub fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    // YAML would read `!has(body.a) && ready` as a tag, an anchor and the text `ready`, and drop the first two.
    let mut events = serde_saphyr::granit_parser::Parser::new_from_str(text).map_while(std::result::Result::ok);
    if let Some((_, span)) = events.find(|(event, _)| event.tag().is_some_and(|tag| !tag.is_yaml_core_schema())) {
        return Err(error_at(name, span.start.line(), "", "YAML takes a leading ! for a tag")
            .hint("put the whole value in quotes"));
    }
    // The library's limits on what aliases may repeat stay. Those on what is written out are raised to fit long lists.
    let budget = serde_saphyr::budget! {
        max_nodes: MAX_VALUES,
        max_events: 3 * MAX_VALUES,
        max_aliases: MAX_VALUES,
        max_anchors: MAX_VALUES,
        max_merge_keys: MAX_VALUES,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false, budget: budget };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(name, text, &error))
}

/// An error in a file's setting, such as `time.idle`; the setting may be empty.
pub fn error_at(name: impl Display, line: usize, setting: &str, problem: impl Display) -> Error {
    let separator = if setting.is_empty() { "" } else { ": " };
    Error::usage(format!("{name}:{line}: {setting}{separator}{problem}"))
}

/// Makes a type with `FromStr` and `Display` a string in settings and in their JSON Schemas.
#[macro_export]
macro_rules! text_setting {
    ($type:ident, $description:literal) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $description})
            }
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_named() {
        #[derive(Debug, serde::Deserialize)]
        struct File {
            a: u8,
            b: Vec<String>,
        }
        let problem = |text: &str| parse::<File>("f", text).unwrap_err().message;
        for (text, line) in [("a:\u{a0}1\n", 1), ("a: 1\nb:\u{a0}[]\nc: 2\n", 2), ("a: 1\nb:\n\u{3000}- x\n", 3)] {
            assert!(problem(text).starts_with(&format!("f:{line}: this line has a no-break")), "{}", problem(text));
        }
        assert_eq!([problem(""), problem("# soon\n\n")], ["f:1: the file is empty"; 2]);
        assert_eq!(problem("b: [x\u{a0}y]\na: x\n"), "f:2: a: not a valid number");
        let File { a, b } = parse("f", "a: 1\nb: [x\u{a0}y]\n").unwrap();
        assert_eq!((a, b), (1, vec!["x\u{a0}y".into()]));
    }

    #[test]
    fn a_hint_fits_what_was_written() {
        #[derive(Debug, Default, serde::Deserialize)]
        #[serde(default)]
        struct File {
            id: u32,
            share: f64,
            shadow: bool,
            r#type: String,
            message: String,
            names: Vec<String>,
        }
        for (text, hint) in [
            ("id: \"10001\"", "remove the quotes"),
            ("share: '0.5'", "remove the quotes"),
            ("shadow: 'true'", "remove the quotes"),
            ("shadow: 'yes'", "write true or false"),
            ("id: 007", "without the zeros"),
            ("id: 10,001", "only digits"),
            ("id: 5000000000", "write a whole number from 0 to 4294967295"),
            ("id: 'boiler'", "write a whole number"),
            ("type: [a, b]", "one workflow for each type"),
            ("type:\n  - a\n  - b", "one workflow for each type"),
            ("id: [1, 2]", "write one value, not a list"),
            ("message:\n  - a", "write one value, not a list"),
            ("message: {a: b}", "write one value, not keys"),
            ("message:\n  a: b", "write one value, not keys"),
            ("names: [[a]]", "write one value, not a list"),
            ("message: {key}", "put the text in quotes"),
            ("message: {key} is at {avg:.1}", "put the text in quotes"),
            ("message: [1, 2].exists(x, x > 1)", "put the text in quotes"),
            ("message: \"a.matches(r'\\d')\"", "single quotes"),
        ] {
            let error = parse::<File>("f", text).unwrap_err();
            assert!(error.hint.as_ref().is_some_and(|given| given.contains(hint)), "{text}: {error:?}");
        }
    }

    #[test]
    fn long_lists_are_read_and_limits_are_named() {
        let numbers: Vec<u8> = parse("f", &format!("[{}1]", "1,".repeat(250_000))).unwrap();
        assert_eq!(numbers.len(), 250_001);
        let aliased: Vec<u8> = parse("f", &format!("[&a 1{}]", ", *a".repeat(200))).unwrap();
        assert_eq!(aliased, [1; 201]);

        let problem = |text: &str| parse::<serde::de::IgnoredAny>("f", text).unwrap_err().message;
        assert!(problem(&format!("{}{}", "[".repeat(70), "]".repeat(70))).contains("nested"));
        let mut bomb = format!("a0: &a0 [{}]\n", ["x"; 10].join(","));
        for level in 1..9 {
            bomb += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(","));
        }
        assert!(problem(&bomb).contains("aliases"), "{}", problem(&bomb));
    }

    #[test]
    fn text_is_read_in_each_encoding() {
        let folder = tempfile::tempdir().unwrap();
        let read = |bytes: Vec<u8>| {
            std::fs::write(folder.path().join("f"), bytes).unwrap();
            read_text(&folder.path().join("f"))
        };
        let (text, marked) = ("a: 1\r\nb: ℃\r\n", "\u{feff}a: 1\r\nb: ℃\r\n");
        assert_eq!(read(text.into()).unwrap(), text);
        assert_eq!(read(marked.into()).unwrap(), text);
        assert_eq!(read(marked.encode_utf16().flat_map(u16::to_le_bytes).collect()).unwrap(), text);
        assert_eq!(read(marked.encode_utf16().flat_map(u16::to_be_bytes).collect()).unwrap(), text);
        assert!(read(b"a: 1\nb: caf\xe9\n".into()).unwrap_err().message.ends_with("f:2: this is not UTF-8 text"));
    }
}
