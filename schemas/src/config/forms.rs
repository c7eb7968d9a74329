//! The short forms that settings may take, for the parser and for the JSON Schema.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::json;

use crate::expr::Expr;

/// What `Debug` prints in place of a secret.
pub(super) const HIDDEN: &str = "<hidden>";

/// A single value, read as text, or the full form. Unlike an untagged enum, it keeps the errors of both.
pub(super) enum Either<Short, Full> {
    Short(Short),
    Full(Full),
}

impl<'de, Short: Deserialize<'de>, Full: Deserialize<'de>> Deserialize<'de> for Either<Short, Full> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherVisitor(PhantomData))
    }
}

struct EitherVisitor<Short, Full>(PhantomData<(Short, Full)>);

impl<'de, Short: Deserialize<'de>, Full: Deserialize<'de>> Visitor<'de> for EitherVisitor<Short, Full> {
    type Value = Either<Short, Full>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Short::deserialize(StrDeserializer::new(text)).map(Either::Short)
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Full::deserialize(SeqAccessDeserializer::new(items)).map(Either::Full)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        Full::deserialize(MapAccessDeserializer::new(entries)).map(Either::Full)
    }
}

impl<Short: JsonSchema, Full: JsonSchema> JsonSchema for Either<Short, Full> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}_or_{}", Short::schema_name(), Full::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Short>(), generator.subschema_for::<Full>()]})
    }
}

/// Keys with values. serde would also fill a struct from a list, in the order of its fields.
pub(super) struct NoList<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NoList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NoListVisitor(PhantomData))
    }
}

impl<T: JsonSchema> JsonSchema for NoList<T> {
    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

struct NoListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for NoListVisitor<T> {
    type Value = NoList<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            r#"a path such as user.id or '["odd name"]', in quotes, or {value: TEXT} or {expr: CEL}; not a list"#,
        )
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(NoList)
    }
}

/// A section with nothing in it has its defaults.
pub(super) fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// A list, or its one item.
pub(super) type List<T> = Either<T, Vec<T>>;

pub(super) fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    Ok(match Option::<List<T>>::deserialize(deserializer)? {
        Some(Either::Short(item)) => vec![item],
        Some(Either::Full(items)) => items,
        None => Vec::new(),
    })
}

/// `host:port` addresses, in a list or separated by commas.
pub(super) fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let items: Vec<String> = list(deserializer)?;
    Ok(items.iter().flat_map(|item| item.split(',')).map(str::trim).filter(|a| !a.is_empty()).map(Into::into).collect())
}

pub(super) fn brokers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(addresses(deserializer)?.join(","))
}

pub(super) fn per_event<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Expr>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|text| Expr::per_event(&text).map_err(Error::custom)).transpose()
}

pub(super) fn per_pair<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Expr>, D::Error> {
    Option::<String>::deserialize(deserializer)?.map(|text| Expr::per_pair(&text).map_err(Error::custom)).transpose()
}

/// The schema of a mapping to text, where a number or a boolean is taken as it is written.
pub(super) fn scalars(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}})
}

/// The keys of a mapping whose values may be secrets, for `Debug`.
pub(super) fn hidden(map: &BTreeMap<String, String>) -> BTreeMap<&str, &str> {
    map.keys().map(|key| (key.as_str(), HIDDEN)).collect()
}

/// Lets a schema take `${VAR}` where it wants a number, a boolean or a word, and null for a section.
pub(super) fn allow_variables(schema: &mut Schema) {
    const VARIABLE: &str = r"\$\{.+\}";
    let is_required = schema.get("required").is_some();
    if let Some(choices) = schema.get_mut("oneOf").and_then(|choices| choices.as_array_mut()) {
        choices.push(json!({"type": "string", "pattern": VARIABLE}));
    }
    match schema.get("type").and_then(|kind| kind.as_str()) {
        Some(kind @ ("integer" | "number" | "boolean")) => {
            schema.insert("type".into(), json!([kind, "string"]));
            schema.insert("pattern".into(), VARIABLE.into());
            schema.remove("format");
        }
        Some(kind @ ("object" | "array")) if !is_required => {
            schema.insert("type".into(), json!([kind, "null"]));
        }
        _ => {}
    }
}

/// The choice that was made, if exactly one was.
pub(super) fn only<T>(choices: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    let mut made = choices.into_iter().flatten();
    let first = made.next();
    if made.next().is_some() { None } else { first }
}
