//! Nodes that we run ourselves: their addresses, folders and processes.

mod log;
mod process;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, RwLock};

use anyhow::{Context, Result, ensure};
use minijinja::{Value, context};
use tokio_util::task::AbortOnDropHandle;

pub use self::process::Process;
use crate::courier::Courier;
use crate::guard::Guard;
use crate::network::{Network, Site};
use crate::node::Node;
use crate::target_file::schema::{self, Way};
use crate::{Capability, Exit, NodeId, Phase, program};

/// Ends what has left its node's process group, as a daemon does, and then removes the data, into
/// which nodes that are dying may still write. Only our descendants have this variable.
const SWEEP: &str = r#"
    kill -KILL $(grep -lszxF "LINCHPIN_SCRATCH=$1" /proc/[0-9]*/environ | cut -d/ -f3)
    rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

#[derive(Debug)]
pub struct Launcher {
    /// Before the scratch guard, so that nodes die before their data is removed.
    berths: RwLock<BTreeMap<NodeId, Arc<Berth>>>,
    pub network: Arc<Network>,
    courier: Arc<Courier>,
    settings: schema::Node,
    last_node: AtomicU32,
    logs: PathBuf,
    scratch: PathBuf,
    _scratch_guard: Guard,
}

/// What stays a node's own from one start to the next.
#[derive(Debug)]
struct Berth {
    node: Arc<Node>,
    dir: PathBuf,
    log: PathBuf,
    has_started: AtomicBool,
    /// The process, and the task that takes the steps which follow its start.
    life: Mutex<Option<(Process, AbortOnDropHandle<()>)>>,
    /// Why those steps are not done.
    complaint: Arc<Mutex<String>>,
    _site: Site,
}

impl Launcher {
    pub fn new(courier: Arc<Courier>, founders: u32, logs: &Path) -> Result<Launcher> {
        let settings = courier.target.file.node.clone().context(
            "the target has no [node], so it cannot be started; name a running cluster with \
             --endpoints",
        )?;
        fs::create_dir_all(logs).with_context(|| format!("cannot create {}", logs.display()))?;
        let scratch = tempfile::Builder::new().prefix("linchpin-").tempdir();
        let scratch =
            scratch.context("cannot make a scratch folder; set TMPDIR to a writable one")?;
        let has_peers = founders > 1 || courier.target.file.members.is_some();
        Ok(Launcher {
            berths: RwLock::default(),
            network: Arc::new(Network::new(settings.way(has_peers), &settings.ports)),
            courier,
            settings,
            last_node: AtomicU32::new(0),
            logs: logs.to_owned(),
            _scratch_guard: Guard::new(SWEEP, &[scratch.path().as_os_str()])?,
            scratch: scratch.keep(),
        })
    }

    pub fn allows(&self, capability: Capability) -> Result<(), &'static str> {
        match (capability, self.settings.network) {
            (Capability::Cut | Capability::Delay, Some(Way::Direct)) => {
                Err("the target's network is `direct`")
            }
            _ => Ok(()),
        }
    }

    pub fn create(&self, joins: bool) -> Result<Arc<Node>> {
        let id = NodeId(self.last_node.fetch_add(1, Relaxed) + 1);
        let (site, dir) = (self.network.open_site(id)?, self.scratch.join(id.to_string()));
        DirBuilder::new()
            .mode(0o700)
            .create(&dir)
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let (scheme, host) = (if self.courier.has_ca { "https" } else { "http" }, "127.0.0.1");
        let address = |port: &u16| format!("{host}:{port}");
        let [client, listen, peer] =
            ["client", "listen", "peer"].map(|it| address(&site.ports[it]));
        let fields = context! {
            joins, host, client, listen, peer,
            url => format!("{scheme}://{client}"),
            dir => dir.to_string_lossy(),
            ports => site.ports,
        };
        let url = format!("{scheme}://{}", address(&site.entrance)).parse()?;
        let mut node = Node::new(id, url, site.ports.values().map(address).collect(), fields);
        node.enter.clone_from(&site.enter);
        let node = Arc::new(node);
        let berth = Berth {
            node: node.clone(),
            dir,
            log: self.log(id),
            has_started: AtomicBool::new(false),
            life: Mutex::default(),
            complaint: Arc::default(),
            _site: site,
        };
        self.berths.write().unwrap().insert(id, Arc::new(berth));
        Ok(node)
    }

    /// Starts a node, unless it runs already.
    pub fn launch(&self, id: NodeId, arguments: &Value) -> Result<()> {
        let berth = self.berth(id)?;
        let (node, mut life) = (&berth.node, berth.life.lock().unwrap());
        if life.is_some() {
            return Ok(());
        }
        let restarts = berth.has_started.swap(true, Relaxed);
        let scope = context! {
            node => context! { restarts, ..node.to_value() },
            ..self.courier.scope(node, arguments)
        };
        for (name, template) in &self.settings.files {
            let (path, text) = (berth.dir.join(name.get_ref()), template.render(&scope)?);
            let folder = fs::create_dir_all(path.parent().unwrap_or(&path));
            let written = folder.and_then(|()| fs::write(&path, text));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let words = program::words(self.settings.command.get_ref(), &scope)?;
        let mut command = program::direct(&[&node.enter[..], &words].concat());
        for (name, _) in std::env::vars_os() {
            if self.settings.ignore_env.iter().any(|it| name.to_string_lossy().starts_with(it)) {
                command.env_remove(name);
            }
        }
        command.current_dir(&berth.dir).env("LINCHPIN_SCRATCH", &self.scratch);
        for (name, value) in &self.settings.env {
            command.env(name, value.render(&scope)?);
        }
        let cure = self.settings.install.as_deref().unwrap_or("Check `node.command`.");
        ensure!(exists(&words[0]), "cannot find the program `{}`. {cure}", words[0]);
        let process = Process::spawn(command, &berth.log);
        let process = process.with_context(|| format!("cannot start `{}`", words[0]))?;
        self.network.enrol(id, process.group());
        node.has_served.store(false, Relaxed);
        let complaint = berth.complaint.clone();
        let complain = move |why| *complaint.lock().unwrap() = why;
        let steps = tokio::spawn(self.courier.clone().follow_start(node.clone(), complain));
        *life = Some((process, AbortOnDropHandle::new(steps)));
        Ok(())
    }

    pub fn phase(&self, node: NodeId) -> Phase {
        let Ok(berth) = self.berth(node) else { return Phase::Down };
        match &*berth.life.lock().unwrap() {
            None => Phase::Down,
            Some((process, _)) if process.paused => Phase::Paused,
            Some(_) => Phase::Running,
        }
    }

    pub fn with_process(&self, node: NodeId, act: fn(&mut Process) -> Result<()>) -> Result<()> {
        let berth = self.berth(node)?;
        let mut life = berth.life.lock().unwrap();
        act(&mut life.as_mut().with_context(|| format!("{node} is not running"))?.0)
    }

    pub async fn kill(&self, nodes: &BTreeSet<NodeId>) -> Result<()> {
        let take = |&node| Some(self.berth(node).ok()?.life.lock().unwrap().take()?.0);
        let mut dying: Vec<Process> = nodes.iter().filter_map(take).collect();
        dying.iter_mut().for_each(Process::kill);
        Ok(tokio::task::spawn_blocking(|| drop(dying)).await?)
    }

    pub async fn discard(&self, node: NodeId) -> Result<()> {
        self.kill(&BTreeSet::from([node])).await?;
        self.network.forget(node);
        let Some(berth) = self.berths.write().unwrap().remove(&node) else { return Ok(()) };
        Ok(tokio::task::spawn_blocking(move || fs::remove_dir_all(&berth.dir)).await??)
    }

    /// Notices each process that has ended by itself, once.
    pub fn exits(&self) -> Vec<Exit> {
        let reap = |berth: &Arc<Berth>| {
            let mut life = berth.life.lock().unwrap();
            let status = life.as_mut()?.0.status()?;
            *life = None;
            let (node, had_served) = (berth.node.id, berth.node.has_served.load(Relaxed));
            Some(Exit { node, status, had_served, last_words: self.last_words(berth) })
        };
        self.berths.read().unwrap().values().filter_map(reap).collect()
    }

    /// What may help when the cluster does not come up.
    pub fn advice(&self) -> String {
        let berths = self.berths.read().unwrap();
        let complaints = berths.values().map(|berth| berth.complaint.lock().unwrap().clone());
        let log = berths.values().next().map(|first| self.last_words(first)).unwrap_or_default();
        let log = if log.is_empty() { log } else { format!("The log of n1 ends:\n{log}") };
        let slow = "If the store is only slow to start, raise `start_time` in [node].".to_owned();
        let lines = complaints.chain([log, slow]).filter(|line| !line.is_empty());
        lines.flat_map(|line| ["\n".to_owned(), line]).collect()
    }

    fn last_words(&self, berth: &Berth) -> String {
        self.courier.redact(log::tail(&berth.log).unwrap_or_default())
    }

    /// Takes secrets out of the logs, where stores like to repeat their settings.
    pub fn redact_logs(&self) -> Result<()> {
        let nodes = (1..=self.last_node.load(Relaxed)).filter(|_| self.courier.has_secrets());
        nodes.map(|node| self.log(NodeId(node))).filter(|path| path.exists()).try_for_each(|path| {
            let redacted = log::rewrite(&path, |line| self.courier.redact(line));
            redacted.with_context(|| format!("cannot take secrets out of {}", path.display()))
        })
    }

    fn log(&self, node: NodeId) -> PathBuf {
        self.logs.join(format!("{node}.log"))
    }

    fn berth(&self, node: NodeId) -> Result<Arc<Berth>> {
        self.berths.read().unwrap().get(&node).cloned().with_context(|| format!("{node} is gone"))
    }
}

/// Asked beforehand, since in a sandbox it is `nsenter` that would find out.
fn exists(program: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}
