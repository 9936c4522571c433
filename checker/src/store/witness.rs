//! From a shrunk store back to a history.

use linchpin_histories::{
    self as histories, Action, History, Id, Operation, Outcome, Stamp, Table,
};

use super::{Access, Effect, Store, source};
use crate::{Origin, Witness};

impl Store<'_> {
    /// The operation at `culprit` in the full history must be one of this store's.
    pub fn witness(&self, culprit: usize, minimal: bool) -> Witness {
        let (full, mut history, mut origins) =
            (self.source.history, History::default(), Vec::new());
        for (op, span) in (0..).zip(&self.spans) {
            let original = &full.operations[span.source as usize];
            let (action, is_changed) = self.action(original, &self.accesses[op], &mut history);
            let is_cut = !span.is_definite() && original.outcome != Outcome::Info;
            history.operations.push(Operation {
                key: copy(&full.keys, original.key, &mut history.keys),
                action,
                outcome: if is_cut { Outcome::Info } else { original.outcome },
                done: if is_cut { Stamp::NEVER } else { original.done },
                node: copy(&full.labels, original.node, &mut history.labels),
                error: copy(&full.labels, original.error, &mut history.labels),
                ..*original
            });
            origins
                .push(Origin { operation: span.source as usize, rewritten: is_cut || is_changed });
        }
        let culprit = origins.partition_point(|origin| origin.operation < culprit);
        Witness { history, origins, culprit, minimal }
    }

    /// What is left of `original`, in the tables of `history`, and whether that is a change.
    fn action(
        &self,
        original: &Operation,
        kept: &[Access],
        history: &mut History,
    ) -> (Action, bool) {
        let full = self.source.history;
        let History { accesses, keys, values, .. } = history;
        // Empty means absent only where something is appended.
        let appends = self.accesses.items.iter().any(|it| matches!(it.effect, Effect::Append(_)));
        let mut value = |id: u32| match self.text(id) {
            _ if !appends && self.source.merged(id) == Id::NULL.0 => Id::NULL,
            Some(text) if id as usize >= full.values.count() => {
                values.intern(&format!("\"{text}\""))
            }
            _ => copy(&full.values, Id(id), values),
        };
        let Some(effect) = source::effect(original) else {
            let start = accesses.len() as u32;
            accesses.extend(kept.iter().map(|&Access { key, effect }| {
                let key = copy(&full.keys, Id(key), keys);
                match effect.writes() {
                    Some(new) => histories::Access::Write(key, value(new)),
                    None => histories::Access::Read(key, value(effect.needs().unwrap_or(0))),
                }
            }));
            let merged = |step| source::access(step).effect.map(|id| self.source.merged(id));
            let whole = source::steps(full, original).iter().map(merged);
            let is_changed = !whole.eq(kept.iter().map(|access| access.effect));
            return (Action::Txn { start, end: accesses.len() as u32 }, is_changed);
        };
        let is_lock = matches!(original.action, Action::Acquire | Action::Release);
        let is_changed = !is_lock && effect.map(|id| self.source.merged(id)) != kept[0].effect;
        let action = match (original.action, kept[0].effect) {
            (_, Effect::Read(seen)) if is_changed => Action::Read(value(seen)),
            (Action::Read(seen), _) => Action::Read(value(seen.0)),
            (Action::Write(new), _) | (Action::Cas { new, .. }, Effect::Write(_)) => {
                Action::Write(value(new.0))
            }
            (Action::Cas { expected, new }, _) => {
                Action::Cas { expected: value(expected.0), new: value(new.0) }
            }
            (Action::Append(suffix), _) => Action::Append(value(suffix.0)),
            (other, _) => other,
        };
        (action, is_changed)
    }
}

fn copy(from: &Table, id: Id, to: &mut Table) -> Id {
    to.intern(from.json(id))
}
