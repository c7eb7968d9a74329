//! Every integration test, in one binary. Those that need servers fail without them: `tests/run` starts the stack.

mod examples;
mod http_api;
mod kafka_source;
mod lookups;
mod notifications;
mod store_contract;
mod store_hbase;
mod support;
