//! `linchpin lab`: the reference Raft store.

use std::io::{self, Write};

use linchpin_lab::{Bug, Options};

use crate::{Exit, console};

/// Run a node of the built-in Raft store, or list its bugs
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Run one node until it is killed
    #[command(after_help = "Example:\n  linchpin lab serve --id 1 --data n1 --listen \
        127.0.0.1:8001 \\\n      --peer-listen 127.0.0.1:7001 --cluster 1=127.0.0.1:7001")]
    Serve(Options),
    /// List the bugs that can be switched on
    Bugs,
}

/// Runs the subcommand.
pub fn run(args: &Args) -> anyhow::Result<Exit> {
    match &args.command {
        Command::Serve(options) => linchpin_lab::serve(options.clone())?,
        Command::Bugs => console::unless_closed(list_bugs(&mut io::stdout().lock()))?,
    }
    Ok(Exit::Success)
}

fn list_bugs(out: &mut impl Write) -> io::Result<()> {
    let width = Bug::NAMES.iter().map(|name| name.len()).max().unwrap_or(0);
    Bug::ALL.iter().try_for_each(|bug| writeln!(out, "{bug:width$}  {}", bug.summary()))
}
