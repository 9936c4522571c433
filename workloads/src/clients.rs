//! The clients, which stay on every running node: deposed leaders and removed members too.
//!
//! A client waits only briefly for a reply. It then leaves the operation open in the background
//! and goes on as a new process, so requests keep arriving at a node that has stopped answering.
//! Those are the requests that a deposed leader answers wrongly.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Error, Result, anyhow};
use linchpin_cluster::{Answer, Call, Cluster, NodeId, Phase};
use linchpin_histories::{Event, EventType, Exchange, MISMATCH, Process};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::keyspace::Keyspace;
use crate::operation::{Group, Operation, Spelling};
use crate::{Recorder, Workload};

/// Assumed until an election has been timed.
const FIRST_ELECTION_TIME: Duration = Duration::from_secs(1);
const SWEEPERS: usize = 8;

/// How hard clients push.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// What they do.
    pub workload: Workload,
    /// How many each node has.
    pub clients_per_node: u32,
    /// Operations a second over all nodes, at most.
    pub rate: f64,
    /// How long a client waits before it starts its next operation regardless. By default, a
    /// small part of the election time.
    pub patience: Option<Duration>,
    /// The source of their choices.
    pub seed: u64,
}

/// Something that a node can do for a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    /// Answer a read.
    Read,
    /// Acknowledge a mutation.
    Write,
}

/// Every client of one run.
#[derive(Debug)]
pub struct Clients {
    cluster: Arc<Cluster>,
    recorder: Arc<Recorder>,
    load: Load,
    spelling: Spelling,
    keyspace: Mutex<Keyspace>,
    last_process: AtomicI64,
    running_nodes: AtomicU32,
    election_millis: AtomicU32,
    /// When the latest operation that succeeded had begun.
    served: Mutex<HashMap<(NodeId, Service), Instant>>,
    success: Notify,
    tasks: TaskTracker,
    stop: CancellationToken,
    abandon: CancellationToken,
    failure: Mutex<Option<Error>>,
}

impl Clients {
    /// Starts clients on each node that runs, now or later.
    pub fn start(cluster: Arc<Cluster>, recorder: Arc<Recorder>, load: Load) -> Result<Arc<Self>> {
        let keyspace = Keyspace::new(load.workload, |capability| cluster.allows(capability))
            .map_err(|why| anyhow!("cannot run the {} workload: {why}", load.workload))?;
        let clients = Arc::new(Clients {
            spelling: Spelling::of(&cluster),
            cluster,
            recorder,
            load,
            keyspace: Mutex::new(keyspace),
            last_process: AtomicI64::new(0),
            running_nodes: AtomicU32::new(1),
            election_millis: AtomicU32::new(FIRST_ELECTION_TIME.as_millis() as u32),
            served: Mutex::default(),
            success: Notify::new(),
            tasks: TaskTracker::new(),
            stop: CancellationToken::new(),
            abandon: CancellationToken::new(),
            failure: Mutex::default(),
        });
        clients.tasks.spawn(clients.clone().follow_nodes());
        Ok(clients)
    }

    /// How long the cluster takes to replace a leader. All waits are scaled to it.
    pub fn election_time(&self) -> Duration {
        Duration::from_millis(self.election_millis.load(Relaxed).into())
    }

    /// Replaces the estimate.
    pub fn set_election_time(&self, time: Duration) {
        self.election_millis.store(time.as_millis() as u32, Relaxed);
    }

    /// Whether `node` has served an operation that began after `since`.
    pub fn has_served(&self, node: NodeId, service: Service, since: Instant) -> bool {
        self.served.lock().unwrap().get(&(node, service)).is_some_and(|&begun| begun > since)
    }

    /// Whether `node` has served any operation at all.
    pub fn has_ever_served(&self, node: NodeId) -> bool {
        self.served.lock().unwrap().keys().any(|&(served, _)| served == node)
    }

    /// Returns one of `nodes` at the instant that it serves an operation that began after `since`.
    pub async fn served(
        &self,
        nodes: &BTreeSet<NodeId>,
        service: Service,
        since: Instant,
    ) -> NodeId {
        loop {
            let success = self.success.notified();
            if let Some(&node) = nodes.iter().find(|&&node| self.has_served(node, service, since)) {
                return node;
            }
            success.await;
        }
    }

    /// Moves writers to new keys, so that nothing hides the loss of the latest writes.
    pub fn spare_latest_writes(&self) {
        self.keyspace.lock().unwrap().retire_all();
    }

    /// Reads, on each of `nodes`, the keys written since the last call.
    pub fn read_recent_keys(self: &Arc<Self>, nodes: &BTreeSet<NodeId>) {
        let groups = self.keyspace.lock().unwrap().take_unswept();
        for &node in nodes {
            let (clients, groups) = (self.clone(), groups.clone());
            self.tasks.spawn(async move { clients.sweep(&groups, &[node]).await });
        }
    }

    /// Stops the clients and reads every key once more. Returns how many groups of keys no node
    /// would read.
    pub async fn read_every_key(self: &Arc<Self>, nodes: &BTreeSet<NodeId>) -> usize {
        self.stop.cancel();
        let groups = self.keyspace.lock().unwrap().groups_from(0);
        let mut sweepers = JoinSet::new();
        for (turn, share) in groups.chunks(groups.len().div_ceil(SWEEPERS)).enumerate() {
            let mut order: Vec<NodeId> = nodes.iter().copied().collect();
            order.rotate_left(turn % nodes.len());
            let (clients, share) = (self.clone(), share.to_vec());
            sweepers.spawn(async move { clients.sweep(&share, &order.repeat(5)).await });
        }
        sweepers.join_all().await.iter().sum()
    }

    /// Stops the clients. Operations that are still open end as unknown.
    pub async fn finish(&self) {
        self.stop.cancel();
        self.tasks.close();
        let _ = timeout(Duration::from_millis(100), self.tasks.wait()).await;
        self.abandon.cancel();
        self.tasks.wait().await;
    }

    /// Returns only if the target file cannot express an operation, which stops the clients.
    pub async fn failure(&self) -> Error {
        self.stop.cancelled().await;
        let failure = self.failure.lock().unwrap().take();
        match failure {
            Some(error) => error,
            None => std::future::pending().await,
        }
    }

    /// Reads each group on the first of `nodes` that answers. Gives up at a group that none does,
    /// and returns how many are left.
    async fn sweep(self: &Arc<Self>, groups: &[Group], nodes: &[NodeId]) -> usize {
        let mut process = self.new_process();
        'groups: for (done, &group) in groups.iter().enumerate() {
            for &node in nodes {
                let answer = self.clone().perform(process, node, Operation::read(group)).await;
                if let Answer::Ok(_) = answer {
                    continue 'groups;
                }
                process = self.new_process();
                self.abandon.run_until_cancelled(sleep(self.election_time() / 4)).await;
            }
            return groups.len() - done;
        }
        0
    }

    async fn follow_nodes(self: Arc<Self>) {
        let mut newest = NodeId(0);
        while !self.stop.is_cancelled() {
            let nodes = self.cluster.nodes();
            let running = nodes.iter().filter(|&&node| self.cluster.phase(node) != Phase::Down);
            self.running_nodes.store(running.count().max(1) as u32, Relaxed);
            for &node in nodes.range(NodeId(newest.0 + 1)..) {
                for seat in 0..self.load.clients_per_node {
                    self.tasks.spawn(self.clone().client(node, seat));
                }
                newest = node;
            }
            self.served.lock().unwrap().retain(|(node, _), _| nodes.contains(node));
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Every second client only reads, so that reads go on while mutations hang.
    async fn client(self: Arc<Self>, node: NodeId, seat: u32) {
        let mut rng = ChaCha8Rng::seed_from_u64(self.load.seed);
        rng.set_stream(u64::from(node.0) << 32 | u64::from(seat));
        let writes = seat.is_multiple_of(2);
        let mut process = None;
        let mut due = Instant::now();
        while !self.stop.is_cancelled() && self.cluster.has(node) {
            let brief = self.election_time() / if writes { 10 } else { 20 };
            let mut rest = brief;
            if self.cluster.phase(node) != Phase::Down {
                let operation = match writes && rng.random_ratio(3, 4) {
                    true => self.keyspace.lock().unwrap().mutation(&mut rng),
                    false => self.keyspace.lock().unwrap().read(&mut rng),
                };
                let current = process.take().unwrap_or_else(|| self.new_process());
                let mut open = Box::pin(self.clone().perform(current, node, operation));
                (process, rest) =
                    match timeout(self.load.patience.unwrap_or(brief), &mut open).await {
                        Ok(Answer::Ok(_) | Answer::Mismatch) => (Some(current), Duration::ZERO),
                        Ok(Answer::Rejected(_)) => (Some(current), brief / 2),
                        Ok(Answer::Unknown(_)) => (None, brief),
                        Err(_) => {
                            self.tasks.spawn(open);
                            (None, Duration::ZERO)
                        }
                    };
            }
            let peers = self.running_nodes.load(Relaxed) * self.load.clients_per_node;
            let gap = Duration::from_secs_f64(f64::from(peers) / self.load.rate);
            let now = Instant::now();
            due = (due + gap.mul_f64(rng.random_range(0.5..1.5))).max(now + rest);
            if due > now {
                self.stop.run_until_cancelled(sleep_until(due)).await;
            }
        }
    }

    fn new_process(&self) -> i64 {
        self.last_process.fetch_add(1, Relaxed)
    }

    /// The invocation is recorded before the request leaves, the completion after the whole reply.
    async fn perform(self: Arc<Self>, process: i64, node: NodeId, operation: Operation) -> Answer {
        let record = |kind, reads: &[Value], error: Option<&str>| {
            let event = Event {
                index: None,
                time: None,
                process: Process::Client(process),
                kind,
                f: operation.f().to_owned(),
                key: operation.key(),
                value: operation.value(reads),
                node: Some(node.to_string()),
                error: error.map(str::to_owned),
            };
            self.recorder.record(Some(operation.group.id), event)
        };
        let begun = Instant::now();
        let index = record(EventType::Invoke, &[], None);
        let Call { answer, request, reply } = self.call(node, &operation).await;
        let mut reads = Vec::new();
        match &answer {
            Answer::Ok(texts) => {
                let family = operation.group.family;
                reads
                    .extend(texts.iter().map(|text| self.spelling.recognise(family, text.clone())));
                record(EventType::Ok, &reads, None);
                let service = if operation.mutates() { Service::Write } else { Service::Read };
                let mut served = self.served.lock().unwrap();
                served
                    .entry((node, service))
                    .and_modify(|at| *at = begun.max(*at))
                    .or_insert(begun);
                self.success.notify_waiters();
            }
            Answer::Mismatch => _ = record(EventType::Fail, &[], Some(MISMATCH)),
            // A store's own words must never turn a rejection into an observation.
            Answer::Rejected(why) if why == MISMATCH => {
                _ = record(EventType::Fail, &[], Some("rejected"))
            }
            Answer::Rejected(why) => _ = record(EventType::Fail, &[], Some(why)),
            Answer::Unknown(why) => _ = record(EventType::Info, &[], Some(why)),
        }
        self.keyspace.lock().unwrap().observe(&operation, &answer, &reads);
        self.recorder.record_exchange(&Exchange { index, request, reply });
        answer
    }

    async fn call(&self, node: NodeId, operation: &Operation) -> Call {
        // A wrong answer can take several elections to come.
        let limit = (self.election_time() * 6).max(Duration::from_secs(3));
        let command = self.spelling.command(operation);
        match self.abandon.run_until_cancelled(self.cluster.perform(node, &command, limit)).await {
            Some(Ok(call)) => return call,
            Some(Err(error)) => {
                self.failure.lock().unwrap().get_or_insert(error);
                self.stop.cancel();
            }
            None => {}
        }
        let answer = Answer::Unknown("the run ended".to_owned());
        Call { answer, request: String::new(), reply: String::new() }
    }
}
