//! Runs a short-lived program to its end. No shell is involved, so each word stays one argument.

use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use minijinja::Value;

use crate::guard::Guard;
use crate::http::{MAX_REPLY_BYTES, abridge};
use crate::target_file::template::Template;

/// For `docker`, `nft` and the user's own fault commands.
const TOOL_TIME: Duration = Duration::from_secs(30);

static OWN: OnceLock<PathBuf> = OnceLock::new();

/// Says that this process is the `linchpin` program itself, which serves the lab and keeps
/// sandboxes. Any other that uses these crates, a test for one, must never be run in its place.
pub fn claim_own_program() {
    std::env::current_exe().into_iter().for_each(|path| _ = OWN.set(path));
}

/// The `linchpin` program: this one, or else the one on the `PATH`.
pub fn own_program() -> &'static Path {
    OWN.get().map_or(Path::new("linchpin"), PathBuf::as_path)
}

pub struct Output {
    /// As a shell reports it: 128 more than its number for a signal.
    pub code: u16,
    pub stdout: String,
    pub stderr: String,
}

/// Fills in a command. Arguments that come out empty are left out.
pub fn words(templates: &[Template], scope: &Value) -> Result<Vec<String>> {
    let mut words: Vec<String> =
        templates.iter().map(|word| word.render(scope)).collect::<Result<_>>()?;
    let program = words.first_mut().filter(|program| !program.is_empty());
    let program = program.context("a command of the target file names no program")?;
    // Nodes run in their own folders, but the user meant a path from here.
    if program.contains('/') {
        *program = std::path::absolute(&program)?.to_string_lossy().into_owned();
    }
    words.retain(|word| !word.is_empty());
    Ok(words)
}

pub fn command(words: &[impl AsRef<str>]) -> Command {
    let mut command = Command::new(words[0].as_ref());
    command.args(words[1..].iter().map(AsRef::as_ref));
    command
}

/// A command that talks to nodes, and so to no proxy that the user's shell names.
pub fn direct(words: &[impl AsRef<str>]) -> Command {
    let mut command = command(words);
    command.env("NO_PROXY", "*").env("no_proxy", "*");
    command
}

/// Returns nothing if `limit` ran out. The program is then killed with its children, as it is when
/// this future is dropped or linchpin dies.
pub async fn run(mut command: Command, input: &str, limit: Duration) -> Result<Option<Output>> {
    // Pipes would stay open for as long as any daemon that the program starts.
    let [mut stdin, stdout, stderr] = [unnamed()?, unnamed()?, unnamed()?];
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind())?;
    // In the guard's group, Ctrl-C cannot stop it half-way.
    let guard = Guard::of_group()?;
    command.process_group(guard.pid().as_raw_pid());
    command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let cannot = format!("cannot run `{}`", command.get_program().display());
    let mut child = tokio::process::Command::from(command).spawn().context(cannot)?;
    let Ok(status) = tokio::time::timeout(limit, child.wait()).await else { return Ok(None) };
    guard.dismiss();
    let status = status?;
    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
    Ok(Some(Output { code: code as u16, stdout: text(stdout)?, stderr: text(stderr)? }))
}

/// Runs a program that must succeed, and returns what it printed.
pub async fn tool(words: &[impl AsRef<str>], input: &str) -> Result<String> {
    let line = || Vec::from_iter(words.iter().map(AsRef::as_ref)).join(" ");
    let output = run(command(words), input, TOOL_TIME).await?;
    let Output { code, stdout, stderr } =
        output.with_context(|| format!("`{}` took over {} s", line(), TOOL_TIME.as_secs()))?;
    ensure!(code == 0, "`{}` exited with {code}: {}", line(), abridge(stderr).trim_end());
    Ok(stdout)
}

fn unnamed() -> Result<File> {
    tempfile::tempfile().context("cannot make a scratch file; set TMPDIR to a writable folder")
}

fn text(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(MAX_REPLY_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
