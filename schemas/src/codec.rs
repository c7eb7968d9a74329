//! The binary form of stored state: a version byte, then postcard.
//!
//! Postcard names no fields, so any change to a type stored through here needs a new version and a migration.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const VERSION: u8 = 1;

/// `out` is in memory, and takes any write.
pub fn append<T: Serialize + ?Sized>(out: &mut impl std::io::Write, value: &T) {
    postcard::to_io(&(VERSION, value), out).expect("stored types have known lengths");
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut out = Vec::new();
    append(&mut out, value);
    out
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    match bytes.split_first() {
        Some((&VERSION, rest)) => postcard::from_bytes(rest).map_err(damaged),
        Some((&newer, _)) if newer > VERSION => {
            Err(Error::usage(format!("the store holds state of format {newer}, which a newer weir wrote"))
                .hint("upgrade weir"))
        }
        _ => Err(damaged("it has no format version")),
    }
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

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::failure("stored state is damaged").detail(cause).hint("restore the store from a back-up")
}

/// Serializes a byte field with one copy, not byte by byte: `#[serde(with = "codec::bytes")]`.
pub mod bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        <&[u8]>::deserialize(deserializer).map(<[u8]>::to_vec)
    }
}
