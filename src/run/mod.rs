//! `linchpin run`: test a cluster under faults, and check what its clients saw.

mod args;
mod drive;
mod flags;
mod folder;
pub mod job;
mod live;
mod progress;
mod script;
pub(crate) mod symptom;
mod verdict;

use std::io::IsTerminal;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub use self::args::Args;
pub(crate) use self::drive::Run;
pub(crate) use self::flags::Flags;
pub(crate) use self::folder::RESULT;
pub use self::script::FaultArgs;
use crate::{Exit, console};

/// Runs one test, prints its verdict and leaves its folder.
pub fn run(args: &Args) -> Result<Exit> {
    let (run, runtime) = (Run::new(args)?, Runtime::new()?);
    let interrupt = interruption(&runtime)?;
    let trial = runtime.block_on(run.drive(&interrupt))?;
    let mut judgement = run.judge(trial, interrupt.is_cancelled())?;
    judgement.errors.extend(console::print(&judgement.text).err().map(Into::into));
    judgement.errors.iter().for_each(console::error);
    Ok(judgement.exit())
}

/// For a command that has only signals to await.
pub(crate) fn signal_runtime() -> std::io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).enable_io().build()
}

/// The first signal ends the work in good order, and the second ends the process.
pub(crate) fn interruption(runtime: &Runtime) -> Result<CancellationToken> {
    let _inside = runtime.enter();
    let interrupt = CancellationToken::new();
    // A handler would undo `nohup`, which never leaves standard error on the terminal.
    let hangup = std::io::stderr().is_terminal().then(SignalKind::hangup);
    for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup) {
        let (mut signals, interrupt) = (signal(kind)?, interrupt.clone());
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if interrupt.is_cancelled() {
                    // The cluster's guards clean up.
                    std::process::exit(2);
                }
                console::note("\nstopping, to check what was recorded; interrupt again to quit");
                interrupt.cancel();
            }
        });
    }
    Ok(interrupt)
}
