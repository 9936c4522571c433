//! A store running on this machine: its nodes, their processes and the network between them.
//!
//! Dropping a cluster kills every node and removes its data, and so does the death of linchpin.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::DirBuilder;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use minijinja::{Value, context};
use reqwest::header::{HeaderMap, HeaderName};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::guard::Guard;
use crate::http::{Http, Reply, Request, Silence};
use crate::network::Network;
use crate::node::{Node, Process};
use crate::target_file::template::Template;
use crate::{Change, Exit, Links, Membership, NodeId, Phase, Target};

/// Something that not every store or cluster allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Capability {
    Cas,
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
    target: Target,
    nodes: RwLock<BTreeMap<NodeId, Arc<Node>>>,
    pub(crate) membership: Mutex<Membership>,
    founders: BTreeSet<NodeId>,
    last_node: AtomicU32,
    network: Arc<Network>,
    http: Http,
    /// What every template sees.
    globals: Value,
    run: String,
    logs: PathBuf,
    scratch: PathBuf,
    _scratch_guard: Guard,
}

impl Cluster {
    /// Starts `size` nodes, each writing its output into `logs`. They may not be ready yet.
    pub async fn start(target: Target, size: u32, logs: &Path) -> Result<Cluster> {
        // Every request that hangs holds a connection.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        std::fs::create_dir_all(logs)
            .with_context(|| format!("cannot create {}", logs.display()))?;
        let scratch = tempfile::Builder::new().prefix("linchpin-").tempdir();
        let scratch =
            scratch.context("cannot make a scratch folder; set TMPDIR to a writable one")?;
        // Nodes that are dying may still write.
        let remove = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;
        let guard = Guard::new(remove, &[scratch.path().as_os_str()])?;
        let run = format!("linchpin-{:012x}", rand::random::<u64>() >> 16);
        let founders: BTreeSet<NodeId> = (1..=size).map(NodeId).collect();
        let cluster = Cluster {
            globals: context! { run, ..Value::from_serialize(&target.variables) },
            target,
            nodes: RwLock::default(),
            membership: Mutex::new(Membership {
                voters: founders.clone(),
                ..Membership::default()
            }),
            founders,
            last_node: AtomicU32::new(0),
            network: Arc::default(),
            http: Http::new()?,
            run,
            logs: logs.to_owned(),
            scratch: std::path::absolute(scratch.keep())?,
            _scratch_guard: guard,
        };
        for _ in 0..size {
            cluster.create_node()?;
        }
        for &node in &cluster.founders {
            cluster.restart(node).await?;
        }
        Ok(cluster)
    }

    /// The store's description.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// A name that no other run has, to put before keys.
    pub fn run_name(&self) -> &str {
        &self.run
    }

    /// Says why not, if this cluster does not allow something.
    pub fn allows(&self, capability: Capability) -> Result<(), &'static str> {
        let file = &self.target.file;
        let can = |change| !self.steps(&change).is_empty();
        let any = NodeId(0);
        let (allowed, why_not) = match capability {
            Capability::Cas => (file.cas.is_some(), "the target has no [cas]"),
            Capability::Delete => (file.delete.is_some(), "the target has no [delete]"),
            Capability::Append => (file.append.is_some(), "the target has no [append]"),
            Capability::Txn => (file.txn.is_some(), "the target has no [txn]"),
            Capability::FindLeader => (file.leader.is_some(), "the target has no [leader]"),
            Capability::Cut | Capability::Delay => {
                (self.founders.len() > 1, "one node has no links")
            }
            Capability::Pause => (true, ""),
            Capability::Kill => (file.node.durable, "the target's nodes are not durable"),
            Capability::Transfer => {
                (can(Change::Transfer(any)), "the target has no leader.transfer")
            }
            Capability::Members => (file.members.is_some(), "the target has no [members]"),
            Capability::Learners => (
                can(Change::AddLearner(any)) && can(Change::Promote(any)),
                "the target has no members.add_learner and members.promote",
            ),
            Capability::ChangeVoters => {
                (can(Change::Voters(BTreeSet::new())), "the target has no members.change")
            }
        };
        if allowed { Ok(()) } else { Err(why_not) }
    }

    /// The first line that the target's version command prints.
    pub async fn version(&self) -> Option<String> {
        let mut command = tokio::process::Command::from(
            self.command(&self.target.file.node.version, &self.globals).ok()?,
        );
        let output =
            tokio::time::timeout(Duration::from_secs(5), command.kill_on_drop(true).output());
        let text = output.await.ok()?.ok()?.stdout;
        Some(self.presentable(String::from_utf8_lossy(&text).lines().next()?.to_owned()))
    }

    /// The links between nodes.
    pub fn links(&self) -> &Links {
        &self.network.links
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
        self.node(node).map_or(Phase::Down, |node| node.phase())
    }

    /// Gives a new node its addresses and an empty folder. A [`Change`] starts it.
    pub fn create_node(&self) -> Result<NodeId> {
        let id = NodeId(self.last_node.fetch_add(1, Ordering::Relaxed) + 1);
        let (site, dir) = (self.network.open_site(id)?, self.scratch.join(id.to_string()));
        DirBuilder::new()
            .mode(0o700)
            .create(&dir)
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let fields = context! {
            name => id.to_string(),
            number => id.0,
            joins => !self.founders.contains(&id),
            dir => dir.to_string_lossy(),
            client => site.client.to_string(),
            listen => site.listen.to_string(),
            peer => site.peer.to_string(),
        };
        let log = self.logs.join(format!("{id}.log"));
        let (store_id, process) = (Mutex::new(Value::from(id.0)), Mutex::default());
        let node = Node { id, site, dir, log, fields, store_id, process };
        self.nodes.write().unwrap().insert(id, Arc::new(node));
        Ok(id)
    }

    /// Starts a node on whatever data it has, unless it runs already.
    pub async fn restart(&self, node: NodeId) -> Result<()> {
        self.launch(node, &self.membership())
    }

    /// Kills nodes with SIGKILL, all at one instant.
    pub async fn kill(&self, nodes: &BTreeSet<NodeId>) -> Result<()> {
        let take = |&node| self.node(node)?.process.lock().unwrap().take();
        let mut dying: Vec<Process> = nodes.iter().filter_map(take).collect();
        dying.iter_mut().for_each(Process::kill);
        Ok(tokio::task::spawn_blocking(|| drop(dying)).await?)
    }

    /// Stops a node with SIGSTOP.
    pub async fn pause(&self, node: NodeId) -> Result<()> {
        self.with_process(node, Process::pause)
    }

    /// Lets a paused node go on.
    pub async fn resume(&self, node: NodeId) -> Result<()> {
        self.with_process(node, Process::resume)
    }

    /// Kills a node and frees its data and addresses. It must not be a member.
    pub async fn discard(&self, node: NodeId) -> Result<()> {
        self.kill(&BTreeSet::from([node])).await?;
        self.network.forget(node);
        let Some(node) = self.nodes.write().unwrap().remove(&node) else { return Ok(()) };
        Ok(tokio::task::spawn_blocking(move || std::fs::remove_dir_all(&node.dir)).await??)
    }

    /// The nodes that have ended by themselves since the last call.
    pub fn exits(&self) -> Vec<Exit> {
        let nodes = self.nodes.read().unwrap();
        let exits = nodes.values().filter_map(|node| node.reap());
        exits.map(|exit| Exit { last_words: self.target.redact(exit.last_words), ..exit }).collect()
    }

    /// Kills every node now, even if tasks still hold the cluster.
    pub async fn stop(&self) -> Result<()> {
        self.kill(&self.nodes()).await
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

    pub(crate) fn scope(&self, node: &Node) -> Value {
        context! { node => node.to_value(), ..self.globals.clone() }
    }

    /// Returns the request as text, and its outcome. An error is a fault in the target file.
    pub(crate) async fn send(
        &self,
        node: &Node,
        request: &Template,
        scope: &Value,
        limit: Duration,
    ) -> Result<(String, Result<Reply, Silence>)> {
        let request = Request::parse(&request.render(scope)?, node.site.client)?;
        let mut headers = HeaderMap::new();
        for (name, value) in &self.target.file.http.headers {
            let invalid = || format!("the header `{name}` is not valid HTTP");
            let value = value.render(scope)?.try_into().with_context(invalid)?;
            headers.insert(HeaderName::try_from(name).with_context(invalid)?, value);
        }
        let text = request.to_text();
        let outcome = self.http.send(request, headers, limit).await;
        if outcome.is_ok()
            && let Some(process) = &mut *node.process.lock().unwrap()
        {
            process.has_served = true;
        }
        Ok((text, outcome))
    }

    pub(crate) fn launch(&self, id: NodeId, membership: &Membership) -> Result<()> {
        let node = self.node(id).with_context(|| format!("{id} is gone"))?;
        let settings = &self.target.file.node;
        let scope = context! {
            members => self.describe(&(&membership.all() | &BTreeSet::from([id]))),
            founders => self.describe(&self.founders),
            ..self.scope(&node)
        };
        let mut command = self.command(&settings.command, &scope)?;
        // Peers must reach the relay directly, whatever the user's shell says.
        command.current_dir(&node.dir).env("NO_PROXY", "*").env("no_proxy", "*");
        for (name, value) in &settings.env {
            command.env(name, value.render(&scope)?);
        }
        let program = command.get_program().display().to_string();
        let mut process = node.process.lock().unwrap();
        if process.is_none() {
            let spawned = Process::spawn(command, &node.log).map_err(|error| {
                match error.downcast_ref().map(std::io::Error::kind) {
                    Some(ErrorKind::NotFound) => {
                        let cure = settings.install.as_deref().unwrap_or("Check `node.command`.");
                        anyhow!("cannot find the program `{program}`. {cure}")
                    }
                    _ => error.context(format!("cannot start `{program}`")),
                }
            })?;
            self.network.enrol(id, spawned.group());
            *process = Some(spawned);
        }
        Ok(())
    }

    /// No shell is involved, so each word stays one argument. Empty words are left out.
    fn command(&self, words: &[Template], scope: &Value) -> Result<Command> {
        let words: Vec<String> =
            words.iter().map(|word| word.render(scope)).collect::<Result<_>>()?;
        let (program, arguments) = words.split_first().context("the command is empty")?;
        // Nodes run in their own folders, but the user meant a path from here.
        let mut command = match program.contains('/') {
            true => Command::new(std::path::absolute(program)?),
            false => Command::new(program),
        };
        command.args(arguments.iter().filter(|word| !word.is_empty()));
        Ok(command)
    }

    fn with_process(&self, node: NodeId, act: fn(&mut Process) -> Result<()>) -> Result<()> {
        let found = self.node(node).with_context(|| format!("{node} is gone"))?;
        let mut process = found.process.lock().unwrap();
        act(process.as_mut().with_context(|| format!("{node} is not running"))?)
    }
}
