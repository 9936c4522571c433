//! Histories too large for the naive checker, whose verdicts are known by construction.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use linchpin_histories::{Action, History};

use super::naive::Naive;
use super::random::{APPEND, EVERYTHING, LOCK, READ_WRITE, REGISTER, Shape, TXN};
use super::{seeds, show};
use crate::{Limit, Options, Phase, Verdict, check};

const BUSY: Shape = Shape {
    mix: REGISTER,
    operations: 1500,
    clients: 20,
    keys: 1,
    values: 0,
    timeouts: 0.1,
    faults: 0.0,
};

const SHAPES: [Shape; 9] = [
    BUSY,
    Shape { clients: 300, ..BUSY },
    Shape { values: 5, timeouts: 0.0, clients: 6, ..BUSY },
    Shape { mix: READ_WRITE, timeouts: 0.3, ..BUSY },
    Shape { mix: APPEND, ..BUSY },
    Shape { mix: APPEND, values: 2, clients: 4, timeouts: 0.0, ..BUSY },
    Shape { mix: TXN, keys: 3, clients: 10, ..BUSY },
    Shape { mix: EVERYTHING, keys: 3, clients: 5, timeouts: 0.02, ..BUSY },
    Shape { mix: LOCK, timeouts: 0.0, clients: 5, ..BUSY },
];

/// No test here depends on the speed of the machine.
fn patient() -> Options {
    Options { time_limit: Duration::MAX, ..Options::default() }
}

#[test]
fn an_atomic_store_passes() {
    for (shape, seed) in seeds(1).flat_map(|seed| SHAPES.map(|shape| (shape, seed))) {
        let report = check(&shape.history(seed), &patient());
        assert_eq!(report.verdict, Verdict::Linearizable, "{shape:?}: {:?}", report.undecided);
    }
}

#[test]
fn a_faulty_store_gets_small_witnesses_in_order() {
    for (shape, seed) in SHAPES.into_iter().zip(0..) {
        let history = Shape { faults: 0.1, clients: shape.clients.min(20), ..shape }.history(seed);
        let report = check(&history, &patient());
        assert_eq!(report.verdict, Verdict::Violation, "{shape:?}");
        let returns = report.violations.iter().map(|v| history.operations[v.culprit].done.position);
        assert!(returns.is_sorted());
        let first = &report.violations[0].witness.as_ref().unwrap().history;
        assert!(first.operations.len() <= 12, "{shape:?}\n{}", show(first));
        assert!(!Naive::new(&history, "null").on(first).is_linearizable(), "{}", show(first));
    }
}

/// Reads operations as `process f key value`, to invoke, and `process ok value`, to complete.
fn history(script: &str) -> History {
    let (mut text, mut open) = (String::new(), std::collections::HashMap::new());
    for step in script.split(';').map(|step| step.split_whitespace().collect::<Vec<_>>()) {
        let (process, value) = (step[0], step[step.len() - 1]);
        let kind = if step[1] == "ok" { "ok" } else { "invoke" };
        let (f, key) = if kind == "ok" { open[process] } else { (step[1], step[2]) };
        open.insert(process, (f, key));
        text += &format!(
            r#"{{"process":{process},"type":"{kind}","f":"{f}","key":"{key}","value":{value}}}"#
        );
        text += "\n";
    }
    linchpin_histories::read(text.as_bytes()).unwrap().history
}

fn stale_read(key: &str, old: u32) -> String {
    let write = |value| format!("0 write {key} {value}; 0 ok {value}");
    format!("{}; {}; 0 read {key} null; 0 ok {old}", write(old), write(old + 1))
}

/// Concurrent swaps between all pairs of values, and two too many for any one path to take all.
fn hard_key() -> String {
    let pairs = (0..9).flat_map(|a| (0..9).map(move |b| (a, b))).chain([(1, 2), (1, 2)]);
    let calls = pairs.zip(1..).map(|((a, b), process)| format!("{process} cas hard [{a},{b}]"));
    let steps: Vec<_> = calls.chain((1..=83).map(|process| format!("{process} ok null"))).collect();
    format!("0 write hard 0; 0 ok 0; {}", steps.join(";"))
}

#[test]
fn violations_are_counted_within_a_key_and_across_keys() {
    let history = history(&[stale_read("x", 1), stale_read("y", 3), stale_read("x", 5)].join(";"));
    let report = check(&history, &patient());
    let kept = |witness: &crate::Witness| witness.origins.iter().map(|o| o.operation).collect();
    let kept: Vec<Vec<_>> =
        report.violations.iter().map(|v| kept(v.witness.as_ref().unwrap())).collect();
    assert_eq!(kept, [[0, 1, 2], [3, 4, 5], [6, 7, 8]]);
}

#[test]
fn a_value_read_before_its_write_keeps_that_write() {
    let report = check(&history("0 read x null; 0 ok 1; 0 write x 1; 0 ok 1"), &patient());
    let witness = &report.violations[0].witness.as_ref().unwrap().history;
    assert!(
        matches!(witness.operations[..], [_, write] if matches!(write.action, Action::Write(_)))
    );
}

#[test]
fn a_limit_makes_the_verdict_inconclusive_and_names_the_key() {
    let history = history(&hard_key());
    let time = Options { time_limit: Duration::from_millis(50), ..patient() };
    let memory = Options { memory_limit: 1 << 18, ..patient() };
    for (options, limit) in [(time, Limit::Time), (memory, Limit::Memory)] {
        let report = check(&history, &options);
        assert_eq!((report.verdict, report.undecided[0].limit), (Verdict::Inconclusive, limit));
        assert_eq!(history.keys.json(report.undecided[0].keys[0]), r#""hard""#);
    }
}

#[test]
fn a_hard_key_does_not_hide_a_violation_on_another() {
    let report = check(&history(&(hard_key() + ";" + &stale_read("x", 1))), &patient());
    assert_eq!((report.verdict, report.undecided[0].limit), (Verdict::Violation, Limit::Settled));
}

#[test]
fn progress_reaches_every_operation() {
    let history = Shape { keys: 5, ..BUSY }.history(1);
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = told.clone();
    let progress = Arc::new(move |progress| log.lock().unwrap().push(progress));
    check(&history, &Options { progress: Some(progress), ..patient() });
    let last = *told.lock().unwrap().last().unwrap();
    assert_eq!((last.phase, last.done, last.total), (Phase::Check, 1500, 1500));
}
