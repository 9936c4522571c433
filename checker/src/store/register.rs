//! One key, as the search sees it.

use super::Effect;
use super::dense::UNSEEN;
use super::problem::Problem;
use crate::groups::Groups;
use crate::search::{Machine, Outlook, Role, Timeline};

/// How many returns ahead to look for a read that a string leads to.
const HORIZON: usize = 64;

pub(super) struct Register<'p> {
    problem: &'p Problem,
    has_overwrites: bool,
    /// By value, the spares that write it and those that expect it; then the spares that append.
    spares_to: Groups<u32>,
    spares_from: Groups<u32>,
    appending_spares: Vec<u32>,
    /// By value, those that an append can turn into it.
    stems: Groups<u32>,
}

/// The values from which the due operation can be reached.
#[derive(Default)]
pub(super) struct Goal {
    position: u32,
    due: Option<Effect>,
    /// The nearest first.
    values: Vec<u32>,
    /// By value.
    steps: Vec<Option<u32>>,
}

impl<'p> Register<'p> {
    pub fn new(problem: &'p Problem) -> Self {
        let effect = |op: u32| problem.accesses.items[op as usize].effect;
        let (values, spares) = (problem.is_unique.len(), problem.timeline.spares());
        let index = |value: fn(Effect) -> Option<u32>| {
            Groups::new(values, spares.clone().filter_map(|op| Some((value(effect(op))?, op))))
        };
        let mut effects = problem.accesses.items.iter().map(|access| access.effect);
        let appends = |&op: &u32| matches!(effect(op), Effect::Append(_));
        Register {
            problem,
            has_overwrites: effects.any(|effect| matches!(effect, Effect::Write(_))),
            spares_to: index(Effect::writes),
            spares_from: index(Effect::needs),
            appending_spares: spares.clone().filter(appends).collect(),
            stems: Groups::new(values, problem.joins.iter().map(|(&(from, _), &to)| (to, from))),
        }
    }

    fn has_mismatch(&self) -> bool {
        self.problem.has_mismatch[0]
    }

    fn called<'a>(&self, spares: &'a [u32], now: u32) -> &'a [u32] {
        &spares[..spares.partition_point(|&spare| self.timeline().call(spare) < now)]
    }
}

impl Machine for Register<'_> {
    type State = u32;
    type Effect = Effect;
    type Goal = Goal;

    fn timeline(&self) -> &Timeline {
        &self.problem.timeline
    }

    fn initial(&self) -> u32 {
        self.problem.initial[0]
    }

    #[inline]
    fn role(&self, op: u32) -> Role {
        match self.effect(op) {
            Effect::Read(_) | Effect::Differs(_) => Role::Observer,
            Effect::Write(_) => Role::Overwrite,
            Effect::Append(_) => Role::Total,
            Effect::Cas(..) => Role::Update,
        }
    }

    fn has_overwrites(&self) -> bool {
        self.has_overwrites
    }

    #[inline]
    fn effect(&self, op: u32) -> Effect {
        self.problem.accesses.items[op as usize].effect
    }

    #[inline]
    fn is_legal(&self, &value: &u32, op: u32) -> bool {
        self.effect(op).accepts(value)
    }

    #[inline]
    fn apply(&self, value: &mut u32, op: u32) {
        *value = self.problem.step(*value, self.effect(op)).unwrap_or(*value);
    }

    #[inline]
    fn strands(&self, &value: &u32, op: Option<u32>, outlook: Outlook) -> Option<u32> {
        self.problem.dependants(value, outlook).find(|&other| Some(other) != op)
    }

    fn is_astray(&self, &value: &u32, due: u32) -> bool {
        let soon = (due + 1..self.timeline().end()).take(HORIZON);
        let mut needed = soon.filter_map(|op| self.effect(op).needs()).take(6);
        self.is_thrifty() && !needed.any(|needed| self.problem.prefixes.leads(value, needed))
    }

    /// Appends of the same few strings can spell anything.
    fn is_thrifty(&self) -> bool {
        !self.problem.joins.is_empty()
    }

    /// An append that spoils the value now can as well spoil it later, or hide.
    fn can_wait(&self, &value: &u32, op: u32) -> bool {
        self.role(op) == Role::Total
            && !self.has_mismatch()
            && self.problem.step(value, self.effect(op)) == Some(UNSEEN)
    }

    /// A breadth-first search backward from the value that `due` needs.
    fn aim(&self, goal: &mut Goal, _: &u32, due: u32, outlook: Outlook) {
        let Goal { values, steps, .. } = goal;
        steps.resize(self.problem.is_unique.len(), None);
        values.drain(..).for_each(|value| steps[value as usize] = None);
        (goal.position, goal.due) = (due, Some(self.effect(due)));
        let Some(needed) = self.effect(due).needs() else { return };
        let appends = if self.problem.joins.is_empty() {
            0
        } else {
            let spares = self.called(&self.appending_spares, outlook.now);
            let pending = outlook.pending.iter().filter(|&&op| self.role(op) == Role::Total);
            if spares.is_empty() { pending.count() as u32 } else { u32::MAX }
        };
        values.push(needed);
        steps[needed as usize] = Some(0);
        let mut next = 0;
        while let Some(&to) = values.get(next) {
            let further = steps[to as usize].map_or(0, |steps| steps + 1);
            let ops = outlook.pending.iter().chain(self.called(&self.spares_to[to], outlook.now));
            let swaps = ops.filter_map(|&op| match self.effect(op) {
                Effect::Cas(old, new) if new == to => Some(old),
                _ => None,
            });
            let room = appends.saturating_add(outlook.pending.len() as u32);
            let stems = if appends > 0 && further <= room { &self.stems[to] } else { &[] };
            for from in swaps.chain(stems.iter().copied()) {
                if steps[from as usize].is_none() {
                    steps[from as usize] = Some(further);
                    values.push(from);
                }
            }
            next += 1;
        }
    }

    fn distance(&self, goal: &Goal, &value: &u32, op: u32) -> Option<u32> {
        let after = self.problem.step(value, self.effect(op))?;
        match goal.due? {
            Effect::Read(_) | Effect::Cas(..) => goal.steps[after as usize],
            Effect::Differs(other) if after == other => Some(2),
            Effect::Differs(_) => Some(u32::from(after != UNSEEN)),
            Effect::Append(_) if self.role(op) == Role::Update => Some(1),
            Effect::Append(_) if after == UNSEEN && !self.has_mismatch() => None,
            Effect::Append(_) => Some(if self.is_astray(&after, goal.position) { 5 } else { 1 }),
            Effect::Write(_) => None,
        }
    }

    fn spares(&self, goal: &Goal, &value: &u32, now: u32, out: &mut Vec<u32>) {
        if let Some(Effect::Differs(_) | Effect::Append(_)) = goal.due {
            let timeline = self.timeline();
            return out.extend(timeline.spares().take_while(|&spare| timeline.call(spare) < now));
        }
        out.extend(self.called(&self.spares_from[value], now));
        out.extend(self.called(&self.appending_spares, now));
        let writers = goal.values.iter().flat_map(|&to| self.called(&self.spares_to[to], now));
        out.extend(writers.filter(|&&spare| self.role(spare) == Role::Overwrite));
    }
}
