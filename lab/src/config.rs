//! Who is in the cluster, and what a client may ask to change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A node's identity, which outlives its address and is never reused.
pub type NodeId = u64;

/// Nodes with the addresses at which peers reach them.
pub type Nodes = BTreeMap<NodeId, String>;

/// The members at one point of the log.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// While joint, the new half.
    pub voters: Nodes,
    /// The old half of a joint configuration, and otherwise empty.
    pub old_voters: Nodes,
    pub learners: Nodes,
}

impl Config {
    pub fn is_joint(&self) -> bool {
        !self.old_voters.is_empty()
    }

    pub fn is_voter(&self, id: NodeId) -> bool {
        self.voters.contains_key(&id) || self.old_voters.contains_key(&id)
    }

    /// The voters of both halves, each once.
    pub fn all_voters(&self) -> impl Iterator<Item = NodeId> {
        let leaving = self.old_voters.keys().filter(|id| !self.voters.contains_key(id));
        self.voters.keys().chain(leaving).copied()
    }

    pub fn members(&self) -> impl Iterator<Item = NodeId> {
        self.all_voters().chain(self.learners.keys().copied())
    }

    pub fn address(&self, id: NodeId) -> Option<&str> {
        let sets = [&self.voters, &self.old_voters, &self.learners];
        sets.into_iter().find_map(|nodes| nodes.get(&id)).map(String::as_str)
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.address(id).is_some()
    }

    /// The configuration that a joint one leads to.
    pub fn new_half(&self) -> Config {
        Config { old_voters: Nodes::new(), ..self.clone() }
    }

    /// How many nodes vote in just one of the two.
    pub fn voters_changed(&self, other: &Config) -> usize {
        let only = |a: &Nodes, b: &Nodes| a.keys().filter(|id| !b.contains_key(id)).count();
        only(&self.voters, &other.voters) + only(&other.voters, &self.voters)
    }
}

/// A request for other members.
#[derive(Clone, Debug)]
pub enum Change {
    /// The whole configuration.
    Set {
        voters: Nodes,
        learners: Nodes,
    },
    /// Adds, promotes or demotes one node.
    Put {
        id: NodeId,
        address: String,
        learner: bool,
    },
    Remove(NodeId),
}

impl Change {
    /// The configuration that this asks for, starting from `active`.
    pub fn target(&self, active: &Config) -> Result<Config, &'static str> {
        let mut target = active.new_half();
        match self {
            Change::Set { voters, learners } => {
                target.voters.clone_from(voters);
                target.learners.clone_from(learners);
            }
            Change::Put { id, address, learner } => {
                let Config { voters, learners, .. } = &mut target;
                let (from, to) = if *learner { (voters, learners) } else { (learners, voters) };
                from.remove(id);
                to.insert(*id, address.clone());
            }
            Change::Remove(id) => {
                target.voters.remove(id);
                target.learners.remove(id);
            }
        }
        if target.voters.is_empty() {
            return Err("a cluster needs a voter");
        }
        if target.learners.keys().any(|&id| target.is_voter(id)) {
            return Err("a node cannot be both voter and learner");
        }
        Ok(target)
    }
}
