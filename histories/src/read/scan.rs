//! What the three syntaxes share: a cursor over a block of text, and the batch that they fill.

use crate::error::excerpt;
use crate::record::{Draft, Field, Record};
use crate::{MAX_DEPTH, Remark};

/// A canonical text: a range of the block or, past the block's end, of [`Batch::rewritten`].
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    pub(super) fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(super) fn text<'a>(self, block: &'a str, rewritten: &'a str) -> &'a str {
        let (start, end) = (self.start as usize, self.end as usize);
        if end == 0 {
            return "";
        }
        match block.get(start..end) {
            Some(text) => text,
            None => &rewritten[start - block.len()..end - block.len()],
        }
    }
}

/// What one block holds. Lines count from 0 at its start.
#[derive(Debug, Default)]
pub(super) struct Batch {
    pub records: Vec<Record<Span>>,
    /// The fields that the block does not spell in canonical JSON.
    pub rewritten: String,
    /// Lists of events opened, less those closed.
    pub lists: i64,
    /// The first line that was passed over though it may have been meant as an event.
    pub skipped: Option<u32>,
    /// The bytes and lines dealt with. An unfinished or faulty event starts there.
    pub bytes: usize,
    pub lines: u32,
    pub fault: Option<Remark>,
}

/// Why scanning cannot go on.
#[derive(Debug)]
pub(super) enum Halt {
    /// The block ends too soon.
    Unfinished,
    /// The cause and the cure.
    Invalid(String),
}

pub(super) type Scanned<T> = Result<T, Halt>;

/// A position in a block.
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    pub line: u32,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Cursor { text, at: 0, line: 0 }
    }

    #[inline]
    pub(super) fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    pub(super) fn peek(&self) -> Scanned<u8> {
        self.text.as_bytes().get(self.at).copied().ok_or(Halt::Unfinished)
    }

    /// Takes bytes while they pass `test`. The block must hold the first that does not.
    #[inline]
    pub(super) fn take_while(&mut self, test: impl Fn(u8) -> bool) -> Scanned<&'a str> {
        let length = self.rest().iter().position(|&byte| !test(byte)).ok_or(Halt::Unfinished)?;
        self.at += length;
        Ok(&self.text[self.at - length..self.at])
    }

    /// Takes a string from its opening quote, and gives it with its quotes and escapes.
    pub(super) fn take_quoted(&mut self) -> Scanned<&'a str> {
        let (rest, mut length) = (self.rest(), 1);
        loop {
            let ahead = rest.get(length..).ok_or(Halt::Unfinished)?;
            length += memchr::memchr2(b'"', b'\\', ahead).ok_or(Halt::Unfinished)? + 1;
            if rest[length - 1] == b'"' {
                self.at += length;
                return Ok(&self.text[self.at - length..self.at]);
            }
            length += 1;
        }
    }

    #[cold]
    pub(super) fn expected<T>(&self, what: &str) -> Scanned<T> {
        let found = self.text.get(self.at..).and_then(|rest| rest.lines().next());
        let found = excerpt(found.unwrap_or_default());
        Err(Halt::Invalid(format!("expected {what} but found `{found}`; mend or remove the event")))
    }
}

/// The depth inside a collection that stands at `depth`.
pub(super) fn deeper(depth: usize) -> Scanned<usize> {
    if depth == MAX_DEPTH {
        let text = format!("a field nests more than {MAX_DEPTH} deep; flatten it or leave it out");
        return Err(Halt::Invalid(text));
    }
    Ok(depth + 1)
}

impl Batch {
    /// Refills the batch by calling `next` on the block until it halts.
    #[inline]
    pub(super) fn fill(
        &mut self,
        block: &str,
        mut next: impl FnMut(&mut Cursor<'_>, &mut Batch) -> Scanned<()>,
    ) {
        self.records.clear();
        self.rewritten.clear();
        (self.lists, self.skipped) = (0, None);
        let mut cursor = Cursor::new(block);
        self.fault = loop {
            (self.bytes, self.lines) = (cursor.at, cursor.line);
            match next(&mut cursor, self) {
                Ok(()) => {}
                Err(Halt::Unfinished) => break None,
                Err(Halt::Invalid(text)) => break Some(Remark::new(self.lines, text)),
            }
        };
    }

    /// Starts an event on the batch's current line.
    #[inline]
    pub(super) fn draft(&self) -> Draft<Span> {
        Draft::new(self.lines)
    }

    /// Gives `draft` the field whose canonical text `write` makes.
    #[inline]
    pub(super) fn rewrite(
        &mut self,
        block: &str,
        draft: &mut Draft<Span>,
        field: Field,
        write: impl FnOnce(&mut String) -> Scanned<()>,
    ) -> Scanned<()> {
        let start = self.rewritten.len();
        write(&mut self.rewritten)?;
        let span = Span::new(block.len() + start, block.len() + self.rewritten.len());
        draft.set(field, &self.rewritten[start..], span).map_err(Halt::Invalid)
    }

    #[inline]
    pub(super) fn push(&mut self, draft: Draft<Span>) -> Scanned<()> {
        self.records.push(draft.finish().map_err(Halt::Invalid)?);
        Ok(())
    }
}
