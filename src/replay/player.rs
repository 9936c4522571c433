//! Plays plans on fresh clusters, set up as a recorded run was.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use linchpin_nemesis::{Plan, Played};
use linchpin_report::{Ending, RunResult, printable};
use tokio_util::sync::CancellationToken;

use super::minimize::Bench;
use crate::run::{Flags, job};
use crate::{console, disk};

/// A plan ends its run. This only bounds an episode that never ends.
const EPISODE_TIME_MAX: Duration = Duration::from_secs(300);
/// A run without faults lasts this much longer than the recorded one did.
const EXTRA_TIME: Duration = Duration::from_secs(2);
/// How long a search looks for the symptom without any fault.
const FAULTLESS_TIME_MAX: Duration = Duration::from_secs(10);
const ERRORS_IN_A_ROW_MAX: u32 = 3;

/// Replays one run.
pub struct Player<'a> {
    flags: Flags,
    /// What the recorded run showed, or a violation if it showed nothing.
    pub sought: Ending,
    faultless_time: Duration,
    /// Each replay gets a folder in it.
    out: PathBuf,
    interrupt: &'a CancellationToken,
    /// When a search must settle. Without it, every replay's folder is kept.
    deadline: Option<Instant>,
    replays: u32,
    errors_in_a_row: u32,
    /// The folder of the latest replay that showed what was sought.
    pub latest_hit: Option<PathBuf>,
}

impl<'a> Player<'a> {
    /// `flags` are those of the run that had `result`.
    pub fn new(
        flags: &Flags,
        result: &RunResult,
        out: &Path,
        interrupt: &'a CancellationToken,
    ) -> Self {
        let ending = job::ending(result);
        Player {
            flags: flags
                .clone()
                .without(&["nemesis", "episodes", "plan"])
                .with("seed", result.seed.to_string()),
            sought: if ending > Ending::Error { ending } else { Ending::Violation },
            faultless_time: Duration::try_from_secs_f64(result.seconds).unwrap_or_default()
                + EXTRA_TIME,
            out: out.to_owned(),
            interrupt,
            deadline: None,
            replays: 0,
            errors_in_a_row: 0,
            latest_hit: None,
        }
    }

    /// Prepares for a search of many replays, of which only the latest hit is worth keeping.
    pub fn searching(mut self, limit: Duration, has_faults: bool) -> Self {
        self.deadline = Some(Instant::now() + limit.min(Duration::from_secs(u32::MAX.into())));
        if has_faults {
            self.faultless_time = self.faultless_time.min(FAULTLESS_TIME_MAX);
        }
        self
    }

    /// Makes one replay, and says how it ended.
    pub fn play(&mut self, episodes: &[Played]) -> Result<Ending> {
        let dir = disk::unused(&self.out.join("replay"))?;
        let flags = if episodes.is_empty() {
            self.flags.clone().with("nemesis", "none").lasting(self.faultless_time)
        } else {
            let path = dir.join("played.json");
            disk::store(&path, &Plan { format: Plan::FORMAT, episodes: episodes.to_vec() })?;
            self.flags.clone().with("plan", path).lasting(EPISODE_TIME_MAX * episodes.len() as u32)
        };
        let outcome = job::perform(&flags, &dir, self.interrupt)?;
        ensure!(!self.interrupt.is_cancelled(), "interrupted");
        let (ending, symptom) = match outcome {
            Ok(result) => (job::ending(&result), result.symptoms.into_iter().next()),
            Err(error) => (Ending::Error, Some(error)),
        };
        let names = Vec::from_iter(episodes.iter().map(|played| &*played.planned.episode.name));
        let plan = match names.len() {
            0 => "no fault".to_owned(),
            1..=3 => names.join(", "),
            many => format!("{many} episodes"),
        };
        let what = symptom.as_ref().map(|symptom| format!(" ({})", symptom.name));
        self.replays += 1;
        let line = format!("{:>3}. {plan}: {ending}{}", self.replays, what.unwrap_or_default());
        console::note(printable(&line));
        self.errors_in_a_row = if ending == Ending::Error { self.errors_in_a_row + 1 } else { 0 };
        if let Some(error) = symptom.filter(|_| self.errors_in_a_row == ERRORS_IN_A_ROW_MAX) {
            let lines = Vec::from_iter(error.detail.lines().map(printable));
            bail!("no replay works; see {}: {}", dir.display(), lines.join("\n"));
        }
        self.put_away(dir, ending)?;
        Ok(ending)
    }

    fn put_away(&mut self, dir: PathBuf, ending: Ending) -> Result<()> {
        let spare = match ending {
            _ if ending == self.sought => self.latest_hit.replace(dir),
            Ending::Pass | Ending::Inconclusive => Some(dir),
            _ => None,
        };
        let Some(spare) = spare.filter(|_| self.deadline.is_some()) else { return Ok(()) };
        fs::remove_dir_all(&spare).with_context(|| format!("cannot remove {}", spare.display()))
    }
}

impl Bench<Played> for Player<'_> {
    fn hits(&mut self, plan: &[Played]) -> Result<bool> {
        Ok(self.play(plan)? == self.sought)
    }

    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }
}
