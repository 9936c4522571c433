//! What a node believes, as `GET /status` and its own output show it.

use std::fmt;

use serde::Serialize;

use crate::bug::{Membership, Reads};
use crate::config::{NodeId, Nodes};
use crate::log::{Index, Term};
use crate::raft::Role;
use crate::replica::Replica;

#[derive(Serialize)]
pub struct Status {
    id: NodeId,
    #[serde(flatten)]
    view: View,
    commit: Index,
    applied: Index,
    membership: Membership,
    reads: Reads,
}

impl Status {
    pub fn of(replica: &Replica) -> Status {
        let raft = replica.raft();
        Status {
            id: raft.id(),
            view: View::of(replica),
            commit: raft.commit(),
            applied: replica.applied(),
            membership: raft.modes().membership,
            reads: raft.modes().reads,
        }
    }
}

/// The part of the status that changes seldom.
#[derive(Default, PartialEq, Serialize)]
pub struct View {
    role: &'static str,
    term: Term,
    leader: Option<NodeId>,
    voters: Vec<NodeId>,
    old_voters: Vec<NodeId>,
    learners: Vec<NodeId>,
    settled: bool,
}

impl View {
    pub fn of(replica: &Replica) -> View {
        let raft = replica.raft();
        let config = raft.config();
        let ids = |nodes: &Nodes| nodes.keys().copied().collect();
        View {
            role: match raft.role() {
                Role::Leader => "leader",
                Role::Candidate(_) => "candidate",
                Role::Follower if config.is_voter(raft.id()) => "follower",
                Role::Follower if config.contains(raft.id()) => "learner",
                Role::Follower if config.voters.is_empty() => "joining",
                Role::Follower => "removed",
            },
            term: raft.term(),
            leader: raft.leader(),
            voters: ids(&config.voters),
            old_voters: ids(&config.old_voters),
            learners: ids(&config.learners),
            settled: raft.is_settled(),
        }
    }
}

impl fmt::Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "term {}: {}", self.term, self.role)?;
        if let Some(leader) = self.leader {
            write!(f, ", led by {leader}")?;
        }
        let sets = [
            ("voters", &self.voters),
            ("old voters", &self.old_voters),
            ("learners", &self.learners),
        ];
        for (name, ids) in sets.into_iter().filter(|(_, ids)| !ids.is_empty()) {
            write!(f, ", {name} {ids:?}")?;
        }
        f.write_str(if self.settled { "" } else { ", unsettled" })
    }
}
