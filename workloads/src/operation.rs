//! An operation in its two spellings: the history's, and the wire's.

use std::fmt;

use linchpin_cluster::{Cluster, Command, TxnStep};
use serde_json::{Value, json};

/// What a group of keys is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Register,
    Append,
    Txn,
}

/// Keys that operations tie together. No operation touches two groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub id: u64,
    pub family: Family,
}

/// The keys of a transactional group end in these.
pub const PARTS: [char; 3] = ['x', 'y', 'z'];

impl fmt::Display for Group {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "k{}", self.id)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operation {
    pub group: Group,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Write(u64),
    Cas(Option<u64>, u64),
    Delete,
    Append(u64),
    /// For each step its part, and the value if it writes.
    Txn(Vec<(char, Option<u64>)>),
}

impl Operation {
    /// Reads every key of `group`.
    pub fn read(group: Group) -> Operation {
        let action = match group.family {
            Family::Register | Family::Append => Action::Read,
            Family::Txn => Action::Txn(PARTS.map(|part| (part, None)).to_vec()),
        };
        Operation { group, action }
    }

    pub fn mutates(&self) -> bool {
        match &self.action {
            Action::Read => false,
            Action::Txn(steps) => steps.iter().any(|(_, value)| value.is_some()),
            _ => true,
        }
    }

    pub fn f(&self) -> &'static str {
        match self.action {
            Action::Read => "read",
            Action::Write(_) => "write",
            Action::Cas(..) => "cas",
            Action::Delete => "delete",
            Action::Append(_) => "append",
            Action::Txn(_) => "txn",
        }
    }

    pub fn key(&self) -> Option<Value> {
        (self.group.family != Family::Txn).then(|| self.group.to_string().into())
    }

    /// The event's `value`, given what the reads returned; none yet for an invocation.
    pub fn value(&self, reads: &[Value]) -> Value {
        let mut reads = reads.iter().cloned();
        match &self.action {
            Action::Read => reads.next().unwrap_or_default(),
            Action::Write(value) => json!(value),
            Action::Cas(expected, value) => json!([expected, value]),
            Action::Delete => Value::Null,
            Action::Append(value) => suffix(*value).into(),
            Action::Txn(steps) => {
                let step = |(part, value): &(char, Option<u64>)| match value {
                    Some(value) => json!(["w", format!("{}{part}", self.group), value]),
                    None => json!(["r", format!("{}{part}", self.group), reads.next()]),
                };
                steps.iter().map(step).collect()
            }
        }
    }
}

fn suffix(value: u64) -> String {
    format!("{value}.")
}

/// How keys and values are written on the wire.
#[derive(Clone, Debug)]
pub struct Spelling {
    /// Keeps our keys apart from everyone else's.
    pub prefix: String,
    pub max_value_bytes: usize,
}

impl Spelling {
    pub fn of(cluster: &Cluster) -> Spelling {
        let max_value_bytes = cluster.target().max_value_bytes();
        Spelling { prefix: cluster.run_name().to_owned(), max_value_bytes }
    }

    pub fn command(&self, Operation { group, action }: &Operation) -> Command {
        let key = format!("{}-{group}", self.prefix);
        match *action {
            Action::Read => Command::Read { key },
            Action::Write(value) => Command::Write { key, value: self.spell(value) },
            Action::Cas(expected, value) => {
                let expected = expected.map(|expected| self.spell(expected));
                Command::Cas { key, expected, value: self.spell(value) }
            }
            Action::Delete => Command::Delete { key },
            Action::Append(value) => Command::Append { key, value: suffix(value) },
            Action::Txn(ref steps) => {
                let step = |&(part, value): &(char, Option<u64>)| TxnStep {
                    key: format!("{key}{part}"),
                    value: value.map(|value| self.spell(value)),
                };
                Command::Txn { steps: steps.iter().map(step).collect() }
            }
        }
    }

    /// A value that was read, as the history has it. Text that differs at all from what we wrote
    /// stays text, and so equals no written value.
    pub fn recognise(&self, family: Family, text: Option<String>) -> Value {
        let Some(text) = text else { return Value::Null };
        let number = text.split('_').next().and_then(|digits| digits.parse().ok());
        match number {
            Some(number) if family != Family::Append && self.spell(number) == text => number.into(),
            _ => text.into(),
        }
    }

    /// Most values are short; a few are padded, so that log entries and messages vary in size.
    fn spell(&self, value: u64) -> String {
        let size = match value % 64 {
            63 => self.max_value_bytes,
            15 | 31 | 47 => self.max_value_bytes / 16,
            _ => 0,
        };
        let digits = value.to_string();
        let padding = "_".repeat(size.saturating_sub(digits.len()));
        digits + &padding
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_spelling_of_a_value_is_that_value() {
        let spelling = Spelling { prefix: "p".into(), max_value_bytes: 64 };
        let read = |text: &str| spelling.recognise(Family::Register, Some(text.to_owned()));
        for value in 0..200 {
            assert_eq!(read(&spelling.spell(value)), json!(value));
        }
        assert_eq!(spelling.spell(63).len(), 64);
        for damaged in ["63", "63__", "07", "+7", "7_", ""] {
            assert_eq!(read(damaged), json!(damaged));
        }
    }
}
