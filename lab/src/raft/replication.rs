//! Copying the log (dissertation, 3.5), committing it (3.6) and snapshots (5.1).
//!
//! A leader streams entries without waiting for replies. A follower that finds a gap refuses, and
//! the leader rewinds once, however many refusals of the same stream are still on their way.

use std::sync::Arc;

use super::message::Echo;
use super::{Body, Raft, Refusal};
use crate::bug::Bug;
use crate::config::NodeId;
use crate::log::{Entry, Index, Payload, Position, Record, Snapshot};
use crate::store::Command;

/// What a leader knows of one follower.
pub(super) struct Progress {
    pub matched: Index,
    /// The latest read round that it has answered.
    pub round: u64,
    pub heard_tick: u64,
    /// The entries after `window_start`, up to `sent`, are on their way.
    window_start: Index,
    sent: Index,
    rewinds: u64,
}

impl Progress {
    pub fn new(last: Index, tick: u64) -> Progress {
        Progress {
            matched: 0,
            round: 0,
            heard_tick: tick,
            window_start: last,
            sent: last,
            rewinds: 0,
        }
    }
}

impl Raft {
    /// Appends a command, which takes effect if the returned position commits.
    pub fn propose(&mut self, command: Command) -> Result<Position, Refusal> {
        self.check_leading()?;
        Ok(self.append(Payload::Command(command)))
    }

    /// Takes a snapshot of everything up to `applied`.
    pub fn compact(&mut self, applied: Index) {
        let fresh = applied > self.log().snapshot().last.index;
        let Some(last) = self.log().position(applied).filter(|_| fresh) else { return };
        let config = if self.has(Bug::SnapshotWrongConfig) {
            self.config.new_half()
        } else {
            self.log().config_at(applied).1.clone()
        };
        self.store(Record::Compact { last, config, trailing: self.settings.limits.trailing });
    }

    pub(super) fn append(&mut self, payload: Payload) -> Position {
        let index = self.log().last().index + 1;
        self.put_entry(index, Arc::new(Entry { term: self.term(), payload }));
        self.log().last()
    }

    fn put_entry(&mut self, index: Index, entry: Arc<Entry>) {
        let is_config = matches!(entry.payload, Payload::Config(_));
        let truncates = index <= self.log().last().index;
        self.store(Record::Entry { index, entry });
        if is_config || (truncates && !self.has(Bug::TruncateKeepsConfig)) {
            self.derive_config();
        }
    }

    /// Sends each follower the entries that it lacks; on a heartbeat, even if there are none.
    pub(super) fn broadcast(&mut self, heartbeat: bool) {
        for id in self.peers.keys().copied().collect::<Vec<_>>() {
            self.replicate(id, heartbeat);
        }
    }

    pub(super) fn replicate(&mut self, to: NodeId, heartbeat: bool) {
        let log = &self.durable.log;
        let Some(peer) = self.peers.get_mut(&to) else { return };
        // A follower behind the base will refuse this, and so ask for the snapshot.
        let previous = log.position(peer.sent).unwrap_or(log.base());
        let wanted = previous.index + 1..=peer.window_start + self.settings.limits.window;
        let entries: Vec<_> = wanted.map_while(|index| log.get(index).cloned()).collect();
        if heartbeat || !entries.is_empty() {
            peer.sent = previous.index + entries.len() as Index;
            let echo = Echo { round: self.rounds.latest, rewinds: peer.rewinds };
            self.send(to, Body::Append { echo, previous, entries, commit: self.commit });
        }
    }

    /// Committed entries are the same everywhere, so they need not be kept to be compared.
    fn holds(&self, position: Position) -> bool {
        position.index <= self.commit || self.log().contains(position)
    }

    pub(super) fn on_append(
        &mut self,
        echo: Echo,
        previous: Position,
        entries: Vec<Arc<Entry>>,
        commit: Index,
    ) -> Body {
        if !self.holds(previous) {
            let last = self.log().last().index;
            let hint = if last < previous.index { last } else { self.commit };
            return Body::Refused { echo, hint };
        }
        let matched = previous.index + entries.len() as Index;
        for (index, entry) in (previous.index + 1..).zip(entries) {
            if !self.holds(Position { term: entry.term, index }) {
                self.put_entry(index, entry);
            }
        }
        self.commit = self.commit.max(commit.min(matched));
        Body::Accepted { echo, matched }
    }

    pub(super) fn on_install(&mut self, echo: Echo, snapshot: Arc<Snapshot>) -> Body {
        let last = snapshot.last;
        if !self.holds(last) {
            self.store(Record::Install(snapshot));
            self.derive_config();
        }
        self.commit = self.commit.max(last.index);
        Body::Accepted { echo, matched: last.index }
    }

    pub(super) fn on_accepted(&mut self, from: NodeId, echo: Echo, matched: Index) {
        let Some(peer) = self.hear(from, echo) else { return };
        peer.matched = peer.matched.max(matched);
        peer.window_start = peer.window_start.max(matched);
        peer.sent = peer.sent.max(matched);
        self.advance_commit();
    }

    pub(super) fn on_refused(&mut self, from: NodeId, echo: Echo, hint: Index) {
        let (base, round) = (self.log().base().index, self.rounds.latest);
        let snapshot = Arc::clone(self.log().snapshot());
        let Some(peer) = self.hear(from, echo) else { return };
        if echo.rewinds != peer.rewinds {
            return;
        }
        let resume = hint.max(peer.matched);
        peer.rewinds += 1;
        peer.sent = if resume < base { snapshot.last.index } else { resume };
        peer.window_start = peer.sent;
        if resume < base {
            let echo = Echo { round, rewinds: peer.rewinds };
            self.send(from, Body::Install { echo, snapshot });
        }
    }

    /// Any reply in this term, a refusal too, shows that its sender still follows.
    fn hear(&mut self, from: NodeId, echo: Echo) -> Option<&mut Progress> {
        let peer = self.peers.get_mut(&from)?;
        peer.heard_tick = self.ticks;
        if echo.round > peer.round {
            peer.round = echo.round;
            self.confirm_rounds();
        }
        self.peers.get_mut(&from)
    }

    pub(super) fn advance_commit(&mut self) {
        let index = self.reached_by_quorum(self.log().last().index, |peer| peer.matched);
        if index > self.commit && self.is_of_this_term(index) {
            self.commit = index;
        }
        self.advance_change();
    }

    /// Until this holds, a leader does not know how much its predecessors committed.
    pub(super) fn has_committed_in_term(&self) -> bool {
        self.is_of_this_term(self.commit)
    }

    fn is_of_this_term(&self, index: Index) -> bool {
        self.log().contains(Position { term: self.term(), index })
    }
}
