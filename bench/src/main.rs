//! Times linchpin beside other checkers on the same files, and prints a Markdown table.

mod measure;
mod peer;
mod table;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Parser;

use measure::{Checker, Limits, Run, Verdict};

const HERE: &str = env!("CARGO_MANIFEST_DIR");
const HISTORIES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/histories");
const FAMILIES: &str = "small,keys,long,busy,packed,crashy,wide,nightly,append";

/// Time linchpin beside the porcupine-rs crate
#[derive(Parser)]
struct Args {
    /// The families of genhist.py to time
    #[arg(long, value_delimiter = ',', default_value = FAMILIES)]
    families: Vec<String>,
    /// For each family: `clean`, or a violation that genhist.py plants
    #[arg(long, value_delimiter = ',', default_value = "clean,stale,flip,twice")]
    plants: Vec<String>,
    /// The seed of the histories
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Time every history under this folder in place of the families
    #[arg(long, value_name = "DIR")]
    corpus: Option<PathBuf>,
    /// Where generated histories are kept
    #[arg(long, value_name = "DIR", default_value = HISTORIES)]
    histories: PathBuf,
    /// A linchpin binary [default: a release build of this checkout]
    #[arg(long, value_name = "PATH")]
    linchpin: Option<PathBuf>,
    /// Another peer. Given a native history, it prints `verdict` and `seconds.check` as
    /// `linchpin check --json` does
    #[arg(long, value_name = "NAME=COMMAND")]
    peer: Vec<String>,
    /// Leave out porcupine-rs
    #[arg(long)]
    no_crate: bool,
    /// Stop a checker after this much wall time and CPU time
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// Stop a checker whose resident memory passes this
    #[arg(long, default_value = "8GiB")]
    memory_limit: ByteSize,
    /// Take the best of this many runs, where one takes under four seconds
    #[arg(long, default_value_t = 5)]
    runs: u32,
    /// Be the peer: check this file with porcupine-rs
    #[arg(long, hide = true)]
    as_peer: Option<PathBuf>,
}

struct Bench {
    args: Args,
    ours: Checker,
    peers: Vec<Checker>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(file) = &args.as_peer {
        return peer::run(file);
    }
    let binary = args.linchpin.clone().map_or_else(build, Ok)?;
    let ours = checker("linchpin", [&binary.to_string_lossy(), "check", "--json"]);
    let mut peers = Vec::new();
    if !args.no_crate {
        let this = std::env::current_exe()?;
        peers.push(checker("porcupine-rs", [&this.to_string_lossy(), "--as-peer"]));
    }
    for peer in &args.peer {
        let (name, command) = peer.split_once('=').context("--peer takes NAME=COMMAND")?;
        peers.push(checker(name, command.split_whitespace()));
    }
    fs::create_dir_all(&args.histories)?;
    println!("{}", table::header(&peers));
    let bench = Bench { args, ours, peers };
    match &bench.args.corpus {
        Some(folder) => bench.corpus(folder),
        None => bench.families(),
    }
}

fn checker<'a>(name: &str, command: impl IntoIterator<Item = &'a str>) -> Checker {
    Checker { name: name.into(), command: command.into_iter().map(Into::into).collect() }
}

fn build() -> Result<PathBuf> {
    let root = Path::new(HERE).join("..");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir", "target"]).current_dir(&root);
    ensure!(cargo.status()?.success(), "cannot build linchpin");
    Ok(root.join("target/release/linchpin"))
}

impl Bench {
    fn families(&self) -> Result<()> {
        for family in &self.args.families {
            for plant in &self.args.plants {
                let plant = Some(plant.as_str()).filter(|plant| *plant != "clean");
                let name = plant.map_or(family.clone(), |plant| format!("{family}-{plant}"));
                let file = self.args.histories.join(format!("{name}-s{}.jsonl", self.args.seed));
                if !file.exists() {
                    self.generate(family, plant, &file)?;
                }
                let right = plant.map_or(Verdict::Linearizable, |_| Verdict::Violation);
                let (ours, peers) = self.row(&name, &file, &file)?;
                for answer in peers.iter().chain([&ours]).filter_map(|run| run.answer) {
                    let verdict = answer.verdict;
                    ensure!(verdict == right, "a checker says {verdict:?} of {file:?}");
                }
            }
        }
        Ok(())
    }

    fn generate(&self, family: &str, plant: Option<&str>, file: &Path) -> Result<()> {
        eprintln!("generating {}", file.display());
        let partial = file.with_extension(format!("{}.partial", std::process::id()));
        let status = Command::new("python3")
            .args([&format!("{HERE}/genhist.py"), family, "--seed", &self.args.seed.to_string()])
            .args(plant.map(|plant| format!("--plant={plant}")))
            .stdout(File::create(&partial)?)
            .status()
            .context("cannot run python3")?;
        ensure!(status.success(), "genhist.py failed");
        Ok(fs::rename(partial, file)?)
    }

    /// linchpin reads each file as it is; the peers get it converted beforehand.
    fn corpus(&self, folder: &Path) -> Result<()> {
        let native = self.args.histories.join(format!("converted-{}", std::process::id()));
        let mut rows = Vec::new();
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let file = entry?.into_path();
            let mut convert = Command::new(&self.ours.command[0]);
            convert.args(["convert", "--to", "jsonl"]).arg(&file).stderr(Stdio::null());
            if file.is_dir() {
                continue;
            } else if !convert.stdout(File::create(&native)?).status()?.success() {
                eprintln!("skipping {}, which is no history", file.display());
                continue;
            }
            let name = file.strip_prefix(folder)?.display().to_string();
            let (ours, peers) = self.row(&name, &file, &native)?;
            // Where nothing succeeded, linchpin alone withholds the pass.
            let fails = |run: &Run| Some(run.answer?.verdict == Verdict::Violation);
            let agree = peers.iter().filter_map(fails).all(|peer| Some(peer) == fails(&ours));
            ensure!(agree, "the checkers disagree on {file:?}");
            rows.push((name, ours, peers));
        }
        ensure!(!rows.is_empty(), "{folder:?} holds no history");
        summarise(&rows);
        Ok(fs::remove_file(native)?)
    }

    fn row(&self, name: &str, ours: &Path, theirs: &Path) -> Result<(Run, Vec<Run>)> {
        let Args { time_limit, memory_limit, runs, .. } = self.args;
        let limits = Limits { time: time_limit, memory: memory_limit.as_u64() };
        let ours = self.ours.measure(ours, limits, runs)?;
        let peers = self.peers.iter().map(|peer| peer.measure(theirs, limits, runs));
        let peers = peers.collect::<Result<Vec<_>>>()?;
        println!("{}", table::row(name, &ours, &peers));
        Ok((ours, peers))
    }
}

/// Prints the median ratio, our slowest file, and the file on which we lose the most time.
fn summarise(rows: &[(String, Run, Vec<Run>)]) {
    let mut compared: Vec<_> = rows
        .iter()
        .filter_map(|(name, ours, peers)| Some((table::ratios(ours, peers)[1]?, ours.wall, name)))
        .collect();
    compared.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some((median, ..)) = compared.get(compared.len() / 2) else { return };
    println!("\n{} files; median ratio of whole processes {}.", rows.len(), table::times(*median));
    if let Some((_, wall, name)) = compared.iter().max_by(|a, b| a.1.total_cmp(&b.1)) {
        println!("linchpin's slowest: {name}, {:.1} ms.", wall * 1000.0);
    }
    let losses = compared.iter().map(|(ratio, wall, name)| (wall * (1.0 - ratio), name));
    let losses: Vec<_> = losses.filter(|(loss, _)| *loss > 0.0).collect();
    if let Some((loss, name)) = losses.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
        println!("Slower on {} files; most on {name}, by {:.1} ms.", losses.len(), loss * 1000.0);
    }
}
