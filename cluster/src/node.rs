//! One node: its addresses, its data, and the process group that serves it.

use std::fmt;
use std::fs::OpenOptions;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;

use anyhow::Result;
use minijinja::Value;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::guard::Guard;
use crate::network::Site;

/// A node's number, from 1. Numbers are never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub u32);

impl fmt::Display for NodeId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "n{}", self.0)
    }
}

/// What a node's process is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// There is none. The node's data is kept.
    Down,
    /// It runs.
    Running,
    /// It is stopped by a signal; requests wait in its sockets.
    Paused,
}

/// A node that ended by itself.
#[derive(Clone, Debug)]
pub struct Exit {
    /// Which one.
    pub node: NodeId,
    /// How it ended.
    pub status: ExitStatus,
    /// Whether it had answered a request since it last started.
    pub had_served: bool,
    /// The end of its output.
    pub last_words: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Exit { node, status, last_words, .. } = self;
        write!(out, "{node} ended by itself ({status}); its log ends:\n{last_words}")
    }
}

#[derive(Debug)]
pub(crate) struct Node {
    pub id: NodeId,
    pub site: Site,
    pub dir: PathBuf,
    pub log: PathBuf,
    /// What templates see as `node`, but for its `id`.
    pub fields: Value,
    /// The name that the store knows it by, once seen.
    pub store_id: Mutex<Value>,
    pub process: Mutex<Option<Process>>,
}

impl Node {
    pub fn phase(&self) -> Phase {
        match &*self.process.lock().unwrap() {
            None => Phase::Down,
            Some(process) if process.paused => Phase::Paused,
            Some(_) => Phase::Running,
        }
    }

    pub fn to_value(&self) -> Value {
        minijinja::context! { id => self.store_id.lock().unwrap().clone(), ..self.fields.clone() }
    }

    /// Whether `text`, from a store, means this node: its name, number or one of its addresses.
    pub fn answers_to(&self, text: &str) -> bool {
        let address = text.rsplit("://").next().unwrap_or(text).split('/').next().unwrap_or(text);
        [self.id.to_string(), self.id.0.to_string()].iter().any(|name| name == text)
            || self.site.addresses().iter().any(|own| own.to_string() == address)
    }

    /// Notices a process that has ended by itself, once.
    pub fn reap(&self) -> Option<Exit> {
        let mut process = self.process.lock().unwrap();
        let status = process.as_mut()?.child.try_wait().ok()??;
        let had_served = process.take()?.has_served;
        Some(Exit { node: self.id, status, had_served, last_words: self.last_words() })
    }

    pub fn last_words(&self) -> String {
        let log = std::fs::read(&self.log).unwrap_or_default();
        let tail = String::from_utf8_lossy(&log[log.len().saturating_sub(2000)..]);
        let lines: Vec<&str> = tail.lines().collect();
        lines[lines.len().saturating_sub(8)..].join("\n")
    }
}

/// A program and all that it forks. Dropping it kills them.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    guard: Guard,
    paused: bool,
    pub has_served: bool,
}

impl Process {
    /// The program joins the group of a guard that is already waiting, so it can never be orphaned.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Process> {
        let guard = Guard::new("kill -KILL 0", &[])?;
        let log = OpenOptions::new().create(true).append(true).open(log)?;
        let child = command
            .process_group(guard.pid().as_raw_pid())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()?;
        Ok(Process { child, guard, paused: false, has_served: false })
    }

    pub fn group(&self) -> Pid {
        self.guard.pid()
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
