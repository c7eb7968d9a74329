//! `values` and `dedup`: what is measured of an event, and when it is a duplicate.

use schemars::JsonSchema;
use serde::Deserialize;

use super::forms::{self, Either};
use crate::expr::Expr;
use crate::path::{Path, Step};

/// A path, or `{path, valid}`, or `{expr, valid}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Either<Path, FullValueRule>")]
#[schemars(with = "Either<Path, FullValueRule>")]
pub struct ValueRule {
    /// With neither this nor `expr`: `body.value`, or the body itself.
    pub path: Option<Path>,
    /// An event for which this is not true has no value.
    pub valid: Option<Expr>,
    /// Computes the value.
    pub expr: Option<Expr>,
}

impl ValueRule {
    /// If the rule is no more than a path into the body: the steps after `body`.
    pub fn steps_in_body(&self) -> Option<&[Step]> {
        match self.path.as_ref().filter(|_| self.valid.is_none() && self.expr.is_none())?.steps() {
            [Step::Key(root), rest @ ..] if root == "body" => Some(rest),
            _ => None,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a path, {path: PATH, valid: EXPRESSION} or {expr: EXPRESSION}")]
struct FullValueRule {
    /// Default: body.value, or the body itself.
    path: Option<Path>,
    /// A reading for which this expression is not true gives no value.
    #[serde(default, deserialize_with = "forms::per_event")]
    #[schemars(with = "Option<String>")]
    valid: Option<Expr>,
    /// An expression that computes the value, such as body.cents / 100.
    #[serde(default)]
    expr: Option<String>,
}

impl TryFrom<Either<Path, FullValueRule>> for ValueRule {
    type Error = String;

    fn try_from(written: Either<Path, FullValueRule>) -> Result<Self, String> {
        match written {
            Either::Short(path) => Ok(Self { path: Some(path), valid: None, expr: None }),
            Either::Full(FullValueRule { path: Some(_), expr: Some(_), .. }) => {
                Err("write `path` or `expr`, not both".into())
            }
            Either::Full(FullValueRule { path, valid, expr }) => {
                Ok(Self { path, valid, expr: expr.as_deref().map(Expr::quantity).transpose()? })
            }
        }
    }
}

/// What makes an event a duplicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dedup {
    /// It equals a stored event in everything but observedTime.
    Content,
    /// A stored event has the same id, type, principal and event time.
    Id,
    /// Nothing: all are kept.
    Off,
}
