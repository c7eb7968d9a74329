//! Every integration test, in one binary. Those that need servers fail without them: `tests/run` starts the stack.
mod notifications;
mod support;
