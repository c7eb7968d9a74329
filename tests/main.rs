//! Every integration test, in one binary. Those that need servers fail without them: `tests/run` starts the stack.

mod cluster;
mod commands;
mod episodes;
mod examples;
mod http_api;
mod kafka_source;
mod lookups;
mod main_job;
mod notifications;
mod outages;
mod store_contract;
mod store_hbase;
mod support;
