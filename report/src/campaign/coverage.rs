//! How much a set of runs tested.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Run;
use crate::Ending;
use crate::text::{count, number};

/// Sums over runs.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Coverage {
    /// How many ended in each way.
    pub endings: BTreeMap<Ending, usize>,
    pub operations: u64,
    /// The time in which clients ran.
    pub testing_seconds: f64,
    /// The rest: starting clusters, checking, reporting and compressing.
    pub overhead_seconds: f64,
    pub faults: BTreeMap<String, u64>,
    pub reached: BTreeMap<String, u64>,
    pub versions: BTreeMap<String, BTreeSet<String>>,
}

impl Coverage {
    pub fn add(&mut self, run: &Run) {
        *self.endings.entry(run.ending).or_default() += 1;
        let testing = run.result.as_ref().map_or(0.0, |result| result.seconds);
        self.testing_seconds += testing;
        self.overhead_seconds += (run.seconds - testing).max(0.0);
        let Some(result) = &run.result else { return };
        self.operations += result.operations.ok + result.operations.fail + result.operations.info;
        for (sums, more) in
            [(&mut self.faults, &result.faults), (&mut self.reached, &result.reached)]
        {
            more.iter().for_each(|(name, times)| *sums.entry(name.clone()).or_default() += times);
        }
        for (program, version) in &result.versions {
            self.versions.entry(program.clone()).or_default().insert(version.clone());
        }
    }

    /// The runs that got as far as testing the store, and were not cut off.
    pub fn completed(&self) -> usize {
        let tested = self.endings.iter().filter(|(ending, _)| ending.has_tested());
        tested.map(|(_, runs)| runs).sum()
    }

    /// "9 runs: 2 violation, 7 pass".
    pub fn tally(&self) -> String {
        let part = |(ending, &runs): (&Ending, &usize)| format!("{} {ending}", number(runs as u64));
        let parts = Vec::from_iter(self.endings.iter().rev().map(part));
        let all = count(self.endings.values().sum(), "run");
        if parts.is_empty() { all } else { format!("{all}: {}", parts.join(", ")) }
    }
}

impl Ending {
    pub(super) fn has_tested(self) -> bool {
        !matches!(self, Ending::CutOff | Ending::Error)
    }
}
