//! Changes of membership and of leadership.
//!
//! A change is either *seen through*, by asking whoever leads until it is confirmed, or *fired*:
//! sent once to a chosen node while the episode goes on.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use linchpin_cluster::{Capability, Change, Membership, NodeId};
use linchpin_histories::{FaultStatus, Members};
use linchpin_workloads::Service;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::journal::{list, names};
use super::{NEW_MEMBERS, Stage};
use crate::Kind;
use crate::episode::terms::Nodes;

impl Stage {
    /// Whether every change was confirmed.
    pub async fn see_through(&self, changes: Vec<Change>) -> bool {
        for change in changes {
            let singles = self.one_at_a_time(&change);
            if singles.len() > 1 && self.can_change_voters() && self.insist(&change, 1).await {
                continue;
            }
            let began = Instant::now();
            for single in &singles {
                if !(self.is_safe(single, &change, began).await && self.insist(single, 24).await) {
                    return false;
                }
            }
        }
        true
    }

    /// Asks `node` for each change in quick succession, waiting for no answer.
    pub async fn fire(
        self: Arc<Self>,
        node: NodeId,
        changes: Vec<Change>,
        stop: CancellationToken,
    ) {
        let mut requests = tokio::task::JoinSet::new();
        for change in changes {
            let singles = self.one_at_a_time(&change);
            if singles.len() > 1
                && self.can_change_voters()
                && self.ask_once(node, &change, &stop).await
            {
                continue;
            }
            let began = Instant::now();
            for single in singles {
                let is_safe = stop.run_until_cancelled(self.is_safe(&single, &change, began)).await;
                if is_safe != Some(true) {
                    break;
                }
                let (stage, stop) = (self.clone(), stop.clone());
                requests.spawn(async move { stage.ask_once(node, &single, &stop).await });
                // Long enough to keep their order.
                sleep(self.tick()).await;
            }
        }
        requests.join_all().await;
    }

    /// Learns the membership from `leader`, and records it if it has changed.
    pub async fn refresh(&self, leader: NodeId) -> Result<Membership> {
        let before = self.cluster.membership();
        let after = self.cluster.refresh_membership(leader, self.clients.election_time()).await?;
        if after != before {
            self.journal.reach(NEW_MEMBERS);
            self.record_members();
        }
        Ok(after)
    }

    pub fn record_members(&self) {
        let Membership { voters, learners } = self.cluster.membership();
        let members = Members { voters: names(&voters), learners: names(&learners) };
        self.journal.recorder.note("members", &members);
    }

    /// Records what became of the changes that got no confirmation.
    pub fn resolve_unconfirmed(&self, membership: &Membership) {
        for change in std::mem::take(&mut *self.unconfirmed.lock().unwrap()) {
            let took_effect = match &change {
                Change::Add(node) | Change::Promote(node) => membership.voters.contains(node),
                Change::AddLearner(node) => membership.all().contains(node),
                Change::Remove(node) => !membership.all().contains(node),
                Change::Voters(voters) => *voters == membership.voters,
                Change::Transfer(_) => continue,
            };
            if took_effect {
                self.record(&change, FaultStatus::Applied, "took effect unconfirmed");
                self.journal.reach("unconfirmed changes that took effect");
            } else {
                self.journal.reach("changes that never took effect");
            }
        }
    }

    /// The nodes that may have become members without our knowing.
    pub fn possible_members(&self) -> Nodes {
        self.unconfirmed.lock().unwrap().iter().flat_map(|change| describe(change).1).collect()
    }

    fn can_change_voters(&self) -> bool {
        self.cluster.allows(Capability::ChangeVoters).is_ok()
    }

    /// Adds before it removes, and removes the leader last.
    fn one_at_a_time(&self, change: &Change) -> Vec<Change> {
        let Change::Voters(new) = change else { return vec![change.clone()] };
        let Membership { voters: old, learners } = self.cluster.membership();
        let add = |&node| {
            if learners.contains(&node) { Change::Promote(node) } else { Change::Add(node) }
        };
        let mut leaving: Vec<NodeId> = old.difference(new).copied().collect();
        let leader = self.leader();
        leaving.sort_by_key(|&node| Some(node) == leader);
        new.difference(&old).map(add).chain(leaving.into_iter().map(Change::Remove)).collect()
    }

    /// Whether one step of `whole` may be asked for. Old voters leave only once the new ones serve:
    /// a store may count a voter that failed to join, and lose its quorum for good.
    async fn is_safe(&self, step: &Change, whole: &Change, since: Instant) -> bool {
        let (Change::Remove(_), Change::Voters(voters)) = (step, whole) else { return true };
        let all_serve = async {
            for &voter in voters {
                self.clients.served(&[voter].into(), Service::Read, since).await;
            }
        };
        self.followers_serve.get() == Some(&false)
            || timeout(4 * self.clients.election_time(), all_serve).await.is_ok()
    }

    /// False only for a prompt refusal.
    async fn ask_once(&self, node: NodeId, change: &Change, stop: &CancellationToken) -> bool {
        let (began, election) = (Instant::now(), self.clients.election_time());
        let asked = self.cluster.change(node, change, 8 * election);
        let outcome = stop.run_until_cancelled(asked).await;
        let outcome = outcome.unwrap_or_else(|| Err(anyhow!("no answer")));
        let refused = outcome.is_err() && began.elapsed() < election / 2 && !stop.is_cancelled();
        if outcome.is_err() && !refused {
            self.journal.reach("changes interrupted");
        }
        self.conclude(node, change, &outcome);
        !refused
    }

    /// Stores refuse a change for passing reasons: a learner that lags, a leader that is new.
    async fn insist(&self, change: &Change, attempts: u32) -> bool {
        let (began, election) = (Instant::now(), self.clients.election_time());
        // Should the run end meanwhile, the change may still take effect.
        self.unconfirmed.lock().unwrap().push(change.clone());
        let mut last = None;
        for attempt in 0..attempts {
            if let Some(leader) = self.leader() {
                let outcome = self.cluster.change(leader, change, 3 * election).await;
                if last.insert((leader, outcome)).1.is_ok() {
                    break;
                }
            }
            if attempt + 1 == attempts || began.elapsed() > 4 * election {
                break;
            }
            sleep(election / 8).await;
        }
        self.unconfirmed.lock().unwrap().retain(|other| other != change);
        let Some((leader, outcome)) = last else {
            self.record(change, FaultStatus::Skipped, "no node leads");
            return false;
        };
        self.conclude(leader, change, &outcome);
        if outcome.is_ok() {
            let _ = self.refresh(leader).await;
            if let Change::Add(node) = change {
                // A second voter that is not up yet could cost the quorum.
                let joiner = Nodes::from([*node]);
                let _ =
                    timeout(4 * election, self.clients.served(&joiner, Service::Read, began)).await;
            }
        }
        outcome.is_ok()
    }

    fn conclude(&self, asked: NodeId, change: &Change, outcome: &Result<()>) {
        match outcome {
            Ok(()) => self.record(change, FaultStatus::Applied, &format!("confirmed by {asked}")),
            Err(error) => {
                self.record(change, FaultStatus::Failed, &format!("asked {asked}: {error:#}"));
                self.unconfirmed.lock().unwrap().push(change.clone());
            }
        }
    }

    fn record(&self, change: &Change, status: FaultStatus, remark: &str) {
        let kind = if let Change::Transfer(_) = change { Kind::Transfer } else { Kind::Member };
        let (verb, nodes) = describe(change);
        self.journal.note(kind, status, &nodes, format!("{verb} {} ({remark})", list(&nodes)));
    }
}

fn describe(change: &Change) -> (&'static str, Nodes) {
    match change {
        Change::Add(node) => ("add voter", [*node].into()),
        Change::AddLearner(node) => ("add learner", [*node].into()),
        Change::Promote(node) => ("promote", [*node].into()),
        Change::Remove(node) => ("remove", [*node].into()),
        Change::Voters(voters) => ("change the voters to", voters.clone()),
        Change::Transfer(node) => ("hand leadership to", [*node].into()),
    }
}
