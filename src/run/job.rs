//! A run in a process of its own, so that nothing which it leaks, holds or crashes can reach the
//! next one. The process ends with its parent: it waits on a pipe that only the parent holds.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use linchpin_report::{Ending, RunResult, Symptom};
use rustix::process::{Pid, Signal, kill_process};
use tokio_util::sync::CancellationToken;

use super::{Args, Flags, RESULT, symptom};
use crate::{Exit, disk};

/// All that the process printed.
pub const OUTPUT: &str = "output.txt";
/// On top of twice its `--time`, this covers a run's own limits for start, recovery and check.
const GRACE: Duration = Duration::from_secs(600);
const POLL: Duration = Duration::from_millis(20);

/// The child's side: `linchpin run`, until standard input closes.
pub fn serve(args: &Args) -> Result<Exit> {
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        // The cluster's guards clean up.
        std::process::exit(2);
    });
    super::run(args)
}

/// Makes a run in the empty folder `dir`. `stop` ends it in good order. If it leaves no result,
/// the inner error says why.
pub(crate) fn perform(
    flags: &Flags,
    dir: &Path,
    stop: &CancellationToken,
) -> Result<Result<RunResult, Symptom>> {
    let log = dir.join(OUTPUT);
    let output = File::create(&log).with_context(|| format!("cannot write {}", log.display()))?;
    let limit = flags.args()?.time.saturating_mul(2).saturating_add(GRACE);
    let mut child = Command::new(linchpin_cluster::own_program())
        .arg("job")
        .args(flags.clone().with("out", dir).words())
        // Ctrl-C reaches it once, through us.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(output.try_clone()?)
        .stderr(output)
        .spawn()
        .context("cannot start linchpin's own program")?;
    let (began, mut is_told) = (Instant::now(), false);
    let fate = loop {
        if let Some(status) = child.try_wait()? {
            break format!("the run ended without a result ({status})");
        } else if began.elapsed() > limit {
            child.kill().and_then(|()| child.wait())?;
            break format!("the run hung, and was killed after {} s", limit.as_secs());
        } else if stop.is_cancelled() && !is_told {
            kill_process(Pid::from_child(&child), Signal::TERM)?;
            is_told = true;
        }
        std::thread::sleep(POLL);
    };
    if dir.join(RESULT).exists() {
        return Ok(Ok(disk::load(&dir.join(RESULT), RunResult::FORMAT)?));
    }
    let printed = format!("\n{}", String::from_utf8_lossy(&fs::read(&log)?));
    let error = printed.split_once("\nerror: ").map_or(fate.as_str(), |(_, error)| error);
    Ok(Err(symptom::error(error.trim_end())))
}

/// How a run with this result ended. An interrupted one counts only for what it found.
pub(crate) fn ending(result: &RunResult) -> Ending {
    let by_verdict = match result.verdict {
        linchpin_checker::Verdict::Linearizable => Ending::Pass,
        linchpin_checker::Verdict::Inconclusive => Ending::Inconclusive,
        linchpin_checker::Verdict::Violation => Ending::Violation,
    };
    let worst = result.symptoms.iter().map(|symptom| symptom.kind).fold(by_verdict, Ending::max);
    if result.interrupted && worst <= Ending::Error { Ending::CutOff } else { worst }
}
