//! CEL expressions. No other module knows the `cel` crate.

use crate::event::Event;

/// A checked and compiled expression. Cheap to clone; `Display` gives its source.
#[derive(Clone, Debug)]
pub struct Expr(String);

impl Expr {
    /// Evaluates a per-event condition. The error says why it has no answer.
    pub fn test(&self, _event: &Event) -> Result<bool, String> {
        todo!()
    }

    /// Evaluates the `where` of a join.
    pub fn test_pair(&self, _key: &str, _left: &Event, _right: &Event) -> Result<bool, String> {
        todo!()
    }
}

impl std::fmt::Display for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
