//! The part of reading that goes in order.
//!
//! Each block was scanned on the guess that it starts between two events. Where the block before
//! ended within an event the guess was wrong, and the two are joined and scanned again.

use super::piece::Piece;
use super::{Extent, Recording, Syntax, columns};
use crate::build::Oddity;
use crate::error::excerpt;
use crate::record::Verb;
use crate::{Builder, Error, EventType, MAX_EVENT_BYTES, Remark};

pub(super) struct Assembly {
    syntax: Syntax,
    builder: Builder,
    /// The line on which `unfinished` starts.
    line: u32,
    /// The start of an event whose end has not come yet.
    unfinished: Vec<u8>,
    /// How long that was when last scanned.
    scanned_bytes: usize,
    open_lists: i64,
    /// Whether the input is known to have ended too soon.
    pub cut_off: bool,
}

impl Assembly {
    pub(super) fn new(syntax: Syntax) -> Self {
        let (builder, unfinished, scanned_bytes, open_lists, cut_off) = Default::default();
        Assembly { syntax, builder, line: 1, unfinished, scanned_bytes, open_lists, cut_off }
    }

    pub(super) fn extent(&self) -> Extent {
        let Extent { operations, bytes } = self.builder.extent();
        // Scanning a huge event takes a copy or two of it.
        Extent { operations, bytes: bytes + 3 * self.unfinished.len() }
    }

    /// Takes the next block.
    pub(super) fn take(&mut self, piece: &Piece) -> Result<(), Remark> {
        if self.unfinished.is_empty() {
            return self.build(piece);
        }
        piece.copy_from(0, &mut self.unfinished);
        // Waiting until it has doubled keeps the work on a huge event linear.
        if self.unfinished.len() > (2 * self.scanned_bytes).min(MAX_EVENT_BYTES) {
            let joined = self.scan_unfinished();
            self.build(&joined)?;
        }
        Ok(())
    }

    fn scan_unfinished(&mut self) -> Piece {
        let mut piece = Piece::default();
        piece.scan(self.syntax, std::mem::take(&mut self.unfinished));
        piece
    }

    fn build(&mut self, piece: &Piece) -> Result<(), Remark> {
        let Piece { text, batch, .. } = piece;
        for record in &batch.records {
            let mut record = record.map(|span| span.text(text, &batch.rewritten));
            record.line = record.line.saturating_add(self.line);
            self.builder.add(&record)?;
        }
        if let Some(line) = batch.skipped {
            let text = "this line looks like an event but lacks a column, and was skipped";
            self.builder.warn(Oddity::SkippedLine, self.line.saturating_add(line), text);
        }
        self.line = self.line.saturating_add(batch.lines);
        self.open_lists += batch.lists;
        if let Some(fault) = &batch.fault {
            return Err(Remark::new(self.line, &fault.text));
        }
        piece.copy_from(batch.bytes, &mut self.unfinished);
        self.scanned_bytes = self.unfinished.len();
        if self.unfinished.len() > MAX_EVENT_BYTES {
            let text = format!(
                "the event is longer than {} MiB; look for a missing quote or bracket, or record \
                 a digest in place of a huge value",
                MAX_EVENT_BYTES >> 20
            );
            return Err(Remark::new(self.line, text));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Recording, Error> {
        let rest = self.scan_unfinished();
        self.build(&rest)?;
        if !self.take_last_line()? || self.open_lists > 0 || self.cut_off {
            let text = "the history is cut off here; only the events before the cut count";
            self.builder.warn(Oddity::CutOff, self.line, text);
        }
        if self.syntax == Syntax::Columns && self.builder.is_empty() {
            let text = "this is no history that linchpin knows; it reads Jepsen's history.txt \
                        and logs, and events in JSON or EDN with no title, comment or code fence \
                        above them";
            return Err(Remark::new(1, text).into());
        }
        let (history, warnings) = self.builder.finish_with_warnings()?;
        Ok(Recording { history, warnings })
    }

    /// Whether what is left is whole. A recorder that was killed leaves part of one line.
    fn take_last_line(&mut self) -> Result<bool, Remark> {
        if self.unfinished.is_empty() {
            return Ok(true);
        }
        let damaged = self.is_damage();
        // Rows are text, so a tail that is not can only be part of a character.
        let cut_off = self.cut_off || str::from_utf8(&self.unfinished).is_err();
        // A comment or a row of columns may lack nothing but its newline.
        self.unfinished.push(b'\n');
        let line = self.scan_unfinished();
        if self.syntax == Syntax::Columns {
            return if cut_off { Ok(false) } else { self.take_last_row(&line) };
        }
        if line.batch.fault.is_none() && line.batch.bytes == line.text.len() {
            return self.build(&line).map(|()| true);
        }
        if damaged {
            let text = "the event that starts here never ends; look for a missing quote or \
                        bracket, or remove the event";
            return Err(Remark::new(self.line, text));
        }
        Ok(false)
    }

    /// Whether the unfinished event shows that the recorder went on writing after it.
    fn is_damage(&self) -> bool {
        let has_newline = |text| memchr::memchr2(b'\n', b'\r', text).is_some();
        let event = self.unfinished.trim_ascii();
        let process = if self.syntax == Syntax::Json { "\"process\"" } else { ":process " };
        let swallows_another = memchr::memmem::find_iter(event, process).nth(1).is_some();
        let closes_list = self.open_lists > 0 && matches!(event, [.., b']' | b')']);
        let ends_as_a_file = closes_list || has_newline(&self.unfinished);
        has_newline(event) || swallows_another || ends_as_a_file && !self.cut_off
    }

    /// Takes a line of columns that had no newline, and says whether it counts.
    ///
    /// Only a read's result can be cut into something else that bears on the verdict: arguments
    /// come from the invocation, and nothing can have seen an operation that is invoked last.
    fn take_last_row(&mut self, line: &Piece) -> Result<bool, Remark> {
        let row = line.text.trim_end_matches('\n');
        let record = match (&line.batch.fault, line.batch.records.first()) {
            (Some(fault), _) if fault.text == columns::ENDS_EARLY => return Ok(false),
            (Some(fault), _) => return Err(Remark::new(self.line, &fault.text)),
            (None, None) => return Ok(row.trim().is_empty()),
            (None, Some(record)) => record,
        };
        if (record.kind, record.verb) == (EventType::Ok, Some(Verb::Read))
            && let Some(word) = columns::open_word(row)
            && columns::may_be_cut(word, self.builder.values())
        {
            let text = format!(
                "this line has no newline, so `{}` may be the start of a longer value; add the \
                 newline if the line is whole, or else remove the line",
                excerpt(word)
            );
            return Err(Remark::new(self.line, text));
        }
        let text = "this line has no newline and counts as it stands; remove it if the recorder \
                    was killed while writing it";
        self.builder.warn(Oddity::CutOff, self.line, text);
        self.build(line).map(|()| true)
    }
}
