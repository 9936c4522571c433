//! A history as the checker reads it: operations in the order of their invocations.

use crate::record::Verb;
use crate::{Event, Id, Table};

/// Every operation of one recording.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// In the order of their invocations, failed ones included.
    pub operations: Vec<Operation>,
    /// The reads and writes of every transaction; see [`Action::Txn`].
    pub accesses: Vec<Access>,
    /// The keys.
    pub keys: Table,
    /// The values.
    pub values: Table,
    /// Node names and errors.
    pub labels: Table,
    /// The clients that have names. The first has the number -1, the next -2.
    pub clients: Table,
    /// What the nemesis did and saw. Each has an `index`.
    pub nemesis: Vec<Event>,
}

impl History {
    /// Roughly the memory that the history takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.operations[..])
            + size_of_val(&self.accesses[..])
            + size_of_val(&self.nemesis[..])
            + [&self.keys, &self.values, &self.labels, &self.clients]
                .map(Table::bytes)
                .iter()
                .sum::<usize>()
    }

    /// Where [`History::clients`] has the name of this client, if it was not numbered.
    pub fn client_name(&self, process: i64) -> Option<Id> {
        let rank = u32::try_from(process.checked_neg()?).ok()?;
        (1..self.clients.count()).contains(&(rank as usize)).then_some(Id(rank))
    }
}

/// An invocation with its completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The client.
    pub process: i64,
    /// In [`History::keys`]; null for a transaction, or where there is one object.
    pub key: Id,
    /// What was asked and, on `ok`, what was read.
    pub action: Action,
    /// How it ended.
    pub outcome: Outcome,
    /// The invocation.
    pub call: Stamp,
    /// The completion; [`Stamp::NEVER`] if there was none.
    pub done: Stamp,
    /// In [`History::labels`].
    pub node: Id,
    /// In [`History::labels`].
    pub error: Id,
}

/// What an operation does. Ids name [`History::values`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// Returns the value; null is absent.
    Read(Id),
    /// Replaces the value.
    Write(Id),
    /// Makes the key absent.
    Delete,
    /// Compare-and-set.
    Cas {
        /// The value that must be there.
        expected: Id,
        /// Its replacement.
        new: Id,
    },
    /// Adds a string to the end of the value.
    Append(Id),
    /// Reads and writes of several keys at one instant: a range of [`History::accesses`].
    Txn {
        /// The first access.
        start: u32,
        /// One past the last.
        end: u32,
    },
    /// Takes a lock.
    Acquire,
    /// Gives a lock back.
    Release,
}

impl Action {
    pub(crate) fn verb(self) -> Verb {
        match self {
            Action::Read(_) => Verb::Read,
            Action::Write(_) => Verb::Write,
            Action::Delete => Verb::Delete,
            Action::Cas { .. } => Verb::Cas,
            Action::Append(_) => Verb::Append,
            Action::Txn { .. } => Verb::Txn,
            Action::Acquire => Verb::Acquire,
            Action::Release => Verb::Release,
        }
    }
}

/// One step of a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// A key and the value read, which means nothing unless the outcome is `ok`.
    Read(Id, Id),
    /// A key and the value written.
    Write(Id, Id),
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It happened.
    Ok,
    /// A compare ran and saw another value: an observation.
    Mismatch,
    /// It surely did not happen.
    Fail,
    /// It may take effect once, at any time after its invocation, or never.
    Info,
}

/// Where an event stands in its history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Rank among the history's events. This alone is real-time order.
    pub position: u32,
    /// Line in the source file, from 1.
    pub line: u32,
    /// The event's own `index`, or else its position.
    pub index: u64,
    /// Nanoseconds, or [`Stamp::NO_TIME`].
    pub time: i64,
}

impl Stamp {
    /// The time of an event that has none.
    pub const NO_TIME: i64 = i64::MIN;
    /// The completion of an operation that has none.
    pub const NEVER: Stamp =
        Stamp { position: u32::MAX, line: 0, index: u64::MAX, time: Stamp::NO_TIME };

    /// The time, if the event has one.
    pub fn known_time(self) -> Option<i64> {
        (self.time != Stamp::NO_TIME).then_some(self.time)
    }
}
