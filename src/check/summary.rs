//! The object that `--json` prints for each file.

use std::borrow::Cow;
use std::path::Path;

use linchpin_checker::Verdict;
use linchpin_histories::{History, Id};
use linchpin_report::{Account, steers};
use serde::Serialize;
use serde_json::value::RawValue;

use super::decision::Decision;

#[derive(Default, Serialize)]
pub(super) struct Summary<'a> {
    file: Cow<'a, str>,
    /// Null where there is an error.
    verdict: Option<Verdict>,
    operations: usize,
    seconds: Seconds,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    violations: Vec<Violation<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    undecided: Vec<Undecided<'a>>,
}

#[derive(Default, Serialize)]
struct Seconds {
    read: f64,
    check: f64,
    shrink: f64,
}

#[derive(Serialize)]
struct Violation<'a> {
    keys: Vec<&'a RawValue>,
    /// That of the completion which no order explains.
    line: u32,
    /// How many operations the witness has.
    witness: Option<usize>,
}

#[derive(Serialize)]
struct Undecided<'a> {
    keys: Vec<&'a RawValue>,
    operations: usize,
    reason: String,
}

impl<'a> Summary<'a> {
    /// JSON lets a string hold characters that steer a terminal, so they are escaped here.
    pub(super) fn line(&self) -> serde_json::Result<String> {
        let escape = |c| if steers(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
        Ok(serde_json::to_string(self)?.chars().map(escape).collect())
    }

    pub(super) fn of_error(file: &'a Path, error: &anyhow::Error) -> Self {
        let error = Some(format!("{error:#}"));
        Summary { file: file.to_string_lossy(), error, ..Summary::default() }
    }

    pub(super) fn new(file: &'a Path, decision: &'a Decision, account: Option<&Account>) -> Self {
        let (file, verdict) = (file.to_string_lossy(), Some(decision.verdict()));
        let mut summary = Summary { file, verdict, ..Summary::default() };
        summary.seconds.read = decision.read_time.as_secs_f64();
        let (history, report) = match &decision.checked {
            Ok(checked) => checked,
            Err(limit) => {
                return Summary { reason: Some(format!("{limit} while reading")), ..summary };
            }
        };
        summary.operations = history.operations.len();
        summary.seconds.check = report.check_time.as_secs_f64();
        summary.seconds.shrink = report.shrink_time.as_secs_f64();
        summary.reason = match (report.verdict, report.undecided.first()) {
            (Verdict::Inconclusive, Some(part)) => Some(part.limit.to_string()),
            (Verdict::Inconclusive, None) => Some("no operation succeeded".into()),
            _ => account.and_then(Account::headline),
        };
        summary.violations.extend(report.violations.iter().map(|violation| Violation {
            keys: keys(history, &violation.keys),
            line: history.operations[violation.culprit].done.line,
            witness: violation.witness.as_ref().map(|witness| witness.history.operations.len()),
        }));
        summary.undecided.extend(report.undecided.iter().map(|part| Undecided {
            keys: keys(history, &part.keys),
            operations: part.operations,
            reason: part.limit.to_string(),
        }));
        summary
    }
}

fn keys<'a>(history: &'a History, ids: &[Id]) -> Vec<&'a RawValue> {
    ids.iter().filter_map(|&id| serde_json::from_str(history.keys.json(id)).ok()).collect()
}
