//! Several keys, as the search sees them.

use rustc_hash::FxHashSet;

use super::Access;
use super::problem::Problem;
use crate::search::{Machine, Outlook, Role, Timeline};
use crate::shared_array::SharedArray;

/// The price of placing an operation that the due one is not known to wait for.
const UNASKED: u32 = 4;

pub(super) struct Txns<'p> {
    problem: &'p Problem,
    /// By unique value, the latest call of an operation that needs it.
    needed_until: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Goal {
    /// The due operation, those that it waits for, those that they wait for, and so on.
    awaited: Vec<u32>,
    /// The values that those need and do not find.
    missing: FxHashSet<u32>,
    /// The keys that open operations tie to the due one. Nothing, if time-outs might tie any.
    keys: FxHashSet<u32>,
}

impl<'p> Txns<'p> {
    pub fn new(problem: &'p Problem) -> Self {
        let latest =
            |value| problem.needers[value].iter().map(|&op| problem.timeline.call(op)).max();
        let values = 0..problem.needers.count() as u32;
        Txns { problem, needed_until: values.map(|value| latest(value).unwrap_or(0)).collect() }
    }

    /// The unplaced operations that must precede `op` because of what it writes: those that need
    /// a value that it replaces, and those that would replace its own value too early.
    fn obstacles(
        &self,
        state: &SharedArray,
        op: u32,
        outlook: Outlook,
    ) -> impl Iterator<Item = u32> {
        let writes = self.effect(op).iter().filter(|access| access.effect.mutates());
        let obstacles = writes.flat_map(move |&Access { key, effect }| {
            let until = effect.writes().map_or(0, |value| self.needed_until[value as usize]);
            let early =
                outlook.pending.iter().take_while(move |&&op| self.timeline().done(op) < until);
            let rivals = early.copied().filter(move |&rival| {
                self.effect(rival).iter().any(|access| access.key == key && access.effect.mutates())
            });
            self.problem.dependants(state.get(key as usize), outlook).chain(rivals)
        });
        obstacles.filter(move |&other| other != op)
    }

    fn supplies(&self, op: u32, missing: &FxHashSet<u32>) -> bool {
        self.effect(op).iter().filter_map(|a| a.effect.writes()).any(|new| missing.contains(&new))
    }

    fn tie_keys(&self, keys: &mut FxHashSet<u32>, due: u32, outlook: Outlook) {
        keys.clear();
        if self.timeline().has_spares(outlook.now) {
            return;
        }
        let keys_of = |op: u32| self.effect(op).iter().map(|access| access.key);
        keys.extend(keys_of(due));
        let mut count = 0;
        while std::mem::replace(&mut count, keys.len()) < keys.len() {
            for &op in outlook.pending {
                if keys_of(op).any(|key| keys.contains(&key)) {
                    keys.extend(keys_of(op));
                }
            }
        }
    }
}

impl<'p> Machine for Txns<'p> {
    type State = SharedArray;
    type Effect = &'p [Access];
    type Goal = Goal;

    fn timeline(&self) -> &Timeline {
        &self.problem.timeline
    }

    fn initial(&self) -> SharedArray {
        let mut state = SharedArray::zeros(self.problem.initial.len());
        self.problem.initial.iter().enumerate().for_each(|(key, &value)| state.set(key, value));
        state
    }

    fn role(&self, op: u32) -> Role {
        let mutates = self.effect(op).iter().any(|access| access.effect.mutates());
        if mutates { Role::Update } else { Role::Observer }
    }

    fn has_overwrites(&self) -> bool {
        false
    }

    fn effect(&self, op: u32) -> &'p [Access] {
        &self.problem.accesses[op]
    }

    fn is_legal(&self, state: &SharedArray, op: u32) -> bool {
        let step =
            |access: &Access| self.problem.step(state.get(access.key as usize), access.effect);
        self.effect(op).iter().all(|access| step(access).is_some())
    }

    fn apply(&self, state: &mut SharedArray, op: u32) {
        for &Access { key, effect } in self.effect(op).iter().filter(|a| a.effect.mutates()) {
            let old = state.get(key as usize);
            state.set(key as usize, self.problem.step(old, effect).unwrap_or(old));
        }
    }

    fn state_bytes(&self, state: &SharedArray) -> usize {
        4 * state.bytes_per_change()
    }

    fn strands(&self, state: &SharedArray, op: Option<u32>, outlook: Outlook) -> Option<u32> {
        self.obstacles(state, op?, outlook).next()
    }

    fn aim(&self, goal: &mut Goal, state: &SharedArray, due: u32, outlook: Outlook) {
        let Goal { awaited, missing, keys } = goal;
        self.tie_keys(keys, due, outlook);
        missing.clear();
        *awaited = vec![due];
        let mut next = 0;
        while let Some(&op) = awaited.get(next) {
            let lacks = |access: &Access| {
                access.effect.needs().filter(|&value| state.get(access.key as usize) != value)
            };
            let count = missing.len();
            missing.extend(self.effect(op).iter().filter_map(lacks));
            let pending = if missing.len() > count { outlook.pending } else { &[] };
            let suppliers = pending.iter().copied().filter(|&op| self.supplies(op, missing));
            for other in suppliers.chain(self.obstacles(state, op, outlook)) {
                if self.timeline().call(other) < outlook.now && !awaited.contains(&other) {
                    awaited.push(other);
                }
            }
            next += 1;
        }
    }

    fn distance(&self, goal: &Goal, _: &SharedArray, op: u32) -> Option<u32> {
        if goal.awaited.contains(&op) || self.supplies(op, &goal.missing) {
            return Some(0);
        }
        let is_tied = goal.keys.is_empty() || goal.keys.contains(&self.effect(op)[0].key);
        is_tied.then_some(UNASKED)
    }
}
