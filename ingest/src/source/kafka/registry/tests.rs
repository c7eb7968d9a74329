//! The bytes here are written by hand, from Avro's specification. `tests/stack/schema_registry.rs` has the registry.

use serde_json::{Value as Json, json};

use super::avro::AvroSchema;
use super::client::Client;

fn long(number: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = ((number << 1 ^ number >> 63) as u64, Vec::new());
    while rest > 0x7f {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    [bytes, vec![rest as u8]].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

fn read(schema: &Json, data: &[u8]) -> Result<String, String> {
    AvroSchema::parse(&schema.to_string(), &[]).unwrap().to_json(data)
}

#[test]
fn each_type_becomes_the_json_that_a_person_would_write() {
    let logical = |base: &str, name: &str| json!({"type": base, "logicalType": name});
    let decimal = |scale: u32| json!({"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": scale});
    let fixed = json!({"type": "fixed", "name": "f", "size": 2, "logicalType": "decimal", "precision": 4, "scale": 1});
    let uuid = "123e4567-e89b-12d3-a456-426614174000";
    let map = [long(2), sized(b"b"), long(1), sized(b"a"), long(2), long(0)].concat();
    let cases = [
        (json!(["null", "string"]), [long(1), sized(b"a\"b")].concat(), r#""a\"b""#),
        (json!(["null", "string"]), long(0), "null"),
        (json!("long"), long(i64::MAX), "9223372036854775807"),
        (json!("float"), 21.1_f32.to_le_bytes().into(), "21.1"),
        (json!("double"), f64::NAN.to_le_bytes().into(), "null"),
        (json!("bytes"), sized(&[0xff, 0]), r#""/wA=""#),
        (json!({"type": "enum", "name": "e", "symbols": ["ON", "OFF"]}), long(1), r#""OFF""#),
        (json!({"type": "array", "items": "boolean"}), vec![4, 1, 0, 0], "[true,false]"),
        (json!({"type": "map", "values": "int"}), map, r#"{"a":2,"b":1}"#),
        (decimal(2), sized(&1250_i16.to_be_bytes()), "12.50"),
        (decimal(3), sized(&[0xfb]), "-0.005"),
        (decimal(0), sized(&[0]), "0"),
        (decimal(9), sized(&12345678901234567890123456789_i128.to_be_bytes()), "12345678901234567890.123456789"),
        (fixed, vec![0xff, 0x85], "-12.3"),
        (logical("bytes", "big-decimal"), sized(&[sized(&[15]), long(1)].concat()), "1.5"),
        (logical("string", "uuid"), sized(uuid.as_bytes()), &format!("\"{uuid}\"")),
        (logical("int", "date"), long(20_148), r#""2025-03-01""#),
        (logical("int", "time-millis"), long(36_007_250), r#""10:00:07.250""#),
        (logical("long", "timestamp-millis"), long(1_740_823_200_000), r#""2025-03-01T10:00:00Z""#),
        (logical("long", "timestamp-micros"), long(1_740_823_200_000_001), r#""2025-03-01T10:00:00.000001Z""#),
        (logical("long", "local-timestamp-millis"), long(1_740_823_200_500), r#""2025-03-01T10:00:00.500""#),
        (logical("long", "timestamp-millis"), long(i64::MAX), "9223372036854775807"),
    ];
    for (schema, data, json) in cases {
        assert_eq!(read(&schema, &data).as_deref(), Ok(json), "{schema}");
    }
}

#[test]
fn a_type_that_is_named_again_keeps_its_scale_and_an_invalid_default_does_no_harm() {
    let money =
        json!({"type": "fixed", "name": "Money", "size": 1, "logicalType": "decimal", "precision": 2, "scale": 1});
    let fields = json!([
        {"name": "net", "type": money},
        {"name": "tax", "type": "Money", "default": null},
        {"name": "next", "type": ["null", "Bill"], "default": 5},
    ]);
    let schema = json!({"type": "record", "name": "Bill", "namespace": "shop", "fields": fields});
    let json = r#"{"net":1.0,"tax":0.2,"next":{"net":3.0,"tax":0.4,"next":null}}"#;
    assert_eq!(read(&schema, &[10, 2, 2, 30, 4, 0]).as_deref(), Ok(json));
}

#[test]
fn damaged_bytes_are_an_error() {
    let fields = json!([{"name": "next", "type": ["null", "Link"]}, {"name": "text", "type": "string"}]);
    let schema = json!({"type": "record", "name": "Link", "fields": fields});
    assert_eq!(read(&schema, &[0, 0, 7, 7]), Err("2 bytes are left over".into()));
    for data in [vec![], vec![0, 6, b'a'], [vec![0], long(1 << 40)].concat(), vec![2; 10_000], vec![8]] {
        assert!(read(&schema, &data).is_err(), "{data:?}");
    }
}

#[test]
fn the_address_has_no_login() {
    for url in ["https://key:a/b+c@registry.test/sr/", "https://key:a%40b@registry.test/sr", "https://registry.test/sr"]
    {
        assert_eq!(Client::new(url).unwrap().address(), "https://registry.test/sr");
    }
    for url in ["key:secret@registry.test", "ftp://key:secret@registry.test", "http://key:secret@", "http://a b"] {
        assert!(!format!("{:?}", Client::new(url).err().unwrap()).contains("secret"));
    }
}
