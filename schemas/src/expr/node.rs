//! A compiled expression: a tree with every name resolved, and with patterns, networks and lists prepared once.

use std::sync::Arc;

use foldhash::HashSet;

use super::Value;
use super::functions::{Function, Networks};
use super::operators::Operator;
use super::pattern::Pattern;
use crate::path::Path;

/// Events 0 and 1 are those of an `Input`. The steps of a sequence follow.
pub(super) const FIRST_STEP: usize = 2;

#[derive(Clone, Debug)]
pub(super) enum Node {
    Constant(Value<'static>),
    Variable(usize),
    /// The variable of an enclosing macro or `cel.bind`, counted from the outermost.
    Item(usize),
    /// A part of an event.
    Event(usize, Part),
    /// An error, with this name in it, if the value is null.
    Required(Box<Node>, Arc<str>),
    /// A field, an entry or an item.
    Get(Box<[Node; 2]>),
    /// Whether a `Get` or an `Event` finds something other than null.
    Has(Box<Node>),
    /// What a `Get` or an `Event` finds, or else null. An optional value is its value, or null if it has none.
    Optional(Box<Node>),
    /// The first operand, or the second if the first is null.
    OrElse(Box<[Node; 2]>),
    /// `cel.bind`: the second operand, with the first as the innermost `Item`.
    Bind(Box<[Node; 2]>),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Not(Box<Node>),
    /// `||` or `&&`: the first operand that is `decisive` gives the result, even beside an error.
    Logic {
        decisive: bool,
        operands: Box<[Node; 2]>,
    },
    Choose(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>),
    Call(&'static Function, Vec<Node>),
    Matches(Box<Node>, Box<Pattern>),
    /// `matches` with a pattern that is not a constant.
    MatchesComputed(Box<[Node; 2]>),
    InNetworks(Box<Node>, Arc<Networks>),
    InTexts(Box<Node>, Arc<HashSet<String>>),
    /// `in` a constant list of numbers, which is sorted.
    InNumbers(Box<Node>, Arc<[Value<'static>]>),
    Macro(Box<Macro>),
    /// `tables.NAME`, on its way to one of the next two.
    Table(Table),
    InTable(Table, Box<Node>),
    Row(Box<Lookup>),
}

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub place: usize,
    pub name: Arc<str>,
}

/// A table's row, or one column of it.
#[derive(Clone, Debug)]
pub(super) struct Lookup {
    pub table: Table,
    pub key: Node,
    pub column: Option<String>,
}

impl Node {
    pub fn constant(&self) -> Option<&Value<'static>> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    /// Whether the test holds for it, or for any node in it.
    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || super::items::children(self).into_iter().any(|child| child.any(test))
    }
}

/// An item of a list, or a value of a map, as it is written.
#[derive(Clone, Debug)]
pub(super) struct Element {
    pub node: Node,
    /// Written with `?`: it is left out if it has no value.
    pub is_optional: bool,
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
