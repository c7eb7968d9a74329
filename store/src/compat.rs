//! The names of earlier releases. Nothing in weir uses them.

#![allow(deprecated, missing_docs)]

use std::sync::atomic::Ordering;

#[doc(hidden)]
impl crate::retry::RetryingStore {
    #[deprecated = "use `weir_support::Shutdown`"]
    pub fn hurry(&self) {
        self.hurried.store(true, Ordering::Relaxed);
    }

    #[deprecated = "use `weir_support::Shutdown`"]
    pub fn is_hurried(&self) -> bool {
        self.hurried.load(Ordering::Relaxed)
    }
}
