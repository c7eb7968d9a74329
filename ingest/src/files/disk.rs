//! A file on disk, checked before the run reads anything.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use weir_schemas::Result;

use super::reader::{Reader, unreadable};
use crate::record::Position;

/// How a run shares its memory and its open files among its lanes.
#[derive(Clone, Copy)]
pub struct Share {
    /// The bytes of one read, and of one batch.
    pub chunk: usize,
    pub batch: usize,
    /// If not, a file is opened for each read.
    pub stays_open: bool,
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
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        Self { name: path.display().to_string(), path, size: metadata.len(), inode: metadata.ino() }
    }

    fn open_at(&self, offset: u64) -> io::Result<File> {
        let mut file = File::open(&self.path)?;
        if file.metadata()?.ino() != self.inode {
            return Err(io::Error::other("another file took its name while it was being read"));
        }
        file.seek(SeekFrom::Start(offset))?;
        Ok(file)
    }

    fn reader(&self, share: Share) -> Result<Reader> {
        let open = self.open_at(0).map_err(|error| unreadable(&self.name, &error))?;
        let handle = Handle { file: self.clone(), open: Some(open), stays_open: share.stays_open, offset: 0 };
        Reader::new(&self.name, Box::new(handle), share.chunk, true)
    }

    /// Checks the format, and gives the hash of the first record.
    pub fn inspect(&self, share: Share) -> Result<u64> {
        let mut reader = self.reader(share)?;
        reader.check_format()?;
        Ok(reader.head())
    }

    /// A reader at the furthest of these positions that the file begins with, and that position.
    pub fn resume(&self, known: &mut [Position], share: Share) -> Result<(Reader, Position)> {
        known.sort_by_key(|position| position.offset);
        let (mut reader, mut best) = (self.reader(share)?, Position::default());
        for position in &*known {
            if reader.resume(*position)? {
                best = *position;
            }
        }
        if known.last().is_some_and(|last| *last != best) {
            reader = self.reader(share)?;
            reader.resume(best)?;
        }
        Ok((reader, best))
    }
}
