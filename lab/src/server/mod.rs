//! A replica as a process: one event loop on one thread, between a clock, a disk and sockets.

mod disk;
mod frame;
mod http;
mod peers;
mod status;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::MissedTickBehavior;

use self::disk::Disk;
use self::http::Call;
use self::peers::{Arrival, Peers};
use self::status::{Status, View};
use crate::bug::{Bug, Membership, Modes, Reads};
use crate::config::{Config, Nodes};
use crate::raft::{Limits, Millis, RequestId, Settings, TICK};
use crate::replica::{Answer, Replica};

/// The most inputs of one kind that wait for the event loop, and so the largest batch.
const QUEUED_INPUTS: usize = 1024;

/// The command line of one node.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// This node's id. Never reuse one whose data is gone
    #[arg(long, value_name = "N")]
    pub id: u64,
    /// Where to keep the log
    #[arg(long, value_name = "DIR")]
    pub data: PathBuf,
    /// Where to serve clients
    #[arg(long, value_name = "ADDR")]
    pub listen: SocketAddr,
    /// Where to accept peers
    #[arg(long, value_name = "ADDR")]
    pub peer_listen: SocketAddr,
    /// Where peers should dial this node [default: its address in --cluster, or --peer-listen]
    #[arg(long, value_name = "ADDR")]
    pub advertise: Option<String>,
    /// The founding voters, with the addresses at which peers dial them
    #[arg(long, value_name = "ID=ADDR,...", value_parser = parse_founders)]
    #[arg(required_unless_present = "join")]
    pub cluster: Option<BTreeMap<u64, String>>,
    /// Start with no configuration, and wait to be added
    #[arg(long)]
    pub join: bool,
    /// How voters change
    #[arg(long, default_value = "joint")]
    pub membership: Membership,
    /// How reads are confirmed
    #[arg(long, default_value = "index")]
    pub reads: Reads,
    /// The bug to switch on; `linchpin lab bugs` lists them
    // The full path keeps clap from treating the flag, rather than its value, as optional.
    #[arg(long, value_name = "NAME", default_value = "none", value_parser = Bug::parse_optional)]
    pub bug: std::option::Option<Bug>,
}

fn parse_founders(list: &str) -> Result<Nodes> {
    let mut founders = Nodes::new();
    for founder in list.split(',') {
        let Some((Ok(id), address)) = founder.split_once('=').map(|(id, at)| (id.parse(), at))
        else {
            bail!("{founder:?} is not like 1=127.0.0.1:7001");
        };
        ensure!(founders.insert(id, address.to_owned()).is_none(), "node {id} is named twice");
    }
    Ok(founders)
}

/// Runs one node until the process is killed, or its disk fails.
pub fn serve(options: Options) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(run(options))
}

async fn run(options: Options) -> Result<()> {
    let Options { id, data, bug, .. } = options.clone();
    let voters = options.cluster.filter(|_| !options.join).unwrap_or_default();
    ensure!(
        options.join || voters.contains_key(&id),
        "node {id} is not in --cluster; add it there, or pass --join"
    );
    let bind = async |address| {
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
    };
    let (for_clients, for_peers) = (bind(options.listen).await?, bind(options.peer_listen).await?);
    let address = options.advertise.or(voters.get(&id).cloned());
    let address = address.unwrap_or(for_peers.local_addr()?.to_string());
    let opened = Disk::open(&data, id).await;
    let (disk, durable) = opened.with_context(|| format!("cannot use {}", data.display()))?;
    let settings = Settings {
        id,
        founders: Config { voters, ..Config::default() },
        modes: Modes::effective(bug, options.membership, options.reads),
        bug,
        limits: Limits::default(),
        seed: rand::random(),
    };

    log(format_args!("node {id} serves clients on {}", for_clients.local_addr()?));
    let (call_sender, calls) = mpsc::channel(QUEUED_INPUTS);
    let (arrival_sender, arrivals) = mpsc::channel(QUEUED_INPUTS);
    let for_clients = for_clients.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(for_clients, http::router(call_sender)).into_future());
    tokio::spawn(peers::listen(for_peers, id, arrival_sender));
    let node = Node {
        replica: Replica::new(settings, durable, 0),
        started: Instant::now(),
        disk,
        peers: Peers::new(address),
        clients: BTreeMap::new(),
        view: View::default(),
    };
    node.run(calls, arrivals).await.with_context(|| format!("cannot write to {}", data.display()))
}

struct Node {
    replica: Replica,
    started: Instant,
    disk: Disk,
    peers: Peers,
    clients: BTreeMap<RequestId, oneshot::Sender<Answer>>,
    /// What was last printed.
    view: View,
}

impl Node {
    async fn run(
        mut self,
        mut calls: mpsc::Receiver<Call>,
        mut arrivals: mpsc::Receiver<Arrival>,
    ) -> io::Result<()> {
        let mut ticks = tokio::time::interval(Duration::from_millis(TICK));
        // A burst of ticks after a stall would time out on peers whose packets are waiting.
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                _ = ticks.tick() => {
                    self.replica.tick(self.now());
                    self.print_changes();
                }
                Some(call) = calls.recv() => self.on_call(call),
                Some(arrival) = arrivals.recv() => self.on_arrival(arrival),
            }
            // No other task runs meanwhile, so the queues bound the batch.
            while let Ok(call) = calls.try_recv() {
                self.on_call(call);
            }
            while let Ok(arrival) = arrivals.try_recv() {
                self.on_arrival(arrival);
            }
            self.flush()?;
        }
    }

    /// Read anew for each input, since the process may be stopped between any two.
    fn now(&self) -> Millis {
        self.started.elapsed().as_millis() as Millis
    }

    fn on_call(&mut self, call: Call) {
        match call {
            Call::Request(request, client) => {
                let id = self.replica.submit(self.now(), request);
                self.clients.insert(id, client);
            }
            Call::Status(client) => drop(client.send(Status::of(&self.replica))),
        }
    }

    fn on_arrival(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Peer { id, address } => self.peers.introduce(id, address),
            Arrival::Packet { from, packet } => self.replica.receive(self.now(), from, packet),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        let output = self.replica.flush();
        self.disk.write(&output.records, self.replica.raft().durable())?;
        self.peers.send(&output.packets, self.replica.raft())?;
        for (id, answer) in output.answers {
            if let Some(client) = self.clients.remove(&id) {
                client.send(answer).ok();
            }
        }
        Ok(())
    }

    fn print_changes(&mut self) {
        let view = View::of(&self.replica);
        if view != self.view {
            log(&view);
            self.view = view;
        }
    }
}

/// A node goes on if nobody reads its output.
fn log(line: impl Display) {
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    io::stderr().write_all(format!("{time} {line}\n").as_bytes()).ok();
}
