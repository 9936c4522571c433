//! Between episodes: undo every fault, wait until the cluster serves again, and restore its size.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use linchpin_cluster::{Capability, Change, Exit, NodeId, Phase};
use linchpin_workloads::Service;
use tokio::time::{Instant, sleep};

use super::journal::list;
use super::{Nemesis, Stage};
use crate::episode::terms::Nodes;

/// With this many elections on top, the time that a healed cluster gets to recover.
const RECOVERY: (Duration, u32) = (Duration::from_secs(20), 20);

/// If no follower of a new, healthy cluster answers a read in this time, none ever will.
const FIRST_READS: Duration = Duration::from_secs(2);

impl Stage {
    /// Must come before a kill, which would hide a crash.
    pub fn notice_exits(&self) {
        self.exits.lock().unwrap().extend(self.cluster.exits());
    }

    /// Makes a paused or dead node run.
    pub async fn revive(&self, node: NodeId) -> Result<()> {
        match self.cluster.phase(node) {
            Phase::Running => {}
            Phase::Paused => self.cluster.resume(node).await?,
            Phase::Down => self.cluster.restart(node).await?,
        }
        self.journal.end(|&link| link == (node, node));
        Ok(())
    }

    /// New members that start together can wait for each other for ever, as etcd's do. That is our
    /// doing, so all but one of those that have never served are killed, to be started later.
    async fn unjam_joiners(&self) -> Result<Nodes> {
        let Stage { cluster, clients, .. } = self;
        let joiners = &cluster.membership().all() - cluster.founders();
        let is_jammed = |&node: &NodeId| {
            cluster.allows(Capability::Kill).is_ok()
                && cluster.phase(node) == Phase::Running
                && !clients.has_ever_served(node)
        };
        let later: Nodes = joiners.into_iter().filter(is_jammed).skip(1).collect();
        if !later.is_empty() {
            cluster.kill(&later).await?;
        }
        Ok(later)
    }
}

impl Nemesis {
    /// Heals, and returns the leader once every voter serves again. If that does not happen, the
    /// findings say so.
    pub async fn recover(&mut self) -> Result<Option<NodeId>> {
        self.heal().await?;
        let stage = self.stage.clone();
        let (since, election) = (Instant::now(), stage.clients.election_time());
        let patience = RECOVERY.0 + RECOVERY.1 * election;
        let mut started: BTreeMap<NodeId, Instant> = BTreeMap::new();
        let mut unjam_after = patience / 8;

        while !self.given_up {
            stage.notice_exits();
            if since.elapsed() > unjam_after {
                unjam_after += patience / 4;
                let stopped = stage.unjam_joiners().await?;
                started.extend(stopped.into_iter().map(|node| (node, Instant::now())));
            }
            let mut needed = &stage.cluster.membership().all() | &stage.possible_members();
            if since.elapsed() > patience / 8 {
                // A stuck cluster may be waiting for members that we believe it has removed.
                needed.extend(stage.cluster.founders());
            }
            for node in needed {
                let rested = started.get(&node).is_none_or(|at| at.elapsed() > election);
                if rested && stage.cluster.phase(node) == Phase::Down && stage.cluster.has(node) {
                    stage.revive(node).await?;
                    started.insert(node, Instant::now());
                }
            }
            match self.health(since).await {
                Ok(leader) => {
                    // A lone node has no successor to time, but it elects itself when it starts.
                    if stage.cluster.founders().len() == 1 && !started.is_empty() {
                        stage.time_election(since.elapsed());
                    }
                    stage.resolve_unconfirmed(&stage.cluster.membership());
                    self.report_crashes(|exit| exit.had_served);
                    return Ok(Some(leader));
                }
                Err(ailment) if since.elapsed() > patience => {
                    let seconds = patience.as_secs();
                    self.doubts
                        .push(format!("{seconds} s after every fault was healed, {ailment}"));
                    self.report_crashes(|_| true);
                    self.given_up = true;
                }
                Err(_) => sleep(stage.tick() / 2).await,
            }
        }
        Ok(None)
    }

    /// Undoes every cut, delay and pause, and gives up on changes that are still unanswered.
    pub async fn heal(&mut self) -> Result<()> {
        let stage = &self.stage;
        stage.cluster.links().heal();
        for node in stage.cluster.nodes() {
            if stage.cluster.phase(node) == Phase::Paused {
                stage.revive(node).await?;
            }
        }
        stage.journal.end(|_| true);
        std::mem::take(&mut self.curtain).cancel();
        stage.fired.close();
        stage.fired.wait().await;
        Ok(())
    }

    /// The leader, or what is still wrong.
    async fn health(&self, since: Instant) -> Result<NodeId, String> {
        let stage = &self.stage;
        let leader = stage.leader().ok_or("no node led")?;
        // After a write of its own, a leader's list is final: no older change can still commit.
        let has_written = stage.clients.has_served(leader, Service::Write, since);
        let members = stage.refresh(leader).await;
        let members =
            members.map_err(|error| format!("{leader} gave no member list: {error:#}"))?;
        let is_silent = |&node: &NodeId| !stage.clients.has_served(node, Service::Read, since);
        let silent: Nodes = members.voters.iter().copied().filter(is_silent).collect();
        if !has_written || !members.voters.contains(&leader) {
            return Err(format!("{leader} led but took no write"));
        }
        if members.voters.len() - silent.len() > 1 {
            stage.followers_serve.get_or_init(|| true);
        } else if self.played.is_empty() && since.elapsed() > FIRST_READS {
            stage.followers_serve.get_or_init(|| false);
        }
        if silent.is_empty() || stage.followers_serve.get() == Some(&false) {
            Ok(leader)
        } else {
            Err(format!("{} answered no read", list(&silent)))
        }
    }

    /// A node that was removed may end as it likes.
    fn report_crashes(&mut self, counts: impl Fn(&Exit) -> bool) {
        let exits = std::mem::take(&mut *self.stage.exits.lock().unwrap());
        let mut members = self.stage.cluster.membership().all();
        for exit in exits.iter().filter(|exit| counts(exit) && members.remove(&exit.node)) {
            self.doubts.push(exit.to_string());
        }
    }

    /// Removes learners, and adds or removes voters until there are `size`. Returns whether
    /// anything needed to change.
    pub(super) async fn resize(&self, size: usize, leader: NodeId) -> Result<bool> {
        let cluster = &self.stage.cluster;
        let members = cluster.membership();
        let newest_followers = members.voters.iter().rev().filter(|&&node| node != leader);
        let surplus = newest_followers.take(members.voters.len().saturating_sub(size));
        let mut changes: Vec<Change> =
            members.learners.iter().chain(surplus).copied().map(Change::Remove).collect();
        for _ in members.voters.len()..size {
            changes.push(Change::Add(cluster.create_node()?));
        }
        let needed = !changes.is_empty();
        self.stage.see_through(changes).await;
        Ok(needed)
    }

    /// A node that is out runs on through one more episode. Founders then keep their data, to be
    /// brought back some day; others are discarded for good.
    pub(super) async fn dismiss_outsiders(&mut self) -> Result<()> {
        let cluster = &self.stage.cluster;
        let outsiders = &cluster.nodes() - &cluster.membership().all();
        let overdue = &outsiders & &self.outsiders;
        cluster.kill(&overdue).await?;
        for &node in overdue.difference(cluster.founders()) {
            cluster.discard(node).await?;
        }
        self.outsiders = outsiders;
        Ok(())
    }
}
