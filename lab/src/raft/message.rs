//! What Raft nodes say to each other. Any message may be lost, repeated or overtaken.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::log::{Entry, Index, Position, Snapshot, Term};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// The sender's current term.
    pub term: Term,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Body {
    RequestVote {
        poll: Poll,
        last: Position,
    },
    Granted {
        poll: Poll,
    },
    /// With no entries, a heartbeat.
    Append {
        echo: Echo,
        previous: Position,
        entries: Vec<Arc<Entry>>,
        commit: Index,
    },
    Install {
        echo: Echo,
        snapshot: Arc<Snapshot>,
    },
    /// The follower's log equals the leader's up to `matched`.
    Accepted {
        echo: Echo,
        matched: Index,
    },
    /// The logs differ; the leader should go on after `hint`.
    Refused {
        echo: Echo,
        hint: Index,
    },
    /// The leader has stepped down in the receiver's favour.
    TimeoutNow,
    /// The answer to a request from an earlier term. It echoes nothing, since the asker may lead
    /// again by now, with the same round ids.
    Outdated,
}

/// The kind of an election.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Poll {
    /// Asks whether the sender could win the next term, and binds nobody.
    PreVote,
    Vote,
    /// A vote that the last leader asked for, which frees voters from their promise to it.
    Transfer,
}

/// What a follower copies from a request into its reply.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Echo {
    /// The leader's latest read round.
    pub round: u64,
    /// How often the leader has gone back in the log for this follower.
    pub rewinds: u64,
}
