//! The plain Wing-Gong search and a shrinker for registers, a key at a time.

use std::collections::BTreeMap;
use std::time::Instant;

use linchpin_histories::{Action, History, Id, Operation, Outcome, Stamp};
use rustc_hash::FxHashSet;

use crate::{Limit, Options, Origin, Report, Undecided, Verdict, Violation, Witness};

type Ops = Vec<(usize, Operation)>;

/// Decides whether `history` is linearizable.
pub fn check(history: &History, options: &Options) -> Report {
    let start = Instant::now();
    let initial = history.values.clone().intern(&options.initial.to_string());
    let mut parts = BTreeMap::<Id, Ops>::new();
    for (i, op) in history.operations.iter().enumerate() {
        let hung = op.outcome == Outcome::Info && matches!(op.action, Action::Read(_));
        if op.outcome != Outcome::Fail && !hung {
            parts.entry(op.key).or_default().push((i, *op));
        }
    }
    let (mut violations, mut undecided) = (Vec::new(), Vec::new());
    let deadline = start + options.time_limit;
    for (key, ops) in parts {
        match stuck(&ops, initial, deadline) {
            Ok(None) => {}
            Ok(Some(at)) => {
                let witness = options.shrink.then(|| shrink(history, &ops, at, initial, deadline));
                violations.push(Violation { keys: vec![key], culprit: ops[at].0, witness });
            }
            Err(limit) => {
                undecided.push(Undecided { keys: vec![key], operations: ops.len(), limit });
            }
        }
    }
    violations.sort_by_key(|v| history.operations[v.culprit].done.position);
    let tested = history.operations.iter().any(|op| op.outcome == Outcome::Ok);
    let verdict = match (violations.is_empty(), undecided.is_empty() && tested) {
        (false, _) => Verdict::Violation,
        (true, true) => Verdict::Linearizable,
        (true, false) => Verdict::Inconclusive,
    };
    let (check_time, shrink_time) = (start.elapsed(), Default::default());
    Report { verdict, violations, undecided, check_time, shrink_time }
}

fn stuck(ops: &Ops, initial: Id, deadline: Instant) -> Result<Option<usize>, Limit> {
    let done = |i: usize| match ops[i].1.outcome {
        Outcome::Info => u32::MAX,
        _ => ops[i].1.done.position,
    };
    let mut stack = vec![(vec![false; ops.len()], initial)];
    let (mut seen, mut deepest) = (FxHashSet::default(), (0, 0));
    while let Some((placed, state)) = stack.pop() {
        if Instant::now() > deadline {
            return Err(Limit::Time);
        } else if seen.len() * ops.len() > 1 << 29 {
            return Err(Limit::Memory);
        }
        let left = || (0..ops.len()).filter(|&i| !placed[i]);
        let Some(due) = left().map(|i| (done(i), i)).min().filter(|d| d.0 != u32::MAX) else {
            return Ok(None);
        };
        deepest = deepest.max(due);
        let mut open: Vec<_> = left().filter(|&i| ops[i].1.call.position < due.0).collect();
        open.sort_by_key(|&i| std::cmp::Reverse(done(i)));
        for i in open {
            let mismatch = ops[i].1.outcome == Outcome::Mismatch;
            let after = match ops[i].1.action {
                Action::Read(v) => (v == state).then_some(v),
                Action::Write(v) => Some(v),
                Action::Delete => Some(Id::NULL),
                Action::Cas { expected, .. } if mismatch => (expected != state).then_some(state),
                Action::Cas { expected, new } => (expected == state).then_some(new),
                _ => return Err(Limit::Unconfirmed),
            };
            let mut next = placed.clone();
            next[i] = true;
            stack.extend(after.map(|s| (next, s)).filter(|config| seen.insert(config.clone())));
        }
    }
    Ok(Some(deepest.1))
}

fn shrink(history: &History, ops: &Ops, at: usize, initial: Id, deadline: Instant) -> Witness {
    let (culprit, cut) = (ops[at].0, ops[at].1.done.position);
    let mut ops: Ops = ops.iter().filter(|op| op.1.call.position < cut).copied().collect();
    for (_, op) in ops.iter_mut().filter(|op| op.1.done.position > cut) {
        (op.outcome, op.done) = (Outcome::Info, Stamp::NEVER);
    }
    ops.retain(|(_, op)| op.outcome != Outcome::Info || !matches!(op.action, Action::Read(_)));
    for i in (0..ops.len()).rev().chain((0..ops.len()).rev()).collect::<Vec<_>>() {
        let Some(&(source, op)) = ops.get(i).filter(|op| op.0 != culprit) else { continue };
        let needed = |v: Id| {
            ops.iter().any(|(_, o)| {
                let compares = matches!(o.action, Action::Cas { expected, .. } if expected == v);
                compares || o.outcome == Outcome::Mismatch || o.action == Action::Read(v)
            })
        };
        let free = match op.action {
            _ if op.outcome == Outcome::Mismatch => true,
            Action::Write(new) | Action::Cas { new, .. } => !needed(new),
            Action::Delete => !needed(Id::NULL),
            _ => true,
        };
        let fewer: Ops = ops.iter().filter(|op| op.0 != source).copied().collect();
        if free && matches!(stuck(&fewer, initial, deadline), Ok(Some(_))) {
            ops = fewer;
        }
    }
    let origin = |&(operation, op): &(usize, Operation)| Origin {
        operation,
        rewritten: op != history.operations[operation],
    };
    let operations = ops.iter().map(|op| op.1).collect();
    Witness {
        history: History { operations, nemesis: Vec::new(), ..history.clone() },
        origins: ops.iter().map(origin).collect(),
        culprit: ops.iter().position(|op| op.0 == culprit).unwrap_or(0),
        minimal: false,
    }
}
