//! How a workflow's rules combine into one answer. Nodes run in order, and stop once the answer is decided.

use serde_json::{Map, Value as Json, json};
use weir_schemas::expr::{Env, Expr, Scope, Value};

use super::compile::CompileError;

const MAX_NODES: usize = 1000;
const DEEPEST: usize = 32;
/// A larger input, such as a long list in `params`, is left out of a trace.
const HEAVIEST_TRACED: usize = 256;

/// Each kind of node, and the other keys that it takes.
const SHAPES: [(&str, &[&str]); 7] = [
    ("all", &[]),
    ("any", &[]),
    ("not", &[]),
    ("if", &["then", "else"]),
    ("try", &["else"]),
    ("score", &["at_least"]),
    ("output", &[]),
];

#[derive(Debug, Default)]
pub(super) struct Flow {
    pub rules: Vec<(String, Expr)>,
    /// The names of the outputs that it may give.
    pub outputs: Vec<String>,
    /// Children come before their parent, so the root is last.
    nodes: Vec<Node>,
}

/// The numbers are places in the flow's rules, nodes or outputs.
#[derive(Debug)]
enum Node {
    Rule(usize),
    All(Vec<usize>),
    Any(Vec<usize>),
    Not(usize),
    If { test: usize, then: usize, otherwise: Option<usize> },
    Try { first: usize, otherwise: usize },
    Score { weights: Vec<(usize, f64)>, at_least: f64, output: usize },
    Output(Vec<(usize, Expr)>),
}

pub(super) type Verdict = Result<bool, String>;

/// What one evaluation gave.
#[derive(Default)]
pub(super) struct Run {
    /// By their place in the flow's outputs. A later one replaces an earlier one.
    pub outputs: Vec<(usize, Value<'static>)>,
    /// The verdict of each node that was reached; left empty unless a trace is wanted.
    verdicts: Vec<Option<Verdict>>,
}

impl Flow {
    pub fn compile(rules: &Map<String, Json>, tree: &Json, scope: &Scope) -> Result<Self, CompileError> {
        if rules.len() > MAX_NODES {
            return Err(CompileError::new("rules", format!("there are more than {MAX_NODES}")));
        }
        let mut flow = Self::default();
        for (name, source) in rules {
            flow.rules.push((name.clone(), expression(&format!("rules.{name}"), source, scope, Expr::condition)?));
        }
        flow.add(tree, "flow", scope, 0)?;
        Ok(flow)
    }

    fn add(&mut self, tree: &Json, at: &str, scope: &Scope, depth: usize) -> Result<usize, CompileError> {
        if depth > DEEPEST || self.nodes.len() > MAX_NODES {
            return Err(CompileError::new(at, format!("a flow has at most {MAX_NODES} nodes, nested {DEEPEST} deep")));
        }
        let node = match tree {
            Json::String(name) => {
                let known: Vec<_> = self.rules.iter().map(|(name, _)| name.as_str()).collect();
                let rule = known.iter().position(|known| known == name);
                Node::Rule(rule.ok_or_else(|| CompileError::unknown(at, "rule", name, &known))?)
            }
            Json::Object(keys) => self.branch(keys, at, scope, depth + 1)?,
            _ => {
                return Err(
                    CompileError::new(at, "not a flow node").hint("write a rule's name, or such as {all: [a, b]}")
                );
            }
        };
        self.nodes.push(node);
        Ok(self.nodes.len() - 1)
    }

    fn branch(
        &mut self,
        keys: &Map<String, Json>,
        at: &str,
        scope: &Scope,
        depth: usize,
    ) -> Result<Node, CompileError> {
        let kind = kind_of(keys, at)?;
        let setting = |key: &str| format!("{at}.{key}");
        let get = |key: &str| keys.get(key).ok_or_else(|| CompileError::new(at, format!("`{kind}` needs `{key}`")));
        let wrong = |key: &str, wanted: &str| CompileError::new(&setting(key), format!("write {wanted}"));
        let mut child = |key: &str| self.add(get(key)?, &setting(key), scope, depth);
        Ok(match kind {
            "not" => Node::Not(child("not")?),
            "try" => Node::Try { first: child("try")?, otherwise: child("else")? },
            "if" => {
                let (test, then) = (child("if")?, child("then")?);
                Node::If { test, then, otherwise: keys.contains_key("else").then(|| child("else")).transpose()? }
            }
            "score" => {
                let mut weights = Vec::new();
                for (rule, weight) in get(kind)?.as_object().ok_or_else(|| wrong(kind, "{rule: weight, ..}"))? {
                    let key = format!("score.{rule}");
                    let weight = weight.as_f64().ok_or_else(|| wrong(&key, "a number"))?;
                    weights.push((self.add(&rule.as_str().into(), &setting(&key), scope, depth)?, weight));
                }
                let at_least = get("at_least")?.as_f64().ok_or_else(|| wrong("at_least", "a number"))?;
                Node::Score { weights, at_least, output: self.output("score") }
            }
            "output" => {
                let sources = get(kind)?.as_object().ok_or_else(|| wrong(kind, "{name: expression, ..}"))?;
                let outputs = sources.iter().map(|(name, source)| {
                    let expr = expression(&setting(&format!("output.{name}")), source, scope, Expr::compile);
                    let hint = "an output is an expression, so text needs its own quotes: '\"block\"'";
                    Ok((self.output(name), expr.map_err(|mistake| mistake.hint(hint))?))
                });
                Node::Output(outputs.collect::<Result<_, _>>()?)
            }
            _ => {
                let trees = get(kind)?.as_array().ok_or_else(|| wrong(kind, "a list: [a, b]"))?.iter().enumerate();
                let nodes = trees.map(|(place, tree)| self.add(tree, &format!("{at}.{kind}[{place}]"), scope, depth));
                let nodes = nodes.collect::<Result<_, _>>()?;
                if kind == "all" { Node::All(nodes) } else { Node::Any(nodes) }
            }
        })
    }

    fn output(&mut self, name: &str) -> usize {
        self.outputs.iter().position(|known| known == name).unwrap_or_else(|| {
            self.outputs.push(name.into());
            self.outputs.len() - 1
        })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let outputs = self.nodes.iter().flat_map(|node| if let Node::Output(all) = node { &all[..] } else { &[] });
        self.rules.iter().map(|(_, expr)| expr).chain(outputs.map(|(_, expr)| expr))
    }

    pub fn unused(&self) -> impl Iterator<Item = &str> {
        let is_used = |rule: usize| self.nodes.iter().any(|node| matches!(node, Node::Rule(used) if *used == rule));
        self.rules.iter().enumerate().filter(move |(rule, _)| !is_used(*rule)).map(|(_, (name, _))| name.as_str())
    }

    pub fn run(&self, input: Env<'_, '_>, traced: bool) -> (Verdict, Run) {
        let mut run = Run { outputs: Vec::new(), verdicts: vec![None; if traced { self.nodes.len() } else { 0 }] };
        (self.visit(self.nodes.len() - 1, input, &mut run), run)
    }

    fn visit(&self, node: usize, input: Env<'_, '_>, run: &mut Run) -> Verdict {
        let verdict = self.judge(&self.nodes[node], input, run);
        if let Some(noted) = run.verdicts.get_mut(node) {
            *noted = Some(verdict.clone());
        }
        verdict
    }

    fn judge(&self, node: &Node, input: Env<'_, '_>, run: &mut Run) -> Verdict {
        match node {
            Node::Rule(rule) => {
                let (name, expr) = &self.rules[*rule];
                expr.holds(input).map_err(|cause| format!("rule {name}: {cause}"))
            }
            Node::All(nodes) | Node::Any(nodes) => {
                let decisive = matches!(node, Node::Any(_));
                for node in nodes {
                    if self.visit(*node, input, run)? == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            }
            Node::Not(node) => Ok(!self.visit(*node, input, run)?),
            Node::If { test, then, otherwise } => {
                let branch = if self.visit(*test, input, run)? { Some(*then) } else { *otherwise };
                branch.map_or(Ok(false), |node| self.visit(node, input, run))
            }
            Node::Try { first, otherwise } => {
                let before = run.outputs.len();
                self.visit(*first, input, run).or_else(|_| {
                    run.outputs.truncate(before);
                    self.visit(*otherwise, input, run)
                })
            }
            Node::Score { weights, at_least, output } => {
                let mut score = 0.0;
                for (node, weight) in weights {
                    score += if self.visit(*node, input, run)? { *weight } else { 0.0 };
                }
                // Weights are decimals to their author, for whom 0.7 + 0.1 reaches 0.8.
                let score = (score * 1e9).round() / 1e9;
                run.outputs.push((*output, Value::Double(score)));
                Ok(score >= *at_least)
            }
            Node::Output(outputs) => {
                for (output, expr) in outputs {
                    let value =
                        expr.evaluate(input).map_err(|cause| format!("output {}: {cause}", self.outputs[*output]));
                    run.outputs.push((*output, value?.into_owned()));
                }
                Ok(true)
            }
        }
    }

    /// Every rule's inputs and result, also of those that the flow did not need.
    pub fn trace_rules(&self, input: Env<'_, '_>) -> Json {
        let traced = self.rules.iter().map(|(name, expr)| {
            let inputs = expr.inputs(input).into_iter().map(|(name, value)| (name, abridged(&value)));
            let mut rule =
                Json::from_iter([("expression", Json::from(expr.to_string())), ("inputs", inputs.collect())]);
            note(&mut rule, &expr.holds(input));
            (name.as_str(), rule)
        });
        traced.collect()
    }

    /// The flow as a tree, with the verdicts of a traced run.
    pub fn trace_tree(&self, run: &Run) -> Json {
        self.tree(self.nodes.len() - 1, run)
    }

    fn tree(&self, node: usize, run: &Run) -> Json {
        let parent = |kind: &str, children: Vec<Json>| {
            Json::from_iter([("node", Json::from(kind)), ("children", children.into())])
        };
        let trees = |nodes: &[usize]| nodes.iter().map(|node| self.tree(*node, run)).collect();
        let marked = |node: usize, key: &str, mark: Json| {
            let mut tree = self.tree(node, run);
            tree[key] = mark;
            tree
        };
        let roles = |roles: &[(&str, Option<usize>)]| {
            roles.iter().filter_map(|(role, node)| Some(marked((*node)?, "role", (*role).into()))).collect()
        };
        let mut tree = match &self.nodes[node] {
            Node::Rule(rule) => json!({"node": "rule", "name": self.rules[*rule].0}),
            Node::All(nodes) => parent("all", trees(nodes)),
            Node::Any(nodes) => parent("any", trees(nodes)),
            Node::Not(node) => parent("not", trees(&[*node])),
            Node::If { test, then, otherwise } => {
                parent("if", roles(&[("if", Some(*test)), ("then", Some(*then)), ("else", *otherwise)]))
            }
            Node::Try { first, otherwise } => {
                parent("try", roles(&[("try", Some(*first)), ("else", Some(*otherwise))]))
            }
            Node::Score { weights, at_least, .. } => {
                let number = |number: &f64| Value::Double(*number).to_json();
                let children: Json =
                    weights.iter().map(|(node, weight)| marked(*node, "weight", number(weight))).collect();
                json!({"node": "score", "atLeast": number(at_least), "children": children})
            }
            Node::Output(outputs) => {
                let outputs = outputs.iter().map(|(output, expr)| (self.outputs[*output].as_str(), expr.to_string()));
                json!({"node": "output", "outputs": outputs.collect::<Json>()})
            }
        };
        match &run.verdicts[node] {
            Some(verdict) => note(&mut tree, verdict),
            None => tree["skipped"] = true.into(),
        }
        tree
    }
}

fn note(traced: &mut Json, verdict: &Verdict) {
    match verdict {
        Ok(result) => traced["result"] = (*result).into(),
        Err(cause) => traced["error"] = cause.as_str().into(),
    }
}

pub(super) fn abridged(value: &Value<'_>) -> Json {
    if value.weight() > HEAVIEST_TRACED { "(too large to show)".into() } else { value.to_json() }
}

fn kind_of(keys: &Map<String, Json>, at: &str) -> Result<&'static str, CompileError> {
    let Some((kind, others)) = SHAPES.into_iter().find(|(kind, _)| keys.contains_key(*kind)) else {
        let typed = keys.keys().next().map_or("", String::as_str);
        return Err(CompileError::unknown(at, "flow node", typed, &SHAPES.map(|(kind, _)| kind)));
    };
    match keys.keys().find(|key| *key != kind && !others.contains(&key.as_str())) {
        Some(key) if others.is_empty() => Err(CompileError::new(at, format!("`{key}` cannot stand beside `{kind}`"))
            .hint("make each a node of its own, under `all`")),
        Some(key) => Err(CompileError::unknown(&format!("{at}.{key}"), "key", key, others)),
        None => Ok(kind),
    }
}

fn expression(
    setting: &str,
    source: &Json,
    scope: &Scope,
    compile: fn(&str, &Scope) -> Result<Expr, String>,
) -> Result<Expr, CompileError> {
    let compiled = match source {
        Json::String(source) => compile(source, scope),
        Json::Bool(_) | Json::Number(_) => compile(&source.to_string(), scope),
        _ => Err("write an expression; put it in quotes if it starts with !, [ or {".into()),
    };
    compiled.map_err(|problem| CompileError::new(setting, problem))
}
