//! `linchpin init`: write a commented target file to start from.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use linchpin_cluster::BUILT_IN;

use crate::{Exit, console};

const START: &str = include_str!("../examples/start.toml");

/// Write a commented target file to start from
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  linchpin init my-store.toml
  linchpin init --from etcd      a copy of a built-in target, to change its flags")]
pub struct Args {
    /// Where to write it, or - for standard output. An existing file is never replaced
    #[arg(value_name = "FILE", default_value = "target.toml")]
    file: PathBuf,
    /// Copy this built-in target instead
    #[arg(long, value_name = "TARGET", value_parser = BUILT_IN.map(|(name, _)| name))]
    from: Option<String>,
}

/// Writes the file, and says what comes next.
pub fn run(Args { file, from }: &Args) -> Result<Exit> {
    let built_in = BUILT_IN.iter().find(|(name, _)| Some(*name) == from.as_deref());
    let (text, shown) = (built_in.map_or(START, |(_, text)| text), file.display());
    if file.as_os_str() == "-" {
        console::print(text.trim_end())?;
        return Ok(Exit::Success);
    }
    match File::create_new(file).and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{shown} exists already; name another file")
        }
        written => written.with_context(|| format!("cannot write {shown}"))?,
    }
    console::print(format_args!(
        "Wrote {shown}. Describe your store in it, and then:\n  linchpin probe {shown}\n  linchpin \
         run {shown}"
    ))?;
    Ok(Exit::Success)
}
