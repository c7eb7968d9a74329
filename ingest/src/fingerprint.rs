//! Equal for two events exactly if one is a duplicate of the other, up to a collision of 128-bit hashes.
//!
//! It is computed from the ODS row alone, so a stored row gives it again. Fingerprints are keys in the table of seen
//! events: a change to how they are computed is a change of the store's format.

use std::ops::Range;

use smallvec::SmallVec;
use weir_schemas::config::{Config, Dedup, Mapped};
use weir_schemas::event::{Event, LOCATION};
use weir_schemas::packed::Cells;
use weir_schemas::path::Step;
use weir_schemas::table::ods;
use weir_schemas::{extra, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

#[derive(Clone, Debug)]
pub struct Fingerprinter {
    dedup: Dedup,
    /// Where a mapped record, and so the body, holds `observedTime`.
    observed_in_body: Vec<Step>,
}

impl Fingerprinter {
    pub fn new(config: &Config) -> Self {
        let observed_in_body = match config.map.as_ref().and_then(|map| map.observed_time.as_ref()) {
            Some(Mapped::Path(path)) => path.0.clone(),
            _ => Vec::new(),
        };
        Self { dedup: config.dedup, observed_in_body }
    }

    /// Whether all duplicates of this event have its event time.
    #[inline]
    pub fn covers_time(&self, event: &Event) -> bool {
        self.dedup == Dedup::Id || !event.cells().bytes(ods::SOURCE_TIME).is_empty()
    }

    /// Whether all duplicates of an event were sent with its place.
    pub fn covers_place(&self) -> bool {
        self.dedup == Dedup::Content
    }

    pub fn of(&self, event: &Event) -> Option<u128> {
        let cells = event.cells();
        if self.dedup == Dedup::Off || cells.bytes(ods::ID).is_empty() {
            return None;
        }
        // The type, the principal and the event time lie next to the id.
        let last = if self.covers_time(event) { ods::EVENT_TIME } else { ods::PRINCIPAL };
        let identity = hash_columns(cells, ods::ID..last + 1);
        Some(if self.dedup == Dedup::Content { self.with_content(identity, event) } else { identity })
    }

    fn with_content(&self, identity: u128, event: &Event) -> u128 {
        let cells = event.cells();
        let filled =
            LOCATION.iter().map(|field| field.column).filter(|column| event.filled_columns() & 1 << column != 0);
        let unfilled = (event.filled_columns() != 0).then(|| {
            filled.fold(event.cells.clone(), |cells, column| Cells::new(&cells).replacing(column, |row| _ = row.null()))
        });
        let source = hash_columns(unfilled.as_deref().map_or(cells, Cells::new), ods::PRINCIPALS..ods::COUNTRY + 1);
        let body = match event.extra().body_is_json() {
            true => hash_data(cells.text(ods::BODY), &self.observed_in_body),
            false => xxh3_128(cells.bytes(ods::BODY)),
        };
        let sent = json::members(event.extra().0).filter(|(key, _)| key != extra::GEOIP && key != extra::OBSERVED_TIME);
        let rest = hash_members(sent.map(|(key, value)| (xxh3_64(key.as_bytes()), hash_data(value, &[]))));
        let parts = [identity, source, body, hash_data(cells.text(ods::ATTRIBUTES), &[]), rest];
        xxh3_128(parts.map(u128::to_le_bytes).as_flattened())
    }
}

/// The hash of adjacent columns: their bytes in one piece, and where each ends.
#[inline]
fn hash_columns(cells: Cells<'_>, columns: Range<usize>) -> u128 {
    let mut lengths = [[0; 4]; 16];
    for (length, column) in lengths.iter_mut().zip(columns.clone()) {
        *length = (cells.bytes(column).len() as u32).to_le_bytes();
    }
    mix(xxh3_128(cells.run(columns)), xxh3_128(lengths.as_flattened()))
}

/// The hash of JSON as data: key order, spacing and the spelling of escapes aside. `skip` names a member to leave out.
fn hash_data(json: &str, skip: &[Step]) -> u128 {
    match json.as_bytes().first() {
        Some(b'{') => hash_members(json::members(json).filter_map(|(key, value)| {
            let skip = match skip {
                [Step::Key(name)] if *name == key => return None,
                [Step::Key(name), rest @ ..] if *name == key => rest,
                _ => &[],
            };
            Some((xxh3_64(key.as_bytes()), hash_data(value, skip)))
        })),
        Some(b'[') => json::elements(json).fold(1, |hash, element| mix(hash, hash_data(element, &[]))),
        Some(b'"') => xxh3_128_with_seed(json::text(json).unwrap_or_default().as_bytes(), 1),
        _ => xxh3_128(json.as_bytes()),
    }
}

/// Takes the hashes of keys and values. Of a repeated key, the last counts.
fn hash_members(members: impl Iterator<Item = (u64, u128)>) -> u128 {
    let mut members: SmallVec<[(u64, u128); 8]> = members.collect();
    members.sort_by_key(|(key, _)| *key);
    let last_of_each = members.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last);
    last_of_each.fold(2, |hash, (key, value)| mix(hash ^ u128::from(*key) << 64, *value))
}

fn mix(hash: u128, next: u128) -> u128 {
    xxh3_128([hash.to_le_bytes(), next.to_le_bytes()].as_flattened())
}
