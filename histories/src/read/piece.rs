//! A block with what was found in it.

use super::scan::Batch;
use super::{Syntax, columns, edn, json};
use crate::Remark;

/// A scanned block. Its buffers are used again and again.
#[derive(Debug, Default)]
pub(super) struct Piece {
    /// As much of the block as is UTF-8.
    pub text: String,
    /// The rest: part of a character, unless the batch has a fault.
    pub tail: Vec<u8>,
    pub batch: Batch,
}

impl Piece {
    pub(super) fn scan(&mut self, syntax: Syntax, block: Vec<u8>) {
        let mut broken = false;
        (self.text, self.tail) = match String::from_utf8(block) {
            Ok(text) => (text, Vec::new()),
            Err(error) => {
                broken = error.utf8_error().error_len().is_some();
                let (text, tail) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
                (String::from_utf8_lossy(text).into(), tail.into())
            }
        };
        match syntax {
            Syntax::Json => self.batch.fill(&self.text, json::next),
            Syntax::Edn => self.batch.fill(&self.text, edn::next),
            Syntax::Columns => self.batch.fill(&self.text, columns::next),
        }
        if broken {
            let cure = "this is not UTF-8 text; save the history as UTF-8";
            self.batch.fault.get_or_insert(Remark::new(self.batch.lines, cure));
        }
    }

    /// Appends the block's bytes from `start` on.
    pub(super) fn copy_from(&self, start: usize, out: &mut Vec<u8>) {
        out.extend(&self.text.as_bytes()[start..]);
        out.extend(&self.tail);
    }
}
