//! `linchpin merge`: one summary from the shards of a campaign.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use linchpin_report::{Campaign, Part, Recipe};

use crate::campaign::home::{self, Home, RUNS};
use crate::campaign::{archive, conclude, record};
use crate::run::RESULT;
use crate::{Exit, console, disk};

/// Join the shards of a campaign into one summary
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The exit code is that of the worst run, and at least 3 if a shard is missing or unfinished.

Example:
  linchpin merge shard-* --out night")]
pub struct Args {
    /// The --out folders of the shards. They are only read
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    /// Where to put the summary, with a copy of the runs
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// Makes a folder like that of an unsharded campaign, or adds late shards to one that it made.
pub fn run(args: &Args) -> Result<Exit> {
    let shards = shards(&args.dirs, &args.out)?;
    let (_, first) = shards.first().context("none of the folders holds a campaign")?;
    let mut home = Home::claim(&args.out, Campaign { merged: true, ..first.clone() })?;
    for (dir, shard) in &shards {
        let parts = &mut home.campaign.parts;
        let is_earlier_copy = |old: &Part| shard.parts.iter().any(|new| new.shard == old.shard);
        let is_same = |old: &Part| shard.parts.iter().any(|new| new.started == old.started);
        if let Some(old) = parts.iter().find(|old| is_earlier_copy(old) && !is_same(old)) {
            let (out, Part { shard, started, .. }) = (args.out.display(), old);
            bail!("{out} holds a shard {shard} that began at {started:?}; choose another --out");
        }
        parts.retain(|old| !is_earlier_copy(old));
        parts.extend_from_slice(&shard.parts);
        parts.sort_by_key(|part| part.shard);
        for run in disk::list(&dir.join(RUNS))?.iter().filter(|run| record::seed_of(run).is_some())
        {
            let to = home.path.join(RUNS).join(disk::name(run));
            copy(run, &to)
                .with_context(|| format!("cannot copy {} to {}", run.display(), to.display()))?;
        }
    }
    home.read_runs()?;
    conclude(&home, Ok(()))
}

/// The campaigns in `dirs`, which must be different shards of the same one.
fn shards<'a>(dirs: &'a [PathBuf], out: &Path) -> Result<Vec<(&'a Path, Campaign)>> {
    let mut shards: Vec<(&Path, Campaign)> = Vec::new();
    for dir in dirs {
        // A machine that died early leaves nothing. The summary then names its shard.
        let Some(shard) = home::stored(dir)? else {
            console::note(format_args!("warning: {} holds no campaign", dir.display()));
            continue;
        };
        // `merge night/* --out night/all`, typed a second time.
        if shard.merged && dir.canonicalize().ok() == out.canonicalize().ok() {
            continue;
        }
        for (other_dir, other) in &shards {
            let (dir, other_dir) = (dir.display(), other_dir.display());
            if let Some(how) = home::difference(other, &shard) {
                bail!("{dir} is no shard of the campaign in {other_dir}: it has {how}");
            }
            let is_repeated = |part: &&Part| other.parts.iter().any(|o| o.shard == part.shard);
            if let Some(Part { shard, .. }) = shard.parts.iter().find(is_repeated) {
                bail!("{other_dir} and {dir} both hold shard {shard}; leave one out");
            }
        }
        shards.push((dir, shard));
    }
    Ok(shards)
}

/// Copies a run whole or not at all. An earlier copy is replaced only if it was unfinished, or
/// if the run has gained a recipe that it lacks.
fn copy(run: &Path, to: &Path) -> Result<()> {
    let [has_recipe, had_recipe] = [run, to].map(|dir| dir.join(Recipe::FILE).exists());
    if to.join(RESULT).exists() && (had_recipe || !has_recipe) {
        return Ok(());
    }
    let partial = to.with_added_extension("partial");
    fs::create_dir_all(partial.join("logs"))?;
    for file in archive::files(run)? {
        fs::copy(run.join(&file), partial.join(&file))?;
    }
    if !to.exists() {
        return Ok(fs::rename(partial, to)?);
    }
    // The earlier copy may hold replays of its own. The result moves last.
    let mut files = archive::files(&partial)?;
    files.sort_by_key(|file| file == Path::new(RESULT));
    files.iter().try_for_each(|file| fs::rename(partial.join(file), to.join(file)))?;
    Ok(fs::remove_dir_all(partial)?)
}
