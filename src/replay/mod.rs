//! `linchpin replay`: apply a run's faults again, and find the few that matter.

mod minimize;
mod player;
mod steps;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;
use linchpin_nemesis::{Plan, Played};
use linchpin_report::{Ending, Recipe, RunResult, printable};
use tokio_util::sync::CancellationToken;

use self::minimize::Minimal;
use self::player::Player;
use crate::run::{Flags, RESULT, job, symptom};
use crate::{Exit, console, disk};

const TIMES: u32 = 5;
const REPLAYS: &str = "replays";
const CAVEAT: &str = "\
Real processes are not deterministic: a replay repeats the faults and the workload, not the timing.";

/// Apply a run's faults again, and count how often its violation returns
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Real processes are not deterministic, so a bug need not show in every replay. A replay starts the
programs that the folder's result.json names: read it first if the folder is someone else's.

Examples:
  linchpin replay night/runs/seed-17 --minimize
  linchpin replay night/runs/seed-17 --recipe --times 20 --set bin=./etcd-with-the-fix")]
pub struct Args {
    /// The folder of a run
    #[arg(value_name = "RUN_DIR")]
    dir: PathBuf,
    /// How many replays to make; with --minimize, of each plan that is tried
    #[arg(long, value_name = "N", default_value_t = TIMES, value_parser = value_parser!(u32).range(1..))]
    times: u32,
    /// Cut the plan down to the faults that matter, and add that recipe to the run's report
    #[arg(long)]
    minimize: bool,
    /// When --minimize settles for the shortest plan so far
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    time_limit: Duration,
    /// Play the recipe that --minimize left, rather than the whole plan
    #[arg(long, conflicts_with = "minimize")]
    recipe: bool,
    /// The target, if its file is no longer where the run found it
    #[arg(long, value_name = "TARGET")]
    target: Option<String>,
    /// A variable of the target to change, or a secret, which no run stores
    #[arg(long = "set", value_name = "NAME=VALUE")]
    settings: Vec<OsString>,
    /// Where to keep the replays [default: RUN_DIR/replays]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Other flags of run to change
    #[arg(last = true, value_name = "FLAGS")]
    flags: Vec<OsString>,
}

/// Exits as the worst replay did.
pub fn run(args: &Args) -> Result<Exit> {
    let result = result(&args.dir)?;
    let flags = args.flags(&result)?;
    let runtime = crate::run::signal_runtime()?;
    let interrupt = crate::run::interruption(&runtime)?;
    let out = args.out.clone().unwrap_or_else(|| args.dir.join(REPLAYS));
    let mut player = Player::new(&flags, &result, &out, &interrupt);
    console::note(format_args!("Replaying: {}", printable(&result.command)));
    if args.minimize {
        let sought = player.sought;
        let Some(recipe) = cut_down(&args.dir, player, args.times, args.time_limit)? else {
            console::print(format_args!(
                "No replay ended in {sought}, so there is no recipe.\n{CAVEAT}"
            ))?;
            return Ok(Exit::Inconclusive);
        };
        let again = shlex::try_quote(&args.dir.to_string_lossy())?.into_owned();
        let again = format!("To play it: linchpin replay {again} --recipe");
        console::print(format_args!("{}\n\n{CAVEAT}\n{}", recipe.text(), printable(&again)))?;
        return Ok(sought.into());
    }
    let plan = plan(&args.dir, if args.recipe { Recipe::FILE } else { "plan.json" })?;
    let mut endings = Vec::new();
    let played = (0..args.times).try_for_each(|_| player.play(&plan).map(|end| endings.push(end)));
    if played.as_ref().is_err_and(|_| endings.iter().all(|&ending| ending != player.sought)) {
        return played.map(|()| Exit::Failure);
    }
    played.unwrap_or_else(|error| console::error(&error));
    console::print(tally(&player, &endings))?;
    Ok(endings.into_iter().map(Exit::from).fold(Exit::Success, Exit::max))
}

impl Args {
    /// Those of the recorded run, with the user's changes.
    fn flags(&self, result: &RunResult) -> Result<Flags> {
        let recorded = Flags::of_command(&result.command);
        let recorded = recorded.with_context(|| format!("the command in {RESULT}"))?;
        let recorded = rebased(recorded, Path::new(&result.directory));
        let target = self.target.clone().unwrap_or_else(|| recorded.target.clone());
        let settings = self.settings.iter().flat_map(|setting| ["--set".into(), setting.clone()]);
        let words = settings.chain(self.flags.clone()).chain(["--".into(), target.clone().into()]);
        let changes = Flags::of_words(words)?;
        ensure!(
            !recorded.has("endpoints") || changes.has("endpoints"),
            "the run tested a cluster that was already running; name the one to put under faults \
             now, with `-- --endpoints URL,...`"
        );
        // Only the user can grant these, never a folder.
        let recorded = recorded.without(&["allow-kill", "allow-remote"]);
        let flags = Flags { target, ..recorded }.overridden(&changes.given);
        let target = flags.args()?.target.load();
        let target = target
            .context("cannot load the run's target; --target and --set can put that right")?;
        let given = [
            target.given_secrets(),
            changes.args()?.target.settings.into_iter().map(|(name, _)| name).collect(),
        ]
        .concat();
        if let Some(name) = result.secrets.iter().find(|name| !given.contains(name)) {
            bail!("the run had a value for the secret `{name}`; give it with --set {name}=VALUE");
        }
        Ok(flags)
    }
}

/// Finds the files that a run named from `directory`, where they are not to be found from here.
fn rebased(mut flags: Flags, directory: &Path) -> Flags {
    let find = |name: &str| {
        let there = directory.join(name);
        let has_moved = !Path::new(name).is_file() && there.is_file();
        if has_moved { there.to_string_lossy().into_owned() } else { name.to_owned() }
    };
    // Other words name a built-in target, a program on the `PATH`, or no file at all.
    let is_path = |word: &str| word.contains(['/', '.']);
    if is_path(&flags.target) {
        flags.target = find(&flags.target);
    }
    for (_, value) in flags.given.iter_mut().filter(|(flag, _)| flag == "set") {
        let setting = value.as_ref().and_then(|text| text.to_str()?.split_once('='));
        if let Some((name, path)) = setting.filter(|(_, word)| is_path(word)) {
            *value = Some(format!("{name}={}", find(path)).into());
        }
    }
    flags
}

fn tally(player: &Player, endings: &[Ending]) -> String {
    let having = |ending| endings.iter().filter(|&&other| other == ending).count();
    let (sought, all) = (player.sought, endings.len());
    let mut lines = vec![format!("Replays that ended in {sought}: {} of {all}", having(sought))];
    let others = endings.iter().filter(|&&ending| ending != sought && ending != Ending::Pass);
    let others = std::collections::BTreeSet::from_iter(others);
    lines.extend(others.into_iter().map(|&ending| format!("  {ending}: {}", having(ending))));
    lines.push(CAVEAT.to_owned());
    let report = player.latest_hit.iter().map(|dir| dir.join("report.html"));
    lines.extend(report.map(|path| format!("Report   {}", printable(&path.to_string_lossy()))));
    lines.join("\n")
}

/// `replay --minimize`, for a run that was made with `flags`.
pub(crate) fn seek_recipe(
    dir: &Path,
    flags: &Flags,
    limit: Duration,
    interrupt: &CancellationToken,
) -> Result<Option<Recipe>> {
    cut_down(dir, Player::new(flags, &result(dir)?, &dir.join(REPLAYS), interrupt), TIMES, limit)
}

/// Finds a recipe, and adds it to the run's folder and its report.
fn cut_down(dir: &Path, player: Player, replays: u32, limit: Duration) -> Result<Option<Recipe>> {
    let (result, mut plan) = (result(dir)?, plan(dir, "plan.json")?);
    let has_symptom = job::ending(&result) == player.sought;
    ensure!(has_symptom, "{} shows no violation or crash to minimize", dir.display());
    let shown = result.symptoms.first().and_then(|symptom| symptom.episode.as_ref());
    plan.truncate(shown.map_or(usize::MAX, |episode| episode.index.saturating_add(1)));
    let mut player = player.searching(limit, !plan.is_empty());
    let Some(Minimal { plan, hits }) = minimize::minimize(&plan, replays, &mut player)? else {
        return Ok(None);
    };
    let recipe = Recipe { episodes: plan.iter().map(steps::instructions).collect(), replays, hits };
    // What the first run applied says nothing about the recipe.
    let episodes = plan.into_iter().map(|played| Played { faults: Vec::new(), ..played }).collect();
    disk::store(&dir.join(Recipe::FILE), &Plan { format: Plan::FORMAT, episodes })?;
    let result = RunResult { recipe: Some(recipe.clone()), ..result };
    symptom::draw_violation(dir, Some(&result));
    disk::store(&dir.join(RESULT), &result)?;
    Ok(Some(recipe))
}

fn result(dir: &Path) -> Result<RunResult> {
    let (path, shown) = (dir.join(RESULT), dir.display());
    ensure!(path.exists(), "{shown} holds no {RESULT}; name the folder of one finished run");
    disk::load(&path, RunResult::FORMAT)
}

fn plan(dir: &Path, name: &str) -> Result<Vec<Played>> {
    let cure = if name == Recipe::FILE { "make it with --minimize" } else { "the run was pruned" };
    ensure!(dir.join(name).exists(), "{} holds no {name}; {cure}", dir.display());
    Ok(disk::load::<Plan>(&dir.join(name), Plan::FORMAT)?.episodes)
}
