//! Confluent's framing of a value: a zero byte, the id of its schema in four bytes, and then the data.

use std::borrow::Cow;

/// A value's JSON, or why it gives none.
pub type Unframed<'a> = Result<Cow<'a, [u8]>, String>;

/// A value that is framed. No JSON starts with a zero byte.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub schema_id: u32,
    pub data: &'a [u8],
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn of(value: &'a [u8]) -> Option<Self> {
        let (id, data) = value.strip_prefix(&[0])?.split_first_chunk()?;
        Some(Self { schema_id: u32::from_be_bytes(*id), data })
    }

    /// The data, when there is no registry to say what it is. Broken JSON passes, for the parser to say what is wrong.
    pub fn without_schema(self) -> Unframed<'a> {
        let is_binary = |c: char| c.is_ascii_control() && !matches!(c, '\t' | '\n' | '\r');
        match str::from_utf8(self.data) {
            Ok(text) if text.trim_start().starts_with(['{', '[']) && !text.contains(is_binary) => Ok(self.data.into()),
            Ok(text) if text.trim() == "null" => Ok(self.data.into()),
            _ => Err(format!(
                "the value has Confluent's framing, with the schema id {}, and is not JSON; to read Avro, set \
                 source.kafka.schema_registry",
                self.schema_id
            )),
        }
    }
}
