//! Equal for two events exactly if one is a duplicate of the other, up to a collision of 128-bit hashes.
//!
//! It is computed from the ODS row alone, so a stored row gives it again. Fingerprints are keys in the table of seen
//! events: a change to how they are computed is a change of the store's format.

use std::ops::Range;

use smallvec::SmallVec;
use weir_schemas::config::map::{Locator, RecordMap};
use weir_schemas::config::{Config, Dedup};
use weir_schemas::event::{Event, LOCATION};
use weir_schemas::packed::Cells;
use weir_schemas::path::Step;
use weir_schemas::table::ods;
use weir_schemas::{extra, json};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::json_hash::{Skipped, hash_data, hash_members, mix};

/// The keys of `extra` that say nothing of what was sent.
const NOT_SENT: [&str; 6] = [
    extra::GEOIP,
    extra::ENRICHED,
    extra::EMPTY_ATTRIBUTES,
    extra::OBSERVED_TIME,
    extra::MAPPED,
    extra::TIME_IS_RECEIVED,
];

#[derive(Clone, Debug)]
pub struct Fingerprinter {
    dedup: Dedup,
    /// Where a mapped record, and so the body, holds `observedTime`.
    observed_in_body: Vec<Vec<Step>>,
}

/// The ways in which the body may hold a mapping's `observedTime`.
fn observed_in_body(map: &RecordMap) -> Vec<Vec<Step>> {
    let Some(Locator::Path(path)) = map.observed_time.as_ref().map(|time| &time.locator) else { return Vec::new() };
    let (depth, body) = map.body.as_ref().map_or((map.each.len(), &[][..]), |body| (map.depth_of(body), &body.rest.0));
    let Some(steps) = path.rest.0.strip_prefix(body).filter(|_| map.depth_of(path) == depth) else { return Vec::new() };
    [steps.to_vec()].into_iter().chain(json::dotted_name(steps).map(|name| vec![Step::Key(name)])).collect()
}

impl Fingerprinter {
    pub fn new(config: &Config) -> Self {
        Self { dedup: config.dedup, observed_in_body: config.mappings().iter().flat_map(observed_in_body).collect() }
    }

    /// Whether all duplicates of this event have its event time.
    #[inline]
    pub fn covers_time(&self, event: &Event) -> bool {
        !event.cells().bytes(ods::SOURCE_TIME).is_empty()
            || self.dedup == Dedup::Id && event.extra().get(extra::TIME_IS_RECEIVED).is_none()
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
        let observed: Skipped<'_> = self.observed_in_body.iter().map(Vec::as_slice).collect();
        let body = match event.extra().body_is_json() {
            true => hash_data(cells.text(ods::BODY), &observed),
            false => xxh3_128(cells.bytes(ods::BODY)),
        };
        let sent = json::members(event.extra().0).filter(|(key, _)| !NOT_SENT.contains(&&**key));
        let mut rest: SmallVec<[_; 4]> =
            sent.map(|(key, value)| (xxh3_64(key.as_bytes()), hash_data(value, &[]))).collect();
        let rest = hash_members(&mut rest);
        let parts = [identity, source, body, hash_data(&event.sent_attributes(), &[]), rest];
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
