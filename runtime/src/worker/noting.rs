//! A process's part in the notes: it passes on what its parsers have counted, and logs each note once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use weir_ingest::parse::Parser;

use super::Options;
use crate::notes::{Kind, Note};

/// A path, the events that it was read from, and how many of them lacked it.
type PrincipalTally = (String, u64, u64);

#[derive(Default)]
struct Principals {
    parsers: Vec<Arc<Parser>>,
    /// What has been passed on, by path.
    taken: BTreeMap<String, (u64, u64)>,
}

#[derive(Default)]
pub(crate) struct Noting {
    principals: Mutex<Principals>,
    /// The notes that have been logged. `None` in a run that leaves its notes to its report.
    logged: Mutex<Option<BTreeSet<(Kind, String)>>>,
}

impl Noting {
    /// A run with no end in sight logs its notes. One that ends by itself reports them then, when it knows most.
    pub fn begin(&self, options: &Options, parser: Arc<Parser>) {
        self.add_parser(parser);
        let reads_a_stream = options.files.is_empty() || options.files.iter().any(|file| file.as_os_str() == "-");
        if reads_a_stream && !options.until_caught_up {
            *self.logged.lock() = Some(BTreeSet::new());
        }
    }

    pub fn add_parser(&self, parser: Arc<Parser>) {
        self.principals.lock().parsers.push(parser);
    }

    /// What the parsers have counted since the last call.
    pub fn take_principals(&self) -> Vec<PrincipalTally> {
        let mut principals = self.principals.lock();
        let mut totals = BTreeMap::<String, (u64, u64)>::new();
        for (path, read, missing) in principals.parsers.iter().flat_map(|parser| parser.principal_tallies()) {
            let total = totals.entry(path).or_default();
            *total = (total.0 + read, total.1 + missing);
        }
        let mut new = Vec::new();
        for (path, (read, missing)) in totals {
            let before = principals.taken.insert(path.clone(), (read, missing)).unwrap_or_default();
            if before != (read, missing) {
                new.push((path, read.saturating_sub(before.0), missing.saturating_sub(before.1)));
            }
        }
        new
    }

    /// Logs those of the notes that it has not logged before.
    pub fn log(&self, notes: impl FnOnce() -> Vec<Note>) {
        let Some(logged) = &mut *self.logged.lock() else { return };
        for note in notes() {
            if logged.insert((note.kind, note.cause.clone())) {
                tracing::warn!("{}: {note}", note.kind.name());
            }
        }
    }
}
