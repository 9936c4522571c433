//! JSON events: one a line, in an array, or pretty-printed.
//!
//! Nearly every field of a real history is canonical as it stands, and is only delimited here.
//! `serde_json` would be several times slower, and rounds integers beyond 64 bits.

use super::scan::{Batch, Cursor, Halt, Scanned, Span, deeper};
use crate::Remark;
use crate::canonical::{is_plain_integer, push_number, push_object, push_string};
use crate::error::excerpt;
use crate::record::Field;

/// The one spelling of a JSON value under which a [`Table`](crate::Table) knows it.
///
/// ```
/// let json = linchpin_histories::canonical(r#"{ "b": 1.0, "a": "\u00e9" }"#);
/// assert_eq!(json.unwrap(), r#"{"a":"é","b":1}"#);
/// ```
pub fn canonical(json: &str) -> Result<String, Remark> {
    // The space ends a number.
    let text = format!("{json} ");
    let (mut cursor, mut out) = (Cursor::new(&text), String::new());
    let scanned = value(&mut cursor, &mut out, 0).and_then(|()| match token(&mut cursor) {
        Ok(_) => cursor.expected("the end"),
        Err(_) => Ok(out),
    });
    scanned.map_err(|halt| match halt {
        Halt::Unfinished => Remark::new(1, "the value is unfinished"),
        Halt::Invalid(text) => Remark::new(1, text),
    })
}

/// Takes one event, or one byte of what stands between events.
#[inline]
pub(super) fn next(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    match cursor.peek()? {
        b'{' => return event(cursor, batch),
        b'\n' => cursor.line += 1,
        b'\r' if cursor.rest().get(1) != Some(&b'\n') => cursor.line += 1,
        b' ' | b'\t' | b'\r' | b',' => {}
        b'[' => batch.lists += 1,
        b']' => batch.lists -= 1,
        _ => return cursor.expected("an event, which is a JSON object,"),
    }
    cursor.at += 1;
    Ok(())
}

#[inline]
fn event(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    let mut fields = [Span::default(); Field::COUNT];
    items(cursor, b'}', |cursor| {
        let field = field_name(cursor)?;
        token(cursor)?;
        fields[field as usize] = match plain_length(cursor.rest()) {
            Some(length) => {
                cursor.at += length;
                Span::new(cursor.at - length, cursor.at)
            }
            None => batch.rewrite(cursor.text, |out| value(cursor, out, 0))?,
        };
        Ok(())
    })?;
    batch.push(cursor.text, &fields)
}

/// Takes a field's name and its colon.
#[inline]
fn field_name(cursor: &mut Cursor<'_>) -> Scanned<Field> {
    let rest = cursor.rest();
    let known = |name: &[u8], field| rest.starts_with(name).then_some((field, name.len()));
    let usual = match rest.get(1) {
        Some(b'i') => known(b"\"index\":", Field::Index),
        Some(b't') => known(b"\"time\":", Field::Time).or_else(|| known(b"\"type\":", Field::Type)),
        Some(b'p') => known(b"\"process\":", Field::Process),
        Some(b'f') => known(b"\"f\":", Field::F),
        Some(b'k') => known(b"\"key\":", Field::Key),
        Some(b'v') => known(b"\"value\":", Field::Value),
        Some(b'n') => known(b"\"node\":", Field::Node),
        Some(b'e') => known(b"\"error\":", Field::Error),
        _ => None,
    };
    if let Some((field, length)) = usual {
        cursor.at += length;
        return Ok(field);
    }
    let name = name(cursor)?;
    Ok(Field::named(&name[1..name.len() - 1]))
}

/// Takes any name and its colon.
fn name(cursor: &mut Cursor<'_>) -> Scanned<String> {
    if token(cursor)? != b'"' {
        return cursor.expected("a field's name in double quotes");
    }
    let mut name = String::new();
    string(cursor, &mut name)?;
    if token(cursor)? != b':' {
        return cursor.expected("`:`");
    }
    cursor.at += 1;
    Ok(name)
}

/// The length of a scalar, or a flat array of them, that is plainly canonical.
#[inline]
fn plain_length(bytes: &[u8]) -> Option<usize> {
    if bytes.first() != Some(&b'[') {
        return plain_scalar_length(bytes);
    }
    let mut length = 1;
    loop {
        length += plain_scalar_length(&bytes[length..])? + 1;
        match bytes.get(length - 1)? {
            b',' => {}
            b']' => return Some(length),
            _ => return None,
        }
    }
}

#[inline]
fn plain_scalar_length(bytes: &[u8]) -> Option<usize> {
    match bytes.first()? {
        b'"' => {
            let length = 1 + unescaped_length(&bytes[1..])?;
            (bytes[length] == b'"').then_some(length + 1)
        }
        b'n' => bytes.starts_with(b"null").then_some(4),
        _ => {
            let length = 1 + bytes[1..].iter().position(|byte| !byte.is_ascii_digit())?;
            let whole = !matches!(bytes[length], b'.' | b'e' | b'E');
            (whole && is_plain_integer(&bytes[..length])).then_some(length)
        }
    }
}

/// How many bytes come before a quote, a backslash or a control character, eight at a time.
#[inline]
fn unescaped_length(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    bytes.as_chunks().0.iter().enumerate().find_map(|(i, &chunk)| {
        let word = u64::from_le_bytes(chunk);
        let found = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & (ONES << 7);
        (found != 0).then(|| i * 8 + found.trailing_zeros() as usize / 8)
    })
}

/// Skips white space, and gives the next byte without taking it.
#[inline]
fn token(cursor: &mut Cursor<'_>) -> Scanned<u8> {
    loop {
        match cursor.peek()? {
            byte if byte > b' ' => return Ok(byte),
            b'\n' => cursor.line += 1,
            b' ' | b'\t' | b'\r' => {}
            byte => return Ok(byte),
        }
        cursor.at += 1;
    }
}

/// Takes an array or an object from its opening bracket, calling `item` at the start of each item.
#[inline]
fn items(
    cursor: &mut Cursor<'_>,
    close: u8,
    mut item: impl FnMut(&mut Cursor<'_>) -> Scanned<()>,
) -> Scanned<()> {
    cursor.at += 1;
    while token(cursor)? != close {
        item(cursor)?;
        match token(cursor)? {
            b',' => cursor.at += 1,
            byte if byte == close => break,
            _ => return cursor.expected(&format!("`,` or `{}`", close as char)),
        }
    }
    cursor.at += 1;
    Ok(())
}

/// Takes any value, and appends its canonical text.
fn value(cursor: &mut Cursor<'_>, out: &mut String, depth: usize) -> Scanned<()> {
    match token(cursor)? {
        b'"' => string(cursor, out)?,
        b'[' => {
            let (depth, mut separator) = (deeper(depth)?, "");
            out.push('[');
            items(cursor, b']', |cursor| {
                out.push_str(std::mem::replace(&mut separator, ","));
                value(cursor, out, depth)
            })?;
            out.push(']');
        }
        b'{' => {
            let (depth, mut members) = (deeper(depth)?, Vec::new());
            items(cursor, b'}', |cursor| {
                let mut member = (name(cursor)?, String::new());
                value(cursor, &mut member.1, depth)?;
                members.push(member);
                Ok(())
            })?;
            push_object(out, members);
        }
        _ => {
            let is_part = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
            let word = cursor.take_while(is_part)?;
            if matches!(word, "null" | "true" | "false") || is_plain_integer(word.as_bytes()) {
                out.push_str(word);
            } else if push_number(out, word).is_none() {
                cursor.at -= word.len();
                return cursor.expected("a JSON value");
            }
        }
    }
    Ok(())
}

fn string(cursor: &mut Cursor<'_>, out: &mut String) -> Scanned<()> {
    let quoted = cursor.take_quoted()?;
    if !quoted.bytes().any(|byte| byte < b' ' || byte == b'\\') {
        out.push_str(quoted);
        return Ok(());
    }
    let decoded: String = serde_json::from_str(quoted).map_err(|_| {
        Halt::Invalid(format!(
            "the string {} is unfinished, or holds a raw control character or a bad escape; \
             mend or remove the event",
            excerpt(quoted)
        ))
    })?;
    push_string(out, &decoded);
    Ok(())
}
