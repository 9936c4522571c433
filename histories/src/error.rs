//! What can be wrong with a history, and the limits on one.

use std::fmt;

/// The longest event, and so the longest line that holds one.
pub const MAX_EVENT_BYTES: usize = 64 << 20;
/// How deep lists and maps may nest in a field.
pub const MAX_DEPTH: usize = 100;

/// Why a history could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes could not be had.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// They are no history.
    #[error("{0}")]
    Invalid(Remark),
    /// The caller's watcher ended the reading.
    #[error("reading was stopped")]
    Stopped,
}

impl From<Remark> for Error {
    fn from(remark: Remark) -> Self {
        Error::Invalid(remark)
    }
}

/// A fault or an oddity at one place in a history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// From 1.
    pub line: u32,
    /// The cause and the cure, safe to print on a terminal.
    pub text: String,
}

impl Remark {
    pub(crate) fn new(line: u32, text: impl Into<String>) -> Self {
        Remark { line, text: text.into() }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.text)
    }
}

impl std::error::Error for Remark {}

/// The start of a piece of input, made safe for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut shown = String::new();
    let mut rest = text.chars();
    for c in rest.by_ref().take(60) {
        match c {
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    if rest.next().is_some() {
        shown.push_str("...");
    }
    shown
}
