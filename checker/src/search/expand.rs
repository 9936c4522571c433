//! The ways to place the operation that is due.
//!
//! Nothing is placed until a return forces it (Lowe's just-in-time linearization). What is then
//! placed is a *chain* of one of two kinds:
//!
//! - at the end of the order, stopping once the due operation is placed, with at most one
//!   overwrite;
//! - hidden just before the cover: an overwrite and then updates, all called before the cover.
//!
//! A run of operations from one overwrite to the next leaves no trace in the state. So it need
//! not be guessed in advance: it can be hidden later, when its first operation returns.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::config::Config;
use super::{Machine, Role};
use crate::budget::{Budget, Stop};

/// The price of a step that does not lead toward the due operation.
const DETOUR: u32 = 3;
/// The price of leaving a state that nothing seems about to see.
const ASTRAY: u32 = 4;
/// The price of spending a time-out.
const SPEND: u32 = 8;

/// A chain in the making.
struct Node<S> {
    config: Config<S>,
    kind: Kind<S>,
    price: u32,
    /// The previous node with the same hash.
    twin: Option<u32>,
}

#[derive(Clone, PartialEq, Eq)]
enum Kind<S> {
    /// At the end, with no overwrite so far.
    Open,
    /// At the end, past its overwrite.
    Covered,
    /// Before the cover, where it has led to this state.
    Hidden(S),
}

/// Something to do with a node. Listing its choices is put off too, as most are never needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    ListSpares,
    ListPending,
    Bury,
    Hide(Reverse<u32>),
    Place(Reverse<u32>),
}

/// A best-first search over chains, with buffers that outlive it.
pub(super) struct Expander<'m, M: Machine> {
    machine: &'m M,
    /// Whether a time-out can be used any number of times, which is a weakening.
    pub reusable: bool,
    /// The operation that the last dead end would have stranded.
    pub stranded: Option<u32>,
    /// Without this, an expansion is never exhaustive.
    may_spend: bool,
    due: u32,
    now: u32,
    nodes: Vec<Node<M::State>>,
    latest_by_hash: FxHashMap<u64, u32>,
    /// The cheapest first, and among those the newest node.
    tasks: BinaryHeap<(Reverse<u32>, u32, Task)>,
    goal: M::Goal,
    choices: Vec<u32>,
    tried: FxHashSet<(M::Effect, bool)>,
}

impl<'m, M: Machine> Expander<'m, M> {
    pub fn new(machine: &'m M) -> Self {
        Expander {
            machine,
            reusable: false,
            stranded: None,
            may_spend: true,
            due: 0,
            now: 0,
            nodes: Vec::new(),
            latest_by_hash: FxHashMap::default(),
            tasks: BinaryHeap::new(),
            goal: M::Goal::default(),
            choices: Vec::new(),
            tried: FxHashSet::default(),
        }
    }

    /// Adds to `out` about `wanted` ways to place the first pending operation of `config`, the
    /// likeliest first. Tells whether there are no others. The caller holds `bytes` already.
    pub fn expand(
        &mut self,
        config: Config<M::State>,
        wanted: usize,
        out: &mut Vec<Config<M::State>>,
        bytes: usize,
        budget: &mut Budget,
    ) -> Result<bool, Stop> {
        self.due = config.pending[0];
        self.now = self.machine.timeline().done(self.due);
        self.may_spend = wanted > 1 || !self.machine.is_thrifty();
        self.tasks.clear();
        self.nodes.clear();
        self.latest_by_hash.clear();
        let (effort, node_bytes) = (1 + config.pending.len() / 32, config.bytes(self.machine));
        let (enough, most_nodes) = (out.len() + wanted, 16 * (wanted + 1) + config.pending.len());
        self.add(Node { config, kind: Kind::Open, price: 0, twin: None });
        while let Some((Reverse(price), at, task)) = self.tasks.pop() {
            if out.len() >= enough || self.nodes.len() > most_nodes {
                return Ok(false);
            }
            budget.spend(effort)?;
            let held = (self.nodes.capacity() + out.len()) * node_bytes;
            budget.fits(bytes + held + 16 * self.tasks.capacity())?;
            match task {
                Task::ListPending => self.list(at, false),
                Task::ListSpares => self.list(at, true),
                Task::Place(Reverse(op)) => self.place(at, op, price, out),
                Task::Hide(Reverse(op)) => self.hide(at, op, price, out),
                Task::Bury => {
                    let mut config = self.nodes[0].config.clone();
                    config.bury(self.due);
                    out.push(config);
                }
            }
        }
        Ok(self.may_spend)
    }

    /// Queues what can be done with a node, unless an earlier node is as good.
    fn add(&mut self, mut node: Node<M::State>) {
        let (machine, at, due) = (self.machine, self.nodes.len() as u32, self.due);
        if at > 0 {
            let (_, hash) = node.config.appraise(machine);
            node.twin = self.latest_by_hash.get(&hash).copied();
            let twins = std::iter::successors(node.twin, |&at| self.nodes[at as usize].twin);
            let mut rivals = twins.take(64).chain([0]).map(|at| &self.nodes[at as usize]);
            // A chain must not give way to one that it extends by placing what is optional.
            if rivals.any(|rival| {
                rival.kind == node.kind
                    && rival.config.pending.len() <= node.config.pending.len()
                    && rival.config.dominates(&node.config, machine)
            }) {
                return;
            }
            self.latest_by_hash.insert(hash, at);
        }
        let mut queue = |price, task| self.tasks.push((Reverse(node.price + price), at, task));
        let can_hide = machine.timeline().call(due) < node.config.cover;
        match (&node.kind, machine.role(due)) {
            (_, Role::Observer) => {}
            (Kind::Hidden(state), _) if node.config.owes(due) && machine.is_legal(state, due) => {
                queue(0, Task::Hide(Reverse(due)));
            }
            (Kind::Hidden(_), _) => {}
            (_, role) => {
                if machine.is_legal(&node.config.state, due) {
                    let is_astray = role == Role::Total
                        && machine.is_astray(&machine.after(&node.config.state, due), due);
                    queue(if is_astray { ASTRAY } else { 0 }, Task::Place(Reverse(due)));
                }
                match role {
                    Role::Overwrite if at == 0 && can_hide => queue(0, Task::Hide(Reverse(due))),
                    Role::Total if at == 0 && can_hide => queue(0, Task::Bury),
                    _ => {}
                }
            }
        }
        queue(0, Task::ListPending);
        if self.may_spend && machine.timeline().has_spares(self.now) {
            queue(SPEND, Task::ListSpares);
        }
        self.nodes.push(node);
    }

    /// Queues the steps from a node by pending operations, or by spares.
    fn list(&mut self, at: u32, spares: bool) {
        let Expander { machine, goal, choices, tried, tasks, due, now, .. } = self;
        let (machine, timeline, due) = (*machine, machine.timeline(), *due);
        let Node { config, kind, price, .. } = &self.nodes[at as usize];
        let (state, hidden) = match kind {
            Kind::Hidden(state) => (state, true),
            _ => (&config.state, false),
        };
        machine.aim(goal, state, due, config.outlook(*now));
        choices.clear();
        choices.extend(config.pending.iter().filter(|&&op| machine.role(op) != Role::Observer));
        if spares {
            machine.spares(goal, state, *now, choices);
        }
        // Updates that lead nowhere are still worth placing if their state is about to be lost.
        let detours = match kind {
            Kind::Open => self.machine.has_overwrites(),
            Kind::Covered => false,
            Kind::Hidden(_) => !config.owes(due),
        };
        let overwrites = *kind == Kind::Open && machine.role(due) != Role::Overwrite;
        let may_hide = at == 0 && timeline.call(due) < config.cover;
        tried.clear();
        for &op in choices.iter() {
            let is_overwrite = machine.role(op) == Role::Overwrite;
            if (is_overwrite && !overwrites) || !machine.is_legal(state, op) {
                continue;
            }
            let distance = machine.distance(goal, state, op).filter(|_| config.owes(due));
            let detour = (detours && !is_overwrite).then_some(DETOUR);
            let Some(step) = distance.or(detour).filter(|_| !machine.can_wait(state, op)) else {
                continue;
            };
            let is_spare = op >= timeline.end();
            let (old, fresh) = match is_spare {
                true => config.spent.left(timeline, op, config.cover, *now),
                false if timeline.call(op) < config.cover => (1, 0),
                false => (0, 1),
            };
            // Of operations with one effect, take the first to return. Those called before the
            // cover can also hide, so they are not interchangeable with those called since.
            let mut offer = |side: bool, task: Task| {
                if tried.insert((machine.effect(op), side)) && is_spare == spares && op != due {
                    let step = if spares { SPEND + step } else { step };
                    tasks.push((Reverse(price + step), at, task));
                }
            };
            if old > 0 && (hidden || (is_overwrite && may_hide)) {
                offer(true, Task::Hide(Reverse(op)));
            }
            if !hidden && old + fresh > 0 {
                offer(!is_overwrite && fresh == 0, Task::Place(Reverse(op)));
            }
        }
    }

    fn place(&mut self, at: u32, op: u32, price: u32, out: &mut Vec<Config<M::State>>) {
        let (machine, timeline) = (self.machine, self.machine.timeline());
        let Node { config, kind, .. } = &self.nodes[at as usize];
        if let Some(stranded) = machine.strands(&config.state, Some(op), config.outlook(self.now)) {
            self.stranded = Some(stranded);
            return;
        }
        let kind = if machine.role(op) == Role::Overwrite { Kind::Covered } else { kind.clone() };
        let mut config = config.clone();
        if op >= timeline.end() && !self.reusable {
            let (_, fresh) = config.spent.left(timeline, op, config.cover, self.now);
            config.spent.spend(timeline, op, fresh > 0);
        }
        config.place(machine, op, self.now);
        match config.owes(self.due) {
            true => self.add(Node { config, kind, price, twin: None }),
            false => out.push(config),
        }
    }

    fn hide(&mut self, at: u32, op: u32, price: u32, out: &mut Vec<Config<M::State>>) {
        let (machine, timeline) = (self.machine, self.machine.timeline());
        let Node { config, kind, .. } = &self.nodes[at as usize];
        let mut state = if let Kind::Hidden(state) = kind { state } else { &config.state }.clone();
        if self.is_dead_end(at, &state, Some(op)) {
            return;
        }
        let mut config = self.nodes[at as usize].config.clone();
        if op >= timeline.end() && !self.reusable {
            config.spent.spend(timeline, op, false);
        }
        config.hide(machine, &mut state, op);
        let added = self.nodes.len() as u32;
        self.add(Node { config, kind: Kind::Hidden(state.clone()), price, twin: None });
        let is_done = self.nodes.get(added as usize).is_some_and(|n| !n.config.owes(self.due));
        if is_done && !self.is_dead_end(added, &state, None) {
            out.push(self.nodes[added as usize].config.clone());
        }
    }

    /// Whether leaving a hidden state strands an operation. The visible state is not lost.
    fn is_dead_end(&mut self, at: u32, hidden: &M::State, op: Option<u32>) -> bool {
        let config = &self.nodes[at as usize].config;
        if *hidden == config.state {
            return false;
        }
        let stranded = self.machine.strands(hidden, op, config.outlook(self.now));
        self.stranded = stranded.or(self.stranded);
        stranded.is_some()
    }
}
