//! Phrases for the operations, values and links of one witness.

use linchpin_histories::{Action, Id, Operation, Stamp};

use super::background::Background;
use super::facts::{Effect, FREE, Facts, HELD, Need, Step, Test};
use super::order::{Link, Reason};
use super::{Arrow, ArrowKind};
use crate::Witness;

/// `text` in at most `limit` characters. The middle goes, as appended values differ at the end.
pub fn brief(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    let head = text.chars().take(limit / 2);
    let tail: Vec<_> = text.chars().rev().take(limit.saturating_sub(limit / 2 + 1)).collect();
    head.chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// A length of time, to two or three digits: "4.7 ms".
pub fn span(nanoseconds: u64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|unit| nanoseconds as f64 >= unit.0 * 0.9995) {
        Some((size, unit)) => {
            let amount = nanoseconds as f64 / size;
            format!("{amount:.*} {unit}", usize::from(amount < 9.95))
        }
        None => format!("{nanoseconds} ns"),
    }
}

/// `text` as a sentence.
pub fn sentence(text: impl AsRef<str>) -> String {
    let mut chars = text.as_ref().chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).chain(['.']).collect()
}

/// "a, b and c".
pub fn list(items: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} {conjunction} {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// "twice".
pub fn times(count: usize) -> String {
    match count {
        1 => "once".into(),
        2 => "twice".into(),
        _ => format!("{count} times"),
    }
}

/// "read 812": operations go by the index of their invocation.
pub fn name(op: &Operation) -> String {
    format!("{} {}", verb(op), op.call.index)
}

/// "read".
pub fn verb(op: &Operation) -> &'static str {
    match op.action {
        Action::Read(_) => "read",
        Action::Write(_) => "write",
        Action::Delete => "delete",
        Action::Cas { .. } => "cas",
        Action::Append(_) => "append",
        Action::Txn { .. } => "txn",
        Action::Acquire => "acquire",
        Action::Release => "release",
    }
}

/// "4.7 ms before", or just "before" where the clock is missing or disagrees with the order.
pub fn before(earlier: Stamp, later: Stamp) -> String {
    if earlier.time == Stamp::NO_TIME || later.time <= earlier.time {
        return "before".into();
    }
    format!("{} before", span(later.time.abs_diff(earlier.time)))
}

/// A key or a node's name, without its quotes.
pub fn label(json: &str) -> String {
    brief(super::facts::inside(json).filter(|text| !text.is_empty()).unwrap_or(json), 32)
}

/// The phrase book of a witness.
pub struct Words<'f> {
    pub facts: &'f Facts<'f>,
    pub witness: &'f Witness,
    background: &'f Background<'f>,
    several_keys: bool,
}

impl<'f> Words<'f> {
    pub fn new(facts: &'f Facts<'f>, witness: &'f Witness, background: &'f Background<'f>) -> Self {
        let mut keys = (0..facts.count()).flat_map(|op| facts.keys(op));
        let first = keys.next();
        Words { facts, witness, background, several_keys: keys.any(|key| Some(key) != first) }
    }

    pub fn op(&self, op: usize) -> &'f Operation {
        &self.witness.history.operations[op]
    }

    /// As it was recorded: a `cas` keeps its name though the witness needs only its write.
    pub fn name(&self, op: usize) -> String {
        name(self.background.original(op))
    }

    /// "write 3 and write 5".
    pub fn names(&self, ops: &[usize]) -> String {
        list(ops.iter().map(|&op| self.name(op)), "and")
    }

    /// " on n1", if the node is known.
    pub fn node(&self, preposition: &str, op: usize) -> String {
        match self.op(op).node {
            Id::NULL => String::new(),
            node => format!(" {preposition} {}", label(self.witness.history.labels.json(node))),
        }
    }

    /// Whether `value` stands for a key that is not there.
    pub fn absent(&self, value: &str) -> bool {
        value == "null" || (self.facts.appends && value == "\"\"")
    }

    pub fn value(&self, value: &str) -> String {
        if self.absent(value) { "no value".into() } else { brief(value, 48) }
    }

    /// "x", or "the key" where there is only one.
    pub fn key(&self, key: &str) -> String {
        if self.several_keys { label(key) } else { "the key".into() }
    }

    /// "1 in x", or "1" where there is only one key.
    pub fn value_in(&self, value: &str, key: &str) -> String {
        match value {
            FREE | HELD => format!("the lock {value}"),
            _ if self.several_keys => format!("{} in {}", self.value(value), label(key)),
            _ => self.value(value),
        }
    }

    /// "returned 575": what `op` saw, to follow its name.
    pub fn saw(&self, op: usize, key: &str, test: Test) -> String {
        match (test, self.op(op).action) {
            (Test::IsNot(value), _) if self.absent(value) => "found some value".into(),
            (Test::IsNot(value), _) => format!("did not find {}", self.value_in(value, key)),
            (Test::Is(value), Action::Read(_)) => {
                format!(
                    "returned {}",
                    self.value_in(self.background.unabridged(op).unwrap_or(value), key)
                )
            }
            (Test::Is(value), Action::Txn { .. }) => format!("read {}", self.value_in(value, key)),
            (Test::Is(value), _) => format!("found {}", self.value_in(value, key)),
        }
    }

    /// "read 812 returned 575".
    pub fn sighting(&self, need: &Need) -> String {
        format!("{} {}", self.name(need.op), self.saw(need.op, need.key, need.test))
    }

    /// "read 812 on n1 returned 575".
    pub fn sighting_on_node(&self, need: &Need) -> String {
        let (name, node) = (self.name(need.op), self.node("on", need.op));
        format!("{name}{node} {}", self.saw(need.op, need.key, need.test))
    }

    /// "wrote 617": what `op` leaves in `key`, to follow its name.
    pub fn did(&self, op: usize, key: &str) -> String {
        match self.facts.leaves(op, key) {
            Some(Step::Sees(test)) => self.saw(op, key, test),
            Some(Step::Does(Effect::Set(HELD))) => "took the lock".into(),
            Some(Step::Does(Effect::Set(FREE))) => "gave the lock back".into(),
            Some(Step::Does(Effect::Set(value))) if self.absent(value) => {
                format!("cleared {}", self.key(key))
            }
            Some(Step::Does(Effect::Set(value))) => format!("wrote {}", self.value_in(value, key)),
            Some(Step::Does(Effect::Append(tail))) => {
                format!("appended {}", self.value_in(tail, key))
            }
            None => "ran".into(),
        }
    }

    /// `link` for the reader.
    pub fn arrow(&self, link: &Link) -> Arrow {
        let (from, to) = (self.name(link.from), self.name(link.to));
        let (kind, text) = match &link.reason {
            Reason::RealTime => {
                let before = before(self.op(link.from).done, self.op(link.to).call);
                (ArrowKind::RealTime, format!("{from} returned {before} {to} began"))
            }
            Reason::ReadsFrom(need) => {
                (ArrowKind::Observed, format!("{}, so {from} came before it", self.sighting(need)))
            }
            Reason::Spelt(need) => {
                let sighting = self.sighting(need);
                (ArrowKind::Observed, format!("{sighting}, so {from} came before {to}"))
            }
            Reason::Outlasts(need) => {
                let (sighting, did) = (self.sighting(need), self.did(link.from, need.key));
                (ArrowKind::Observed, format!("{sighting} after {from} {did}, so {to} came later"))
            }
            Reason::Spoilt(need, _) => {
                let (sighting, did) = (self.sighting(need), self.did(link.to, need.key));
                (
                    ArrowKind::Observed,
                    format!("{sighting}, so it must come before {to}, which {did}"),
                )
            }
        };
        let source = |op: usize| self.witness.origins[op].operation;
        Arrow { from: source(link.from), to: source(link.to), kind, text: sentence(text) }
    }
}
