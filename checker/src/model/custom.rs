//! A user's model, as the search and the shrinker see it.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Model, Timed};
use crate::budget::{Budget, Stop};
use crate::case::{Case, Span, Step, nearest};
use crate::search::{Answer, Machine, OnStall, Role, Timeline, search};

pub(super) struct Custom<'a, M: Model> {
    model: &'a M,
    history: &'a [Timed<M::Operation>],
    spans: Vec<Span>,
}

impl<M: Model> Clone for Custom<'_, M> {
    fn clone(&self) -> Self {
        Custom { spans: self.spans.clone(), ..*self }
    }
}

impl<'a, M: Model> Custom<'a, M> {
    /// Leaves out observers that timed out.
    pub fn new(model: &'a M, history: &'a [Timed<M::Operation>], mut spans: Vec<Span>) -> Self {
        let role = |span: &Span| model.role(&history[span.source as usize].operation);
        spans.retain(|span| span.is_definite() || role(span) != Role::Observer);
        Custom { model, history, spans }
    }

    fn operation(&self, op: usize) -> &'a M::Operation {
        &self.history[self.spans[op].source as usize].operation
    }

    fn observes(&self, op: usize) -> bool {
        self.model.role(self.operation(op)) == Role::Observer
    }

    fn subject(&self, op: usize) -> Option<u64> {
        self.model.subject(self.operation(op))
    }

    fn without(&self, is_dropped: impl Fn(usize) -> bool) -> Self {
        let kept = (0..self.spans.len()).filter(|&op| !is_dropped(op));
        Custom { spans: kept.map(|op| self.spans[op]).collect(), ..*self }
    }
}

impl<M: Model> Case for Custom<'_, M> {
    type State = M::State;

    const STEPS: &'static [Step] = &[Step::Drop, Step::Erase];

    fn spans(&self) -> &[Span] {
        &self.spans
    }

    fn initial(&self) -> M::State {
        self.model.initial()
    }

    fn apply(&self, state: &mut M::State, op: usize) -> bool {
        self.model.step(state, self.operation(op)).map(|next| *state = next).is_some()
    }

    fn state_bytes(&self, state: &M::State) -> usize {
        self.model.state_bytes(state)
    }

    fn bytes(&self) -> usize {
        64 * self.spans.len()
    }

    fn search(&self, budget: &mut Budget, on_stall: OnStall) -> Result<Answer, Stop> {
        let timeline = Timeline::new(&self.spans, |_| 0, |op| Some(self.operation(op)));
        let operations = timeline.spans.iter().map(|span| self.operation(span.source as usize));
        let operations: Vec<_> = operations.map(|op| (op, self.model.role(op))).collect();
        let has_overwrites = operations.iter().any(|&(_, role)| role == Role::Overwrite);
        search(&Run { model: self.model, timeline, operations, has_overwrites }, budget, on_stall)
    }

    fn cut(&self, time: u32) -> Self {
        let called = self.spans.iter().take_while(|span| span.call < time);
        Custom::new(self.model, self.history, called.map(|span| span.until(time)).collect())
    }

    fn weaken(&self, step: Step, pieces: Range<usize>) -> Option<Self> {
        let weaker = if step == Step::Drop {
            self.without(|op| pieces.contains(&op) && self.observes(op))
        } else {
            let subjects: FxHashSet<_> = pieces.filter_map(|op| self.subject(op)).collect();
            self.without(|op| self.subject(op).is_some_and(|subject| subjects.contains(&subject)))
        };
        (weaker.spans.len() < self.spans.len()).then_some(weaker)
    }

    fn around(&self, times: &[u32], count: usize) -> impl Iterator<Item = Self> {
        let definite = self.spans.iter().copied().enumerate().filter(|(_, s)| s.is_definite());
        let near: FxHashSet<_> = nearest(definite, times, count).into_iter().collect();
        let subjects: FxHashSet<_> = near.iter().filter_map(|&op| self.subject(op)).collect();
        let is_far = |op| match self.subject(op) {
            Some(subject) if !subjects.contains(&subject) => true,
            _ => self.observes(op) && !near.contains(&op),
        };
        [self.without(is_far)].into_iter()
    }
}

struct Run<'a, M: Model> {
    model: &'a M,
    timeline: Timeline,
    /// By the timeline's numbers.
    operations: Vec<(&'a M::Operation, Role)>,
    has_overwrites: bool,
}

impl<'a, M: Model> Machine for Run<'a, M> {
    type State = M::State;
    type Effect = &'a M::Operation;
    type Goal = ();

    fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    fn initial(&self) -> M::State {
        self.model.initial()
    }

    fn role(&self, op: u32) -> Role {
        self.operations[op as usize].1
    }

    fn has_overwrites(&self) -> bool {
        self.has_overwrites
    }

    fn effect(&self, op: u32) -> &'a M::Operation {
        self.operations[op as usize].0
    }

    fn is_legal(&self, state: &M::State, op: u32) -> bool {
        self.model.step(state, self.effect(op)).is_some()
    }

    fn apply(&self, state: &mut M::State, op: u32) {
        if let Some(next) = self.model.step(state, self.effect(op)) {
            *state = next;
        }
    }

    fn state_bytes(&self, state: &M::State) -> usize {
        self.model.state_bytes(state)
    }
}
