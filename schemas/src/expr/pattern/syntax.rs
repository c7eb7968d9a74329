//! Parses a pattern, and knows what that will cost before it does the costly part.

use regex_syntax::ast::{self, Ast, ClassSetItem, Flag, GroupKind};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Hir, HirKind};

use super::re2;
use crate::expr::budget::MAX_STEPS;

pub(super) const TOO_LARGE: &str = "it is too large; use smaller counts, or fewer Unicode classes";
const MAX_NESTING: u32 = 100;
/// Copying the table of a class such as `\pL`.
const UNICODE_CLASS_STEPS: usize = 300;
/// Finding the other case of each character in a class that holds much of Unicode.
const CASE_FOLDING_STEPS: usize = 10_000;

/// A parsed pattern.
pub(super) struct Parsed {
    pub hir: Hir,
    /// What its character classes took to build.
    pub steps: usize,
    /// Why RE2 refuses it, if only the syntax of Rust's `regex` crate accepts it.
    pub not_re2: Option<String>,
}

/// Reads RE2. What RE2 refuses is read in Rust's syntax, which stored workflows and settings may be written in.
pub(super) fn parse(source: &str) -> Result<Parsed, String> {
    match re2::translate(source).and_then(|translated| parse_rust(&translated)) {
        Ok(parsed) => Ok(parsed),
        Err(cause) => match parse_rust(source) {
            Ok(parsed) => Ok(Parsed { not_re2: Some(cause), ..parsed }),
            Err(_) => Err(cause),
        },
    }
}

/// Whether Rust's syntax accepts `source` too, but as something other than `hir`.
pub(super) fn differs_in_rust(source: &str, hir: &Hir) -> bool {
    parse_rust(source).is_ok_and(|rust| !same(&rust.hir, hir))
}

fn parse_rust(source: &str) -> Result<Parsed, String> {
    let mut parser = ast::parse::ParserBuilder::new().nest_limit(MAX_NESTING).build();
    let tree = parser.parse(source).map_err(|error| error.kind().to_string())?;
    let Ok(steps) = ast::visit(&tree, ClassCost::default());
    if steps > MAX_STEPS {
        return Err(TOO_LARGE.into());
    }
    // `\C` matches one byte of a character.
    let mut translator = TranslatorBuilder::new().utf8(false).build();
    let hir = translator.translate(source, &tree).map_err(|error| error.kind().to_string())?;
    Ok(Parsed { hir, steps, not_re2: None })
}

/// Whether two patterns are equal but for the names of their groups.
fn same(a: &Hir, b: &Hir) -> bool {
    match (a.kind(), b.kind()) {
        (HirKind::Capture(a), HirKind::Capture(b)) => same(&a.sub, &b.sub),
        (HirKind::Repetition(a), HirKind::Repetition(b)) => a.min == b.min && a.max == b.max && same(&a.sub, &b.sub),
        (HirKind::Concat(a), HirKind::Concat(b)) | (HirKind::Alternation(a), HirKind::Alternation(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (a, b) => a == b,
    }
}

/// Adds up the steps for a pattern's classes. A few bytes can name a class that takes milliseconds to build.
#[derive(Default)]
struct ClassCost {
    ignores_case: bool,
    steps: usize,
}

impl ClassCost {
    fn wide_class(&mut self) {
        self.steps += if self.ignores_case { CASE_FOLDING_STEPS } else { 0 };
    }

    fn unicode_class(&mut self) {
        self.steps += UNICODE_CLASS_STEPS;
        self.wide_class();
    }

    fn flags(&mut self, flags: &ast::Flags) {
        self.ignores_case |= flags.flag_state(Flag::CaseInsensitive) == Some(true);
    }
}

impl ast::Visitor for ClassCost {
    type Output = usize;
    type Err = std::convert::Infallible;

    fn finish(self) -> Result<usize, Self::Err> {
        Ok(self.steps)
    }

    fn visit_pre(&mut self, tree: &Ast) -> Result<(), Self::Err> {
        match tree {
            Ast::Flags(set) => self.flags(&set.flags),
            Ast::Group(group) => {
                if let GroupKind::NonCapturing(flags) = &group.kind {
                    self.flags(flags);
                }
            }
            Ast::ClassUnicode(_) => self.unicode_class(),
            Ast::ClassPerl(_) => self.steps += UNICODE_CLASS_STEPS,
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Self::Err> {
        match item {
            ClassSetItem::Unicode(_) | ClassSetItem::Perl(_) => self.unicode_class(),
            ClassSetItem::Ascii(class) if class.negated => self.wide_class(),
            ClassSetItem::Bracketed(class) if class.negated => self.wide_class(),
            ClassSetItem::Range(range) if self.ignores_case => {
                let width = u32::from(range.end.c).saturating_sub(range.start.c.into());
                self.steps += (width as usize / 4).min(CASE_FOLDING_STEPS);
            }
            _ => {}
        }
        Ok(())
    }
}
