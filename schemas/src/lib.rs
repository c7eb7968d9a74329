//! The event, row keys, tables, configuration and expressions that every part of weir shares.

pub mod changes;
pub mod codec;
pub mod config;
pub mod error;
pub mod event;
pub mod expr;
pub mod extra;
pub mod grid;
pub mod json;
pub mod moment;
pub mod packed;
pub mod path;
pub mod rowkey;
pub mod rows;
pub mod span;
pub mod table;
pub mod value;
pub mod window;
pub mod yaml;
pub mod zone;

pub use error::{Error, ErrorKind, Result};

/// Milliseconds since 1970-01-01T00:00Z.
pub type Millis = i64;
