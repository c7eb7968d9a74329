//! From Avro to the JSON that its sender would have written: unions unwrapped, times as ISO 8601, decimals as numbers.

use std::collections::HashMap;
use std::fmt::Display;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Name, ResolvedSchema};
use apache_avro::types::Value;
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat, Utc};
use num_bigint::BigInt;
use serde_json::Value as Json;
use weir_schemas::json::push_string;

/// What one value may take in memory. Damaged bytes can claim any length.
const MAX_DECODED_BYTES: usize = 64 << 20;
/// Writing out the digits takes quadratic time.
const MAX_DECIMAL_BITS: u64 = 4096;
const MAX_SCALE: u64 = 1000;

/// A writer's schema, with the schemas that it refers to.
pub struct AvroSchema {
    root: Schema,
    /// Each comes after those that it refers to.
    referred: Vec<Schema>,
    names: HashMap<Name, Schema>,
}

impl AvroSchema {
    pub fn parse(text: &str, referred: &[String]) -> Result<Self, String> {
        apache_avro::util::max_allocation_bytes(MAX_DECODED_BYTES);
        let referred = referred.iter().map(|text| without_defaults(text)).collect::<Result<Vec<_>, _>>()?;
        let (root, referred) = Schema::parse_str_with_list(&without_defaults(text)?, referred).map_err(words)?;
        let resolved = ResolvedSchema::new_with_schemata(referred.iter().chain([&root]).collect()).map_err(words)?;
        let names = resolved.get_names().iter().map(|(name, schema)| (name.clone(), (*schema).clone())).collect();
        Ok(Self { root, referred, names })
    }

    pub fn to_json(&self, mut data: &[u8]) -> Result<String, String> {
        let schemas = self.referred.iter().chain([&self.root]).collect();
        let reader = GenericDatumReader::builder(&self.root).writer_schemata(schemas).map_err(words)?;
        let value = reader.build().map_err(words)?.read_value(&mut data).map_err(words)?;
        // Avro marks no fields, so bytes of another schema may well decode. Few also end in the right place.
        if !data.is_empty() {
            return Err(format!("{} bytes are left over", data.len()));
        }
        let mut json = String::new();
        self.write(&value, &self.root, &mut json)?;
        Ok(json)
    }

    /// It follows the schema too, since only that has a decimal's scale.
    fn write(&self, value: &Value, schema: &Schema, json: &mut String) -> Result<(), String> {
        match (value, schema) {
            (_, Schema::Ref { name }) => {
                self.write(value, self.names.get(name).ok_or_else(|| format!("{name} is not defined"))?, json)?;
            }
            (Value::Union(index, value), Schema::Union(union)) => {
                self.write(value, union.get_variant(*index as usize).map_err(words)?, json)?;
            }
            (Value::Record(values), Schema::Record(record)) => {
                let members =
                    values.iter().zip(&record.fields).map(|((name, value), field)| (name, value, &field.schema));
                self.write_object(members, json)?;
            }
            (Value::Map(entries), Schema::Map(map)) => {
                // Sorted, so that a value that is sent twice gives the same text, and is a duplicate.
                let mut members: Vec<_> = entries.iter().map(|(name, value)| (name, value, &*map.types)).collect();
                members.sort_by_key(|(name, ..)| *name);
                self.write_object(members.into_iter(), json)?;
            }
            (Value::Array(items), Schema::Array(array)) => {
                json.push('[');
                for (place, item) in items.iter().enumerate() {
                    json.push_str(if place > 0 { "," } else { "" });
                    self.write(item, &array.items, json)?;
                }
                json.push(']');
            }
            (Value::Decimal(unscaled), Schema::Decimal(decimal)) => {
                let bytes = Vec::<u8>::try_from(unscaled).map_err(words)?;
                json.push_str(&decimal_digits(&bytes, decimal.scale as i64)?);
            }
            _ => write_scalar(value, json)?,
        }
        Ok(())
    }

    fn write_object<'a>(
        &self,
        members: impl Iterator<Item = (&'a String, &'a Value, &'a Schema)>,
        json: &mut String,
    ) -> Result<(), String> {
        json.push('{');
        for (place, (name, value, schema)) in members.enumerate() {
            json.push_str(if place > 0 { "," } else { "" });
            push_string(json, name);
            json.push(':');
            self.write(value, schema, json)?;
        }
        json.push('}');
        Ok(())
    }
}

fn words(error: impl Display) -> String {
    error.to_string()
}

/// Only readers with a schema of their own need defaults. Registries hold many that are invalid, and would be refused.
fn without_defaults(text: &str) -> Result<String, String> {
    fn strip(json: &mut Json) {
        match json {
            Json::Object(members) => {
                members.remove("default");
                members.values_mut().for_each(strip);
            }
            Json::Array(items) => items.iter_mut().for_each(strip),
            _ => {}
        }
    }
    let mut schema = serde_json::from_str(text).map_err(words)?;
    strip(&mut schema);
    Ok(schema.to_string())
}

fn write_scalar(value: &Value, json: &mut String) -> Result<(), String> {
    let bare = match value {
        Value::Null => "null".into(),
        Value::Boolean(truth) => truth.to_string(),
        Value::Int(number) => number.to_string(),
        Value::Long(number) => number.to_string(),
        // JSON has no NaN or infinity, so those become null.
        Value::Float(number) => serde_json::to_string(number).map_err(words)?,
        Value::Double(number) => serde_json::to_string(number).map_err(words)?,
        Value::BigDecimal(number) => {
            let (unscaled, scale) = number.as_bigint_and_exponent();
            decimal_digits(&unscaled.to_signed_bytes_be(), scale)?
        }
        Value::Duration(length) => {
            let [months, days, millis]: [u32; 3] =
                [length.months().into(), length.days().into(), length.millis().into()];
            format!(r#"{{"months":{months},"days":{days},"millis":{millis}}}"#)
        }
        Value::String(text) | Value::Enum(_, text) => {
            push_string(json, text);
            return Ok(());
        }
        Value::Bytes(bytes) | Value::Fixed(_, bytes) => format!("\"{}\"", BASE64_STANDARD.encode(bytes)),
        Value::Uuid(uuid) => format!("\"{uuid}\""),
        Value::Date(days) => or_number(NaiveDate::from_epoch_days(*days), *days),
        Value::TimeMillis(millis) => or_number(time_of_day(i64::from(*millis) * 1000), *millis),
        Value::TimeMicros(micros) => or_number(time_of_day(*micros), *micros),
        Value::TimestampMillis(millis) => or_number(DateTime::from_timestamp_millis(*millis).map(utc), *millis),
        Value::TimestampMicros(micros) => or_number(DateTime::from_timestamp_micros(*micros).map(utc), *micros),
        Value::TimestampNanos(nanos) => format!("\"{}\"", utc(DateTime::from_timestamp_nanos(*nanos))),
        Value::LocalTimestampMillis(millis) => or_number(DateTime::from_timestamp_millis(*millis).map(local), *millis),
        Value::LocalTimestampMicros(micros) => or_number(DateTime::from_timestamp_micros(*micros).map(local), *micros),
        Value::LocalTimestampNanos(nanos) => format!("\"{}\"", local(DateTime::from_timestamp_nanos(*nanos))),
        Value::Union(..) | Value::Record(_) | Value::Map(_) | Value::Array(_) | Value::Decimal(_) => {
            return Err("a part of it does not fit its type".into());
        }
    };
    json.push_str(&bare);
    Ok(())
}

/// A time that no calendar has, such as the largest long for "never", stays a number.
fn or_number(time: Option<impl Display>, number: impl Display) -> String {
    time.map_or_else(|| number.to_string(), |time| format!("\"{time}\""))
}

fn utc(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

fn local(time: DateTime<Utc>) -> String {
    utc(time).trim_end_matches('Z').into()
}

fn time_of_day(micros: i64) -> Option<NaiveTime> {
    let (seconds, rest) = (u32::try_from(micros / 1_000_000).ok()?, u32::try_from(micros % 1_000_000).ok()?);
    NaiveTime::from_num_seconds_from_midnight_opt(seconds, rest * 1000)
}

/// `unscaled` is big-endian, in two's complement.
fn decimal_digits(unscaled: &[u8], scale: i64) -> Result<String, String> {
    let number = BigInt::from_signed_bytes_be(unscaled);
    if number.bits() > MAX_DECIMAL_BITS || scale.unsigned_abs() > MAX_SCALE {
        return Err("a decimal has too many digits".into());
    }
    Ok(match usize::try_from(scale) {
        Ok(0) => number.to_string(),
        Ok(scale) => {
            let digits = format!("{:0>width$}", number.magnitude().to_string(), width = scale + 1);
            let (whole, fraction) = digits.split_at(digits.len() - scale);
            format!("{}{whole}.{fraction}", if number < BigInt::ZERO { "-" } else { "" })
        }
        Err(_) => format!("{number}e{}", -scale),
    })
}
