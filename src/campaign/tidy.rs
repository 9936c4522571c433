//! Bounds the disk that passing runs take. No other run is ever touched.

use std::fs::{self, File};
use std::path::Path;

use anyhow::{Context, Result};

use crate::disk;

/// Beside the logs, the files that grow with a run.
const BULKY: [&str; 2] = ["history.jsonl", "exchanges.jsonl"];
const ZSTD_LEVEL: i32 = 1;

/// Compresses the history, the exchanges and the logs. It can be cut off and begun again.
pub fn compress(dir: &Path) -> Result<()> {
    let logs = disk::list(&dir.join("logs"))?;
    let logs = logs.into_iter().filter(|log| log.extension().is_some_and(|end| end == "log"));
    for path in logs.chain(BULKY.map(|name| dir.join(name))).filter(|path| path.exists()) {
        disk::replace(&path.with_added_extension("zst"), |packed| {
            zstd::stream::copy_encode(File::open(&path)?, packed, ZSTD_LEVEL)
        })?;
        remove(&path)?;
    }
    Ok(())
}

/// Leaves only the result of a run that was compressed.
pub fn prune(dir: &Path) -> Result<()> {
    // The report goes last, so that a folder which has none is fully pruned.
    let rest = ["logs", "plan.json", crate::run::job::OUTPUT, "report.html"].map(str::to_owned);
    let names = BULKY.map(|name| format!("{name}.zst")).into_iter().chain(rest);
    names.map(|name| dir.join(name)).filter(|path| path.exists()).try_for_each(|path| remove(&path))
}

fn remove(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    removed.with_context(|| format!("cannot remove {}", path.display()))
}
