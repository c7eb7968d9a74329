//! The bare HBase loop: each sorted batch is cut into ten calls, which four connections send with the WAL on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use anyhow::{Result, anyhow};
use hbase_thrift::hbase::{BatchMutation, Mutation, THbaseSyncClient};
use weir_schemas::rows::{Rows, Write};

use crate::events;
use crate::gateway::{self, CONNECTIONS, Ods};

const CALLS_PER_BATCH: usize = 10;

type Call = (Arc<Rows>, Range<usize>);

/// Returns the number of events, once HBase has acknowledged all their rows.
pub fn file(file: &Path, ods: &Ods) -> Result<usize> {
    thread::scope(|scope| {
        let connection = |_| {
            let (queue, calls) = mpsc::sync_channel(CALLS_PER_BATCH.div_ceil(CONNECTIONS));
            (queue, scope.spawn(|| send(calls, ods)))
        };
        let (queues, workers): (Vec<_>, Vec<_>) = (0..CONNECTIONS).map(connection).unzip();
        let mut turns = queues.iter().cycle();
        let events = events::in_batches(file, |rows| {
            let rows = Arc::new(rows);
            let start = |call| rows.len() * call / CALLS_PER_BATCH;
            (0..CALLS_PER_BATCH).zip(&mut turns).try_for_each(|(call, queue)| {
                queue.send((rows.clone(), start(call)..start(call + 1))).map_err(|_| anyhow!("a connection ended"))
            })
        });
        drop(queues);
        workers.into_iter().try_for_each(gateway::join)?;
        events
    })
}

fn send(calls: Receiver<Call>, ods: &Ods) -> Result<()> {
    let mut client = ods.connect()?;
    for (rows, part) in calls {
        let puts = part.map(|index| put(rows.get(index))).collect();
        client.mutate_rows(ods.table(), puts, BTreeMap::new()).map_err(gateway::refused)?;
    }
    Ok(())
}

fn put(row: Write<'_>) -> BatchMutation {
    let cell = |column: &[u8], value: &[u8]| Mutation {
        is_delete: Some(false),
        column: Some(column.into()),
        value: Some(value.into()),
        write_to_w_a_l: Some(true),
    };
    let cells = vec![cell(b"info:\0\0\0\0", b"x"), cell(b"info:1", row.cells)];
    BatchMutation { row: Some(row.key.into()), mutations: Some(cells) }
}
