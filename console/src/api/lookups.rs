//! Pages of events, windows, alerts and rejects. A page is bounded in rows and in bytes, and says where the next starts.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use axum::http::HeaderName;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use weir_ingest::record::Reason;
use weir_runtime::query::late::too_late;
use weir_runtime::query::lookup::{Filter, Lookup, RowKind, csv_line, json_object};
use weir_schemas::config::Config;
use weir_schemas::packed::Datum;
use weir_schemas::rows::Row;
use weir_schemas::table::{alert, rejected};
use weir_schemas::time::span::{MINUTE, SECOND};
use weir_schemas::time::zone::{CENTURY, TextTime, now};
use weir_schemas::{Error, Result};
use weir_store::Store;

use super::time::period;
use crate::app::{App, Pool, Shared};
use crate::openapi::{Output, Schemas, shapes};
use crate::problem::Reply;

const DEFAULT_LIMIT: usize = 100;
pub const LARGEST_LIMIT: usize = 5000;
pub const LARGEST_PAGE_BYTES: usize = 8 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    /// The period's start: ISO 8601, epoch milliseconds, `now`, or a time ago such as `-2h`.
    from: Option<String>,
    /// The period ends before this.
    to: Option<String>,
    /// For windows and alerts, the key. For rejects, text in the payload.
    principal: Option<String>,
    /// The key, as the column `principals` shows it. For events, name the `aggregation` too.
    key: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// For windows the default is the first.
    aggregation: Option<String>,
    #[schemars(extend("enum" = Reason::ALL.map(Reason::name)))]
    reason: Option<String>,
    replayed: Option<bool>,
    state: Option<AlertState>,
    /// A workflow's id.
    workflow: Option<u64>,
    /// The default is 100.
    #[schemars(range(min = 1, max = LARGEST_LIMIT))]
    limit: Option<usize>,
    /// The `next` of the page before.
    cursor: Option<String>,
    /// The default is `json`. With `csv`, the next cursor is in the header `Weir-Next`, ready for a URL.
    #[serde(default)]
    format: Format,
    /// The default is `oldest`.
    #[serde(default)]
    order: Order,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Rows,
    Csv,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Oldest,
    Newest,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum AlertState {
    Firing,
    Resolved,
}

/// One page of rows.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{R}Page", bound = "R: JsonSchema")]
#[serde(bound = "")]
struct PageBody<R> {
    // Events keep their numbers digit for digit, so rows stay text.
    #[schemars(with = "Vec<R>")]
    items: Vec<Box<RawValue>>,
    /// The `cursor` of the next page; null on the last.
    next: Option<String>,
    #[serde(skip)]
    shape: PhantomData<R>,
}

/// A page of rows that have the shape `R`, as JSON or as CSV.
pub struct Listing<R>(Response, PhantomData<fn() -> R>);

impl<R> IntoResponse for Listing<R> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<R: JsonSchema> Output for Listing<R> {
    fn content(schemas: &mut Schemas) -> Value {
        let mut content = Json::<PageBody<R>>::content(schemas);
        content["text/csv"] = json!({"schema": {"type": "string"}});
        content
    }
}

pub async fn events(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Listing<shapes::Event>> {
    list(app, RowKind::Events, asked).await
}

pub async fn windows(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Listing<shapes::Window>> {
    list(app, RowKind::Windows, asked).await
}

pub async fn alerts(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Listing<shapes::Alert>> {
    list(app, RowKind::Alerts, asked).await
}

pub async fn rejects(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Listing<shapes::Reject>> {
    list(app, RowKind::Rejects, asked).await
}

pub fn limit(asked: Option<usize>) -> Result<usize> {
    let limit = asked.unwrap_or(DEFAULT_LIMIT);
    if !(1..=LARGEST_LIMIT).contains(&limit) {
        return Err(Error::usage(format!("`limit` must be from 1 to {LARGEST_LIMIT}")));
    }
    Ok(limit)
}

async fn list<R: 'static>(app: Arc<App>, subject: RowKind, asked: Asked) -> Reply<Listing<R>> {
    let listed = app.work(Pool::Scans, move |app| {
        asked.check(subject)?;
        let filter = Filter {
            period: period(&app.config, asked.from.as_deref(), asked.to.as_deref())?,
            principal: asked.principal.clone(),
            event_type: asked.event_type.clone(),
            aggregation: asked.aggregation.clone(),
            reason: asked.reason.clone(),
            after: if asked.order == Order::Oldest { asked.cursor.clone() } else { None },
        };
        let lookup = Lookup::new(&app.config, subject, filter.clone())?.with_key(asked.key.as_deref())?;
        let store = app.store()?;
        let mut page = Page { limit: limit(asked.limit)?, rows: VecDeque::new(), bytes: 0, has_more: false };
        match asked.order {
            Order::Oldest => lookup.scan(&*store, &mut |row| {
                if asked.wants(&row) {
                    page.insert(page.rows.len(), row);
                }
                if page.has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?,
            Order::Newest => fill_backwards(&mut page, &app.config, &*store, subject, filter.clone(), &asked)?,
        }
        let next = page.next();
        let rows = Vec::from(page.rows);
        let mut items: Vec<_> = match asked.format {
            Format::Csv => return Ok(Listing(csv(&lookup, &rows, next), PhantomData)),
            Format::Json => rows.iter().map(|row| lookup.json(row.clone())).collect(),
            Format::Rows => {
                let names = lookup.names();
                rows.iter().map(|row| json_object(&names, &lookup.values(row))).collect()
            }
        };
        if let (RowKind::Events, Format::Rows, Some(aggregation)) = (subject, asked.format, lookup.aggregation()) {
            let marks = too_late(&app.config, &*store, aggregation, &filter.period, &rows)?;
            for (item, mark) in items.iter_mut().zip(marks) {
                if let Some(mark) = mark {
                    // Each item is an object with fields, so one more goes before its closing brace.
                    item.insert_str(item.len() - 1, &format!(r#","tooLate":{}"#, json!(mark)));
                }
            }
        }
        let items = items.into_iter().map(raw_json).collect::<Result<_>>()?;
        Ok(Listing(Json(PageBody::<R> { items, next, shape: PhantomData }).into_response(), PhantomData))
    });
    listed.await
}

impl Asked {
    fn check(&self, subject: RowKind) -> Result<()> {
        let misplaced = match subject {
            RowKind::Events | RowKind::Windows if self.order == Order::Newest => "`order` is for alerts and rejects",
            _ if subject != RowKind::Rejects && self.replayed.is_some() => "`replayed` is for rejects",
            _ if subject != RowKind::Alerts && (self.state.is_some() || self.workflow.is_some()) => {
                "`state` and `workflow` are for alerts"
            }
            _ => return Ok(()),
        };
        Err(Error::usage(misplaced))
    }

    fn wants(&self, row: &Row) -> bool {
        let cells = row.cells();
        self.replayed.is_none_or(|replayed| replayed == cells.int(rejected::REPLAYED_AT).is_some())
            && self.state.is_none_or(|state| (state == AlertState::Resolved) == cells.int(alert::RESOLVED_AT).is_some())
            && self.workflow.is_none_or(|id| cells.text(alert::WORKFLOW_VERSION).starts_with(&format!("{id}:")))
    }
}

/// Stores scan forwards only, so this reads ever longer slices of the period, from its end. Keys start with the second.
fn fill_backwards(
    page: &mut Page,
    config: &Config,
    store: &dyn Store,
    subject: RowKind,
    filter: Filter,
    asked: &Asked,
) -> Result<()> {
    let mut end = filter.period.end;
    if let Some(cursor) = &asked.cursor {
        let wrong = || Error::usage(format!("`{cursor}` is not the `next` of a page"));
        let second = cursor.get(..12).and_then(TextTime::parse).ok_or_else(wrong)?;
        end = end.min(second - if subject == RowKind::Rejects { config.offset() } else { 0 } + SECOND);
    }
    let mut reach = 10 * MINUTE;
    while end > filter.period.start && !page.has_more {
        let start = end.min(now()).saturating_sub(reach) / SECOND * SECOND;
        let start = if start < CENTURY.start { filter.period.start } else { start.max(filter.period.start) };
        let place = page.rows.len();
        let slice = Lookup::new(config, subject, Filter { period: start..end, ..filter.clone() })?;
        slice.with_key(asked.key.as_deref())?.scan(store, &mut |row| {
            if asked.wants(&row) && asked.cursor.as_ref().is_none_or(|cursor| row.key < *cursor) {
                page.insert(place, row);
            }
            ControlFlow::Continue(())
        })?;
        end = start;
        reach *= 4;
    }
    Ok(())
}

struct Page {
    limit: usize,
    rows: VecDeque<Row>,
    bytes: usize,
    has_more: bool,
}

impl Page {
    /// What no longer fits falls off the end.
    fn insert(&mut self, place: usize, row: Row) {
        self.bytes += row.cells.len();
        self.rows.insert(place, row);
        while self.rows.len() > self.limit || self.rows.len() > 1 && self.bytes > LARGEST_PAGE_BYTES {
            self.bytes -= self.rows.pop_back().map_or(0, |row| row.cells.len());
            self.has_more = true;
        }
    }

    /// The cursor of the next page.
    fn next(&self) -> Option<String> {
        if self.has_more { self.rows.back().map(|row| row.key.clone()) } else { None }
    }
}

fn csv(lookup: &Lookup<'_>, rows: &[Row], next: Option<String>) -> Response {
    let header: Vec<_> = lookup.names().into_iter().map(Datum::Text).collect();
    let mut text = csv_line(&header) + "\r\n";
    for row in rows {
        text += &(csv_line(&lookup.values(row)) + "\r\n");
    }
    let next = next.map(|next| utf8_percent_encode(&next, NON_ALPHANUMERIC).to_string());
    let next = next.map(|next| [(HeaderName::from_static("weir-next"), next)]);
    ([(CONTENT_TYPE, "text/csv; charset=utf-8")], next, text).into_response()
}

pub fn raw_json(row: String) -> Result<Box<RawValue>> {
    RawValue::from_string(row).map_err(|cause| Error::failure("a stored row is not JSON").detail(cause))
}
