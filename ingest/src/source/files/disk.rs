//! A file on disk, checked before the run reads anything.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use weir_schemas::time::zone;
use weir_schemas::{Error, Result};

use super::cutter::{Cutter, Heads, Layout, unreadable};
use super::marks::{Known, SortedPart, place};
use super::{BATCH_BYTES, BATCH_RECORDS, Reader};
use crate::format::cut;
use crate::format::detect::PARQUET_MARK;
use crate::parse::Parser;
use crate::record::{Item, Position, Record};

/// A table that lacks a column is refused if this many of its first rows are all rejected.
const TRIAL_ROWS: usize = 100;

/// How a run shares its memory and its open files among its partitions.
#[derive(Clone, Copy)]
pub struct Share {
    /// The bytes of one read, and of one batch.
    pub chunk: usize,
    pub batch: usize,
    /// If not, a file is opened for each read.
    pub stays_open: bool,
}

impl Share {
    /// That of a file that is read by itself.
    pub const ALONE: Self = Self { chunk: 128 << 10, batch: BATCH_BYTES, stays_open: true };
}

#[derive(Clone)]
pub struct DiskFile {
    path: PathBuf,
    pub name: String,
    pub size: u64,
    inode: u64,
}

struct Handle {
    file: DiskFile,
    open: Option<File>,
    stays_open: bool,
    offset: u64,
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut open = self.open.take().map_or_else(|| self.file.open_at(self.offset), Ok)?;
        let count = open.read(buffer)?;
        self.offset += count as u64;
        self.open = self.stays_open.then_some(open);
        Ok(count)
    }
}

impl DiskFile {
    /// `None` for a stream.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        if path == "-" {
            return Ok(None);
        }
        let name = path.display().to_string();
        let metadata = path.metadata().map_err(|error| unreadable(&name, &error))?;
        if metadata.is_dir() {
            let hint = format!("name its files: {}", path.join("*.jsonl").display());
            return Err(Error::failure(format!("{name} is a folder")).hint(hint));
        }
        Ok(metadata.is_file().then(|| Self { name, path: path.into(), size: metadata.len(), inode: metadata.ino() }))
    }

    fn open_at(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::other("another file took its name while it was being read"));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    fn is_parquet(&self, file: &File) -> bool {
        let has_mark = |offset| {
            let mut found = [0; PARQUET_MARK.len()];
            file.read_exact_at(&mut found, offset).is_ok() && found == *PARQUET_MARK
        };
        has_mark(0) && has_mark(self.size.saturating_sub(PARQUET_MARK.len() as u64))
    }

    pub fn cutter(&self, share: Share, layout: &Layout) -> Result<Cutter> {
        let open = self.open_at(0).map_err(|error| unreadable(&self.name, &error))?;
        if self.is_parquet(&open) {
            return Cutter::of_parquet(&self.name, open, &layout.columns);
        }
        let handle = Handle { file: self.clone(), open: Some(open), stays_open: share.stays_open, offset: 0 };
        Cutter::of_text(&self.name, Box::new(handle), share.chunk, true, Some(layout))
    }

    fn reader(&self, share: Share, parser: &Parser) -> Result<Reader> {
        self.cutter(share, &Layout::of(parser)).map(Reader::of)
    }

    /// Checks that the file can be read, and gives the hashes by which it is known.
    pub fn inspect(&self, share: Share, parser: &Parser) -> Result<Heads> {
        let mut reader = self.reader(share, parser)?;
        reader.check_for(parser)?;
        if let Some(missing) = reader.cutter.missing_columns() {
            if self.starts_with_rejects(share, parser)? {
                return Err(
                    Error::failure(missing).hint("mend `map` in weir.yaml; `weir preview FILE` shows what it reads")
                );
            }
            tracing::warn!("{missing}");
        }
        reader.cutter.heads()
    }

    fn starts_with_rejects(&self, share: Share, parser: &Parser) -> Result<bool> {
        let mut reader = self.reader(share, parser)?;
        for _ in 0..TRIAL_ROWS {
            let Some(record) = reader.read(parser, zone::now)? else { break };
            if record.items.iter().any(|item| matches!(item, Item::Event(_))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What earlier runs have left of the file.
    pub fn unread(&self, known: &Known, share: Share, parser: &Parser) -> Result<Unread> {
        let (reader, position) = self.resume(&known.positions, share, parser)?;
        let mut sorted = Vec::new();
        for part in known.sorted.iter().filter(|part| place(part.end) > place(position)) {
            if self.reader(share, parser)?.resume(part.end)? {
                sorted.push(*part);
            }
        }
        Ok(Unread { reader, position, sorted })
    }

    /// A reader at the furthest of these positions that the file begins with, and that position.
    fn resume(&self, known: &[Position], share: Share, parser: &Parser) -> Result<(Reader, Position)> {
        let (mut inner, mut between): (Vec<_>, Vec<_>) = known.iter().partition(|position| cut::is_inner(**position));
        // Positions between records are quick to check. Only the inner ones past the best of those need the text cut.
        let mut route = Vec::new();
        let mut reader = self.reader(share, parser)?;
        for positions in [&mut between, &mut inner] {
            let reached = route.last().copied().unwrap_or_default();
            positions.retain(|position| place(*position) > place(reached));
            positions.sort_by_key(|position| place(*position));
            let mut best = None;
            for position in &*positions {
                if reader.resume(*position)? {
                    best = Some(*position);
                }
            }
            route.extend(best);
            if positions.last() != best.as_ref() {
                reader = self.reader(share, parser)?;
                for position in &route {
                    reader.resume(*position)?;
                }
            }
        }
        Ok((reader, route.pop().unwrap_or_default()))
    }
}

/// The rest of a file.
pub struct Unread {
    pub reader: Reader,
    /// How far it has been read.
    pub position: Position,
    /// The parts of it from which a sort took items before it was stopped.
    sorted: Vec<SortedPart>,
}

impl Unread {
    pub fn all(reader: Reader) -> Self {
        Self { reader, position: Position::default(), sorted: Vec::new() }
    }

    /// The next records, and whether there may be more.
    pub fn batch(&mut self, parser: &Parser, share: Share) -> Result<(Vec<Record>, bool)> {
        let (mut records, mut bytes, now) = (Vec::new(), 0, zone::now());
        while records.len() < BATCH_RECORDS && bytes < share.batch {
            self.reader.parse_ahead(parser, now, share.chunk)?;
            let Some(mut record) = self.reader.read(parser, || now)? else { return Ok((records, false)) };
            if self.sorted.iter().any(|part| part.has_taken(&record)) {
                record.items.clear();
            }
            self.position = record.next;
            bytes += record.bytes();
            records.push(record);
        }
        Ok((records, true))
    }
}
