//! From a history to its independent parts (Herlihy and Wing's locality).

use linchpin_histories::{self as histories, Action, History, Id, Operation, Outcome};
use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use serde_json::Value;

use super::lock::{ACQUIRE, RELEASE};
use super::{Access, Effect, Store};
use crate::case::{NEVER, Span};
use crate::groups::Groups;

/// Fewer operations are not worth waking other threads for.
pub(crate) const PARALLEL_FROM: usize = 20_000;

/// Each stretch takes some memory for every key.
const MOST_STRETCHES: usize = 4;

/// A history, with what holds for all of its parts.
pub(crate) struct Source<'h> {
    pub history: &'h History,
    /// Whether any operation succeeded.
    pub is_tested: bool,
    /// For each stretch of the history, its operations by slot.
    stretches: Vec<Groups<Row>>,
    /// One past the history's values, if it has no id there.
    initial: u32,
    initial_text: Option<String>,
    /// The id that means the same as absent: the empty string's, if the history appends.
    empty: u32,
}

/// The operations on one key, on all that transactions join to it, or on one lock.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    /// There are two for each key: its value's, and then its lock's.
    slot: u32,
    pub operations: usize,
}

impl Part {
    pub fn is_lock(self) -> bool {
        self.slot % 2 == 1
    }
}

/// What matters of an operation. Copying this in one pass is far faster than fetching each part's
/// operations from all over the history.
#[derive(Clone, Copy)]
struct Row {
    span: Span,
    /// Nothing for a transaction.
    access: Option<Access>,
}

impl<'h> Source<'h> {
    pub fn new(history: &'h History, initial: &Value) -> Self {
        let operations = &history.operations;
        let is_tested = operations.iter().any(|op| op.outcome == Outcome::Ok);
        let json = initial.to_string();
        let json = histories::canonical(&json).unwrap_or(json);
        let text = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let values = &history.values;
        let is_initial = |&id: &u32| match values.string(Id(id)) {
            None => values.json(Id(id)) == json,
            string => string == text,
        };
        let count = values.count() as u32;
        let initial = (0..count).find(is_initial).unwrap_or(count);
        let initial_text = text.filter(|_| initial == count).map(str::to_owned);
        let stretches = split(history);
        let mut source = Source { history, is_tested, stretches, initial, initial_text, empty: 0 };
        if let Some(empty) = (1..=count).find(|&id| source.text(id) == Some(""))
            && operations.iter().any(|op| matches!(op.action, Action::Append(_)))
        {
            source.empty = empty;
        }
        source
    }

    pub fn parts(&self) -> Vec<Part> {
        let count = |slot| self.stretches.iter().map(|rows| rows.range(slot).len()).sum();
        let slots = 0..2 * self.history.keys.count() as u32;
        let parts = slots.map(|slot| Part { slot, operations: count(slot) });
        parts.filter(|part| part.operations > 0).collect()
    }

    /// Without the operations that neither do nor see anything.
    pub fn store(&self, part: Part) -> Store<'_> {
        let mut spans = Vec::with_capacity(part.operations);
        let mut accesses = Groups::with_capacity(part.operations);
        for row in self.stretches.iter().flat_map(|rows| &rows[part.slot]) {
            let mut push = |mut access: Access| {
                if self.empty > 0 {
                    access.effect = access.effect.map(|value| self.merged(value));
                }
                let is_idle = matches!(access.effect, Effect::Append(0));
                if (row.span.is_definite() || access.effect.mutates()) && !is_idle {
                    accesses.items.push(access);
                }
            };
            match row.access {
                Some(access) => push(access),
                None => {
                    let op = &self.history.operations[row.span.source as usize];
                    steps(self.history, op).iter().map(access).for_each(push);
                }
            }
            if accesses.close() {
                spans.push(row.span);
            }
        }
        let initial = if part.is_lock() { Id::NULL.0 } else { self.merged(self.initial) };
        Store { source: self, initial, spans, accesses, made: Default::default() }
    }

    /// How many ids name values.
    pub(super) fn value_count(&self) -> u32 {
        self.history.values.count() as u32 + 1
    }

    /// The string that `value` names. Absent is empty.
    pub(super) fn text(&self, value: u32) -> Option<&str> {
        match Id(value) {
            Id::NULL => Some(""),
            id if id.index() == self.history.values.count() => self.initial_text.as_deref(),
            id => self.history.values.string(id),
        }
    }

    /// The id that stands for the same state as `value`.
    pub(super) fn merged(&self, value: u32) -> u32 {
        if value == self.empty { Id::NULL.0 } else { value }
    }
}

/// Files the operations that may have happened by slot, a stretch for each thread.
fn split(history: &History) -> Vec<Groups<Row>> {
    let mut joined = UnionFind::<u32>::new(history.keys.count());
    let transactions = if history.accesses.is_empty() { &[][..] } else { &history.operations };
    for op in transactions.iter().filter(|op| op.outcome != Outcome::Fail) {
        steps(history, op)
            .windows(2)
            .for_each(|w| _ = joined.union(access(&w[0]).key, access(&w[1]).key));
    }
    let leaders = joined.into_labeling();
    let slot = |op: &Operation| match op.action {
        _ if op.outcome == Outcome::Fail => NEVER,
        Action::Acquire | Action::Release => 2 * op.key.0 + 1,
        Action::Txn { .. } => {
            steps(history, op).first().map_or(NEVER, |step| 2 * leaders[access(step).key as usize])
        }
        _ => 2 * leaders[op.key.index()],
    };
    let file = |first: usize, operations: &[Operation]| {
        let row = |op: &Operation, source| {
            let done = if op.outcome == Outcome::Info { NEVER } else { op.done.position };
            let access = effect(op).map(|effect| Access { key: op.key.0, effect });
            Row { span: Span { call: op.call.position, done, source }, access }
        };
        let rows = operations.iter().zip(first as u32..).map(|(op, at)| (slot(op), row(op, at)));
        Groups::new(2 * leaders.len(), rows.filter(|&(slot, _)| slot != NEVER))
    };
    let operations = &history.operations;
    if operations.len() < PARALLEL_FROM {
        return vec![file(0, operations)];
    }
    let length = operations.len().div_ceil(rayon::current_num_threads().min(MOST_STRETCHES));
    operations.par_chunks(length).enumerate().map(|(at, ops)| file(at * length, ops)).collect()
}

/// Nothing for a transaction.
pub(super) fn effect(op: &Operation) -> Option<Effect> {
    Some(match op.action {
        Action::Read(value) => Effect::Read(value.0),
        Action::Write(value) => Effect::Write(value.0),
        Action::Delete => Effect::Write(Id::NULL.0),
        Action::Cas { expected, .. } if op.outcome == Outcome::Mismatch => {
            Effect::Differs(expected.0)
        }
        Action::Cas { expected, new } => Effect::Cas(expected.0, new.0),
        Action::Append(suffix) => Effect::Append(suffix.0),
        Action::Acquire => ACQUIRE,
        Action::Release => RELEASE,
        Action::Txn { .. } => return None,
    })
}

pub(super) fn steps<'h>(history: &'h History, op: &Operation) -> &'h [histories::Access] {
    match op.action {
        Action::Txn { start, end } => &history.accesses[start as usize..end as usize],
        _ => &[],
    }
}

pub(super) fn access(step: &histories::Access) -> Access {
    match *step {
        histories::Access::Read(key, value) => Access { key: key.0, effect: Effect::Read(value.0) },
        histories::Access::Write(key, value) => {
            Access { key: key.0, effect: Effect::Write(value.0) }
        }
    }
}
