//! A compiled expression: a tree with every name resolved, and with patterns, networks and lists prepared once.

use std::sync::Arc;

use foldhash::HashSet;
use regex::Regex;

use super::Value;
use super::functions::{Function, Networks};
use super::operators::Operator;
use crate::path::Path;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value<'static>),
    Variable(usize),
    /// The item of an enclosing macro, counted from the outermost.
    Item(usize),
    /// A part of the first or second event.
    Event(usize, Part),
    /// An error, with this name in it, if the value is null.
    Required(Box<Node>, Arc<str>),
    /// A field, an entry or an item.
    Get(Box<[Node; 2]>),
    /// Whether a `Get` or an `Event` finds something other than null.
    Has(Box<Node>),
    List(Vec<Node>),
    Map(Vec<[Node; 2]>),
    Not(Box<Node>),
    /// `||` or `&&`: the first operand that is `decisive` gives the result, even beside an error.
    Logic {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Choose(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>),
    Call(&'static Function, Vec<Node>),
    Matches(Box<Node>, Regex),
    InNetworks(Box<Node>, Arc<Networks>),
    InTexts(Box<Node>, Arc<HashSet<String>>),
    Macro(Box<Macro>),
}

#[derive(Clone, Debug)]
pub(super) enum Part {
    /// The event as a map of these fields; null if there is none.
    Whole(Vec<(&'static str, Part)>),
    Value,
    Time,
    Type,
    Principal,
    Principals(Path),
    /// Null if the event has nothing there.
    Optional(Path),
    Path(Path),
}

#[derive(Clone, Debug)]
pub(super) struct Macro {
    pub over: Node,
    pub test: Node,
    pub fold: Fold,
}

#[derive(Clone, Debug)]
pub(super) enum Fold {
    /// `exists` ends at the first true, and `all` at the first false.
    Until(bool),
    ExistsOne,
    /// `map` and `filter`.
    Collect(Node),
}
