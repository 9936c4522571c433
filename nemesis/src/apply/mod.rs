//! Applies planned episodes to a running cluster.

mod journal;
mod members;
mod observer;
mod recovery;
mod scene;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::Result;
use linchpin_cluster::{Change, Cluster, Exit, NodeId};
use linchpin_histories::Fault;
use linchpin_workloads::{Clients, Recorder};
use tokio::sync::{broadcast, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use self::journal::Journal;
use self::observer::Claims;
use self::scene::Scene;
use crate::episode::terms::Nodes;
use crate::{Kind, Plan, Planned, Played};

/// The election time is the median of this many recent ones.
const ELECTION_SAMPLES: usize = 9;
const SHORTEST_ELECTION: Duration = Duration::from_millis(50);
/// The situations that show that a change of members, or of the leader, really happened.
const NEW_MEMBERS: &str = "changes of members seen";
const NEW_LEADER: &str = "elections";

/// Injects faults into one cluster.
#[derive(Debug)]
pub struct Nemesis {
    stage: Arc<Stage>,
    _observer: AbortOnDropHandle<()>,
    began: Instant,
    /// Falls when an episode ends.
    curtain: CancellationToken,
    outsiders: Nodes,
    played: Vec<Played>,

    /// The cluster did not recover, so there is no use in waiting for it again.
    given_up: bool,
    doubts: Vec<String>,
}

/// What an episode and its background tasks share.
#[derive(Debug)]
struct Stage {
    cluster: Arc<Cluster>,
    clients: Arc<Clients>,
    journal: Journal,
    claims: watch::Sender<Claims>,
    elections: Mutex<Vec<Duration>>,
    /// Changes that were sent without waiting.
    fired: TaskTracker,
    unconfirmed: Mutex<Vec<Change>>,
    /// Whether followers answer reads, once that is known. Some stores serve only at the leader.
    followers_serve: OnceLock<bool>,
    /// Nodes that have ended by themselves since the last recovery.
    exits: Mutex<Vec<Exit>>,
}

/// A view of a [`Nemesis`] at work, for progress.
#[derive(Clone, Debug)]
pub struct Status(Arc<Stage>);

/// What a nemesis did and saw.
#[derive(Clone, Debug)]
pub struct Findings {
    /// Every episode.
    pub plan: Plan,
    /// How many faults took effect.
    pub applied: BTreeMap<Kind, u64>,
    /// How often each situation came about.
    pub reached: BTreeMap<String, u64>,
    /// Nodes that crashed, and recoveries that did not come.
    pub doubts: Vec<String>,
}

impl Nemesis {
    /// Starts to watch who leads. No fault comes until [`Nemesis::play`].
    pub fn new(cluster: Arc<Cluster>, clients: Arc<Clients>, recorder: Arc<Recorder>) -> Nemesis {
        let stage = Arc::new(Stage {
            cluster,
            clients,
            journal: Journal::new(recorder),
            claims: watch::Sender::default(),
            elections: Mutex::default(),
            fired: TaskTracker::new(),
            unconfirmed: Mutex::default(),
            followers_serve: OnceLock::new(),
            exits: Mutex::default(),
        });
        stage.record_members();
        Nemesis {
            _observer: AbortOnDropHandle::new(tokio::spawn(stage.clone().observe())),
            stage,
            began: Instant::now(),
            curtain: CancellationToken::new(),
            outsiders: Nodes::new(),
            played: Vec::new(),

            given_up: false,
            doubts: Vec::new(),
        }
    }

    /// Scales the next episode to `time`, whatever was measured so far.
    pub fn assume_election_time(&self, time: Duration) {
        self.stage.elections.lock().unwrap().clear();
        self.stage.time_election(time);
    }

    /// A view that stays current.
    pub fn status(&self) -> Status {
        Status(self.stage.clone())
    }

    /// Waits for a healthy cluster of the right size, and plays one episode on it. Returns whether
    /// the episode got where it was going, or nothing if the cluster did not recover.
    ///
    /// The faults stay until the next call, or [`Nemesis::recover`]. It is safe to drop this future.
    pub async fn play(&mut self, planned: Planned) -> Result<Option<bool>> {
        let Some(leader) = self.prepare(&planned).await? else { return Ok(None) };
        self.file_faults();
        let mut scene = Scene::new(self.stage.clone(), leader, planned.seed, self.curtain.clone());
        let played = self.played.push_mut(Played {
            planned,
            began: self.began.elapsed().as_secs_f64(),
            election_time: self.stage.clients.election_time().as_secs_f64(),
            reached: false,
            faults: Vec::new(),
        });
        for step in &played.planned.episode.steps {
            scene.play(step).await?;
        }
        played.reached = scene.on_course;
        if let Some(situation) = played.planned.episode.reaches.as_ref().filter(|_| played.reached)
        {
            self.stage.journal.reach(situation);
        }
        Ok(Some(played.reached))
    }

    /// Ends the work.
    pub fn finish(mut self) -> Findings {
        self.file_faults();
        let state = self.stage.journal.state.lock().unwrap();
        let mut applied = state.applied.clone();
        // A store's word is not enough. The first leader was there before any fault.
        for (kind, sign, usual) in [(Kind::Member, NEW_MEMBERS, 0), (Kind::Transfer, NEW_LEADER, 1)]
        {
            if state.reached.get(sign).is_none_or(|&count| count <= usual) {
                applied.entry(kind).and_modify(|count| *count = 0);
            }
        }
        Findings {
            plan: Plan { format: Plan::FORMAT, episodes: self.played },
            applied,
            reached: state.reached.clone(),
            doubts: self.doubts,
        }
    }

    async fn prepare(&mut self, planned: &Planned) -> Result<Option<NodeId>> {
        let Some(leader) = self.recover().await? else { return Ok(None) };
        let cluster = self.stage.cluster.clone();
        self.stage.clients.read_recent_keys(&cluster.membership().voters);
        self.dismiss_outsiders().await?;
        let founders = cluster.founders().len();
        let size =
            if planned.episode.even_voters { founders.next_multiple_of(2) } else { founders };
        if self.resize(size, leader).await? { self.recover().await } else { Ok(Some(leader)) }
    }

    /// Faults between two episodes go with the earlier.
    fn file_faults(&mut self) {
        if let Some(last) = self.played.last_mut() {
            last.faults.append(&mut self.stage.journal.state.lock().unwrap().recent);
        }
    }
}

impl Stage {
    fn has_timed_an_election(&self) -> bool {
        !self.elections.lock().unwrap().is_empty()
    }

    fn time_election(&self, took: Duration) {
        let mut recent = self.elections.lock().unwrap();
        recent.insert(0, took);
        recent.truncate(ELECTION_SAMPLES);
        let mut sorted = recent.clone();
        sorted.sort();
        self.clients.set_election_time(sorted[(sorted.len() - 1) / 2].max(SHORTEST_ELECTION));
    }
}

impl Status {
    /// The faults in force, in words.
    pub fn faults(&self) -> Vec<String> {
        let state = self.0.journal.state.lock().unwrap();
        state.active.iter().map(|active| active.fault.text.clone()).collect()
    }

    /// Each fault from now on, as it is applied, skipped or fails.
    pub fn subscribe(&self) -> broadcast::Receiver<Fault> {
        self.0.journal.news.subscribe()
    }

    /// The node with the latest claim to lead.
    pub fn leader(&self) -> Option<NodeId> {
        self.0.leader()
    }
}
