//! One archive for each finding, to attach to an issue: the files of its example run.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use linchpin_report::Finding;

use crate::disk;
use crate::run::RESULT;

/// Where they are, in a campaign's folder.
pub const FOLDER: &str = "findings";

/// Packs the examples that are new or have changed, and removes the archives that they replace.
pub fn refresh(home: &Path, findings: &[Finding]) -> Result<()> {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let wanted = Vec::from_iter(findings.iter().map(|finding| home.join(finding.archive())));
    for (finding, archive) in findings.iter().zip(&wanted) {
        let run = home.join(&finding.example().folder);
        if !archive.exists() || modified(archive) < modified(&run.join(RESULT)) {
            fs::create_dir_all(home.join(FOLDER))?;
            let mut files = files(&run)?;
            // A run that was cut off has had no time to take secrets out of its logs.
            files.retain(|file| !file.starts_with("logs") || run.join(RESULT).exists());
            disk::replace(archive, |archive| pack(&run, &files, archive))?;
        }
    }
    let is_ours = |name: String| name.contains("-seed-") && name.ends_with(".tar.gz");
    for old in disk::list(&home.join(FOLDER))? {
        if is_ours(disk::name(&old)) && !wanted.contains(&old) {
            fs::remove_file(&old).with_context(|| format!("cannot remove {}", old.display()))?;
        }
    }
    Ok(())
}

/// A run's own files and logs, relative to its folder. Replays and links are left out.
pub fn files(run: &Path) -> Result<Vec<PathBuf>> {
    let all = disk::list(run)?.into_iter().chain(disk::list(&run.join("logs"))?);
    let plain = all.filter(|path| path.symlink_metadata().is_ok_and(|file| file.is_file()));
    plain.map(|path| Ok(path.strip_prefix(run)?.to_owned())).collect()
}

fn pack(run: &Path, files: &[PathBuf], archive: &mut File) -> io::Result<()> {
    let mut tar = tar::Builder::new(GzEncoder::new(archive, Compression::fast()));
    let top = PathBuf::from(disk::name(run));
    files.iter().try_for_each(|file| tar.append_path_with_name(run.join(file), top.join(file)))?;
    tar.into_inner()?.finish().map(drop)
}
