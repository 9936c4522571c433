//! `linchpin campaign`: many runs, and one page that says what they found.
//!
//! `matrix` says what is tested and `schedule` in which order. `night` keeps runs going, each a
//! process with a folder of its own (`record`), and `home` turns the folders into the outputs.

pub(crate) mod archive;
pub(crate) mod home;
mod matrix;
mod night;
mod progress;
pub(crate) mod record;
mod schedule;
mod tidy;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use clap::value_parser;
use humantime::{format_duration, format_rfc3339_seconds, parse_duration};
use linchpin_report::{Campaign, Ending, Part};
use tokio_util::sync::CancellationToken;

use self::home::Home;
use self::matrix::Cell;
use self::night::Night;
use self::schedule::Shard;
use crate::run::Flags;
use crate::{Exit, console, replay};

const USUAL_TIME: Duration = Duration::from_secs(3600);
/// The bounds of a run's usual length.
const RUN_TIME: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(60));
/// Runs are shortened until each setup gets about this many.
const RUNS_EACH: u32 = 3;

/// Make runs until the time is up, and sum up what they found
#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(
    mut_arg("target", |arg| arg.value_name("TARGET|FILE").help(
        "A built-in store, a target file, or a campaign file with a [[matrix]]")),
    mut_arg("time", |arg| arg.hide_default_value(true).help(
        "How long the whole campaign takes [default: 1h, or no limit with --runs]")),
    mut_arg("seed", |arg| arg.help("The first seed; each run has the next [default: 1]")),
    mut_arg("out", |arg| arg.help(
        "Where to keep the runs and the summary [default: a folder in linchpin-runs]")),
    mut_arg("keep_going", |arg| arg.help("Let each run go on after its first violation")),
    mut_arg("verbose", |arg| arg.help("List each fault in the run's output.txt")),
    after_help = "\
The same command resumes a campaign that was stopped. The exit code is that of the worst run.

Examples:
  linchpin campaign etcd --time 8h --jobs 4 --minimize 10m
  linchpin campaign nightly.toml --time 5h --shard 2/4 --out shard-2"
)]
pub struct Args {
    #[command(flatten)]
    run: Flags,
    /// How many clusters run side by side
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=256))]
    jobs: u32,
    /// Make only share I of N of the runs; join the folders with `linchpin merge`
    #[arg(long, value_name = "I/N", default_value = "1/1", hide_default_value = true)]
    shard: Shard,
    /// Stop after this many runs, if the time is not up before
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// How long each run injects faults [default: 60s, or down to 10s in a short campaign]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    run_time: Option<Duration>,
    /// How many passing runs keep their history and report; the others keep their result
    #[arg(long, value_name = "N", default_value_t = 20)]
    keep: usize,
    /// Afterwards, search this long for each finding's recipe: the few faults that matter
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    minimize: Option<Duration>,
}

/// What a campaign may use.
struct Budget {
    time: Duration,
    run_time: Duration,
    runs: Option<u64>,
    jobs: usize,
    shard: Shard,
    keep: usize,
}

/// Begins or resumes a campaign, and prints its summary.
pub fn run(args: &Args) -> Result<Exit> {
    let (common, cells) = (args.run.args()?, matrix::cells(&args.run)?);
    let budget = args.budget(common.time, &cells)?;
    let started = format_rfc3339_seconds(SystemTime::now()).to_string();
    let wanted = Campaign {
        format: Campaign::FORMAT,
        seed: common.seed.unwrap_or(1),
        setups: cells.iter().map(|cell| cell.setup.clone()).collect(),
        shards: args.shard.of,
        merged: false,
        parts: vec![Part { shard: args.shard.number, started, seconds: 0.0, finished: false }],
    };
    let name = Path::new(&args.run.target).file_stem().unwrap_or_default().to_string_lossy();
    let path = common.out.map_or_else(|| Home::usual(&name, &wanted), Ok)?;
    let runtime = crate::run::signal_runtime()?;
    let interrupt = crate::run::interruption(&runtime)?;
    let mut home = Home::claim(&path, wanted)?;
    home.read_runs()?;
    greet(&home, &budget);
    let earlier = home.runs.len();
    let mut worked = Night::new(&mut home, &cells, &budget, &interrupt).work();
    if home.runs.len() == earlier && home.campaign.parts[0].finished {
        console::note("No run was left to make. For more, raise --time or choose another --out.");
    }
    if let Some(limit) = args.minimize {
        worked = worked.and_then(|()| minimize(&mut home, &cells, limit, &interrupt));
    }
    conclude(&home, worked)
}

impl Args {
    fn budget(&self, time: Duration, cells: &[Cell]) -> Result<Budget> {
        let is_attached = cells.iter().any(|cell| cell.flags.has("endpoints"));
        ensure!(
            !is_attached || (self.jobs == 1 && self.shard.of == 1),
            "runs on the same --endpoints would disturb each other; leave out --jobs and --shard"
        );
        let unsaid = if self.runs.is_some() { Duration::MAX } else { USUAL_TIME };
        let time = if self.run.has("time") { time } else { unsaid };
        let share = (time / (RUNS_EACH * cells.len() as u32)).saturating_mul(self.jobs);
        let usual = Duration::from_secs(share.as_secs()).clamp(RUN_TIME.0, RUN_TIME.1);
        let run_time = self.run_time.unwrap_or(usual).min(time);
        ensure!(!run_time.is_zero(), "--time and --run-time must be more than 0");
        let Args { runs, shard, keep, .. } = *self;
        Ok(Budget { time, run_time, runs, jobs: self.jobs as usize, shard, keep })
    }
}

fn greet(home: &Home, budget: &Budget) {
    let verb = if home.runs.is_empty() { "Starting" } else { "Resuming" };
    console::note(format_args!(
        "{verb} in {}: runs of {}, {} at a time, from seed {}",
        home.path.display(),
        format_duration(budget.run_time),
        budget.jobs,
        home.campaign.seed,
    ));
}

/// Seeks a recipe for each finding that is the store's fault and has none.
fn minimize(
    home: &mut Home,
    cells: &[Cell],
    limit: Duration,
    interrupt: &CancellationToken,
) -> Result<()> {
    home.publish()?;
    let mut examples = Vec::from_iter(home.summary().findings.iter().map(|f| f.example().clone()));
    examples.sort_by_key(|run| run.seed);
    examples.dedup();
    for run in examples.iter().filter(|run| run.ending > Ending::Error) {
        let lacks_one = run.result.as_ref().is_some_and(|result| result.recipe.is_none());
        if lacks_one && !interrupt.is_cancelled() {
            let (dir, flags) = (home.path.join(&run.folder), &cells[run.setup].flags);
            console::note(format_args!("Seeking a recipe for {}", dir.display()));
            // The finding stands without one.
            if let Err(error) = replay::seek_recipe(&dir, flags, limit, interrupt) {
                console::note(format_args!("warning: {error:#}"));
            }
        }
    }
    home.read_runs()
}

/// Writes the outputs and prints the summary, even after an error.
pub(crate) fn conclude(home: &Home, worked: Result<()>) -> Result<Exit> {
    let (outcome, summary) = (worked.and(home.publish()), home.summary());
    let printed = console::print(summary.terminal(&home.path)).map_err(Into::into);
    let own =
        outcome.and(printed).inspect_err(console::error).map_or(Exit::Failure, |()| Exit::Success);
    // Exit codes rank an error above a crash, and endings the other way round.
    let endings = home.runs.iter().map(|run| run.ending).filter(|&ending| ending != Ending::CutOff);
    Ok(endings.chain([summary.ending()]).map(Exit::from).fold(own, Exit::max))
}
