//! The built-in model: keys that hold values, one at a time or joined by transactions.
//!
//! A [`Store`] is plain data with a plain rule. For the search it is numbered (`dense`, `text`),
//! reduced (`problem`) and run as a `register` or as `txn`s; `graph` looks for a quick refutation.
//! For the shrinker, `weaken` makes smaller ones and `witness` turns one back into a history.

mod dense;
mod graph;
mod lock;
mod problem;
mod register;
mod source;
mod text;
mod txn;
mod weaken;
mod witness;

use std::collections::BTreeMap;
use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Arc;

use linchpin_histories::Id;

use crate::budget::{Budget, Stop};
use crate::case::{Case, Span, Step};
use crate::groups::Groups;
use crate::search::{Answer, OnStall, search};
pub(crate) use lock::Lock;
use problem::Problem;
pub(crate) use source::{PARALLEL_FROM, Part, Source};

/// What an operation does to one key. The numbers name values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Effect {
    Read(u32),
    /// A compare saw some other value.
    Differs(u32),
    Write(u32),
    /// From the first value to the second.
    Cas(u32, u32),
    Append(u32),
}

// Kinds follow each other at random, so a branch on one is mostly mispredicted. These have none.
impl Effect {
    /// Its first value and its last, which are the same but for a `cas`.
    #[inline]
    fn values(self) -> (u32, u32) {
        use Effect::{Append, Cas, Differs, Read, Write};
        let (Read(first) | Differs(first) | Write(first) | Cas(first, _) | Append(first)) = self;
        (first, if let Cas(_, last) = self { last } else { first })
    }

    /// The value that must be there.
    #[inline]
    fn needs(self) -> Option<u32> {
        let does = matches!(self, Effect::Read(_) | Effect::Cas(..));
        select_unpredictable(does, Some(self.values().0), None)
    }

    /// The value that it tells from all others.
    #[inline]
    fn compares(self) -> Option<u32> {
        let does = matches!(self, Effect::Read(_) | Effect::Differs(_) | Effect::Cas(..));
        select_unpredictable(does, Some(self.values().0), None)
    }

    /// The value that it leaves, if that is always the same.
    #[inline]
    fn writes(self) -> Option<u32> {
        let does = matches!(self, Effect::Write(_) | Effect::Cas(..));
        select_unpredictable(does, Some(self.values().1), None)
    }

    /// Whether it can be placed where the key holds `value`.
    #[inline]
    fn accepts(self, value: u32) -> bool {
        let is_blind = matches!(self, Effect::Write(_) | Effect::Append(_));
        is_blind | ((self.values().0 == value) != matches!(self, Effect::Differs(_)))
    }

    #[inline]
    fn mutates(self) -> bool {
        !matches!(self, Effect::Read(_) | Effect::Differs(_))
    }

    /// What is left without its observation.
    fn blind(self) -> Option<Effect> {
        self.writes().map(Effect::Write).or(self.mutates().then_some(self))
    }

    /// A `cas` that changes nothing is a read.
    #[inline]
    fn simplest(self) -> Effect {
        let (old, new) = self.values();
        let is_idle = matches!(self, Effect::Cas(..)) & (old == new);
        select_unpredictable(is_idle, Effect::Read(old), self)
    }

    #[inline]
    fn map(self, mut f: impl FnMut(u32) -> u32) -> Effect {
        match self {
            Effect::Read(value) => Effect::Read(f(value)),
            Effect::Differs(value) => Effect::Differs(f(value)),
            Effect::Write(value) => Effect::Write(f(value)),
            Effect::Cas(old, new) => Effect::Cas(f(old), f(new)),
            Effect::Append(suffix) => Effect::Append(f(suffix)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Access {
    key: u32,
    effect: Effect,
}

/// Operations on keys that nothing else touches. Keys and values have the history's ids.
#[derive(Clone)]
pub(crate) struct Store<'h> {
    source: &'h Source<'h>,
    /// The value of every key at the start.
    initial: u32,
    spans: Vec<Span>,
    /// At least one for each operation. A time-out has only mutations.
    accesses: Groups<Access>,
    /// Strings that shrinking made. Their ids follow the source's.
    made: Arc<Vec<String>>,
}

/// What a key holds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Cell {
    Value(u32),
    /// The result of an append; nothing if that was to something other than a string.
    Joined(Option<String>),
}

impl Store<'_> {
    /// The string that `value` names. Absent is empty.
    fn text(&self, value: u32) -> Option<&str> {
        match value.checked_sub(self.source.value_count()) {
            Some(made) => Some(&self.made[made as usize]),
            None => self.source.text(value),
        }
    }

    /// Keeps what `effect` gives for each access, given its subscript and its operation's new span.
    fn rewrite(
        &self,
        span: impl Fn(usize, Span) -> Span,
        mut effect: impl FnMut(usize, Effect) -> Option<Effect>,
    ) -> Self {
        let (mut spans, mut accesses) = (Vec::new(), Groups::with_capacity(0));
        for (op, &old) in self.spans.iter().enumerate() {
            let span = span(op, old);
            for at in self.accesses.range(op as u32) {
                let Access { key, effect: old } = self.accesses.items[at];
                let kept = effect(at, old).filter(|new| span.is_definite() || new.mutates());
                accesses.items.extend(kept.map(|effect| Access { key, effect }));
            }
            spans.extend(accesses.close().then_some(span));
        }
        Store { spans, accesses, made: self.made.clone(), ..*self }
    }

    /// The span of each access.
    fn access_spans(&self) -> Vec<Span> {
        let repeat = |(op, &span)| self.accesses.range(op).map(move |_| span);
        (0..).zip(&self.spans).flat_map(repeat).collect()
    }

    /// The keys, in order of their ids.
    pub fn keys(&self) -> Vec<Id> {
        let mut keys: Vec<_> = self.accesses.items.iter().map(|access| Id(access.key)).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}

impl Case for Store<'_> {
    type State = BTreeMap<u32, Cell>;

    const STEPS: &'static [Step] = &[Step::Drop, Step::Unwrite, Step::Erase, Step::Unconfirm];

    fn spans(&self) -> &[Span] {
        &self.spans
    }

    fn initial(&self) -> Self::State {
        BTreeMap::new()
    }

    fn apply(&self, state: &mut Self::State, op: usize) -> bool {
        self.accesses[op as u32].iter().all(|&Access { key, effect }| {
            let cell = state.entry(key).or_insert(Cell::Value(self.initial));
            let holds = |value: u32| match &*cell {
                Cell::Value(held) => *held == value,
                Cell::Joined(text) => text.is_some() && text.as_deref() == self.text(value),
            };
            match effect {
                Effect::Read(value) => return holds(value),
                Effect::Differs(value) => return !holds(value),
                Effect::Cas(old, _) if !holds(old) => return false,
                Effect::Cas(_, new) | Effect::Write(new) => *cell = Cell::Value(new),
                Effect::Append(suffix) => {
                    let start = match cell {
                        Cell::Value(held) => self.text(*held).map(str::to_owned),
                        Cell::Joined(text) => text.take(),
                    };
                    *cell = Cell::Joined(start.zip(self.text(suffix)).map(|(a, b)| a + b));
                }
            }
            true
        })
    }

    fn state_bytes(&self, state: &Self::State) -> usize {
        let bytes = |cell: &Cell| if let Cell::Joined(Some(text)) = cell { text.len() } else { 0 };
        512 + state.values().map(|cell| 64 + bytes(cell)).sum::<usize>()
    }

    fn bytes(&self) -> usize {
        160 * self.accesses.items.len()
    }

    fn search(&self, budget: &mut Budget, on_stall: OnStall) -> Result<Answer, Stop> {
        let problem = Problem::new(self);
        // The graph is built once, when being stuck has cost about as much.
        let mut graph_cost = Some(self.accesses.items.len() as u64);
        let on_stall: OnStall = &mut |times, effort, budget| {
            if graph_cost.take_if(|cost| *cost <= effort).is_some()
                && let Some(Some(times)) =
                    budget.attempt(u64::MAX, |b| graph::cycle(&problem, b))?
            {
                return Ok(Some(times));
            }
            on_stall(times, effort, budget)
        };
        match problem.initial.len() {
            1 => search(&register::Register::new(&problem), budget, on_stall),
            _ => search(&txn::Txns::new(&problem), budget, on_stall),
        }
    }

    fn cut(&self, time: u32) -> Self {
        weaken::cut(self, time)
    }

    fn pieces(&self) -> usize {
        self.accesses.items.len()
    }

    fn weaken(&self, step: Step, pieces: Range<usize>) -> Option<Self> {
        let weaker = weaken::apply(self, step, pieces)?;
        (weaker.spans != self.spans || weaker.accesses != self.accesses).then_some(weaker)
    }

    fn around(&self, times: &[u32], count: usize) -> impl Iterator<Item = Self> {
        [false, true].into_iter().map(move |project| weaken::around(self, times, count, project))
    }

    fn after(&self, time: u32) -> Option<Self> {
        Some(weaken::after(self, time))
    }
}
