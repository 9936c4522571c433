//! What the full history adds to a witness: failed and later writes, and signs of a bad recording.

use linchpin_histories::{Action, History, Id, Operation, Outcome};

use super::facts::{Effect, Step, inside, steps};
use crate::Witness;

/// A pattern in fewer operations than this may be chance.
const SAMPLE_MIN: usize = 10;

/// The history that a witness came from.
pub struct Background<'a> {
    pub history: &'a History,
    /// Whether absent and empty are one state.
    pub appends: bool,
    witness: &'a Witness,
}

impl<'a> Background<'a> {
    pub fn new(history: &'a History, witness: &'a Witness) -> Self {
        let appends = history.operations.iter().any(|op| matches!(op.action, Action::Append(_)));
        Background { history, appends, witness }
    }

    /// An operation of the witness as it was recorded.
    pub fn original(&self, op: usize) -> &'a Operation {
        &self.history.operations[self.witness.origins[op].operation]
    }

    /// Every step on `key` that was or would have been taken, with its operation's subscript.
    pub fn steps_on(&self, key: &'a str) -> impl Iterator<Item = (usize, &'a Operation, Step<'a>)> {
        let (history, appends) = (self.history, self.appends);
        let near = move |(_, op): &(usize, &Operation)| {
            matches!(op.action, Action::Txn { .. }) || history.keys.json(op.key) == key
        };
        history.operations.iter().enumerate().filter(near).flat_map(move |(at, op)| {
            // A refused compare would have written, had it succeeded.
            let refused = op.outcome == Outcome::Mismatch;
            let asked =
                Operation { outcome: if refused { Outcome::Fail } else { op.outcome }, ..*op };
            let steps = steps(history, &asked, appends).into_iter();
            steps.filter(move |step| step.0 == key).map(move |step| (at, op, step.1))
        })
    }

    /// The operations that asked to put `value`, or a part of it, into `key`, with what they put.
    pub fn writers(&self, key: &'a str, value: &str) -> Vec<(usize, &'a Operation, &'a str)> {
        let within = |part: &str, test: fn(&str, &str) -> bool| {
            let texts = inside(value).zip(inside(part)).filter(|_| self.appends);
            texts.is_some_and(|(all, part)| !part.is_empty() && test(all, part))
        };
        let writes = |(at, op, step)| match step {
            Step::Does(Effect::Set(new)) if new == value => Some((at, op, new)),
            Step::Does(Effect::Set(new)) if within(new, |a, p| a.starts_with(p)) => {
                Some((at, op, new))
            }
            Step::Does(Effect::Append(new)) if within(new, |a, p| a.contains(p)) => {
                Some((at, op, new))
            }
            _ => None,
        };
        self.steps_on(key).filter_map(writes).collect()
    }

    /// A hint if every operation like `culprit` went the same wrong way, as no real store's do.
    pub fn suspect_target(&self, culprit: usize) -> Option<String> {
        let operations = &self.history.operations;
        let compares = |outcome| {
            let is =
                |op: &&Operation| matches!(op.action, Action::Cas { .. }) && op.outcome == outcome;
            operations.iter().filter(is).count()
        };
        let only = |this, that| compares(this) >= SAMPLE_MIN && compares(that) == 0;
        let sign = match (operations[culprit].action, operations[culprit].outcome) {
            (Action::Read(_), _) if self.no_write_is_read() => {
                "No read in this history returned a value that was written. The target file or \
                 recorder may read the wrong field or key, or not decode the value"
            }
            (Action::Cas { .. }, Outcome::Ok)
                if only(Outcome::Ok, Outcome::Mismatch) && compares(Outcome::Fail) == 0 =>
            {
                "No cas in this history was refused. The target file or recorder may take a \
                 refused compare for a success"
            }
            (Action::Cas { .. }, Outcome::Mismatch) if only(Outcome::Mismatch, Outcome::Ok) => {
                "No cas in this history succeeded. The target file or recorder may send the \
                 expected value in the wrong form, or take an error for a mismatch"
            }
            _ => return None,
        };
        Some(format!("{sign}."))
    }

    fn no_write_is_read(&self) -> bool {
        let mut written = vec![false; self.history.values.count()];
        let mut seen = Vec::new();
        for op in &self.history.operations {
            match op.action {
                Action::Write(new) | Action::Cas { new, .. } => written[new.index()] = true,
                Action::Read(value) if op.outcome == Outcome::Ok => seen.push(value),
                Action::Append(_) | Action::Txn { .. } => return false,
                _ => {}
            }
        }
        seen.len() >= SAMPLE_MIN && !seen.iter().any(|&id| id != Id::NULL && written[id.index()])
    }
}
