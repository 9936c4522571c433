//! What the model-blind algorithms need to know of a history.

use std::hash::Hash;
use std::ops::Range;

use crate::budget::{Budget, Stop};
use crate::search::{Answer, OnStall};

/// The return of an operation that timed out.
pub(crate) const NEVER: u32 = u32::MAX;

/// When an operation ran, in positions among the history's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub call: u32,
    pub done: u32,
    /// Its subscript in the full history.
    pub source: u32,
}

impl Span {
    /// Whether the operation surely took effect.
    pub fn is_definite(self) -> bool {
        self.done != NEVER
    }

    /// As it stood just after `time`.
    pub fn until(self, time: u32) -> Span {
        Span { done: if self.done > time { NEVER } else { self.done }, ..self }
    }
}

/// A way to weaken some operations: it turns every linearizable history into a linearizable one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Drop what they observed, and then what they did if nothing could have seen it.
    Drop,
    /// Drop what they wrote, and every observation that could have seen it.
    Unwrite,
    /// Take what they appended out of the history, and out of every read.
    Erase,
    /// Drop as many of a lock's first rounds of acquire and release as there are pieces.
    Restart,
    /// Turn them into time-outs.
    Unconfirm,
}

/// One independent part of a history under a model, with its operations in order of their calls.
pub(crate) trait Case: Clone {
    /// The model's state.
    type State: Clone + Eq + Hash;

    fn spans(&self) -> &[Span];

    fn initial(&self) -> Self::State;

    /// The model's rule, in its plainest form. After `false` the state means nothing.
    fn apply(&self, state: &mut Self::State, op: usize) -> bool;

    /// Roughly the memory that `state` holds.
    fn state_bytes(&self, state: &Self::State) -> usize;

    /// Roughly the memory that one search of this case holds, apart from its configurations.
    fn bytes(&self) -> usize;

    /// Runs the fast search. An order is of subscripts in this case.
    fn search(&self, budget: &mut Budget, on_stall: OnStall) -> Result<Answer, Stop>;

    /// The history as it stood just after `time`: operations still open are time-outs.
    fn cut(&self, time: u32) -> Self;

    /// The steps to shrink by. Each is tried only when no earlier one applies.
    const STEPS: &'static [Step];

    /// How many pieces [`Case::weaken`] can address.
    fn pieces(&self) -> usize {
        self.spans().len()
    }

    /// Applies `step` to some pieces, unless it would change nothing.
    fn weaken(&self, step: Step, pieces: Range<usize>) -> Option<Self>;

    /// Weakenings that keep about `count` observations near the events at `times`.
    fn around(&self, times: &[u32], count: usize) -> impl Iterator<Item = Self>;

    /// A weakening that keeps only observations begun after `time`, if the model has one.
    fn after(&self, _time: u32) -> Option<Self> {
        None
    }
}

/// The `count` spans nearest to the events at `times`, the nearest first.
///
/// A long operation constrains little, so distance is to its farther end.
pub(crate) fn nearest(
    spans: impl Iterator<Item = (usize, Span)>,
    times: &[u32],
    count: usize,
) -> Vec<usize> {
    let distance = |span: Span, time: u32| match time == span.call || time == span.done {
        true => 0,
        false => time.abs_diff(span.call).max(time.abs_diff(span.done)),
    };
    let rank = |(op, span)| (times.iter().map(|&time| distance(span, time)).min(), op);
    let mut ranked: Vec<_> = spans.map(rank).collect();
    if count < ranked.len() {
        ranked.select_nth_unstable(count);
        ranked.truncate(count);
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, op)| op).collect()
}
