//! The tests that need Pulsar, Mosquitto and RabbitMQ, and fail without them.
//!
//! `tests/run` starts the servers and runs these. Beside `deploy/stack up brokers`, so does
//! `cargo test --workspace --features full --test brokers`.

#[path = "../../bench/src/brokers/mod.rs"]
#[allow(dead_code, reason = "the bare consumers are the benchmark's")]
mod clients;
mod connections;
mod crashes;
mod feed;
mod mqtt;
mod pulsar;
mod rabbitmq;
mod source_contract;
#[path = "../support/mod.rs"]
mod support;
mod together;
