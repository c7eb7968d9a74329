//! The HTTP API and the web console.
//!
//! [`Server`] is the whole public interface. Inside, `routes` lists every route, `guard` decides who is let in, `api`
//! holds the handlers, and `openapi` describes them from their types. The console's pages are in `web/`.
#![warn(missing_docs)]

mod api;
mod app;
mod assets;
mod body;
mod connection;
mod guard;
mod openapi;
mod problem;
mod routes;
mod server;

pub use server::Server;
