//! Records on their way into the live run. A 2xx answer is given only once they are durable.

use std::collections::HashSet;
use std::io::Cursor;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use weir_ingest::files::Reader;
use weir_ingest::parse::Parser;
use weir_ingest::record::{Item, Position, Record};
use weir_runtime::counts::Counts;
use weir_runtime::live::{Handle, Refusal, Submission};
use weir_runtime::replay::{is_replayed, reread};
use weir_schemas::table::Tables;
use weir_schemas::zone::now;
use weir_schemas::{Error, ErrorKind};

use super::workflows::unprocessable;
use crate::app::{App, Pool, Shared};
use crate::guard::busy;
use crate::problem::{Problem, Reply, parse};

/// A body is one commit. These bound one that is compressed, or is made of tiny records.
const MOST_RECORDS: usize = 100_000;
const MOST_PARSED_BYTES: usize = 32 << 20;
const MOST_REJECTS_SHOWN: usize = 20;
const CHUNK: usize = 64 << 10;
const RECEIPT_PATIENCE: Duration = Duration::from_secs(30);

pub async fn send(State(app): Shared, body: Bytes) -> Reply {
    taker(&app)?;
    let submitted = app.work(Pool::Parsing, move |app| {
        let record = record_of(body, app.parser()?)?;
        let rejects = rejects_in(&record.items);
        Ok((submit(app, Submission::Record(record), None)?, rejects))
    });
    let (receipt, rejects) = submitted.await?;
    answer(receipt, rejects).await
}

/// A body is read as a file is.
fn record_of(body: Bytes, parser: &Parser) -> Reply<Record> {
    let unreadable =
        |error: Error| Error { kind: ErrorKind::Usage, message: "the body cannot be read".into(), hint: None, ..error };
    let chunk = CHUNK.min(body.len() + 1);
    let mut reader = Reader::new("http", Box::new(Cursor::new(body)), chunk, false).map_err(unreadable)?;
    let (mut whole, mut bytes) = (Record { next: Position::default(), received: now(), items: Default::default() }, 0);
    while let Some(record) = reader.read(parser, || whole.received).map_err(unreadable)? {
        bytes += record.bytes();
        whole.items.extend(record.items);
        if whole.items.len() > MOST_RECORDS || bytes > MOST_PARSED_BYTES {
            let message =
                format!("the body holds over {MOST_RECORDS} records, or {} MiB of rows", MOST_PARSED_BYTES >> 20);
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message).hint("send less at a time"));
        }
    }
    if whole.items.is_empty() {
        whole.items.push(Item::Empty);
    }
    Ok(whole)
}

fn rejects_in(items: &[Item]) -> Vec<Value> {
    let rejects = items.iter().filter_map(|item| if let Item::Reject(reject) = item { Some(reject) } else { None });
    let shown = rejects.take(MOST_REJECTS_SHOWN);
    shown
        .map(|reject| json!({"reason": reject.reason.name(), "detail": reject.detail, "origin": reject.origin}))
        .collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Correction {
    payload: Option<String>,
}

/// The sole right to replay one reject. It is taken before the row is read, and given up only once the row has its
/// `replayedAt`, so no two requests can both find it unreplayed.
struct Claim {
    row: String,
    all: Arc<Mutex<HashSet<String>>>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.all.lock().remove(&self.row);
    }
}

pub async fn replay(State(app): Shared, Path(row): Path<String>, body: Bytes) -> Reply {
    let receipt = app.work(Pool::Calls, move |app| {
        let Correction { payload } = parse(&body)?;
        taker(app)?;
        let taken = |when| Problem::new(StatusCode::CONFLICT, format!("the reject {row} {when} replayed"));
        if !app.replaying.lock().insert(row.clone()) {
            return Err(taken("is being"));
        }
        let claim = Claim { row: row.clone(), all: app.replaying.clone() };
        let reject = app.store()?.get(&Tables::of(&app.config).rejects, std::slice::from_ref(&row))?.pop().flatten();
        let reject = reject.ok_or_else(|| Problem::new(StatusCode::NOT_FOUND, format!("there is no reject {row}")))?;
        if is_replayed(&reject) {
            return Err(taken("has been"));
        }
        let items = reread(app.parser()?, &reject, payload.as_ref().map(String::as_bytes)).map_err(|again| {
            unprocessable(
                Error::usage(format!("it is still rejected, as {}", again.reason.name())).detail(again.detail),
            )
        })?;
        submit(app, Submission::Replay { reject: Box::new(reject), items }, Some(claim))
    });
    answer(receipt.await?, Vec::new()).await
}

/// The run, if it takes records.
fn taker(app: &App) -> Reply<&Handle> {
    let (message, hint) = match &app.run {
        _ if app.config.cluster.is_some() => {
            ("a cluster takes events only from Kafka", "send them to its source topic")
        }
        None => ("`weir serve` has no pipeline, so it takes no events", "send them to `weir run --listen`"),
        Some(run) if run.stopping_for().is_some() => ("weir is stopping", "send them again once it is back"),
        Some(run) if run.is_working() => return Ok(run),
        Some(run) if run.is_standing_by() => ("this process is a standby", "send them to the one that holds the store"),
        Some(_) => ("weir is starting", "send them again"),
    };
    Err(Error::unavailable(message).hint(hint).into())
}

/// `claim` lasts until the run is done with the submission, even if the client leaves.
fn submit(app: &App, submission: Submission, claim: Option<Claim>) -> Reply<oneshot::Receiver<Counts>> {
    let (done, receipt) = oneshot::channel();
    let tell = move |counts| {
        drop(claim);
        let _ = done.send(counts);
    };
    match taker(app)?.submit(submission, Box::new(tell)) {
        Ok(()) => Ok(receipt),
        Err(Refusal::Busy) => Err(busy()),
        Err(Refusal::NotTaking) => Err(Error::unavailable("the run is ending, and took nothing").into()),
    }
}

async fn answer(receipt: oneshot::Receiver<Counts>, rejects: Vec<Value>) -> Reply {
    let cause = match tokio::time::timeout(RECEIPT_PATIENCE, receipt).await {
        Ok(Ok(Counts { read, stored, duplicate, rejected, empty, .. })) => {
            return Ok(Json(json!({"read": read, "stored": stored, "duplicate": duplicate, "rejected": rejected,
                "empty": empty, "rejects": rejects})));
        }
        Ok(Err(_)) => "the run ended first",
        Err(_) => "the store has not confirmed them within 30 s",
    };
    let unknown = Error::unavailable("the records may or may not be stored").detail(cause);
    Err(unknown.hint("send them again: an event that has an id is stored once").into())
}
