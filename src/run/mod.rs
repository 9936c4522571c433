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
use self::drive::Test;
pub(crate) use self::flags::Flags;
use self::folder::Folder;
pub(crate) use self::folder::RESULT;
pub use self::script::FaultArgs;
use crate::{Exit, console};

/// Runs one test, prints its verdict and leaves its folder.
pub fn run(args: &Args) -> Result<Exit> {
    let target = args.target.load()?;
    let folder = args.out.as_deref().map_or_else(|| Folder::fresh(target.name()), Folder::claim)?;
    // Short enough to type.
    let seed = args.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
    let test = Test { args, target, seed, folder };
    let runtime = Runtime::new()?;
    let interrupt = interruption(&runtime)?;
    let trial = runtime.block_on(test.drive(&interrupt))?;
    test.judge(trial, interrupt.is_cancelled())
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
