//! Quorums and how they change (dissertation, chapter 4).
//!
//! A configuration takes effect when it is appended. That is safe because every quorum of one
//! meets every quorum of the next, and a leader appends the next only when the last has committed.

use super::{Progress, Raft, Refusal, Role};
use crate::bug::{Bug, Membership};
use crate::config::{Change, Config, NodeId, Nodes};
use crate::log::{Index, Payload};

impl Raft {
    /// The active configuration.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Whether no change is under way, as far as this node knows.
    pub fn is_settled(&self) -> bool {
        self.config_is_committed() && !self.config.is_joint() && !self.config.voters.is_empty()
    }

    /// Where to reach a member, or a node whose removal has not committed.
    pub fn address(&self, id: NodeId) -> Option<&str> {
        self.config.address(id).or_else(|| self.outgoing_config()?.address(id))
    }

    /// Starts a change. It is over when the returned configuration commits, at the returned index
    /// or a later one.
    pub fn change(&mut self, change: &Change) -> Result<(Index, Config), Refusal> {
        self.check_leading()?;
        if !self.has_committed_in_term() && !self.has(Bug::HiddenChange) {
            return Err("the leader has not yet committed in its term");
        }
        if !self.is_settled() && !self.has(Bug::OverlappingChanges) {
            return Err("another change is under way");
        }
        let target = change.target(&self.config)?;
        let first = match (self.modes().membership, target.voters_changed(&self.config)) {
            (_, 0) | (Membership::Single, 1) => target.clone(),
            (Membership::Single, _) => return Err("only one voter may change at a time"),
            (Membership::Joint, _) if self.has(Bug::SkipJoint) => target.clone(),
            (Membership::Joint, _) => {
                Config { old_voters: self.config.voters.clone(), ..target.clone() }
            }
        };
        Ok((self.append(Payload::Config(first)).index, target))
    }

    /// Takes a change its next step, whichever leader began it.
    pub(super) fn advance_change(&mut self) {
        let committed = self.config_is_committed() && self.has_committed_in_term();
        if self.config.is_joint() {
            if committed || self.has(Bug::EarlyFinal) {
                self.append(Payload::Config(self.config.new_half()));
            }
        } else if committed {
            while let Some(&id) = self.peers.keys().find(|&&id| !self.config.contains(id)) {
                // If this last word arrives, the node knows that it is out and stays quiet.
                self.replicate(id, true);
                self.peers.remove(&id);
            }
            if !self.config.is_voter(self.id()) {
                self.start_transfer(None);
            }
        }
    }

    pub(super) fn derive_config(&mut self) {
        let (index, config) = self.log().config_at(self.log().last().index);
        (self.config_index, self.config) = (index, config.clone());
        if self.role == Role::Leader {
            self.track_members();
            self.rounds.cancel();
        }
    }

    /// Makes a leader replicate to every node that it should, at once.
    pub(super) fn track_members(&mut self) {
        let outgoing = self.outgoing_config().into_iter().flat_map(Config::members);
        let ids: Vec<_> = self.config.members().chain(outgoing).collect();
        let last = self.log().last().index;
        for id in ids.into_iter().filter(|&id| id != self.settings.id) {
            self.peers.entry(id).or_insert(Progress::new(last, self.ticks));
        }
        self.heartbeat_tick = self.ticks;
    }

    /// A node that is being removed may hold the only log that can win, so it stands for election
    /// until the removal commits, though its own vote does not count.
    pub(super) fn may_lead(&self) -> bool {
        let votes_in = |config: &Config| config.is_voter(self.id());
        votes_in(&self.config) || self.outgoing_config().is_some_and(votes_in)
    }

    fn config_is_committed(&self) -> bool {
        self.config_index <= self.commit
    }

    /// The configuration before the active one, while that is not committed.
    fn outgoing_config(&self) -> Option<&Config> {
        (!self.config_is_committed()).then(|| self.log().config_at(self.config_index - 1).1)
    }

    /// The one rule for elections, commits, read rounds and CheckQuorum.
    pub(super) fn is_quorum(&self, agrees: impl Fn(NodeId) -> bool) -> bool {
        let config = &self.config;
        let count = |nodes: &Nodes| nodes.keys().filter(|&&id| agrees(id)).count();
        let outsiders = match self.settings.bug {
            Some(Bug::LearnerCounts) => count(&config.learners),
            Some(Bug::RemovedLeaderCounts) if self.role == Role::Leader => {
                usize::from(!config.voters.contains_key(&self.id()) && agrees(self.id()))
            }
            _ => 0,
        };
        let new = count(&config.voters) + outsiders > config.voters.len() / 2;
        if !config.is_joint() {
            return new;
        }
        let old = count(&config.old_voters) > config.old_voters.len() / 2;
        match self.settings.bug {
            Some(Bug::UnionQuorum) => {
                config.all_voters().filter(|&id| agrees(id)).count()
                    > config.all_voters().count() / 2
            }
            Some(Bug::EitherQuorum) => old || new,
            _ => old && new,
        }
    }

    /// The greatest value that a quorum has reached, given the leader's own and each follower's.
    pub(super) fn reached_by_quorum(&self, own: u64, of: impl Fn(&Progress) -> u64) -> u64 {
        let value = |id| if id == self.id() { own } else { self.peers.get(&id).map_or(0, &of) };
        self.peers.values().map(&of).chain([own]).fold(0, |best, candidate| {
            let better = candidate > best && self.is_quorum(|id| value(id) >= candidate);
            if better { candidate } else { best }
        })
    }
}
