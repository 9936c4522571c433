//! Scans blocks on several cores, and hands them to the assembly in order.
//!
//! All workers are alike. Each reads a block, scans it and puts it down; whoever finds the next
//! block ready and the assembly idle then runs the assembly. Nobody waits while there is a free
//! piece to fill, so one worker that loses its core does not stop the others at once.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use super::assembly::Assembly;
use super::blocks::Blocks;
use super::piece::Piece;
use super::{Syntax, Watcher};
use crate::Error;

/// The assembly takes one block at a time, which leaves no work for more.
const MAX_WORKERS: usize = 4;
/// How many blocks may be in memory.
const PIECES: usize = 12;

struct Pipeline<'a, R> {
    syntax: Syntax,
    watcher: Watcher<'a>,
    blocks: Mutex<Blocks<R>>,
    assembly: Mutex<Assembly>,
    queue: Mutex<Queue>,
    freed: Condvar,
}

#[derive(Default)]
struct Queue {
    free: Vec<Piece>,
    /// Scanned blocks by number, each with any error that cut it short.
    ready: BTreeMap<u64, (Piece, io::Result<()>)>,
    /// The block that the assembly needs or is working on.
    next: u64,
    waiting: usize,
    failure: Option<Error>,
}

/// Feeds every block to a new assembly.
pub(super) fn run(
    blocks: Blocks<impl Read + Send>,
    syntax: Syntax,
    watcher: Watcher<'_>,
) -> Result<Assembly, Error> {
    let free = std::iter::repeat_with(Piece::default).take(PIECES).collect();
    let pipeline = Pipeline {
        syntax,
        watcher,
        blocks: Mutex::new(blocks),
        assembly: Mutex::new(Assembly::new(syntax)),
        queue: Mutex::new(Queue { free, ..Queue::default() }),
        freed: Condvar::new(),
    };
    // Most files end within one block, and need no thread.
    if pipeline.step() {
        let workers = thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
        thread::scope(|scope| {
            for _ in 1..workers {
                // Without a thread to spare, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, || pipeline.work());
            }
            pipeline.work();
        });
    }
    let failure = lock(&pipeline.queue).failure.take();
    let assembly = pipeline.assembly.into_inner().unwrap_or_else(PoisonError::into_inner);
    failure.map_or(Ok(assembly), Err)
}

impl<R: Read> Pipeline<'_, R> {
    fn work(&self) {
        let _leaving = Leaving(self);
        while self.step() {}
    }

    /// Reads and scans one block, and assembles what is ready. False if there are no more.
    fn step(&self) -> bool {
        let Some(mut piece) = self.free_piece() else { return false };
        let mut block = std::mem::take(&mut piece.text).into_bytes();
        let (number, fetched, last) = match &mut *lock(&self.blocks) {
            blocks if blocks.ended => return false,
            blocks => (blocks.count, blocks.next(&mut block), blocks.ended),
        };
        piece.scan(self.syntax, block);
        let mut queue = lock(&self.queue);
        queue.ready.insert(number, (piece, fetched));
        // While one worker assembles a block, `next` is missing from `ready` for the others.
        while let next = queue.next
            && let Some((piece, fetched)) = queue.ready.remove(&next)
        {
            drop(queue);
            let assembled = self.assemble(&piece, fetched);
            queue = lock(&self.queue);
            queue.free.push(piece);
            match assembled {
                Ok(()) => queue.next += 1,
                Err(error) => queue.failure = Some(error),
            }
            if queue.waiting > 0 {
                self.freed.notify_all();
            }
        }
        !last
    }

    fn free_piece(&self) -> Option<Piece> {
        let mut queue = lock(&self.queue);
        queue.waiting += 1;
        let starved = |queue: &mut Queue| queue.free.is_empty() && queue.failure.is_none();
        let mut queue = self.freed.wait_while(queue, starved).ok()?;
        queue.waiting -= 1;
        queue.free.pop().filter(|_| queue.failure.is_none())
    }

    fn assemble(&self, piece: &Piece, fetched: io::Result<()>) -> Result<(), Error> {
        let mut assembly = lock(&self.assembly);
        assembly.take(piece)?;
        match fetched {
            // So ends a compressed stream whose writer was killed.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => assembly.cut_off = true,
            _ => fetched?,
        }
        (self.watcher)(assembly.extent()).continue_value().ok_or(Error::Stopped)
    }
}

/// Keeps a worker's panic from leaving the others to wait for ever.
struct Leaving<'a, R>(&'a Pipeline<'a, R>);

impl<R> Drop for Leaving<'_, R> {
    fn drop(&mut self) {
        if thread::panicking() {
            lock(&self.0.queue).failure = Some(Error::Stopped);
            self.0.freed.notify_all();
        }
    }
}

/// A panic reaches the caller when the workers are joined, so a poisoned lock tells nothing new.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
