//! Every step keeps valid histories valid, and none applies to what the shrinker returns.

use linchpin_histories::History;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::naive::Naive;
use super::random::{APPEND, EVERYTHING, LOCK, REGISTER, Shape, TXN};
use super::{seeds, show};
use crate::budget::Budget;
use crate::check::BuiltIn;
use crate::decide::decide;
use crate::shrink;
use crate::store::{Lock, Source, Store};

const STORES: [&[&str]; 4] = [REGISTER, APPEND, TXN, EVERYTHING];

fn history<'a>(case: &impl BuiltIn<'a>) -> History {
    case.clone().unwrap().witness(0, false).history
}

/// Follows a random chain of weakenings from each part. Gives how many there were.
fn stays_valid<'a, C: BuiltIn<'a>>(source: &'a Source, seed: u64) -> usize {
    let (rng, mut count) = (&mut ChaCha8Rng::seed_from_u64(seed), 0);
    let naive = Naive::new(source.history, "null");
    for part in source.parts() {
        let mut case = C::wrap(source.store(part));
        while case.pieces() > 0 && count < 12 {
            let start = rng.random_range(0..case.pieces()) * rng.random_range(0..2);
            let pieces = start..rng.random_range(start..case.pieces()) + 1;
            let span = case.spans()[rng.random_range(0..case.spans().len())];
            let mut weaker: Vec<_> =
                C::STEPS.iter().filter_map(|&s| case.weaken(s, pieces.clone())).collect();
            weaker.extend(case.around(&[span.done], rng.random_range(1..4)));
            weaker.extend(case.after(span.call).into_iter().chain([case.cut(span.done)]));
            for weaker in weaker.iter().map(history) {
                let is_valid = naive.on(&weaker).is_linearizable();
                assert!(is_valid, "{}\nbecame\n{}", show(&history(&case)), show(&weaker));
            }
            count += weaker.len();
            case = weaker.swap_remove(rng.random_range(0..weaker.len()));
        }
    }
    count
}

#[test]
fn every_step_keeps_a_valid_history_valid() {
    for mix in STORES.into_iter().chain([LOCK]) {
        let mut count = 0;
        for seed in seeds(400) {
            // Short, since every operation may become a time-out for the naive checker to permute.
            let shape = Shape { faults: 0.0, operations: 10, ..Shape::small(mix, seed) };
            let history = shape.history(seed);
            // The simulated store takes empty for absent even where nothing appends.
            if !Naive::new(&history, "null").is_linearizable() {
                continue;
            }
            let source = Source::new(&history, &Value::Null);
            count += match mix == LOCK {
                true => stays_valid::<Lock>(&source, seed),
                false => stays_valid::<Store>(&source, seed),
            };
        }
        assert!(count as u64 > 4 * seeds(400).end, "{mix:?}: only {count} weakenings");
    }
}

/// Gives how many parts failed.
fn ends_minimal<'a, C: BuiltIn<'a>>(source: &'a Source) -> usize {
    let (naive, budget) = (Naive::new(source.history, "null"), &mut Budget::unlimited());
    let is_valid = |case: &C| naive.on(&history(case)).is_linearizable();
    let mut count = 0;
    for case in source.parts().into_iter().map(|part| C::wrap(source.store(part))) {
        let Some(refutation) = decide(&case, budget).unwrap() else { continue };
        let shrunk = shrink::earliest(&case, refutation, budget);
        let shrunk = shrunk.unwrap_or_else(|limit| panic!("{limit}\n{}", show(source.history)));
        let (small, (_, time)) = (&shrunk.case, shrunk.culprit());
        let context = format!("{}\nbecame\n{}", show(source.history), show(&history(small)));
        assert!(shrunk.is_minimal && !is_valid(small), "{context}");
        assert!(is_valid(&case.cut(time - 1)), "not the earliest: {context}");
        for (&step, piece) in C::STEPS.iter().flat_map(|s| (0..small.pieces()).map(move |p| (s, p)))
        {
            let weaker = small.weaken(step, piece..piece + 1);
            assert!(weaker.is_none_or(|weaker| is_valid(&weaker)), "{step:?} {piece}: {context}");
        }
        count += 1;
    }
    count
}

#[test]
fn a_witness_is_the_earliest_violation_and_no_step_applies_to_it() {
    for mix in STORES.into_iter().chain([LOCK]) {
        let mut count = 0;
        for seed in seeds(300) {
            let history = Shape::small(mix, seed).history(seed);
            let source = Source::new(&history, &Value::Null);
            count += if mix == LOCK {
                ends_minimal::<Lock>(&source)
            } else {
                ends_minimal::<Store>(&source)
            };
        }
        assert!(count as u64 > seeds(300).end / 4, "{mix:?}: only {count} violations");
    }
}
