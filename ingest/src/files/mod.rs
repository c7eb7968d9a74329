//! Files and pipes as sources. A file that begins with all that was read from an earlier one resumes after it.
//!
//! Each file has a lane, except that files with the same first record share one, since each may continue the last.
//! A few threads take turns at the lanes that have room, so threads, open files and memory are bounded.

mod disk;
mod format;
mod reader;
mod stream;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use weir_schemas::{Error, Result, zone};

use self::disk::{DiskFile, Share};
pub use self::reader::Reader;
use crate::inbox::{Delivery, Inbox, Lane, Origin};
use crate::parse::Parser;
use crate::record::Position;
use crate::spawn;

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 1 << 20;
/// What all lanes' read buffers may take together, and their batches too.
const BUFFERS: usize = 16 << 20;
const MOST_OPEN_FILES: usize = 128;
const MOST_THREADS: usize = 4;
const ROOM_CHECK: Duration = Duration::from_millis(10);

/// How far a file was read: its [`Origin::File`] `head`, and the position after its last committed record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub head: u64,
    pub position: Position,
}

/// The files of one lane.
struct Job {
    lane: Lane,
    head: u64,
    waiting: VecDeque<DiskFile>,
    known: Vec<Position>,
    /// The file being read, and how far.
    current: Option<(Reader, Position)>,
}

/// Checks every file, opens all lanes, and reads in the background until all is read or the inbox closes.
pub fn start(paths: &[PathBuf], known: Vec<Mark>, parser: Arc<Parser>, inbox: &Inbox) -> Result<()> {
    let each = BUFFERS / paths.len().max(1);
    let share = Share {
        chunk: each.clamp(4 << 10, 128 << 10),
        batch: each.min(BATCH_BYTES),
        stays_open: paths.len() <= MOST_OPEN_FILES,
    };
    if paths.iter().filter(|path| *path == Path::new("-")).count() > 1 {
        return Err(Error::usage("`-` is given twice, but standard input can be read only once"));
    }
    let files = paths.iter().map(|path| inspect(path, share)).collect::<Result<Vec<_>>>()?;

    let (mut jobs, mut streams) = (BTreeMap::new(), Vec::new());
    for (path, file) in paths.iter().zip(files) {
        let Some((head, file)) = file else {
            streams.push((path.clone(), inbox.open_lane()));
            continue;
        };
        let new = || Job { lane: inbox.open_lane(), head, waiting: VecDeque::new(), known: Vec::new(), current: None };
        jobs.entry(head).or_insert_with(new).waiting.push_back(file);
    }
    for mark in known {
        jobs.entry(mark.head).and_modify(|job| job.known.push(mark.position));
    }

    for (path, lane) in streams {
        stream::start(path, lane, parser.clone(), inbox)?;
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(jobs.len());
    let jobs = Arc::new(Mutex::new(jobs.into_values().collect()));
    for _ in 0..threads {
        let (jobs, parser, lanes) = (Arc::clone(&jobs), parser.clone(), inbox.clone());
        spawn("weir-files", inbox, move || work(&jobs, &parser, &lanes, share))?;
    }
    Ok(())
}

/// A file with its head, or `None` for a stream.
fn inspect(path: &Path, share: Share) -> Result<Option<(u64, DiskFile)>> {
    if path == "-" {
        return Ok(None);
    }
    let name = path.display().to_string();
    let metadata = path.metadata().map_err(|error| reader::unreadable(&name, &error))?;
    if metadata.is_dir() {
        let example = path.join("*.jsonl");
        return Err(
            Error::failure(format!("{name} is a folder")).hint(format!("name its files: {}", example.display()))
        );
    }
    if !metadata.is_file() {
        return Ok(None);
    }
    let file = DiskFile::new(path.into(), &metadata);
    Ok(Some((file.inspect(share)?, file)))
}

fn work(jobs: &Mutex<VecDeque<Job>>, parser: &Parser, inbox: &Inbox, share: Share) -> Result<()> {
    while !inbox.is_closed() {
        let mut waiting = jobs.lock();
        // The other threads each hold one job at most, and will see it through.
        if waiting.is_empty() {
            break;
        }
        let ready = waiting.iter().position(|job| job.lane.has_room()).and_then(|place| waiting.remove(place));
        drop(waiting);
        match ready {
            Some(mut job) => {
                if job.step(parser, share)? {
                    jobs.lock().push_back(job);
                }
            }
            None => inbox.wait_for_room(ROOM_CHECK),
        }
    }
    Ok(())
}

impl Job {
    /// Sends one batch. False once the lane is finished.
    fn step(&mut self, parser: &Parser, share: Share) -> Result<bool> {
        let Some((reader, position)) = &mut self.current else { return self.begin(share) };
        let (mut records, mut bytes, now) = (Vec::new(), 0, zone::now());
        let has_more = loop {
            let Some(record) = reader.read(parser, || now)? else { break false };
            (*position, bytes) = (record.next, bytes + record.bytes());
            records.push(record);
            if records.len() >= BATCH_RECORDS || bytes >= share.batch {
                break true;
            }
        };
        if !records.is_empty() {
            self.lane.send(Delivery::Records(records));
        }
        if has_more {
            return Ok(true);
        }
        self.known.push(*position);
        self.current = None;
        self.lane.send(Delivery::End);
        self.begin(share)
    }

    fn begin(&mut self, share: Share) -> Result<bool> {
        let Some(file) = self.waiting.pop_front() else {
            self.lane.send(Delivery::Finished);
            return Ok(false);
        };
        let (reader, start) = file.resume(&mut self.known, share)?;
        if let Some(shorter_by) = reader.shorter_by {
            self.lane.report_end(file.size.saturating_sub(shorter_by));
        }
        self.lane.send(Delivery::Begin { name: file.name, origin: Origin::File { head: self.head }, start });
        self.current = Some((reader, start));
        Ok(true)
    }
}
