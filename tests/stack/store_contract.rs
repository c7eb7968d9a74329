//! The store contract, on HBase by each transport, in each layout, with and without salt.

use crate::support::contract::{Contract, SETTINGS};
use crate::support::tables::{on_hbase, on_hbase_natively};

#[test]
fn hbase_packed() {
    Contract::check(on_hbase("layout: packed", SETTINGS));
}

#[test]
fn hbase_packed_salted() {
    Contract::check(on_hbase("layout: packed, salt_buckets: 3", SETTINGS));
}

#[test]
fn hbase_columns() {
    Contract::check(on_hbase("layout: columns", SETTINGS));
}

#[test]
fn hbase_columns_salted() {
    Contract::check(on_hbase("layout: columns, salt_buckets: 2", SETTINGS));
}

#[test]
fn native_packed() {
    Contract::check(on_hbase_natively("layout: packed", SETTINGS));
}

#[test]
fn native_columns_salted() {
    Contract::check(on_hbase_natively("layout: columns, salt_buckets: 2", SETTINGS));
}
