//! `result.json`: what a run was and how it ended.

use std::collections::BTreeMap;
use std::fmt;

use linchpin_checker::Verdict;
use serde::{Deserialize, Serialize};

/// The summary of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunResult {
    /// The version of the run folder's layout: [`RunResult::FORMAT`].
    pub format: u32,
    /// The answer.
    pub verdict: Verdict,
    /// Why the run is no pass although no violation was found.
    pub doubts: Vec<String>,
    /// The seed of the workload and the faults.
    pub seed: u64,
    /// The target's name.
    pub target: String,
    /// The target's variables.
    pub variables: BTreeMap<String, String>,
    /// The workload's name.
    pub workload: String,
    /// How many nodes founded the cluster.
    pub nodes: usize,
    /// When it began, in RFC 3339.
    pub started: String,
    /// How long clients ran.
    pub seconds: f64,
    /// Operations by outcome.
    pub operations: Counts,
    /// Faults applied, by kind; a requested kind that never took effect has 0.
    pub faults: BTreeMap<String, u64>,
    /// How often the run reached each situation, such as "elections".
    pub reached: BTreeMap<String, u64>,
    /// Of `linchpin` and of the store.
    pub versions: BTreeMap<String, String>,
    /// A shell command that makes the same run.
    pub command: String,
    /// Where that command was given.
    #[serde(default)]
    pub directory: String,
    /// The names of the secrets that it was given, and leaves out.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// All that keeps the run from being a pass, the gravest first.
    #[serde(default)]
    pub symptoms: Vec<Symptom>,
    /// Whether a signal ended it before its time.
    #[serde(default)]
    pub interrupted: bool,
    /// Added by `linchpin replay --minimize`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<Recipe>,
}

impl RunResult {
    /// The version that this release writes.
    pub const FORMAT: u32 = 1;
}

/// Operations by outcome. A mismatch is a `fail`, as in the history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// They happened.
    pub ok: u64,
    /// They surely did not.
    pub fail: u64,
    /// Unknown.
    pub info: u64,
}

/// How a run ended. Of several endings the greatest counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It was stopped from outside before it showed anything.
    CutOff,
    /// Linearizable, and it really tested something.
    Pass,
    /// It gave no answer, or tested nothing.
    Inconclusive,
    /// The cluster would not start, or the harness failed.
    Error,
    /// The cluster did not serve again when every fault was healed.
    NoRecovery,
    /// A node ended by itself.
    Crash,
    /// The history is not linearizable.
    Violation,
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Ending::CutOff => "cut off",
            Ending::Pass => "pass",
            Ending::Inconclusive => "inconclusive",
            Ending::Error => "error",
            Ending::NoRecovery => "no recovery",
            Ending::Crash => "crash",
            Ending::Violation => "violation",
        })
    }
}

/// One thing that went wrong in a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    /// What it makes of the run.
    pub kind: Ending,
    /// The same in every run that shows it, such as "stale read".
    pub name: String,
    /// What happened in this run. Lines after the first quote a log or a reply.
    pub detail: String,
    /// The latest episode to have begun when it showed, if that is known.
    pub episode: Option<Occasion>,
    /// The size of a violation's witness.
    pub operations: Option<usize>,
}

/// An episode in a run's plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occasion {
    /// Its place, from 0.
    pub index: usize,
    /// Its name.
    pub name: String,
}

/// The few faults that bring a run's symptom back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The episodes of [`Recipe::FILE`]. None, if it takes no fault.
    pub episodes: Vec<Instructions>,
    /// How often it was played once it was final.
    pub replays: u32,
    /// How many of those replays showed the symptom.
    pub hits: u32,
}

impl Recipe {
    /// The plan, beside `result.json`.
    pub const FILE: &str = "recipe.json";
}

/// An episode in words.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instructions {
    /// Its name.
    pub name: String,
    /// In order.
    pub steps: Vec<String>,
}
