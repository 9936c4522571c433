//! Canonical JSON, in which two values are equal exactly when their texts are.
//!
//! There are no spaces, members are sorted by name, strings are escaped as `serde_json` does it,
//! and a number has one spelling whatever its size: `1`, `1.0` and `10e-1` are all `1`.

use std::fmt::Write;

/// Numbers that would need more padding zeros than this keep an exponent.
pub(crate) const MAX_ZEROS: i64 = 40;

/// Appends a string.
pub(crate) fn push_string(out: &mut String, string: &str) {
    if string.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        out.push_str(&serde_json::Value::from(string).to_string());
    } else {
        out.extend(["\"", string, "\""]);
    }
}

/// Appends a decimal number exactly, or nothing if `text` is none.
pub(crate) fn push_number(out: &mut String, text: &str) -> Option<()> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    if whole.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
    let padded = digits.trim_start_matches('0');
    let digits = padded.trim_end_matches('0');
    let exponent = exponent + (padded.len() - digits.len()) as i64;
    if digits.is_empty() {
        out.push('0');
        return Some(());
    }
    if text.starts_with('-') {
        out.push('-');
    }
    let zeros = |count: i64| "0".repeat(count as usize);
    let point = digits.len() as i64 + exponent;
    if exponent > MAX_ZEROS || point < -MAX_ZEROS {
        write!(out, "{digits}e{exponent}").ok()?;
    } else if exponent >= 0 {
        out.extend([digits, &zeros(exponent)]);
    } else if point > 0 {
        out.extend([&digits[..point as usize], ".", &digits[point as usize..]]);
    } else {
        out.extend(["0.", &zeros(-point), digits]);
    }
    Some(())
}

/// Whether `text` is an integer in its one spelling.
#[inline]
pub(crate) fn is_plain_integer(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    text == b"0"
        || matches!(digits, [b'1'..=b'9', ..])
            && digits.len() <= MAX_ZEROS as usize
            && digits.iter().all(u8::is_ascii_digit)
}

/// Appends an object, given its names and values as canonical texts. Of equal names the last wins.
pub(crate) fn push_object(out: &mut String, members: Vec<(String, String)>) {
    let sorted: std::collections::BTreeMap<_, _> = members.into_iter().collect();
    out.push('{');
    for (i, (name, value)) in sorted.iter().enumerate() {
        out.extend([if i == 0 { "" } else { "," }, name, ":", value]);
    }
    out.push('}');
}

/// The elements of a canonical array.
pub(crate) fn elements(json: &str) -> Option<impl Iterator<Item = &str>> {
    let mut rest = json.strip_prefix('[')?.strip_suffix(']')?;
    Some(std::iter::from_fn(move || {
        let (element, after) = rest.split_at(first_length(rest.as_bytes()));
        rest = after.get(1..).unwrap_or_default();
        (!element.is_empty()).then_some(element)
    }))
}

/// The elements of a canonical array that has exactly `N`.
pub(crate) fn exactly<const N: usize>(json: &str) -> Option<[&str; N]> {
    let mut elements = elements(json)?;
    let mut found = [""; N];
    for slot in &mut found {
        *slot = elements.next()?;
    }
    elements.next().is_none().then_some(found)
}

/// The length of the first of some values that commas separate.
fn first_length(values: &[u8]) -> usize {
    let (mut at, mut depth, mut quoted) = (0, 0, false);
    while let Some(&byte) = values.get(at) {
        match byte {
            b'"' => quoted = !quoted,
            b'\\' => at += 1,
            _ if quoted => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b',' if depth == 0 => break,
            _ => {}
        }
        at += 1;
    }
    at
}
