//! One episode being played: its roles bound to nodes, its steps turned into faults.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use linchpin_cluster::{Change, Delay, Link, NodeId, Phase};
use linchpin_histories::FaultStatus;
use linchpin_workloads::Service;
use rand::SeedableRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Stage;
use super::journal::list;
use crate::Kind;
use crate::episode::ROLES;
use crate::episode::step::{Sign, Step};
use crate::episode::terms::{ALL, Arrows, Count, Nodes, Pairs, Roles, Set, Span};

/// How many elections a wait lasts, unless its step says otherwise.
const USUAL_WAIT: u32 = 4;
/// Nothing is known yet when the first election is timed.
const FIRST_ELECTION_WAIT: Duration = Duration::from_secs(30);

pub struct Scene {
    stage: Arc<Stage>,
    roles: Roles,
    rng: ChaCha8Rng,
    held_since: HashMap<(NodeId, NodeId), Instant>,
    /// Gives up on the changes that were fired.
    curtain: CancellationToken,
    /// Whether every wait and change so far was met.
    pub on_course: bool,
}

impl Scene {
    pub fn new(stage: Arc<Stage>, leader: NodeId, seed: u64, curtain: CancellationToken) -> Scene {
        let (cluster, leader) = (&stage.cluster, Nodes::from([leader]));
        let voters = cluster.membership().voters;
        let founders = cluster.founders().clone();
        let running =
            cluster.nodes().into_iter().filter(|&node| cluster.phase(node) != Phase::Down);
        let bound = [leader.clone(), &voters - &leader, voters, founders, running.collect()];
        let roles = ROLES.map(str::to_owned).into_iter().zip(bound).collect();
        let rng = ChaCha8Rng::seed_from_u64(seed);
        Scene { stage, roles, rng, held_since: HashMap::new(), curtain, on_course: true }
    }

    pub async fn play(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Pick { name, from, with, count } => self.pick(name, from, with.as_ref(), *count),
            Step::Fresh { name, count } => {
                let fresh = (0..*count).map(|_| self.stage.cluster.create_node());
                self.bind(name, fresh.collect::<Result<_>>()?);
            }
            Step::OneOf { .. } => anyhow::bail!("a planned episode cannot hold `one_of`"),
            Step::Cut { links } => self.set_links(Kind::Partition, "cut", links, |_, _| Link::Cut),
            Step::Ring {} => self.ring(),
            Step::Hold { links } => self.set_links(Kind::Delay, "hold", links, |scene, pair| {
                scene.held_since.insert(pair, Instant::now());
                Link::Hold
            }),
            Step::Delay { links, by, ramp, jitter } => {
                self.delay(links, by, ramp.as_ref(), jitter.as_ref())
            }
            Step::Playback { links, apart } => self.playback(links, apart),
            Step::Reset { links } => {
                self.stage.cluster.links().reset(links.pairs(&self.roles));
                let (nodes, text) = self.describe("reset", links);
                self.stage.journal.note(Kind::Delay, FaultStatus::Applied, &nodes, text);
            }
            Step::Heal { links } => {
                let pairs = links.pairs(&self.roles);
                self.stage.cluster.links().set(pairs.iter().map(|&pair| (pair, Link::Pass)));
                self.stage.journal.end(|pair| pairs.contains(pair));
            }
            Step::Pause { nodes } => self.pause(nodes).await,
            Step::Kill { nodes } => self.kill(nodes).await?,
            Step::Resume { nodes } => self.revive(nodes, Phase::Paused).await?,
            Step::Start { nodes } => self.revive(nodes, Phase::Down).await?,
            Step::Voters { nodes, at } => {
                self.change(vec![Change::Voters(nodes.nodes(&self.roles))], at.as_ref()).await;
            }
            Step::Add { nodes, at } => self.change_each(Change::Add, nodes, at).await,
            Step::AddLearner { nodes, at } => self.change_each(Change::AddLearner, nodes, at).await,
            Step::Promote { nodes, at } => self.change_each(Change::Promote, nodes, at).await,
            Step::Remove { nodes, at } => self.change_each(Change::Remove, nodes, at).await,
            Step::Transfer { to, at } => self.change_each(Change::Transfer, to, at).await,
            Step::Await { what, on, within, name, optional } => {
                let seen = self.wait(*what, on, within.as_ref()).await;
                self.on_course &= seen.is_some() || *optional;
                if let Some(name) = name {
                    self.bind(name, seen.into_iter().collect());
                }
            }
            Step::Sleep { r#for } => sleep(self.draw(r#for)).await,
        }
        self.stage.cluster.await_cuts().await;
        Ok(())
    }

    fn draw(&mut self, span: &Span) -> Duration {
        span.draw(self.stage.clients.election_time(), &mut self.rng)
    }

    fn bind(&mut self, name: &str, nodes: Nodes) {
        self.roles.entry(ALL.to_owned()).or_default().extend(&nodes);
        self.roles.insert(name.to_owned(), nodes);
    }

    fn pick(&mut self, name: &str, from: &Set, with: Option<&Set>, count: Count) {
        let mut picked = with.map(|with| with.nodes(&self.roles)).unwrap_or_default();
        let candidates = &from.nodes(&self.roles) - &picked;
        let count =
            count.of(self.roles["voters"].len(), candidates.len() + picked.len(), &mut self.rng);
        let more = count.saturating_sub(picked.len()).min(candidates.len());
        picked.extend(candidates.into_iter().choose_multiple(&mut self.rng, more));
        self.bind(name, picked);
    }

    /// The smaller side, which the fault is aimed at, and the fault in words.
    fn describe(&self, verb: &str, links: &Arrows) -> (Nodes, String) {
        let (from, to) = links.sides(&self.roles);
        let text = format!("{verb} {} {} {}", list(&from), links.arrow(), list(&to));
        (std::cmp::min_by_key(from, to, Nodes::len), text)
    }

    fn set_links(
        &mut self,
        kind: Kind,
        verb: &str,
        links: &Arrows,
        mut state: impl FnMut(&mut Scene, (NodeId, NodeId)) -> Link,
    ) {
        let pairs = links.pairs(&self.roles);
        let mut order: Vec<_> = pairs.iter().copied().collect();
        order.shuffle(&mut self.rng);
        let states: Vec<_> = order.into_iter().map(|pair| (pair, state(self, pair))).collect();
        self.stage.cluster.links().set(states.iter().copied());
        let (nodes, mut text) = self.describe(verb, links);
        let peaks = states.iter().filter_map(|(_, link)| match link {
            Link::Delay(delay) => Some(delay.peak.as_millis()),
            _ => None,
        });
        if let Some((least, most)) = peaks.clone().min().zip(peaks.max()) {
            text += &if least == most {
                format!(" by {most} ms")
            } else {
                format!(" by {least}-{most} ms")
            };
        }
        self.stage.journal.begin(kind, &nodes, pairs, text);
    }

    fn delay(&mut self, links: &Arrows, by: &Span, ramp: Option<&Span>, jitter: Option<&Span>) {
        let verb = if ramp.is_some() { "gradually delay" } else { "delay" };
        let [ramp, jitter] =
            [ramp, jitter].map(|span| span.map_or(Duration::ZERO, |s| self.draw(s)));
        let since = Instant::now();
        self.set_links(Kind::Delay, verb, links, |scene, _| {
            Link::Delay(Delay { since, ramp, peak: scene.draw(by), jitter })
        });
    }

    fn playback(&mut self, links: &Arrows, apart: &Span) {
        let (since, mut offset) = (Instant::now(), Duration::ZERO);
        self.set_links(Kind::Delay, "play back, late,", links, |scene, pair| {
            let peak =
                scene.held_since.remove(&pair).map_or(Duration::ZERO, |t| since - t) + offset;
            offset += scene.draw(apart);
            Link::Delay(Delay { since, ramp: Duration::ZERO, peak, jitter: Duration::ZERO })
        });
    }

    fn ring(&mut self) {
        let voters = self.roles["voters"].clone();
        let mut order: Vec<NodeId> = voters.iter().copied().collect();
        order.shuffle(&mut self.rng);
        let cuts = ring_cuts(&order);
        self.stage.cluster.links().set(cuts.iter().map(|&pair| (pair, Link::Cut)));
        let order: Vec<String> = order.iter().map(ToString::to_string).collect();
        self.stage.journal.begin(
            Kind::Partition,
            &voters,
            cuts,
            format!("ring {}", order.join(", ")),
        );
    }

    fn in_phase(&self, nodes: &Set, wanted: impl Fn(Phase) -> bool) -> Nodes {
        let nodes = nodes.nodes(&self.roles).into_iter();
        nodes.filter(|&node| wanted(self.stage.cluster.phase(node))).collect()
    }

    fn begin_on_nodes(&self, kind: Kind, nodes: &Nodes) {
        let own_links = nodes.iter().map(|&node| (node, node)).collect();
        self.stage.journal.begin(kind, nodes, own_links, format!("{kind} {}", list(nodes)));
    }

    async fn pause(&self, nodes: &Set) {
        let mut paused = Nodes::new();
        for node in self.in_phase(nodes, |phase| phase == Phase::Running) {
            match self.stage.cluster.pause(node).await {
                Ok(()) => _ = paused.insert(node),
                Err(error) => {
                    let text = format!("pause {node} ({error:#})");
                    self.stage.journal.note(Kind::Pause, FaultStatus::Failed, &[node].into(), text);
                }
            }
        }
        self.begin_on_nodes(Kind::Pause, &paused);
    }

    async fn kill(&self, nodes: &Set) -> Result<()> {
        self.stage.notice_exits();
        let victims = self.in_phase(nodes, |phase| phase != Phase::Down);
        self.begin_on_nodes(Kind::Kill, &victims);
        self.stage.cluster.kill(&victims).await?;
        self.stage.clients.spare_latest_writes();
        Ok(())
    }

    async fn revive(&self, nodes: &Set, from: Phase) -> Result<()> {
        for node in self.in_phase(nodes, |phase| phase == from) {
            self.stage.revive(node).await?;
        }
        Ok(())
    }

    async fn change_each(&mut self, change: fn(NodeId) -> Change, nodes: &Set, at: &Option<Set>) {
        self.change(nodes.nodes(&self.roles).into_iter().map(change).collect(), at.as_ref()).await;
    }

    async fn change(&mut self, changes: Vec<Change>, at: Option<&Set>) {
        match at.map(|at| at.nodes(&self.roles).pop_first()) {
            None => self.on_course &= self.stage.see_through(changes).await,
            Some(None) => self.on_course = false,
            Some(Some(node)) => {
                self.stage.fired.spawn(self.stage.clone().fire(
                    node,
                    changes,
                    self.curtain.clone(),
                ));
            }
        }
    }

    async fn wait(&mut self, sign: Sign, on: &Set, within: Option<&Span>) -> Option<NodeId> {
        let (stage, nodes, since) = (self.stage.clone(), on.nodes(&self.roles), Instant::now());
        let timed = sign == Sign::Election && !stage.journal.is_active(Kind::Delay);
        let limit = match within {
            _ if nodes.is_empty() => return None,
            _ if timed && !stage.has_timed_an_election() => FIRST_ELECTION_WAIT,
            Some(within) => self.draw(within),
            None => USUAL_WAIT * stage.clients.election_time(),
        };
        let seen = timeout(limit, async {
            match sign {
                Sign::Leader | Sign::Election => stage.leader_among(&nodes).await,
                Sign::Read => stage.clients.served(&nodes, Service::Read, since).await,
                Sign::Write => stage.clients.served(&nodes, Service::Write, since).await,
            }
        });
        let seen = seen.await.ok();
        if timed {
            // A wait that ran out still says that elections take at least this long.
            stage.time_election(since.elapsed());
        }
        seen
    }
}

/// The cuts that leave each node only its nearest neighbours on a ring: as few as make a majority
/// with it. Three nodes would all be neighbours, so they form a line.
fn ring_cuts(order: &[NodeId]) -> Pairs {
    let size = order.len();
    let reach = (size / 2).div_ceil(2);
    let apart = |i: usize, j: usize| match size {
        3 => i.abs_diff(j),
        _ => i.abs_diff(j).min(size - i.abs_diff(j)),
    };
    let pairs = (0..size).flat_map(|i| (0..size).map(move |j| (i, j)));
    pairs.filter(|&(i, j)| apart(i, j) > reach).map(|(i, j)| (order[i], order[j])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_a_ring_every_node_reaches_a_majority_and_no_two_the_same() {
        for size in 3..=9 {
            let order: Vec<NodeId> = (1..=size).map(NodeId).collect();
            let cuts = ring_cuts(&order);
            let reached = |&a| order.iter().copied().filter(|&b| !cuts.contains(&(a, b))).collect();
            let views: std::collections::BTreeSet<Nodes> = order.iter().map(reached).collect();
            assert_eq!(views.len(), order.len());
            assert!(views.iter().all(|view| view.len() > order.len() / 2));
        }
    }
}
