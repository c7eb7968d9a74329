//! Rewrites a pattern from RE2's syntax into that of `regex-syntax`.
//!
//! The two look alike but disagree on `\w`, `\b`, `\<`, braces, nested classes and more. So nothing is passed through
//! unread: every literal and class is written out in a form that has one meaning.

use std::fmt::Write;

const CATEGORIES: [&str; 34] = [
    "Cc", "Cf", "Co", "L", "Ll", "Lm", "Lo", "Lt", "Lu", "M", "Mc", "Me", "Mn", "N", "Nd", "Nl", "No", "P", "Pc", "Pd",
    "Pe", "Pf", "Pi", "Po", "Ps", "S", "Sc", "Sk", "Sm", "So", "Z", "Zl", "Zp", "Zs",
];
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];
/// A class with no character in it.
const NOTHING: &str = r"\P{Any}";

/// The same pattern for `regex-syntax`. The error says why it is not RE2.
pub(super) fn translate(pattern: &str) -> Result<String, String> {
    let last_posix_end = pattern.rfind(":]").map(|place| pattern.len() - place);
    let mut translator = Translator { rest: pattern, output: String::new(), last_posix_end };
    let mut after_repetition = false;
    while !translator.rest.is_empty() {
        let is_repetition = translator.repetition();
        if is_repetition && after_repetition {
            return Err("one repetition follows another; put the first in (?:...)".into());
        }
        if !is_repetition {
            translator.item()?;
        }
        after_repetition = is_repetition;
    }
    Ok(translator.output)
}

struct Translator<'a> {
    rest: &'a str,
    output: String,
    /// How far from the pattern's end its last `:]` starts, so that no `[:` searches for one in vain.
    last_posix_end: Option<usize>,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    /// Skips `prefix` if it comes next.
    fn skip(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else { return false };
        self.rest = rest;
        true
    }

    /// Takes the text before `end`, and skips `end`.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Copies a repetition, if one comes next.
    fn repetition(&mut self) -> bool {
        let length = if self.rest.starts_with(['*', '+', '?']) { Some(1) } else { counted_repetition(self.rest) };
        let Some(length) = length else { return false };
        self.output.push_str(&self.rest[..length]);
        self.rest = &self.rest[length..];
        if self.skip("?") {
            self.output.push('?');
        }
        true
    }

    /// Translates one piece that is neither a repetition nor inside a class.
    fn item(&mut self) -> Result<(), String> {
        for (written, meant) in
            [(r"\b", r"(?-u:\b)"), (r"\B", r"(?-u:\B)"), (r"\A", r"\A"), (r"\z", r"\z"), (r"\C", "(?s-u:.)")]
        {
            if self.skip(written) {
                self.output.push_str(meant);
                return Ok(());
            }
        }
        if self.skip(r"\Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            for character in quoted.chars() {
                self.literal(character.into());
            }
        } else if self.skip("(?") {
            self.group()?;
        } else if self.skip("[") {
            self.class()?;
        } else if self.rest.starts_with(['(', ')', '|', '^', '$', '.']) {
            let operator = self.next();
            self.output.extend(operator);
        } else if !self.named_class()? {
            let code = self.character()?;
            self.literal(code);
        }
        Ok(())
    }

    /// Translates what follows `(?`.
    fn group(&mut self) -> Result<(), String> {
        if ["=", "!", "<=", "<!"].iter().any(|start| self.rest.starts_with(start)) {
            return Err("RE2 has no look-ahead or look-behind".into());
        }
        if self.skip("P<") || self.skip("<") {
            let name = self.until(">").unwrap_or_default();
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
                return Err("a group's name is letters, digits and _, between < and >".into());
            }
            // Nothing reads a group, so its name is not needed.
            self.output.push('(');
            return Ok(());
        }
        let mut set = String::new();
        let mut cleared = String::new();
        let mut clears = false;
        let end = loop {
            match self.next() {
                Some(flag @ ('i' | 'm' | 's' | 'U')) => {
                    set.retain(|known| known != flag);
                    cleared.retain(|known| known != flag);
                    if clears { cleared.push(flag) } else { set.push(flag) }
                }
                Some('-') if !clears => clears = true,
                Some(end @ (':' | ')')) if !clears || !cleared.is_empty() => break end,
                _ => return Err("after `(?` come `:`, `P<name>` or the flags i, m, s and U".into()),
            }
        };
        if clears || !set.is_empty() || end == ':' {
            let minus = if clears { "-" } else { "" };
            let _ = write!(self.output, "(?{set}{minus}{cleared}{end}");
        }
        Ok(())
    }

    /// Translates what follows `[`.
    fn class(&mut self) -> Result<(), String> {
        let opening = if self.skip("^") { "[^" } else { "[" };
        self.output.push_str(opening);
        // A `]` that comes first is a member.
        loop {
            if self.rest.is_empty() {
                return Err("unclosed character class".into());
            }
            if !self.posix_class()? && !self.named_class()? {
                let first = self.character()?;
                let is_range = !self.rest.starts_with("-]") && self.skip("-");
                let last = if is_range { self.character()? } else { first };
                self.range(first, last)?;
            }
            if self.skip("]") {
                self.output.push(']');
                return Ok(());
            }
        }
    }

    /// Copies a class such as `[:alpha:]`, if one comes next.
    fn posix_class(&mut self) -> Result<bool, String> {
        let is_closed = self.last_posix_end.is_some_and(|distance| distance + 2 <= self.rest.len());
        if !is_closed || !self.skip("[:") {
            return Ok(false);
        }
        let name = self.until(":]").unwrap_or_default();
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(format!("between `[:` and `:]` comes one of {}", POSIX_CLASSES.join(", ")));
        }
        let _ = write!(self.output, "[:{name}:]");
        Ok(true)
    }

    /// Translates a class such as `\d` or `\p{Greek}`, if one comes next.
    fn named_class(&mut self) -> Result<bool, String> {
        let [b'\\', letter, ..] = *self.rest.as_bytes() else { return Ok(false) };
        if !b"dDsSwWpP".contains(&letter) {
            return Ok(false);
        }
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".into(),
            b's' => r"\t\n\f\r\x20".into(),
            b'w' => "0-9A-Za-z_".into(),
            _ if self.skip("{") => {
                negated ^= self.skip("^");
                unicode_class(self.until("}").unwrap_or_default())?
            }
            _ => unicode_class(&String::from_iter(self.next()))?,
        };
        let _ = write!(self.output, "[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    /// Reads one character, plain or escaped, and gives its code.
    fn character(&mut self) -> Result<u32, String> {
        let first = self.next().ok_or("unclosed character class")?;
        if first != '\\' {
            return Ok(first.into());
        }
        let is_octal = |text: &str| text.starts_with(|c: char| c.is_digit(8));
        match self.next().ok_or("it ends with a backslash")? {
            'a' => Ok(0x07),
            't' => Ok(0x09),
            'n' => Ok(0x0a),
            'v' => Ok(0x0b),
            'f' => Ok(0x0c),
            'r' => Ok(0x0d),
            'x' => self.hexadecimal().ok_or_else(|| r"write a character's code like \x7F or \x{10FFFF}".into()),
            digit @ '0'..='7' if digit == '0' || is_octal(self.rest) => {
                let mut code = u32::from(digit) - u32::from('0');
                for _ in 0..2 {
                    if is_octal(self.rest) {
                        code = code * 8 + self.next().and_then(|digit| digit.to_digit(8)).unwrap_or(0);
                    }
                }
                Ok(code)
            }
            '1'..='9' => Err("RE2 has no backreferences".into()),
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => Ok(other.into()),
            other => Err(format!(r"RE2 has no `\{other}` here")),
        }
    }

    /// Reads what follows `\x`.
    fn hexadecimal(&mut self) -> Option<u32> {
        let digits = if self.skip("{") {
            self.until("}")?
        } else {
            let (digits, rest) = self.rest.split_at_checked(2)?;
            self.rest = rest;
            digits
        };
        let code = u32::from_str_radix(digits, 16).ok()?;
        if digits.starts_with('+') || code > u32::from(char::MAX) { None } else { Some(code) }
    }

    fn literal(&mut self, code: u32) {
        match char::from_u32(code) {
            Some(character) if character.is_alphanumeric() => self.output.push(character),
            Some(_) => _ = write!(self.output, r"\x{{{code:x}}}"),
            None => self.output.push_str(NOTHING),
        }
    }

    fn range(&mut self, first: u32, last: u32) -> Result<(), String> {
        if first > last {
            return Err("a range in a character class ends before it starts".into());
        }
        // Surrogates may be named, but no text holds one.
        let first = char::from_u32(first).unwrap_or('\u{e000}');
        let last = char::from_u32(last).unwrap_or('\u{d7ff}');
        if first > last {
            self.output.push_str(NOTHING);
            return Ok(());
        }
        self.literal(first.into());
        self.output.push('-');
        self.literal(last.into());
        Ok(())
    }
}

/// The length of the `{2}`, `{2,}` or `{2,5}` that `text` starts with. Any other brace is a literal.
fn counted_repetition(text: &str) -> Option<usize> {
    let inside = text.strip_prefix('{')?;
    let length = inside.find(|c: char| !c.is_ascii_digit() && c != ',')?;
    let (counts, after) = inside.split_at(length);
    let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
    let is_count = |digits: &str| digits == "0" || (digits.starts_with(|c| c > '0') && !digits.contains(','));
    if after.starts_with('}') && is_count(least) && (most.is_empty() || is_count(most)) {
        Some(length + 2)
    } else {
        None
    }
}

/// The members of `\p{name}`, as they are written inside brackets.
fn unicode_class(name: &str) -> Result<String, String> {
    Ok(match name {
        "Any" => r"\p{Any}".into(),
        // RE2 leaves out the code points that are not assigned.
        "C" => r"\p{Cc}\p{Cf}\p{Co}".into(),
        "Cs" => NOTHING.into(),
        _ if CATEGORIES.contains(&name) => format!(r"\p{{gc={name}}}"),
        _ if !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic() || c == '_') => {
            format!(r"\p{{sc={name}}}")
        }
        _ => return Err(r"after \p comes a category or a script, as in \pL or \p{Greek}".into()),
    })
}
