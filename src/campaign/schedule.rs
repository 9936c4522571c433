//! Which run comes next. Pure.
//!
//! A campaign is one endless list of seeds, each tied to a setup. Shard I of N takes every Nth of
//! them, so shards need no coordinator, and together make the runs of an unsharded campaign.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use linchpin_report::{Campaign, Ending, Run};

const SHARDS_MAX: u32 = 10_000;
/// A setup whose first runs all fail to start is left out: its time is better spent on the others.
const FALSE_STARTS_MAX: u32 = 5;
const PAUSE_MAX: Duration = Duration::from_secs(60);

/// A share of the seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    /// From 1.
    pub number: u32,
    pub of: u32,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let parse = |(number, of): (&str, &str)| {
            Some(Shard { number: number.parse().ok()?, of: of.parse().ok()? })
        };
        let shard = text.split_once('/').and_then(parse);
        let shard =
            shard.filter(|shard| (1..=shard.of).contains(&shard.number) && shard.of <= SHARDS_MAX);
        shard.ok_or(format!("write it as I/N, with I from 1 to N, and N at most {SHARDS_MAX}"))
    }
}

/// The setup that `seed` tests.
///
/// Each round of seeds tests every setup once. A round starts at a setup drawn by SplitMix64's
/// finalizer, or else a shard could meet the same setup in every round. Stored campaigns rely on it.
pub fn setup_of(campaign: &Campaign, seed: u64) -> usize {
    let (place, setups) = (seed.wrapping_sub(campaign.seed), campaign.setups.len() as u64);
    let stir = |x: u64, shift: u32, factor: u64| (x ^ x >> shift).wrapping_mul(factor);
    let stirred = stir(stir(place / setups, 30, 0xbf58_476d_1ce4_e5b9), 27, 0x94d0_49bb_1331_11eb);
    let first = (stirred ^ stirred >> 31) % setups;
    ((first + place % setups) % setups) as usize
}

/// The runs that one shard has still to make.
pub struct Schedule {
    campaign: Campaign,
    shard: Shard,
    /// Places in the shard's own list.
    turns: std::ops::Range<u64>,
    done: BTreeSet<u64>,
    /// For each setup, until it has worked once.
    false_starts: Vec<Option<u32>>,
    errors_in_a_row: u32,
}

impl Schedule {
    /// Goes on after the `earlier` runs, up to `limit` in all. A seed that was cut off comes again.
    pub fn new(campaign: &Campaign, shard: Shard, limit: Option<u64>, earlier: &[Run]) -> Schedule {
        let finished = earlier.iter().filter(|run| run.ending != Ending::CutOff);
        let mut false_starts = vec![Some(0); campaign.setups.len()];
        for run in finished.clone().filter(|run| run.ending != Ending::Error) {
            false_starts[run.setup] = None;
        }
        Schedule {
            campaign: campaign.clone(),
            shard,
            turns: 0..limit.unwrap_or(u64::MAX),
            done: finished.map(|run| run.seed).collect(),
            false_starts,
            errors_in_a_row: 0,
        }
    }

    /// Takes note of a run, and says how long to wait before the next. Errors that go on, as when
    /// the machine is short of something, must not fill the night with runs.
    pub fn ended(&mut self, setup: usize, ending: Ending) -> Duration {
        if ending != Ending::Error {
            (self.false_starts[setup], self.errors_in_a_row) = (None, 0);
        } else if let Some(count) = &mut self.false_starts[setup] {
            *count += 1;
        } else {
            self.errors_in_a_row += 1;
        }
        Duration::from_secs((1 << self.errors_in_a_row.min(16)) / 4).min(PAUSE_MAX)
    }

    fn is_dropped(&self, setup: usize) -> bool {
        self.false_starts[setup] >= Some(FALSE_STARTS_MAX)
    }
}

impl Iterator for Schedule {
    /// A seed and its setup.
    type Item = (u64, usize);

    fn next(&mut self) -> Option<(u64, usize)> {
        while (0..self.false_starts.len()).any(|setup| !self.is_dropped(setup)) {
            let place =
                self.turns.next()? * u64::from(self.shard.of) + u64::from(self.shard.number - 1);
            let seed = self.campaign.seed.wrapping_add(place);
            let setup = setup_of(&self.campaign, seed);
            if !self.done.contains(&seed) && !self.is_dropped(setup) {
                return Some((seed, setup));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use linchpin_report::Setup;

    use super::*;

    fn schedule(setups: usize, number: u32, of: u32, limit: Option<u64>) -> Schedule {
        let setups = vec![Setup { store: String::new(), name: String::new() }; setups];
        let campaign =
            Campaign { format: 1, seed: 70, setups, shards: of, merged: false, parts: Vec::new() };
        Schedule::new(&campaign, Shard { number, of }, limit, &[])
    }

    #[test]
    fn shards_deal_out_the_unsharded_runs_and_each_meets_every_setup() {
        for (setups, shards) in (1..=8).flat_map(|setups| (1..=8).map(move |n| (setups, n))) {
            let each = 16 * setups as u64;
            let mut dealt = Vec::new();
            for number in 1..=shards {
                let runs = Vec::from_iter(schedule(setups, number, shards, Some(each)));
                let met = BTreeSet::from_iter(runs.iter().map(|run| run.1));
                assert_eq!(met.len(), setups, "shard {number}/{shards}");
                dealt.extend(runs);
            }
            dealt.sort_unstable();
            assert_eq!(
                dealt,
                Vec::from_iter(schedule(setups, 1, 1, Some(each * u64::from(shards))))
            );
            for round in dealt.chunks(setups) {
                assert_eq!(BTreeSet::from_iter(round.iter().map(|run| run.1)).len(), setups);
            }
        }
    }

    #[test]
    fn a_setup_that_never_starts_is_dropped_but_one_that_has_worked_is_only_slowed() {
        let mut runs = schedule(2, 1, 1, None);
        runs.ended(0, Ending::Pass);
        let (mut tries, mut pause) = ([0; 2], Duration::ZERO);
        for _ in 0..40 {
            let (_, setup) = runs.next().unwrap();
            tries[setup] += 1;
            pause = runs.ended(setup, Ending::Error);
        }
        assert_eq!((tries, pause), ([35, FALSE_STARTS_MAX], PAUSE_MAX));
        assert_eq!(runs.ended(0, Ending::Pass), Duration::ZERO);
    }
}
