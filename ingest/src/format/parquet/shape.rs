//! Puts the flat columns of a file together again as structs, lists and maps.
//!
//! The crate's own row reader allocates for each cell, and loses what newer types mean, such as nanoseconds and UUIDs.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::ParquetError;
use parquet::schema::types::Type;
use weir_schemas::json::MAX_DEPTH;

use super::Decoded;
use super::column::Column;
use crate::format::columns::push_text;

pub struct Shape {
    /// The stored columns below it. The levels of the first tell whether it is present.
    leaves: Range<usize>,
    kind: Kind,
}

enum Kind {
    Leaf,
    /// Null if the definition level is lower.
    Optional(i16, Box<Shape>),
    /// Each field with what goes before its value.
    Struct(Vec<(Vec<u8>, Shape)>),
    /// Between two brackets. There are none if the definition level is lower.
    Repeated(Levels, [u8; 2], Box<Shape>),
    /// A map's key and value.
    Entry(Box<Shape>, Box<Shape>),
}

#[derive(Clone, Copy, Default)]
struct Levels {
    definition: i16,
    repetition: i16,
    depth: usize,
}

impl Levels {
    /// The levels within a field.
    fn enter(self, field: &Type) -> Self {
        Self {
            definition: self.definition + i16::from(repetition(field) != Repetition::REQUIRED),
            repetition: self.repetition + i16::from(repetition(field) == Repetition::REPEATED),
            depth: self.depth + 1,
        }
    }
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

/// The shape of each of a schema's columns.
pub fn of_columns(schema: &Type) -> Decoded<Vec<Shape>> {
    if schema.get_fields().is_empty() {
        return Err(ParquetError::General("it has no columns".into()));
    }
    let mut builder = Builder { leaves: 0 };
    schema.get_fields().iter().map(|field| builder.field(field, Levels::default())).collect()
}

struct Builder {
    /// How many stored columns have been met.
    leaves: usize,
}

impl Builder {
    fn field(&mut self, field: &Type, outer: Levels) -> Decoded<Shape> {
        let levels = outer.enter(field);
        let inner = self.content(field, levels)?;
        let leaves = inner.leaves.clone();
        let kind = match repetition(field) {
            Repetition::REQUIRED => return Ok(inner),
            Repetition::OPTIONAL => Kind::Optional(levels.definition, inner.into()),
            Repetition::REPEATED => Kind::Repeated(levels, *b"[]", inner.into()),
        };
        Ok(Shape { leaves, kind })
    }

    /// What a field holds where it is present.
    fn content(&mut self, field: &Type, levels: Levels) -> Decoded<Shape> {
        let first = self.leaves;
        if field.is_primitive() {
            self.leaves += 1;
            return Ok(Shape { leaves: first..self.leaves, kind: Kind::Leaf });
        }
        if levels.depth > 2 * MAX_DEPTH || field.get_fields().is_empty() {
            return Err(ParquetError::General(format!("the group {} is empty or nested too deeply", field.name())));
        }
        let kind = match (field.get_basic_info().converted_type(), field.get_fields()) {
            (ConvertedType::LIST, [repeated]) if repetition(repeated) == Repetition::REPEATED => {
                self.list(field, repeated, levels.enter(repeated))?
            }
            (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [repeated])
                if repetition(repeated) == Repetition::REPEATED && repeated.is_group() =>
            {
                self.map(field, repeated, levels.enter(repeated))?
            }
            (_, fields) => {
                let mut members = Vec::new();
                for member in fields {
                    let mut key = vec![if members.is_empty() { b'{' } else { b',' }];
                    push_text(&mut key, member.name().as_bytes());
                    key.push(b':');
                    members.push((key, self.field(member, levels)?));
                }
                Kind::Struct(members)
            }
        };
        Ok(Shape { leaves: first..self.leaves, kind })
    }

    fn list(&mut self, list: &Type, repeated: &Type, levels: Levels) -> Decoded<Kind> {
        // Older writers repeat the element itself, and not a group round it.
        let is_element = repeated.is_primitive()
            || repeated.get_fields().len() != 1
            || repeated.name() == "array"
            || repeated.name() == format!("{}_tuple", list.name());
        let element =
            if is_element { self.content(repeated, levels)? } else { self.field(&repeated.get_fields()[0], levels)? };
        Ok(Kind::Repeated(levels, *b"[]", element.into()))
    }

    fn map(&mut self, map: &Type, repeated: &Type, levels: Levels) -> Decoded<Kind> {
        let [key, value] = repeated.get_fields() else { return self.list(map, repeated, levels) };
        let (key, value) = (self.field(key, levels)?, self.field(value, levels)?);
        let entry = Shape { leaves: key.leaves.start..value.leaves.end, kind: Kind::Entry(key.into(), value.into()) };
        Ok(Kind::Repeated(levels, *b"{}", entry.into()))
    }
}

impl Shape {
    /// Appends its next value as JSON.
    pub fn write(&self, columns: &mut [Column], out: &mut Vec<u8>) -> Decoded<()> {
        let first = self.leaves.start;
        match &self.kind {
            Kind::Leaf => columns[first].write(out)?,
            Kind::Optional(definition, _) if columns[first].definition()? < *definition => {
                self.skip(columns);
                out.extend_from_slice(b"null");
            }
            Kind::Optional(_, inner) => inner.write(columns, out)?,
            Kind::Struct(members) => {
                for (key, member) in members {
                    out.extend_from_slice(key);
                    member.write(columns, out)?;
                }
                out.push(b'}');
            }
            Kind::Repeated(levels, brackets, _) if columns[first].definition()? < levels.definition => {
                self.skip(columns);
                out.extend_from_slice(brackets);
            }
            Kind::Repeated(levels, [open, close], element) => {
                out.push(*open);
                element.write(columns, out)?;
                while columns[first].repetition() >= levels.repetition {
                    out.push(b',');
                    element.write(columns, out)?;
                }
                out.push(*close);
            }
            Kind::Entry(key, value) => {
                let start = out.len();
                key.write(columns, out)?;
                if out[start] != b'"' {
                    let json = out.split_off(start);
                    push_text(out, &json);
                }
                out.push(b':');
                value.write(columns, out)?;
            }
        }
        Ok(())
    }

    /// What is absent has one entry in each column below it.
    fn skip(&self, columns: &mut [Column]) {
        for column in &mut columns[self.leaves.clone()] {
            column.skip();
        }
    }
}
