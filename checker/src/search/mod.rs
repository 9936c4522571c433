//! The search: Wing and Gong's, as a beam that widens where it gets stuck.
//!
//! It walks the returns in order, with a *frontier* of configurations. Mostly that is a single
//! one, and the walk is greedy. Where the frontier dies, the search goes back and walks that
//! stretch again with a wider one, further back and wider each time. A walk from the start that
//! never had to leave out a configuration has tried everything, and its death refutes the history.

mod config;
mod expand;
mod greedy;
mod machine;
mod timeline;

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::budget::{Budget, Stop};
use config::{Config, Snapshot};
use expand::Expander;
pub use machine::Role;
pub(crate) use machine::{Machine, Outlook};
pub(crate) use timeline::Timeline;

/// The fewest returns between two snapshots.
const SNAPSHOT_EVERY: u32 = 16;
/// Returns between two reports of progress.
const PROGRESS_EVERY: u32 = 1 << 14;

/// What a search found.
#[derive(Debug)]
pub(crate) enum Answer {
    /// An order that explains the history.
    Order(Vec<u32>),
    /// There is none. The events at these times are close to the reason.
    Refuted(Vec<u32>),
}

/// Called, with ever more effort, while the search is stuck near the events at some times. It may
/// spend that effort on refuting the history another way, and then gives times as a refutation does.
pub(crate) type OnStall<'a> =
    &'a mut dyn FnMut(&[u32], u64, &mut Budget) -> Result<Option<Vec<u32>>, Stop>;

/// Where a walk died.
struct Death<S> {
    position: u32,
    /// The last snapshot of its best configuration.
    past: Rc<Snapshot<S>>,
    stranded: Option<u32>,
    /// Whether it had left out no configuration.
    is_exhaustive: bool,
}

type Walked<S> = Result<Config<S>, Death<S>>;

struct Search<'m, M: Machine> {
    machine: &'m M,
    expander: Expander<'m, M>,
    /// The bytes of all snapshots.
    ledger: Rc<Cell<usize>>,
    next: Vec<Config<M::State>>,
}

/// Looks for an order of the machine's operations, as subscripts of the timeline's given spans.
pub(crate) fn search<M: Machine>(
    machine: &M,
    budget: &mut Budget,
    on_stall: OnStall,
) -> Result<Answer, Stop> {
    let timeline = machine.timeline();
    let expander = Expander::new(machine);
    let mut search = Search { machine, expander, ledger: Rc::default(), next: Vec::new() };
    let (mut config, mut position) = (Config::initial(machine), 0);
    config.snapshot(machine, 0, &search.ledger);
    while position < timeline.end() {
        let until = timeline.end().min(position + PROGRESS_EVERY);
        (config, position) = match search.walk(config, position, until, 1, budget)? {
            Ok(config) => (config, until),
            Err(death) => match search.recover(death, budget, on_stall)? {
                Ok(recovered) => recovered,
                Err(times) => return Ok(Answer::Refuted(times)),
            },
        };
        budget.passed(position as usize);
    }
    Ok(Answer::Order(timeline.sources(config.order())))
}

impl<M: Machine> Search<'_, M> {
    /// Gets past a death, to a configuration and its position, or refutes the history.
    #[allow(clippy::type_complexity)]
    fn recover(
        &mut self,
        mut death: Death<M::State>,
        budget: &mut Budget,
        on_stall: OnStall,
    ) -> Result<Result<(Config<M::State>, u32), Vec<u32>>, Stop> {
        let timeline = self.machine.timeline();
        // No walk from a snapshot at or after this position can get further.
        let mut hopeless = u32::MAX;
        let mut effort: u64 = 64;
        loop {
            let spent = budget.spent();
            let mut from = death.past.clone();
            let mut back = 8;
            while back <= effort / 2 {
                while u64::from(death.position - from.position) < back
                    && let Some(earlier) = from.config.past.clone()
                {
                    from = earlier;
                }
                let width = (effort / back) as usize;
                if from.position < hopeless {
                    let until = timeline.end().min(death.position + 8);
                    let before = budget.spent();
                    let died =
                        match self.walk(from.resume(), from.position, until, width, budget)? {
                            Ok(config) => return Ok(Ok((config, until))),
                            Err(died) => died,
                        };
                    let cost = budget.spent() - before;
                    if died.is_exhaustive && died.position <= death.position {
                        hopeless = from.position;
                    }
                    if from.position == 0 && self.refutes(&died, &from, width, cost, budget)? {
                        let last = if died.position >= death.position { &died } else { &death };
                        return Ok(Err(self.times(last)));
                    }
                    if died.position > death.position {
                        (death, hopeless) = (died, u32::MAX);
                        break;
                    }
                }
                if from.position == 0 {
                    break;
                }
                back *= 4;
            }
            let (times, worth) = (self.times(&death), effort.max(budget.spent() - spent));
            let refute = |budget: &mut Budget| on_stall(&times, worth, budget);
            if let Some(times) = budget.holding(self.ledger.get(), refute)? {
                return Ok(Err(times));
            }
            effort = effort.saturating_mul(4);
        }
    }

    /// Whether a death on a walk from the start refutes the history. Counting time-outs can swell
    /// the frontier, so an inexhaustive walk is repeated with time-outs that never run out.
    /// That can also reach endless states, so it may take only a few times the first walk's `cost`.
    fn refutes(
        &mut self,
        death: &Death<M::State>,
        start: &Rc<Snapshot<M::State>>,
        width: usize,
        cost: u64,
        budget: &mut Budget,
    ) -> Result<bool, Stop> {
        if death.is_exhaustive || self.machine.timeline().spares().is_empty() {
            return Ok(death.is_exhaustive);
        }
        self.expander.reusable = true;
        let until = self.machine.timeline().end().min(death.position + 8);
        let walked = budget.attempt(4 * cost, |b| self.walk(start.resume(), 0, until, width, b));
        self.expander.reusable = false;
        Ok(matches!(walked?, Some(Err(Death { is_exhaustive: true, .. }))))
    }

    fn times(&self, death: &Death<M::State>) -> Vec<u32> {
        let ops = [death.position].into_iter().chain(death.stranded);
        ops.map(|op| self.machine.timeline().done(op)).collect()
    }

    /// Walks from one position to another with at most `width` configurations, and gives the best.
    fn walk(
        &mut self,
        config: Config<M::State>,
        from: u32,
        until: u32,
        width: usize,
        budget: &mut Budget,
    ) -> Result<Walked<M::State>, Stop> {
        let (machine, timeline) = (self.machine, self.machine.timeline());
        let start = from.checked_sub(1).map_or(0, |last| timeline.done(last));
        let mut called = timeline.by_call.partition_point(|&op| timeline.call(op) < start);
        let mut snapshot_at = config.past.as_ref().map_or(0, |past| past.position) + SNAPSHOT_EVERY;
        let (mut frontier, mut is_exhaustive) = (vec![config], width > 1);
        for due in from..until {
            if due >= snapshot_at {
                frontier.iter_mut().for_each(|config| config.snapshot(machine, due, &self.ledger));
                snapshot_at = due + SNAPSHOT_EVERY + frontier[0].pending.len() as u32 / 8;
                budget.spend(SNAPSHOT_EVERY as usize * frontier.len() / 4)?;
                budget.fits(self.ledger.get())?;
            }
            let now = timeline.done(due);
            while let Some(&op) = timeline.by_call.get(called)
                && timeline.call(op) < now
            {
                frontier.iter_mut().for_each(|config| config.admit(machine, op));
                called += 1;
            }
            if !frontier.iter().any(|config| config.owes(due)) {
                continue;
            }
            let best = &mut frontier[0];
            if width == 1 && greedy::step(machine, best, now, &timeline.by_call[called..]) {
                continue;
            }
            let past = best.past.clone().expect("every walk starts from a snapshot or after one");
            self.expander.stranded = None;
            is_exhaustive &= self.advance(&mut frontier, due, width, budget)?;
            if frontier.is_empty() {
                let stranded = self.expander.stranded;
                return Ok(Err(Death { position: due, past, stranded, is_exhaustive }));
            }
        }
        Ok(Ok(frontier.swap_remove(0)))
    }

    /// Moves the frontier past the return of `due`. Tells whether nothing was left out.
    fn advance(
        &mut self,
        frontier: &mut Vec<Config<M::State>>,
        due: u32,
        width: usize,
        budget: &mut Budget,
    ) -> Result<bool, Stop> {
        let wanted = if width == 1 { 1 } else { 4 * width / frontier.len() };
        let bytes = self.ledger.get() + frontier.len() * frontier[0].bytes(self.machine);
        let mut is_exhaustive = true;
        self.next.clear();
        for config in frontier.drain(..) {
            if config.owes(due) {
                is_exhaustive &=
                    self.expander.expand(config, wanted, &mut self.next, bytes, budget)?;
            } else {
                self.next.push(config);
            }
        }
        if self.next.len() <= 1 {
            frontier.append(&mut self.next);
            return Ok(is_exhaustive);
        }
        Ok(self.select(frontier, due, width, budget)? && is_exhaustive)
    }

    /// Fills the frontier with the cheapest of `next` that no other dominates. Tells whether all
    /// of those had room.
    fn select(
        &mut self,
        frontier: &mut Vec<Config<M::State>>,
        due: u32,
        width: usize,
        budget: &mut Budget,
    ) -> Result<bool, Stop> {
        let machine = self.machine;
        let appraise = |config: &Config<M::State>| {
            let (cost, hash) = config.appraise(machine);
            (cost + (i64::from(machine.is_astray(&config.state, due)) << 37), hash)
        };
        let mut ranked: Vec<_> = self.next.iter().map(appraise).zip(0..).collect();
        ranked.sort_by_key(|&((cost, _), _)| cost);
        let mut next: Vec<_> = self.next.drain(..).map(Some).collect();
        let (mut latest_by_hash, mut twins) = (FxHashMap::default(), Vec::new());
        for ((_, hash), at) in ranked {
            let config = next[at].take().expect("each is ranked once");
            let twin = latest_by_hash.get(&hash).copied();
            let mut compared = 0;
            let is_dominated = std::iter::successors(twin, |&at: &usize| twins[at])
                .inspect(|_| compared += 1)
                .any(|rival| frontier[rival].dominates(&config, machine));
            budget.spend(compared / 8)?;
            if is_dominated {
                continue;
            } else if frontier.len() == width {
                return Ok(false);
            }
            latest_by_hash.insert(hash, frontier.len());
            twins.push(twin);
            frontier.push(config);
        }
        Ok(true)
    }
}
