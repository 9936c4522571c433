//! Writes the history as it happens.
//!
//! One lock numbers, times and writes each event, so line order is real-time order, and any prefix
//! of the file is a true history.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use linchpin_histories::{Event, EventType, Exchange, Process};
use serde::Serialize;

/// A client's event, and the group of keys that it concerns. Groups are independent objects,
/// numbered as they come into use.
pub type Recorded = (u64, Event);

/// Completions so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// They happened.
    pub ok: u64,
    /// They surely did not.
    pub fail: u64,
    /// Unknown.
    pub info: u64,
}

/// The writer of a run's `history.jsonl` and `exchanges.jsonl`.
#[derive(Debug)]
pub struct Recorder {
    start: Instant,
    history: Mutex<History>,
    exchanges: Mutex<Lines>,
}

#[derive(Debug)]
struct History {
    lines: Lines,
    next_index: u64,
    tally: Tally,
    fresh: Vec<Recorded>,
}

impl Recorder {
    /// Creates the two files in `folder`. Time counts from now.
    pub fn create(folder: &Path) -> Result<Recorder> {
        let lines = Lines::create(folder.join("history.jsonl"))?;
        let history = History { lines, next_index: 0, tally: Tally::default(), fresh: Vec::new() };
        Ok(Recorder {
            start: Instant::now(),
            history: Mutex::new(history),
            exchanges: Mutex::new(Lines::create(folder.join("exchanges.jsonl"))?),
        })
    }

    /// Records what the nemesis did or saw.
    pub fn note(&self, f: &str, value: &impl Serialize) {
        let event = Event {
            index: None,
            time: None,
            process: Process::Nemesis,
            kind: EventType::Info,
            f: f.to_owned(),
            key: None,
            value: serde_json::json!(value),
            node: None,
            error: None,
        };
        self.record(None, event);
    }

    /// Returns the event's index.
    pub(crate) fn record(&self, group: Option<u64>, mut event: Event) -> u64 {
        let mut history = self.history.lock().unwrap();
        let index = history.next_index;
        history.next_index += 1;
        (event.index, event.time) = (Some(index), Some(self.start.elapsed().as_nanos() as i64));
        history.lines.push(&event);
        if let Some(group) = group {
            match event.kind {
                EventType::Invoke => {}
                EventType::Ok => history.tally.ok += 1,
                EventType::Fail => history.tally.fail += 1,
                EventType::Info => history.tally.info += 1,
            }
            history.fresh.push((group, event));
        }
        index
    }

    pub(crate) fn record_exchange(&self, exchange: &Exchange) {
        self.exchanges.lock().unwrap().push(exchange);
    }

    /// Completions so far.
    pub fn tally(&self) -> Tally {
        self.history.lock().unwrap().tally
    }

    /// Flushes the files, and returns the clients' events since the last call.
    pub fn drain(&self) -> Result<Vec<Recorded>> {
        self.exchanges.lock().unwrap().flush()?;
        let mut history = self.history.lock().unwrap();
        history.lines.flush()?;
        Ok(std::mem::take(&mut history.fresh))
    }
}

/// A JSON Lines file that stops at its first error, so that it never has a gap.
#[derive(Debug)]
struct Lines {
    path: PathBuf,
    file: io::Result<BufWriter<File>>,
}

impl Lines {
    fn create(path: PathBuf) -> Result<Lines> {
        let file =
            File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Lines { path, file: Ok(BufWriter::with_capacity(1 << 16, file)) })
    }

    fn push(&mut self, item: &impl Serialize) {
        self.attempt(|file| {
            serde_json::to_writer(&mut *file, item)?;
            file.write_all(b"\n")
        });
    }

    fn flush(&mut self) -> Result<()> {
        self.attempt(BufWriter::flush);
        match &self.file {
            Ok(_) => Ok(()),
            Err(error) => anyhow::bail!("cannot write {}: {error}", self.path.display()),
        }
    }

    fn attempt(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Ok(Err(error)) = self.file.as_mut().map(write) {
            self.file = Err(error);
        }
    }
}
