//! The steps that one evaluation may take. They are counted, not timed, so an event always gets the same answer.

pub(super) const MAX_STEPS: usize = 1_000_000;
/// How many bytes of text count as one step of work.
pub(super) const BYTES_PER_STEP: usize = 16;

/// The steps that an evaluation has left.
#[derive(Debug, PartialEq)]
pub(super) struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_STEPS)
    }

    /// Fails once the budget is spent, and from then on.
    #[inline]
    pub fn pay(&mut self, steps: usize) -> Result<(), String> {
        self.0 = self.0.saturating_sub(steps);
        if self.0 == 0 { Err(format!("the expression takes more than {MAX_STEPS} steps")) } else { Ok(()) }
    }
}
