//! Jepsen's history.txt, and the same lines within its logs: process, type, f, value and error.

use super::edn;
use super::scan::{Batch, Cursor, Halt, Scanned};
use crate::canonical::push_string;
use crate::record::Field;

/// The loggers under whose names Jepsen prints operations.
const LOGGERS: [&str; 2] = ["jepsen.util", "jepsen.print"];

/// Takes one line.
pub(super) fn next(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    let mut length = memchr::memchr2(b'\n', b'\r', cursor.rest()).ok_or(Halt::Unfinished)? + 1;
    if cursor.rest()[length - 1..].starts_with(b"\r\n") {
        length += 1;
    }
    let line = &cursor.text[cursor.at..cursor.at + length];
    let logged = || {
        let (_, message) = LOGGERS.iter().find_map(|logger| line.split_once(logger))?;
        columns(message.trim_start_matches([':', ' ']).trim_start_matches("- "))
    };
    if let Some((words, rest)) = columns(line).or_else(logged) {
        event(cursor.text, words, rest, batch)?;
    } else if line.split_ascii_whitespace().take(2).any(is_type) {
        batch.skipped.get_or_insert(cursor.line);
    }
    (cursor.at, cursor.line) = (cursor.at + length, cursor.line + 1);
    Ok(())
}

fn is_type(word: &str) -> bool {
    matches!(word, ":invoke" | ":ok" | ":fail" | ":info")
}

/// The process, type and f of an event's line, and what follows them.
fn columns(line: &str) -> Option<([&str; 3], &str)> {
    let (mut words, mut rest) = ([""; 3], line);
    for word in &mut words {
        rest = rest.trim_ascii_start();
        (*word, rest) = rest.split_at(rest.bytes().position(|byte| byte.is_ascii_whitespace())?);
    }
    // A log also holds printed maps, whose lines may start `{:type :ok` or `:type :ok`.
    let is_process = words[0] != ":type" && !words[0].starts_with(['{', '[', '(']);
    (is_process && is_type(words[1])).then_some((words, rest))
}

fn event(block: &str, words: [&str; 3], rest: &str, batch: &mut Batch) -> Scanned<()> {
    let mut draft = batch.draft();
    for (field, word) in [Field::Process, Field::Type, Field::F].into_iter().zip(words) {
        batch.rewrite(block, &mut draft, field, |out| {
            edn::atom(word, out);
            Ok(())
        })?;
    }
    let mut cursor = Cursor::new(rest);
    match batch.rewrite(block, &mut draft, Field::Value, |out| edn::value(&mut cursor, out, 0)) {
        Ok(()) => {}
        // A fault's value is only ever shown, and may be any text.
        Err(_) if words[0] == ":nemesis" => return batch.push(draft),
        Err(Halt::Unfinished) => {
            let text = "the value is missing or unfinished; mend or remove the line";
            return Err(Halt::Invalid(text.into()));
        }
        Err(invalid) => return Err(invalid),
    }
    let error = rest[cursor.at..].trim();
    if !error.is_empty() {
        let value_counts = words[0] != ":nemesis" && matches!(words[1], ":invoke" | ":ok");
        if value_counts && !rest[cursor.at..].starts_with('\t') {
            let text = "the value is more than one word; put it in double quotes";
            return Err(Halt::Invalid(text.into()));
        }
        batch.rewrite(block, &mut draft, Field::Error, |out| {
            push_string(out, error.strip_prefix(':').unwrap_or(error));
            Ok(())
        })?;
    }
    batch.push(draft)
}
