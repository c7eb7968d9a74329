//! Standard input and pipes. Records are sent as soon as the input pauses, and no position is remembered.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use weir_schemas::Result;
use weir_schemas::time::zone;

use super::cutter::unreadable;
use super::reader::Reader;
use super::{BATCH_BYTES, BATCH_RECORDS};
use crate::format::detect::Input;
use crate::parse::Parser;
use crate::record::{Position, Record};
use crate::source::inbox::{Delivery, Inbox, Origin, PartitionSender};
use crate::source::spawn;

const CHUNK: usize = 64 << 10;
/// Input that stays away this long has paused.
const PAUSE: Duration = Duration::from_millis(5);
/// The longest that a record waits for others while the input trickles.
const LINGER: Duration = Duration::from_millis(20);
const CLOSE_CHECK: Duration = Duration::from_millis(200);

type Chunk = io::Result<Vec<u8>>;

struct Batch {
    partition: PartitionSender,
    records: Vec<Record>,
    bytes: usize,
    sent_at: Instant,
}

impl Batch {
    fn send(&mut self) {
        if !self.records.is_empty() && self.partition.wait_for_room() {
            self.partition.send(Delivery::Records(std::mem::take(&mut self.records)));
        }
        (self.bytes, self.sent_at) = (0, Instant::now());
    }
}

/// The input, which sends on what was parsed before it blocks.
struct Arrivals {
    chunks: Receiver<Chunk>,
    current: Cursor<Vec<u8>>,
    batch: Arc<Mutex<Batch>>,
    inbox: Inbox,
}

impl Arrivals {
    fn next_chunk(&self) -> Chunk {
        let mut received = self.chunks.recv_timeout(PAUSE);
        let has_paused = matches!(received, Err(RecvTimeoutError::Timeout));
        let mut batch = self.batch.lock();
        if has_paused || batch.sent_at.elapsed() > LINGER {
            batch.send();
        }
        if has_paused && batch.partition.wait_for_room() {
            batch.partition.send(Delivery::CaughtUp);
        }
        while !self.inbox.is_closed() {
            match received {
                Ok(chunk) => return chunk,
                Err(RecvTimeoutError::Disconnected) => return Ok(Vec::new()),
                Err(RecvTimeoutError::Timeout) => received = self.chunks.recv_timeout(CLOSE_CHECK),
            }
        }
        Err(io::Error::other("the run has stopped"))
    }
}

impl Read for Arrivals {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.next_chunk()?);
        }
        self.current.read(buffer)
    }
}

pub fn name(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

fn input(path: &Path) -> io::Result<Input> {
    Ok(if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) })
}

/// For a reader that may block.
pub fn open(path: &Path) -> Result<Input> {
    input(path).map_err(|error| unreadable(&name(path), &error))
}

/// A stream cannot be tried out first, as a file is, so a missing column is only a warning.
pub fn check(reader: &mut Reader, parser: &Parser) -> Result<()> {
    reader.check_for(parser)?;
    if let Some(missing) = reader.cutter.missing_columns() {
        tracing::warn!("{missing}");
    }
    Ok(())
}

/// Blocks in `read`, so that the thread that parses need not.
fn pump(path: &Path, chunks: &SyncSender<Chunk>) -> io::Result<()> {
    let mut input = input(path)?;
    let mut buffer = vec![0; CHUNK];
    loop {
        match input.read(&mut buffer) {
            Ok(count) if count > 0 && chunks.send(Ok(buffer[..count].to_vec())).is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            ended => return ended.map(drop),
        }
    }
}

pub fn start(path: PathBuf, partition: PartitionSender, parser: Arc<Parser>, inbox: &Inbox) -> Result<()> {
    let name = name(&path);
    partition.send(Delivery::Begin { name: name.clone(), origin: Origin::Stream, start: Position::default() });
    let (sender, chunks) = mpsc::sync_channel(4);
    spawn("weir-pipe", inbox, move || {
        if let Err(error) = pump(&path, &sender) {
            let _ = sender.send(Err(error));
        }
        Ok(())
    })?;
    let batch = Arc::new(Mutex::new(Batch { partition, records: Vec::new(), bytes: 0, sent_at: Instant::now() }));
    let arrivals = Arrivals { chunks, current: Cursor::default(), batch: batch.clone(), inbox: inbox.clone() };
    spawn("weir-stream", inbox, move || {
        let mut reader = Reader::for_parser(&name, Box::new(arrivals), CHUNK, false, &parser)?;
        check(&mut reader, &parser)?;
        while let Some(record) = reader.read(&parser, zone::now)? {
            let mut batch = batch.lock();
            batch.bytes += record.bytes();
            batch.records.push(record);
            if batch.records.len() >= BATCH_RECORDS || batch.bytes >= BATCH_BYTES {
                batch.send();
            }
        }
        let mut batch = batch.lock();
        batch.send();
        batch.partition.send(Delivery::End);
        batch.partition.send(Delivery::Finished);
        Ok(())
    })
}
