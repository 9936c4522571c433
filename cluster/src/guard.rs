//! Clean-up that happens even when linchpin is killed with -9.
//!
//! A guard is a shell that waits for its standard input to close and then runs one command. The
//! kernel closes that pipe however we die.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use rustix::process::Pid;

/// Runs a shell command when dropped, or when this process dies.
#[derive(Debug)]
pub struct Guard(Child);

impl Guard {
    /// The guard leads a new process group. `script` sees `arguments` as `$1` and on.
    pub fn new(script: &str, arguments: &[&OsStr]) -> Result<Guard> {
        let shell = Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _ || {{ {script}; }}"))
            .arg("linchpin-guard")
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Guard(shell.context("cannot start /bin/sh")?))
    }

    /// Kills whatever has joined its process group.
    pub fn of_group() -> Result<Guard> {
        Guard::new("kill -KILL 0", &[])
    }

    /// Stands by to undo a fault with `cure`. The fault may still be on its way when we die, so the
    /// cure is given again a little later or, if it is `patient`, only then.
    pub fn against(cure: &[String], patient: bool) -> Result<Guard> {
        let script = match patient {
            true => r#"sleep 2; "$@""#,
            false => r#""$@"; sleep 2; "$@""#,
        };
        Guard::new(script, &Vec::from_iter(cure.iter().map(OsStr::new)))
    }

    /// Lets the guard go without running its command.
    pub fn dismiss(mut self) {
        if let Some(pipe) = &mut self.0.stdin {
            let _ = pipe.write_all(b"\n");
        }
    }

    /// The guard's process id, which is also its group's. It cannot be reused while we hold it.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.0)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}
