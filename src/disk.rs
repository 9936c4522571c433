//! Output folders and files that survive a kill or a full disk: whole, or not there at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Makes the folder, and keeps any other `writer` out of it while the returned file is open.
pub fn lock(path: &Path, writer: &str) -> Result<File> {
    let shown = path.display();
    let lock = fs::create_dir_all(path).and_then(|()| File::open(path));
    let lock =
        lock.with_context(|| format!("cannot make the folder {shown}; choose another --out"))?;
    // Some network file systems have no locks, which is no reason not to run.
    if let Err(TryLockError::WouldBlock) = lock.try_lock() {
        bail!("another {writer} is writing into {shown}; choose another --out");
    }
    Ok(lock)
}

/// Where work on `name` goes without `--out`, but for a number.
pub fn usual_stem(name: &str) -> PathBuf {
    Path::new("linchpin-runs").join(name.replace(|c: char| !c.is_alphanumeric(), "-"))
}

/// `stem-1`, `stem-2` and so on.
pub fn numbered(stem: &Path) -> impl Iterator<Item = PathBuf> {
    (1..).map(move |number: u64| {
        let mut path = stem.as_os_str().to_owned();
        path.push(format!("-{number}"));
        path.into()
    })
}

/// Makes the folder `stem-N`, with the first number that is free.
pub fn unused(stem: &Path) -> Result<PathBuf> {
    let cannot = || format!("cannot make a folder {}-N", stem.display());
    fs::create_dir_all(stem.parent().unwrap_or(stem)).with_context(cannot)?;
    for path in numbered(stem) {
        match fs::create_dir(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => return made.map(|()| path).with_context(cannot),
        }
    }
    bail!(cannot())
}

/// Replaces the file with what `fill` writes, or leaves it as it was.
pub fn replace(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let filled = File::create(&partial).and_then(|mut file| fill(&mut file));
    let replaced = filled.and_then(|()| fs::rename(&partial, path));
    if replaced.is_err() {
        let _ = fs::remove_file(&partial);
    }
    replaced.with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces the file with `text`.
pub fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, |file| file.write_all(text.as_bytes()))
}

/// Replaces the file with `value` as JSON.
pub fn store(path: &Path, value: &impl Serialize) -> Result<()> {
    write(path, &(serde_json::to_string_pretty(value)? + "\n"))
}

/// Reads a JSON file whose `format`, if it has one, is at most `newest`.
pub fn load<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: Option<u32>,
    }
    let read = || {
        let text = fs::read_to_string(path)?;
        // A plan may have been edited by hand.
        let text = text.trim_start_matches('\u{feff}');
        let format = serde_json::from_str::<Head>(text)?.format.unwrap_or(newest);
        ensure!(format <= newest, "format {format} is newer than this linchpin; upgrade it");
        Ok(serde_json::from_str(text)?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// What a folder holds, in order. A folder that is not there holds nothing.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(dir).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
    let mut paths: Vec<PathBuf> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.with_context(|| format!("cannot read {}", dir.display()))?,
    };
    paths.sort();
    Ok(paths)
}

/// The last part of `path`.
pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("summary.md");
        write(&path, "old").unwrap();
        let half = |file: &mut File| file.write_all(b"ne").and(Err(ErrorKind::StorageFull.into()));
        assert!(replace(&path, half).unwrap_err().to_string().contains("summary.md"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(list(dir.path()).unwrap(), [path]);
    }
}
