//! Deciding one case: the search, helped by local refutation, with its order replayed.

use crate::budget::{Budget, Stop};
use crate::case::Case;
use crate::search::Answer;
use crate::{Limit, plain};

/// The fewest observations that a neighbourhood keeps.
pub(crate) const NEIGHBOURS: usize = 4;

/// Why a case is not linearizable.
pub(crate) struct Refutation<C> {
    /// The events at these times are close to the reason.
    pub times: Vec<u32>,
    /// The weakening that failed, unless it was the case itself.
    pub weakening: Option<C>,
}

/// Gives nothing if `case` is linearizable.
///
/// Finding an order is easy where there is one, but showing that there is none means revisiting
/// the whole past. So while the search is stuck, as much effort goes into weakenings that keep
/// only its neighbourhood: if one of those fails, so does the case.
pub(crate) fn decide<C: Case>(
    case: &C,
    budget: &mut Budget,
) -> Result<Option<Refutation<C>>, Stop> {
    let mut weakening = None;
    let mut on_stall = |times: &[u32], effort: u64, budget: &mut Budget| {
        // Each weakening costs a pass over the case, which brief stalls must not pay.
        if effort < 256 + case.pieces() as u64 / 8 {
            return Ok(None);
        }
        let found = budget.attempt(2 * effort, |b| refute_near(case, times, effort / 4, b))?;
        Ok(found.flatten().map(|(weaker, times)| {
            weakening = Some(weaker);
            times
        }))
    };
    match run(case, budget, &mut on_stall)? {
        Answer::Order(order) if plain::replays(case, &order) => Ok(None),
        Answer::Order(_) => Err(Stop::Limit(Limit::Unconfirmed)),
        Answer::Refuted(times) => Ok(Some(Refutation { times, weakening })),
    }
}

/// Looks for a failing weakening in ever wider neighbourhoods, giving each at most `effort`.
pub(crate) fn refute_near<C: Case>(
    case: &C,
    times: &[u32],
    effort: u64,
    budget: &mut Budget,
) -> Result<Option<(C, Vec<u32>)>, Stop> {
    let mut count = NEIGHBOURS.max(times.len());
    while count < case.pieces() / 2 {
        for weaker in case.around(times, count) {
            budget.spend(case.pieces() / 16)?;
            let search = |budget: &mut Budget| run(&weaker, budget, &mut |_, _, _| Ok(None));
            if let Some(Answer::Refuted(times)) = budget.attempt(effort, search)? {
                return Ok(Some((weaker, times)));
            }
        }
        count *= 4;
    }
    Ok(None)
}

fn run(
    case: &impl Case,
    budget: &mut Budget,
    on_stall: crate::search::OnStall,
) -> Result<Answer, Stop> {
    budget.spend(8 + case.pieces() / 4)?;
    budget.holding(case.bytes(), |budget| case.search(budget, on_stall))
}
