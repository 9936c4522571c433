//! `linchpin check`: decide recorded histories.

mod decision;
mod meter;
mod summary;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use linchpin_checker::{Limit, Options};
use linchpin_report::{Account, Checked, printable};
use serde_json::Value;

use crate::input::Input;
use crate::{Exit, console};
use decision::Decision;
use summary::Summary;

/// Decide whether recorded histories are linearizable
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The format needs no flag: JSON Lines, a JSON array, Jepsen's EDN, history.txt or log, each plain or \
compressed with zstd.

Examples:
  linchpin check history.jsonl
  linchpin check store/latest/history.edn --out report
  linchpin check --json --time-limit 10s runs/*/
  zcat history.jsonl.gz | linchpin check --initial 0 -")]
pub struct Args {
    /// Histories in any format, run folders, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print one JSON object for each file, on one line
    #[arg(long)]
    json: bool,
    /// Write the report and any witness here; for several files, in a folder for each
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The value of every key at the start, as JSON or a bare string [default: absent]
    #[arg(long, value_name = "VALUE", value_parser = initial, allow_negative_numbers = true)]
    initial: Option<Value>,
    /// Give the verdict without looking for a minimal witness
    #[arg(long)]
    no_shrink: bool,
    /// For each file: reading, checking and shrinking together
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// For the history, the search and shrinking together [default: 2GiB, or less if memory is short]
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
}

fn initial(text: &str) -> Result<Value, String> {
    let json = match linchpin_histories::canonical(text) {
        Ok(json) => json,
        Err(_) if text == "nil" => return Ok(Value::Null),
        Err(fault) if text.starts_with(['[', '{', '"']) => return Err(fault.text),
        Err(_) => return Ok(text.into()),
    };
    let exact =
        |value: &Value| linchpin_histories::canonical(&value.to_string()) == Ok(json.clone());
    let value = serde_json::from_str(&json).ok().filter(exact);
    value.ok_or_else(|| "the number needs more than 64 bits; start the history with a write".into())
}

/// Checks every file, whatever becomes of the others.
pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let stdins = args.files.iter().filter(|file| *file == Path::new("-")).count();
    anyhow::ensure!(stdins <= 1, "standard input can be read only once; give `-` once");
    let options = Options {
        initial: args.initial.clone().unwrap_or_default(),
        time_limit: args.time_limit,
        memory_limit: decision::memory_budget(args.memory_limit),
        shrink: !args.no_shrink,
        ..Options::default()
    };
    let mut exit = Exit::Success;
    for (rank, file) in args.files.iter().enumerate() {
        let input = Input::new(file);
        let text = match decision::decide(&input, &options).with_context(|| input.name()) {
            Ok(decision) => {
                exit = exit.max(decision.verdict().into());
                args.present(rank, &input.name(), &decision, &options.initial)?
            }
            Err(error) => {
                exit = exit.max(Exit::Failure);
                console::error(&error);
                if !args.json {
                    continue;
                }
                Summary::of_error(file, &error).line()?
            }
        };
        if let Err(error) = console::print(text).context("cannot write to standard output") {
            exit = exit.max(Exit::Failure);
            console::error(&error);
        }
    }
    Ok(exit)
}

impl Args {
    /// Writes any files for the history at `rank`, and gives the text to print.
    fn present(
        &self,
        rank: usize,
        source: &str,
        decision: &Decision,
        initial: &Value,
    ) -> anyhow::Result<String> {
        let account = decision.checked.as_ref().map(|(history, report)| {
            Account::new(Checked { source, history, initial, report, run: None })
        });
        let written = account.as_ref().ok().zip(self.folder(rank)).map(|(a, dir)| a.write(&dir));
        if self.json {
            for problem in written.iter().flat_map(|written| &written.problems) {
                console::note(format_args!("warning: {}", printable(problem)));
            }
            let summary = Summary::new(&self.files[rank], decision, account.as_ref().ok());
            return Ok(summary.line()?);
        }
        let text = match account {
            Ok(account) => account.terminal(written.as_ref()),
            Err(limit) => format!("{source}: inconclusive ({limit} while reading)\n"),
        };
        Ok((text + cure(decision)).trim_end().into())
    }

    /// Where the files go. Histories often share a name, so several are numbered.
    fn folder(&self, rank: usize) -> Option<PathBuf> {
        let out = self.out.as_ref()?;
        let name = self.files[rank].file_stem().filter(|name| *name != "-");
        let name = name.map_or("history".into(), |name| name.to_string_lossy());
        let several = self.files.len() > 1;
        Some(if several { out.join(format!("{}-{name}", rank + 1)) } else { out.clone() })
    }
}

/// What to do about a limit that was reached.
fn cure(decision: &Decision) -> &'static str {
    let limit = match &decision.checked {
        Ok((_, report)) => report.undecided.first().map(|part| part.limit),
        Err(limit) => Some(*limit),
    };
    match limit {
        Some(Limit::Time) => "  A higher --time-limit may give an answer.",
        Some(Limit::Memory) => "  A higher --memory-limit may give an answer.",
        Some(Limit::Unconfirmed | Limit::Settled) | None => "",
    }
}
