//! A lock: a register that acquires and releases swap between two values.
//!
//! It needs weakenings of its own, since a lock has no blind write for a `cas` to become.

use std::ops::Range;

use super::{Effect, Store};
use crate::budget::{Budget, Stop};
use crate::case::{Case, NEVER, Span, Step};
use crate::search::{Answer, OnStall};

pub(super) const ACQUIRE: Effect = Effect::Cas(0, 1);
pub(super) const RELEASE: Effect = Effect::Cas(1, 0);

/// It starts free, and anybody may release it.
#[derive(Clone)]
pub(crate) struct Lock<'h>(pub Store<'h>);

impl Lock<'_> {
    /// The operations with `effect`, in order of return and then of call.
    fn all(&self, effect: Effect) -> Vec<usize> {
        let Store { spans, accesses, .. } = &self.0;
        let mut ops: Vec<_> =
            (0..spans.len()).filter(|&op| accesses.items[op].effect == effect).collect();
        ops.sort_by_key(|&op| spans[op].done);
        ops
    }

    fn definite(&self, ops: &[usize]) -> usize {
        ops.partition_point(|&op| self.0.spans[op].is_definite())
    }

    fn without(&self, ops: impl Iterator<Item = usize>) -> Option<Self> {
        let mut is_kept = vec![true; self.pieces()];
        let count = ops.inspect(|&op| is_kept[op] = false).count();
        let keep = |op: usize, effect| is_kept[op].then_some(effect);
        (count > 0).then(|| Lock(self.0.rewrite(|_, span| span, keep)))
    }

    /// Drops the first acquires and releases to return, `rounds` of each.
    ///
    /// A valid order starts with that many rounds. Any other operation in them returns later than
    /// one that is dropped from further on, and so can take its place.
    fn restart(&self, rounds: usize) -> Option<Self> {
        let (acquires, releases) = (self.all(ACQUIRE), self.all(RELEASE));
        let certain = self.definite(&releases).max(self.definite(&acquires).saturating_sub(1));
        let rounds = rounds.min(certain).min(acquires.len()).min(releases.len());
        self.without(acquires[..rounds].iter().chain(&releases[..rounds]).copied())
    }

    /// Drops time-outs among `pieces` that no order needs: each that is used lets an operation of
    /// the other kind follow, and the first to be called serve best.
    fn drop_spares(&self, pieces: Range<usize>) -> Option<Self> {
        let (acquires, releases) = (self.all(ACQUIRE), self.all(RELEASE));
        let (acquired, released) = (self.definite(&acquires), self.definite(&releases));
        let spare_acquires = acquires.iter().skip(acquired + released);
        // The first acquire follows no release.
        let first = usize::from(released == 0 || acquires.len() == acquired);
        let spare_releases = releases.iter().skip(released + acquired.saturating_sub(first));
        self.without(spare_acquires.chain(spare_releases).copied().filter(|op| pieces.contains(op)))
    }
}

impl<'h> Case for Lock<'h> {
    type State = <Store<'h> as Case>::State;

    const STEPS: &'static [Step] = &[Step::Restart, Step::Drop, Step::Unconfirm];

    fn spans(&self) -> &[Span] {
        self.0.spans()
    }

    fn initial(&self) -> Self::State {
        self.0.initial()
    }

    fn apply(&self, state: &mut Self::State, op: usize) -> bool {
        self.0.apply(state, op)
    }

    fn state_bytes(&self, state: &Self::State) -> usize {
        self.0.state_bytes(state)
    }

    fn bytes(&self) -> usize {
        self.0.bytes()
    }

    fn search(&self, budget: &mut Budget, on_stall: OnStall) -> Result<Answer, Stop> {
        self.0.search(budget, on_stall)
    }

    fn cut(&self, time: u32) -> Self {
        let keep = |op: usize, effect| (self.0.spans[op].call < time).then_some(effect);
        Lock(self.0.rewrite(|_, span| span.until(time), keep))
    }

    fn weaken(&self, step: Step, pieces: Range<usize>) -> Option<Self> {
        match step {
            Step::Restart if pieces.start == 0 => self.restart(pieces.end),
            Step::Drop => self.drop_spares(pieces),
            Step::Unconfirm => self.0.weaken(step, pieces).map(Lock),
            _ => None,
        }
    }

    fn around(&self, times: &[u32], count: usize) -> impl Iterator<Item = Self> {
        let cut = self.cut(times.iter().copied().max().unwrap_or(NEVER));
        let rounds = cut.definite(&cut.all(RELEASE)).saturating_sub(count);
        [cut.restart(rounds).unwrap_or(cut)].into_iter()
    }
}
