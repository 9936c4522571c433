//! `linchpin check`: decide recorded histories.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use bytesize::ByteSize;
use indicatif::{ProgressBar, ProgressStyle};
use linchpin_checker::{Limit, Options, Phase, Progress, Report, Verdict};
use linchpin_histories::{Error, History, Recording};
use serde_json::{Value, json};

use crate::input::Input;
use crate::{Exit, console};

/// What the process takes before it holds any history: code, stacks and blocks being read.
const BASE_BYTES: usize = 8 << 20;
/// A check that ends sooner shows no progress bar.
const PATIENCE: Duration = Duration::from_millis(500);

/// Decide whether recorded histories are linearizable
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The format needs no flag: JSON Lines, a JSON array, Jepsen's EDN, history.txt or log, each plain or \
compressed with zstd.

Examples:
  linchpin check history.jsonl
  linchpin check store/latest/history.edn --out report
  linchpin check --json --time-limit 10s runs/*/
  recorder | linchpin check --initial 0 -")]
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
    /// For the history, the search and shrinking together
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    memory_limit: ByteSize,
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
    let mut exit = Exit::Success;
    for (rank, file) in args.files.iter().enumerate() {
        let input = Input::new(file);
        let shown = match decide(&input, args).with_context(|| input.name()) {
            Ok(decision) => {
                exit = exit.max(decision.verdict().into());
                show(&decision, &input, rank, args)
            }
            Err(error) if args.json => {
                let (file, text) = (file.to_string_lossy(), format!("{error:#}"));
                let object = json!({"file": file, "verdict": null, "error": text});
                console::print(object).map_err(Into::into).and(Err(error))
            }
            Err(error) => Err(error),
        };
        if let Err(error) = shown {
            console::error(&error);
            exit = exit.max(Exit::Failure);
        }
    }
    Ok(exit)
}

/// What became of one file.
struct Decision {
    read_time: Duration,
    /// The limit that ended the reading, if one did.
    checked: Result<(History, Report), Limit>,
}

impl Decision {
    fn verdict(&self) -> Verdict {
        self.checked.as_ref().map_or(Verdict::Inconclusive, |(_, report)| report.verdict)
    }
}

fn decide(input: &Input, args: &Args) -> Result<Decision, Error> {
    let meter = Arc::new(Meter { start: Instant::now(), bar: OnceLock::new() });
    let memory = usize::try_from(args.memory_limit.as_u64()).unwrap_or(usize::MAX);
    let memory = memory.saturating_sub(BASE_BYTES).max(memory / 8);
    let recording = read(input, &meter, args.time_limit, memory);
    let read_time = meter.start.elapsed();
    meter.clear();
    let checked = recording?.map(|recording| {
        let history = input.warn(recording);
        let hook = Arc::clone(&meter);
        let options = Options {
            initial: args.initial.clone().unwrap_or_default(),
            time_limit: args.time_limit.saturating_sub(read_time),
            memory_limit: memory.saturating_sub(history.bytes()),
            shrink: !args.no_shrink,
            progress: Some(Arc::new(move |progress| hook.checking(progress))),
        };
        let report = linchpin_checker::check(&history, &options);
        (history, report)
    });
    meter.clear();
    Ok(Decision { read_time, checked })
}

/// Reads on a thread of its own, so that the time limit holds even if a pipe stalls.
fn read(
    input: &Input,
    meter: &Arc<Meter>,
    time: Duration,
    memory: usize,
) -> Result<Result<Recording, Limit>, Error> {
    let (sender, receiver) = mpsc::channel();
    let (input, watched) = (input.clone(), Arc::clone(meter));
    thread::Builder::new().spawn(move || {
        let recording = input.read(&|extent| {
            if extent.bytes > memory || watched.start.elapsed() > time {
                return ControlFlow::Break(());
            }
            watched.show("reading", extent.operations as u64, None);
            ControlFlow::Continue(())
        });
        // Nobody listens once the time is up.
        let _ = sender.send(recording);
    })?;
    match receiver.recv_timeout(time) {
        Ok(Err(Error::Stopped)) if meter.start.elapsed() <= time => Ok(Err(Limit::Memory)),
        Ok(Err(Error::Stopped)) | Err(mpsc::RecvTimeoutError::Timeout) => Ok(Err(Limit::Time)),
        Ok(recording) => recording.map(Ok),
        Err(mpsc::RecvTimeoutError::Disconnected) => Err(Error::Stopped),
    }
}

/// A progress bar that appears, on a terminal, once a check has taken a while.
struct Meter {
    start: Instant,
    bar: OnceLock<ProgressBar>,
}

impl Meter {
    fn checking(&self, Progress { phase, done, total }: Progress) {
        let doing = if phase == Phase::Check { "checking" } else { "shrinking" };
        self.show(doing, done, Some(total));
    }

    fn show(&self, doing: &'static str, done: u64, total: Option<u64>) {
        if self.start.elapsed() < PATIENCE {
            return;
        }
        let bar = self.bar.get_or_init(ProgressBar::no_length);
        if bar.message() != doing {
            let template = match total {
                Some(_) => "{spinner} {msg} {bar:30} {human_pos}/{human_len} {elapsed}",
                None => "{spinner} {msg} {human_pos} operations",
            };
            bar.set_style(ProgressStyle::with_template(template).expect("a fixed template"));
            bar.reset();
            bar.set_message(doing);
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        bar.set_length(total.unwrap_or(0));
        bar.set_position(done);
    }

    fn clear(&self) {
        if let Some(bar) = self.bar.get() {
            bar.finish_and_clear();
        }
    }
}

fn show(decision: &Decision, input: &Input, rank: usize, args: &Args) -> anyhow::Result<()> {
    let text = match &decision.checked {
        _ if args.json => summary(decision, &args.files[rank]).to_string(),
        Ok((_, report)) => format!("{}: {:?}", input.name(), report.verdict),
        Err(limit) => format!("{}: inconclusive: {limit} while reading", input.name()),
    };
    console::print(text).context("cannot write to standard output")
}

/// The object that `--json` prints.
fn summary(decision: &Decision, file: &Path) -> Value {
    let mut object = json!({
        "file": file.to_string_lossy(),
        "verdict": decision.verdict(),
        "operations": 0,
        "seconds": {"read": decision.read_time.as_secs_f64(), "check": 0.0, "shrink": 0.0},
    });
    match &decision.checked {
        Ok((history, report)) => {
            object["operations"] = history.operations.len().into();
            object["seconds"]["check"] = report.check_time.as_secs_f64().into();
            object["seconds"]["shrink"] = report.shrink_time.as_secs_f64().into();
        }
        Err(limit) => object["reason"] = format!("{limit} while reading").into(),
    }
    object
}
