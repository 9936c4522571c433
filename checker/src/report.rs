//! What a check finds.

use std::time::Duration;

use linchpin_histories::{History, Id};
use serde::{Deserialize, Serialize};

/// The answer for one history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// An order explains every operation, and something was observed.
    Linearizable,
    /// No order does.
    Violation,
    /// The budget ran out, or nothing was tested.
    Inconclusive,
}

/// Everything that [`check`](crate::check) found.
#[derive(Clone, Debug)]
pub struct Report {
    /// Inconclusive with nothing [`undecided`](Self::undecided) means that no operation succeeded.
    pub verdict: Verdict,
    /// The earliest first. There may be more than these: one violation can hide another.
    pub violations: Vec<Violation>,
    /// The keys that got no answer.
    pub undecided: Vec<Undecided>,
    /// Spent on the verdict.
    pub check_time: Duration,
    /// Spent on witnesses, and on looking for further violations.
    pub shrink_time: Duration,
}

/// One place where no order explains the history.
#[derive(Clone, Debug)]
pub struct Violation {
    /// In the history's keys: one key, or all that transactions join to it.
    pub keys: Vec<Id>,
    /// The operation whose completion cannot be explained, as a subscript of the history's.
    /// Without a witness it is where the search got stuck, which may be a neighbour.
    pub culprit: usize,
    /// Absent if shrinking is off. Of very many violations, only the earliest get one.
    pub witness: Option<Witness>,
}

/// A weakening of a history that fails alone, from the same initial value.
///
/// Were the full history linearizable, this one would be too.
#[derive(Clone, Debug)]
pub struct Witness {
    /// The kept operations as rewritten, with their original stamps and with tables of its own.
    ///
    /// An operation whose completion was cut off is `info`, done at `Stamp::NEVER`.
    pub history: History,
    /// Where each of those operations came from.
    pub origins: Vec<Origin>,
    /// The one that cannot be explained, as a subscript of this witness's operations.
    pub culprit: usize,
    /// Whether no shrinking step applies any more. False if the budget ran out first.
    pub minimal: bool,
}

/// The source of an operation in a [`Witness`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// Its subscript among the full history's operations.
    pub operation: usize,
    /// Whether a step changed its action or its outcome: `ok` became `info`, a `cas` became a
    /// `write`, a transaction lost accesses, or a read lost the strings of dropped appends.
    pub rewritten: bool,
}

/// Keys that are neither shown linearizable nor shown not to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Undecided {
    /// In the history's keys: one key, or all that transactions join to it.
    pub keys: Vec<Id>,
    /// How many operations they have.
    pub operations: usize,
    /// What stopped the search.
    pub limit: Limit,
}

/// Why a search gave no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The time limit passed.
    Time,
    /// The memory limit was reached.
    Memory,
    /// The search was hard, and a violation on another key had settled the verdict.
    Settled,
    /// The second check did not confirm the search's answer: a fault in this crate.
    Unconfirmed,
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Limit::Time => "the time limit passed",
            Limit::Memory => "the memory limit was reached",
            Limit::Settled => "a violation elsewhere had already settled the verdict",
            Limit::Unconfirmed => "a second check did not confirm the answer; please report this",
        })
    }
}
