//! The second opinions: replaying an order, and Wing-Gong search with every reduction off.
//!
//! Both use only the spans and [`Case::apply`], and so share nothing with the fast search.

use rustc_hash::FxHashSet;

use crate::budget::{Budget, Stop};
use crate::case::{Case, NEVER};

/// Whether `order` respects real time and the model, and leaves out only time-outs.
pub(crate) fn replays(case: &impl Case, order: &[u32]) -> bool {
    let spans = case.spans();
    let mut placed = vec![false; spans.len()];
    let (mut state, mut latest_call) = (case.initial(), 0);
    for op in order.iter().map(|&op| op as usize) {
        latest_call = spans[op].call.max(latest_call);
        if placed[op] || spans[op].done < latest_call || !case.apply(&mut state, op) {
            return false;
        }
        placed[op] = true;
    }
    spans.iter().zip(placed).all(|(span, placed)| placed || !span.is_definite())
}

/// Tries every order, skipping only configurations that it has seen (Lowe, 2017).
pub(crate) fn is_linearizable(case: &impl Case, budget: &mut Budget) -> Result<bool, Stop> {
    let spans = case.spans();
    let mut stack = vec![(vec![false; spans.len()], case.initial())];
    let (mut seen, mut bytes) = (FxHashSet::default(), 0);
    while let Some((placed, state)) = stack.pop() {
        let left = || (0..spans.len()).filter(|&op| !placed[op]);
        let Some(due) = left().map(|op| spans[op].done).min().filter(|&due| due != NEVER) else {
            return Ok(true);
        };
        for op in left().filter(|&op| spans[op].call < due) {
            budget.spend(1 + spans.len() / 8)?;
            let mut next = (placed.clone(), state.clone());
            next.0[op] = true;
            if case.apply(&mut next.1, op) && seen.insert(next.clone()) {
                bytes += 2 * (2 * size_of_val(&next) + spans.len() + case.state_bytes(&next.1));
                budget.fits(bytes)?;
                stack.push(next);
            }
        }
    }
    Ok(false)
}
