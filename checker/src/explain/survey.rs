//! What every explanation asks of the full history, worked out once and only when asked.

use std::cell::OnceCell;

use linchpin_histories::{Access, Action, History, Id, Operation, Outcome};
use rustc_hash::FxHashMap;

/// A pattern in fewer operations than this may be chance.
const SAMPLE_MIN: usize = 10;

/// A history, indexed.
pub struct Survey<'a> {
    pub history: &'a History,
    /// Whether absent and empty are one state.
    pub appends: bool,
    by_key: OnceCell<FxHashMap<String, Vec<u32>>>,
    /// Compares by outcome.
    compares: OnceCell<[usize; 4]>,
    no_write_is_read: OnceCell<bool>,
}

impl<'a> Survey<'a> {
    pub fn new(history: &'a History) -> Self {
        let appends = history.operations.iter().any(|op| matches!(op.action, Action::Append(_)));
        let (by_key, compares, no_write_is_read) = Default::default();
        Survey { history, appends, by_key, compares, no_write_is_read }
    }

    /// The subscripts of the operations that touch `key`, in order.
    pub fn on(&self, key: &str) -> &[u32] {
        let History { operations, accesses, keys, .. } = self.history;
        let by_key = self.by_key.get_or_init(|| {
            let mut lists = vec![Vec::new(); keys.count()];
            for (at, op) in (0..).zip(operations) {
                let Action::Txn { start, end } = op.action else {
                    lists[op.key.index()].push(at);
                    continue;
                };
                for &(Access::Read(key, _) | Access::Write(key, _)) in
                    &accesses[start as usize..end as usize]
                {
                    if lists[key.index()].last() != Some(&at) {
                        lists[key.index()].push(at);
                    }
                }
            }
            lists.into_iter().zip(0..).map(|(list, id)| (keys.json(Id(id)).into(), list)).collect()
        });
        by_key.get(key).map_or(&[], Vec::as_slice)
    }

    /// A hint if every operation like `culprit` went the same wrong way, as no real store's do.
    pub fn suspect_target(&self, culprit: &Operation) -> Option<&'static str> {
        let compares =
            |outcome| self.compares.get_or_init(|| self.count_compares())[outcome as usize];
        let only = |this, that| compares(this) >= SAMPLE_MIN && compares(that) == 0;
        match (culprit.action, culprit.outcome) {
            (Action::Read(_), _) if *self.no_write_is_read.get_or_init(|| self.reads_miss()) => {
                Some(
                    "No read in this history returned a value that was written. The target file or \
                 recorder may read the wrong field or key, or not decode the value.",
                )
            }
            (Action::Cas { .. }, Outcome::Ok)
                if only(Outcome::Ok, Outcome::Mismatch) && compares(Outcome::Fail) == 0 =>
            {
                Some(
                    "No cas in this history was refused. The target file or recorder may take a \
                     refused compare for a success.",
                )
            }
            (Action::Cas { .. }, Outcome::Mismatch) if only(Outcome::Mismatch, Outcome::Ok) => {
                Some(
                    "No cas in this history succeeded. The target file or recorder may send the \
                 expected value in the wrong form, or take an error for a mismatch.",
                )
            }
            _ => None,
        }
    }

    fn count_compares(&self) -> [usize; 4] {
        let mut counts = [0; 4];
        for op in &self.history.operations {
            counts[op.outcome as usize] += usize::from(matches!(op.action, Action::Cas { .. }));
        }
        counts
    }

    fn reads_miss(&self) -> bool {
        let mut written = vec![false; self.history.values.count()];
        let mut seen = Vec::new();
        for op in &self.history.operations {
            match op.action {
                Action::Write(new) | Action::Cas { new, .. } => written[new.index()] = true,
                Action::Read(value) if op.outcome == Outcome::Ok => seen.push(value),
                Action::Append(_) | Action::Txn { .. } => return false,
                _ => {}
            }
        }
        seen.len() >= SAMPLE_MIN && !seen.iter().any(|&id| id != Id::NULL && written[id.index()])
    }
}
