//! What the tests of several areas share.

pub mod job;
pub mod proxy;
pub mod receiver;
pub mod served;
pub mod stack;
pub mod tables;
