//! A key that a workflow computes: one path or expression for each of its parts.

use std::fmt;

use crate::expr::{Env, Expr, Scope, Value};
use crate::path::Path;
use crate::rowkey;

/// A compiled key. `Display` gives its parts as they were written.
#[derive(Clone, Debug)]
pub struct KeyExpr(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    /// Gives the same text as it does in an aggregation's key, digit for digit.
    Path(Path),
    Expr(Expr),
}

impl KeyExpr {
    /// The key of an aggregation.
    pub fn of_paths(paths: &[Path]) -> Self {
        Self(paths.iter().cloned().map(Part::Path).collect())
    }

    /// Compiles one source for each part.
    pub fn compile(sources: &[String], scope: &Scope) -> Result<Self, String> {
        let part = |source: &String| match source.parse() {
            Ok(path) if scope.has_event() => Ok(Part::Path(path)),
            _ => Expr::compile(source, scope).map(Part::Expr),
        };
        sources.iter().map(part).collect::<Result<_, _>>().map(Self)
    }

    /// How many parts it has.
    pub fn parts(&self) -> usize {
        self.0.len()
    }

    /// Whether any part reads the table at this place.
    pub fn reads_table(&self, place: usize) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Expr(expr) if expr.reads_table(place)))
    }

    /// Puts the key in `encoded`, as a series has it. A part that is missing is empty, and so is one that has an error.
    pub fn encode(&self, env: Env<'_, '_>, encoded: &mut String) -> Result<(), String> {
        encoded.clear();
        let mut outcome = Ok(());
        for (place, part) in self.0.iter().enumerate() {
            if place > 0 {
                encoded.push(':');
            }
            match part {
                Part::Path(path) => {
                    let text = env.input.events[0].and_then(|event| path.text(event));
                    rowkey::push_part(encoded, &text.unwrap_or_default());
                }
                Part::Expr(expr) => match expr.find(env) {
                    Ok(Value::Null) => {}
                    Ok(value) => rowkey::push_part(encoded, &value.into_text()),
                    Err(cause) => outcome = Err(format!("key: {cause}")),
                },
            }
        }
        outcome
    }
}

impl fmt::Display for KeyExpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|part| match part {
            Part::Path(path) => path.to_string(),
            Part::Expr(expr) => expr.to_string(),
        });
        f.write_str(&parts.collect::<Vec<_>>().join(", "))
    }
}
