//! The forms in which state is stored.
//!
//! - [`keys`] lists every key of `t_sys_state`, and [`changes::Space`] every kind of key in a task's state. Keys are
//!   frozen: a key that changed would no longer find, replace or delete what users have stored.
//! - [`types`] lists every type of value. Each has a version of its own, and can gain a new one.

pub mod changes;
pub mod codec;
pub mod keys;
pub mod types;
