//! `linchpin probe`: try each operation and each fault once, and show what the target file made of
//! every reply.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{ValueEnum, value_parser};
use linchpin_cluster::{
    Answer, Capability, Change, Claim, Cluster, Command, Delay, Entry, Link, NodeId,
};
use linchpin_nemesis::Kind;
use linchpin_report::printable;
use linchpin_workloads::{await_agreement, await_service, self_test};
use tokio::time::{Instant, sleep};

use crate::catalog::TargetArgs;
use crate::{Exit, console};

const LIMIT: Duration = Duration::from_secs(2);
/// For an election, a restart or a change of members.
const RECOVERY: Duration = Duration::from_secs(60);
const DELAY: Duration = Duration::from_millis(100);

/// Try each operation and fault once; show request, reply and the rule that matched
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  linchpin probe my-store.toml
  linchpin probe etcd --endpoints http://127.0.0.1:2379 --no-faults")]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// How many nodes found the cluster
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=15))]
    nodes: u32,
    /// Try the operations only
    #[arg(long)]
    no_faults: bool,
}

/// Succeeds if every operation and every fault that the target allows works.
pub fn run(args: &Args) -> Result<Exit> {
    linchpin_cluster::allow_open_files()?;
    let (target, logs) = (args.target.load()?, tempfile::tempdir()?);
    let probed = tokio::runtime::Runtime::new()?.block_on(async {
        let cluster = args.target.cluster(target, args.nodes, logs.path()).await?;
        let probe = Probe { cluster: &cluster, last_value: AtomicU32::new(0) };
        let probed = tokio::select! {
            probed = probe.all(!args.no_faults) => probed,
            error = cluster.failure() => Err(error),
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
        };
        probed.and(cluster.stop().await.map(console::warn))
    });
    if probed.is_err() && logs.path().read_dir()?.next().is_some() {
        console::note(format_args!("The nodes' logs are in {}", logs.keep().display()));
    }
    probed?;
    console::print("\nThe target works.")?;
    Ok(Exit::Success)
}

/// What a user should know before any fault: what the nodes are, and what cannot be done to them.
pub(crate) fn introduce(cluster: &Cluster) -> Vec<String> {
    let mut lines = cluster.findings();
    if cluster.is_attached() {
        lines.push(format!("every key begins with {}-", cluster.run_name()));
    }
    for kind in Kind::value_variants() {
        let why_not = cluster.allows(kind.capability()).err();
        lines.extend(why_not.map(|why| format!("cannot inject {kind}: {why}")));
    }
    lines.iter().map(|line| printable(line).into_owned()).collect()
}

struct Probe<'a> {
    cluster: &'a Cluster,
    last_value: AtomicU32,
}

impl Probe<'_> {
    async fn all(&self, with_faults: bool) -> Result<()> {
        let cluster = self.cluster;
        let (name, nodes) = (printable(cluster.target().name()), cluster.founders().len());
        console::print(format_args!("{name}: {nodes} nodes"))?;
        introduce(cluster).iter().try_for_each(|line| console::print(format_args!("  {line}")))?;
        let leader = self.section("Start", await_service(cluster)).await?;
        self.section(&format!("Operations on {leader}"), self_test(cluster, leader)).await?;
        self.section("Every node", self.visit_every_node(leader)).await?;
        let allowed = |kind: &&Kind| with_faults && cluster.allows(kind.capability()).is_ok();
        for &kind in Kind::value_variants().iter().filter(allowed) {
            console::print(format_args!("\nFault: {kind}"))?;
            let tried = self.try_fault(kind).await;
            if tried.is_err() {
                self.show()?;
            }
            tried.with_context(|| format!("the fault `{kind}` does not work"))?;
        }
        Ok(())
    }

    async fn section<T>(&self, title: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        console::print(format_args!("\n{title}"))?;
        self.shown(work).await
    }

    /// Does `work`, and prints its requests.
    async fn shown<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cluster.transcript();
        let outcome = work.await;
        self.show()?;
        outcome
    }

    /// Of the tries that came to nothing, only a node's last of each kind is printed.
    fn show(&self) -> Result<()> {
        let entries = self.cluster.transcript();
        for (place, Entry { node, request, reply, rule, settles }) in entries.iter().enumerate() {
            let mut later = entries[place + 1..].iter().filter(|other| other.node == *node);
            if *settles || !later.any(|other| other.request == *request || other.rule == *rule) {
                let [node, request, reply, rule] =
                    [&node.to_string(), request, reply, rule].map(|text| brief(text));
                console::print(format_args!(
                    "  {node:3} request: {request}\n      reply:   {reply}\n      rule:    {rule}"
                ))?;
            }
        }
        Ok(())
    }

    /// Followers may answer as they like, so long as the file has a rule for it.
    async fn visit_every_node(&self, leader: NodeId) -> Result<()> {
        await_agreement(self.cluster, leader).await?;
        for &node in self.cluster.founders().iter().filter(|&&node| node != leader) {
            let _ = self.cluster.claim(node, LIMIT).await;
            self.takes_write(node).await?;
        }
        self.await_voters(self.cluster.founders()).await
    }

    async fn try_fault(&self, kind: Kind) -> Result<()> {
        let cluster = self.cluster;
        let leader = self.await_leader(cluster.founders()).await?;
        let others = cluster.founders() - &BTreeSet::from([leader]);
        let around = |link| {
            let pairs = others.iter().flat_map(|&other| [(leader, other), (other, leader)]);
            cluster.links().set(pairs.map(|pair| (pair, link)));
        };
        match kind {
            Kind::Partition => {
                cluster.ensure_links_are_used()?;
                around(Link::Cut);
                cluster.await_cuts().await;
                self.watch_failover(&format!("cut {leader} off"), &others).await?;
                // Our own relay surely cuts, so there such a write is the store's doing.
                let is_in_vain = cluster.is_attached() && self.takes_write(leader).await?;
                ensure!(!is_in_vain, "{leader} took a write while cut off");
                cluster.links().heal();
                cluster.await_cuts().await;
            }
            Kind::Delay => {
                let (since, zero) = (Instant::now(), Duration::ZERO);
                around(Link::Delay(Delay { since, ramp: zero, peak: DELAY, jitter: zero }));
                self.takes_write(leader).await?;
                let took = since.elapsed();
                say(format!(
                    "delayed the links of {leader} by {DELAY:?}; a write took {took:.0?}"
                ))?;
                cluster.links().heal();
            }
            Kind::Pause => {
                cluster.pause(leader).await?;
                self.watch_failover(&format!("paused {leader}"), &others).await?;
                ensure!(!self.takes_write(leader).await?, "{leader} took a write while paused");
                cluster.resume(leader).await?;
            }
            Kind::Kill => {
                cluster.kill(&[leader].into()).await?;
                self.watch_failover(&format!("killed {leader}"), &others).await?;
                cluster.restart(leader).await?;
            }
            Kind::Member => return self.try_members().await,
            Kind::Transfer => {
                let Some(&heir) = others.first() else { return say("one node has no heir".into()) };
                let _ = cluster.claim(heir, LIMIT).await;
                self.change(Change::Transfer(heir)).await?;
                return say(format!("{} leads", self.await_leader(cluster.founders()).await?));
            }
        }
        let read = Command::Read { key: self.key() };
        let answers = async || Ok(cluster.perform(leader, &read, LIMIT).await?.status().map(drop));
        self.until(&format!("{leader} did not answer again"), answers).await?;
        say(format!("undid that, and {leader} answers again"))
    }

    async fn watch_failover(&self, done: &str, others: &BTreeSet<NodeId>) -> Result<()> {
        if others.len() < 2 {
            return say(format!("{done}; too few nodes are left to elect another"));
        }
        let began = Instant::now();
        let heir = self.await_leader(others).await.with_context(|| done.to_owned())?;
        say(format!("{done}; {heir} took a write after {:.1?}", began.elapsed()))
    }

    async fn try_members(&self) -> Result<()> {
        let (cluster, founders) = (self.cluster, self.cluster.founders());
        let has = |capability| cluster.allows(capability).is_ok();
        for as_learner in [false, true].into_iter().filter(|&it| !it || has(Capability::Learners)) {
            let joiner = cluster.create_node()?;
            if as_learner {
                self.change(Change::AddLearner(joiner)).await?;
            }
            self.change(if as_learner { Change::Promote(joiner) } else { Change::Add(joiner) })
                .await?;
            self.await_voters(&(founders | &BTreeSet::from([joiner]))).await?;
            let at_once = as_learner && has(Capability::ChangeVoters);
            self.change(if at_once {
                Change::Voters(founders.clone())
            } else {
                Change::Remove(joiner)
            })
            .await?;
            self.await_voters(founders).await?;
            cluster.discard(joiner).await?;
            say(format!("{joiner} became a voter, and left again"))?;
        }
        Ok(())
    }

    /// Stores refuse a change for passing reasons.
    async fn change(&self, change: Change) -> Result<()> {
        let cluster = self.cluster;
        let once = async || {
            let leader = self.await_leader(&cluster.membership().voters).await?;
            // The store's own ids come with the list.
            cluster.refresh_membership(leader, LIMIT).await?;
            cluster.transcript();
            Ok(cluster.change(leader, &change, RECOVERY / 4).await.ok())
        };
        self.shown(self.until("the store did not confirm the change", once)).await
    }

    async fn await_voters(&self, voters: &BTreeSet<NodeId>) -> Result<()> {
        let cluster = self.cluster;
        let listed = async || {
            let leader = self.await_leader(voters).await?;
            let members = cluster.refresh_membership(leader, LIMIT).await?;
            Ok((members.voters == *voters).then_some(()))
        };
        self.until("the list of members did not show the expected voters", listed).await
    }

    /// One of `nodes` that takes a write and, if the store tells, says that it leads.
    async fn await_leader(&self, nodes: &BTreeSet<NodeId>) -> Result<NodeId> {
        let look = async || {
            for &node in nodes {
                let claim = self.cluster.claim(node, LIMIT).await;
                if !matches!(claim, Ok(Claim::Follows)) && self.takes_write(node).await? {
                    return Ok(Some(node));
                }
            }
            Ok(None)
        };
        self.until("no node led and took a write", look).await
    }

    async fn until<T>(&self, fault: &str, look: impl AsyncFn() -> Result<Option<T>>) -> Result<T> {
        let deadline = Instant::now() + RECOVERY;
        loop {
            let why = match look().await {
                Ok(Some(found)) => return Ok(found),
                Ok(None) => String::new(),
                Err(error) => format!(": {error:#}"),
            };
            if Instant::now() > deadline {
                bail!("within {} s, {fault}{why}", RECOVERY.as_secs());
            }
            sleep(DELAY).await;
        }
    }

    async fn takes_write(&self, node: NodeId) -> Result<bool> {
        let value = self.last_value.fetch_add(1, Relaxed).to_string();
        let write = Command::Write { key: self.key(), value };
        Ok(matches!(self.cluster.perform(node, &write, LIMIT).await?.answer, Answer::Ok(_)))
    }

    fn key(&self) -> String {
        format!("{}-probe", self.cluster.run_name())
    }
}

fn say(text: String) -> Result<()> {
    Ok(console::print(format_args!("  {text}"))?)
}

/// On one line, without a store's indentation.
fn brief(text: &str) -> String {
    printable(&Vec::from_iter(text.split_whitespace()).join(" ")).into_owned()
}
