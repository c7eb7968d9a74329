//! What the tests of several areas share.

pub mod receiver;
pub mod stack;
