//! The threads that all of a process's sources parse on, so that one file or one consumer can use several cores.

use std::sync::LazyLock;

use rayon::prelude::{IndexedParallelIterator, IntoParallelIterator, ParallelIterator};
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use weir_schemas::{Error, Result};

/// More would only wait for the task, which is one thread.
const MAX_THREADS: usize = 4;
/// Handing over fewer records costs more than parsing them.
const MIN_SHARE: usize = 16;

static POOL: LazyLock<std::result::Result<ThreadPool, ThreadPoolBuildError>> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "weir-parse".into()).build()
});

/// Parses the inputs side by side, and gives the results in their order.
pub fn parse_all<I: Send, T: Send>(inputs: Vec<I>, parse: impl Fn(I) -> T + Send + Sync) -> Result<Vec<T>> {
    if inputs.is_empty() {
        return Ok(Vec::new());
    }
    let pool = POOL.as_ref().map_err(|cause| Error::failure("cannot start the threads that parse").detail(cause))?;
    Ok(pool.install(|| inputs.into_par_iter().with_min_len(MIN_SHARE).map(parse).collect()))
}
