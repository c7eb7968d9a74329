//! Named threads, whose failures become errors.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::JoinHandle;

use weir_schemas::{Error, Result};

/// Starts a thread. Its name shows in profiles and in the message of a panic.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(work);
    spawned.map_err(|cause| Error::failure(format!("cannot start the thread {name}")).detail(cause))
}

/// Turns a panic into an error, so that the thread can tell those who wait for it.
pub fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::failure("weir hit a bug").hint("nothing is lost: the next run goes on from the last commit"))
    })
}
