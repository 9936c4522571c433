//! The definition of linearizability, on the history itself and with values as text.

use std::collections::{BTreeMap, HashSet};

use linchpin_histories::{Access, Action, History, Id, Operation, Outcome};

type State = BTreeMap<Id, String>;

pub struct Naive<'a> {
    history: &'a History,
    initial: &'a str,
    /// Whether absent and empty are one state.
    appends: bool,
}

impl<'a> Naive<'a> {
    pub fn new(history: &'a History, initial: &'a str) -> Self {
        let appends = history.operations.iter().any(|op| matches!(op.action, Action::Append(_)));
        Naive { history, initial, appends }
    }

    /// Takes empty for absent, whether or not the history happens to append.
    pub fn appending(history: &'a History) -> Self {
        Naive { history, initial: "null", appends: true }
    }

    /// For a weakening of this history, which may have lost its appends.
    pub fn on(&self, history: &'a History) -> Self {
        Naive { history, ..*self }
    }

    pub fn is_linearizable(&self) -> bool {
        let ops = self.history.operations.iter().filter(|op| op.outcome != Outcome::Fail);
        self.search(ops.collect(), State::new(), &mut HashSet::new())
    }

    fn search(
        &self,
        left: Vec<&Operation>,
        state: State,
        seen: &mut HashSet<(Vec<u32>, State)>,
    ) -> bool {
        let definite = left.iter().filter(|op| op.outcome != Outcome::Info);
        let Some(due) = definite.map(|op| op.done.position).min() else { return true };
        seen.insert((left.iter().map(|op| op.call.position).collect(), state.clone()))
            && (0..left.len()).filter(|&at| left[at].call.position < due).any(|at| {
                let (mut left, mut state) = (left.clone(), state.clone());
                self.apply(left.remove(at), &mut state) && self.search(left, state, seen)
            })
    }

    fn apply(&self, op: &Operation, state: &mut State) -> bool {
        let plain =
            |json: &str| if self.appends && json == "null" { "\"\"" } else { json }.to_owned();
        let text = |value: Id| plain(self.history.values.json(value));
        let get = |state: &State, key| state.get(&key).cloned().unwrap_or(plain(self.initial));
        let sees = |state: &State, key, value| {
            op.outcome == Outcome::Info || get(state, key) == text(value)
        };
        let new = match op.action {
            Action::Read(value) => return sees(state, op.key, value),
            Action::Write(value) => text(value),
            Action::Delete => text(Id::NULL),
            Action::Cas { expected, new } => {
                match (get(state, op.key) == text(expected), op.outcome) {
                    (matches, Outcome::Mismatch) => return !matches,
                    (false, _) => return false,
                    (true, _) => text(new),
                }
            }
            Action::Append(suffix) => {
                let old = get(state, op.key);
                let new = format!("{}{}", &old[..old.len() - 1], &text(suffix)[1..]);
                // Strings that begin no value are all alike, or ten time-outs would take gigabytes.
                let mut values = (0..self.history.values.count() as u32).map(|id| text(Id(id)));
                let is_live = values.any(|value| value.starts_with(&new[..new.len() - 1]));
                if is_live { new } else { "\"?\"".into() }
            }
            Action::Acquire => return state.insert(op.key, "held".into()).is_none(),
            Action::Release => return state.remove(&op.key).is_some(),
            Action::Txn { start, end } => {
                return self.history.accesses[start as usize..end as usize].iter().all(|&step| {
                    match step {
                        Access::Read(key, value) => sees(state, key, value),
                        Access::Write(key, value) => {
                            state.insert(key, text(value));
                            true
                        }
                    }
                });
            }
        };
        state.insert(op.key, new);
        true
    }
}
