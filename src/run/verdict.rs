//! The end of a run: checks the stored history, and says what that is worth.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use linchpin_checker::{Options, Verdict};
use linchpin_histories::{Access, Action, History, Id, Outcome};
use linchpin_report::{Account, Checked, Counts, RunResult};

use super::drive::{Run, Trial};
use super::folder::RESULT;
use super::script::names;
use super::symptom;
use crate::Exit;

/// The least time that the final check gets. A long run's may take as long as the run.
const CHECK_TIME: Duration = Duration::from_secs(60);

/// What there is to say of a run.
pub struct Judgement {
    verdict: Verdict,
    /// For a terminal.
    pub text: String,
    /// The harness's own failures.
    pub errors: Vec<anyhow::Error>,
}

impl Judgement {
    pub fn exit(&self) -> Exit {
        let own = if self.errors.is_empty() { Exit::Success } else { Exit::Failure };
        own.max(self.verdict.into())
    }
}

impl Run<'_> {
    /// Writes the result and the report.
    pub fn judge(&self, trial: Trial, interrupted: bool) -> Result<Judgement> {
        let path = self.folder.path.join("history.jsonl");
        let source = path.to_string_lossy();
        let history = linchpin_histories::read_path(&path).context(source.to_string())?.history;
        let options = Options { time_limit: trial.length.max(CHECK_TIME), ..Options::default() };
        let report = linchpin_checker::check(&history, &options);
        let result = self.result(&trial, report.verdict, doubts(&trial, &history))?;
        let checked = Checked {
            source: &source,
            history: &history,
            initial: &options.initial,
            report: &report,
            run: Some(&result),
        };
        let account = Account::new(checked);
        let written = account.write(&self.folder.path);
        let symptoms = symptom::all(&checked, &account, &trial);
        // A folder that has a result is whole.
        let stored = [
            self.folder.store("plan.json", &trial.findings.plan),
            self.folder.store(RESULT, &RunResult { symptoms, interrupted, ..result.clone() }),
        ];
        let mut text = account.terminal(Some(&written)).trim_end().to_owned();
        let unused =
            Vec::from_iter(trial.kinds.iter().filter(|kind| result.faults[&kind.to_string()] == 0));
        if result.verdict == Verdict::Linearizable && !unused.is_empty() {
            text += &format!("\n  Never applied: {}; try a longer --time.", names(unused));
        }
        let errors = stored.into_iter().filter_map(Result::err).chain(trial.failure).collect();
        Ok(Judgement { verdict: result.verdict, text, errors })
    }

    fn result(&self, trial: &Trial, checked: Verdict, doubts: Vec<String>) -> Result<RunResult> {
        let Trial { tally, findings, .. } = trial;
        let mut faults: BTreeMap<_, _> = trial.kinds.iter().map(|&kind| (kind, 0)).collect();
        faults.extend(&findings.applied);
        let store = trial.version.clone().map(|version| (self.target.name().to_owned(), version));
        let own = ("linchpin".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        Ok(RunResult {
            format: RunResult::FORMAT,
            verdict: match checked {
                Verdict::Linearizable if !doubts.is_empty() => Verdict::Inconclusive,
                verdict => verdict,
            },
            doubts: if checked == Verdict::Violation { findings.doubts.clone() } else { doubts },
            seed: self.seed,
            target: self.target.name().to_owned(),
            variables: self.target.public_variables(),
            workload: self.args.workload.to_string(),
            nodes: trial.nodes,
            started: humantime::format_rfc3339_seconds(trial.started).to_string(),
            seconds: trial.length.as_secs_f64(),
            operations: Counts { ok: tally.ok, fail: tally.fail, info: tally.info },
            faults: faults.into_iter().map(|(kind, count)| (kind.to_string(), count)).collect(),
            reached: findings.reached.clone(),
            versions: store.into_iter().chain([own]).collect(),
            command: self.args.command(&self.target, self.seed)?,
            directory: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
            secrets: self.target.given_secrets(),
            symptoms: Vec::new(),
            interrupted: false,
            recipe: None,
        })
    }
}

/// Why a linearizable history would be an empty pass.
fn doubts(trial: &Trial, history: &History) -> Vec<String> {
    // It takes a read and a write that both worked to see anything but absence.
    let succeeded = history.operations.iter().filter(|op| op.outcome == Outcome::Ok);
    let saw_a_value = succeeded.map(|op| op.action).any(|action| match action {
        Action::Read(value) => value != Id::NULL,
        Action::Txn { start, end } => history.accesses[start as usize..end as usize]
            .iter()
            .any(|access| matches!(access, Access::Read(_, value) if *value != Id::NULL)),
        _ => false,
    });
    let faultless = trial.findings.applied.values().all(|&count| count == 0);
    let checks = [
        (!saw_a_value, "no read returned a written value"),
        (faultless && !trial.kinds.is_empty(), "no requested fault took effect"),
        (trial.failure.is_some(), "the harness failed before the run's end"),
    ];
    let own = checks.into_iter().filter(|check| check.0).map(|check| check.1.to_owned());
    trial.findings.doubts.iter().cloned().chain(own).collect()
}
