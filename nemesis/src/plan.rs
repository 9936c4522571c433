//! Decides which episode comes next. Pure: the same seed and the same outcomes give the same plan.
//!
//! This is stride scheduling with noise. Every episode gets its turn before any gets many, which
//! independent draws would not ensure within a minute.

use std::collections::BTreeSet;

use linchpin_cluster::Capability;
use linchpin_histories::Fault;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::episode::step::{Sign, Step};
use crate::{Episode, Kind};

/// An episode with its choices made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    /// It holds no `one_of`.
    pub episode: Episode,
    /// Draws its nodes and its times.
    pub seed: u64,
}

/// An episode as planned and as applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Played {
    /// What was meant.
    pub planned: Planned,
    /// Seconds into the run.
    pub began: f64,
    /// The election time, in seconds, that its times were scaled to.
    pub election_time: f64,
    /// Whether every wait in it was met.
    pub reached: bool,
    /// What was done.
    pub faults: Vec<(Kind, Fault)>,
}

/// `plan.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The version of this layout: [`Plan::FORMAT`].
    pub format: u32,
    /// In order.
    pub episodes: Vec<Played>,
}

impl Plan {
    /// The version that this release writes.
    pub const FORMAT: u32 = 1;
}

/// An endless source of episodes.
#[derive(Debug)]
pub struct Planner {
    rng: ChaCha8Rng,
    entries: Vec<Entry>,
    /// Kinds of fault that no episode has held yet.
    unplanned: BTreeSet<Kind>,
    last: Option<usize>,
}

#[derive(Debug)]
struct Entry {
    episode: Episode,
    /// This seed's taste: how long the episode waits between turns.
    stride: f64,
    turn: f64,
}

impl Planner {
    /// Plans with what `kinds`, `allows` and the number of voters leave of `episodes`.
    pub fn new(
        episodes: &[Episode],
        kinds: &BTreeSet<Kind>,
        allows: impl Fn(Capability) -> bool,
        voters: u32,
        seed: u64,
    ) -> Planner {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let possible = |step: &Step| {
            step.kind().is_none_or(|kind| kinds.contains(&kind)) && step.needs().is_none_or(&allows)
        };
        let mut unplanned = BTreeSet::new();
        let mut entries = Vec::new();
        for episode in episodes.iter().filter(|episode| episode.min_voters <= voters) {
            let Some(steps) = restrict(&episode.steps, &episode.optional, &possible) else {
                continue;
            };
            let held = kinds_in(&steps);
            if held.is_empty() || episode.even_voters && !kinds.contains(&Kind::Member) {
                continue;
            }
            unplanned.extend(held);
            let stride = rng.random_range(0.75..1.25) / f64::from(episode.weight);
            let episode = Episode { steps, ..episode.clone() };
            entries.push(Entry { episode, stride, turn: stride * rng.random::<f64>() });
        }
        Planner { rng, entries, unplanned, last: None }
    }

    /// The kinds of fault that it can plan.
    pub fn kinds(&self) -> BTreeSet<Kind> {
        self.entries.iter().flat_map(|entry| kinds_in(&entry.episode.steps)).collect()
    }

    /// The last episode did not get where it was going, so its next turn comes sooner.
    pub fn missed(&mut self) {
        if let Some(entry) = self.last.map(|last| &mut self.entries[last]) {
            entry.turn -= entry.stride / 4.0;
        }
    }
}

impl Iterator for Planner {
    type Item = Planned;

    /// First an election is timed, then each kind of fault is used; then all take their turns.
    fn next(&mut self) -> Option<Planned> {
        let drafts: Vec<Vec<Step>> =
            self.entries.iter().map(|entry| choose(&entry.episode.steps, &mut self.rng)).collect();
        let can_wait = |steps: &[Step]| match self.last {
            None => !times_an_election(steps),
            Some(_) => kinds_in(steps).is_disjoint(&self.unplanned),
        };
        let rank = |i: usize| (can_wait(&drafts[i]), self.entries[i].turn);
        let next =
            (0..drafts.len()).reduce(|best, i| if rank(i) < rank(best) { i } else { best })?;
        let entry = &mut self.entries[next];
        entry.turn += entry.stride * self.rng.random_range(0.75..1.25);
        let episode = Episode { steps: drafts[next].clone(), ..entry.episode.clone() };
        self.unplanned = &self.unplanned - &episode.kinds();
        self.last = Some(next);
        // Small enough for any reader of JSON.
        Some(Planned { episode, seed: self.rng.random::<u32>().into() })
    }
}

/// Slow links would spoil the timing.
fn times_an_election(steps: &[Step]) -> bool {
    let awaits = |step: &Step| matches!(step, Step::Await { what: Sign::Election, .. });
    steps.iter().any(awaits) && !kinds_in(steps).contains(&Kind::Delay)
}

/// `steps` without what is impossible, unless that leaves out something essential.
fn restrict(
    steps: &[Step],
    optional: &[Kind],
    possible: &impl Fn(&Step) -> bool,
) -> Option<Vec<Step>> {
    let mut kept = Vec::new();
    for step in steps {
        match step {
            Step::OneOf { choices } => {
                let choices: Vec<_> =
                    choices.iter().filter_map(|c| restrict(c, optional, possible)).collect();
                kept.push((!choices.is_empty()).then_some(Step::OneOf { choices })?);
            }
            _ if possible(step) => kept.push(step.clone()),
            _ if step.kind().is_some_and(|kind| optional.contains(&kind)) => {}
            _ => return None,
        }
    }
    Some(kept)
}

fn kinds_in(steps: &[Step]) -> BTreeSet<Kind> {
    let kinds = |step: &Step| match step {
        Step::OneOf { choices } => choices.iter().flat_map(|choice| kinds_in(choice)).collect(),
        _ => Vec::from_iter(step.kind()),
    };
    steps.iter().flat_map(kinds).collect()
}

fn choose(steps: &[Step], rng: &mut impl Rng) -> Vec<Step> {
    let mut chosen = Vec::new();
    for step in steps {
        match step {
            Step::OneOf { choices } => {
                chosen.extend(
                    choices.choose(rng).map(|steps| choose(steps, rng)).unwrap_or_default(),
                );
            }
            _ => chosen.push(step.clone()),
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::BUILT_IN;

    fn planner(kinds: &[Kind], voters: u32, seed: u64) -> Planner {
        let episodes = Episode::parse("built-in", BUILT_IN).unwrap();
        Planner::new(&episodes, &kinds.iter().copied().collect(), |_| true, voters, seed)
    }

    #[test]
    fn a_seed_fixes_the_plan() {
        let plan = |seed| planner(Kind::value_variants(), 3, seed).take(30).collect::<Vec<_>>();
        assert_eq!(plan(1), plan(1));
        assert_ne!(plan(1), plan(2));
    }

    #[test]
    fn any_choice_of_kinds_yields_those_kinds_early_and_no_others() {
        for mask in 0..64 {
            let all = Kind::value_variants().iter().enumerate();
            let kinds: Vec<Kind> =
                all.filter(|(i, _)| mask >> i & 1 == 1).map(|(_, &k)| k).collect();
            let planned = |count| -> Vec<Kind> {
                let episodes = planner(&kinds, 3, mask).take(count);
                let kinds: BTreeSet<Kind> = episodes.flat_map(|p| p.episode.kinds()).collect();
                kinds.into_iter().collect()
            };
            assert_eq!(planned(8), kinds);
            assert_eq!(planned(50), kinds);
        }
    }

    #[test]
    fn the_first_episode_times_an_election() {
        for seed in 0..50 {
            let first = planner(Kind::value_variants(), 3, seed).next().unwrap().episode;
            assert!(times_an_election(&first.steps), "{}", first.name);
        }
    }

    #[test]
    fn no_episode_starves() {
        for seed in 0..10 {
            let planner = planner(Kind::value_variants(), 3, seed);
            let (count, weight) =
                (planner.entries.len(), planner.entries.iter().map(|e| e.episode.weight));
            let turns = 2 * weight.sum::<u32>() as usize;
            let names: BTreeSet<String> = planner.take(turns).map(|p| p.episode.name).collect();
            assert_eq!(names.len(), count);
        }
    }

    #[test]
    fn one_node_can_still_be_paused_and_killed() {
        let kinds = [Kind::Pause, Kind::Kill];
        assert_eq!(planner(&kinds, 1, 0).kinds(), kinds.into());
    }
}
