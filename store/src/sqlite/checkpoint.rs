//! Copies the log into the file on a thread of its own, while the writer makes its next commit.
//!
//! The log can start over only when all of it is copied, so under load the writer still copies one commit now and then:
//! see `wal_autocheckpoint`. Nothing is lost if this fails.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

use super::file;

/// Smaller commits gather, so that a page which many of them touch is copied once.
const WORTH_COPYING: usize = 8 << 20;

pub struct Checkpointer {
    db: Arc<Mutex<Connection>>,
    uncopied: AtomicUsize,
    running: Option<(SyncSender<()>, JoinHandle<()>)>,
}

impl Checkpointer {
    pub fn start(folder: &Path) -> rusqlite::Result<Self> {
        let (db, (wake, wakes)) = (Arc::new(Mutex::new(file::writer(folder)?)), mpsc::sync_channel(1));
        let shared = db.clone();
        let thread = std::thread::Builder::new().name("checkpoint".into()).spawn(move || {
            for () in wakes {
                if let Err(error) = shared.lock().execute_batch("PRAGMA wal_checkpoint(PASSIVE)") {
                    tracing::debug!("cannot copy SQLite's log into its file: {error}");
                }
            }
        });
        Ok(Self { db, uncopied: AtomicUsize::new(0), running: thread.ok().map(|thread| (wake, thread)) })
    }

    /// Waits for a copy to end. Commits hold this: else, on a slow disk, the writer's turn to copy might never come,
    /// and the log would grow without bound.
    pub fn pause(&self) -> MutexGuard<'_, Connection> {
        self.db.lock()
    }

    /// A commit has added about this much to the log.
    pub fn committed(&self, bytes: usize) {
        if self.uncopied.fetch_add(bytes, Ordering::Relaxed) + bytes >= WORTH_COPYING
            && let Some((wake, _)) = &self.running
        {
            self.uncopied.store(0, Ordering::Relaxed);
            let _ = wake.try_send(());
        }
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.running.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}
