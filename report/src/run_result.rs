//! `result.json`: what a run was and how it ended.

use std::collections::BTreeMap;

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
