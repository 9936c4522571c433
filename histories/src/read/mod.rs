//! Reads a history in any format, holding only a few blocks of it at a time.

mod assembly;
mod blocks;
mod columns;
mod edn;
#[cfg(test)]
mod fuzz;
mod json;
mod piece;
mod pipeline;
mod plain;
mod scan;
mod words;

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Error, History, MAX_EVENT_BYTES, Remark};
use blocks::{BLOCK_BYTES, Blocks};
pub use json::canonical;

/// How much of the text decides its syntax.
const HEAD_BYTES: u64 = 4096;

/// A history, and what was odd about its file.
#[derive(Clone, Debug)]
pub struct Recording {
    /// What the file holds.
    pub history: History,
    /// Each kind of oddity once, at its first line.
    pub warnings: Vec<Remark>,
}

/// How much of a history has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// How many operations were invoked.
    pub operations: usize,
    /// Roughly the memory that they take.
    pub bytes: usize,
}

/// Is called after each block, and may stop the reading.
pub type Watcher<'a> = &'a (dyn Fn(Extent) -> ControlFlow<()> + Sync);

/// The file that `path` stands for: itself, or the history of a run folder.
pub fn locate(path: &Path) -> io::Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let names = ["history.jsonl", "history.jsonl.zst", "history.edn", "history.txt"];
    names.iter().map(|name| path.join(name)).find(|file| file.exists()).ok_or_else(|| {
        let text = "this folder holds no history.jsonl; name a run folder or a history file";
        io::Error::new(io::ErrorKind::NotFound, text)
    })
}

/// Reads a file in any format, or a run folder.
pub fn read_path(path: impl AsRef<Path>) -> Result<Recording, Error> {
    read(File::open(locate(path.as_ref())?)?)
}

/// Reads a history in any format.
///
/// ```
/// let text = "{:process 0, :type :invoke, :f :write, :value 1}";
/// assert_eq!(linchpin_histories::read(text.as_bytes())?.history.operations.len(), 1);
/// # Ok::<(), linchpin_histories::Error>(())
/// ```
pub fn read(input: impl Read + Send) -> Result<Recording, Error> {
    read_watched(input, &|_| ControlFlow::Continue(()))
}

/// Like [`read`], for callers with a budget or a progress bar.
pub fn read_watched(mut input: impl Read + Send, watcher: Watcher<'_>) -> Result<Recording, Error> {
    let magic = head(&mut input, 4)?;
    let input = magic.as_slice().chain(input);
    let input: Box<dyn Read + Send> = match magic[..] {
        // A frame, or the skippable one that pzstd starts with.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::new(input)?)
        }
        [0x1f, 0x8b, ..] => {
            let text = "this is a gzip file; unpack it, or pipe it in with `zcat FILE |` and `-`";
            return Err(io::Error::other(text).into());
        }
        _ => Box::new(input),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    read_text(text, BLOCK_BYTES, watcher)
}

fn head(input: &mut impl Read, bytes: u64) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(bytes as usize);
    input.take(bytes).read_to_end(&mut head)?;
    Ok(head)
}

fn read_text(
    mut input: impl Read + Send,
    block_bytes: usize,
    watcher: Watcher<'_>,
) -> Result<Recording, Error> {
    let mut start = Vec::new();
    let syntax = loop {
        let more = head(&mut input, HEAD_BYTES.max(start.len() as u64))?;
        start.extend(&more);
        match Syntax::of(&start) {
            Some(syntax) => break syntax,
            None if more.is_empty() || start.len() > MAX_EVENT_BYTES => break Syntax::Json,
            None => {}
        }
    };
    pipeline::run(Blocks::new(start, input, block_bytes), syntax, watcher)?.finish()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Syntax {
    Json,
    Edn,
    Columns,
}

impl Syntax {
    /// The syntax of a text that starts so, if that is enough to tell.
    fn of(start: &[u8]) -> Option<Syntax> {
        let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace() && **byte != b'[');
        Some(match marks.next()? {
            b'{' if matches!(marks.next()?, b':' | b';' | b',') => Syntax::Edn,
            b'{' | b']' => Syntax::Json,
            b'(' | b';' | b'#' => Syntax::Edn,
            _ => Syntax::Columns,
        })
    }
}
