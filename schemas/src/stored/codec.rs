//! The binary form of a stored value: the version of its type in one byte, and then postcard.
//!
//! Postcard names no fields or variants, so any change to their number, order or types needs a new version.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A type of stored value, and the version of it that this weir writes. [`super::types`] lists them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredType {
    name: &'static str,
    version: u8,
    required: bool,
    raises_format: bool,
}

/// A stored value of an earlier version than its type has today.
#[derive(Clone, Copy, Debug)]
pub struct Older<'a> {
    /// The version that it was written in, from 1.
    pub version: u8,
    body: &'a [u8],
}

impl<'a> Older<'a> {
    /// Reads it as `T`, which has the fields that its version had.
    pub fn read<T: Deserialize<'a>>(self) -> Result<T> {
        postcard::from_bytes(self.body).map_err(damaged)
    }
}

impl StoredType {
    /// `name` is for error messages. Versions count from 1.
    pub const fn new(name: &'static str, version: u8) -> Self {
        assert!(version >= 1);
        Self { name, version, required: false, raises_format: true }
    }

    /// Marks a new type that an older weir must not pass over, so that it refuses the store.
    #[must_use]
    pub const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    /// Marks a version that is written only for a feature that the user has turned on, in a place where an older weir
    /// meets it before it does anything. Other stores keep their format.
    #[must_use]
    pub const fn only_where_used(self) -> Self {
        Self { raises_format: false, ..self }
    }

    /// How often this type has raised the store's format.
    pub(super) const fn format_changes(self) -> u32 {
        if self.raises_format { self.version as u32 - 1 + self.required as u32 } else { 0 }
    }

    /// Adds a value to `out`, which is in memory and takes any write.
    #[inline]
    pub fn append<T: Serialize + ?Sized>(self, out: &mut impl std::io::Write, value: &T) {
        postcard::to_io(&(self.version, value), out).expect("stored types have known lengths");
    }

    /// Whether these bytes are of the version that this weir writes.
    pub fn is_version_of(self, bytes: &[u8]) -> bool {
        bytes.first() == Some(&self.version)
    }

    /// The bytes to store for a value.
    pub fn encode<T: Serialize + ?Sized>(self, value: &T) -> Vec<u8> {
        let mut out = Vec::new();
        self.append(&mut out, value);
        out
    }

    /// Reads a value of a type that has had only one version.
    pub fn decode<'a, T: Deserialize<'a>>(self, bytes: &'a [u8]) -> Result<T> {
        self.decode_with(bytes, |older| {
            Err(Error::failure(format!("this weir cannot read version {} of a stored {}", older.version, self.name))
                .hint("please report this as a bug"))
        })
    }

    /// Reads a value of today's version, or has `upgrade` read one of an earlier version.
    ///
    /// ```
    /// use serde::{Deserialize, Serialize};
    /// use weir_schemas::stored::codec::StoredType;
    ///
    /// // Version 1 had only a count. Its struct stays as it was, for the reader.
    /// #[derive(Serialize, Deserialize)]
    /// struct VisitsV1 {
    ///     count: u64,
    /// }
    /// let stored = StoredType::new("visits", 1).encode(&VisitsV1 { count: 7 });
    ///
    /// // Version 2 adds a field.
    /// const VISITS: StoredType = StoredType::new("visits", 2);
    /// #[derive(Debug, PartialEq, Serialize, Deserialize)]
    /// struct Visits {
    ///     count: u64,
    ///     last_page: Option<String>,
    /// }
    /// let visits = VISITS.decode_with(&stored, |older| {
    ///     let VisitsV1 { count } = older.read()?;
    ///     Ok(Visits { count, last_page: None })
    /// })?;
    /// assert_eq!(visits, Visits { count: 7, last_page: None });
    /// # Ok::<(), weir_schemas::Error>(())
    /// ```
    pub fn decode_with<'a, T: Deserialize<'a>>(
        self,
        bytes: &'a [u8],
        upgrade: impl FnOnce(Older<'a>) -> Result<T>,
    ) -> Result<T> {
        let Some((&version @ 1.., body)) = bytes.split_first() else {
            return Err(damaged(format!("a {} has no version", self.name)));
        };
        if version > self.version {
            let message = format!("the store holds a {} of version {version}, which a newer weir wrote", self.name);
            return Err(Error::usage(message).hint("upgrade weir"));
        }
        if version < self.version {
            return upgrade(Older { version, body });
        }
        postcard::from_bytes(body).map_err(|cause| damaged(format!("a {} cannot be read: {cause}", self.name)))
    }
}

const UNTYPED: StoredType = StoredType::new("value", 1);

/// As [`StoredType::append`], for a value that is in no list of types and so can never change.
pub fn append<T: Serialize + ?Sized>(out: &mut impl std::io::Write, value: &T) {
    UNTYPED.append(out, value);
}

/// As [`StoredType::encode`], for a value that is in no list of types and so can never change.
pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    UNTYPED.encode(value)
}

/// Reads what [`encode`] wrote.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    UNTYPED.decode(bytes)
}

/// Reads stored JSON that names its `format`. `what` names it in the error if that is after `newest`.
pub fn decode_json<'a, T: Deserialize<'a>>(bytes: &'a [u8], what: &str, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_slice(bytes).map_err(damaged)?;
    if format > newest {
        let message = format!("{what} has format {format}, and this weir reads formats up to {newest}");
        return Err(Error::usage(message).hint("upgrade weir"));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}

/// The error for stored bytes that cannot be read.
pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failure("stored state is damaged").detail(cause).hint("restore the store from a back-up")
}

/// Serializes a byte field with one copy, not byte by byte: `#[serde(with = "codec::bytes")]`.
pub mod bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    /// Writes the field.
    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    /// Reads the field.
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(<[u8]>::to_vec)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const V1: StoredType = StoredType::new("count", 1);
    const V2: StoredType = StoredType::new("count", 2);

    fn read_v2(bytes: &[u8]) -> Result<(u64, String)> {
        V2.decode_with(bytes, |older| Ok((older.read()?, format!("from {}", older.version))))
    }

    #[test]
    fn a_value_is_its_version_and_then_postcard() {
        assert_eq!(V1.encode(&300u64), [1, 0xac, 2]);
        assert_eq!(V2.encode(&(7u64, "a")), [2, 7, 1, b'a']);
    }

    #[test]
    fn a_new_version_reads_itself_and_the_older_one() {
        assert_eq!(read_v2(&V2.encode(&(7u64, "a"))).unwrap(), (7, "a".into()));
        assert_eq!(read_v2(&V1.encode(&7u64)).unwrap(), (7, "from 1".into()));
    }

    #[test]
    fn a_version_with_no_reader_is_never_guessed_at() {
        let newer = V1.decode::<u64>(&V2.encode(&(7u64, "a"))).unwrap_err();
        assert_eq!(newer.kind, ErrorKind::Usage);
        assert_eq!(newer.message, "the store holds a count of version 2, which a newer weir wrote");
        assert!(V2.decode::<u64>(&V1.encode(&7u64)).unwrap_err().message.contains("version 1 of a stored count"));
        for damaged in [&[][..], &[0, 7], &[1]] {
            assert_eq!(V1.decode::<u64>(damaged).unwrap_err().message, "stored state is damaged");
        }
    }
}
