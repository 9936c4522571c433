//! How long `linchpin run` takes to find each bug, beside a baseline in the manner of Jepsen.
//!
//! `docs/faults.md` holds the table and the method.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Parser;
use linchpin_lab::Bug;
use rayon::prelude::*;

const BASELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/baseline.toml");

/// Time to detection, as a Markdown table
#[derive(Parser)]
struct Args {
    /// What to hunt in: a lab bug, or a target with its flags such as 'etcd --set bin=PATH'
    /// [default: every lab bug]
    stores: Vec<String>,
    /// Runs for each store and schedule
    #[arg(long, default_value_t = 5)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 1)]
    from: u64,
    /// The limit of each run
    #[arg(long, default_value = "60s")]
    time: humantime::Duration,
    /// Runs at a time
    #[arg(long, default_value_t = 2)]
    jobs: usize,
    /// The schedules to compare
    #[arg(long, value_delimiter = ',', default_value = "default,baseline")]
    schedules: Vec<Schedule>,
    /// Where the runs' folders go
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/hunt"))]
    out: PathBuf,
    /// The program to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_linchpin"))]
    linchpin: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Schedule {
    /// No flags
    Default,
    /// Partitions and pauses at random, and clients that wait for each reply
    Baseline,
}

/// A run's exit code, and how long the whole command took.
struct Ending(Option<i32>, Duration);

fn main() -> Result<()> {
    let mut args = Args::parse();
    if args.stores.is_empty() {
        args.stores = Bug::NAMES.iter().map(ToString::to_string).collect();
    }
    rayon::ThreadPoolBuilder::new().num_threads(args.jobs).build_global()?;
    let cells =
        args.stores.iter().flat_map(|store| args.schedules.iter().map(move |&s| (store, s)));
    let seeds = args.from..args.from + args.seeds;
    let runs: Vec<_> = cells.flat_map(|cell| seeds.clone().map(move |seed| (cell, seed))).collect();
    let endings =
        runs.par_iter().with_max_len(1).map(|&((store, s), seed)| run(&args, store, s, seed));
    let endings: Vec<Ending> = endings.collect::<Result<_>>()?;

    let heads = args.schedules.iter().map(|name| format!(" {name:?}: found | median | longest |"));
    println!("| Store |{}", heads.collect::<String>());
    println!("|---|{}", "--:|".repeat(3 * args.schedules.len()));
    let mut cells =
        endings.chunks(args.seeds.max(1) as usize).map(|cell| describe(cell, *args.time));
    for store in &args.stores {
        println!("| `{store}` |{}", cells.by_ref().take(args.schedules.len()).collect::<String>());
    }
    Ok(())
}

fn run(args: &Args, store: &str, schedule: Schedule, seed: u64) -> Result<Ending> {
    let mut command = Command::new(&args.linchpin);
    match store.parse::<Bug>() {
        Ok(bug) => command.args(["run", "lab", &format!("--set=bug={bug}")]),
        Err(_) => command.arg("run").args(shlex::split(store).context("unbalanced quotes")?),
    };
    if let Schedule::Baseline = schedule {
        command.args(["--episodes", BASELINE, "--patience=1m"]);
    }
    let name = store.replace(|c: char| !c.is_alphanumeric(), "-");
    let out = Path::join(&args.out, format!("{name}-{schedule:?}-{seed}").to_lowercase());
    command
        .args([format!("--seed={seed}"), format!("--time={}", args.time)])
        .arg("--out")
        .arg(&out);
    let began = Instant::now();
    let status = command.stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    eprintln!("{}: {status} after {:.1?}", out.display(), began.elapsed());
    Ok(Ending(status.code(), began.elapsed()))
}

/// A run that found nothing counts as longer than any that did.
fn describe(endings: &[Ending], limit: Duration) -> String {
    let mut found: Vec<Duration> = endings.iter().filter(|e| e.0 == Some(1)).map(|e| e.1).collect();
    found.sort();
    let time = |rank: usize| match found.get(rank) {
        Some(time) => format!("{:.1} s", time.as_secs_f64()),
        None => format!("> {} s", limit.as_secs()),
    };
    let runs = endings.len();
    let undecided = match endings.iter().filter(|ending| !matches!(ending.0, Some(0 | 1))).count() {
        0 => String::new(),
        count => format!(", {count} without a verdict"),
    };
    format!(" {}/{runs}{undecided} | {} | {} |", found.len(), time(runs / 2), time(runs - 1))
}
