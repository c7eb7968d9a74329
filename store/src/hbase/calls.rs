//! Cuts a table's rows into calls, and makes several calls at once.

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use weir_schemas::rows::{Rows, Write};
use weir_schemas::{Error, Result};

use super::cells::Codec;
use super::transport::{Batch, Mutation};

pub const CALL_ROWS: usize = 2000;
pub const CALL_BYTES: usize = 4 << 20;
const CALL_CELLS: usize = 16_000;
/// So many rows are brought into the processor's cache together, before they are encoded.
const WARM_ROWS: usize = 32;

/// Some rows of one table, in the order in which HBase keeps them.
pub struct Call<'a> {
    pub codec: &'a Codec<'a>,
    rows: &'a Rows,
    /// The salt byte of each, and its place in `rows`.
    places: Vec<(u8, usize)>,
}

impl Batch for Call<'_> {
    fn len(&self) -> usize {
        self.places.len()
    }

    fn key(&self, row: usize) -> Cow<'_, [u8]> {
        let (bucket, place) = self.places[row];
        self.codec.stored_key(bucket, self.rows.get(place).key)
    }

    fn visit(&self, rows: &[usize], visit: &mut dyn FnMut(&[u8], Mutation<'_>)) {
        for chunk in rows.chunks(WARM_ROWS) {
            for row in chunk {
                self.rows.get(self.places[*row].1).warm();
            }
            for row in chunk {
                let (bucket, place) = self.places[*row];
                self.codec.encode(bucket, self.rows.get(place), visit);
            }
        }
    }
}

/// Whether it deletes a key that no row can have.
fn is_void_delete(codec: &Codec<'_>, write: &Write<'_>) -> bool {
    write.is_delete() && !codec.takes_key(write.key)
}

/// Fails if HBase must refuse one of the rows.
pub fn cut<'a>(codec: &'a Codec<'a>, rows: &'a Rows) -> Result<Vec<Call<'a>>> {
    let mut order = Vec::with_capacity(rows.len());
    for (place, write) in rows.iter().enumerate().filter(|(_, write)| !is_void_delete(codec, write)) {
        codec.check(write)?;
        order.push((codec.bucket(write.key), place));
    }
    order.sort_unstable();
    let most_rows = CALL_ROWS.min(CALL_CELLS / codec.cells_per_row());
    let (mut calls, mut bytes) = (Vec::<Call<'_>>::new(), 0);
    for (bucket, place) in order {
        let write = rows.get(place);
        let size = write.key.len() + write.cells.len() + write.state.len();
        bytes += size;
        match calls.last_mut() {
            Some(call) if call.len() < most_rows && bytes <= CALL_BYTES => call.places.push((bucket, place)),
            _ => {
                calls.push(Call { codec, rows, places: vec![(bucket, place)] });
                bytes = size;
            }
        }
    }
    Ok(calls)
}

/// Gives the results in the order of the jobs. After a failure no further job is started.
pub fn in_parallel<J: Sync, R: Send>(
    threads: usize,
    jobs: &[J],
    work: impl Fn(&J) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = places.map_while(|place| Some(work(jobs.get(place)?).map(|result| (place, result))));
        done.collect::<Result<Vec<_>>>().inspect_err(|_| next.store(jobs.len(), Ordering::Relaxed))
    };
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..jobs.len().min(threads)).map(|_| scope.spawn(worker)).collect();
        let mut done = worker()?;
        for other in others {
            done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok::<_, Error>(done)
    })?;
    done.sort_unstable_by_key(|(place, _)| *place);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}
