//! The types and keys to choose from: those that an aggregation has rows for.

use std::collections::BTreeSet;

use axum::Json;
use axum::extract::{Query, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_runtime::query::series::{self, Found, Search};
use weir_schemas::Millis;

use super::lookups::{LARGEST_LIMIT, limit};
use crate::app::{Pool, Shared};
use crate::problem::Reply;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SeriesQuery {
    /// The default is the first.
    aggregation: Option<String>,
    #[serde(rename = "type")]
    event_type: Option<String>,
    /// Text in the key. A key that is exactly this comes first.
    #[serde(default)]
    contains: String,
    /// The default is 100.
    #[schemars(range(min = 1, max = LARGEST_LIMIT))]
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SeriesList {
    items: Vec<Series>,
    /// The types of all rows that were read, whether or not they fit the search.
    types: BTreeSet<String>,
    /// Whether more series may fit.
    truncated: bool,
    /// Whether there may be more types.
    more_types: bool,
}

/// One key and type.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Series {
    #[serde(rename = "type")]
    event_type: String,
    key: String,
    /// Of its newest window.
    window_start: Millis,
    /// Events in that window.
    count: i64,
}

pub async fn list(State(app): Shared, Query(query): Query<SeriesQuery>) -> Reply<Json<SeriesList>> {
    let search = Search {
        aggregation: query.aggregation,
        event_type: query.event_type,
        contains: query.contains,
        limit: limit(query.limit)?,
    };
    let found = app.work(Pool::Scans, move |app| Ok(series::search(&app.config, &*app.store()?, &search)?));
    let Found { items: found, types, truncated, more_types } = found.await?;
    let mut items = Vec::new();
    for series::Series { event_type, key, window_start, count } in found {
        items.push(Series { event_type, key, window_start, count });
    }
    Ok(Json(SeriesList { items, types, truncated, more_types }))
}
