//! What the tests of this crate share.

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use weir_schemas::Millis;
use weir_schemas::config::Config;

use crate::parse::Parser;
use crate::record::Parsed;

/// 2025-03-01T10:00Z, and a wall clock that is a day later.
pub const START: Millis = 1_740_823_200_000;
pub const NOW: Millis = START + 86_400_000;

pub fn parser(config: &str) -> Parser {
    Parser::new(&Config::parse(config).unwrap()).unwrap()
}

pub fn parse(parser: &Parser, text: &str) -> Parsed {
    parser.event(text.as_bytes(), NOW).unwrap()
}

/// An event `after` milliseconds past [`START`], with some members replaced.
pub fn event(after: Millis, changes: Value) -> String {
    let mut event = json!({"type": "t", "body": "1", "source": {"time": START + after, "principals": ["a"]}});
    event.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    event.to_string()
}

/// A configuration with a MaxMind DB file that puts the lower half of IPv4 in one city.
pub fn with_geoip(config: &str, city: &str) -> (Config, NamedTempFile) {
    let place = |name| json!({"names": {"en": name}});
    let answer = json!({"city": place(city), "subdivisions": [place("Skåne County")], "country": {"iso_code": "SE"},
        "autonomous_system_organization": "Example AB"});
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, geoip_file("City", &answer)).unwrap();
    (Config { geoip: vec![file.path().into()], ..Config::parse(config).unwrap() }, file)
}

/// A MaxMind DB file that has one answer for the lower half of IPv4.
pub fn geoip_file(kind: &str, answer: &Value) -> Vec<u8> {
    // One node, whose left record points at the first datum and whose right one at nothing; then the separator.
    let mut bytes = vec![0, 0, 17, 0, 0, 1];
    bytes.extend([0; 16]);
    encode("", answer, &mut bytes);
    bytes.extend(b"\xab\xcd\xefMaxMind.com");
    let metadata = json!({"node_count": 1, "record_size": 24, "ip_version": 4, "database_type": kind, "build_epoch": 1,
        "languages": ["en"], "description": {}, "binary_format_major_version": 2, "binary_format_minor_version": 0});
    encode("", &metadata, &mut bytes);
    bytes
}

fn encode(key: &str, value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => {
            out.extend(if text.len() < 29 { vec![0x40 | text.len() as u8] } else { vec![0x5d, text.len() as u8 - 29] });
            out.extend(text.bytes());
        }
        Value::Array(elements) => {
            out.extend([elements.len() as u8, 4]);
            elements.iter().for_each(|element| encode("", element, out));
        }
        Value::Object(members) => {
            out.push(0xe0 | members.len() as u8);
            for (key, value) in members {
                encode("", &json!(key), out);
                encode(key, value, out);
            }
        }
        small => {
            out.extend::<&[u8]>(match key {
                "node_count" => &[0xc1],
                "build_epoch" => &[0x01, 2],
                _ => &[0xa1],
            });
            out.push(small.as_u64().unwrap() as u8);
        }
    }
}
