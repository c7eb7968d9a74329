//! Sources, parsing, GeoIP, duplicates and ODS rows.

pub mod inbox;
pub mod record;
