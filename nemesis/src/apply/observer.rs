//! Keeps asking every node whether it leads. Several may say so at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linchpin_cluster::{Capability, Claim, NodeId, Phase};
use linchpin_histories::Leaders;
use linchpin_workloads::Service;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::{NEW_LEADER, Stage};
use crate::episode::terms::Nodes;

/// The nodes that claim to lead.
#[derive(Debug, Default)]
pub struct Claims {
    reigns: BTreeMap<NodeId, Reign>,
    newest_term: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Reign {
    term: Option<u64>,
    since: Instant,
}

impl Claims {
    /// The latest claim first.
    fn ranked(&self) -> Vec<(Reign, NodeId)> {
        let mut ranked: Vec<_> = self.reigns.iter().map(|(&node, &reign)| (reign, node)).collect();
        ranked.sort_by(|a, b| b.cmp(a));
        ranked
    }
}

impl Stage {
    /// The node with the latest claim. Where the store does not tell, any running voter stands in.
    pub fn leader(&self) -> Option<NodeId> {
        if self.cluster.allows(Capability::FindLeader).is_err() {
            let voters = self.cluster.membership().voters.into_iter();
            let running = voters.filter(|&node| self.cluster.phase(node) == Phase::Running);
            return rand::seq::IteratorRandom::choose(running, &mut rand::rng());
        }
        self.claims.borrow().ranked().first().map(|&(_, node)| node)
    }

    /// Returns once one of `nodes` claims to lead or, where the store does not tell, takes a write.
    pub async fn leader_among(&self, nodes: &Nodes) -> NodeId {
        if self.cluster.allows(Capability::FindLeader).is_err() {
            return self.clients.served(nodes, Service::Write, Instant::now()).await;
        }
        let mut claims = self.claims.subscribe();
        loop {
            let ranked = claims.borrow_and_update().ranked();
            if let Some(&(_, node)) = ranked.iter().find(|(_, node)| nodes.contains(node)) {
                return node;
            }
            let _ = claims.changed().await;
        }
    }

    pub async fn observe(self: Arc<Self>) {
        let (mut watchers, mut newest) = (JoinSet::new(), NodeId(0));
        while self.cluster.allows(Capability::FindLeader).is_ok() {
            for &node in self.cluster.nodes().range(NodeId(newest.0 + 1)..) {
                watchers.spawn(self.clone().watch(node));
                newest = node;
            }
            while watchers.try_join_next().is_some() {}
            sleep(self.tick()).await;
        }
    }

    /// How often to look at something that an election can change.
    pub fn tick(&self) -> Duration {
        (self.clients.election_time() / 16)
            .clamp(Duration::from_millis(5), Duration::from_millis(100))
    }

    async fn watch(self: Arc<Self>, node: NodeId) {
        let mut counted = None;
        while self.cluster.has(node) {
            let claim = match self.cluster.phase(node) {
                Phase::Down => None,
                _ => self.cluster.claim(node, self.clients.election_time()).await.ok(),
            };
            self.hear(node, claim.unwrap_or(Claim::Follows));
            let ranked = self.claims.borrow().ranked();
            if let [(newer, _), deposed @ ..] = &ranked[..]
                && deposed.iter().any(|&(_, other)| other == node)
                && counted.replace(*newer) != Some(*newer)
            {
                self.journal.reach("two nodes claiming to lead");
            }
            sleep(self.tick()).await;
        }
        self.hear(node, Claim::Follows);
    }

    fn hear(&self, node: NodeId, claim: Claim) {
        self.claims.send_if_modified(|claims| {
            let before = claims.reigns.get(&node).map_or(Claim::Follows, |r| Claim::Leads(r.term));
            if claim == before {
                return false;
            }
            if let Claim::Leads(term) = claim {
                claims.reigns.insert(node, Reign { term, since: Instant::now() });
                if term.is_none() || term > claims.newest_term {
                    claims.newest_term = term;
                    self.journal.reach(NEW_LEADER);
                }
            } else {
                self.count_late_reads(node, claims);
                claims.reigns.remove(&node);
            }
            let leaders = claims.ranked().iter().map(|(_, node)| node.to_string()).collect();
            self.journal.recorder.note("leader", &Leaders { leaders });
            true
        });
    }

    fn count_late_reads(&self, node: NodeId, claims: &Claims) {
        if let Some(&(newer, successor)) = claims.ranked().first()
            && successor != node
            && self.clients.has_served(node, Service::Read, newer.since)
        {
            self.journal.reach("reads answered by a deposed leader");
        }
    }
}
