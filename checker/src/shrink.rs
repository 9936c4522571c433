//! Shrinking a failing case by weakenings alone.
//!
//! "It still fails" is not enough: without the write that a read saw, any history fails. Every
//! step here keeps a valid history valid, so what is left is a reason why the whole one is not.

use crate::budget::{Budget, Stop};
use crate::case::{Case, Step};
use crate::decide::{Refutation, decide, refute_near};
use crate::{Limit, plain};

/// The effort for witnesses, beside as much as the verdict took.
pub(crate) const EFFORT: u64 = 3_000_000;
/// The effort for one check while shrinking, beside some for each piece.
const TRIAL_EFFORT: u64 = 50_000;
/// The effort for the plain search's second opinion.
const CONFIRM_EFFORT: u64 = 1_000_000;
/// The most violations to look for in one case.
const MOST_VIOLATIONS: usize = 100;

/// A failing weakening.
pub(crate) struct Shrunk<C> {
    pub case: C,
    /// Whether no step applies any more.
    pub is_minimal: bool,
}

impl<C: Case> Shrunk<C> {
    /// The last definite operation to return, as its subscript in the full history and its return.
    pub fn culprit(&self) -> (usize, u32) {
        let definite = self.case.spans().iter().filter(|span| span.is_definite());
        definite.max_by_key(|span| span.done).map_or((0, 0), |s| (s.source as usize, s.done))
    }
}

/// The earliest violation of `case`, which the plain search must not contradict.
pub(crate) fn earliest<C: Case>(
    case: &C,
    refutation: Refutation<C>,
    budget: &mut Budget,
) -> Result<Shrunk<C>, Limit> {
    let mut shrunk = shrink(case, refutation, budget);
    while budget.spend(case.pieces() / 4).is_ok() {
        let before = case.cut(shrunk.culprit().1.saturating_sub(1));
        let Ok(Some(Some(refutation))) = trial(&before, budget) else { break };
        let earlier = shrink(&before, refutation, budget);
        if shrunk.is_minimal && !earlier.is_minimal {
            break;
        }
        shrunk = earlier;
    }
    match budget.overdraw(CONFIRM_EFFORT, |budget| plain::is_linearizable(&shrunk.case, budget)) {
        Ok(true) => Err(Limit::Unconfirmed),
        Ok(false) | Err(_) => Ok(shrunk),
    }
}

/// Violations that rest only on observations begun after `time`, while the budget lasts.
pub(crate) fn later<C: Case>(case: &C, mut time: u32, budget: &mut Budget) -> Vec<Shrunk<C>> {
    let (mut found, mut rest) = (Vec::new(), None);
    while found.len() + 1 < MOST_VIOLATIONS
        && budget.spend(rest.as_ref().unwrap_or(case).pieces() / 4).is_ok()
        && let Some(tail) = rest.as_ref().unwrap_or(case).after(time)
        && let Ok(Some(Some(refutation))) = trial(&tail, budget)
        && let shrunk = shrink(&tail, refutation, budget)
        && shrunk.is_minimal
        && plain::is_linearizable(&shrunk.case, budget) == Ok(false)
    {
        (time, rest) = (shrunk.culprit().1, Some(tail));
        found.push(shrunk);
    }
    found
}

fn shrink<C: Case>(case: &C, refutation: Refutation<C>, budget: &mut Budget) -> Shrunk<C> {
    let case = refutation.weakening.unwrap_or_else(|| case.clone());
    let mut shrunk = Shrunk { case, is_minimal: false };
    shrunk.is_minimal = shrunk.reduce(&refutation.times, budget).unwrap_or(false);
    shrunk
}

/// Decides with bounded effort; the outer `None` is "not shown either way".
fn trial<C: Case>(case: &C, budget: &mut Budget) -> Result<Option<Option<Refutation<C>>>, Stop> {
    budget.attempt(TRIAL_EFFORT + 32 * case.pieces() as u64, |budget| decide(case, budget))
}

impl<C: Case> Shrunk<C> {
    /// Applies steps until none applies. Tells whether every check of the last round had an answer.
    fn reduce(&mut self, times: &[u32], budget: &mut Budget) -> Result<bool, Stop> {
        if self.case.pieces() > 64
            && let Some((near, _)) = refute_near(&self.case, times, TRIAL_EFFORT, budget)?
        {
            self.case = near;
        }
        // Long runs first: trying each piece of a large case is slow, and mostly in vain.
        let coarse =
            C::STEPS.iter().filter(|&&step| step != Step::Unconfirm).map(|&step| (step, 16));
        let sweeps: Vec<_> =
            coarse.chain(C::STEPS.iter().map(|&step| (step, usize::MAX))).collect();
        'rounds: loop {
            self.is_minimal = true;
            self.cut(budget)?;
            for &(step, most_runs) in &sweeps {
                if self.sweep(step, most_runs, budget)? {
                    continue 'rounds;
                }
            }
            return Ok(self.is_minimal);
        }
    }

    /// Moves on to `weaker` if it fails.
    fn offer(&mut self, weaker: C, budget: &mut Budget) -> Result<bool, Stop> {
        let answer = trial(&weaker, budget)?;
        self.is_minimal &= answer.is_some();
        let Some(Some(refutation)) = answer else { return Ok(false) };
        self.case = refutation.weakening.unwrap_or(weaker);
        Ok(true)
    }

    /// Bisects for the first return that cannot be explained. That pins the culprit: all is well
    /// before it, and so it is in every weakening.
    fn cut(&mut self, budget: &mut Budget) -> Result<(), Stop> {
        let definite = self.case.spans().iter().filter(|span| span.is_definite());
        let mut returns: Vec<_> = definite.map(|span| span.done).collect();
        returns.sort_unstable();
        let mut unknown = &returns[..];
        while let Some(&time) = unknown.get(unknown.len() / 2) {
            let (earlier, later) = unknown.split_at(unknown.len() / 2);
            unknown = if self.offer(self.case.cut(time), budget)? { earlier } else { &later[1..] };
        }
        Ok(())
    }

    /// Tries `step` on ever shorter runs of pieces. Tells whether it ever applied.
    fn sweep(&mut self, step: Step, most_runs: usize, budget: &mut Budget) -> Result<bool, Stop> {
        let (mut length, mut applied) = (self.case.pieces(), false);
        while length > 0 && self.case.pieces() / length <= most_runs {
            // From the end, since an observation must go before what it saw can.
            for start in (0..self.case.pieces()).step_by(length).rev() {
                budget.spend(8 + self.case.pieces())?;
                let run = start.min(self.case.pieces())..self.case.pieces().min(start + length);
                if let Some(weaker) = self.case.weaken(step, run) {
                    applied |= self.offer(weaker, budget)?;
                }
            }
            length = if length == 1 { 0 } else { length.div_ceil(2).min(self.case.pieces()) };
        }
        Ok(applied)
    }
}
