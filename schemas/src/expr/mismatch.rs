//! Notices when an expression asks whether a number equals text such as `"502"`. It never does, which is rarely meant.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::Value;

/// Longer text is not taken for a number.
const MAX_TEXT_BYTES: usize = 40;

/// The first text that held a number and was compared with one, since that was last taken. It changes no result.
#[derive(Debug, Default)]
pub(super) struct Mismatch {
    /// Spares the lock, since a mistake that shows in one event usually shows in all.
    is_found: AtomicBool,
    text: Mutex<Option<String>>,
}

impl Mismatch {
    /// Looks at the two sides of a test for equality.
    #[inline]
    pub fn check(&self, left: &Value<'_>, right: &Value<'_>) {
        match (left, right) {
            (Value::Text(text), Value::Int(_) | Value::Double(_))
            | (Value::Int(_) | Value::Double(_), Value::Text(text)) => self.check_text(text),
            _ => {}
        }
    }

    /// Looks at text that is compared with a number.
    #[cold]
    pub fn check_text(&self, text: &str) {
        if self.is_found.load(Ordering::Relaxed) || text.len() > MAX_TEXT_BYTES {
            return;
        }
        if text.trim().parse::<f64>().is_ok_and(f64::is_finite) {
            let mut found = self.text.lock().unwrap_or_else(PoisonError::into_inner);
            *found = Some(text.into());
            self.is_found.store(true, Ordering::Relaxed);
        }
    }

    pub fn take(&self) -> Option<String> {
        let mut found = self.text.lock().unwrap_or_else(PoisonError::into_inner);
        self.is_found.store(false, Ordering::Relaxed);
        found.take()
    }
}
