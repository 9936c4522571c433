//! Names what went wrong in a run, so that a campaign can tell the same trouble in other runs.

use std::path::Path;

use linchpin_checker::{Options, Verdict};
use linchpin_histories::{Fault, FaultStatus};
use linchpin_nemesis::Plan;
use linchpin_report::{Account, Checked, Ending, Occasion, RunResult, Source, Symptom};
use serde::Deserialize;

use super::drive::Trial;

/// Every symptom of a run, the gravest first.
pub(super) fn all(checked: &Checked, account: &Account, trial: &Trial) -> Vec<Symptom> {
    let plan = &trial.findings.plan;
    let mut symptoms = Vec::from_iter(violation(checked, account, Some(plan)));
    symptoms.extend(trial.failure.iter().map(|failure| error(&format!("{failure:#}"))));
    let doubts = checked.run.iter().flat_map(|run| &run.doubts);
    symptoms.extend(doubts.map(|doubt| of_doubt(doubt, plan)));
    if checked.report.verdict == Verdict::Inconclusive {
        symptoms.push(plain(Ending::Inconclusive, "the check gave no verdict"));
    }
    // Doubts follow from anything graver, and add nothing to it.
    if symptoms.iter().any(|symptom| symptom.kind > Ending::Inconclusive) {
        symptoms.retain(|symptom| symptom.kind > Ending::Inconclusive);
    }
    symptoms.sort_by_key(|symptom| std::cmp::Reverse(symptom.kind));
    symptoms
}

/// Checks the history in `dir` anew. If it holds a violation, draws its report and witness.
pub fn draw_violation(dir: &Path, run: Option<&RunResult>) -> Option<Symptom> {
    let path = linchpin_histories::locate(dir).ok()?;
    let (history, options) =
        (linchpin_histories::read_path(&path).ok()?.history, Options::default());
    let report = linchpin_checker::check(&history, &options);
    let (source, initial) = (&path.to_string_lossy(), &options.initial);
    let checked = Checked { source, history: &history, initial, report: &report, run };
    let account = Account::new(checked);
    let violation = violation(&checked, &account, None)?;
    account.write(dir);
    // The history is right here, wherever the folder goes.
    let _ = std::fs::remove_file(dir.join(Source::FILE));
    Some(violation)
}

/// The earliest violation, if there is one.
fn violation(checked: &Checked, account: &Account, plan: Option<&Plan>) -> Option<Symptom> {
    let first = checked.report.violations.first()?;
    let shown = checked.history.operations[first.culprit].done.index;
    let before = checked.history.nemesis.iter().filter(|event| event.index < Some(shown));
    let faults = before.filter_map(|event| Fault::deserialize(&event.value).ok());
    let latest = faults.filter(|fault| fault.status != FaultStatus::Skipped).map(|f| f.id).max();
    let episode = plan.and_then(|plan| {
        let holds = |(_, fault): &(_, Fault)| Some(fault.id) == latest;
        occasion(plan, plan.episodes.iter().position(|played| played.faults.iter().any(holds))?)
    });
    Some(Symptom {
        kind: Ending::Violation,
        name: account.anomaly().unwrap_or_else(|| "violation".to_owned()),
        detail: account.headline().unwrap_or_else(|| "No order explains the history.".to_owned()),
        episode,
        operations: first.witness.as_ref().map(|witness| witness.history.operations.len()),
    })
}

/// A failure of the set-up or the harness.
pub fn error(text: &str) -> Symptom {
    plain(Ending::Error, text)
}

/// The nemesis reports crashes and failed recoveries in words. tests/cli/campaign.rs pins them.
fn of_doubt(doubt: &str, plan: &Plan) -> Symptom {
    let (first, log) = doubt.split_once('\n').unwrap_or((doubt, ""));
    if let Some((_, how)) = first.split_once(" ended by itself (") {
        // Two different panics end a process in the same way.
        let is_cause = |line: &&str| {
            ["panic", "fatal", "assert"].iter().any(|word| line.to_lowercase().contains(word))
        };
        let status = how.rsplit_once(')').map_or(how, |(status, _)| status);
        let cause = log.lines().find(is_cause).map(|line| format!(": {}", generic(line)));
        let name = format!("a node ended by itself ({status}){}", cause.unwrap_or_default());
        Symptom { name, ..plain(Ending::Crash, doubt) }
    } else if first.contains("after every fault was healed") {
        let episode = plan.episodes.len().checked_sub(1).and_then(|last| occasion(plan, last));
        let name = "the cluster did not recover".to_owned();
        Symptom { name, episode, ..plain(Ending::NoRecovery, doubt) }
    } else {
        plain(Ending::Inconclusive, doubt)
    }
}

fn plain(kind: Ending, text: &str) -> Symptom {
    let first = text.lines().next().unwrap_or_default();
    let name = generic(first.split(';').next().unwrap_or(first));
    Symptom { kind, name, detail: text.to_owned(), episode: None, operations: None }
}

/// `line` without the words that hold digits: times, nodes, ports and ids differ between runs.
fn generic(line: &str) -> String {
    let mask = |word| if str::contains(word, |c: char| c.is_ascii_digit()) { "…" } else { word };
    let mut words: Vec<&str> = line.split_whitespace().map(mask).collect();
    words.dedup();
    words.join(" ")
}

fn occasion(plan: &Plan, index: usize) -> Option<Occasion> {
    Some(Occasion { index, name: plan.episodes.get(index)?.planned.episode.name.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crashes_have_one_name_for_each_cause() {
        let name = |node: &str, log: &str| {
            let doubt = format!("{node} ended by itself (exit status: 2); its log ends:\n{log}");
            of_doubt(&doubt, &Plan { format: Plan::FORMAT, episodes: Vec::new() }).name
        };
        let first = name("n1", "12:01 started\n12:02 panic: tocommit(81) is out of range");
        assert_eq!(first, "a node ended by itself (exit status: 2): … panic: … is out of range");
        assert_eq!(first, name("n3", "13:40 panic: tocommit(7) is out of range\nexiting"));
        assert_ne!(first, name("n1", "12:02 panic: removed all voters"));
    }
}
