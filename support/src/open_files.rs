//! The limit on a process's open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Raises the soft limit to the hard one. Many systems set it to 1,024 only for the sake of programs that use `select`.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    // If the system refuses, the old limit may well be enough.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
