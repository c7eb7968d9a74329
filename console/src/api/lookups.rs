//! Pages of events, windows, alerts and rejects. A page is bounded in rows and in bytes, and says where the next starts.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::HeaderName;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use weir_runtime::lookup::{Filter, Lookup, Subject, csv_line, json_object};
use weir_schemas::config::Config;
use weir_schemas::packed::Datum;
use weir_schemas::rows::Row;
use weir_schemas::span::{MINUTE, SECOND};
use weir_schemas::table::{alert, rejected};
use weir_schemas::zone::{CENTURY, TextTime, now};
use weir_schemas::{Error, Millis, Result, moment};
use weir_store::Store;

use crate::app::{App, Pool, Shared};
use crate::problem::Reply;

const DEFAULT_LIMIT: usize = 100;
const LARGEST_LIMIT: usize = 5000;
const LARGEST_PAGE_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    from: Option<String>,
    to: Option<String>,
    principal: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    aggregation: Option<String>,
    reason: Option<String>,
    replayed: Option<bool>,
    state: Option<AlertState>,
    workflow: Option<u64>,
    limit: Option<usize>,
    cursor: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    order: Order,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Json,
    Rows,
    Csv,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Oldest,
    Newest,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AlertState {
    Firing,
    Resolved,
}

pub async fn events(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Response> {
    list(app, Subject::Events, asked).await
}

pub async fn windows(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Response> {
    list(app, Subject::Windows, asked).await
}

pub async fn alerts(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Response> {
    list(app, Subject::Alerts, asked).await
}

pub async fn rejects(State(app): Shared, Query(asked): Query<Asked>) -> Reply<Response> {
    list(app, Subject::Rejects, asked).await
}

pub fn limit(asked: Option<usize>) -> Result<usize> {
    let wrong = || Error::usage(format!("`limit` must be from 1 to {LARGEST_LIMIT}"));
    Some(asked.unwrap_or(DEFAULT_LIMIT)).filter(|limit| (1..=LARGEST_LIMIT).contains(limit)).ok_or_else(wrong)
}

pub fn period(config: &Config, from: Option<&str>, to: Option<&str>) -> Result<Range<Millis>> {
    let end = |name, text: Option<&str>| {
        text.map(str::parse).transpose().map_err(|problem| Error::usage(format!("{name}: {problem}")))
    };
    moment::period(end("from", from)?, end("to", to)?, config.offset(), now())
}

async fn list(app: Arc<App>, subject: Subject, asked: Asked) -> Reply<Response> {
    let listed = app.work(Pool::Scans, move |app| {
        asked.check(subject)?;
        let filter = Filter {
            period: period(&app.config, asked.from.as_deref(), asked.to.as_deref())?,
            principal: asked.principal.clone(),
            event_type: asked.event_type.clone(),
            aggregation: asked.aggregation.clone(),
            reason: asked.reason.clone(),
            after: asked.cursor.clone().filter(|_| asked.order == Order::Oldest),
        };
        let lookup = Lookup::new(&app.config, subject, filter.clone())?;
        let mut page = Page { limit: limit(asked.limit)?, rows: VecDeque::new(), bytes: 0, has_more: false };
        match asked.order {
            Order::Oldest => lookup.scan(&*app.store()?, &mut |row| {
                if asked.wants(&row) {
                    page.insert(page.rows.len(), row);
                }
                if page.has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?,
            Order::Newest => fill_backwards(&mut page, &app.config, &*app.store()?, subject, filter, &asked)?,
        }
        Ok(page.render(&lookup, asked.format))
    });
    listed.await
}

impl Asked {
    fn check(&self, subject: Subject) -> Result<()> {
        let misplaced = match subject {
            Subject::Events | Subject::Windows if self.order == Order::Newest => "`order` is for alerts and rejects",
            _ if subject != Subject::Rejects && self.replayed.is_some() => "`replayed` is for rejects",
            _ if subject != Subject::Alerts && (self.state.is_some() || self.workflow.is_some()) => {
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
    subject: Subject,
    filter: Filter,
    asked: &Asked,
) -> Result<()> {
    let mut end = filter.period.end;
    if let Some(cursor) = &asked.cursor {
        let wrong = || Error::usage(format!("`{cursor}` is not the `next` of a page"));
        let second = cursor.get(..12).and_then(TextTime::parse).ok_or_else(wrong)?;
        end = end.min(second - if subject == Subject::Rejects { config.offset() } else { 0 } + SECOND);
    }
    let mut reach = 10 * MINUTE;
    while end > filter.period.start && !page.has_more {
        let start = end.min(now()).saturating_sub(reach) / SECOND * SECOND;
        let start = if start < CENTURY.start { filter.period.start } else { start.max(filter.period.start) };
        let place = page.rows.len();
        Lookup::new(config, subject, Filter { period: start..end, ..filter.clone() })?.scan(store, &mut |row| {
            if asked.wants(&row) && asked.cursor.as_ref().is_none_or(|cursor| row.key < *cursor) {
                page.insert(place, row);
            }
            ControlFlow::Continue(())
        })?;
        (end, reach) = (start, reach * 4);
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

    fn render(self, lookup: &Lookup<'_>, format: Format) -> Response {
        let next = self.rows.back().filter(|_| self.has_more).map(|row| row.key.clone());
        let (names, rows) = (lookup.names(), self.rows.into_iter());
        let items: Vec<_> = match format {
            Format::Json => rows.map(|row| lookup.json(row)).collect(),
            Format::Rows => rows.map(|row| json_object(&names, &lookup.values(&row))).collect(),
            Format::Csv => {
                let lines = [names.into_iter().map(Datum::Text).collect()].into_iter();
                let lines = lines.chain(rows.map(|row| lookup.values(&row))).map(|values| csv_line(&values) + "\r\n");
                let next = next.map(|next| utf8_percent_encode(&next, NON_ALPHANUMERIC).to_string());
                let next = next.map(|next| [(HeaderName::from_static("weir-next"), next)]);
                return ([(CONTENT_TYPE, "text/csv; charset=utf-8")], next, lines.collect::<String>()).into_response();
            }
        };
        // Events keep their numbers digit for digit, so they are not parsed again.
        let body = format!(r#"{{"items":[{}],"next":{}}}"#, items.join(","), json!(next));
        ([(CONTENT_TYPE, "application/json")], body).into_response()
    }
}
