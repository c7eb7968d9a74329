//! An external merge sort: records are sorted in memory a run at a time, and the runs are merged from one file.
//!
//! That file has no name, so the system removes it however the process ends.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use weir_schemas::stored::codec;
use weir_schemas::{Error, Result};

use crate::record::{Position, Record};

const WRITE_BUFFER: usize = 256 << 10;
const READ_BUFFERS: Range<usize> = 4 << 10..256 << 10;

/// A record's key, and its place among the encoded records.
type Entry = (u128, Range<usize>);

pub struct Sorter {
    folder: PathBuf,
    /// How much it holds before it writes a run.
    memory: usize,
    encoded: Vec<u8>,
    entries: Vec<Entry>,
    file: Option<File>,
    /// The place of each run in the file. A run is a list of keys, each with a length and that many bytes.
    runs: Vec<Range<u64>>,
}

fn failed(folder: &Path, cause: &io::Error) -> Error {
    Error::failure(format!("cannot sort in {}", folder.display()))
        .detail(cause)
        .hint("--sort needs about as much free space there as the events take as JSON")
}

impl Sorter {
    pub fn new(folder: PathBuf, memory: usize) -> Self {
        Self { folder, memory, encoded: Vec::new(), entries: Vec::new(), file: None, runs: Vec::new() }
    }

    pub fn push(&mut self, key: u128, record: &Record) -> Result<()> {
        let start = self.encoded.len();
        codec::append(&mut self.encoded, &(record.received, &record.items));
        self.entries.push((key, start..self.encoded.len()));
        if self.encoded.len() + self.entries.len() * size_of::<Entry>() >= self.memory {
            self.spill().map_err(|cause| failed(&self.folder, &cause))?;
        }
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.folder), Ok)?;
        let start = file.stream_position()?;
        self.write_run(BufWriter::with_capacity(WRITE_BUFFER, &file))?;
        self.runs.push(start..file.stream_position()?);
        self.file = Some(file);
        Ok(())
    }

    fn write_run(&mut self, mut out: impl Write) -> io::Result<()> {
        self.entries.sort_unstable_by_key(|(key, place)| (*key, place.start));
        for (key, place) in self.entries.drain(..) {
            out.write_all(&key.to_le_bytes())?;
            out.write_all(&(place.len() as u32).to_le_bytes())?;
            out.write_all(&self.encoded[place])?;
        }
        self.encoded.clear();
        out.flush()
    }

    /// The records in the order of their keys.
    pub fn finish(mut self) -> Result<Merge> {
        let mut merge =
            Merge { folder: self.folder.clone(), runs: Vec::new(), next: BinaryHeap::new(), encoded: Vec::new() };
        self.open_runs(&mut merge).map_err(|cause| failed(&self.folder, &cause))?;
        Ok(merge)
    }

    fn open_runs(&mut self, merge: &mut Merge) -> io::Result<()> {
        // A sort that fits in memory needs no disk. A larger one leaves the memory to the pipeline.
        if self.file.is_some() {
            self.spill()?;
        }
        if let Some(file) = self.file.take().map(Arc::new) {
            let buffer = (self.memory / 2 / self.runs.len()).clamp(READ_BUFFERS.start, READ_BUFFERS.end);
            for left in self.runs.drain(..) {
                merge.runs.push(Box::new(BufReader::with_capacity(buffer, Run { file: file.clone(), left })));
            }
        } else {
            let mut run = Vec::with_capacity(self.encoded.len() + self.entries.len() * size_of::<Entry>());
            self.write_run(&mut run)?;
            merge.runs.push(Box::new(io::Cursor::new(run)));
        }
        (0..merge.runs.len()).try_for_each(|run| merge.read_key(run))
    }
}

/// One run in the file.
struct Run {
    file: Arc<File>,
    left: Range<u64>,
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.left.end - self.left.start).min(buffer.len() as u64) as usize;
        let count = self.file.read_at(&mut buffer[..wanted], self.left.start)?;
        self.left.start += count as u64;
        Ok(count)
    }
}

pub struct Merge {
    folder: PathBuf,
    runs: Vec<Box<dyn BufRead>>,
    /// The next key of each run that has one.
    next: BinaryHeap<Reverse<(u128, usize)>>,
    encoded: Vec<u8>,
}

impl Merge {
    /// The next record, with its key. It has no position.
    pub fn next(&mut self) -> Result<Option<(u128, Record)>> {
        let Some(Reverse((key, run))) = self.next.pop() else { return Ok(None) };
        self.read_record(run).map_err(|cause| failed(&self.folder, &cause))?;
        let (received, items) = codec::decode(&self.encoded)?;
        Ok(Some((key, Record { next: Position::default(), received, items })))
    }

    fn read_record(&mut self, run: usize) -> io::Result<()> {
        let mut length = [0; 4];
        self.runs[run].read_exact(&mut length)?;
        self.encoded.resize(u32::from_le_bytes(length) as usize, 0);
        self.runs[run].read_exact(&mut self.encoded)?;
        self.read_key(run)
    }

    fn read_key(&mut self, run: usize) -> io::Result<()> {
        if !self.runs[run].fill_buf()?.is_empty() {
            let mut key = [0; 16];
            self.runs[run].read_exact(&mut key)?;
            self.next.push(Reverse((u128::from_le_bytes(key), run)));
        }
        Ok(())
    }
}
