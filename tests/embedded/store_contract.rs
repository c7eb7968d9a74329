//! The store contract, on SQLite and in memory.

use weir_schemas::config::Config;

use crate::support::contract::{Contract, SETTINGS};

#[test]
fn sqlite() {
    Contract::check(Config::parse(SETTINGS).unwrap());
}

#[test]
fn memory() {
    Contract::check_in_memory(Config::parse(SETTINGS).unwrap());
}
