//! The folder that a run writes into. Nothing that is already there is ever overwritten.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

/// Every run has these, however it ended. No other program's folder does.
const SIGNATURE: [&str; 3] = ["history.jsonl", "exchanges.jsonl", "logs"];
const RESULTS: [&str; 6] =
    ["result.json", "plan.json", "report.html", "witness.jsonl", "witness.md", "witness.svg"];

/// A run's own folder, locked against other runs.
#[derive(Debug)]
pub struct Folder {
    pub path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Takes `path`. An earlier run in it moves into a subfolder.
    pub fn claim(path: &Path) -> Result<Folder> {
        let shown = path.display();
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
        let lock =
            lock.with_context(|| format!("cannot make the folder {shown}; choose another --out"))?;
        // Some network file systems have no locks, which is no reason not to run.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another run is writing into {shown}; choose another --out");
        }
        let is_there = |name: &&str| path.join(name).symlink_metadata().is_ok();
        let taken: Vec<&str> = SIGNATURE.into_iter().chain(RESULTS).filter(is_there).collect();
        if let Some(first) = taken.first() {
            ensure!(
                SIGNATURE.iter().all(is_there),
                "{shown} holds a {first} that no run wrote; choose another --out"
            );
            let earlier = unused(&path.join("earlier"))?;
            for name in taken {
                fs::rename(path.join(name), earlier.join(name))?;
            }
        }
        fs::create_dir(path.join("logs")).with_context(|| format!("cannot write into {shown}"))?;
        Ok(Folder { path: path.to_owned(), _lock: lock })
    }

    /// Makes a new folder in `linchpin-runs`.
    pub fn fresh(target: &str) -> Result<Folder> {
        let name = target.replace(|c: char| !c.is_alphanumeric(), "-");
        Folder::claim(&unused(&Path::new("linchpin-runs").join(name))?)
    }

    /// Stores `value` whole or not at all.
    pub fn store(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.path.join(name);
        let partial = path.with_extension("partial");
        let text = serde_json::to_string_pretty(value)? + "\n";
        let stored = fs::write(&partial, text).and_then(|()| fs::rename(&partial, &path));
        stored.with_context(|| format!("cannot write {}", path.display()))
    }
}

/// Makes the folder `stem-N`, with the first number that is free.
fn unused(stem: &Path) -> Result<PathBuf> {
    let cannot = || format!("cannot make a folder {}-N; choose one with --out", stem.display());
    fs::create_dir_all(stem.parent().unwrap_or(stem)).with_context(cannot)?;
    for number in 1.. {
        let mut path = stem.as_os_str().to_owned();
        path.push(format!("-{number}"));
        match fs::create_dir(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path.into()).with_context(cannot),
        }
    }
    bail!(cannot())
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
