//! Standard output and standard error. Unlike `println!`, nothing here panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use linchpin_report::printable;

/// Prints a result and a newline on standard output.
pub fn print(text: impl Display) -> io::Result<()> {
    unless_closed(writeln!(io::stdout().lock(), "{text}"))
}

/// Prints progress or a warning, and a newline, on standard error.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// Prints a warning, if there is one.
pub(crate) fn warn(warning: Option<String>) {
    warning.iter().for_each(|text| note(format_args!("warning: {text}")));
}

/// Prints an error with its causes on standard error.
pub fn error(error: &anyhow::Error) {
    note(describe(error));
}

/// An error may quote a store.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    Vec::from_iter(format!("error: {error:#}").lines().map(printable)).join("\n")
}

/// Forgives a closed pipe: that its reader has had enough must not change the exit code.
pub fn unless_closed(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => written,
    }
}
