//! Jepsen's history.txt, and the same lines within its logs: process, type, f, value and error.

use super::edn;
use super::scan::{Batch, Cursor, Halt, Scanned};
use crate::canonical::push_string;
use crate::record::{Field, Verb, type_named};
use crate::{Id, Table};

/// The loggers under whose names Jepsen prints operations.
const LOGGERS: [&str; 2] = ["jepsen.util", "jepsen.print"];

/// The one fault that a cut can cause in a row.
pub(super) const ENDS_EARLY: &str =
    "the row ends before its process, type, f and value are whole; mend or remove the line";

/// Takes one line.
pub(super) fn next(cursor: &mut Cursor<'_>, batch: &mut Batch) -> Scanned<()> {
    let mut length = memchr::memchr2(b'\n', b'\r', cursor.rest()).ok_or(Halt::Unfinished)? + 1;
    if cursor.rest()[length - 1..].starts_with(b"\r\n") {
        length += 1;
    }
    let line = &cursor.text[cursor.at..cursor.at + length];
    if let Some((words, rest)) = columns(line).or_else(|| columns(logged(line)?)) {
        event(cursor.text, words, rest, batch)?;
    } else {
        for text in [Some(line), logged(line)].into_iter().flatten() {
            let words: Vec<_> = text.split_ascii_whitespace().collect();
            if let Some(fault) = damage(&words) {
                return Err(Halt::Invalid(fault.into()));
            }
            if words.iter().copied().take(2).any(is_type) {
                batch.skipped.get_or_insert(cursor.line);
            }
        }
    }
    (cursor.at, cursor.line) = (cursor.at + length, cursor.line + 1);
    Ok(())
}

/// What follows the name of one of the [`LOGGERS`].
fn logged(line: &str) -> Option<&str> {
    let (_, message) = LOGGERS.iter().find_map(|logger| line.split_once(logger))?;
    Some(message.trim_start_matches(':').trim_ascii_start().trim_start_matches("- "))
}

/// What is wrong with words that make no row, if they were meant as one.
fn damage(words: &[&str]) -> Option<&'static str> {
    let is_verb = |word: &str| Verb::named(&format!("\"{}\"", word.trim_matches('"'))).is_some();
    let is_f = |word: &str| word.starts_with(':') && is_verb(word);
    let is_process =
        |word: &str| word.parse::<i64>().is_ok() || word.trim_matches([':', '"']) == "nemesis";
    // A bare INFO is a log's level, which may follow a time stamp.
    let any_type = |word: &str| word != "INFO" && type_named(word.trim_matches('"')).is_some();
    let [first, second, third] = [0, 1, 2].map(|at| words.get(at).copied().unwrap_or_default());
    if is_type(second) && (is_process(first) || first.starts_with(char::is_alphabetic)) {
        return Some(ENDS_EARLY);
    }
    let misspelt = is_process(first) && (any_type(second) || is_f(second) || is_f(third))
        || first != ":type" && any_type(second) && is_verb(third)
        || is_process(first) && second == "INFO" && is_verb(third)
        || is_type(first) && is_f(second);
    let buried = words.windows(3).any(|row| is_process(row[0]) && is_type(row[1]) && is_f(row[2]));
    (misspelt || buried).then_some(
        "this row is damaged; it needs a process, then :invoke, :ok, :fail or :info, then f and \
         a value, alone or after jepsen.util or jepsen.print; mend or remove the line",
    )
}

/// The word with which a row ends, unless a bracket, a quote or a space shows it to be whole.
pub(super) fn open_word(row: &str) -> Option<&str> {
    let word = row.rsplit([' ', '\t']).next()?;
    (!word.is_empty() && !word.ends_with([']', ')', '}', '"'])).then_some(word)
}

/// Whether a bare `word` may be what a cut left of nil, of a number, or of one of `values`.
pub(super) fn may_be_cut(word: &str, values: &Table) -> bool {
    let start = word.strip_prefix(':').unwrap_or(word);
    let extends = |whole: &str| whole.len() > start.len() && whole.starts_with(start);
    // Fractions and exponents have many spellings, and `values` keeps only one.
    let digits = word.trim_start_matches('-');
    let fraction =
        digits.starts_with(|c: char| c.is_ascii_digit()) && word.contains(['.', 'e', 'E']);
    let mut known = (1..values.count() as u32).map(Id);
    fraction
        || start == word && extends("nil")
        || known.any(|id| extends(values.string(id).unwrap_or_else(|| values.json(id))))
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
        Err(Halt::Unfinished) => return Err(Halt::Invalid(ENDS_EARLY.into())),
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
