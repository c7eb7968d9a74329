//! Cutting a file into records. Whatever the format, a record comes out as JSON text.

pub mod columns;
pub mod csv;
pub mod cut;
pub mod detect;
pub mod json;
#[cfg_attr(not(feature = "parquet"), path = "without_parquet.rs")]
pub mod parquet;
