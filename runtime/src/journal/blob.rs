//! Immutable, compressed runs of bytes in the system table, cut into chunks that fit a cell.
//!
//! A blob's key holds its writer's epoch, so an old owner that wakes up can overwrite nothing of its successor's.

use serde::{Deserialize, Serialize};
use weir_schemas::rows::Rows;
use weir_schemas::table::Table;
use weir_schemas::{Millis, Result, codec};
use weir_store::Store;

/// Before compression. HBase's memstore keeps cells of up to 256 KiB in its pooled slabs, and these end up about so.
pub const CHUNK: usize = 1 << 20;

/// Of every put and delete of a blob. No key is used twice, so a delete may win for good: also over a put that lands
/// after it, or that came from an owner whose clock was ahead.
pub const STAMP: Millis = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub epoch: u64,
    pub number: u64,
    pub chunks: u32,
    /// Before compression.
    pub bytes: u64,
}

/// The keys of all blobs of a task start with this.
pub fn prefix(task: &str) -> String {
    format!("blob/{task}/")
}

/// The keys of this epoch and later ones sort at or above this.
pub fn epoch_bound(task: &str, epoch: u64) -> String {
    format!("{}{epoch:08x}", prefix(task))
}

impl Blob {
    fn key(&self, task: &str, chunk: u32) -> String {
        format!("{}/{:010x}/{chunk:05x}", epoch_bound(task, self.epoch), self.number)
    }

    pub fn keys(&self, task: &str) -> impl Iterator<Item = String> {
        (0..self.chunks).map(move |chunk| self.key(task, chunk))
    }

    pub fn append(&mut self, task: &str, chunk: &[u8], system: &mut Rows) {
        system.put(&self.key(task, self.chunks), &[], &lz4_flex::compress_prepend_size(chunk));
        self.chunks += 1;
        self.bytes += chunk.len() as u64;
    }

    pub fn read(&self, store: &dyn Store, task: &str, chunk: u32) -> Result<Vec<u8>> {
        let key = self.key(task, chunk);
        let row = store.get(&Table::system(), std::slice::from_ref(&key))?.pop().flatten();
        let row = row.ok_or_else(|| codec::damaged(format!("the row {key} of the checkpoint is missing")))?;
        lz4_flex::decompress_size_prepended(&row.state).map_err(codec::damaged)
    }
}

/// Cuts a stream of bytes into a blob's chunks, holding no more than one of them.
pub struct Writer<'a> {
    blob: Blob,
    task: &'a str,
    system: &'a mut Rows,
    chunk: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub fn new(blob: Blob, task: &'a str, system: &'a mut Rows) -> Self {
        Self { blob, task, system, chunk: Vec::new() }
    }

    fn cut(&mut self) {
        if !self.chunk.is_empty() {
            self.blob.append(self.task, &self.chunk, self.system);
            self.chunk.clear();
        }
    }

    pub fn finish(mut self) -> Blob {
        self.cut();
        self.blob
    }
}

impl std::io::Write for Writer<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.chunk.len() == CHUNK {
            self.cut();
        }
        let length = bytes.len().min(CHUNK - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
