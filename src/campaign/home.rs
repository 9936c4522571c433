//! A campaign's folder. The run folders are the truth: every summary is made anew from them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use linchpin_report::{Campaign, Run, Summary};

use super::{archive, record};
use crate::disk;

const STATE: &str = "campaign.json";
/// The folder of the run folders.
pub const RUNS: &str = "runs";
const OUTPUTS: [&str; 6] =
    [RUNS, archive::FOLDER, "index.html", "summary.md", "summary.json", "junit.xml"];

/// A campaign's own folder, locked against other campaigns.
pub struct Home {
    pub path: PathBuf,
    pub campaign: Campaign,
    pub runs: Vec<Run>,
    _lock: File,
}

/// The campaign that `dir` holds, if any.
pub fn stored(dir: &Path) -> Result<Option<Campaign>> {
    let path = dir.join(STATE);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let campaign: Campaign = disk::load(&path, Campaign::FORMAT)?;
    let is_whole = !campaign.setups.is_empty() && !campaign.parts.is_empty();
    ensure!(is_whole, "{} names no setup or no shard", path.display());
    Ok(Some(campaign))
}

/// How `other` differs from `campaign`, if their runs cannot be one list.
pub fn difference(campaign: &Campaign, other: &Campaign) -> Option<String> {
    let names = Vec::from_iter(other.setups.iter().take(4).map(|setup| setup.name.as_str()));
    let names = linchpin_report::printable(&names.join("; ")).into_owned();
    let differences = [
        (other.setups != campaign.setups, format!("other setups ({names})")),
        (other.seed != campaign.seed, format!("--seed {}", other.seed)),
        (other.shards != campaign.shards, format!("--shard I/{}", other.shards)),
    ];
    differences.into_iter().find(|(differs, _)| *differs).map(|(_, how)| how)
}

/// Why `wanted` may not go on in the folder of `found`.
fn conflict(wanted: &Campaign, found: &Campaign) -> Option<String> {
    let shard = found.parts[0].shard;
    let conflict = difference(wanted, found).map(|how| format!("a campaign with {how}"));
    conflict.or(match (wanted.merged, found.merged) {
        (false, true) => Some("merged shards".to_owned()),
        (true, false) => Some("a campaign's own runs".to_owned()),
        (false, false) if shard != wanted.parts[0].shard => Some(format!("shard {shard}")),
        _ => None,
    })
}

impl Home {
    /// Begins `wanted` in `path`, or takes up the same campaign there.
    pub fn claim(path: &Path, wanted: Campaign) -> Result<Home> {
        let (shown, lock) = (path.display(), disk::lock(path, "campaign")?);
        let campaign = match stored(path).context("choose another --out")? {
            Some(found) => match conflict(&wanted, &found) {
                Some(what) => bail!("{shown} holds {what}; choose another --out"),
                None => found,
            },
            None => match OUTPUTS.iter().find(|name| path.join(name).symlink_metadata().is_ok()) {
                Some(name) => {
                    bail!("{shown} holds a {name} that no campaign wrote; choose another --out")
                }
                None => wanted,
            },
        };
        let home = Home { path: path.to_owned(), campaign, runs: Vec::new(), _lock: lock };
        home.save()?;
        Ok(home)
    }

    /// The folder without `--out`: that of the same campaign if it is unfinished, or a new one.
    pub fn usual(name: &str, wanted: &Campaign) -> Result<PathBuf> {
        let stem = disk::usual_stem(&format!("campaign-{name}"));
        let resumes =
            |found: Campaign| conflict(wanted, &found).is_none() && !found.parts[0].finished;
        let mut earlier = disk::numbered(&stem).take_while(|path| path.exists());
        let unfinished = earlier.find(|path| stored(path).ok().flatten().is_some_and(resumes));
        unfinished.map_or_else(|| disk::unused(&stem), Ok)
    }

    /// Reads every run in the folder.
    pub fn read_runs(&mut self) -> Result<()> {
        let dirs = disk::list(&self.path.join(RUNS))?;
        let runs = dirs.iter().filter_map(|dir| record::read(&self.campaign, dir).transpose());
        self.runs = runs.collect::<Result<_>>()?;
        Ok(())
    }

    /// Stores how far the campaign has come.
    pub fn save(&self) -> Result<()> {
        disk::store(&self.path.join(STATE), &self.campaign)
    }

    /// What the runs add up to.
    pub fn summary(&self) -> Summary<'_> {
        Summary::new(&self.campaign, &self.runs)
    }

    /// Brings every output up to date.
    pub fn publish(&self) -> Result<()> {
        self.save()?;
        let summary = self.summary();
        let picture = |run: &Run| fs::read(self.path.join(&run.folder).join("witness.svg")).ok();
        disk::store(&self.path.join("summary.json"), &summary.json())?;
        disk::write(&self.path.join("summary.md"), &summary.markdown())?;
        disk::write(&self.path.join("junit.xml"), &summary.junit())?;
        disk::write(&self.path.join("index.html"), &summary.page(&picture))?;
        archive::refresh(&self.path, &summary.findings)
    }
}
