//! The loopback network. Each node advertises the address of a relay that stands in front of it,
//! so all peer traffic crosses the [`Links`] while clients reach every node directly.

mod caller;
mod link;
mod relay;

use std::collections::{HashMap, HashSet};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub use link::{Delay, Link, Links};

use crate::NodeId;

#[derive(Debug, Default)]
pub struct Network {
    pub links: Links,
    groups: Mutex<HashMap<NodeId, Pid>>,
    used_ports: Mutex<HashSet<u16>>,
}

/// A node's addresses, which stay its own while it is down.
#[derive(Debug)]
pub struct Site {
    /// Where it serves clients.
    pub client: SocketAddr,
    /// Where it listens for peers.
    pub listen: SocketAddr,
    /// Where peers dial it: the relay.
    pub peer: SocketAddr,
    _reservations: [TcpSocket; 2],
    _relay: AbortOnDropHandle<()>,
}

impl Site {
    pub fn addresses(&self) -> [SocketAddr; 3] {
        [self.client, self.listen, self.peer]
    }
}

impl Network {
    pub fn open_site(self: &Arc<Self>, node: NodeId) -> Result<Site> {
        let (client, listen) = (self.reserve()?, self.reserve()?);
        let (door, behind) = (self.reserve()?.listen(256)?, listen.local_addr()?);
        Ok(Site {
            client: client.local_addr()?,
            listen: behind,
            peer: door.local_addr()?,
            _reservations: [client, listen],
            _relay: AbortOnDropHandle::new(tokio::spawn(self.clone().serve(door, node, behind))),
        })
    }

    /// Connections dialled by `group` come from `node`.
    pub fn enrol(&self, node: NodeId, group: Pid) {
        self.groups.lock().unwrap().insert(node, group);
    }

    pub fn forget(&self, node: NodeId) {
        self.groups.lock().unwrap().remove(&node);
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

    async fn serve(self: Arc<Self>, door: TcpListener, node: NodeId, behind: SocketAddr) {
        let mut connections = JoinSet::new();
        loop {
            match door.accept().await {
                Ok((stream, _)) => _ = connections.spawn(self.clone().admit(stream, node, behind)),
                // Out of file descriptors, most likely.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
            while connections.try_join_next().is_some() {}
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
        relay::relay(stream, callee, (caller, node), &self.links).await;
        Some(())
    }
}
