//! A configuration: one way to have placed every operation that has returned.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::rc::Rc;

use rustc_hash::FxHasher;

use super::{Machine, Outlook, Role, Timeline};
use crate::shared_array::SharedArray;

/// Where a placed operation goes in the order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// At the end.
    Last(u32),
    /// At the end, as the new cover.
    Cover(u32),
    /// Just before the cover.
    Hidden(u32),
}

/// Its size follows the number of open operations, not the length of the history.
#[derive(Clone)]
pub(super) struct Config<S> {
    pub state: S,
    /// The open operations that are not placed, in order of return.
    pub pending: Vec<u32>,
    /// When the *cover*, the last overwrite, was placed. Whatever was called earlier can still
    /// hide just before it.
    pub cover: u32,
    pub spent: Spent,
    /// The moves since `past`.
    pub moves: Vec<Move>,
    pub past: Option<Rc<Snapshot<S>>>,
}

/// The time-outs that a configuration has placed.
#[derive(Clone)]
pub(super) struct Spent {
    total: u32,
    counts: SharedArray,
    /// How many of those were called since the cover, for each spare that has any.
    fresh: Vec<(u32, u32)>,
}

/// A configuration to come back to.
pub(super) struct Snapshot<S> {
    pub position: u32,
    pub config: Config<S>,
    bytes: usize,
    ledger: Rc<Cell<usize>>,
}

impl<S: Clone + Eq + Hash> Config<S> {
    pub fn initial(machine: &impl Machine<State = S>) -> Self {
        let counts = SharedArray::zeros(machine.timeline().spares().len());
        Config {
            state: machine.initial(),
            pending: Vec::new(),
            cover: 0,
            spent: Spent { total: 0, counts, fresh: Vec::new() },
            moves: Vec::new(),
            past: None,
        }
    }

    pub fn outlook(&self, now: u32) -> Outlook<'_> {
        Outlook { now, pending: &self.pending }
    }

    pub fn owes(&self, due: u32) -> bool {
        self.pending.first() == Some(&due)
    }

    /// Takes in an operation that has just been called.
    pub fn admit(&mut self, machine: &impl Machine<State = S>, op: u32) {
        if machine.role(op) == Role::Observer && machine.is_legal(&self.state, op) {
            self.moves.push(Move::Last(op));
        } else {
            let later = self.pending.iter().rev().take_while(|&&other| other > op).count();
            self.pending.insert(self.pending.len() - later, op);
        }
    }

    /// Places a legal operation at the end, and then every observer that has become legal.
    pub fn place(&mut self, machine: &impl Machine<State = S>, op: u32, now: u32) {
        self.strike(op);
        machine.apply(&mut self.state, op);
        if machine.role(op) == Role::Overwrite {
            self.cover = now;
            self.spent.fresh.clear();
            self.moves.push(Move::Cover(op));
        } else {
            self.moves.push(Move::Last(op));
        }
        let Config { state, pending, moves, .. } = self;
        pending.retain(|&op| {
            let taken = machine.role(op) == Role::Observer && machine.is_legal(state, op);
            moves.extend(taken.then_some(Move::Last(op)));
            !taken
        });
    }

    /// Like [`Config::place`], but just before the cover, where the state is `hidden`.
    pub fn hide(&mut self, machine: &impl Machine<State = S>, hidden: &mut S, op: u32) {
        self.bury(op);
        machine.apply(hidden, op);
        let Config { pending, moves, cover, .. } = self;
        pending.retain(|&op| {
            let taken = machine.role(op) == Role::Observer
                && machine.is_legal(hidden, op)
                && machine.timeline().call(op) < *cover;
            moves.extend(taken.then_some(Move::Hidden(op)));
            !taken
        });
    }

    /// Places `op` just before the cover, unobserved.
    pub fn bury(&mut self, op: u32) {
        self.strike(op);
        self.moves.push(Move::Hidden(op));
    }

    fn strike(&mut self, op: u32) {
        if let Some(at) = self.pending.iter().position(|&other| other == op) {
            self.pending.remove(at);
        }
    }

    /// Whether a pending operation can be buried whenever it returns.
    fn is_optional(&self, machine: &impl Machine, op: u32) -> bool {
        matches!(machine.role(op), Role::Overwrite | Role::Total)
            && machine.timeline().call(op) < self.cover
    }

    /// Whether every way on from `other` is also one from here.
    pub fn dominates(&self, other: &Self, machine: &impl Machine) -> bool {
        if self.cover < other.cover || self.spent.total > other.spent.total {
            return false;
        }
        let (mut ours, mut theirs) = (&self.pending[..], &other.pending[..]);
        loop {
            match (ours.first(), theirs.first()) {
                (None, None) => {
                    return self.state == other.state && self.spent.within(&other.spent);
                }
                (Some(a), Some(b)) if a == b => (ours, theirs) = (&ours[1..], &theirs[1..]),
                (Some(&a), b) if b.is_none_or(|&b| a < b) && self.is_optional(machine, a) => {
                    ours = &ours[1..];
                }
                (a, Some(&b)) if a.is_none_or(|&a| b < a) && machine.role(b) == Role::Observer => {
                    theirs = &theirs[1..];
                }
                _ => return false,
            }
        }
    }

    /// A cost, lower for a configuration that dominates, and a hash that the two share.
    pub fn appraise(&self, machine: &impl Machine) -> (i64, u64) {
        let mut hasher = FxHasher::default();
        self.state.hash(&mut hasher);
        let mut cost = 64 * i64::from(self.spent.total);
        for &op in &self.pending {
            cost += match machine.role(op) {
                Role::Observer => 4,
                Role::Update => {
                    hasher.write_u32(op);
                    6
                }
                _ if self.is_optional(machine, op) => -3,
                _ => -2,
            };
        }
        ((cost << 32) - i64::from(self.cover), hasher.finish())
    }

    pub fn bytes(&self, machine: &impl Machine<State = S>) -> usize {
        size_of::<Snapshot<S>>()
            + 64
            + size_of::<u32>() * self.pending.capacity()
            + size_of::<Move>() * self.moves.capacity()
            + size_of_val(&self.spent.fresh[..])
            + self.spent.total.min(1) as usize * self.spent.counts.bytes_per_change()
            + machine.state_bytes(&self.state)
    }

    /// Keeps a copy to come back to. `ledger` counts the bytes of all that are kept.
    pub fn snapshot(
        &mut self,
        machine: &impl Machine<State = S>,
        position: u32,
        ledger: &Rc<Cell<usize>>,
    ) {
        let config = self.clone();
        self.moves.clear();
        let bytes = config.bytes(machine);
        ledger.set(ledger.get() + bytes);
        self.past = Some(Rc::new(Snapshot { position, config, bytes, ledger: ledger.clone() }));
    }

    /// Everything placed, in the order in which it took effect.
    pub fn order(&self) -> Vec<u32> {
        let lineage = std::iter::successors(Some(self), |c| c.past.as_ref().map(|p| &p.config));
        // Backward, a hidden operation waits until its cover has gone by.
        let (mut order, mut hidden) = (Vec::new(), Vec::new());
        for &next in lineage.flat_map(|config| config.moves.iter().rev()) {
            match next {
                Move::Hidden(op) => hidden.push(op),
                Move::Last(op) | Move::Cover(op) => order.push(op),
            }
            if !hidden.is_empty() && matches!(next, Move::Cover(_)) {
                order.append(&mut hidden);
            }
        }
        order.reverse();
        order
    }
}

impl<S: Clone> Snapshot<S> {
    pub fn resume(self: &Rc<Self>) -> Config<S> {
        Config { moves: Vec::new(), past: Some(self.clone()), ..self.config.clone() }
    }
}

impl<S> Drop for Snapshot<S> {
    fn drop(&mut self) {
        self.ledger.set(self.ledger.get() - self.bytes);
        // A loop, since a chain is too long to drop by recursion.
        let mut past = self.config.past.take();
        while let Some(mut snapshot) = past.and_then(Rc::into_inner) {
            past = snapshot.config.past.take();
        }
    }
}

impl Spent {
    /// How many unspent members of `spare` were called before the cover, and how many since.
    pub fn left(&self, timeline: &Timeline, spare: u32, cover: u32, now: u32) -> (u32, u32) {
        let (old, all) = (timeline.called(spare, cover), timeline.called(spare, now));
        let spare = spare - timeline.end();
        (old - self.old(spare), all - old - self.fresh(spare))
    }

    pub fn spend(&mut self, timeline: &Timeline, spare: u32, fresh: bool) {
        let spare = spare - timeline.end();
        self.total += 1;
        self.counts.set(spare as usize, self.counts.get(spare as usize) + 1);
        if fresh {
            match self.fresh.iter_mut().find(|entry| entry.0 == spare) {
                Some(entry) => entry.1 += 1,
                None => self.fresh.push((spare, 1)),
            }
        }
    }

    fn fresh(&self, spare: u32) -> u32 {
        self.fresh.iter().find(|entry| entry.0 == spare).map_or(0, |entry| entry.1)
    }

    fn old(&self, spare: u32) -> u32 {
        self.counts.get(spare as usize) - self.fresh(spare)
    }

    fn within(&self, other: &Spent) -> bool {
        self.counts.at_most(&other.counts)
            && other.fresh.iter().all(|&(spare, _)| self.old(spare) <= other.old(spare))
    }
}
