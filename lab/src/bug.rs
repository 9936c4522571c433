//! The switches: the two choices that Raft leaves open, and the bugs.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Serialize;

/// How the set of voters changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Membership {
    /// Any change, through a joint configuration.
    Joint,
    /// One voter at a time.
    Single,
}

/// How a leader learns that it may still serve reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Reads {
    /// A quorum confirms each batch of reads (ReadIndex).
    Index,
    /// A quorum's confirmation holds for a while.
    Lease,
}

/// The variant of the protocol that a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Modes {
    /// How voters change.
    pub membership: Membership,
    /// How reads are confirmed.
    pub reads: Reads,
}

impl Modes {
    /// The modes that were asked for, except where `bug` needs another.
    pub fn effective(bug: Option<Bug>, membership: Membership, reads: Reads) -> Modes {
        use Bug::*;
        let membership = match bug {
            Some(UnionQuorum | EitherQuorum | SkipJoint | EarlyFinal | SnapshotWrongConfig) => {
                Membership::Joint
            }
            Some(OverlappingChanges | HiddenChange | TruncateKeepsConfig) => Membership::Single,
            _ => membership,
        };
        let reads = match bug {
            Some(PausedLease) => Reads::Lease,
            Some(ReusedReadRound) => Reads::Index,
            _ => reads,
        };
        Modes { membership, reads }
    }
}

macro_rules! bugs {
    ($($bug:ident $name:literal $summary:literal)*) => {
        /// One small departure from Raft.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Bug {
            $(#[doc = $summary] $bug,)*
        }

        impl Bug {
            /// Every bug.
            pub const ALL: &[Bug] = &[$(Bug::$bug),*];
            /// The names of [`Bug::ALL`], in the same order.
            pub const NAMES: &[&str] = &[$($name),*];

            /// The departure, in one line.
            pub fn summary(self) -> &'static str {
                [$($summary),*][self as usize]
            }
        }
    };
}

bugs! {
    StaleLeader "stale-leader" "The leader reads without confirming a quorum"
    PausedLease "paused-lease" "The lease is counted in ticks, which stop in a pause"
    NoTermCommit "no-term-commit" "A new leader reads before a commit in its term"
    NoApplyWait "no-apply-wait" "A read answers before apply reaches its index"
    ReusedReadRound "reused-read-round" "A retried read round keeps its id"
    UnionQuorum "union-quorum" "A joint configuration takes a majority of the union"
    EitherQuorum "either-quorum" "A joint configuration takes a majority of either half"
    SkipJoint "skip-joint" "Several voters change in one step"
    EarlyFinal "early-final" "The final configuration is appended before the joint one commits"
    OverlappingChanges "overlapping-changes" "A change starts before the last one commits"
    HiddenChange "hidden-change" "A change starts before a commit in the leader's term"
    RemovedLeaderCounts "removed-leader-counts" "A leader being removed counts itself in the new set"
    LearnerCounts "learner-counts" "Learners count toward a quorum"
    RestartForgetsConfig "restart-forgets-config" "A restart takes its members from the command line"
    SnapshotWrongConfig "snapshot-wrong-config" "A snapshot records the latest voters, not those at its index"
    TruncateKeepsConfig "truncate-keeps-config" "A truncated configuration stays active"
    AckBeforeCommit "ack-before-commit" "A write is acknowledged on append"
    RetryAppliesTwice "retry-applies-twice" "A forwarded write is sent again with no deduplication"
}

impl Bug {
    /// The bug that the demo catches: one partition shows it, and a write and a read explain it.
    pub const DEMO: Bug = Bug::StaleLeader;

    /// The name on the command line.
    pub const fn name(self) -> &'static str {
        Bug::NAMES[self as usize]
    }

    /// Reads the value of `--bug`: a bug's name, or `none`.
    pub fn parse_optional(name: &str) -> Result<Option<Bug>, String> {
        if name == "none" { Ok(None) } else { name.parse().map(Some) }
    }
}

impl FromStr for Bug {
    type Err = String;

    fn from_str(name: &str) -> Result<Bug, String> {
        let bug = Bug::ALL.iter().copied().find(|bug| bug.name() == name);
        bug.ok_or_else(|| format!("no bug {name:?}; choose none, {}", Bug::NAMES.join(", ")))
    }
}

impl fmt::Display for Bug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
