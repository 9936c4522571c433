//! Raft as a state machine with no I/O, after Ongaro's dissertation (2014) and its errata.
//!
//! The owner feeds it ticks, messages and proposals, then calls [`Raft::flush`]. The records that
//! come back must be stored before any message, or anything derived from the commit index, leaves.
//!
//! There are two clocks. Time-outs count ticks, which stop while the process does. Promises and
//! leases, on which safety rests, use a monotonic clock that keeps running.

mod election;
mod membership;
mod message;
mod reads;
mod replication;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use self::message::{Body, Message, Poll};
use self::{election::Transfer, reads::Rounds, replication::Progress};
use crate::bug::{Bug, Modes};
use crate::config::{Config, NodeId};
use crate::log::{Durable, Index, Log, Payload, Record, Term};

/// Milliseconds on a monotonic clock.
pub type Millis = u64;

/// How often the owner calls [`Raft::tick`].
pub const TICK: Millis = 10;

const HEARTBEAT_TICKS: u64 = 3;

/// Why a request surely had no effect.
pub type Refusal = &'static str;

/// Names a client's request across nodes and restarts. One node's ids only grow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RequestId {
    pub node: NodeId,
    pub boot: u64,
    pub serial: u64,
}

/// What a node is started with.
#[derive(Clone, Debug)]
pub struct Settings {
    pub id: NodeId,
    /// The first configuration; empty on a node that joins later.
    pub founders: Config,
    pub modes: Modes,
    pub bug: Option<Bug>,
    pub limits: Limits,
    /// For the election time-outs.
    pub seed: u64,
}

/// Counts of entries. Tests lower them to reach rare paths often.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most that may be on their way to one follower.
    pub window: u64,
    /// How many to keep behind the snapshot, so that a short absence does not cost a whole one.
    pub trailing: u64,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { window: 256, trailing: 1024 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Follower,
    Candidate(Poll),
    Leader,
}

/// The work that a batch of inputs leaves to the owner.
#[derive(Debug, Default)]
pub struct Ready {
    pub records: Vec<Record>,
    pub messages: Vec<(NodeId, Message)>,
    /// Reads that may be served once the given index is applied.
    pub reads: Vec<(RequestId, Index)>,
}

pub struct Raft {
    settings: Settings,
    durable: Durable,
    /// The last configuration in the log, committed or not.
    config: Config,
    config_index: Index,
    commit: Index,
    role: Role,
    leader: Option<NodeId>,
    ready: Ready,

    now: Millis,
    ticks: u64,
    rng: ChaCha8Rng,
    election_tick: u64,
    /// Until then this node helps to elect nobody, itself included.
    promised_until: Millis,
    votes: BTreeSet<NodeId>,

    // A leader's state.
    peers: BTreeMap<NodeId, Progress>,
    heartbeat_tick: u64,
    rounds: Rounds,
    transfer: Option<Transfer>,
}

impl Raft {
    /// Starts a node from what it had stored, which at first is `Durable::default()`.
    pub fn new(settings: Settings, durable: Durable, now: Millis) -> Raft {
        let mut raft = Raft {
            config: Config::default(),
            config_index: 0,
            commit: durable.log.snapshot().last.index,
            role: Role::Follower,
            leader: None,
            ready: Ready::default(),
            now,
            ticks: 0,
            rng: ChaCha8Rng::seed_from_u64(settings.seed),
            election_tick: 0,
            promised_until: 0,
            votes: BTreeSet::new(),
            peers: BTreeMap::new(),
            heartbeat_tick: 0,
            rounds: Rounds::default(),
            transfer: None,
            settings,
            durable,
        };
        raft.store(Record::Boot);
        let founders = raft.settings.founders.clone();
        if raft.log().last().index == 0 && founders.is_voter(raft.id()) {
            // Every founder writes the same first entry, and those who join later copy it.
            raft.append(Payload::Config(founders));
        } else if raft.has(Bug::RestartForgetsConfig) {
            raft.config = founders;
        } else {
            raft.derive_config();
        }
        // A promise made before the restart may still be running.
        raft.promise();
        raft
    }

    pub fn id(&self) -> NodeId {
        self.settings.id
    }

    pub fn modes(&self) -> Modes {
        self.settings.modes
    }

    pub fn has(&self, bug: Bug) -> bool {
        self.settings.bug == Some(bug)
    }

    pub fn durable(&self) -> &Durable {
        &self.durable
    }

    pub fn term(&self) -> Term {
        self.durable.term
    }

    pub fn log(&self) -> &Log {
        &self.durable.log
    }

    pub fn commit(&self) -> Index {
        self.commit
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn leader(&self) -> Option<NodeId> {
        self.leader
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// Gives the time, which must have been read after the next input arrived.
    pub fn set_clock(&mut self, now: Millis) {
        self.now = now;
    }

    pub fn tick(&mut self) {
        self.ticks += 1;
        if self.role == Role::Leader {
            self.check_leadership();
        } else {
            self.check_election_timeout();
        }
    }

    pub fn step(&mut self, from: NodeId, Message { term, body }: Message) {
        if matches!(body, Body::RequestVote { poll, .. } if self.ignores(poll)) {
            return;
        }
        if term > self.term() {
            self.store(Record::Vote { term, vote: None });
            self.become_follower(None);
        } else if term < self.term() {
            if let Body::RequestVote { .. } | Body::Append { .. } | Body::Install { .. } = body {
                self.send(from, Body::Outdated);
            }
            return;
        }
        match body {
            Body::RequestVote { poll, last } => self.on_request_vote(from, poll, last),
            Body::Granted { poll } => self.on_granted(from, poll),
            Body::Append { echo, previous, entries, commit } => {
                self.follow(from);
                let reply = self.on_append(echo, previous, entries, commit);
                self.send(from, reply);
            }
            Body::Install { echo, snapshot } => {
                self.follow(from);
                let reply = self.on_install(echo, snapshot);
                self.send(from, reply);
            }
            Body::Accepted { echo, matched } => self.on_accepted(from, echo, matched),
            Body::Refused { echo, hint } => self.on_refused(from, echo, hint),
            Body::TimeoutNow => self.campaign(Poll::Transfer),
            Body::Outdated => {}
        }
    }

    /// Ends a batch of inputs. A leader sends all that the batch appended in one go.
    pub fn flush(&mut self) -> Ready {
        if self.role == Role::Leader {
            self.advance_commit();
            let new_round = self.ticks >= self.heartbeat_tick || self.reads_need_round();
            if new_round {
                self.heartbeat_tick = self.ticks + HEARTBEAT_TICKS;
                self.start_round();
            }
            self.broadcast(new_round);
            self.advance_transfer();
        }
        mem::take(&mut self.ready)
    }

    fn store(&mut self, record: Record) {
        self.ready.records.push(record.clone());
        self.durable.apply(record);
    }

    fn send(&mut self, to: NodeId, body: Body) {
        self.ready.messages.push((to, Message { term: self.term(), body }));
    }
}
