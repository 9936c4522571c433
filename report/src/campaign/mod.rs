//! Many runs as one account: `index.html`, `summary.md`, `summary.json`, `junit.xml` and a screen
//! of text. Nothing here touches the disk.

mod coverage;
mod findings;
mod json;
mod junit;
mod markdown;
mod page;
mod terminal;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use linchpin_checker::Verdict;
use serde::{Deserialize, Serialize};

use self::coverage::Coverage;
pub use self::findings::Finding;
use crate::text::{count, number, short, some_of};
use crate::{Ending, RunResult, Symptom};

/// `campaign.json`: what a campaign tests, and how far it has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Campaign {
    /// The version of the folder's layout and of `summary.json`: [`Campaign::FORMAT`].
    pub format: u32,
    /// The seed of the first run.
    pub seed: u64,
    /// What the runs take turns to test.
    pub setups: Vec<Setup>,
    /// Into how many shards the seeds are dealt.
    pub shards: u32,
    /// Whether `linchpin merge` made the folder, so that every shard should be in it.
    pub merged: bool,
    /// The shards that the folder holds.
    pub parts: Vec<Part>,
}

impl Campaign {
    /// The version that this release writes.
    pub const FORMAT: u32 = 1;
}

/// One cell of the matrix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The target with its variables: "etcd reads=serializable".
    pub store: String,
    /// The store with the other choices: "etcd reads=serializable --nodes 5".
    pub name: String,
}

/// The progress of one shard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// From 1.
    pub shard: u32,
    /// When it first began, in RFC 3339.
    pub started: String,
    /// The time that it has used.
    pub seconds: f64,
    /// False while it runs, and if it was stopped.
    pub finished: bool,
}

/// One run of a campaign.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// No other run has it, unless one was cut off.
    pub seed: u64,
    /// A subscript of the campaign's setups.
    pub setup: usize,
    /// Relative to the campaign's folder.
    pub folder: String,
    /// How it ended.
    pub ending: Ending,
    /// The gravest first.
    pub symptoms: Vec<Symptom>,
    /// From its start until its job was free again.
    pub seconds: f64,
    /// Absent if it never came that far.
    pub result: Option<RunResult>,
    /// Whether its folder has a `report.html`. A pruned one has not.
    pub has_report: bool,
}

impl Run {
    /// The file that tells the most about it.
    fn link(&self) -> String {
        let file = match self.result {
            _ if self.has_report => "report.html",
            Some(_) => "result.json",
            None => "output.txt",
        };
        format!("{}/{file}", self.folder)
    }
}

/// What the runs of a campaign add up to.
pub struct Summary<'a> {
    campaign: &'a Campaign,
    /// In the order of their seeds.
    runs: Vec<&'a Run>,
    /// The gravest first.
    pub findings: Vec<Finding<'a>>,
    /// For each setup.
    coverage: Vec<Coverage>,
    total: Coverage,
}

impl<'a> Summary<'a> {
    /// Groups and counts.
    pub fn new(campaign: &'a Campaign, runs: &'a [Run]) -> Self {
        let mut runs = Vec::from_iter(runs);
        runs.sort_by_key(|run| (run.seed, &run.folder));
        let mut coverage = vec![Coverage::default(); campaign.setups.len()];
        let mut total = Coverage::default();
        for run in &runs {
            coverage[run.setup].add(run);
            total.add(run);
        }
        Summary { campaign, findings: findings::group(campaign, &runs), runs, coverage, total }
    }

    /// The gravest ending of any run. A campaign that left something out is no pass.
    pub fn ending(&self) -> Ending {
        let least = if self.gaps().is_empty() { Ending::Pass } else { Ending::Inconclusive };
        self.runs.iter().map(|run| run.ending).fold(least, Ending::max)
    }

    /// "9 runs: 7 pass, 2 violation".
    pub fn tally(&self) -> String {
        self.total.tally()
    }

    fn verdict(&self) -> Verdict {
        match self.ending() {
            Ending::Violation => Verdict::Violation,
            Ending::Pass => Verdict::Linearizable,
            _ => Verdict::Inconclusive,
        }
    }

    fn heading(&self) -> String {
        match self.findings.len() {
            0 if self.ending() == Ending::Pass => "Every run passed".to_owned(),
            0 => "Inconclusive".to_owned(),
            findings if self.ending() == Ending::Violation => {
                format!("Not linearizable: {}", count(findings, "finding"))
            }
            findings => format!("No violation, but {}", count(findings, "finding")),
        }
    }

    /// "9 runs: 7 pass, 2 violation. 81,000 operations and 90 faults in 5m 2s."
    fn extent(&self) -> String {
        let Campaign { parts, shards, merged, .. } = self.campaign;
        let operations = count(self.total.operations as usize, "operation");
        let faults = count(self.total.faults.values().sum::<u64>() as usize, "fault");
        let time = span(parts.iter().map(|part| part.seconds).sum());
        let share = match parts.first() {
            _ if *merged => {
                format!(", over {} of {}", parts.len(), count(*shards as usize, "shard"))
            }
            Some(part) if *shards > 1 => format!(", as shard {}/{shards}", part.shard),
            _ => String::new(),
        };
        format!("{}. {operations} and {faults} in {time}{share}.", self.tally())
    }

    fn missing_shards(&self) -> Vec<u32> {
        let Campaign { parts, shards, merged, .. } = self.campaign;
        let is_missing = |shard: &u32| *merged && parts.iter().all(|part| part.shard != *shard);
        (1..=*shards).filter(is_missing).collect()
    }

    /// What the campaign was meant to test and did not, as printable sentences.
    fn gaps(&self) -> Vec<String> {
        let Campaign { parts, shards, merged, .. } = self.campaign;
        let named = |shard: u32| format!("{shard}/{shards}");
        let missing = Vec::from_iter(self.missing_shards().into_iter().map(named));
        let stopped = parts.iter().filter(|part| !part.finished).map(|part| named(part.shard));
        let stopped = Vec::from_iter(stopped);
        // Another shard may have drawn the setups that this one lacks.
        let is_answerable = *merged || *shards == 1 || self.total.completed() == 0;
        let untested = self.setups().filter(|(_, seen)| is_answerable && seen.completed() == 0);
        let untested = Vec::from_iter(untested.map(|(name, _)| name));
        let mut gaps = Vec::new();
        if !missing.is_empty() {
            gaps.push(format!("Missing shards: {}.", some_of(&missing, 100)));
        }
        match stopped.is_empty() {
            true => {}
            false if *merged => {
                gaps.push(format!("Unfinished shards: {}.", some_of(&stopped, 100)))
            }
            false => {
                gaps.push("It has not finished. If it was stopped, its command resumes it.".into())
            }
        }
        if !untested.is_empty() {
            gaps.push(format!("No run tested {}.", some_of(&untested, 3)));
        }
        gaps
    }

    /// Each setup's printable name, and what its runs came to.
    fn setups(&self) -> impl Iterator<Item = (String, &Coverage)> {
        self.campaign.setups.iter().map(|setup| short(&setup.name, 200)).zip(&self.coverage)
    }
}

/// "2h 5m", to the second.
fn span(seconds: f64) -> String {
    humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string()
}

/// "kill 3, pause 1".
fn counted(counts: &BTreeMap<String, u64>) -> String {
    let part = |(name, times): (&String, &u64)| format!("{} {}", short(name, 60), number(*times));
    counts.iter().map(part).collect::<Vec<_>>().join(", ")
}
