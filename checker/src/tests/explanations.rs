//! An explanation claims only what is so.

use linchpin_histories::{History, Outcome};
use serde_json::Value;

use super::naive::Naive;
use super::random::{APPEND, EVERYTHING, LOCK, READ_WRITE, REGISTER, Shape, TXN};
use super::{seeds, show};
use crate::explain::{Anomaly, ArrowKind, Explanation, explain};
use crate::{Options, Origin, Witness, check};

const MIXES: [&[&str]; 6] = [REGISTER, READ_WRITE, APPEND, TXN, LOCK, EVERYTHING];

fn is_proof(explanation: &Explanation) -> bool {
    explanation.anomaly != Anomaly::NoOrder || !explanation.arrows.is_empty()
}

/// Passes `history` off as a witness.
fn pretend(history: &History) -> Witness {
    let origin = |operation| Origin { operation, rewritten: false };
    let origins = (0..history.operations.len()).map(origin).collect();
    Witness { history: history.clone(), origins, culprit: 0, minimal: false }
}

#[test]
fn no_contradiction_is_proved_in_a_valid_history() {
    for mix in MIXES {
        let mut valid = 0;
        for seed in seeds(300) {
            let history = Shape { faults: 0.2, ..Shape::small(mix, seed) }.history(seed);
            if Naive::new(&history, "null").is_linearizable() {
                let explanation = explain(&history, [&pretend(&history)], &Value::Null).remove(0);
                assert!(!is_proof(&explanation), "{explanation:#?}\n{}", show(&history));
                valid += 1;
            }
        }
        assert!(valid > 0, "{mix:?}");
    }
}

#[test]
fn most_witnesses_get_a_proof_and_its_arrows_keep_to_real_time() {
    for mix in MIXES {
        let (mut witnesses, mut proofs) = (0, 0);
        for seed in seeds(300) {
            let history = Shape::small(mix, seed).history(seed);
            let violations = check(&history, &Options::default()).violations;
            for witness in violations.iter().filter_map(|violation| violation.witness.as_ref()) {
                let explanation = explain(&history, [witness], &Value::Null).remove(0);
                assert!(!explanation.sentences.is_empty());
                for arrow in explanation.arrows.iter().filter(|a| a.kind == ArrowKind::RealTime) {
                    let [from, to] = [arrow.from, arrow.to].map(|op| history.operations[op]);
                    let ordered =
                        from.outcome != Outcome::Info && from.done.position < to.call.position;
                    assert!(ordered, "{arrow:?}\n{}", show(&history));
                }
                witnesses += 1;
                proofs += usize::from(is_proof(&explanation));
            }
        }
        println!("{mix:?}: {proofs} proofs for {witnesses} witnesses");
        assert!(2 * proofs > witnesses, "{mix:?}: {proofs} proofs for {witnesses} witnesses");
    }
}
