//! JSON events: one a line, in an array, or pretty-printed.
//!
//! `serde_json` would be several times slower, and rounds numbers beyond 64 bits.

use std::borrow::Cow;

use super::plain;
use super::scan::{Batch, Cursor, Halt, Scanned, deeper};
use crate::Remark;
use crate::canonical::{is_plain_integer, push_number, push_object};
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
    let mut draft = batch.draft();
    items(cursor, b'}', |cursor| {
        if plain::members(cursor, &mut draft) {
            return Ok(());
        }
        let name = name(cursor)?;
        let field = Field::named(&name[1..name.len() - 1]);
        batch.rewrite(cursor.text, &mut draft, field, |out| value(cursor, out, 0))
    })?;
    batch.push(draft)
}

/// Takes a name and its colon.
fn name<'a>(cursor: &mut Cursor<'a>) -> Scanned<Cow<'a, str>> {
    if token(cursor)? != b'"' {
        return cursor.expected("a field's name in double quotes");
    }
    let name = string(cursor)?;
    if token(cursor)? != b':' {
        return cursor.expected("`:`");
    }
    cursor.at += 1;
    Ok(name)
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
        b'"' => out.push_str(&string(cursor)?),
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
                let mut member = (name(cursor)?.into_owned(), String::new());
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

/// Takes a string, and gives its canonical text.
fn string<'a>(cursor: &mut Cursor<'a>) -> Scanned<Cow<'a, str>> {
    let quoted = cursor.take_quoted()?;
    if !quoted.bytes().any(|byte| byte < b' ' || byte == b'\\') {
        return Ok(quoted.into());
    }
    let decoded: String = serde_json::from_str(quoted).map_err(|_| {
        Halt::Invalid(format!(
            "the string {} is unfinished, or holds a raw control character or a bad escape; \
             mend or remove the event",
            excerpt(quoted)
        ))
    })?;
    Ok(serde_json::Value::from(decoded).to_string().into())
}
