//! Reads and checks one history within the limits.

use std::ops::ControlFlow;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use bytesize::ByteSize;
use linchpin_checker::{Limit, Options, Report, Verdict};
use linchpin_histories::{Error, History, Recording};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use super::meter::Meter;
use crate::console;
use crate::input::Input;

const DEFAULT_MEMORY: ByteSize = ByteSize::gib(2);
/// What the process takes before it holds any history: code, stacks and blocks being read.
const BASE_BYTES: usize = 16 << 20;

/// What became of one file.
pub(super) struct Decision {
    pub read_time: Duration,
    /// The error is the limit that ended the reading.
    pub checked: Result<(History, Report), Limit>,
}

impl Decision {
    pub(super) fn verdict(&self) -> Verdict {
        self.checked.as_ref().map_or(Verdict::Inconclusive, |(_, report)| report.verdict)
    }
}

/// The bytes that a history and its check may take. No limit may pass half of the memory that
/// there is: the search only estimates what it uses, and the kernel must never end a check.
pub(super) fn memory_budget(asked: Option<ByteSize>) -> usize {
    let safe = available_memory().map_or(ByteSize(u64::MAX), |bytes| ByteSize(bytes / 2));
    if asked > Some(safe) {
        console::note(format_args!("warning: memory is short, so --memory-limit is {safe}"));
    }
    let limit = asked.unwrap_or(DEFAULT_MEMORY).min(safe).as_u64();
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    limit.saturating_sub(BASE_BYTES).max(limit / 8)
}

/// What the machine has free, or what our control group allows if that is less.
fn available_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    let nothing = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, nothing);
    let group = system.process(pid)?.cgroup_limits().map_or(u64::MAX, |group| group.total_memory);
    Some(system.available_memory().min(group)).filter(|&bytes| bytes > 0)
}

/// The limits in `options` cover the reading too.
pub(super) fn decide(input: &Input, options: &Options) -> Result<Decision, Error> {
    let meter = Arc::new(Meter::new());
    let recording = read(input, &meter, options.time_limit, options.memory_limit);
    let read_time = meter.start.elapsed();
    meter.clear();
    let checked = recording?.map(|recording| {
        let history = input.warn(recording);
        let hook = Arc::clone(&meter);
        let options = Options {
            time_limit: options.time_limit.saturating_sub(read_time),
            memory_limit: options.memory_limit.saturating_sub(history.bytes()),
            progress: Some(Arc::new(move |progress| hook.checking(progress))),
            ..options.clone()
        };
        let report = linchpin_checker::check(&history, &options);
        (history, report)
    });
    meter.clear();
    Ok(Decision { read_time, checked })
}

fn read(
    input: &Input,
    meter: &Arc<Meter>,
    time: Duration,
    memory: usize,
) -> Result<Result<Recording, Limit>, Error> {
    let (sender, receiver) = mpsc::channel();
    let (source, watched) = (input.clone(), Arc::clone(meter));
    let work = move || {
        let recording = source.read(&|extent| {
            if extent.bytes > memory || watched.start.elapsed() > time {
                return ControlFlow::Break(());
            }
            watched.reading(extent.operations);
            ControlFlow::Continue(())
        });
        // Nobody listens once the time is up.
        let _ = sender.send(recording);
    };
    // A pipe gets a thread of its own, so that the time limit holds even if it stalls.
    if input.is_file() {
        work();
    } else {
        thread::Builder::new().spawn(work)?;
    }
    match receiver.recv_timeout(time) {
        Ok(Err(Error::Stopped)) if meter.start.elapsed() <= time => Ok(Err(Limit::Memory)),
        Ok(Err(Error::Stopped)) | Err(mpsc::RecvTimeoutError::Timeout) => Ok(Err(Limit::Time)),
        Ok(recording) => recording.map(Ok),
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(Error::Stopped),
    }
}
