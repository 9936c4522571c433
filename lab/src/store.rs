//! The replicated state machine: a map from strings to strings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// An operation that goes through the log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Put { key: String, value: String },
    Delete { key: String },
    Append { key: String, value: String },
    Cas { key: String, expected: Option<String>, value: String },
    Txn(Vec<Step>),
}

impl Command {
    /// Whether the reply is the same in every state.
    pub fn is_blind(&self) -> bool {
        matches!(self, Command::Put { .. } | Command::Delete { .. } | Command::Append { .. })
    }
}

/// One step of a transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Read { key: String },
    Write { key: String, value: String },
}

/// What a successful request returns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Value(Option<String>),
    Swapped(bool),
    /// The value that each step of a transaction read or wrote.
    Results(Vec<Option<String>>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Store(BTreeMap<String, String>);

impl Store {
    pub fn get(&self, key: &str) -> Option<String> {
        self.0.get(key).cloned()
    }

    pub fn apply(&mut self, command: &Command) -> Reply {
        match command {
            Command::Put { key, value } => self.put(key, value),
            Command::Delete { key } => drop(self.0.remove(key)),
            Command::Append { key, value } => {
                self.0.entry(key.clone()).or_default().push_str(value)
            }
            Command::Cas { key, expected, value } => {
                let swapped = self.0.get(key) == expected.as_ref();
                if swapped {
                    self.put(key, value);
                }
                return Reply::Swapped(swapped);
            }
            Command::Txn(steps) => {
                return Reply::Results(steps.iter().map(|step| self.step(step)).collect());
            }
        }
        Reply::Done
    }

    fn step(&mut self, step: &Step) -> Option<String> {
        match step {
            Step::Read { key } => self.get(key),
            Step::Write { key, value } => {
                self.put(key, value);
                Some(value.clone())
            }
        }
    }

    fn put(&mut self, key: &str, value: &str) {
        self.0.insert(key.to_owned(), value.to_owned());
    }
}
