//! The store in memory, made to fail as HBase does.
//!
//! A call that gives no answer may have landed whole, in part or not at all, and what is left of it may land at any later time.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::stored::keys;
use weir_schemas::table::{Table, TableRole, ods};
use weir_schemas::{Error, Millis, Result};
use weir_store::memory::MemoryStore;
use weir_store::{Store, Visit};
use weir_support::simulation::reach;

use super::Omission;
use super::scheduler::{any, delay, sometimes, tell};

/// What a server applies in one step.
#[derive(Clone)]
enum Mutation {
    /// A row with no cells and no state is a delete marker.
    Write(Arc<Table>, Row),
    Swap {
        key: String,
        expected: Option<Vec<u8>>,
        new: Vec<u8>,
        with: Vec<Mutation>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    /// The caller dies in the call.
    Crash,
    NoAnswer,
    /// The caller stands still, before or after the call lands, while the world goes on.
    Pause,
}

struct State {
    tables: MemoryStore,
    in_flight: Vec<Vec<Mutation>>,
    faults_left: u32,
    /// One write in this many has a fault.
    fault_rate: u32,
    /// At one call in this many, something that is on its way lands.
    landing_rate: u32,
    arrivals: Millis,
    omission: Option<Omission>,
    /// Whether the process that last took the embedded store's lock has ended.
    lock: Weak<AtomicBool>,
}

pub struct Server {
    state: Mutex<State>,
    transactional: bool,
}

/// What may happen to a connection's calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Faults {
    /// Nothing: they do not even let another thread run.
    None,
    /// Frequent pauses, for a reader beside a live run.
    Pauses,
    All,
}

/// One process's way to the server.
pub struct Connection {
    server: Arc<Server>,
    faults: Faults,
    is_cut: Arc<AtomicBool>,
}

fn writes(batches: &[Rows], stamp: Millis) -> Vec<Mutation> {
    let mut mutations = Vec::new();
    for rows in batches {
        assert!(rows.iter().is_sorted_by(|a, b| a.key < b.key), "rows of {} are not sorted", rows.table.name);
        mutations.extend(rows.iter().map(|write| {
            let key = String::from_utf8(write.key.into()).unwrap();
            Mutation::Write(
                rows.table.clone(),
                Row { key, cells: write.cells.into(), state: write.state.into(), stamp },
            )
        }));
    }
    mutations
}

impl State {
    /// False if it is a swap that found another value.
    fn apply(&mut self, mutation: Mutation) -> bool {
        self.arrivals += 1;
        match mutation {
            Mutation::Write(table, mut row) => {
                if self.omission == Some(Omission::StoredTimestamp) {
                    row.stamp = self.arrivals;
                }
                let verb = if row.cells.is_empty() && row.state.is_empty() { "deletes" } else { "puts" };
                tell(format_args!("{verb} {} in {} at {}", row.key, table.name, row.stamp));
                let old = self.tables.row(&table, &row.key);
                let overwrites = table.role == TableRole::Events
                    && !row.cells.is_empty()
                    && old.is_some_and(|old| old.cells != row.cells);
                assert!(!overwrites, "another event is written to the ODS row {}", row.key);
                self.tables.put(&table, row);
                true
            }
            Mutation::Swap { key, expected, new, with } => {
                let system = Table::system();
                let found = self.tables.row(&system, &key).map(|row| row.state);
                tell(format_args!("swaps {key}: {}", found == expected));
                if found != expected && self.omission != Some(Omission::EpochCheck) {
                    return false;
                }
                self.tables.put(&system, Row { key, state: new, stamp: self.arrivals, ..Row::default() });
                self.apply_all(with)
            }
        }
    }

    fn apply_all(&mut self, mutations: Vec<Mutation>) -> bool {
        mutations.into_iter().fold(true, |all, mutation| self.apply(mutation) & all)
    }

    fn land_one(&mut self) {
        let late = self.in_flight.swap_remove(fastrand::usize(..self.in_flight.len()));
        tell(format_args!("sees {} mutations land late", late.len()));
        reach("a write that lands late", !late.is_empty());
        self.apply_all(late);
    }

    fn take_fault(&mut self) -> bool {
        self.faults_left.checked_sub(1).map(|left| self.faults_left = left).is_some()
    }

    fn next_fault(&mut self, mutations: &[Mutation]) -> Option<Fault> {
        if !self.in_flight.is_empty() && sometimes(self.landing_rate) {
            self.land_one();
        }
        let rate = match mutations {
            // Most reads are polls that find nothing.
            [] => 8 * self.fault_rate,
            // A migration has only these few moments that decide it.
            [Mutation::Swap { key, .. }] if key == keys::TOPOLOGY => 2,
            _ => self.fault_rate,
        };
        (sometimes(rate) && self.take_fault())
            .then(|| any(&[Fault::Crash, Fault::NoAnswer, Fault::NoAnswer, Fault::Pause]))
    }

    /// Each part of a call that gave no answer lands now, later or never.
    fn scatter(&mut self, mutations: Vec<Mutation>) {
        let mut later = Vec::new();
        for mutation in mutations {
            let is_swap = matches!(mutation, Mutation::Swap { .. });
            match fastrand::u8(..3) {
                0 => reach("a swap that lands unanswered", self.apply(mutation) && is_swap),
                1 => later.push(mutation),
                _ => {}
            }
        }
        self.in_flight.push(later);
    }
}

impl Server {
    pub fn new(transactional: bool, omission: Option<Omission>) -> Arc<Self> {
        let (faults_left, fault_rate, landing_rate) = (fastrand::u32(..16), any(&[5, 12, 30]), any(&[20, 100, 500]));
        let (tables, in_flight, arrivals, lock) = Default::default();
        let state =
            Mutex::new(State { tables, in_flight, faults_left, fault_rate, landing_rate, arrivals, omission, lock });
        Arc::new(Self { state, transactional })
    }

    pub fn connect(self: &Arc<Self>, faults: Faults) -> Connection {
        Connection { server: self.clone(), faults, is_cut: Arc::default() }
    }

    /// Whether the history has one more fault to spend.
    pub fn take_fault(&self) -> bool {
        self.state.lock().take_fault()
    }

    /// Lands all that is still on its way, and has no more faults.
    pub fn calm_down(&self) {
        let mut state = self.state.lock();
        state.faults_left = 0;
        while !state.in_flight.is_empty() {
            state.land_one();
        }
    }

    /// A server with no rows but those of the workflows.
    pub fn with_only_workflows(&self) -> Arc<Self> {
        let (server, system) = (Self::new(false, None), Table::system());
        self.rows(&system, "workflow/").into_iter().for_each(|row| server.state.lock().tables.put(&system, row));
        server
    }

    pub fn lose_a_row(&self, tables: &[Arc<Table>]) {
        let table = &tables[fastrand::usize(..tables.len())];
        if let Some(Row { key, stamp, .. }) = fastrand::choice(self.rows(table, "")) {
            self.state.lock().tables.put(table, Row { key, stamp, ..Row::default() });
        }
    }

    /// The rows of a table whose keys have this prefix, in order.
    pub fn rows(&self, table: &Table, prefix: &str) -> Vec<Row> {
        self.select(table, |row| row.key.starts_with(prefix))
    }

    fn select(&self, table: &Table, is_wanted: impl Fn(&Row) -> bool) -> Vec<Row> {
        self.state.lock().tables.select(table, is_wanted)
    }
}

impl Connection {
    /// The process has ended, or is killed.
    pub fn cut(&self) {
        self.is_cut.store(true, Ordering::Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.is_cut.load(Ordering::Relaxed) { Err(Error::failure("the process is dead")) } else { Ok(()) }
    }

    /// Says whether the history had a fault left for that.
    pub fn crash_sometimes(&self) -> bool {
        self.server.take_fault().then(|| self.cut()).is_some()
    }

    /// False if the store is embedded, and another process has it.
    pub fn lock(&self) -> bool {
        let lock = &mut self.server.state.lock().lock;
        let is_others =
            |holder: Arc<AtomicBool>| !holder.load(Ordering::Relaxed) && !Arc::ptr_eq(&holder, &self.is_cut);
        let is_free = !self.server.transactional || !lock.upgrade().is_some_and(is_others);
        if is_free {
            *lock = Arc::downgrade(&self.is_cut);
        }
        is_free
    }

    /// Sends mutations, or none for a read. Says whether all took effect.
    fn call(&self, mutations: Vec<Mutation>) -> Result<bool> {
        match self.faults {
            Faults::None => {}
            Faults::Pauses => delay(any(&[0, 0, 0, 0, 0, 0, 20, 600])),
            Faults::All if mutations.is_empty() => delay(any(&[0, 0, 0, 2])),
            Faults::All => delay(any(&[0, 0, 2, 2, 15, 120])),
        }
        self.check()?;
        let mut state = self.server.state.lock();
        if state.omission == Some(Omission::WaitForWrites) && state.faults_left > 0 && self.faults == Faults::All {
            let (writes, others) = mutations
                .into_iter()
                .partition(|it| matches!(it, Mutation::Write(table, _) if table.role == TableRole::Windows));
            state.in_flight.push(writes);
            return Ok(state.apply_all(others));
        }
        match (self.faults == Faults::All).then(|| state.next_fault(&mutations)).flatten() {
            None => Ok(state.apply_all(mutations)),
            Some(Fault::Pause) => {
                let mut before = mutations;
                let after =
                    before.split_off(fastrand::usize(..=before.len()) * usize::from(!self.server.transactional));
                let applied = state.apply_all(before);
                drop(state);
                delay(any(&[300, 2000, 12_000]));
                // HBase goes on with a call whose caller has died.
                if self.server.transactional {
                    self.check()?;
                }
                Ok(self.server.state.lock().apply_all(after) && applied)
            }
            Some(fault) => {
                tell(format_args!("has the fault {fault:?}"));
                if !self.server.transactional {
                    state.scatter(mutations);
                } else if fastrand::bool() {
                    state.apply_all(mutations);
                }
                if fault == Fault::Crash {
                    self.cut();
                }
                Err(Error::unavailable("the store gave no answer"))
            }
        }
    }

    fn read(&self, table: &Table, is_wanted: impl Fn(&Row) -> bool) -> Result<Vec<Row>> {
        self.call(Vec::new()).map(|_| self.server.select(table, is_wanted))
    }
}

/// Any row of a scan may be the last before a fault.
fn deliver(connection: &Connection, rows: Vec<Row>, visit: Visit<'_>) -> Result<()> {
    for row in rows {
        if visit(row).is_break() {
            break;
        }
        connection.call(Vec::new())?;
    }
    Ok(())
}

impl Store for Connection {
    fn write(&self, rows: &[Rows], stamp: Millis) -> Result<()> {
        let has_answer = |rows: &Rows| rows.iter().any(|write| write.key.ends_with(keys::ANSWER.as_bytes()));
        assert!(rows.len() == 1 || !rows.iter().any(has_answer), "an answer may land before the rest of its commit");
        self.call(writes(rows, stamp)).map(drop)
    }

    fn get(&self, table: &Table, keys: &[String]) -> Result<Vec<Option<Row>>> {
        self.call(Vec::new())?;
        let state = self.server.state.lock();
        Ok(keys.iter().map(|key| state.tables.row(table, key)).collect())
    }

    fn scan(&self, table: &Table, keys: Range<&str>, visit: Visit<'_>) -> Result<()> {
        deliver(self, self.read(table, |row| keys.contains(&row.key.as_str()))?, visit)
    }

    fn list(&self, keys: Range<&str>) -> Result<Vec<String>> {
        let rows = self.read(&Table::system(), |row| keys.contains(&row.key.as_str()))?;
        Ok(rows.into_iter().map(|row| row.key).collect())
    }

    fn scan_events(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        let time = |row: &Row| row.cells().int(ods::EVENT_TIME).unwrap();
        let mut rows = self.read(table, |row| period.contains(&time(row)))?;
        rows.sort_by_key(time);
        deliver(self, rows, visit)
    }

    fn scan_events_unordered(&self, table: &Table, period: Range<Millis>, visit: Visit<'_>) -> Result<()> {
        let mut rows = self.read(table, |row| period.contains(&row.cells().int(ods::EVENT_TIME).unwrap()))?;
        fastrand::Rng::with_seed(period.start as u64).shuffle(&mut rows);
        deliver(self, rows, visit)
    }

    fn unordered_pays_from(&self) -> Option<u64> {
        (!self.server.transactional).then_some(4)
    }

    fn swap(&self, key: &str, expected: Option<&[u8]>, new: &[u8], with: &[Rows], stamp: Millis) -> Result<bool> {
        assert!(with.is_empty() || self.server.transactional, "only a transaction can write rows in a swap");
        let (key, expected, new) = (key.into(), expected.map(Vec::from), new.into());
        let mut with = with.to_vec();
        with.iter_mut().for_each(Rows::sort_dedup);
        self.call(vec![Mutation::Swap { key, expected, new, with: writes(&with, stamp) }])
    }

    fn is_transactional(&self) -> bool {
        self.server.transactional
    }

    fn describe(&self) -> String {
        "the simulated store".into()
    }
}
