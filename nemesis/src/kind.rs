//! The kinds of fault, as `--nemesis` and the history name them.

use std::fmt;

use linchpin_cluster::Capability;
use serde::{Deserialize, Serialize};

/// A kind of fault.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// Cut links between nodes
    Partition,
    /// Slow, hold or reset links
    Delay,
    /// Stop and continue processes
    Pause,
    /// Kill processes, and restart them on their data
    Kill,
    /// Add, promote and remove members
    Member,
    /// Hand leadership over
    Transfer,
}

impl Kind {
    /// What a cluster must allow for it.
    pub fn capability(self) -> Capability {
        match self {
            Kind::Partition => Capability::Cut,
            Kind::Delay => Capability::Delay,
            Kind::Pause => Capability::Pause,
            Kind::Kill => Capability::Kill,
            Kind::Member => Capability::Members,
            Kind::Transfer => Capability::Transfer,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
