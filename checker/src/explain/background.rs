//! What the full history adds to a witness: its operations as recorded, and the writes around them.

use linchpin_histories::{Action, History, Operation, Outcome};

use super::facts::{Effect, Step, inside, steps};
use super::survey::Survey;
use crate::Witness;

/// An operation of the full history: its subscript, itself, and something about it.
pub type Found<'a, T> = (usize, &'a Operation, T);

/// The history that a witness came from.
pub struct Background<'a> {
    pub history: &'a History,
    survey: &'a Survey<'a>,
    witness: &'a Witness,
}

impl<'a> Background<'a> {
    pub fn new(survey: &'a Survey<'a>, witness: &'a Witness) -> Self {
        Background { history: survey.history, survey, witness }
    }

    /// An operation of the witness as it was recorded.
    pub fn original(&self, op: usize) -> &'a Operation {
        &self.history.operations[self.witness.origins[op].operation]
    }

    /// What a read of the witness really returned, if the witness has only a part of that.
    pub fn unabridged(&self, op: usize) -> Option<&'a str> {
        match self.original(op).action {
            Action::Read(seen) if self.witness.origins[op].rewritten => {
                Some(self.history.values.json(seen))
            }
            _ => None,
        }
    }

    /// The steps on `key` of the `wanted` operations that began at `position` or later.
    pub fn steps(
        &self,
        key: &'a str,
        position: u32,
        wanted: impl Fn(&Operation) -> bool,
    ) -> impl Iterator<Item = Found<'a, Step<'a>>> {
        let (history, appends, on_key) = (self.history, self.survey.appends, self.survey.on(key));
        let found = move |&at: &u32| (at as usize, &history.operations[at as usize]);
        let first = on_key.partition_point(|at| found(at).1.call.position < position);
        on_key[first..].iter().map(found).filter(move |(_, op)| wanted(op)).flat_map(
            move |(at, op)| {
                // A refused compare would have written, had it succeeded.
                let refused = op.outcome == Outcome::Mismatch;
                let asked =
                    Operation { outcome: if refused { Outcome::Fail } else { op.outcome }, ..*op };
                let steps = steps(history, &asked, appends).into_iter();
                steps.filter(move |step| step.0 == key).map(move |step| (at, op, step.1))
            },
        )
    }

    /// The changes among those steps. Reads are passed over, as their texts can be huge.
    pub fn changes(
        &self,
        key: &'a str,
        position: u32,
        wanted: impl Fn(&Operation) -> bool,
    ) -> impl Iterator<Item = Found<'a, Effect<'a>>> {
        let writes = move |op: &Operation| !matches!(op.action, Action::Read(_)) && wanted(op);
        self.steps(key, position, writes).filter_map(|(at, op, step)| match step {
            Step::Does(effect) => Some((at, op, effect)),
            Step::Sees(_) => None,
        })
    }

    /// The operations that asked to put `value`, or a part of it, into `key`, with what they put.
    pub fn writers(&self, key: &'a str, value: &str) -> Vec<Found<'a, &'a str>> {
        let within = |part: &str, test: fn(&str, &str) -> bool| {
            let texts = inside(value).zip(inside(part)).filter(|_| self.survey.appends);
            texts.is_some_and(|(all, part)| !part.is_empty() && test(all, part))
        };
        let writes = |(at, op, effect)| match effect {
            Effect::Set(new) if new == value || within(new, |a, p| a.starts_with(p)) => {
                Some((at, op, new))
            }
            Effect::Append(new) if within(new, |a, p| a.contains(p)) => Some((at, op, new)),
            _ => None,
        };
        self.changes(key, 0, |op| self.may_write(op, value)).filter_map(writes).collect()
    }

    /// A value that was written to `key` and differs from `value` only in being a string or not.
    pub fn twin(&self, key: &'a str, value: &str) -> Option<&'a str> {
        self.changes(key, 0, |op| self.may_write(op, value)).find_map(|(.., effect)| match effect {
            Effect::Set(new) if new != value && alike(new, value) => Some(new),
            _ => None,
        })
    }

    /// Rules most operations out without working out their steps.
    fn may_write(&self, op: &Operation, value: &str) -> bool {
        match op.action {
            Action::Write(new) | Action::Cas { new, .. } if !self.survey.appends => {
                alike(self.history.values.json(new), value)
            }
            _ => true,
        }
    }
}

fn alike(a: &str, b: &str) -> bool {
    inside(a).unwrap_or(a) == inside(b).unwrap_or(b)
}
