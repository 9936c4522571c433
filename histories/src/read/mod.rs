//! Reads a history in any format, on several cores, holding only a few blocks of it at a time.
//!
//! Each worker takes the next block, scans it on the guess that it starts between two events,
//! and waits for its turn at the builder. Where the block before ended within an event the guess
//! was wrong, and the two pieces are joined and scanned again.

mod blocks;
mod columns;
mod edn;
mod json;
mod scan;

use std::fs::File;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::build::Oddity;
use crate::{Builder, Error, History, MAX_EVENT_BYTES, Remark};
use blocks::{BLOCK_BYTES, Blocks};
pub use json::canonical;
use scan::Batch;

/// The builder takes one block at a time, which leaves no work for more.
const MAX_WORKERS: usize = 4;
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

/// Is shown the history so far after each block, and may stop the reading.
pub type Watcher<'a> = &'a (dyn Fn(&History) -> ControlFlow<()> + Sync);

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
    let pipeline = Pipeline {
        syntax,
        watcher,
        blocks: Mutex::new(Blocks::new(start, input, block_bytes)),
        assembly: Mutex::default(),
        turn_over: Condvar::new(),
    };
    let (mut block, mut batch) = Default::default();
    // Most files end within one block, and need no thread.
    if pipeline.step(&mut block, &mut batch).is_continue() {
        let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        thread::scope(|scope| {
            for _ in 1..workers {
                // Without a thread to spare, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, || pipeline.work());
            }
            pipeline.work();
        });
    }
    pipeline.assembly.into_inner().unwrap_or_else(PoisonError::into_inner).finish(syntax)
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

    /// Scans as much of `block` as is UTF-8, and gives that text.
    fn scan<'a>(self, block: &'a [u8], batch: &mut Batch) -> &'a str {
        let (text, broken) = match str::from_utf8(block) {
            Ok(text) => (text, false),
            Err(error) => {
                let valid = block.utf8_chunks().next().map_or("", |chunk| chunk.valid());
                (valid, error.error_len().is_some())
            }
        };
        match self {
            Syntax::Json => batch.fill(text, json::next),
            Syntax::Edn => batch.fill(text, edn::next),
            Syntax::Columns => batch.fill(text, columns::next),
        }
        if broken {
            let cure = "this is not UTF-8 text; save the history as UTF-8";
            batch.fault.get_or_insert(Remark::new(batch.lines, cure));
        }
        text
    }
}

struct Pipeline<'a, R> {
    syntax: Syntax,
    watcher: Watcher<'a>,
    blocks: Mutex<Blocks<R>>,
    assembly: Mutex<Assembly>,
    turn_over: Condvar,
}

impl<R: Read> Pipeline<'_, R> {
    fn work(&self) {
        let (mut block, mut batch) = Default::default();
        while self.step(&mut block, &mut batch).is_continue() {}
    }

    /// Sees one block through. Breaks when there is no more to do.
    fn step(&self, block: &mut Vec<u8>, batch: &mut Batch) -> ControlFlow<()> {
        let (turn, fetched, last) = match self.blocks.lock() {
            Ok(mut blocks) if !blocks.ended => (blocks.count, blocks.next(block), blocks.ended),
            _ => return ControlFlow::Break(()),
        };
        // Should this thread panic, the others must not wait for its turn for ever.
        let _turn = Turn { assembly: &self.assembly, over: &self.turn_over };
        let text = self.syntax.scan(block, batch);
        let waits = |assembly: &mut Assembly| assembly.turn != turn && assembly.failure.is_none();
        let Ok(Ok(mut assembly)) =
            self.assembly.lock().map(|a| self.turn_over.wait_while(a, waits))
        else {
            return ControlFlow::Break(());
        };
        if assembly.failure.is_none() {
            let taken = fetched.map_err(Error::from).and_then(|()| {
                assembly.take(self.syntax, block, text, batch)?;
                let go_on = (self.watcher)(assembly.builder.history()).is_continue();
                go_on.then_some(()).ok_or(Error::Stopped)
            });
            assembly.failure = taken.err();
        }
        assembly.turn += 1;
        if last || assembly.failure.is_some() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }
}

/// Wakes the waiting workers when a turn ends, however it does.
struct Turn<'a> {
    assembly: &'a Mutex<Assembly>,
    over: &'a Condvar,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if thread::panicking()
            && let Ok(mut assembly) = self.assembly.lock()
        {
            assembly.failure = Some(Error::Stopped);
        }
        self.over.notify_all();
    }
}

/// The part of reading that goes in order.
#[derive(Default)]
struct Assembly {
    builder: Builder,
    /// The number of the block that comes next.
    turn: u64,
    /// The lines before `unfinished`.
    lines: u32,
    /// The start of an event whose end has not come yet.
    unfinished: Vec<u8>,
    /// How long that was when last scanned.
    scanned_bytes: usize,
    open_lists: i64,
    failure: Option<Error>,
}

impl Assembly {
    /// Takes the next block, which was scanned as `text` into `batch`.
    fn take(
        &mut self,
        syntax: Syntax,
        block: &[u8],
        text: &str,
        batch: &mut Batch,
    ) -> Result<(), Remark> {
        if self.unfinished.is_empty() {
            return self.build(block, text, batch);
        }
        self.unfinished.extend(block);
        // Waiting until it has doubled keeps the work on a huge event linear.
        if self.unfinished.len() > (2 * self.scanned_bytes).min(MAX_EVENT_BYTES) {
            self.scan_again(syntax, batch)?;
        }
        Ok(())
    }

    fn scan_again(&mut self, syntax: Syntax, batch: &mut Batch) -> Result<(), Remark> {
        let joined = std::mem::take(&mut self.unfinished);
        let text = syntax.scan(&joined, batch);
        self.build(&joined, text, batch)
    }

    fn build(&mut self, block: &[u8], text: &str, batch: &mut Batch) -> Result<(), Remark> {
        let first = self.lines.saturating_add(1);
        for record in &batch.records {
            let mut record = record.map(|span| span.text(text, &batch.rewritten));
            record.line = record.line.saturating_add(first);
            self.builder.add(&record)?;
        }
        if let Some(line) = batch.skipped {
            let text = "this line looks like an event but lacks a column, and was skipped";
            self.builder.warn(Oddity::SkippedLine, first.saturating_add(line), text);
        }
        self.lines = self.lines.saturating_add(batch.lines);
        self.open_lists += batch.lists;
        self.unfinished.extend(&block[batch.bytes..]);
        self.scanned_bytes = self.unfinished.len();
        if let Some(fault) = batch.fault.take() {
            return Err(self.remark(fault.text));
        }
        if self.unfinished.len() > MAX_EVENT_BYTES {
            return Err(self.remark(format!(
                "the event is longer than {} MiB; look for a missing quote or bracket, or record \
                 a digest in place of a huge value",
                MAX_EVENT_BYTES >> 20
            )));
        }
        Ok(())
    }

    fn remark(&self, text: impl Into<String>) -> Remark {
        Remark::new(self.lines.saturating_add(1), text)
    }

    fn finish(mut self, syntax: Syntax) -> Result<Recording, Error> {
        if let Some(error) = self.failure.take() {
            return Err(error);
        }
        self.scan_again(syntax, &mut Batch::default())?;
        self.end(syntax)?;
        if syntax == Syntax::Columns && self.builder.is_empty() {
            let text = "this is no history that linchpin knows; it reads events in JSON or EDN, \
                        and Jepsen's history.txt and logs";
            return Err(Remark::new(1, text).into());
        }
        let (history, warnings) = self.builder.finish_with_warnings()?;
        Ok(Recording { history, warnings })
    }

    /// Deals with what is left at the end. A recorder that was killed leaves part of one line.
    fn end(&mut self, syntax: Syntax) -> Result<(), Remark> {
        let rest = self.unfinished.trim_ascii();
        if rest.contains(&b'\n') {
            return Err(self.remark("the event that starts here never ends; mend or remove it"));
        }
        let mut whole = rest.is_empty() || syntax == Syntax::Edn && rest.starts_with(b";");
        if syntax == Syntax::Columns && !whole {
            self.unfinished.push(b'\n');
            let mut batch = Batch::default();
            let line = std::mem::take(&mut self.unfinished);
            let text = syntax.scan(&line, &mut batch);
            whole = batch.fault.is_none();
            if whole {
                self.build(&line, text, &mut batch)?;
            }
        }
        if !whole || self.open_lists > 0 {
            let text = "the history is cut off here; only the events before the cut count";
            self.builder.warn(Oddity::CutOff, self.lines.saturating_add(1), text);
        }
        Ok(())
    }
}
