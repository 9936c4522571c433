//! `linchpin convert`: a history in another format.

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::Context;
use linchpin_histories::Format;

use crate::input::Input;
use crate::{Exit, console};

/// Write a history in another format, on standard output
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  linchpin convert history.jsonl --to edn > history.edn
  linchpin convert jepsen.log --to jsonl > history.jsonl")]
pub struct Args {
    /// A history in any format, a run folder, or - for standard input
    file: PathBuf,
    /// The format to write
    #[arg(long, value_name = "FORMAT")]
    to: To,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum To {
    /// One EDN map a line, for Jepsen, Knossos and Elle
    Edn,
    /// JSON Lines, the native format
    Jsonl,
}

/// Converts the file.
pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let input = Input::new(&args.file);
    let recording = input.read(&|_| ControlFlow::Continue(())).with_context(|| input.name())?;
    let format = match args.to {
        To::Edn => Format::Edn,
        To::Jsonl => Format::JsonLines,
    };
    console::unless_closed(input.warn(recording).write(format, io::stdout().lock()))
        .context("cannot write to standard output")?;
    Ok(Exit::Success)
}
