//! The verdict and the witnesses, against the naive checker.

use linchpin_histories::{Action, History, Id, Operation, Outcome};
use serde_json::{Value, json};

use super::naive::Naive;
use super::random::{APPEND, EVERYTHING, LOCK, READ_WRITE, REGISTER, Shape, TXN};
use super::{seeds, show, shrinks};
use crate::{Options, Verdict, check};

/// Whether `read` is a read of a number that some write or `cas` was called in time to put there.
fn is_sourced(history: &History, read: &Operation) -> bool {
    let Action::Read(seen) = read.action else { return false };
    let writes = |op: &Operation| {
        matches!(op.action, Action::Write(new) | Action::Cas { new, .. } if new == seen)
            && matches!(op.outcome, Outcome::Ok | Outcome::Info)
            && op.call.position < read.done.position
    };
    seen != Id::NULL
        && history.values.string(seen).is_none()
        && history.operations.iter().any(writes)
}

/// Tells whether the history is invalid.
fn agree(history: &History, initial: Value, shrink: bool) -> bool {
    let start = initial.to_string();
    let naive = Naive::new(history, &start);
    let report = check(history, &Options { initial, shrink, ..Options::default() });
    let is_tested = history.operations.iter().any(|op| op.outcome == Outcome::Ok);
    let expected = match naive.is_linearizable() {
        false => Verdict::Violation,
        true if is_tested => Verdict::Linearizable,
        true => Verdict::Inconclusive,
    };
    assert_eq!(
        (report.verdict, &report.undecided[..]),
        (expected, &[][..]),
        "from {start}\n{}",
        show(history)
    );
    for violation in report.violations.iter().filter(|_| shrink) {
        let witness = violation.witness.as_ref().unwrap();
        let fails = !naive.on(&witness.history).is_linearizable();
        assert!(fails && witness.minimal, "{}\n{}", show(history), show(&witness.history));
        for (read, origin) in witness.history.operations.iter().zip(&witness.origins) {
            let was_sourced = is_sourced(history, &history.operations[origin.operation]);
            let is_plain = history.accesses.is_empty() && start == "null" && !origin.rewritten;
            assert!(
                !(is_plain && was_sourced) || is_sourced(&witness.history, read),
                "{}\n{}",
                show(history),
                show(&witness.history)
            );
        }
        assert_eq!(witness.origins[witness.culprit].operation, violation.culprit);
    }
    expected == Verdict::Violation
}

fn agrees_on(mix: &'static [&'static str]) {
    let seeds = seeds(2500);
    let is_invalid = |&seed: &u64| {
        let initial = match (seed % 16, mix.contains(&"append")) {
            (1, false) if mix != LOCK => json!(1),
            (1, true) => json!("a"),
            _ => Value::Null,
        };
        agree(&Shape::small(mix, seed).history(seed), initial, shrinks(seed))
    };
    let invalid = seeds.clone().filter(is_invalid).count() as f64 / seeds.end as f64;
    println!("{mix:?}: {} histories, {:.0}% invalid", seeds.end, 100.0 * invalid);
    assert!((0.35..0.65).contains(&invalid));
}

#[test]
fn registers() {
    agrees_on(REGISTER);
}

#[test]
fn registers_with_only_reads_and_writes() {
    agrees_on(READ_WRITE);
}

#[test]
fn appends() {
    agrees_on(APPEND);
}

#[test]
fn transactions() {
    agrees_on(TXN);
}

#[test]
fn locks() {
    agrees_on(LOCK);
}

#[test]
fn every_kind_of_operation_on_the_same_keys() {
    agrees_on(EVERYTHING);
}
