//! How many items of a list an expression can tell apart, so that a caller need not load the rest.

use super::node::{Fold, Node};
use super::operators::Operator;

/// How many of the first items of the list `variable` decide the result; `usize::MAX` if any may.
pub(super) fn items_read(node: &Node, variable: usize) -> usize {
    let is_variable = |node: &Node| matches!(node, Node::Variable(number) if *number == variable);
    let is_list = |node: &Node| if let Node::Required(node, _) = node { is_variable(node) } else { is_variable(node) };
    let is_size = |node: &Node| match node {
        Node::Call(function, arguments) => function.name == "size" && arguments.iter().all(is_list),
        _ => false,
    };
    // One more than a constant, which is enough both to index with it and to compare a size with it.
    let beyond = |node: &Node| Some((node.constant()?.number()?.max(0.0).ceil() as usize).saturating_add(1));
    let bounded = match node {
        Node::Variable(_) if is_list(node) => Some(usize::MAX),
        Node::Get(operands) if is_list(&operands[0]) => beyond(&operands[1]),
        Node::Binary(operator, operands) if compares(*operator) => match &**operands {
            [size, limit] | [limit, size] if is_size(size) => beyond(limit),
            _ => None,
        },
        _ => None,
    };
    bounded.unwrap_or_else(|| children(node).into_iter().map(|child| items_read(child, variable)).max().unwrap_or(0))
}

fn compares(operator: Operator) -> bool {
    use Operator::{AtLeast, AtMost, Equal, Greater, Less, Unequal};
    matches!(operator, Equal | Unequal | Less | AtMost | Greater | AtLeast)
}

pub(super) fn children(node: &Node) -> Vec<&Node> {
    match node {
        Node::Constant(_) | Node::Variable(_) | Node::Item(_) | Node::Event(..) | Node::Table(_) => Vec::new(),
        Node::Row(lookup) => vec![&lookup.key],
        Node::Required(child, _)
        | Node::Has(child)
        | Node::Optional(child)
        | Node::Not(child)
        | Node::Matches(child, _)
        | Node::InNetworks(child, _)
        | Node::InTexts(child, _)
        | Node::InTable(_, child)
        | Node::InNumbers(child, _) => vec![child],
        Node::Get(operands)
        | Node::OrElse(operands)
        | Node::Bind(operands)
        | Node::Logic { operands, .. }
        | Node::Binary(_, operands)
        | Node::MatchesComputed(operands) => operands.iter().collect(),
        Node::Choose(operands) => operands.iter().collect(),
        Node::Call(_, arguments) => arguments.iter().collect(),
        Node::List(items) => items.iter().map(|item| &item.node).collect(),
        Node::Map(entries) => entries.iter().flat_map(|(key, value)| [key, &value.node]).collect(),
        Node::Macro(each) => match &each.fold {
            Fold::Collect(result) => vec![&each.over, &each.test, result],
            Fold::Until(_) | Fold::ExistsOne => vec![&each.over, &each.test],
        },
    }
}

#[cfg(test)]
mod tests {
    use crate::expr::{Expr, Scope, Type};

    #[test]
    fn only_constant_places_and_sizes_bound_what_is_read() {
        let mut scope = Scope::default();
        scope.variable("xs", Type::list(Type::Number));
        scope.variable("n", Type::Number);
        for (source, items) in [
            ("n > 1", 0),
            ("size(xs) > 0 && xs[0] < n", 1),
            ("500 <= xs.size() ? xs[2] : 0", 501),
            ("[xs[300]].exists(x, x > 1)", 301),
            ("size(xs) > n", usize::MAX),
            ("size(xs) + 1 > 3", usize::MAX),
            ("xs[n] > 0", usize::MAX),
            ("xs.all(x, x < xs[0])", usize::MAX),
        ] {
            assert_eq!(Expr::compile(source, &scope).unwrap().items_read(0), items, "{source}");
        }
    }
}
