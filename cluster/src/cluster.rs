//! A running store: its nodes, and the faults that it allows.
//!
//! A cluster that we launched dies with this value, or with linchpin, and its data is removed. One
//! that we attached to is left as it was found.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use minijinja::{Value, context};

use crate::attach::{Attachment, Fault};
use crate::courier::Courier;
use crate::launch::{Launcher, Process};
use crate::node::Node;
use crate::versions::Versions;
use crate::{
    Change, Endpoints, Entry, Exit, Links, Membership, NodeId, Phase, Target, Vigil, program,
};

/// A cluster that runs already has no excuse to take longer.
const ATTACHED_START_TIME: Duration = Duration::from_secs(30);

/// Something that not every store or cluster allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Capability {
    Cas,
    /// A compare-and-set that expects the key to be absent.
    CasAbsent,
    Delete,
    Append,
    Txn,
    FindLeader,
    Cut,
    Delay,
    Pause,
    Kill,
    Transfer,
    Members,
    Learners,
    ChangeVoters,
}

/// A running store.
#[derive(Debug)]
pub struct Cluster {
    pub(crate) courier: Arc<Courier>,
    pub(crate) membership: Mutex<Membership>,
    pub(crate) versions: Mutex<Versions>,
    /// Numbers the operations.
    pub(crate) serial: AtomicU64,
    nodes: RwLock<BTreeMap<NodeId, Arc<Node>>>,
    founders: BTreeSet<NodeId>,
    home: Home,
}

/// Who runs the nodes.
#[derive(Debug)]
enum Home {
    Launched(Box<Launcher>),
    Attached(Arc<Attachment>),
}

impl Cluster {
    /// Starts `size` nodes, each writing its output into `logs`. [`Cluster::set_up`] comes next.
    pub async fn start(target: Target, size: u32, logs: &Path) -> Result<Cluster> {
        let courier = Arc::new(Courier::new(target, false)?);
        let launcher = Launcher::new(courier.clone(), size, logs)?;
        let nodes = (0..size).map(|_| launcher.create(false)).collect::<Result<_>>()?;
        let cluster = Cluster::new(courier, nodes, Home::Launched(launcher.into()));
        let staged = cluster.target().file.setup.iter().any(|step| step.get_ref().start);
        for &node in cluster.founders.iter().filter(|node| node.0 == 1 || !staged) {
            cluster.restart(node).await?;
        }
        Ok(cluster)
    }

    /// Finds what serves `endpoints`, and changes nothing yet. [`Cluster::set_up`] comes next.
    pub async fn attach(target: Target, endpoints: &Endpoints) -> Result<Cluster> {
        let secure = endpoints.urls.iter().any(|url| url.to_lowercase().contains("https://"));
        let courier = Arc::new(Courier::new(target, secure)?);
        let attachment = Attachment::new(courier.clone(), endpoints).await?;
        Ok(Cluster::new(courier, attachment.nodes(), Home::Attached(attachment)))
    }

    fn new(courier: Arc<Courier>, nodes: Vec<Arc<Node>>, home: Home) -> Cluster {
        let founders: BTreeSet<NodeId> = nodes.iter().map(|node| node.id).collect();
        let membership = Membership { voters: founders.clone(), ..Membership::default() };
        Cluster {
            courier,
            membership: Mutex::new(membership),
            versions: Mutex::default(),
            serial: AtomicU64::new(0),
            nodes: RwLock::new(nodes.into_iter().map(|node| (node.id, node)).collect()),
            founders,
            home,
        }
    }

    /// The store's description.
    pub fn target(&self) -> &Target {
        &self.courier.target
    }

    /// A name that no other run has, to put before keys.
    pub fn run_name(&self) -> &str {
        &self.courier.run
    }

    /// Whether the cluster was running before we came.
    pub fn is_attached(&self) -> bool {
        self.attachment().is_some()
    }

    /// What was found behind each endpoint of an attached cluster.
    pub fn findings(&self) -> Vec<String> {
        self.attachment().map(|attachment| attachment.findings()).unwrap_or_default()
    }

    /// Each request since the last call. None are kept before the first call.
    pub fn transcript(&self) -> Vec<Entry> {
        self.courier.transcript()
    }

    /// Says why not, if this cluster does not allow something.
    pub fn allows(&self, capability: Capability) -> Result<(), &'static str> {
        let file = &self.target().file;
        let can = |change| !self.steps(&change).is_empty();
        let any = NodeId(0);
        let (allowed, why_not) = match capability {
            Capability::Cas => (file.cas.is_some(), "the target has no [cas]"),
            Capability::CasAbsent => (
                file.cas.as_ref().is_some_and(|cas| cas.creates != Some(false)),
                "the target's [cas] creates no keys",
            ),
            Capability::Delete => (file.delete.is_some(), "the target has no [delete]"),
            Capability::Append => (file.append.is_some(), "the target has no [append]"),
            Capability::Txn => (file.txn.is_some(), "the target has no [txn]"),
            Capability::FindLeader => (file.leader.is_some(), "the target has no [leader]"),
            Capability::Cut | Capability::Delay => {
                (self.founders.len() > 1, "one node has no links")
            }
            Capability::Pause => (true, ""),
            Capability::Kill => (
                file.node.as_ref().is_none_or(|node| node.durable),
                "the target's nodes are not durable",
            ),
            Capability::Transfer => {
                (can(Change::Transfer(any)), "the target has no leader.transfer")
            }
            Capability::Members => {
                (can(Change::Add(any)) && can(Change::Remove(any)), "the target has no [members]")
            }
            Capability::Learners => (
                can(Change::AddLearner(any)) && can(Change::Promote(any)),
                "the target has no members.add_learner and members.promote",
            ),
            Capability::ChangeVoters => {
                (can(Change::Voters(BTreeSet::new())), "the target has no members.change")
            }
        };
        match &self.home {
            _ if !allowed => Err(why_not),
            Home::Launched(launcher) => launcher.allows(capability),
            Home::Attached(attachment) => attachment.allows(capability),
        }
    }

    /// The first line that the target's version command prints. The program here says nothing of
    /// an attached cluster.
    pub async fn version(&self) -> Option<String> {
        let node = self.target().file.node.as_ref().filter(|_| !self.is_attached())?;
        let words = program::words(&node.version, &self.courier.globals()).ok()?;
        let output =
            program::run(program::command(&words), "", Duration::from_secs(10)).await.ok()??;
        Some(self.courier.presentable(output.stdout.lines().next()?.to_owned()))
    }

    /// The links between nodes.
    pub fn links(&self) -> &Links {
        match &self.home {
            Home::Launched(launcher) => &launcher.network.links,
            Home::Attached(attachment) => &attachment.links,
        }
    }

    /// Returns once the cuts are in force, which on an attached cluster takes a while.
    pub async fn await_cuts(&self) {
        if let Some(attachment) = self.attachment() {
            attachment.await_cuts().await;
        }
    }

    /// Fails if the nodes have come to serve without a word to each other over the links, so that
    /// faults on them would do nothing.
    pub fn ensure_links_are_used(&self) -> Result<()> {
        ensure!(
            self.launcher().map_or(true, |launcher| launcher.network.has_relayed()),
            "no node has dialled another through the relay, so partitions and delays would do \
             nothing. Tell each node to reach its peers at their `peer` addresses, or set \
             network = \"sandbox\" in [node]"
        );
        Ok(())
    }

    /// Returns only if the links are not as they were set.
    pub async fn failure(&self) -> Error {
        match self.attachment() {
            Some(attachment) => attachment.failure().await,
            None => std::future::pending().await,
        }
    }

    /// A wait for the cluster to serve.
    pub fn vigil(&self) -> Vigil {
        Vigil::new(if self.is_attached() {
            ATTACHED_START_TIME
        } else {
            self.target().start_time()
        })
    }

    /// The lines that end the message of a wait that was given up.
    pub fn start_up_advice(&self) -> String {
        self.launcher().map(Launcher::advice).unwrap_or_default()
    }

    /// Fails if a node has ended by itself.
    pub fn ensure_none_ended(&self) -> Result<()> {
        let cure = "\nA store must stay in the foreground; check `node.command`.";
        let Some(exit) = self.exits().into_iter().next() else { return Ok(()) };
        bail!("{exit}{}", if exit.status.success() { cure } else { "" })
    }

    /// The nodes that the cluster began with.
    pub fn founders(&self) -> &BTreeSet<NodeId> {
        &self.founders
    }

    /// Every node that has not been discarded, whether or not it runs or belongs.
    pub fn nodes(&self) -> BTreeSet<NodeId> {
        self.nodes.read().unwrap().keys().copied().collect()
    }

    /// Whether `node` is among [`Cluster::nodes`].
    pub fn has(&self, node: NodeId) -> bool {
        self.node(node).is_some()
    }

    /// Who belonged when last asked.
    pub fn membership(&self) -> Membership {
        self.membership.lock().unwrap().clone()
    }

    /// What a node's process is doing.
    pub fn phase(&self, node: NodeId) -> Phase {
        match &self.home {
            Home::Launched(launcher) => launcher.phase(node),
            Home::Attached(attachment) => attachment.phase(node),
        }
    }

    /// Gives a new node its addresses and an empty folder. A [`Change`] starts it.
    pub fn create_node(&self) -> Result<NodeId> {
        let node = self.launcher()?.create(true)?;
        self.nodes.write().unwrap().insert(node.id, node.clone());
        Ok(node.id)
    }

    /// Starts a node on whatever data it has, unless it runs already.
    pub async fn restart(&self, node: NodeId) -> Result<()> {
        match &self.home {
            Home::Launched(_) => self.launch(node, &self.membership(), None),
            Home::Attached(attachment) => attachment.cure(node, Fault::Kill).await,
        }
    }

    /// Kills nodes with SIGKILL, all at one instant.
    pub async fn kill(&self, nodes: &BTreeSet<NodeId>) -> Result<()> {
        match &self.home {
            Home::Launched(launcher) => launcher.kill(nodes).await,
            Home::Attached(attachment) => attachment.inflict(nodes, Fault::Kill).await,
        }
    }

    /// Stops a node with SIGSTOP.
    pub async fn pause(&self, node: NodeId) -> Result<()> {
        match &self.home {
            Home::Launched(launcher) => launcher.with_process(node, Process::pause),
            Home::Attached(attachment) => attachment.inflict(&[node].into(), Fault::Pause).await,
        }
    }

    /// Lets a paused node go on.
    pub async fn resume(&self, node: NodeId) -> Result<()> {
        match &self.home {
            Home::Launched(launcher) => launcher.with_process(node, Process::resume),
            Home::Attached(attachment) => attachment.cure(node, Fault::Pause).await,
        }
    }

    /// Kills a node and frees its data and addresses. It must not be a member.
    pub async fn discard(&self, node: NodeId) -> Result<()> {
        let launcher = self.launcher()?;
        self.nodes.write().unwrap().remove(&node);
        launcher.discard(node).await
    }

    /// The nodes that have ended by themselves since the last call.
    pub fn exits(&self) -> Vec<Exit> {
        self.launcher().map(Launcher::exits).unwrap_or_default()
    }

    /// Kills every node now, even if tasks still hold the cluster. Of an attached cluster it undoes
    /// every fault instead, and deletes the keys that we wrote. Returns a warning if some stay.
    pub async fn stop(&self) -> Result<Option<String>> {
        let attachment = match &self.home {
            Home::Launched(launcher) => {
                launcher.kill(&self.nodes()).await?;
                return launcher.redact_logs().map(|()| None);
            }
            Home::Attached(attachment) => attachment,
        };
        let restored = attachment.restore().await;
        let (left, run) = (self.delete_keys(attachment.take_keys()).await, self.run_name());
        let warning = format!("up to {left} keys that begin with {run}- were not deleted");
        restored.map(|()| (left > 0).then_some(warning))
    }

    pub(crate) fn node(&self, node: NodeId) -> Option<Arc<Node>> {
        self.nodes.read().unwrap().get(&node).cloned()
    }

    pub(crate) fn node_named(&self, name: &str) -> Option<Arc<Node>> {
        self.nodes.read().unwrap().values().find(|node| node.answers_to(name)).cloned()
    }

    pub(crate) fn describe(&self, nodes: &BTreeSet<NodeId>) -> Value {
        nodes.iter().filter_map(|&node| Some(self.node(node)?.to_value())).collect()
    }

    /// `leader` is the node that was asked to let this one in, if it is joining now.
    pub(crate) fn launch(
        &self,
        node: NodeId,
        membership: &Membership,
        leader: Option<NodeId>,
    ) -> Result<()> {
        let value = |node: Option<NodeId>| Some(self.node(node?)?.to_value());
        let other = membership.voters.iter().copied().find(|&voter| voter != node);
        let arguments = context! {
            members => self.describe(&(&membership.all() | &BTreeSet::from([node]))),
            founders => self.describe(&self.founders),
            first => value(self.founders.first().copied()),
            leader => value(leader.or(other).or(Some(node))),
        };
        self.launcher()?.launch(node, &arguments)
    }

    pub(crate) fn attachment(&self) -> Option<&Arc<Attachment>> {
        if let Home::Attached(attachment) = &self.home { Some(attachment) } else { None }
    }

    fn launcher(&self) -> Result<&Launcher> {
        let launcher = if let Home::Launched(it) = &self.home { Some(&**it) } else { None };
        launcher.context("the nodes of an attached cluster are not ours to add or remove")
    }
}
