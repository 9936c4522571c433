//! Untrusted text made fit to show, and numbers as people read them.

use std::borrow::Cow;

use linchpin_checker::explain::brief;
use linchpin_histories::{History, Id, Table};

/// Whether `c` could steer a terminal, reorder what is around it, or make XML ill-formed.
pub fn steers(c: char) -> bool {
    let direction = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2066}'..='\u{2069}');
    c.is_control() || direction || matches!(c, '\u{2028}'..='\u{202e}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` on one line, with an escape for each character that could steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

/// About `limit` characters of `text`, printable.
pub fn short(text: &str, limit: usize) -> String {
    printable(&brief(text, limit)).into_owned()
}

/// A key, node name or error without its quotes; empty if there is none.
pub fn label(table: &Table, id: Id, limit: usize) -> String {
    let json = if id == Id::NULL { "" } else { table.json(id) };
    short(&serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into()), limit)
}

/// A client's name or number.
pub fn client(history: &History, process: i64) -> String {
    let name = history.client_name(process);
    name.map_or_else(|| process.to_string(), |name| label(&history.clients, name, 16))
}

/// "12,345".
pub fn number(n: u64) -> String {
    match n {
        0..1000 => n.to_string(),
        _ => format!("{},{:03}", number(n / 1000), n % 1000),
    }
}

/// "1 key", "2 keys".
pub fn count(n: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(n as u64), if n == 1 { "" } else { "s" })
}

/// "a, b and 3 more".
pub fn some_of(items: &[String], limit: usize) -> String {
    match items.len().saturating_sub(limit) {
        0 => items.join(", "),
        more => format!("{} and {} more", items[..limit].join(", "), number(more as u64)),
    }
}

/// `text` with a capital first letter, unless it begins with a name such as `n1`.
pub fn capital(text: &str) -> String {
    if text.chars().nth(1).is_some_and(|second| second.is_ascii_digit()) {
        return text.to_owned();
    }
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// The columns that `text` takes in a fixed-width font, erring on the wide side.
pub fn columns(text: &str) -> usize {
    text.chars().map(|c| if c >= '\u{2e80}' { 2 } else { 1 }).sum()
}

/// `text` broken at spaces into lines of at most `width` columns, where its words allow.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if columns(line) + 1 + columns(word) <= width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
