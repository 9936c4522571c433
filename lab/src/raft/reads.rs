//! ReadIndex and leases (dissertation, 6.4).
//!
//! Every heartbeat starts a round with a fresh id. A quorum's answers prove that no later leader
//! existed when the round began, so the commit index of that moment covers every write that was
//! acknowledged before the round's reads arrived. Those who answered also promised to elect nobody
//! for a while, and a lease is a shorter while, counted from the round's start.

use std::collections::VecDeque;
use std::mem;

use super::election::PROMISE;
use super::{Millis, Raft, RequestId, Role, TICK};
use crate::bug::{Bug, Reads};
use crate::log::Index;

/// Shorter than the promise, to allow for clocks that run at different rates.
const LEASE: Millis = PROMISE * 4 / 5;

#[derive(Default)]
pub(super) struct Rounds {
    /// The id of the last round started in this term.
    pub latest: u64,
    unconfirmed: VecDeque<Round>,
    /// Reads that arrived after the last round began.
    waiting: Vec<RequestId>,
    lease_until: Millis,
}

struct Round {
    id: u64,
    start: Millis,
    commit: Index,
    reads: Vec<RequestId>,
}

impl Rounds {
    /// Forgets what the last configuration vouched for. The reads wait for a new round.
    pub fn cancel(&mut self) {
        self.waiting.extend(self.unconfirmed.drain(..).flat_map(|round| round.reads));
        self.lease_until = 0;
    }
}

impl Raft {
    /// Asks for the index at which to serve a read. There is no answer if this node does not lead,
    /// or ceases to.
    pub fn read(&mut self, id: RequestId) {
        if self.role != Role::Leader {
            return;
        }
        if self.knows_commit() && (self.holds_lease() || self.has(Bug::StaleLeader)) {
            self.ready.reads.push((id, self.commit));
        } else {
            self.rounds.waiting.push(id);
        }
    }

    /// Reads share rounds: while one is out, they wait for its end or for the next heartbeat.
    pub(super) fn reads_need_round(&self) -> bool {
        !self.rounds.waiting.is_empty() && self.rounds.unconfirmed.is_empty() && self.knows_commit()
    }

    pub(super) fn start_round(&mut self) {
        let is_retry = !self.rounds.unconfirmed.is_empty();
        if !(is_retry && self.has(Bug::ReusedReadRound)) {
            self.rounds.latest += 1;
        }
        let reads = if self.knows_commit() { mem::take(&mut self.rounds.waiting) } else { vec![] };
        let (id, start) = (self.rounds.latest, self.lease_clock());
        self.rounds.unconfirmed.push_back(Round { id, start, commit: self.commit, reads });
        // A lone voter is its own quorum.
        self.confirm_rounds();
    }

    pub(super) fn confirm_rounds(&mut self) {
        let confirmed = self.reached_by_quorum(self.rounds.latest, |peer| peer.round);
        while let Some(round) = self.rounds.unconfirmed.pop_front_if(|round| round.id <= confirmed)
        {
            self.rounds.lease_until = round.start + LEASE;
            self.ready.reads.extend(round.reads.into_iter().map(|id| (id, round.commit)));
        }
    }

    fn knows_commit(&self) -> bool {
        self.has_committed_in_term() || self.has(Bug::NoTermCommit)
    }

    fn holds_lease(&self) -> bool {
        self.modes().reads == Reads::Lease && self.lease_clock() < self.rounds.lease_until
    }

    fn lease_clock(&self) -> Millis {
        if self.has(Bug::PausedLease) { self.ticks * TICK } else { self.now }
    }
}
