//! The store's folder: its lock, connections to its database, and what their errors mean.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use weir_schemas::{Error, ErrorKind, Result, zone};

use crate::Access;

/// How often a connection tries for another's lock, a millisecond apart. SQLite's own handler backs off so far that
/// it misses the short gaps between a busy run's commits.
const BUSY_TRIES: i32 = 30_000;

/// Pages of 16 KiB keep ODS rows out of overflow pages and the tree shallow. The log starts over at 64 MiB.
/// Appends need little cache.
const WRITER: &str = "
    PRAGMA page_size = 16384;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 134217728;
    PRAGMA cache_size = -16384;
    PRAGMA temp_store = MEMORY;";

pub fn database(folder: &Path) -> PathBuf {
    // SQLite would take a relative path that starts with `file:` for a URI.
    Path::new(".").join(folder).join("weir.db")
}

fn unusable(folder: &Path, error: io::Error) -> Error {
    Error::failure(format!("cannot use the folder {} for the store", folder.display()))
        .detail(error)
        .hint("choose a folder that you may write with --data")
}

pub fn prepare_folder(folder: &Path, access: Access) -> Result<()> {
    match access {
        Access::Read if matches!(database(folder).try_exists(), Ok(false)) => {
            Err(Error::failure(format!("there is no store in {}", folder.display()))
                .hint("`weir run FILE` makes one; to read another, name its folder with --data"))
        }
        Access::Read => Ok(()),
        Access::Admin | Access::Own => fs::create_dir_all(folder).map_err(|error| unusable(folder, error)),
    }
}

/// Takes the lock, which the system frees when the process ends, however it ends.
pub fn lock(folder: &Path) -> Result<File> {
    let path = folder.join("lock");
    let opened = File::options().create(true).write(true).truncate(false).open(&path);
    let mut file = opened.map_err(|error| unusable(folder, error))?;
    match file.try_lock() {
        Ok(()) => {
            let holder = format!("process {} since {}", std::process::id(), zone::iso(zone::now() / 1000 * 1000, 0));
            let named = file.set_len(0).and_then(|()| file.write_all(holder.as_bytes()));
            named.map(|()| file).map_err(|error| unusable(folder, error))
        }
        Err(TryLockError::WouldBlock) => {
            let holder = fs::read_to_string(path).ok().filter(|holder| !holder.is_empty());
            let holder = holder.as_deref().unwrap_or("another process");
            Err(Error::new(ErrorKind::Held, format!("the store in {} is held by {holder}", folder.display()))
                .hint("one process writes a store at a time: stop that one, or choose another folder with --data"))
        }
        Err(TryLockError::Error(error)) => Err(unusable(folder, error)),
    }
}

fn wait(tries: i32) -> bool {
    std::thread::sleep(Duration::from_millis(1));
    tries < BUSY_TRIES
}

fn connect(folder: &Path, flags: OpenFlags) -> rusqlite::Result<Connection> {
    let mut db = Connection::open_with_flags(database(folder), flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    db.busy_handler(Some(wait))?;
    // Else a mistyped column in double quotes is read as text.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    db.set_prepared_statement_cache_capacity(128);
    Ok(db)
}

pub fn reader(folder: &Path) -> rusqlite::Result<Connection> {
    connect(folder, OpenFlags::SQLITE_OPEN_READ_ONLY)
}

pub fn writer(folder: &Path) -> rusqlite::Result<Connection> {
    let db = connect(folder, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    // When two processes make the file at once, one is refused without its busy handler being asked.
    let mut tries = 0;
    loop {
        match db.execute_batch(WRITER) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) && tries < 20 && wait(tries) => {}
            outcome => return outcome.map(|()| db),
        }
        tries += 1;
    }
}

pub fn explain(folder: &Path, error: rusqlite::Error) -> Error {
    let store = format!("the store in {}", folder.display());
    let explained =
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::unavailable(format!("{store} is busy"))
                .hint("close any other program that writes to its weir.db"),
            Some(ErrorCode::DiskFull) => Error::failure(format!("the disk of {store} is full"))
                .hint("free some space and run again; everything committed is kept"),
            Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Error::failure(format!("{store} is damaged"))
                .hint("restore it from a back-up, or choose another --data"),
            _ => Error::failure(format!("cannot use {store}")).hint("check the folder's permissions and free space"),
        };
    explained.detail(error)
}
