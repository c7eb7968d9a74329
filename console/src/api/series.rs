//! The types and keys to choose from: those with rows in an aggregation's newest windows.

use std::collections::{BTreeSet, HashSet};
use std::ops::ControlFlow;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::json;
use weir_runtime::lookup::{Filter, Lookup, Subject};
use weir_runtime::snapshot::Snapshot;
use weir_schemas::grid::Index;
use weir_schemas::table::dws;

use super::lookups::limit;
use crate::app::{App, Pool, Shared};
use crate::problem::Reply;

const RECENT_WINDOWS: Index = 24;
const MOST_ROWS_READ: usize = 50_000;
const MOST_TYPES: usize = 1000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Asked {
    aggregation: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    #[serde(default)]
    contains: String,
    limit: Option<usize>,
}

pub async fn list(State(app): Shared, Query(asked): Query<Asked>) -> Reply {
    app.work(Pool::Scans, move |app| recent(app, &asked)).await
}

fn recent(app: &App, asked: &Asked) -> Reply {
    let (limit, store) = (limit(asked.limit)?, app.store()?);
    let lookup = |period| {
        Lookup::new(
            &app.config,
            Subject::Windows,
            Filter { period, aggregation: asked.aggregation.clone(), ..Filter::default() },
        )
    };
    // This also refuses an unknown aggregation.
    lookup(0..0)?;
    let named = app.config.aggregations.iter().find(|each| asked.aggregation.as_ref() == Some(&each.name));
    let aggregation = named.unwrap_or(&app.config.aggregations[0]);
    let grid = app.config.grid(aggregation);
    let newest = Snapshot::read(&*store)?.windows().get(&aggregation.name).and_then(|frontier| frontier.newest);

    let (mut items, mut types, mut seen) = (Vec::new(), BTreeSet::new(), HashSet::new());
    let (mut rows_read, mut truncated) = (0, false);
    for index in newest.into_iter().flat_map(|newest| (newest + 1 - RECENT_WINDOWS..=newest).rev()) {
        lookup(grid.start(index)..grid.start(index + 1))?.scan(&*store, &mut |row| {
            let cells = row.cells();
            let (event_type, key) = (cells.text(dws::TYPE), cells.text(dws::PRINCIPALS));
            if types.len() < MOST_TYPES && !types.contains(event_type) {
                types.insert(event_type.to_owned());
            }
            let series = row.key.split_once(':').unwrap_or_default().1;
            let is_wanted =
                asked.event_type.as_ref().is_none_or(|it| it == event_type) && key.contains(&asked.contains);
            if is_wanted && !seen.contains(series) {
                truncated |= items.len() == limit;
                if !truncated {
                    seen.insert(series.to_owned());
                    items.push(json!({"type": event_type, "key": key, "windowStart": grid.start(index),
                        "count": cells.int(dws::COUNT)}));
                }
            }
            rows_read += 1;
            if rows_read < MOST_ROWS_READ { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        if rows_read >= MOST_ROWS_READ {
            truncated = true;
            break;
        }
    }
    Ok(Json(json!({"items": items, "types": types, "truncated": truncated})))
}
