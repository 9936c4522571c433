//! Who leads: elections with pre-vote (dissertation, 9.6), the promise that keeps removed nodes
//! from disturbing a leader (4.2.3), CheckQuorum (6.2) and leadership transfer (3.10).

use std::ops::RangeInclusive;

use rand::Rng;

use super::{Body, Millis, Poll, Raft, Refusal, Role, Rounds};
use crate::config::NodeId;
use crate::log::{Payload, Position, Record};

/// How long after hearing a leader a node helps to elect no other.
pub(super) const PROMISE: Millis = 150;

const ELECTION_TICKS: RangeInclusive<u64> = 16..=30;

/// How long a leader goes on without a quorum. Generous, so that a busy machine deposes nobody.
const CHECK_QUORUM_TICKS: u64 = 100;

const TRANSFER_TICKS: u64 = 30;

/// A leader that takes no more proposals, and waits for a successor to have all of its log.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    /// `None` is any voter.
    to: Option<NodeId>,
    deadline_tick: u64,
}

impl Raft {
    /// Starts to hand leadership to a voter.
    pub fn transfer(&mut self, to: NodeId) -> Result<(), Refusal> {
        self.check_leading()?;
        if !self.config.voters.contains_key(&to) {
            return Err("only a voter can lead");
        }
        if to != self.id() {
            self.start_transfer(Some(to));
        }
        Ok(())
    }

    pub(super) fn check_leading(&self) -> Result<(), Refusal> {
        match (self.role, self.transfer) {
            (Role::Leader, None) => Ok(()),
            (Role::Leader, Some(_)) => Err("leadership is being transferred"),
            _ => Err("not the leader"),
        }
    }

    pub(super) fn start_transfer(&mut self, to: Option<NodeId>) {
        self.transfer.get_or_insert(Transfer { to, deadline_tick: self.ticks + TRANSFER_TICKS });
    }

    pub(super) fn advance_transfer(&mut self) {
        let Some(Transfer { to, .. }) = self.transfer else { return };
        let last = self.log().last().index;
        let successor = self.config.voters.keys().copied().find(|id| {
            to.is_none_or(|to| to == *id) && self.peers.get(id).is_some_and(|p| p.matched == last)
        });
        if let Some(successor) = successor {
            // The message may arrive at any later time, so no lease could be trusted after it.
            self.broadcast(true);
            self.send(successor, Body::TimeoutNow);
            self.become_follower(None);
        }
    }

    pub(super) fn check_leadership(&mut self) {
        let recent = |tick| self.ticks - tick < CHECK_QUORUM_TICKS;
        let in_touch = self.is_quorum(|id| {
            id == self.id() || self.peers.get(&id).is_some_and(|peer| recent(peer.heard_tick))
        });
        let expired = self.transfer.take_if(|transfer| self.ticks >= transfer.deadline_tick);
        if !in_touch || (expired.is_some() && !self.may_lead()) {
            self.become_follower(None);
        }
    }

    pub(super) fn check_election_timeout(&mut self) {
        if self.ticks >= self.election_tick && self.now >= self.promised_until {
            self.leader = None;
            self.campaign(Poll::PreVote);
        }
    }

    pub(super) fn campaign(&mut self, poll: Poll) {
        self.become_follower(None);
        self.reset_election_timer();
        if !self.may_lead() {
            return;
        }
        if poll != Poll::PreVote {
            self.store(Record::Vote { term: self.term() + 1, vote: Some(self.id()) });
        }
        self.role = Role::Candidate(poll);
        self.votes.clear();
        let others: Vec<_> = self.config.all_voters().filter(|&id| id != self.id()).collect();
        for voter in others {
            self.send(voter, Body::RequestVote { poll, last: self.log().last() });
        }
        self.on_granted(self.id(), poll);
    }

    pub(super) fn ignores(&self, poll: Poll) -> bool {
        poll != Poll::Transfer && (self.role == Role::Leader || self.now < self.promised_until)
    }

    /// A node votes whatever its own configuration says: the candidate's may be newer.
    pub(super) fn on_request_vote(&mut self, from: NodeId, poll: Poll, last: Position) {
        if last < self.log().last() {
            return;
        }
        if poll != Poll::PreVote {
            if self.durable.vote.is_some_and(|vote| vote != from) {
                return;
            }
            self.store(Record::Vote { term: self.term(), vote: Some(from) });
            self.reset_election_timer();
        }
        self.send(from, Body::Granted { poll });
    }

    pub(super) fn on_granted(&mut self, from: NodeId, poll: Poll) {
        if self.role != Role::Candidate(poll) {
            return;
        }
        self.votes.insert(from);
        if self.is_quorum(|id| self.votes.contains(&id)) {
            match poll {
                Poll::PreVote => self.campaign(Poll::Vote),
                Poll::Vote | Poll::Transfer => self.become_leader(),
            }
        }
    }

    fn become_leader(&mut self) {
        self.role = Role::Leader;
        self.leader = Some(self.id());
        self.track_members();
        self.append(Payload::Noop);
    }

    pub(super) fn become_follower(&mut self, leader: Option<NodeId>) {
        if self.role == Role::Leader {
            self.peers.clear();
            self.rounds = Rounds::default();
            self.transfer = None;
            self.reset_election_timer();
        }
        self.role = Role::Follower;
        self.leader = leader;
    }

    pub(super) fn follow(&mut self, leader: NodeId) {
        self.become_follower(Some(leader));
        self.promise();
    }

    pub(super) fn promise(&mut self) {
        self.promised_until = self.now + PROMISE;
        self.reset_election_timer();
    }

    fn reset_election_timer(&mut self) {
        self.election_tick = self.ticks + self.rng.random_range(ELECTION_TICKS);
    }
}
