//! An alert's message: text with expressions in braces. `{{` and `}}` are plain braces, and `{avg:.1}` rounds.

use std::fmt::Write;

use weir_schemas::expr::{Env, Expr, Scope};

const LONGEST: usize = 8192;
const MAX_DECIMALS: usize = 17;

#[derive(Clone, Debug)]
pub(crate) struct Message(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Value { expr: Expr, decimals: Option<usize> },
}

impl Message {
    pub(super) fn compile(mut template: &str, scope: &Scope) -> Result<Self, String> {
        if template.len() > LONGEST {
            return Err(format!("it is longer than {LONGEST} bytes"));
        }
        let mut pieces = Vec::new();
        while let Some((text, rest)) = template.split_once('{') {
            pieces.push(Piece::Text(text.replace("}}", "}")));
            if let Some(rest) = rest.strip_prefix('{') {
                pieces.push(Piece::Text("{".into()));
                template = rest;
                continue;
            }
            let (inside, rest) = rest.split_once('}').ok_or("a `{` is never closed; write {{ for a plain brace")?;
            let rounded = inside.rsplit_once(":.").and_then(|(source, digits)| {
                Some((source, Some(digits.trim_end_matches('f').parse::<usize>().ok()?.min(MAX_DECIMALS))))
            });
            let (source, decimals) = rounded.unwrap_or((inside, None));
            pieces.push(Piece::Value { expr: Expr::compile(source, scope)?, decimals });
            template = rest;
        }
        pieces.push(Piece::Text(template.replace("}}", "}")));
        Ok(Self(pieces))
    }

    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().filter_map(|piece| if let Piece::Value { expr, .. } = piece { Some(expr) } else { None })
    }

    /// What has no value prints as `?`: a message never costs an alert.
    pub(super) fn render(&self, input: Env<'_, '_>) -> String {
        let mut message = String::new();
        for piece in &self.0 {
            let _ = match piece {
                Piece::Text(text) => message.write_str(text),
                Piece::Value { expr, decimals } => match expr.evaluate(input) {
                    Ok(value) => match value.number().zip(*decimals) {
                        Some((number, decimals)) => write!(message, "{number:.decimals$}"),
                        None => write!(message, "{value}"),
                    },
                    Err(_) => message.write_str("?"),
                },
            };
            message.truncate(message.floor_char_boundary(LONGEST));
        }
        message
    }
}
