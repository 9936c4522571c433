//! A shortcut through the members of a JSON event that are canonical as they stand.
//!
//! Nearly all are, and reading dominates most checks. The shortcut never refuses anything: what it
//! does not recognise at a glance, it leaves to the full grammar.

use super::scan::{Cursor, Span};
use super::words;
use crate::EventType;
use crate::canonical::MAX_ZEROS;
use crate::record::{Draft, Field, Verb};

/// Takes members up to the end of the last plain one in a row, and says whether there was any.
#[inline(always)]
pub(super) fn members(cursor: &mut Cursor<'_>, draft: &mut Draft<Span>) -> bool {
    let (text, mut rest, mut left) = (cursor.text, cursor.rest(), None);
    while let Some(after) = member(text, rest, draft) {
        left = Some(after.len());
        let [b',', next @ ..] = after else { break };
        rest = past_space(next);
    }
    left.map(|left| cursor.at = text.len() - left).is_some()
}

/// Takes the member with which `rest`, the end of `text`, starts. Gives what follows it.
#[inline(always)]
fn member<'a>(text: &str, rest: &'a [u8], draft: &mut Draft<Span>) -> Option<&'a [u8]> {
    let named = |name: &[u8]| rest.strip_prefix(name).map(past_space);
    let span = |from: &[u8], to: &[u8]| Span::new(text.len() - from.len(), text.len() - to.len());
    let any = |value: &'a [u8], slot: &mut Span| {
        let after = past_value(value)?;
        *slot = span(value, after);
        Some(after)
    };
    let record = &mut draft.record;
    let (field, after) = if let Some(value) = named(b"\"index\":") {
        let (index, after) = natural(value)?;
        record.index = Some(index as u64);
        (Field::Index, after)
    } else if let Some(value) = named(b"\"time\":") {
        let (time, after) = natural(value)?;
        record.time = time;
        (Field::Time, after)
    } else if let Some(value) = named(b"\"process\":") {
        let (client, after) = natural(value)?;
        (record.client, record.process) = (Some(client), span(value, after));
        (Field::Process, after)
    } else if let Some(value) = named(b"\"type\":") {
        let is = |word: &[u8], kind| Some((kind, value.strip_prefix(word)?));
        let (kind, after) = is(b"\"invoke\"", EventType::Invoke)
            .or_else(|| is(b"\"ok\"", EventType::Ok))
            .or_else(|| is(b"\"fail\"", EventType::Fail))
            .or_else(|| is(b"\"info\"", EventType::Info))?;
        record.kind = kind;
        (Field::Type, after)
    } else if let Some(value) = named(b"\"f\":") {
        let after = past_scalar(value)?;
        record.f = span(value, after);
        record.verb = Verb::named(record.f.text(text, ""));
        (Field::F, after)
    } else if let Some(value) = named(b"\"key\":") {
        (Field::Key, any(value, &mut record.key)?)
    } else if let Some(value) = named(b"\"value\":") {
        (Field::Value, any(value, &mut record.value)?)
    } else if let Some(value) = named(b"\"node\":") {
        (Field::Node, any(value, &mut record.node)?)
    } else {
        (Field::Error, any(named(b"\"error\":")?, &mut record.error)?)
    };
    draft.mark(field);
    Some(after)
}

#[inline(always)]
fn past_space(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b" ").unwrap_or(bytes)
}

/// What follows a scalar, or a flat array of them.
#[inline(always)]
fn past_value(bytes: &[u8]) -> Option<&[u8]> {
    let Some(mut rest) = bytes.strip_prefix(b"[") else { return past_scalar(bytes) };
    loop {
        match past_scalar(rest)? {
            [b',', next @ ..] => rest = next,
            after => return after.strip_prefix(b"]"),
        }
    }
}

#[inline(always)]
fn past_scalar(bytes: &[u8]) -> Option<&[u8]> {
    match bytes {
        [b'"', string @ ..] => string.get(words::unescaped_length(string)?..)?.strip_prefix(b"\""),
        [b'n', b'u', b'l', b'l', after @ ..] => Some(after),
        _ => past_digits(bytes, MAX_ZEROS as usize),
    }
}

/// What follows a whole number with no sign, no leading zero and at most `longest` digits.
#[inline(always)]
fn past_digits(bytes: &[u8], longest: usize) -> Option<&[u8]> {
    let (digits, after) = bytes.split_at_checked(words::digits_length(bytes)?)?;
    let plain = matches!(digits, [_] | [b'1'..=b'9', ..]) && digits.len() <= longest;
    (plain && !matches!(after, [b'.' | b'e' | b'E', ..])).then_some(after)
}

#[inline(always)]
fn natural(bytes: &[u8]) -> Option<(i64, &[u8])> {
    let after = past_digits(bytes, 19)?;
    Some((words::number(bytes, bytes.len() - after.len())?.try_into().ok()?, after))
}
