//! The store in memory, made to fail as HBase does.
//!
//! A call that gives no answer may have landed whole, in part or not at all, and what is left of it may land at any later time.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use parking_lot::Mutex;
use weir_schemas::rows::{Row, Rows};
use weir_schemas::table::{Table, TableRole, ods};
use weir_schemas::{Error, Millis, Result};
use weir_store::memory::MemoryStore;
use weir_store::{Store, Visit};

use super::{Omission, one_in, pick};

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

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    /// The caller dies in the call.
    Crash,
    NoAnswer,
    /// The caller stands still, before or after the call lands, while the world goes on.
    Pause,
}

struct State {
    rng: Rng,
    tables: MemoryStore,
    in_flight: Vec<Vec<Mutation>>,
    faults_left: u32,
    /// One call in this many has a fault.
    fault_rate: u32,
    arrivals: Millis,
    omission: Option<Omission>,
}

pub struct Server {
    state: Mutex<State>,
    transactional: bool,
}

/// One process's way to the server.
pub struct Connection {
    server: Arc<Server>,
    /// What happens while this process is paused. With none, the connection has no faults.
    meanwhile: Option<Box<dyn Fn() + Send + Sync>>,
    /// Whether it has no fault but pauses, which are then frequent.
    only_pauses: bool,
    crashed: AtomicBool,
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
                let old = self.tables.row(&table, &row.key);
                let overwrites = table.role == TableRole::Events && old.is_some_and(|old| old.cells != row.cells);
                assert!(!overwrites, "another event is written to the ODS row {}", row.key);
                self.tables.put(&table, row);
                true
            }
            Mutation::Swap { key, expected, new, with } => {
                let system = Table::system();
                let found = self.tables.row(&system, &key).map(|row| row.state);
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
        let late = self.in_flight.swap_remove(self.rng.usize(..self.in_flight.len()));
        self.apply_all(late);
    }

    fn next_fault(&mut self) -> Option<Fault> {
        if !self.in_flight.is_empty() && one_in(&mut self.rng, 30) {
            self.land_one();
        }
        if self.faults_left == 0 || !one_in(&mut self.rng, self.fault_rate) {
            return None;
        }
        self.faults_left -= 1;
        Some(pick(&mut self.rng, &[Fault::Crash, Fault::NoAnswer, Fault::NoAnswer, Fault::Pause]))
    }

    /// Each part of a call that gave no answer lands now, later or never.
    fn scatter(&mut self, mutations: Vec<Mutation>) {
        let mut later = Vec::new();
        for mutation in mutations {
            match self.rng.u8(..3) {
                0 => _ = self.apply(mutation),
                1 => later.push(mutation),
                _ => {}
            }
        }
        self.in_flight.push(later);
    }
}

impl Server {
    pub fn new(mut rng: Rng, omission: Option<Omission>) -> Arc<Self> {
        let (transactional, faults_left, fault_rate) =
            (one_in(&mut rng, 6), rng.u32(..25), pick(&mut rng, &[4, 10, 25]));
        let (tables, in_flight, arrivals) = Default::default();
        let state = Mutex::new(State { rng, tables, in_flight, faults_left, fault_rate, arrivals, omission });
        Arc::new(Self { state, transactional })
    }

    /// A connection with every fault.
    pub fn connect(self: &Arc<Self>, meanwhile: impl Fn() + Send + Sync + 'static) -> Connection {
        Connection { meanwhile: Some(Box::new(meanwhile)), ..self.connect_soundly() }
    }

    /// For a reader beside a live run.
    pub fn connect_slowly(self: &Arc<Self>, meanwhile: impl Fn() + Send + Sync + 'static) -> Connection {
        Connection { only_pauses: true, ..self.connect(meanwhile) }
    }

    pub fn connect_soundly(self: &Arc<Self>) -> Connection {
        Connection { server: self.clone(), meanwhile: None, only_pauses: false, crashed: AtomicBool::new(false) }
    }

    /// Lands all that is still on its way.
    pub fn quiesce(&self) {
        let mut state = self.state.lock();
        while !state.in_flight.is_empty() {
            state.land_one();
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
    pub fn has_crashed(&self) -> bool {
        self.crashed.load(Ordering::Relaxed)
    }

    /// Sends mutations, or none for a read. Says whether all took effect.
    fn call(&self, mutations: Vec<Mutation>) -> Result<bool> {
        if self.has_crashed() {
            return Err(Error::failure("the process is dead"));
        }
        let mut state = self.server.state.lock();
        let Some(meanwhile) = &self.meanwhile else { return Ok(state.apply_all(mutations)) };
        match if self.only_pauses { one_in(&mut state.rng, 8).then_some(Fault::Pause) } else { state.next_fault() } {
            None => Ok(state.apply_all(mutations)),
            Some(Fault::Pause) => {
                let mut before = mutations;
                let after = before.split_off(state.rng.usize(..=before.len()));
                let applied = state.apply_all(before);
                drop(state);
                meanwhile();
                Ok(self.server.state.lock().apply_all(after) && applied)
            }
            Some(fault) => {
                if !self.server.transactional {
                    state.scatter(mutations);
                } else if state.rng.bool() {
                    state.apply_all(mutations);
                }
                self.crashed.store(fault == Fault::Crash, Ordering::Relaxed);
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
