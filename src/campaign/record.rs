//! One run's folder in a campaign: making it, and reading back what became of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use linchpin_report::{Campaign, Ending, Run, RunResult, Symptom};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::home::RUNS;
use super::schedule::setup_of;
use super::tidy;
use crate::disk;
use crate::run::{Flags, RESULT, job, symptom};

/// What the campaign adds to a run's folder, once the run's process is gone.
pub const NOTE: &str = "job.json";

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// From the start of the process until its files were put away.
    seconds: f64,
    /// Those of a run that left no result.
    symptoms: Vec<Symptom>,
}

/// Makes the folder `seed-S` or, for a seed that was cut off before, `seed-S-again-N`.
pub fn create(home: &Path, seed: u64) -> Result<PathBuf> {
    let first = home.join(RUNS).join(format!("seed-{seed}"));
    if first.exists() {
        return disk::unused(&first.with_file_name(format!("seed-{seed}-again")));
    }
    fs::create_dir_all(&first).with_context(|| format!("cannot make {}", first.display()))?;
    Ok(first)
}

/// The seed in the name of a run's folder.
pub fn seed_of(dir: &Path) -> Option<u64> {
    disk::name(dir).strip_prefix("seed-")?.split('-').next()?.parse().ok().filter(|_| dir.is_dir())
}

/// Makes a run in `dir`, and puts its files away.
pub fn make(flags: &Flags, dir: &Path, stop: &CancellationToken) -> Result<()> {
    let began = Instant::now();
    let mut symptoms = Vec::new();
    match job::perform(flags, dir, stop)? {
        Ok(result) if job::ending(&result) == Ending::Pass => tidy::compress(dir)?,
        Ok(_) => {}
        Err(error) => {
            symptoms.extend(
                symptom::draw_violation(dir, None)
                    .into_iter()
                    .chain((!stop.is_cancelled()).then_some(error)),
            );
        }
    }
    disk::store(&dir.join(NOTE), &Note { seconds: began.elapsed().as_secs_f64(), symptoms })
}

/// What became of the run in `dir`, unless that is no run's folder.
pub fn read(campaign: &Campaign, dir: &Path) -> Result<Option<Run>> {
    let Some(seed) = seed_of(dir) else { return Ok(None) };
    let note: Option<Note> = disk::load(&dir.join(NOTE), Campaign::FORMAT).ok();
    if note.is_none() {
        // The run of a campaign that was killed a moment ago may still be on its way out.
        let _ = File::open(dir).and_then(|folder| folder.lock());
    }
    // A power cut can leave a file torn. The history then speaks for the run.
    let result: Option<RunResult> = disk::load(&dir.join(RESULT), RunResult::FORMAT).ok();
    let note = note.unwrap_or_else(|| {
        let note = match &result {
            Some(result) => Note { seconds: result.seconds, ..Note::default() },
            None => Note {
                symptoms: symptom::draw_violation(dir, None).into_iter().collect(),
                ..Note::default()
            },
        };
        // It only saves doing the same again.
        let _ = disk::store(&dir.join(NOTE), &note);
        note
    });
    let symptoms = result.as_ref().map_or(note.symptoms, |result| result.symptoms.clone());
    let worst = symptoms.iter().map(|symptom| symptom.kind).max().unwrap_or(Ending::CutOff);
    let ending = match result.as_ref().map_or(worst, job::ending) {
        Ending::Error if symptoms.iter().any(is_full_disk) => Ending::CutOff,
        ending => ending,
    };
    Ok(Some(Run {
        seed,
        setup: setup_of(campaign, seed),
        folder: format!("{RUNS}/{}", disk::name(dir)),
        ending,
        symptoms,
        seconds: note.seconds,
        result,
        has_report: dir.join("report.html").exists(),
    }))
}

/// Whether the harness failed for want of space, which says nothing about the store.
pub fn is_full_disk(symptom: &Symptom) -> bool {
    use rustix::io::Errno;
    // Later lines quote the store.
    let own_words = symptom.detail.lines().next().unwrap_or_default();
    let is_quoted = |errno: Errno| own_words.contains(&errno.to_string());
    symptom.kind == Ending::Error && [Errno::NOSPC, Errno::DQUOT].into_iter().any(is_quoted)
}
