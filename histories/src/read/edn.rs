//! EDN events, as Clojure prints them: one map a line, or all in one vector or list.
//!
//! Values become canonical JSON. Keywords, symbols and characters become strings, lists become
//! arrays, sets become sorted arrays, and a tag gives way to the value that it marks. Clojure
//! prints more than EDN allows, such as `#object[Foo 0x1f "x"]`, so any bare word is a symbol.

use super::scan::{Batch, Cursor, Halt, Scanned, deeper};
use crate::canonical::{is_plain_integer, push_number, push_object, push_string};
use crate::error::excerpt;
use crate::record::Field;

/// Takes one event, or one piece of what stands between events.
pub(super) fn next(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    match cursor.peek()? {
        b'{' => return event(cursor, batch),
        b'[' | b'(' => batch.lists += 1,
        b']' | b')' => batch.lists -= 1,
        b'#' if !cursor.rest().starts_with(b"#_") => return word(cursor).map(drop),
        _ if blank(cursor, 0)? => return Ok(()),
        _ => return cursor.expected("an event, which is an EDN map,"),
    }
    cursor.at += 1;
    Ok(())
}

fn event(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    let mut draft = batch.draft();
    items(cursor, b'}', 0, |cursor| {
        let field = if cursor.peek()? == b':' {
            Field::named(&word(cursor)?[1..])
        } else {
            Field::named(text_of(cursor, 0)?.trim_matches('"'))
        };
        batch.rewrite(cursor.text, &mut draft, field, |out| value(cursor, out, 0))
    })?;
    batch.push(draft)
}

/// Takes one space, comment or discarded value, if there is one.
#[inline]
fn blank(cursor: &mut Cursor<'_>, depth: usize) -> Scanned<bool> {
    match cursor.peek()? {
        b' ' | b',' | b'\t' | b'\r' | b'\x0c' => cursor.at += 1,
        b'\n' => (cursor.at, cursor.line) = (cursor.at + 1, cursor.line + 1),
        b';' => drop(cursor.take_while(|byte| byte != b'\n' && byte != b'\r')?),
        b'#' if cursor.rest().starts_with(b"#_") => {
            cursor.at += 2;
            text_of(cursor, deeper(depth)?)?;
        }
        _ => return Ok(false),
    }
    Ok(true)
}

/// Skips blanks, and gives the next byte without taking it.
#[inline]
fn token(cursor: &mut Cursor<'_>, depth: usize) -> Scanned<u8> {
    while blank(cursor, depth)? {}
    cursor.peek()
}

#[inline]
fn word<'a>(cursor: &mut Cursor<'a>) -> Scanned<&'a str> {
    cursor.take_while(|byte| {
        !matches!(byte, 0..=b' ' | b',' | b';' | b'"' | b'(' | b')' | b'[' | b']' | b'{' | b'}')
    })
}

/// Takes a collection from its opening bracket, calling `item` at the start of each item.
#[inline]
fn items(
    cursor: &mut Cursor<'_>,
    close: u8,
    depth: usize,
    mut item: impl FnMut(&mut Cursor<'_>) -> Scanned<()>,
) -> Scanned<()> {
    cursor.at += 1;
    while token(cursor, depth)? != close {
        item(cursor)?;
    }
    cursor.at += 1;
    Ok(())
}

fn text_of(cursor: &mut Cursor<'_>, depth: usize) -> Scanned<String> {
    let mut text = String::new();
    value(cursor, &mut text, depth)?;
    Ok(text)
}

/// Takes any value, and appends its canonical JSON.
pub(super) fn value(cursor: &mut Cursor<'_>, out: &mut String, depth: usize) -> Scanned<()> {
    match token(cursor, depth)? {
        b'"' => string(cursor, out)?,
        open @ (b'[' | b'(') => {
            let (depth, mut separator) = (deeper(depth)?, "");
            out.push('[');
            items(cursor, if open == b'[' { b']' } else { b')' }, depth, |cursor| {
                out.push_str(std::mem::replace(&mut separator, ","));
                value(cursor, out, depth)
            })?;
            out.push(']');
        }
        b'{' => map(cursor, out, deeper(depth)?)?,
        b'#' => dispatch(cursor, out, deeper(depth)?)?,
        b'\\' => {
            let start = cursor.at + 1;
            let first = cursor.text[start..].chars().next().ok_or(Halt::Unfinished)?;
            cursor.at = start + first.len_utf8();
            word(cursor)?;
            push_string(out, &cursor.text[start..cursor.at]);
        }
        _ => match word(cursor)? {
            "" => return cursor.expected("an EDN value"),
            word => atom(word, out),
        },
    }
    Ok(())
}

/// Appends the canonical JSON of a bare word.
#[inline]
pub(super) fn atom(word: &str, out: &mut String) {
    if let Some(keyword) = word.strip_prefix(':') {
        push_string(out, keyword);
    } else if word == "nil" {
        out.push_str("null");
    } else if is_plain_integer(word.as_bytes()) || word == "true" || word == "false" {
        out.push_str(word);
    } else if push_number(out, word.strip_suffix(['N', 'M']).unwrap_or(word)).is_none() {
        push_string(out, word);
    }
}

fn map(cursor: &mut Cursor<'_>, out: &mut String, depth: usize) -> Scanned<()> {
    let mut members = Vec::new();
    items(cursor, b'}', depth, |cursor| {
        let mut name = text_of(cursor, depth)?;
        if !name.starts_with('"') {
            // Quoting doubles the backslashes within, so maps as keys of maps could explode.
            let bare = std::mem::take(&mut name).replace(['"', '\\'], "'");
            push_string(&mut name, &bare);
        }
        members.push((name, text_of(cursor, depth)?));
        Ok(())
    })?;
    push_object(out, members);
    Ok(())
}

/// Takes what starts with `#`.
fn dispatch(cursor: &mut Cursor<'_>, out: &mut String, depth: usize) -> Scanned<()> {
    match (word(cursor)?, cursor.peek()?) {
        ("#", b'{') => {
            let mut members = Vec::new();
            items(cursor, b'}', depth, |cursor| {
                members.push(text_of(cursor, depth)?);
                Ok(())
            })?;
            members.sort();
            out.extend(["[", &members.join(","), "]"]);
        }
        ("#", b'"') => push_string(out, take_string(cursor)?),
        (word, _) if word.starts_with("##") || word.starts_with("#'") => push_string(out, word),
        _ => value(cursor, out, depth)?,
    }
    Ok(())
}

/// Takes a string, which may span lines, and gives what stands between its quotes.
fn take_string<'a>(cursor: &mut Cursor<'a>) -> Scanned<&'a str> {
    let quoted = cursor.take_quoted()?;
    cursor.line += quoted.bytes().filter(|&byte| byte == b'\n').count() as u32;
    Ok(&quoted[1..quoted.len() - 1])
}

fn string(cursor: &mut Cursor<'_>, out: &mut String) -> Scanned<()> {
    let body = take_string(cursor)?;
    if !body.contains('\\') {
        push_string(out, body);
        return Ok(());
    }
    // But for raw control characters, Clojure's strings are JSON's.
    let mut json = String::from('"');
    for c in body.chars() {
        match c {
            '\0'..' ' => json.push_str(&format!("\\u{:04x}", c as u32)),
            _ => json.push(c),
        }
    }
    json.push('"');
    let decoded: String = serde_json::from_str(&json).map_err(|_| {
        Halt::Invalid(format!("the string \"{}\" holds a bad escape; mend it", excerpt(body)))
    })?;
    push_string(out, &decoded);
    Ok(())
}
