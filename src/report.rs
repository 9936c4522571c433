//! `linchpin report`: draw a stored result again.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use linchpin_checker::{Options, Verdict};
use linchpin_report::{Account, Checked, RunResult, Source};
use serde::de::DeserializeOwned;

use crate::input::Input;
use crate::{Exit, console, disk};

/// Check a stored history again, and redraw its report and witness
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The exit code is the verdict's, as for run and check.

Example:
  linchpin report runs/latest")]
pub struct Args {
    /// The --out folder of a run or of a check
    #[arg(value_name = "RUN_DIR")]
    dir: PathBuf,
    /// For checking and shrinking together
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    time_limit: Duration,
}

/// Replaces the report and the witness in the folder, and nothing else.
pub fn run(args: &Args) -> anyhow::Result<Exit> {
    let dir = &args.dir;
    ensure!(
        dir.is_dir(),
        "{}: not a folder; to draw a history file, use `linchpin check FILE --out DIR`",
        dir.display()
    );
    let run: Option<RunResult> = stored(&dir.join("result.json"), RunResult::FORMAT)?;
    let source = match run {
        Some(_) => None,
        None => stored::<Source>(&dir.join(Source::FILE), Source::FORMAT)?,
    };
    let input = Input::new(source.as_ref().map_or(dir, |source| &source.history));
    let name = input.name();
    let recording = input.read(&|_| std::ops::ControlFlow::Continue(())).context(name.clone())?;
    let history = input.warn(recording);
    let initial = source.map(|source| source.initial).unwrap_or_default();
    let options = Options { initial, time_limit: args.time_limit, ..Options::default() };
    let report = linchpin_checker::check(&history, &options);
    // A witness that was hard to find is worth more than a new report without it.
    if report.verdict == Verdict::Inconclusive && dir.join("witness.jsonl").exists() {
        bail!("{name}: no verdict this time, so the stored witness is kept; raise --time-limit");
    }
    let (initial, run) = (&options.initial, run.as_ref());
    let account =
        Account::new(Checked { source: &name, history: &history, initial, report: &report, run });
    let written = account.write(dir);
    console::print(account.terminal(Some(&written)).trim_end())?;
    let drawn = if written.problems.is_empty() { Exit::Success } else { Exit::Failure };
    Ok(drawn.max(account.verdict().into()))
}

/// What the file holds, if there is one and its `format` is at most `known`.
fn stored<T: DeserializeOwned>(path: &Path, known: u32) -> anyhow::Result<Option<T>> {
    path.exists().then(|| disk::load(path, known)).transpose()
}
