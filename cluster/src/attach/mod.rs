//! A cluster that was running before we came, and that belongs to the user.
//!
//! Each fault has a [`Guard`] from before it begins until after it is undone, so nothing outlives
//! us however we end. Nodes are never added, removed or wiped.

mod docker;
mod endpoint;
mod firewall;
mod process;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use minijinja::context;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::endpoint::{Place, aim, authority, locate};
use self::process::Listener;
use crate::courier::Courier;
use crate::guard::Guard;
use crate::node::Node;
use crate::program::{tool, words};
use crate::target_file::schema::Attach;
use crate::target_file::template::Template;
use crate::{Answer, Capability, Cluster, Command, Links, NodeId, Phase};

/// How long we try to delete our keys.
const TIDY_TIME: Duration = Duration::from_secs(20);
/// What a step may know of the node that is to take the lead.
const KNOWN_OF_SUBJECT: [&str; 4] = ["subject.client", "subject.url", "subject.host", "subject.id"];

/// Where a running cluster is, and what its owner permits.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    /// One for each node.
    pub urls: Vec<String>,
    /// Nodes may be killed and started again.
    pub allow_kill: bool,
    /// Nodes may be on other machines.
    pub allow_remote: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Pause,
    Kill,
}

#[derive(Debug)]
pub struct Attachment {
    pub links: Links,
    courier: Arc<Courier>,
    seats: BTreeMap<NodeId, Seat>,
    allow_kill: bool,
    cuttable: OnceLock<Result<(), &'static str>>,
    keys: Mutex<BTreeSet<String>>,
    /// Faults and cures run to their end, even if their caller is dropped.
    errands: TaskTracker,
    enforcer: Mutex<Option<JoinHandle<()>>>,
    /// The cuts that are in force.
    enforced: tokio::sync::watch::Sender<rules::Pairs>,
    failure: tokio::sync::SetOnce<String>,
    leaving: CancellationToken,
}

#[derive(Debug)]
struct Seat {
    node: Arc<Node>,
    place: Mutex<Place>,
    /// Each fault in force, and its guard.
    faults: Mutex<Vec<(Fault, Guard)>>,
    turn: tokio::sync::Mutex<()>,
}

impl Place {
    fn within_reach(&self) -> Result<(), &'static str> {
        if let Place::Unknown(why) = self { Err(why) } else { Ok(()) }
    }

    fn describe(&self) -> String {
        match self {
            Place::Container(container, _) => format!("container {}", container.names[0]),
            Place::Process(listener) => format!("process {} ({})", listener.pid, listener.name),
            Place::Unknown(_) => "no process or container of its own here".to_owned(),
        }
    }
}

impl Seat {
    fn place(&self) -> Place {
        self.place.lock().unwrap().clone()
    }

    /// The process that serves the endpoint now, which may have been restarted.
    fn listener(&self) -> Result<Listener> {
        let Place::Process(known) = self.place() else { bail!("it is no local process") };
        if known.is_current() {
            return Ok(known);
        }
        let found = Listener::find(known.address).ok().filter(|it| it.name == known.name);
        let found = found.with_context(|| format!("{} is not running", self.node.id))?;
        *self.place.lock().unwrap() = Place::Process(found.clone());
        Ok(found)
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.lock().unwrap().iter().any(|(other, _)| *other == fault)
    }
}

impl Attachment {
    pub async fn new(courier: Arc<Courier>, endpoints: &Endpoints) -> Result<Arc<Attachment>> {
        let attachment = Arc::new(Attachment {
            seats: seats(endpoints, if courier.has_ca { "https" } else { "http" }).await?,
            links: Links::default(),
            courier,
            allow_kill: endpoints.allow_kill,
            cuttable: OnceLock::new(),
            keys: Mutex::default(),
            errands: TaskTracker::new(),
            enforcer: Mutex::default(),
            enforced: Default::default(),
            failure: Default::default(),
            leaving: CancellationToken::new(),
        });
        let several = attachment.seats.len() > 1;
        if several && attachment.cuttable.set(attachment.can_cut().await).is_ok() {
            let own = attachment.clone();
            *attachment.enforcer.lock().unwrap() = Some(tokio::spawn(async move {
                if let Err(error) = own.enforce().await {
                    let _ = own.failure.set(own.courier.redact(format!("{error:#}")));
                }
            }));
        }
        Ok(attachment)
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.seats.values().map(|seat| seat.node.clone()).collect()
    }

    pub fn findings(&self) -> Vec<String> {
        let describe = |seat: &Seat| {
            let url = seat.node.url.lock().unwrap().to_string();
            format!(
                "{} is {}: {}",
                seat.node.id,
                url.trim_end_matches('/'),
                seat.place().describe()
            )
        };
        self.seats.values().map(describe).collect()
    }

    pub fn allows(&self, capability: Capability) -> Result<(), &'static str> {
        let mut places = self.seats.values().map(Seat::place);
        match capability {
            Capability::Cut => *self.cuttable.get().unwrap_or(&Ok(())),
            Capability::Delay => Err("a running cluster does not talk through our relay"),
            Capability::Pause if self.commands().pause.is_empty() => {
                places.try_for_each(|place| place.within_reach())
            }
            Capability::Kill if !self.allow_kill => Err("the cluster is yours; pass --allow-kill"),
            Capability::Kill if self.commands().kill.is_empty() => {
                places.try_for_each(|place| match place {
                    Place::Container(container, _) if !container.is_disposable => Ok(()),
                    Place::Container(..) => Err("a container runs with --rm, so it would be lost"),
                    _ => {
                        Err("we could not start a node again; give `kill` and `start` in [attach]")
                    }
                })
            }
            Capability::Members | Capability::Learners | Capability::ChangeVoters => {
                Err("the members of a running cluster are never changed")
            }
            Capability::Transfer if !self.can_name_a_successor() => {
                Err("leader.transfer needs more of a node than its endpoint and leader.id tell")
            }
            _ => Ok(()),
        }
    }

    fn can_name_a_successor(&self) -> bool {
        let Some(leader) = &self.courier.target.file.leader else { return false };
        let requests = leader.transfer.iter().filter_map(|step| step.get_ref().request.as_ref());
        let names = requests.flat_map(|it| it.templates()).flat_map(|it| &it.source.names);
        names.filter(|name| name.starts_with("subject.")).all(|name| {
            KNOWN_OF_SUBJECT.contains(&&**name) && (name != "subject.id" || leader.id.is_some())
        })
    }

    pub fn phase(&self, node: NodeId) -> Phase {
        match self.seats.get(&node) {
            Some(seat) if !seat.has(Fault::Kill) && seat.has(Fault::Pause) => Phase::Paused,
            Some(seat) if !seat.has(Fault::Kill) => Phase::Running,
            _ => Phase::Down,
        }
    }

    pub async fn inflict(self: &Arc<Self>, nodes: &BTreeSet<NodeId>, fault: Fault) -> Result<()> {
        let spawn = |&node: &NodeId| {
            let own = self.clone();
            self.errands.spawn(async move { own.begin(node, fault).await })
        };
        for errand in Vec::from_iter(nodes.iter().map(spawn)) {
            errand.await?.map_err(|error| self.courier.redact_error(&error))?;
        }
        Ok(())
    }

    /// Undoes `fault`, if it is in force.
    pub async fn cure(self: &Arc<Self>, node: NodeId, fault: Fault) -> Result<()> {
        let own = self.clone();
        let cured = self.errands.spawn(async move { own.end(node, fault).await }).await?;
        cured.map_err(|error| self.courier.redact_error(&error))
    }

    /// Undoes everything.
    pub async fn restore(self: &Arc<Self>) -> Result<()> {
        self.leaving.cancel();
        self.errands.close();
        self.errands.wait().await;
        let enforcer = self.enforcer.lock().unwrap().take();
        if let Some(enforcer) = enforcer {
            enforcer.await?;
        }
        let mut outcome = self.failure.get().map_or(Ok(()), |why| Err(anyhow!("{why}")));
        for &node in self.seats.keys() {
            outcome = outcome.and(self.cure(node, Fault::Pause).await);
            outcome = outcome.and(self.cure(node, Fault::Kill).await);
        }
        outcome.context("a fault could not be applied or undone; check the cluster")
    }

    pub async fn failure(&self) -> Error {
        anyhow!("cannot cut or heal a link: {}", self.failure.wait().await)
    }

    pub fn note_keys(&self, keys: Vec<&str>) {
        self.keys.lock().unwrap().extend(keys.into_iter().map(str::to_owned));
    }

    pub fn take_keys(&self) -> Vec<String> {
        Vec::from_iter(std::mem::take(&mut *self.keys.lock().unwrap()))
    }

    async fn begin(&self, node: NodeId, fault: Fault) -> Result<()> {
        let capability = if fault == Fault::Kill { Capability::Kill } else { Capability::Pause };
        self.allows(capability).map_err(Error::msg)?;
        if fault == Fault::Kill {
            // A frozen container cannot die.
            self.end(node, Fault::Pause).await?;
        }
        let seat = self.seats.get(&node).with_context(|| format!("no node {node}"))?;
        let _turn = seat.turn.lock().await;
        if seat.has(fault) || seat.has(Fault::Kill) {
            return Ok(());
        }
        let [harm, cure] = self.words(seat, fault)?;
        seat.faults.lock().unwrap().push((fault, Guard::against(&cure, fault == Fault::Kill)?));
        let outcome = tool(&harm, "").await.map(drop);
        if outcome.is_err() {
            // It may have half worked, so its guard is let loose.
            let guard = seat.faults.lock().unwrap().pop();
            tokio::task::spawn_blocking(|| drop(guard)).await?;
        }
        outcome
    }

    async fn end(&self, node: NodeId, fault: Fault) -> Result<()> {
        let seat = self.seats.get(&node).with_context(|| format!("no node {node}"))?;
        let _turn = seat.turn.lock().await;
        if !seat.has(fault) {
            return Ok(());
        }
        tool(&self.words(seat, fault)?[1], "").await?;
        if let (Fault::Kill, Place::Container(before, door)) = (fault, seat.place()) {
            let after = docker::inspect(&[&before.id]).await?.pop();
            let after = after.with_context(|| format!("{} is gone", before.names[0]))?;
            if after.address(door)? != before.address(door)? {
                aim(&mut seat.node.url.lock().unwrap(), after.address(door)?);
            }
            *seat.place.lock().unwrap() = Place::Container(after, door);
        }
        let mut faults = seat.faults.lock().unwrap();
        faults.extract_if(.., |(other, _)| *other == fault).for_each(|(_, guard)| guard.dismiss());
        Ok(())
    }

    /// The commands that begin and end a fault: the user's own, if there are any.
    fn words(&self, seat: &Seat, fault: Fault) -> Result<[Vec<String>; 2]> {
        let Attach { pause, resume, kill, start, .. } = self.commands();
        let (own, verbs): ([&[Template]; 2], _) = match fault {
            Fault::Pause => ([pause, resume], ["pause", "unpause"]),
            Fault::Kill => ([kill, start], ["kill", "start"]),
        };
        let scope = self.courier.scope(&seat.node, &context! {});
        Ok(match seat.place() {
            _ if !own[0].is_empty() => [words(own[0], &scope)?, words(own[1], &scope)?],
            Place::Container(it, _) => verbs.map(|verb| owned(&["docker", verb, &it.id])),
            _ => {
                let pid = seat.listener()?.pid.to_string();
                ["STOP", "CONT"]
                    .map(|signal| owned(&["/bin/sh", "-c", r#"kill -s "$0" "$1""#, signal, &pid]))
            }
        })
    }

    fn commands(&self) -> &Attach {
        &self.courier.target.file.attach
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

async fn seats(endpoints: &Endpoints, scheme: &str) -> Result<BTreeMap<NodeId, Seat>> {
    let urls = endpoints.urls.iter().map(|text| endpoint::parse(text, scheme));
    let urls = urls.collect::<Result<Vec<_>>>()?;
    ensure!(!urls.is_empty(), "name at least one endpoint");
    let containers = docker::containers().await;
    let (mut seats, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for (id, mut url) in (1..).map(NodeId).zip(urls) {
        let (client, host) = (authority(&url), url.host_str().unwrap_or("").to_owned());
        let (address, place) = locate(&mut url, &containers, endpoints.allow_remote).await?;
        ensure!(seen.insert((address, url.path().to_owned())), "{url} is named twice");
        let fields = context! {
            client, host,
            url => url.as_str().trim_end_matches('/'),
            ports => context! { client => address.port() },
        };
        let node = Arc::new(Node::new(id, url, vec![client, address.to_string()], fields));
        let (place, faults, turn) = (Mutex::new(place), Mutex::default(), Default::default());
        seats.insert(id, Seat { node, place, faults, turn });
    }
    let places =
        Vec::from_iter(seats.values().map(Seat::place).filter(|it| it.within_reach().is_ok()));
    if BTreeSet::from_iter(places.iter().map(Place::describe)).len() < places.len() {
        let why = "one process or container serves several endpoints; give commands in [attach]";
        seats.values().for_each(|seat| *seat.place.lock().unwrap() = Place::Unknown(why));
    }
    Ok(seats)
}

impl Cluster {
    /// As far as the store can and will. Returns how many are left.
    pub(crate) async fn delete_keys(&self, mut keys: Vec<String>) -> usize {
        let all = async {
            let (mut nodes, mut failures) = (Vec::from_iter(self.founders().iter().copied()), 0);
            while let Some(key) = keys.last().cloned().filter(|_| failures < 3 * nodes.len()) {
                let delete = Command::Delete { key };
                match self.perform(nodes[0], &delete, TIDY_TIME / 10).await.map(|it| it.answer) {
                    Ok(Answer::Ok(_)) => (_, failures) = (keys.pop(), 0),
                    Ok(_) => {
                        failures += 1;
                        nodes.rotate_left(1);
                        tokio::time::sleep(TIDY_TIME / 100).await;
                    }
                    Err(_) => return,
                }
            }
        };
        let _ = tokio::time::timeout(TIDY_TIME, all).await;
        keys.len()
    }
}
