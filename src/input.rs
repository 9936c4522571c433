//! A history named on the command line: a file, a run folder, or `-` for standard input.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use linchpin_histories::{Error, History, Recording, Watcher};

use crate::console;

#[derive(Clone)]
pub(crate) struct Input(PathBuf);

impl Input {
    pub(crate) fn new(path: &Path) -> Self {
        Input(path.into())
    }

    fn is_stdin(&self) -> bool {
        self.0 == Path::new("-")
    }

    pub(crate) fn is_file(&self) -> bool {
        !self.is_stdin() && self.0.is_file()
    }

    /// The name for messages, without control characters.
    pub(crate) fn name(&self) -> String {
        if self.is_stdin() {
            return "standard input".into();
        }
        let file = linchpin_histories::locate(&self.0).unwrap_or_else(|_| self.0.clone());
        file.to_string_lossy().replace(char::is_control, "\u{fffd}")
    }

    pub(crate) fn read(&self, watcher: Watcher<'_>) -> Result<Recording, Error> {
        if self.is_stdin() {
            return linchpin_histories::read_watched(io::stdin(), watcher);
        }
        let file = File::open(linchpin_histories::locate(&self.0)?)?;
        linchpin_histories::read_watched(file, watcher)
    }

    /// Prints the warnings, and gives what is left.
    pub(crate) fn warn(&self, recording: Recording) -> History {
        for warning in &recording.warnings {
            console::note(format_args!("warning: {}: {warning}", self.name()));
        }
        recording.history
    }
}
