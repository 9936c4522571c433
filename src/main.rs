//! The command line. Each subcommand's arguments and work are in its module of the library.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use linchpin::Exit;

const AFTER_HELP: &str = "\
Examples:
  linchpin demo                             catch a bug in the built-in store
  linchpin run etcd --time 60s              test a local etcd cluster under faults
  linchpin campaign etcd --time 8h          hunt all night, and leave one page
  linchpin check history.jsonl              decide a recorded history
  linchpin convert history.jsonl --to edn   write it for Knossos or Elle

Exit codes:
  0  linearizable
  1  violation
  2  bad usage, bad input, or a set-up or harness failure
  3  inconclusive";

#[derive(Parser)]
#[command(version, about, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(linchpin::demo::Args),
    Run(linchpin::run::Args),
    Campaign(linchpin::campaign::Args),
    Merge(linchpin::merge::Args),
    Replay(linchpin::replay::Args),
    /// One run of a campaign or a replay
    #[command(hide = true)]
    Job(linchpin::run::Args),
    Check(linchpin::check::Args),
    Probe(linchpin::probe::Args),
    Init(linchpin::init::Args),
    Report(linchpin::report::Args),
    Convert(linchpin::convert::Args),
    Lab(linchpin::lab::Args),
    /// Keeps the network namespace of one node
    #[command(hide = true)]
    Sandbox,
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(linchpin completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    linchpin_cluster::claim_own_program();
    let outcome = match Cli::parse().command {
        Command::Demo(args) => linchpin::demo::run(&args),
        Command::Run(args) => linchpin::run::run(&args),
        Command::Campaign(args) => linchpin::campaign::run(&args),
        Command::Merge(args) => linchpin::merge::run(&args),
        Command::Replay(args) => linchpin::replay::run(&args),
        Command::Job(args) => linchpin::run::job::serve(&args),
        Command::Check(args) => linchpin::check::run(&args),
        Command::Probe(args) => linchpin::probe::run(&args),
        Command::Init(args) => linchpin::init::run(&args),
        Command::Sandbox => linchpin_cluster::keep_sandbox().map(|()| Exit::Success),
        Command::Report(args) => linchpin::report::run(&args),
        Command::Convert(args) => linchpin::convert::run(&args),
        Command::Lab(args) => linchpin::lab::run(&args),
        Command::Completions { shell } => completions(shell),
    };
    let exit = outcome.unwrap_or_else(|error| {
        linchpin::console::error(&error);
        Exit::Failure
    });
    exit.into()
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "linchpin", &mut script);
    linchpin::console::unless_closed(io::stdout().write_all(&script))?;
    Ok(Exit::Success)
}
