//! The HTTP API and the web console. `openapi.json` describes the API.

mod api;
mod app;
mod assets;
mod guard;
mod problem;
mod routes;
mod server;

pub use server::Server;
