//! The account of a witness that has no proof of a known shape: it takes a search to refute.

use std::time::Duration;

use linchpin_histories::{Action, History, Id, Outcome};
use serde_json::Value;

use super::Explanation;
use super::words::{Words, list, sentence};
use crate::{Options, Verdict, check};

/// Each value costs a search.
const VALUES_MAX: usize = 32;
const SEARCH_TIME: Duration = Duration::from_millis(100);

/// Says that no order exists and, where it can, what the culprit should have seen.
pub fn tell(words: &Words, initial: &Value) -> Explanation {
    let (culprit, count) = (words.witness.culprit, words.facts.count());
    let who = match words.facts.needs.iter().filter(|n| n.op == culprit).collect::<Vec<_>>()[..] {
        [need] => words.sighting_on_node(need),
        _ => format!("{}{} succeeded", words.name(culprit), words.node("on", culprit)),
    };
    let mut sentences = vec![sentence(format!(
        "{who}, but no order of these {count} operations agrees both with real time and with \
         every reply"
    ))];
    if let Some(values) = alternatives(words, initial).filter(|values| !values.is_empty()) {
        let (name, values) = (words.name(culprit), list(values, "or"));
        sentences
            .push(sentence(format!("given the others, {name} could only have found {values}")));
    }
    Explanation { sentences, ..super::prose::blank() }
}

/// Every value that the culprit could have seen instead, if all of them can be tried.
fn alternatives(words: &Words, initial: &Value) -> Option<Vec<String>> {
    let (witness, culprit) = (&words.witness.history, words.witness.culprit);
    if words.facts.appends || witness.values.count() > VALUES_MAX {
        return None;
    }
    let mut trial: History = witness.clone();
    trial.values.intern(&initial.to_string());
    let options = Options {
        initial: initial.clone(),
        time_limit: SEARCH_TIME,
        shrink: false,
        ..Options::default()
    };
    let mut values = Vec::new();
    for value in (0..trial.values.count() as u32).map(Id) {
        let op = &mut trial.operations[culprit];
        op.action = match (op.action, op.outcome) {
            (Action::Read(_), Outcome::Ok) => Action::Read(value),
            (Action::Cas { new, .. }, Outcome::Ok) => Action::Cas { expected: value, new },
            _ => return None,
        };
        match check(&trial, &options).verdict {
            Verdict::Linearizable => values.push(words.value(trial.values.json(value))),
            Verdict::Violation => {}
            Verdict::Inconclusive => return None,
        }
    }
    Some(values)
}
