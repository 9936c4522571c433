//! The process group that serves a node.

use std::fs::OpenOptions;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::guard::Guard;

/// A program and all that it forks. Dropping it kills them.
#[derive(Debug)]
pub struct Process {
    child: Child,
    guard: Guard,
    pub paused: bool,
}

impl Process {
    /// The program joins the group of a guard that is already waiting, so it can never be orphaned.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Process> {
        let guard = Guard::of_group()?;
        let log = OpenOptions::new().create(true).append(true).open(log)?;
        let child = command
            .process_group(guard.pid().as_raw_pid())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Process { child, guard, paused: false })
    }

    pub fn group(&self) -> Pid {
        self.guard.pid()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok()?
    }

    pub fn pause(&mut self) -> Result<()> {
        kill_process_group(self.group(), Signal::STOP)?;
        kill_process(self.guard.pid(), Signal::CONT)?;
        self.paused = true;
        Ok(())
    }

    pub fn resume(&mut self) -> Result<()> {
        kill_process_group(self.group(), Signal::CONT)?;
        self.paused = false;
        Ok(())
    }

    /// Sends the signal without waiting, so that several nodes can die at one instant.
    pub fn kill(&mut self) {
        let _ = kill_process_group(self.group(), Signal::KILL);
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}
