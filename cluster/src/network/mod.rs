//! The network of a cluster that we launch. All peer traffic crosses the [`Links`], while clients
//! reach every node throughout.
//!
//! On loopback, each node advertises the address of a relay that stands in front of it. A store
//! that cannot do that gets the [`sandbox`].

mod caller;
mod link;
mod relay;
mod sandbox;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub use link::{Delay, Link, Links};
pub use sandbox::keep_sandbox;

use self::sandbox::Sandboxes;
use crate::NodeId;
use crate::target_file::schema::Way;

#[derive(Debug)]
pub struct Network {
    pub links: Links,
    way: Way,
    /// The names of the ports that each node has, but for `peer`.
    port_names: Vec<String>,
    groups: Mutex<HashMap<NodeId, Pid>>,
    used_ports: Mutex<HashSet<u16>>,
    sandboxes: Mutex<Sandboxes>,
    relayed: Arc<AtomicBool>,
}

/// A node's ports on 127.0.0.1, which stay its own while it is down.
#[derive(Debug, Default)]
pub struct Site {
    /// It serves clients at `client` and listens for peers at `listen`; peers dial `peer`.
    pub ports: BTreeMap<String, u16>,
    /// Where we reach its `client`.
    pub entrance: u16,
    /// The words that make a command run on its network.
    pub enter: Vec<String>,
    reservations: Vec<TcpSocket>,
    _relay: Option<AbortOnDropHandle<()>>,
}

impl Network {
    pub fn new(way: Way, further_ports: &[String]) -> Network {
        Network {
            links: Links::default(),
            way,
            port_names: [&["client".to_owned(), "listen".to_owned()], further_ports].concat(),
            groups: Mutex::default(),
            used_ports: Mutex::default(),
            sandboxes: Mutex::default(),
            relayed: Arc::default(),
        }
    }

    pub fn open_site(self: &Arc<Self>, node: NodeId) -> Result<Site> {
        if self.way == Way::Sandbox {
            return self.sandboxes.lock().unwrap().open(self, node, self.reserve()?.listen(1024)?);
        }
        let mut site = Site::default();
        for name in &self.port_names {
            let socket = self.reserve()?;
            site.ports.insert(name.clone(), socket.local_addr()?.port());
            site.reservations.push(socket);
        }
        let behind = SocketAddr::from((Ipv4Addr::LOCALHOST, site.ports["listen"]));
        let door = (self.way == Way::Loopback).then(|| anyhow::Ok(self.reserve()?.listen(256)?));
        let door = door.transpose()?;
        let peer = door.as_ref().map_or(Ok(behind), TcpListener::local_addr)?;
        site.ports.insert("peer".to_owned(), peer.port());
        let network = self.clone();
        let admit = move |stream| network.clone().admit(stream, node, behind);
        let _relay = door.map(|door| serve(door, admit));
        Ok(Site { entrance: site.ports["client"], _relay, ..site })
    }

    /// Whether any node has dialled another.
    pub fn has_relayed(&self) -> bool {
        self.relayed.load(Relaxed)
    }

    /// Connections dialled by `group` come from `node`.
    pub fn enrol(&self, node: NodeId, group: Pid) {
        self.groups.lock().unwrap().insert(node, group);
    }

    pub fn forget(&self, node: NodeId) {
        self.groups.lock().unwrap().remove(&node);
        self.sandboxes.lock().unwrap().close(node);
        self.links.forget(node);
    }

    /// A socket that is bound but not listening keeps the kernel from giving its port to anyone
    /// else, while a server that sets `SO_REUSEADDR` can still listen there. Without it, clients of
    /// a killed node could reach some other program.
    fn reserve(&self) -> Result<TcpSocket> {
        let mut used = self.used_ports.lock().unwrap();
        let mut spurned = Vec::new();
        loop {
            let socket = TcpSocket::new_v4()?;
            socket.set_reuseaddr(true)?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into()).context("no free port on loopback")?;
            // Old members remember old addresses, so avoid them while there are others.
            if used.insert(socket.local_addr()?.port()) || spurned.len() == 16 {
                return Ok(socket);
            }
            spurned.push(socket);
        }
    }

    /// Hangs up on a caller that is none of our nodes, since no link could govern it.
    async fn admit(
        self: Arc<Self>,
        stream: TcpStream,
        node: NodeId,
        behind: SocketAddr,
    ) -> Option<()> {
        let callee = TcpStream::connect(behind).await.ok()?;
        let (Ok(SocketAddr::V4(from)), Ok(SocketAddr::V4(to))) =
            (stream.peer_addr(), stream.local_addr())
        else {
            return None;
        };
        let (nodes, groups): (Vec<NodeId>, Vec<Pid>) = self.groups.lock().unwrap().iter().unzip();
        let find = move || {
            caller::find(from, to, &groups).and_then(|g| groups.iter().position(|&o| o == g))
        };
        let caller = nodes[tokio::task::spawn_blocking(find).await.ok()??];
        self.relayed.store(true, Relaxed);
        relay::relay(stream, callee, (caller, node), &self.links).await;
        Some(())
    }
}

/// Hands each connection to `admit`, until the result is dropped.
fn serve<F>(
    door: TcpListener,
    admit: impl Fn(TcpStream) -> F + Send + 'static,
) -> AbortOnDropHandle<()>
where
    F: Future<Output = Option<()>> + Send + 'static,
{
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            match door.accept().await {
                Ok((stream, _)) => _ = connections.spawn(admit(stream)),
                // Out of file descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            while connections.try_join_next().is_some() {}
        }
    }))
}
