//! Everything that the outputs say about one checked history, worked out once.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use linchpin_checker::{Report, Verdict, Violation, explain};
use linchpin_histories::{History, Operation, Outcome};
use serde_json::Value;

use crate::RunResult;
use crate::clock::Clock;
use crate::conditions::Conditions;
use crate::finding::{self, Finding};
use crate::text::{count, number, printable, short};

/// A history and what became of it.
#[derive(Clone, Copy)]
pub struct Checked<'a> {
    /// What to call the history: its file's name, say.
    pub source: &'a str,
    /// What was checked.
    pub history: &'a History,
    /// The value that every key was taken to start with.
    pub initial: &'a Value,
    /// What the checker found.
    pub report: &'a Report,
    /// The run that recorded the history, if it is known.
    pub run: Option<&'a RunResult>,
}

/// The explained verdict on a history, ready for the terminal and for files.
pub struct Account<'a> {
    pub(crate) checked: Checked<'a>,
    /// The violations that have witnesses, the earliest first.
    pub(crate) findings: Vec<Finding<'a>>,
    /// A passing `check` needs none, and should not pay for it.
    setting: OnceLock<(Clock, Conditions)>,
}

/// Violations with one name.
pub(crate) struct Group<'a> {
    pub name: String,
    pub violations: Vec<&'a Violation>,
}

impl<'a> Account<'a> {
    /// Explains each witness. Should that fail, the verdict stands without them.
    pub fn new(checked: Checked<'a>) -> Self {
        let mut account = Account { checked, findings: Vec::new(), setting: OnceLock::new() };
        if !checked.report.violations.is_empty() {
            account.findings =
                catch_unwind(AssertUnwindSafe(|| account.find())).unwrap_or_default();
        }
        account
    }

    fn find(&self) -> Vec<Finding<'a>> {
        let Checked { history, report, initial, .. } = self.checked;
        let shrunk = report.violations.iter().filter_map(|v| Some((v, v.witness.as_ref()?)));
        let explanations = explain::explain(history, shrunk.clone().map(|pair| pair.1), initial);
        let finding = |(pair, explanation)| {
            Finding::new(&self.checked, pair, explanation, self.conditions(), self.clock())
        };
        shrunk.zip(explanations).map(finding).collect()
    }

    /// The checker's verdict, unless a run's doubts take a pass away.
    pub fn verdict(&self) -> Verdict {
        match (self.checked.report.verdict, self.checked.run) {
            (Verdict::Linearizable, Some(run)) if !run.doubts.is_empty() => Verdict::Inconclusive,
            (verdict, _) => verdict,
        }
    }

    /// The earliest explained violation in one printable line: its name, then its first sentence.
    pub fn headline(&self) -> Option<String> {
        let first = self.findings.first()?;
        Some(format!("{}: {}", first.title, first.explanation.sentences.first()?))
    }

    /// The name of the earliest explained violation's anomaly, such as "stale read".
    pub fn anomaly(&self) -> Option<String> {
        self.findings.first().map(|first| first.explanation.anomaly.to_string())
    }

    pub(crate) fn operations(&self) -> &'a [Operation] {
        &self.checked.history.operations
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.setting().0
    }

    pub(crate) fn conditions(&self) -> &Conditions {
        &self.setting().1
    }

    fn setting(&self) -> &(Clock, Conditions) {
        let history = self.checked.history;
        self.setting.get_or_init(|| (Clock::new(history), Conditions::new(history)))
    }

    pub(crate) fn source(&self) -> String {
        printable(self.checked.source).into_owned()
    }

    /// What was tested: "etcd, 3 nodes, workload register", or else the history's name.
    pub(crate) fn subject(&self) -> String {
        let Some(run) = self.checked.run else { return self.source() };
        let nodes = count(run.nodes, "node");
        short(&format!("{}, {nodes}, workload {}", run.target, run.workload), 200)
    }

    /// All that can be said of a violation without a witness.
    pub(crate) fn unexplained(&self, violation: &Violation) -> String {
        let op = &self.checked.history.operations[violation.culprit];
        let keys = finding::keys(self.checked.history, &violation.keys);
        let keys = if keys.is_empty() { keys } else { format!(" on {keys}") };
        let (name, line) = (explain::name(op), op.done.line);
        format!("No order explains {name}{keys}, which returned at line {line}.")
    }

    pub(crate) fn verdict_word(&self) -> &'static str {
        match self.verdict() {
            Verdict::Linearizable => "linearizable",
            Verdict::Violation => "violation",
            Verdict::Inconclusive => "inconclusive",
        }
    }

    /// "1,000 operations: 990 ok, 10 unknown".
    pub(crate) fn tally(&self) -> String {
        let operations = &self.checked.history.operations;
        let mut counts = [0; 4];
        for op in operations {
            counts[op.outcome as usize] += 1;
        }
        let parts: Vec<_> = OUTCOMES
            .into_iter()
            .filter(|&outcome| counts[outcome as usize] > 0)
            .map(|o| format!("{} {}", number(counts[o as usize]), finding::outcome(o)))
            .collect();
        let all = count(operations.len(), "operation");
        if parts.is_empty() { all } else { format!("{all}: {}", parts.join(", ")) }
    }

    /// Why there is no answer, for the whole history or for some of its keys.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let Checked { history, report, run, .. } = self.checked;
        let mut doubts = Vec::new();
        let mut undecided: Vec<_> = report.undecided.iter().collect();
        undecided.sort_by_key(|part| part.limit as u8);
        for parts in undecided.chunk_by(|a, b| a.limit == b.limit) {
            let keys: Vec<_> = parts.iter().flat_map(|part| part.keys.iter().copied()).collect();
            let size = count(parts.iter().map(|part| part.operations).sum(), "operation");
            let what = match finding::keys(history, &keys) {
                keys if keys.is_empty() => size,
                keys => format!("{size} on {keys}"),
            };
            doubts.push(format!("no answer for {what}: {}", parts[0].limit));
        }
        if let Some(run) = run.filter(|_| report.verdict != Verdict::Violation) {
            // One may end in the lines of a log.
            let flat =
                |doubt: &String| short(&doubt.replacen('\n', " ", 1).replace('\n', " | "), 400);
            doubts.extend(run.doubts.iter().map(flat));
        }
        if report.verdict == Verdict::Inconclusive && doubts.is_empty() {
            doubts.push("no operation succeeded, so nothing was tested".into());
        }
        doubts
    }

    /// The violations by anomaly, in the order of each anomaly's first appearance.
    pub(crate) fn groups(&self) -> Vec<Group<'a>> {
        let mut groups: Vec<Group> = Vec::new();
        for violation in &self.checked.report.violations {
            let found = self.findings.iter().find(|f| std::ptr::eq(f.violation, violation));
            let name = found.map_or("not examined".into(), |f| f.explanation.anomaly.to_string());
            match groups.iter_mut().find(|group| group.name == name) {
                Some(group) => group.violations.push(violation),
                None => groups.push(Group { name, violations: vec![violation] }),
            }
        }
        groups
    }

    /// "7 violations in all (stale read: 5, lost write: 2)", if there are several.
    pub(crate) fn several(&self) -> Option<String> {
        let all = self.checked.report.violations.len();
        let part = |g: &Group| format!("{}: {}", g.name, number(g.violations.len() as u64));
        let parts: Vec<_> = self.groups().iter().map(part).collect();
        (all > 1).then(|| format!("{} found ({})", count(all, "violation"), parts.join(", ")))
    }

    /// What it takes to see the same again, as labelled, printable values.
    pub(crate) fn provenance(&self) -> Vec<(String, String)> {
        let mut lines = vec![("History".into(), format!("{} ({})", self.source(), self.tally()))];
        let mut add = |name: &str, value: &str| lines.push((short(name, 40), short(value, 400)));
        if !self.checked.initial.is_null() {
            add("Initial value", &self.checked.initial.to_string());
        }
        let Some(run) = self.checked.run else {
            add("Version of linchpin", env!("CARGO_PKG_VERSION"));
            return lines;
        };
        add("Target", &self.subject());
        for (program, version) in &run.versions {
            add(&format!("Version of {program}"), version);
        }
        add("Started", &format!("{}, for {:.1} s", run.started, run.seconds));
        add("Seed", &run.seed.to_string());
        lines
    }

    /// The command that checks the witness alone.
    pub(crate) fn recheck_command(&self) -> String {
        let mut command = "linchpin check witness.jsonl".to_owned();
        if !self.checked.initial.is_null() {
            let initial = self.checked.initial.to_string().replace('\'', r"'\''");
            command += &format!(" --initial='{}'", printable(&initial));
        }
        command
    }
}

/// In the order of their discriminants.
pub(crate) const OUTCOMES: [Outcome; 4] =
    [Outcome::Ok, Outcome::Mismatch, Outcome::Fail, Outcome::Info];
