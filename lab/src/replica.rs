//! One node of the store, with no I/O: it routes clients' requests through Raft, applies the log
//! and answers (dissertation, chapter 6).
//!
//! Writes go to the leader, which answers when it has applied them. A read gets its index from the
//! leader, and is served here once that index is applied.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use serde::{Deserialize, Serialize};

use crate::bug::Bug;
use crate::config::{Change, Config, NodeId};
use crate::log::{Durable, Index, Payload, Record, Term};
use crate::raft::{Message, Millis, Raft, Refusal, RequestId, Settings};
use crate::store::{Command, Reply, Store};

const REQUEST_TIMEOUT: Millis = 2000;

/// How long a request waits for a leader to be known: enough for an election.
const LEADER_TIMEOUT: Millis = 500;

const RETRY_INTERVAL: Millis = 200;

const SNAPSHOT_TICKS: u64 = 25;

#[derive(Clone, Debug)]
pub enum Request {
    Read { key: String },
    Write(Command),
    Change(Change),
    Transfer { to: NodeId },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// The request had no effect, and never will.
    Rejected(String),
    /// It may take effect once, at any time, or never.
    TimedOut,
}

pub type Answer = Result<Reply, Failure>;

fn rejected(why: Refusal) -> Answer {
    Err(Failure::Rejected(why.to_owned()))
}

/// What replicas say to each other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Packet {
    Raft(Message),
    Forward(Forward),
    Answer { id: RequestId, answer: Answer },
    AskIndex { id: RequestId },
    ReadIndex { id: RequestId, index: Index },
}

/// A write on its way to the leader. Every copy goes to the same node, which takes only the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forward {
    id: RequestId,
    /// The sender has given up on, or finished, every request before this one.
    oldest: RequestId,
    /// The term in which the receiver was known to lead.
    term: Term,
    command: Command,
}

/// The work that a batch of inputs leaves. The records must be stored before the rest is sent.
#[derive(Debug, Default)]
pub struct Output {
    pub records: Vec<Record>,
    pub packets: Vec<(NodeId, Packet)>,
    pub answers: Vec<(RequestId, Answer)>,
}

/// A request of this node's own clients.
struct Pending {
    request: Request,
    arrived: Millis,
    /// The leader that it was handed to, with that leader's term.
    handed: Option<(NodeId, Term)>,
    retry_at: Millis,
}

/// The writes that one node has forwarded, as far back as it may still send them.
#[derive(Default)]
struct Forwarded {
    oldest: RequestId,
    seen: BTreeSet<RequestId>,
}

impl Forwarded {
    fn is_new(&mut self, forward: &Forward) -> bool {
        self.oldest = self.oldest.max(forward.oldest);
        self.seen = self.seen.split_off(&self.oldest);
        forward.id >= self.oldest && self.seen.insert(forward.id)
    }
}

pub struct Replica {
    raft: Raft,
    store: Store,
    applied: Index,
    ticks: u64,
    output: Output,
    last_id: RequestId,
    pending: BTreeMap<RequestId, Pending>,
    /// The leader, with its term, at the last flush.
    known_leader: Option<(NodeId, Term)>,
    /// Reads that wait for an index to be applied.
    fenced: BTreeSet<(Index, RequestId)>,
    /// Writes that this node appended as leader.
    proposed: BTreeMap<(Index, Term), RequestId>,
    /// Changes that it began, each with its first index and its aim.
    changes: BTreeMap<RequestId, (Index, Config)>,
    forwarded: BTreeMap<NodeId, Forwarded>,
    /// What was forwarded up to this term was forgotten in the restart.
    boot_term: Term,
}

impl Replica {
    pub fn new(settings: Settings, durable: Durable, now: Millis) -> Replica {
        let raft = Raft::new(settings, durable, now);
        Replica {
            store: raft.log().snapshot().store.clone(),
            applied: raft.log().snapshot().last.index,
            ticks: 0,
            output: Output::default(),
            last_id: RequestId { node: raft.id(), boot: raft.durable().boots, serial: 0 },
            pending: BTreeMap::new(),
            known_leader: None,
            fenced: BTreeSet::new(),
            proposed: BTreeMap::new(),
            changes: BTreeMap::new(),
            forwarded: BTreeMap::new(),
            boot_term: raft.term(),
            raft,
        }
    }

    pub fn raft(&self) -> &Raft {
        &self.raft
    }

    pub fn applied(&self) -> Index {
        self.applied
    }

    /// Takes a client's request. A later [`Output`] answers it, exactly once.
    pub fn submit(&mut self, now: Millis, request: Request) -> RequestId {
        self.raft.set_clock(now);
        self.last_id.serial += 1;
        let id = self.last_id;
        let started = match &request {
            Request::Change(change) => {
                self.raft.change(change).map(|change| drop(self.changes.insert(id, change)))
            }
            Request::Transfer { to } => self.raft.transfer(*to),
            _ if self.leader().is_none() && !self.raft.config().contains(id.node) => {
                Err("not a member")
            }
            _ => Ok(()),
        };
        self.pending.insert(id, Pending { request, arrived: now, handed: None, retry_at: now });
        match started {
            Ok(()) => self.route(id),
            Err(why) => self.answer(id, rejected(why)),
        }
        id
    }

    pub fn receive(&mut self, now: Millis, from: NodeId, packet: Packet) {
        self.raft.set_clock(now);
        match packet {
            Packet::Raft(message) => self.raft.step(from, message),
            Packet::Forward(forward) => self.on_forward(forward),
            Packet::Answer { id, answer } => self.answer(id, answer),
            Packet::AskIndex { id } => self.raft.read(id),
            Packet::ReadIndex { id, index } => self.fence(id, index),
        }
    }

    pub fn tick(&mut self, now: Millis) {
        self.raft.set_clock(now);
        self.raft.tick();
        self.ticks += 1;
        if self.ticks.is_multiple_of(SNAPSHOT_TICKS) {
            self.raft.compact(self.applied);
        }
        for id in self.pending_ids() {
            let Pending { request, arrived, handed, retry_at } = &self.pending[&id];
            if handed.is_none() && now >= arrived + LEADER_TIMEOUT {
                self.answer(id, rejected("no leader"));
            } else if now >= arrived + REQUEST_TIMEOUT {
                let is_read = matches!(request, Request::Read { .. });
                self.answer(
                    id,
                    if is_read { rejected("timed out") } else { Err(Failure::TimedOut) },
                );
            } else if now >= *retry_at {
                self.route(id);
            }
        }
    }

    /// Ends a batch of inputs.
    pub fn flush(&mut self) -> Output {
        if self.known_leader != self.leader() {
            self.known_leader = self.leader();
            self.pending_ids().into_iter().for_each(|id| self.route(id));
        }
        let ready = self.raft.flush();
        self.output.records = ready.records;
        let packets = ready.messages.into_iter().map(|(to, message)| (to, Packet::Raft(message)));
        self.output.packets.extend(packets);
        for (id, index) in ready.reads {
            self.fence(id, index);
        }
        self.apply();
        mem::take(&mut self.output)
    }

    fn leader(&self) -> Option<(NodeId, Term)> {
        Some((self.raft.leader()?, self.raft.term()))
    }

    fn pending_ids(&self) -> Vec<RequestId> {
        self.pending.keys().copied().collect()
    }

    /// Hands a request to the leader, for the first time or again.
    fn route(&mut self, id: RequestId) {
        let current = self.leader();
        let oldest = self.pending.keys().next().map_or(id, |oldest| *oldest);
        let Some(pending) = self.pending.get_mut(&id) else { return };
        // Only the first leader could tell a second copy of a write from a new one.
        let first = pending.handed.filter(|_| matches!(pending.request, Request::Write(_)));
        let Some((leader, term)) = first.or(current) else { return };
        pending.handed = Some((leader, term));
        pending.retry_at = self.raft.now() + RETRY_INTERVAL;
        match &pending.request {
            Request::Read { .. } if leader == id.node => self.raft.read(id),
            Request::Read { .. } => self.output.packets.push((leader, Packet::AskIndex { id })),
            Request::Write(command) if leader != id.node => {
                let forward = Forward { id, oldest, term, command: command.clone() };
                self.output.packets.push((leader, Packet::Forward(forward)));
            }
            Request::Write(command) if first.is_none() => {
                let command = command.clone();
                self.propose(id, command);
            }
            Request::Transfer { to } if leader == *to => self.answer(id, Ok(Reply::Done)),
            Request::Write(_) | Request::Change(_) | Request::Transfer { .. } => {}
        }
    }

    fn on_forward(&mut self, forward: Forward) {
        let is_new = self.forwarded.entry(forward.id.node).or_default().is_new(&forward);
        if forward.term > self.boot_term && (is_new || self.raft.has(Bug::RetryAppliesTwice)) {
            self.propose(forward.id, forward.command);
        }
    }

    fn propose(&mut self, id: RequestId, command: Command) {
        let early = self.raft.has(Bug::AckBeforeCommit) && command.is_blind();
        match self.raft.propose(command) {
            Ok(_) if early => self.answer(id, Ok(Reply::Done)),
            Ok(position) => drop(self.proposed.insert((position.index, position.term), id)),
            Err(why) => self.answer(id, rejected(why)),
        }
    }

    /// Lets a read be served, at the node that took it, once `index` is applied there.
    fn fence(&mut self, id: RequestId, index: Index) {
        if id.node != self.raft.id() {
            self.output.packets.push((id.node, Packet::ReadIndex { id, index }));
        } else if self.raft.has(Bug::NoApplyWait) {
            self.serve_read(id);
        } else {
            self.fenced.insert((index, id));
        }
    }

    fn serve_read(&mut self, id: RequestId) {
        if let Some(Pending { request: Request::Read { key }, .. }) = self.pending.get(&id) {
            self.answer(id, Ok(Reply::Value(self.store.get(key))));
        }
    }

    /// Applies what has committed, and serves each read as soon as its fence allows.
    fn apply(&mut self) {
        let snapshot = self.raft.log().snapshot();
        if snapshot.last.index > self.applied {
            (self.store, self.applied) = (snapshot.store.clone(), snapshot.last.index);
            // A snapshot does not tell what became of these.
            self.proposed = self.proposed.split_off(&(self.applied + 1, 0));
        }
        loop {
            while let Some(&(_, id)) = self.fenced.first().filter(|read| read.0 <= self.applied) {
                self.fenced.pop_first();
                self.serve_read(id);
            }
            if self.applied == self.raft.commit() {
                return;
            }
            self.apply_next();
        }
    }

    fn apply_next(&mut self) {
        self.applied += 1;
        let index = self.applied;
        let entry = self.raft.log().get(index).expect("the log holds what is not applied").clone();
        let mut reply = match &entry.payload {
            Payload::Noop => None,
            Payload::Command(command) => Some(self.store.apply(command)),
            Payload::Config(config) => {
                let changes = self.changes.iter();
                let done = changes.filter(|(_, (first, aim))| *first <= index && aim == config);
                for id in done.map(|(id, _)| *id).collect::<Vec<_>>() {
                    self.answer(id, Ok(Reply::Done));
                }
                None
            }
        };
        while let Some(proposal) = self.proposed.first_entry().filter(|p| p.key().0 == index) {
            let ((_, term), id) = proposal.remove_entry();
            let reply = reply.take_if(|_| term == entry.term);
            self.answer(id, reply.map_or_else(|| rejected("overwritten by another leader"), Ok));
        }
    }

    /// Answers a request, through the node that took it.
    fn answer(&mut self, id: RequestId, answer: Answer) {
        if id.node != self.raft.id() {
            self.output.packets.push((id.node, Packet::Answer { id, answer }));
        } else if self.pending.remove(&id).is_some() {
            self.changes.remove(&id);
            self.output.answers.push((id, answer));
        }
    }
}
