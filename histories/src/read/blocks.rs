//! Cuts a stream into blocks, where an event probably ends.

use std::io::{self, Read};

use memchr::{memrchr, memrchr_iter};

/// Small enough to stay in a core's cache from the read to the builder.
pub(super) const BLOCK_BYTES: usize = 256 << 10;

/// A stream, and what has been read of it past the last cut.
pub(super) struct Blocks<R> {
    input: R,
    block_bytes: usize,
    ahead: Vec<u8>,
    /// How many blocks were handed out.
    pub count: u64,
    pub ended: bool,
}

impl<R: Read> Blocks<R> {
    /// `ahead` is what was read of `input` already.
    pub(super) fn new(ahead: Vec<u8>, input: R, block_bytes: usize) -> Self {
        Blocks { input, block_bytes, ahead, count: 0, ended: false }
    }

    /// Replaces `block` with the next one.
    pub(super) fn next(&mut self, block: &mut Vec<u8>) -> io::Result<()> {
        self.count += 1;
        // The old bytes are overwritten in place: clearing first would have them zeroed again.
        let mut filled = self.ahead.len();
        if block.is_empty() {
            // The pages of a zeroed allocation cost nothing until a file is long enough for them.
            *block = vec![0; filled + self.block_bytes];
        }
        block.resize(filled + self.block_bytes, 0);
        block[..filled].copy_from_slice(&self.ahead);
        self.ahead.clear();
        while filled < block.len() && !self.ended {
            match self.input.read(&mut block[filled..]) {
                Ok(count) => (filled, self.ended) = (filled + count, count == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.ended = true;
                    block.truncate(filled);
                    return Err(error);
                }
            }
        }
        block.truncate(filled);
        if !self.ended {
            self.ahead.extend(block.drain(cut(block)..));
        }
        Ok(())
    }
}

/// A guess at the end of the last whole event. A wrong one costs time, and nothing else.
fn cut(block: &[u8]) -> usize {
    let ends_map =
        |&at: &usize| matches!(block[..at].trim_ascii_end(), [.., b'}'] | [.., b'}', b',']);
    let mut newlines = memrchr_iter(b'\n', block).take(64);
    if let Some(newline) = newlines.find(ends_map).or_else(|| memrchr(b'\n', block)) {
        return newline + 1;
    }
    // Never between the halves of a CRLF.
    memrchr_iter(b'{', block)
        .find(ends_map)
        .unwrap_or(block.len() - usize::from(block.ends_with(b"\r")))
}
