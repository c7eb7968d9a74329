//! The console's files, embedded in the binary. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::{MethodRouter, get};

macro_rules! embed {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../web/", $path)))),*]
    };
}

const PAGE: &str = include_str!("../web/index.html");
const FILES: &[(&str, &str)] = embed!["icon.svg",];

/// Serves the page at `/`, and what it loads under `/assets/`.
pub fn routes() -> Router {
    let page = Router::new().route("/", file("index.html", PAGE));
    FILES.iter().fold(page, |router, (path, text)| router.route(&format!("/assets/{path}"), file(path, text)))
}

fn file(path: &str, text: &'static str) -> MethodRouter {
    let media_type = match path.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    // The names carry no version, so a browser must not mix the modules of two releases.
    get(move || async move { ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "no-cache")], text) })
}
