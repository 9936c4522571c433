//! The folder that a run writes into. Nothing that is already there is ever overwritten.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use linchpin_report::Recipe;
use serde::Serialize;

use crate::disk;

/// Every run has these, however it ended. No other program's folder does.
const SIGNATURE: [&str; 3] = ["history.jsonl", "exchanges.jsonl", "logs"];
/// What a run may have besides.
const RESULTS: [&str; 7] = [
    RESULT,
    "plan.json",
    Recipe::FILE,
    "report.html",
    "witness.jsonl",
    "witness.md",
    "witness.svg",
];
/// The file that a run writes last.
pub const RESULT: &str = "result.json";

/// A run's own folder, locked against other runs.
#[derive(Debug)]
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Takes `path`. An earlier run in it moves into a subfolder.
    pub fn claim(path: &Path) -> Result<Folder> {
        let (shown, lock) = (path.display(), disk::lock(path, "run")?);
        let is_there = |name: &&str| path.join(name).symlink_metadata().is_ok();
        let taken: Vec<&str> = SIGNATURE.into_iter().chain(RESULTS).filter(is_there).collect();
        if let Some(first) = taken.first() {
            ensure!(
                SIGNATURE.iter().all(is_there),
                "{shown} holds a {first} that no run wrote; choose another --out"
            );
            let earlier = disk::unused(&path.join("earlier"))?;
            for name in taken {
                fs::rename(path.join(name), earlier.join(name))?;
            }
        }
        fs::create_dir(path.join("logs")).with_context(|| format!("cannot write into {shown}"))?;
        Ok(Folder { path: path.to_owned(), _lock: lock })
    }

    /// Makes a new folder in `linchpin-runs`.
    pub fn fresh(target: &str) -> Result<Folder> {
        Folder::claim(&disk::unused(&disk::usual_stem(target))?)
    }

    /// Stores `value` whole or not at all.
    pub fn store(&self, name: &str, value: &impl Serialize) -> Result<()> {
        disk::store(&self.path.join(name), value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_run_is_kept_and_a_running_one_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        for turn in 1..=3 {
            let folder = Folder::claim(dir.path()).unwrap();
            for name in ["history.jsonl", "exchanges.jsonl", "result.json"] {
                folder.store(name, &turn).unwrap();
            }
            assert!(Folder::claim(dir.path()).unwrap_err().to_string().contains("another run"));
        }
        let read = |name| fs::read_to_string(dir.path().join(name)).unwrap();
        let results = ["earlier-1/result.json", "earlier-2/result.json", "result.json"].map(read);
        assert_eq!(results, ["1\n", "2\n", "3\n"]);
    }

    #[test]
    fn someone_elses_files_are_never_touched() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("report.html"), "mine").unwrap();
        assert!(Folder::claim(dir.path()).unwrap_err().to_string().contains("report.html"));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
