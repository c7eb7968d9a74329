//! Lets a library ask the program's allocator, which it does not know, to give freed memory back to the system.

use std::sync::OnceLock;

static RELEASE: OnceLock<fn()> = OnceLock::new();

/// Says what [`release_memory`] does. Only the first call counts.
pub fn set_memory_release(release: fn()) {
    RELEASE.get_or_init(|| release);
}

/// Call it after work that has freed much memory, on the thread that did the work.
pub fn release_memory() {
    if let Some(release) = RELEASE.get() {
        release();
    }
}
