//! Reading YAML files, with errors that give the file, the line and a suggestion, and never quote a line.

mod outline;
mod variables;

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;

pub use self::outline::Outline;
pub use self::variables::expand;
use crate::error::closest;
use crate::{Error, Result};

const LARGEST_FILE: u64 = 16 << 20;
/// A misplaced key under one of these may well be a secret.
const SECRET_HOLDERS: [&str; 5] = ["tokens", "webhook", "alertmanager", "properties", "headers"];

/// Reads a text file: UTF-8 with or without a BOM, or UTF-16 with one.
pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |error: std::io::Error| Error::usage(format!("cannot read {}", path.display())).detail(error);
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut bytes = Vec::new();
    decoder.take(LARGEST_FILE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > LARGEST_FILE {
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
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(name, text, &error))
}

/// An error in a file's setting, such as `time.idle`; the setting may be empty.
pub fn error_at(name: impl Display, line: usize, setting: &str, problem: impl Display) -> Error {
    let separator = if setting.is_empty() { "" } else { ": " };
    Error::usage(format!("{name}:{line}: {setting}{separator}{problem}"))
}

/// Whether the indentation, or what follows the key's colon, holds a space that YAML takes for text.
fn has_false_space(line: &str) -> bool {
    let is_false = |c: char| c.is_whitespace() && !c.is_ascii();
    let content = line.trim_start_matches([' ', '-']);
    let after_key = content.split_once(':').filter(|_| !content.starts_with('#'));
    content.starts_with(is_false) || after_key.is_some_and(|(_, value)| value.starts_with(is_false))
}

fn explain(name: &str, text: &str, error: &serde_saphyr::Error) -> Error {
    use serde_saphyr::Error as Yaml;

    let (line, column) = error.location().map_or((1, 1), |at| (at.line().max(1) as usize, at.column() as usize));
    // Pasted from a web page, it looks like a space, and YAML may notice only on the next line.
    let mut near = (1..).zip(text.lines()).take(line).skip(line.saturating_sub(2));
    if let Some((line, _)) = near.find(|(_, text)| has_false_space(text)) {
        return error_at(name, line, "", "this line has a no-break or wide space where YAML needs a plain one")
            .hint("type the spaces of this line again");
    }
    if text.lines().map(str::trim).all(|line| line.is_empty() || line.starts_with('#')) {
        return error_at(name, 1, "", "the file is empty").hint("fill it in, or remove it");
    }
    let outline = Outline::of(text);
    let setting = outline.setting_at(line, column);
    let holds_secrets = |setting: &str| setting.split(['.', '[']).any(|part| SECRET_HOLDERS.contains(&part));
    let at = |problem: &dyn Display| error_at(name, line, setting, problem);
    let unknown = |what: &str, typed: &str, known: &[&str], setting: &str| {
        let guess = closest(typed, known.iter().copied());
        let quoted = if guess.is_none() && holds_secrets(setting) { String::new() } else { format!(" `{typed}`") };
        error_at(name, line, setting, format!("unknown {what}{quoted}")).hint(match guess {
            Some(_) if typed.contains(':') => "put a space after the colon".into(),
            Some(guess) => format!("did you mean `{guess}`?"),
            None => format!("write one of: {}", known.join(", ")),
        })
    };
    match error.original_error() {
        Yaml::SerdeUnknownField { field, expected, .. } => {
            let parent = setting.strip_suffix(field.as_str()).unwrap_or(setting);
            unknown("key", field, expected, parent.trim_end_matches('.'))
        }
        Yaml::SerdeUnknownVariant { variant, expected, .. } => unknown("value", variant, expected, setting),
        Yaml::SerdeMissingField { field, .. } => {
            error_at(name, line, "", format!("`{field}` is missing")).hint(format!("add `{field}: ...` there"))
        }
        Yaml::SerdeInvalidType { expected, .. } | Yaml::SerdeInvalidValue { expected, .. } => {
            at(&"wrong kind of value").hint(format!("write {expected}"))
        }
        Yaml::Unexpected { expected, .. } => at(&"wrong kind of value").hint(match *expected {
            shape if shape.contains("mapping") => "write keys with their values, such as {key: value}",
            shape if shape.contains("sequence") => "write a list: [a, b], or lines that start with `- `",
            _ => "write a single value; put text that starts with { or [ in quotes",
        }),
        Yaml::ExternallyTaggedEnumExpectedScalarOrMapping { .. } => at(&"is a list").hint("write a single value"),
        Yaml::InvalidBooleanStrict { .. } | Yaml::InvalidScalar { ty: "boolean", .. } => {
            at(&"not a boolean").hint("write true or false")
        }
        Yaml::InvalidScalar { ty, .. } => at(&"not a valid number").hint(match ty.as_bytes().first() {
            Some(b'u') => "write a whole number, not negative and within the setting's range",
            Some(b'i') => "write a whole number",
            _ => "write a number",
        }),
        Yaml::NullIntoString { .. } => at(&"no value").hint("give it a value, or leave the key out"),
        Yaml::DuplicateMappingKey { .. } => at(&"this key is given twice").hint("keep one of them"),
        Yaml::MultipleDocuments { .. } => {
            error_at(name, line, "", "a second YAML document starts here").hint("keep one document in a file")
        }
        Yaml::Message { msg, .. } => at(msg),
        other => {
            let rendered = other.to_string();
            let problem = rendered.split(" at line ").next().unwrap_or_default();
            error_at(name, line, "", problem).hint(
                "check the indentation (spaces only), and put text that holds `: ` or starts with ! * & in quotes",
            )
        }
    }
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
