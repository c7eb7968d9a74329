//! CEL expressions. No other module knows the `cel` crate.
//!
//! That crate parses. Checking and evaluating are done here, because integers and doubles must mix, mistakes must be
//! refused before they run, fields must be read in place, and every evaluation must end within a budget of steps.

mod check;
mod eval;
mod functions;
mod lower;
mod node;
mod operators;
mod scope;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;
use std::sync::Arc;

pub use eval::Input;
pub use scope::{Scope, Type};
pub use value::Value;

use crate::event::Event;
use node::Node;

const LONGEST_SOURCE: usize = 4096;
const DEEPEST: u16 = 64;
/// The parser recurses with large frames, so it gets a stack that fits any source within the two limits above.
const PARSER_STACK: usize = 256 << 20;

/// A checked and compiled expression. Cheap to clone; `Display` gives its source.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Program>);

#[derive(Debug)]
struct Program {
    source: String,
    root: Node,
    result: Type,
    /// The names and fields that it reads, as they are written.
    inputs: Vec<(String, Node)>,
    /// The scope's variables that it reads.
    variables: Vec<usize>,
}

impl Expr {
    /// A condition on one event.
    pub fn per_event(source: &str) -> Result<Self, String> {
        Self::condition(source, &Scope::event())
    }

    /// A condition on `key`, `left` and `right`.
    pub fn per_pair(source: &str) -> Result<Self, String> {
        Self::condition(source, &Scope::pair())
    }

    /// An expression that must give true or false.
    pub fn condition(source: &str, scope: &Scope) -> Result<Self, String> {
        let expr = Self::compile(source, scope)?;
        match &expr.0.result {
            Type::Bool | Type::Any => Ok(expr),
            other => Err(format!("`{}` gives {other}, where true or false is needed", source.trim())),
        }
    }

    /// An expression of any type.
    pub fn compile(source: &str, scope: &Scope) -> Result<Self, String> {
        if source.trim().is_empty() {
            return Err("the expression is empty".into());
        }
        if source.len() > LONGEST_SOURCE {
            return Err(format!("the expression is longer than {LONGEST_SOURCE} bytes; move long lists to `params`"));
        }
        std::thread::scope(|threads| {
            let compile = || lower::program(source, &parse(source)?, scope);
            let thread = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(threads, compile);
            let thread = thread.map_err(|error| format!("cannot start the expression parser: {error}"))?;
            thread.join().unwrap_or_else(|_| Err("the expression cannot be parsed".into()))
        })
        .map(|program| Self(Arc::new(program)))
    }

    /// Evaluates a per-event condition. The error says why it has no answer.
    pub fn test(&self, event: &Event) -> Result<bool, String> {
        self.holds(Input { events: [Some(event), None], variables: &|_| Value::Null })
    }

    /// Evaluates the `where` of a join.
    pub fn test_pair(&self, key: &str, left: &Event, right: &Event) -> Result<bool, String> {
        self.holds(Input { events: [Some(left), Some(right)], variables: &|_| key.into() })
    }

    pub fn holds(&self, input: Input<'_, '_>) -> Result<bool, String> {
        self.evaluate(input)?.truth()
    }

    pub fn evaluate<'a, 'i: 'a>(&'a self, input: Input<'i, '_>) -> Result<Value<'a>, String> {
        eval::run(&self.0.root, input)
    }

    /// Each name and field that the expression reads, with its value; null where it has none.
    pub fn inputs<'a, 'i: 'a>(&'a self, input: Input<'i, '_>) -> Vec<(&'a str, Value<'a>)> {
        let inputs = self.0.inputs.iter();
        inputs.map(|(name, node)| (name.as_str(), eval::run(node, input).unwrap_or(Value::Null))).collect()
    }

    /// Whether it reads this variable of its scope.
    pub fn reads(&self, variable: usize) -> bool {
        self.0.variables.contains(&variable)
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.source)
    }
}

fn parse(source: &str) -> Result<cel::IdedExpr, String> {
    let parser = cel::parser::Parser::new().max_recursion_depth(DEEPEST).error_recovery_limit(1);
    parser.parse(source).map_err(|errors| {
        let Some(first) = errors.errors.first() else { return "syntax error".into() };
        let cause = first.msg.trim_start_matches("Syntax error: ");
        let cause = cause.split(" expecting {").next().unwrap_or(cause);
        let words = || source.split_whitespace();
        let hint = match () {
            () if cause.to_lowercase().contains("recursion") => return too_deep(),
            () if cause.contains("has()") => "; has() takes a field, so for a plain name write `value != null`",
            () if words().any(|word| word == "=") => "; write == to compare",
            () if words().any(|word| ["and", "or", "not"].contains(&&*word.to_lowercase())) => "; write &&, || and !",
            () => "",
        };
        if cause.contains("<EOF>'") && hint.is_empty() {
            format!("syntax error: `{}` ends too early", source.trim())
        } else {
            format!("syntax error at column {} of `{}`: {cause}{hint}", first.pos.1, source.trim())
        }
    })
}

fn too_deep() -> String {
    format!("the expression is nested more than {DEEPEST} deep")
}
