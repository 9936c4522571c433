//! Runs one checker on one file, within limits. Linux only: it watches through /proc.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use serde::Deserialize;
use wait4::Wait4;

/// A run that takes longer than this is not repeated.
const REPEAT_BELOW: Duration = Duration::from_secs(4);

/// A command that takes a file and prints what `linchpin check --json` would.
pub struct Checker {
    pub name: String,
    pub command: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Linearizable,
    Violation,
    Inconclusive,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Answer {
    pub verdict: Verdict,
    pub seconds: Seconds,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Seconds {
    pub check: f64,
}

#[derive(Clone, Copy)]
pub struct Run {
    /// None if the checker was stopped at a limit.
    pub answer: Option<Answer>,
    pub wall: f64,
    pub cpu: f64,
    pub peak_bytes: u64,
}

impl Checker {
    /// The least of each time over some runs, and the greatest memory.
    pub fn measure(&self, file: &Path, limits: Limits, runs: u32) -> Result<Run> {
        let once = || self.run(file, limits).with_context(|| format!("{} on {file:?}", self.name));
        let mut best = once()?;
        for _ in 1..runs {
            let Some(answer) = &mut best.answer else { break };
            if best.wall > REPEAT_BELOW.as_secs_f64() {
                break;
            }
            let run = once()?;
            let Some(again) = run.answer else { continue };
            anyhow::ensure!(again.verdict == answer.verdict, "{} wavers on {file:?}", self.name);
            answer.seconds.check = answer.seconds.check.min(again.seconds.check);
            best.wall = best.wall.min(run.wall);
            best.cpu = best.cpu.min(run.cpu);
            best.peak_bytes = best.peak_bytes.max(run.peak_bytes);
        }
        Ok(best)
    }

    fn run(&self, file: &Path, limits: Limits) -> Result<Run> {
        let (program, arguments) = self.command.split_first().context("the command is empty")?;
        let start = Instant::now();
        let mut child =
            Command::new(program).args(arguments).arg(file).stdout(Stdio::piped()).spawn()?;
        let pid = Pid::from_child(&child);
        let (running, ended) = mpsc::channel::<()>();
        let watchdog = thread::spawn(move || watch(pid, start, limits, &ended));
        let mut printed = String::new();
        child.stdout.take().context("no pipe")?.read_to_string(&mut printed)?;
        // The child is reaped only after the watchdog has gone, so that its id stays its own.
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)?;
        let wall = start.elapsed().as_secs_f64();
        drop(running);
        let stopped = watchdog.join().ok().context("the watchdog failed")?;
        let usage = child.wait4()?;
        let parse = || serde_json::from_str(&printed).context(usage.status);
        Ok(Run {
            answer: (!stopped).then(parse).transpose()?,
            wall,
            cpu: (usage.rusage.utime + usage.rusage.stime).as_secs_f64(),
            peak_bytes: usage.rusage.maxrss,
        })
    }
}

/// Kills the process if it passes a limit, and says whether it did.
fn watch(pid: Pid, start: Instant, limits: Limits, ended: &mpsc::Receiver<()>) -> bool {
    while ended.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout) {
        let (cpu, resident) = usage(pid).unwrap_or_default();
        // A busy machine must not eat into the budget, so the CPU time has to be up as well.
        if start.elapsed().min(cpu) > limits.time || resident > limits.memory {
            return kill_process(pid, Signal::KILL).is_ok();
        }
    }
    false
}

/// CPU time and resident bytes, from fields 14, 15 and 24 of proc_pid_stat(5).
fn usage(pid: Pid) -> Option<(Duration, u64)> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    let millis = (field(14)? + field(15)?) * 1000 / rustix::param::clock_ticks_per_second();
    Some((Duration::from_millis(millis), field(24)? * rustix::param::page_size() as u64))
}
