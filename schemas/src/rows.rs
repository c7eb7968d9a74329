//! Rows on their way to and from a table. A row is always written whole.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::packed::{Cells, Packer};
use crate::table::Table;
use crate::{Millis, codec};

/// A row as a store gives it back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub key: String,
    /// The packed columns, in the order of the [`Table`] that was asked for.
    pub cells: Vec<u8>,
    /// What weir keeps beside the columns and SQL does not show; empty if there is none.
    pub state: Vec<u8>,
    /// The timestamp of the write.
    pub stamp: Millis,
}

impl Row {
    pub fn cells(&self) -> Cells<'_> {
        Cells::new(&self.cells)
    }
}

/// One put or delete in [`Rows`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Write<'a> {
    /// UTF-8.
    pub key: &'a [u8],
    /// Packed columns; empty in a table with no columns.
    pub cells: &'a [u8],
    pub state: &'a [u8],
}

impl Write<'_> {
    pub fn is_delete(&self) -> bool {
        self.cells.is_empty() && self.state.is_empty()
    }

    /// Brings it into the processor's cache. Done for several rows in a row, the waits for memory overlap.
    #[inline]
    pub fn warm(&self) {
        let lines = self.cells.iter().step_by(64).chain(self.key.first()).chain(self.cells.last());
        std::hint::black_box(lines.fold(0, |all, byte| all ^ byte));
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Extent {
    start: u32,
    key: u32,
    cells: u32,
    state: u32,
}

/// The first 16 bytes of a key, as a number that sorts as they do.
pub fn head(key: &[u8]) -> u128 {
    u128::from_be_bytes(key.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..key.len()].copy_from_slice(key);
        padded
    }))
}

/// Writes to one table, in one buffer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rows {
    pub table: Arc<Table>,
    extents: Vec<Extent>,
    #[serde(with = "codec::bytes")]
    data: Vec<u8>,
}

impl Rows {
    pub fn new(table: Arc<Table>) -> Self {
        Self { table, extents: Vec::new(), data: Vec::new() }
    }

    pub fn push(&mut self, write: Write<'_>) {
        let [key, cells, state] = [write.key, write.cells, write.state].map(|part| part.len() as u32);
        self.extents.push(Extent { start: self.data.len() as u32, key, cells, state });
        self.data.extend_from_slice(write.key);
        self.data.extend_from_slice(write.cells);
        self.data.extend_from_slice(write.state);
    }

    pub fn put(&mut self, key: &str, cells: &[u8], state: &[u8]) {
        self.push(Write { key: key.as_bytes(), cells, state });
    }

    /// Puts a row whose columns `fill` gives, in the table's order.
    pub fn pack(&mut self, key: &str, state: &[u8], fill: impl FnOnce(&mut Packer<'_>)) {
        let start = self.data.len();
        self.data.extend_from_slice(key.as_bytes());
        let mut packer = Packer::new(&mut self.data);
        fill(&mut packer);
        packer.finish();
        drop(packer);
        let cells = (self.data.len() - start - key.len()) as u32;
        self.data.extend_from_slice(state);
        self.extents.push(Extent { start: start as u32, key: key.len() as u32, cells, state: state.len() as u32 });
    }

    pub fn delete(&mut self, key: &str) {
        self.put(key, &[], &[]);
    }

    /// Sorts by key, and keeps only the last write of each.
    pub fn settle(&mut self) {
        self.extents = self.last_extents(head);
    }

    /// The last write of each key, ordered by the key's `rank` and then by the key.
    pub fn last_writes(&self, rank: fn(&[u8]) -> u128) -> impl Iterator<Item = Write<'_>> {
        self.last_extents(rank).into_iter().map(|extent| self.write_at(extent))
    }

    /// Most comparisons end at the ranks, which lie next to each other in memory as the keys do not.
    fn last_extents(&self, rank: fn(&[u8]) -> u128) -> Vec<Extent> {
        let key = |extent: &Extent| &self.data[extent.start as usize..][..extent.key as usize];
        let mut order: Vec<(u128, Extent)> = self.extents.iter().map(|extent| (rank(key(extent)), *extent)).collect();
        order.sort_unstable_by(|(a_rank, a), (b_rank, b)| {
            a_rank.cmp(b_rank).then_with(|| key(a).cmp(key(b)).then(b.start.cmp(&a.start)))
        });
        order.dedup_by(|(a_rank, a), (b_rank, b)| a_rank == b_rank && key(a) == key(b));
        order.into_iter().map(|(_, extent)| extent).collect()
    }

    /// # Panics
    /// If `index` is not below [`Self::len`].
    #[inline]
    pub fn get(&self, index: usize) -> Write<'_> {
        self.write_at(self.extents[index])
    }

    #[inline]
    fn write_at(&self, extent: Extent) -> Write<'_> {
        let (key, rest) = self.data[extent.start as usize..].split_at(extent.key as usize);
        let (cells, rest) = rest.split_at(extent.cells as usize);
        Write { key, cells, state: &rest[..extent.state as usize] }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Write<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn len(&self) -> usize {
        self.extents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.extents.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.data.len()
    }

    /// Takes the writes, and leaves an empty set for the same table.
    pub fn take(&mut self) -> Self {
        // The next set is likely to be as large, and growing into that would copy it several times.
        let (extents, data) = (Vec::with_capacity(self.len()), Vec::with_capacity(self.bytes() + self.bytes() / 16));
        let empty = Self { table: self.table.clone(), extents, data };
        std::mem::replace(self, empty)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settling_sorts_and_keeps_the_last_write() {
        let mut rows = Rows::new(Arc::new(Table::system()));
        let long = "k".repeat(20);
        rows.put(&format!("{long}b"), &[], b"1");
        rows.put(&format!("{long}a"), &[], b"2");
        rows.put("a", &[], b"3");
        rows.put(&format!("{long}b"), &[], b"4");
        rows.delete("a");
        rows.settle();
        assert_eq!(rows.iter().map(|write| write.state).collect::<Vec<_>>(), [&b""[..], b"2", b"4"]);
        assert!(rows.get(0).is_delete());
    }
}
