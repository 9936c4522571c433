//! From a history to its independent parts (Herlihy and Wing's locality).

use linchpin_histories::{self as histories, Action, History, Id, Operation, Outcome};
use petgraph::unionfind::UnionFind;
use serde_json::Value;

use super::lock::{ACQUIRE, RELEASE};
use super::{Access, Effect, Store};
use crate::case::{NEVER, Span};
use crate::groups::Groups;

const BATCH: usize = 64;

/// A history, with what holds for all of its parts.
pub(crate) struct Source<'h> {
    pub history: &'h History,
    /// Whether any operation succeeded.
    pub is_tested: bool,
    /// The operations of each part, some of them empty: two for each key, its value and its lock.
    parts: Groups<u32>,
    /// One past the history's values, if it has no id there.
    initial: u32,
    initial_text: Option<String>,
    /// Whether absent and empty are one state.
    appends: bool,
}

/// The operations on one key, on all that transactions join to it, or on one lock.
#[derive(Clone, Copy)]
pub(crate) struct Part<'h> {
    pub operations: &'h [u32],
    pub is_lock: bool,
}

impl<'h> Source<'h> {
    pub fn new(history: &'h History, initial: &Value) -> Self {
        let mut joined = UnionFind::<u32>::new(history.keys.count());
        let (mut is_tested, mut appends) = (false, false);
        let mut file = |op: &Operation| {
            is_tested |= op.outcome == Outcome::Ok;
            appends |= matches!(op.action, Action::Append(_));
            match op.action {
                _ if op.outcome == Outcome::Fail => None,
                Action::Acquire | Action::Release => Some(2 * op.key.0 + 1),
                Action::Txn { .. } => {
                    let mut keys = steps(history, op).iter().map(|step| access(step).key);
                    let first = keys.next()?;
                    keys.for_each(|key| _ = joined.union(first, key));
                    Some(2 * first)
                }
                _ => Some(2 * op.key.0),
            }
        };
        let slots: Vec<u32> =
            history.operations.iter().map(|op| file(op).unwrap_or(NEVER)).collect();
        let leaders = joined.into_labeling();
        let part = |slot: u32| if slot % 2 == 1 { slot } else { 2 * leaders[slot as usize / 2] };
        let filed = slots.iter().zip(0..).filter(|(slot, _)| **slot != NEVER);
        let parts = Groups::new(2 * leaders.len(), filed.map(|(&slot, op)| (part(slot), op)));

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
        let initial_text = text.map(str::to_owned);
        Source { history, is_tested, parts, initial, initial_text, appends }
    }

    pub fn parts(&self) -> Vec<Part<'_>> {
        let part = |slot| Part { operations: &self.parts[slot], is_lock: slot % 2 == 1 };
        let parts = (0..self.parts.count() as u32).map(part);
        parts.filter(|part| !part.operations.is_empty()).collect()
    }

    /// Without the operations that neither do nor see anything.
    pub fn store(&self, part: Part) -> Store<'_> {
        let mut spans = Vec::with_capacity(part.operations.len());
        let mut accesses = Groups::with_capacity(part.operations.len());
        // A part's operations lie far apart. Copying a few at a time lets the cache misses overlap.
        let mut batch: Vec<Operation> = Vec::new();
        for (at, &source) in part.operations.iter().enumerate() {
            if at % BATCH == 0 {
                let next = part.operations[at..].iter().take(BATCH);
                batch.clear();
                batch.extend(next.map(|&op| self.history.operations[op as usize]));
            }
            let op = &batch[at % BATCH];
            let is_definite = op.outcome != Outcome::Info;
            let mut push = |Access { key, effect }| {
                let effect = if self.appends { effect.map(|v| self.merged(v)) } else { effect };
                if (is_definite || effect.mutates()) && effect != Effect::Append(Id::NULL.0) {
                    accesses.items.push(Access { key, effect });
                }
            };
            match effect(op) {
                Some(effect) => push(Access { key: op.key.0, effect }),
                None => steps(self.history, op).iter().map(access).for_each(push),
            }
            let done = if is_definite { op.done.position } else { NEVER };
            spans.extend(accesses.close().then_some(Span { call: op.call.position, done, source }));
        }
        let initial = if part.is_lock { Id::NULL.0 } else { self.merged(self.initial) };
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
        if self.appends && self.text(value) == Some("") { Id::NULL.0 } else { value }
    }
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
