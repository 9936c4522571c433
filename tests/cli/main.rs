//! Drives the real binary, as a user would. Each command has a module.

mod attach;
mod browser;
mod campaign;
mod check;
mod convert;
mod faults;
mod lab;
mod library;
mod mock;
mod replay;
mod report;
mod run;
mod stored;
mod stress;
mod targets;

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::Value;

/// How a command ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().expect("a signal ended linchpin");
        Ran { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// The objects that `--json` printed.
    fn objects(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// The binary, to be run in the root of the repository with all three streams piped.
fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_linchpin"));
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn linchpin(args: &[&str]) -> Ran {
    piped(args, "")
}

/// Runs the binary with `input` on its standard input.
fn piped(args: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut child = command(args).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    std::thread::scope(|scope| {
        // The binary may stop reading before the end.
        scope.spawn(move || stdin.write_all(input).ok());
        child.wait_with_output().unwrap().into()
    })
}

/// A row of tests/cases/expected.tsv.
#[derive(Debug)]
struct Case {
    file: String,
    code: i32,
    /// What standard error must name.
    message: &'static str,
    why: &'static str,
}

fn cases() -> impl Iterator<Item = Case> {
    include_str!("../cases/expected.tsv").lines().skip(1).map(|row| {
        let [file, code, "", message, why] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("not a case without flags: {row}")
        };
        Case { file: format!("tests/cases/{file}"), code: code.parse().unwrap(), message, why }
    })
}
