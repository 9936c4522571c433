//! Cuts a plan down to the faults that matter. Pure, but for the trial that it is given.
//!
//! This is delta debugging (Zeller and Hildebrandt, 2002) for a test that often misses: a hit is
//! proof, a miss is only a hint. So a shorter plan gets several tries, and what is finally claimed
//! is measured afresh, on replays that had no part in choosing the plan.

use anyhow::Result;

/// A plan that works too seldom is repeated, up to this many episodes.
const EPISODES_MAX: usize = 3;
/// To drop a step, the plan must work without it this often in a row. One hit could be luck, and
/// the step may be what makes it likely.
const HITS_TO_DROP_A_STEP: u32 = 3;

/// An episode, as far as minimizing is concerned.
pub trait Reducible: Clone {
    /// Itself without one of its faults, for each fault.
    fn simpler(&self) -> Vec<Self>;
}

/// Plays plans.
pub trait Bench<E> {
    /// Whether the plan brought the symptom back this time.
    fn hits(&mut self, plan: &[E]) -> Result<bool>;
    /// Whether to settle for the best plan so far.
    fn is_late(&self) -> bool;
}

/// A short plan, and how many of its final replays hit.
pub struct Minimal<E> {
    pub plan: Vec<E>,
    pub hits: u32,
}

/// `plan` ends with the episode in which the symptom showed. A candidate gets `tries` replays.
/// Returns nothing if the symptom never came back.
pub fn minimize<E: Reducible>(
    plan: &[E],
    tries: u32,
    bench: &mut impl Bench<E>,
) -> Result<Option<Minimal<E>>> {
    let mut search = Search { tries, bench };
    let Some(plan) = search.shortest_tail(plan)? else { return Ok(None) };
    let plan = search.drop_episodes(plan)?;
    let plan = search.drop_steps(plan)?;
    let hits = search.measure(&plan)?;
    let repeats = EPISODES_MAX.checked_div(plan.len()).unwrap_or(1);
    if hits == tries || repeats < 2 {
        return Ok(Some(Minimal { plan, hits }));
    }
    let plan = Vec::from_iter(plan.iter().cycle().take(plan.len() * repeats).cloned());
    Ok(Some(Minimal { hits: search.measure(&plan)?, plan }))
}

struct Search<'a, E> {
    tries: u32,
    bench: &'a mut dyn Bench<E>,
}

impl<E: Reducible> Search<'_, E> {
    /// Tries no fault at all, then the last episode, the last two, the last four and so on.
    fn shortest_tail(&mut self, plan: &[E]) -> Result<Option<Vec<E>>> {
        if self.always(&[], HITS_TO_DROP_A_STEP.min(self.tries))? {
            return Ok(Some(Vec::new()));
        }
        let doublings = (0..usize::BITS).map(|power| 1 << power).take_while(|&n| n < plan.len());
        for length in doublings.chain([plan.len()]) {
            let tail = &plan[plan.len() - length..];
            if self.ever(tail)? {
                return Ok(Some(tail.to_vec()));
            }
        }
        Ok(None)
    }

    /// Drops halves, then quarters, down to single episodes.
    fn drop_episodes(&mut self, mut plan: Vec<E>) -> Result<Vec<E>> {
        let mut size = plan.len();
        while size > 1 {
            size = size.div_ceil(2);
            let mut at = 0;
            while at < plan.len() {
                let rest = [&plan[..at], &plan[plan.len().min(at + size)..]].concat();
                if !rest.is_empty() && self.ever(&rest)? { plan = rest } else { at += size }
            }
        }
        Ok(plan)
    }

    fn drop_steps(&mut self, mut plan: Vec<E>) -> Result<Vec<E>> {
        for at in 0..plan.len() {
            let mut needed = 0;
            while let Some(simpler) = plan[at].simpler().into_iter().nth(needed) {
                let candidate = [&plan[..at], &[simpler], &plan[at + 1..]].concat();
                if self.always(&candidate, HITS_TO_DROP_A_STEP)? {
                    plan = candidate
                } else {
                    needed += 1
                }
            }
        }
        Ok(plan)
    }

    fn ever(&mut self, plan: &[E]) -> Result<bool> {
        for _ in 0..self.tries {
            if !self.bench.is_late() && self.bench.hits(plan)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn always(&mut self, plan: &[E], times: u32) -> Result<bool> {
        for _ in 0..times {
            if self.bench.is_late() || !self.bench.hits(plan)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn measure(&mut self, plan: &[E]) -> Result<u32> {
        (0..self.tries).map(|_| self.bench.hits(plan).map(u32::from)).sum()
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    /// Each letter is a fault.
    impl Reducible for String {
        fn simpler(&self) -> Vec<String> {
            let faults = self.chars().filter(|_| self.len() > 1);
            faults.map(|fault| self.replace(fault, "")).collect()
        }
    }

    /// Each time that the faults of `cause` have come in order, the bug shows by `chance`.
    struct Store {
        cause: &'static str,
        chance: f64,
        rng: StdRng,
        replays_left: i32,
    }

    impl Bench<String> for Store {
        fn hits(&mut self, plan: &[String]) -> Result<bool> {
            self.replays_left -= 1;
            let faults = plan.concat().replace(|fault| !self.cause.contains(fault), "");
            Ok(faults.matches(self.cause).any(|_| self.rng.random_bool(self.chance)))
        }

        fn is_late(&self) -> bool {
            self.replays_left <= 0
        }
    }

    fn cut(
        cause: &'static str,
        chance: f64,
        seed: u64,
        replays_left: i32,
    ) -> Option<(String, u32)> {
        let plan = "ab cd ef gh ij kl mn op qr st uvw".split(' ').map(String::from);
        let mut store = Store { cause, chance, rng: StdRng::seed_from_u64(seed), replays_left };
        let minimal = minimize(&Vec::from_iter(plan), 5, &mut store).unwrap()?;
        Some((minimal.plan.join(" "), minimal.hits))
    }

    #[test]
    fn a_sure_bug_comes_down_to_its_cause() {
        for (cause, plan) in
            [("", ""), ("uw", "uw"), ("cw", "c w"), ("aktu", "a k t u"), ("h", "h")]
        {
            assert_eq!(cut(cause, 1.0, 0, 999), Some((plan.to_owned(), 5)));
        }
        assert_eq!(cut("z", 1.0, 0, 999), None);
    }

    #[test]
    fn a_flaky_bug_is_repeated_until_it_mostly_shows() {
        let is_good = |(plan, hits): &(String, u32)| plan.split(' ').count() <= 3 && *hits >= 3;
        let good = (0..100).filter_map(|seed| cut("uw", 0.5, seed, 999)).filter(is_good).count();
        assert!(good >= 90, "{good}");
    }

    #[test]
    fn a_late_search_settles_for_a_plan_that_worked() {
        assert_eq!(cut("qw", 1.0, 0, 12), Some(("op qr st uvw".to_owned(), 5)));
    }
}
