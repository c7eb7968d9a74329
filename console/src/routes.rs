//! Every route, with the scope that it needs. A test keeps `openapi.json` in step with this table.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::Method;
use axum::middleware::from_fn_with_state;
use axum::routing::{self, MethodRouter};
use weir_schemas::config::Scope::{self, Admin, Decide, Ingest, Read};

use crate::api::{backtracks, decide, intake, lookups, metrics, probes, series, status, workflows};
use crate::app::App;
use crate::assets;
use crate::guard::{self, Terms};

const LARGEST_BODY: usize = 8 << 20;
/// Decisions are parsed on the threads that serve requests.
const LARGEST_QUESTION: usize = 1 << 20;

#[derive(Clone, Copy)]
enum Needs {
    Nothing,
    Bearer(Scope),
    /// The token may be in the body, so the route checks it.
    OwnCheck(Scope),
}

struct Route {
    path: &'static str,
    method: Method,
    needs: Needs,
    handler: MethodRouter<Arc<App>>,
}

fn get<T: 'static>(path: &'static str, needs: Needs, handler: impl Handler<T, Arc<App>>) -> Route {
    Route { path, method: Method::GET, needs, handler: routing::get(handler) }
}

fn post<T: 'static>(path: &'static str, needs: Needs, handler: impl Handler<T, Arc<App>>) -> Route {
    Route { path, method: Method::POST, needs, handler: routing::post(handler) }
}

fn table() -> Vec<Route> {
    use Needs::{Bearer, Nothing, OwnCheck};
    vec![
        post("/api/v1/events", Bearer(Ingest), intake::send),
        get("/api/v1/events", Bearer(Read), lookups::events),
        get("/api/v1/windows", Bearer(Read), lookups::windows),
        get("/api/v1/alerts", Bearer(Read), lookups::alerts),
        get("/api/v1/rejects", Bearer(Read), lookups::rejects),
        get("/api/v1/alerts/{id}", Bearer(Read), status::explain),
        post("/api/v1/rejects/{row}/replay", Bearer(Admin), intake::replay),
        get("/api/v1/status", Bearer(Read), status::status),
        get("/api/v1/series", Bearer(Read), series::list),
        get("/api/v1/workflows", Bearer(Read), workflows::list),
        post("/api/v1/workflows", Bearer(Admin), workflows::publish),
        post("/api/v1/workflows/check", Bearer(Admin), workflows::check),
        post("/api/v1/workflows/test", Bearer(Admin), workflows::test),
        get("/api/v1/workflows/{id}", Bearer(Read), workflows::one),
        get("/api/v1/workflows/{id}/versions/{version}", Bearer(Read), workflows::version),
        post("/api/v1/workflows/{id}/activate", Bearer(Admin), workflows::activate),
        post("/api/v1/workflows/{id}/disable", Bearer(Admin), workflows::disable),
        post("/api/v1/workflows/{id}/decide", Bearer(Decide), decide::decide),
        get("/api/v1/backtracks", Bearer(Read), backtracks::list),
        post("/api/v1/backtracks", Bearer(Admin), backtracks::start),
        get("/api/v1/backtracks/{id}", Bearer(Read), backtracks::one),
        post("/api/v1/backtracks/{id}/cancel", Bearer(Admin), backtracks::cancel),
        post("/execute/internal/workflow", OwnCheck(Decide), decide::execute),
        get("/healthz", Nothing, probes::health),
        get("/readyz", Nothing, probes::readiness),
        get("/metrics", Bearer(Read), metrics::scrape),
        get("/openapi.json", Nothing, probes::description),
    ]
}

pub fn router(app: &Arc<App>, is_loopback: bool) -> Router {
    let api = table().into_iter().fold(Router::new(), |router, Route { path, method, needs, handler }| {
        let (Needs::Bearer(scope) | Needs::OwnCheck(scope)) = needs else { return router.route(path, handler) };
        let terms = Terms {
            app: app.clone(),
            scope: matches!(needs, Needs::Bearer(_)).then_some(scope),
            largest_body: if method == Method::POST && scope != Decide { LARGEST_BODY } else { LARGEST_QUESTION },
        };
        router.route(path, handler.route_layer((from_fn_with_state(terms, guard::admit), DefaultBodyLimit::disable())))
    });
    api.with_state(app.clone()).merge(assets::routes()).layer(from_fn_with_state(is_loopback, guard::surround))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;

    #[test]
    fn the_description_has_just_these_routes_and_scopes() {
        let description: Value = serde_json::from_str(probes::DESCRIPTION).unwrap();
        let mut described = BTreeSet::new();
        for (path, operations) in description["paths"].as_object().unwrap() {
            for (method, operation) in operations.as_object().unwrap() {
                let scope = operation["security"][0]["token"][0].as_str().unwrap_or_default();
                described.insert(format!("{method} {path} {scope}"));
            }
        }
        let routed = table().into_iter().map(|Route { path, method, needs, .. }| match needs {
            Needs::Nothing => format!("{method} {path} ").to_lowercase(),
            Needs::Bearer(scope) | Needs::OwnCheck(scope) => format!("{method} {path} {scope:?}").to_lowercase(),
        });
        assert_eq!(described, routed.collect());
    }
}
