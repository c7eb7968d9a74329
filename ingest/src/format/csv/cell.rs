//! A cell as a JSON value.

use crate::format::columns::push_text;

/// Appends a cell: null, a number with the cell's own digits, or text.
#[inline]
pub fn push(out: &mut Vec<u8>, cell: &[u8], has_decimal_comma: bool) {
    if cell.is_empty() {
        out.extend_from_slice(b"null");
    } else if is_number(cell, b'.') {
        out.extend_from_slice(cell);
    } else if has_decimal_comma && is_number(cell, b',') {
        out.extend(cell.iter().map(|byte| if *byte == b',' { b'.' } else { *byte }));
    } else {
        push_text(out, cell);
    }
}

/// What follows the digits that a text starts with. `None` if it starts with none.
#[inline]
fn after_digits(text: &[u8]) -> Option<&[u8]> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| &text[count..])
}

/// Whether a cell is a JSON number, with `point` before its fraction.
#[inline]
fn is_number(cell: &[u8], point: u8) -> bool {
    let rest = match cell.strip_prefix(b"-").unwrap_or(cell) {
        [b'0', rest @ ..] => Some(rest),
        unsigned => after_digits(unsigned),
    };
    let rest = match rest {
        Some([first, fraction @ ..]) if *first == point => after_digits(fraction),
        rest => rest,
    };
    let rest = match rest {
        Some([b'e' | b'E', b'+' | b'-', exponent @ ..] | [b'e' | b'E', exponent @ ..]) => after_digits(exponent),
        rest => rest,
    };
    matches!(rest, Some([]))
}
