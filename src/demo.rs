//! `linchpin demo`: catch a bug in the lab, with nothing to install or to choose.

use std::path::PathBuf;

use clap::Parser;
use linchpin_lab::Bug;

use crate::{Exit, console};

const NEXT: &str = "\
That was a real Raft cluster with a bug switched on. Try next:
  linchpin run lab --time 20s     the same store without the bug, which passes
  linchpin lab bugs               list the other bugs; switch one on with --set bug=NAME
  linchpin run etcd --time 5m     hunt in a real store";

/// Start a built-in Raft cluster with a bug, and catch it
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to keep the history and the report [default: a new folder in linchpin-runs]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Draws the faults and the operations [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

/// Succeeds if the bug is caught.
pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let (bug, summary) = (Bug::DEMO, Bug::DEMO.summary());
    console::note(format_args!("The bug, {bug}, of which the test knows nothing: {summary}.\n"));
    let test =
        crate::run::Args::parse_from(["run", "lab", "--verbose", &format!("--set=bug={bug}")]);
    match crate::run::run(&crate::run::Args { out: args.out.clone(), seed: args.seed, ..test })? {
        Exit::Violation => {
            console::print(format_args!("\n{NEXT}"))?;
            Ok(Exit::Success)
        }
        missed => {
            console::note("The bug was not caught this time.");
            Ok(missed.max(Exit::Inconclusive))
        }
    }
}
