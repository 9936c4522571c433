//! A cluster in one thread. Time moves a millisecond a step, which is also what a packet takes on
//! a healthy link. Everything follows from the seed.

use std::collections::BTreeMap;
use std::mem;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::invariants::Invariants;
use super::recorder::Recorder;
use crate::bug::{Bug, Membership, Modes, Reads};
use crate::config::{Config, NodeId, Nodes};
use crate::log::{Durable, Record};
use crate::raft::{Limits, Millis, Raft, RequestId, Role, Settings, TICK};
use crate::replica::{Answer, Packet, Replica, Request};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Pass,
    Cut,
    /// Keeps packets until the link changes.
    Hold,
    Delay(Millis),
}

/// What may happen to any packet.
#[derive(Clone, Copy, Default)]
pub struct Noise {
    pub loss: f64,
    pub duplication: f64,
    /// The chance of a wait of up to `longest_wait`, during which others overtake it.
    pub reordering: f64,
    pub longest_wait: Millis,
}

#[derive(Default)]
struct Node {
    /// `None` while crashed.
    replica: Option<Replica>,
    paused: bool,
    /// Built from the records alone, as the server's file is.
    disk: Durable,
    requests: Vec<usize>,
    /// By time of arrival and order of sending.
    inbox: BTreeMap<(Millis, u64), (NodeId, Packet)>,
    held: Vec<((Millis, u64), (NodeId, Packet))>,
}

pub struct World {
    pub rng: ChaCha8Rng,
    pub now: Millis,
    pub noise: Noise,
    pub limits: Limits,
    pub recorder: Recorder,
    pub invariants: Invariants,
    /// Every request so far, with its answer.
    pub calls: Vec<(Request, Option<Answer>)>,
    modes: Modes,
    bug: Option<Bug>,
    founders: Nodes,
    nodes: BTreeMap<NodeId, Node>,
    links: BTreeMap<(NodeId, NodeId), Link>,
    call_of: BTreeMap<RequestId, usize>,
    packets_sent: u64,
}

pub fn nodes(ids: &[NodeId]) -> Nodes {
    ids.iter().map(|&id| (id, String::new())).collect()
}

/// Four seeds in a row cover every mode that `bug` allows.
pub fn modes_of(seed: u64, bug: Option<Bug>) -> Modes {
    let membership = [Membership::Joint, Membership::Single][seed as usize % 2];
    let reads = [Reads::Index, Reads::Lease][seed as usize / 2 % 2];
    Modes::effective(bug, membership, reads)
}

impl World {
    pub fn new(seed: u64, modes: Modes, bug: Option<Bug>) -> World {
        World {
            rng: ChaCha8Rng::seed_from_u64(seed),
            now: 0,
            noise: Noise::default(),
            limits: Limits::default(),
            recorder: Recorder::default(),
            invariants: Invariants::default(),
            calls: Vec::new(),
            modes,
            bug,
            founders: Nodes::new(),
            nodes: BTreeMap::new(),
            links: BTreeMap::new(),
            call_of: BTreeMap::new(),
            packets_sent: 0,
        }
    }

    /// Starts nodes 1 to `total`. Those after `founders` wait to be added.
    pub fn start(&mut self, founders: NodeId, total: NodeId) {
        self.founders = nodes(&Vec::from_iter(1..=founders));
        for id in 1..=total {
            self.nodes.insert(id, Node::default());
            self.revive(id);
        }
    }

    pub fn ids(&self) -> Vec<NodeId> {
        self.nodes.keys().copied().collect()
    }

    pub fn raft(&self, id: NodeId) -> Option<&Raft> {
        self.nodes[&id].replica.as_ref().map(Replica::raft)
    }

    pub fn leads(&self, id: NodeId) -> bool {
        self.raft(id).is_some_and(|raft| raft.role() == Role::Leader)
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    /// Restarts a crashed node, or resumes a paused one.
    pub fn revive(&mut self, id: NodeId) {
        let voters = if self.founders.contains_key(&id) { &self.founders } else { &Nodes::new() };
        let settings = Settings {
            id,
            founders: Config { voters: voters.clone(), ..Config::default() },
            modes: self.modes,
            bug: self.bug,
            limits: self.limits,
            seed: self.rng.random(),
        };
        let node = self.nodes.get_mut(&id).unwrap();
        node.paused = false;
        node.replica.get_or_insert_with(|| Replica::new(settings, node.disk.clone(), self.now));
    }

    pub fn pause(&mut self, id: NodeId) {
        self.node(id).paused = true;
    }

    pub fn crash(&mut self, id: NodeId) {
        self.node(id).replica = None;
        self.node(id).paused = false;
    }

    /// Crashes a node while it stores its next batch, of which only a prefix survives.
    pub fn crash_mid_write(&mut self, id: NodeId) {
        self.feed(id);
        if let Some(replica) = &mut self.node(id).replica {
            let mut records = replica.flush().records;
            records.truncate(self.rng.random_range(0..=records.len()));
            self.store(id, records);
            self.invariants.count("crashes");
        }
        self.crash(id);
    }

    /// Packets that are on their way, or held, meet the new state when they are due.
    pub fn set_links(&mut self, from: &[NodeId], to: &[NodeId], link: Link) {
        for &to in to {
            self.links.extend(from.iter().map(|&from| ((from, to), link)));
            let node = self.node(to);
            node.inbox.extend(node.held.drain(..));
        }
    }

    /// Cuts `side` from all other nodes, both ways.
    pub fn cut_off(&mut self, side: &[NodeId]) {
        let rest: Vec<_> = self.ids().into_iter().filter(|id| !side.contains(id)).collect();
        self.set_links(side, &rest, Link::Cut);
        self.set_links(&rest, side, Link::Cut);
    }

    pub fn heal(&mut self) {
        self.set_links(&self.ids(), &self.ids(), Link::Pass);
    }

    /// Sends a request, and returns its index in `calls`.
    pub fn call(&mut self, id: NodeId, request: Request) -> usize {
        let call = self.calls.len();
        self.recorder.invoke(call, &request);
        self.calls.push((request, None));
        self.node(id).requests.push(call);
        call
    }

    pub fn run(&mut self, time: Millis) {
        self.run_until(time, |_| false);
    }

    /// Whether `done` came to hold within `limit`.
    pub fn run_until(&mut self, limit: Millis, done: impl Fn(&World) -> bool) -> bool {
        let deadline = self.now + limit;
        while !done(self) && self.now < deadline {
            self.now += 1;
            for id in 1..=self.nodes.len() as NodeId {
                if let Some(old_commit) = self.feed(id) {
                    self.flush(id, old_commit);
                }
            }
        }
        done(self)
    }

    /// Gives a node all that waits for it, in the server's order. If there was anything, returns
    /// the node's commit index from before.
    fn feed(&mut self, id: NodeId) -> Option<u64> {
        let now = self.now;
        let node = self.nodes.get_mut(&id).filter(|node| !node.paused)?;
        let Some(replica) = &mut node.replica else {
            node.requests.clear();
            node.inbox.retain(|(arrival, _), _| *arrival > now);
            return None;
        };
        let old_commit = replica.raft().commit();
        let mut busy = (now + id).is_multiple_of(TICK);
        if busy {
            replica.tick(now);
        }
        for call in mem::take(&mut node.requests) {
            self.call_of.insert(replica.submit(now, self.calls[call].0.clone()), call);
            busy = true;
        }
        while let Some(due) = node.inbox.first_entry().filter(|packet| packet.key().0 <= now) {
            let (order, (from, packet)) = due.remove_entry();
            match self.links.get(&(from, id)) {
                Some(Link::Cut) => {}
                Some(Link::Hold) => node.held.push((order, (from, packet))),
                _ => {
                    replica.receive(now, from, packet);
                    busy = true;
                }
            }
        }
        busy.then_some(old_commit)
    }

    fn flush(&mut self, id: NodeId, old_commit: u64) {
        let output = self.node(id).replica.as_mut().unwrap().flush();
        self.store(id, output.records);
        let raft = self.nodes[&id].replica.as_ref().unwrap().raft();
        self.invariants.on_flush(raft, old_commit);
        for (to, packet) in output.packets {
            if self.rng.random_bool(self.noise.duplication) {
                self.post(id, to, packet.clone());
            }
            self.post(id, to, packet);
        }
        for (request_id, answer) in output.answers {
            let call = self.call_of.remove(&request_id).expect("one answer for each request");
            self.recorder.complete(call, &self.calls[call].0, &answer);
            self.calls[call].1 = Some(answer);
        }
    }

    fn store(&mut self, id: NodeId, records: Vec<Record>) {
        let disk = &mut self.nodes.get_mut(&id).unwrap().disk;
        for record in records {
            self.invariants.on_record(id, &disk.log, &record);
            disk.apply(record);
        }
    }

    fn post(&mut self, from: NodeId, to: NodeId, packet: Packet) {
        let mut arrival = self.now + 1;
        if let Some(Link::Delay(delay)) = self.links.get(&(from, to)) {
            arrival += delay;
        }
        if self.rng.random_bool(self.noise.reordering) {
            arrival += self.rng.random_range(0..=self.noise.longest_wait);
        }
        if !self.rng.random_bool(self.noise.loss) {
            self.packets_sent += 1;
            let order = (arrival, self.packets_sent);
            self.node(to).inbox.insert(order, (from, packet));
        }
    }
}
