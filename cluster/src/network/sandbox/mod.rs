//! The network for stores that listen on the very address that they advertise, or also speak UDP.
//!
//! Each node has a network namespace with nothing but loopback. In it, we listen on every port of
//! every other node. What arrives at such a *door* crosses the links, and comes out in the
//! namespace of the port's owner. That takes no root, and no node can reach the outside world.

mod namespace;

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use self::namespace::Namespace;
pub use self::namespace::keep_sandbox;
use super::{Links, Network, Site, relay, serve};
use crate::NodeId;

/// Below the ports that the kernel hands out, so that a door always finds its port free.
const PORTS: Range<u16> = 10_000..30_000;
const MAX_DELAYED_DATAGRAMS: usize = 1024;

#[derive(Debug, Default)]
pub struct Sandboxes {
    rooms: BTreeMap<NodeId, Arc<Room>>,
    /// The doors between each two nodes.
    doors: HashMap<(NodeId, NodeId), Vec<AbortOnDropHandle<()>>>,
    ports_given: usize,
}

#[derive(Debug)]
struct Room {
    node: NodeId,
    namespace: Arc<Namespace>,
    ports: Vec<u16>,
}

/// The datagram doors in one room that stand for another, by port.
type Slots = Arc<BTreeMap<u16, Arc<UdpSocket>>>;

fn local(port: u16) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, port).into()
}

impl Sandboxes {
    /// Our own clients come in by `entrance`, which is outside.
    pub fn open(&mut self, network: &Network, node: NodeId, entrance: TcpListener) -> Result<Site> {
        let mut ports: BTreeMap<String, u16> =
            network.port_names.iter().map(|name| (name.clone(), self.free_port())).collect();
        let namespace = Arc::new(Namespace::create()?);
        let room = Room { node, namespace, ports: ports.values().copied().collect() };
        ports.insert("peer".to_owned(), ports["listen"]);
        for other in self.rooms.values() {
            let slots = [room.slots_for(other)?, other.slots_for(&room)?];
            let mut doors = room.open_doors(other, [&slots[0], &slots[1]], network)?;
            doors.extend(other.open_doors(&room, [&slots[1], &slots[0]], network)?);
            self.doors.insert((other.node, node), doors);
        }
        let (namespace, client) = (room.namespace.clone(), local(ports["client"]));
        let admit = move |mut stream: TcpStream| {
            let namespace = namespace.clone();
            async move {
                let mut inside = namespace.connect(client).await.ok()?;
                let _ = (stream.set_nodelay(true), inside.set_nodelay(true));
                tokio::io::copy_bidirectional(&mut stream, &mut inside).await.ok().map(drop)
            }
        };
        let site = Site {
            ports,
            entrance: entrance.local_addr()?.port(),
            enter: room.namespace.enter(),
            reservations: Vec::new(),
            _relay: Some(serve(entrance, admit)),
        };
        self.rooms.insert(node, Arc::new(room));
        Ok(site)
    }

    pub fn close(&mut self, node: NodeId) {
        self.rooms.remove(&node);
        self.doors.retain(|&(one, other), _| one != node && other != node);
    }

    /// Old members remember old addresses, so a port comes round again as late as it can.
    fn free_port(&mut self) -> u16 {
        loop {
            let port = PORTS.start + (self.ports_given % PORTS.len()) as u16;
            self.ports_given += 1;
            if self.rooms.values().all(|room| !room.ports.contains(&port)) {
                return port;
            }
        }
    }
}

impl Room {
    fn slots_for(&self, other: &Room) -> Result<Slots> {
        let bind = |&port| Ok((port, Arc::new(self.namespace.bind_udp(local(port))?)));
        Ok(Arc::new(other.ports.iter().map(bind).collect::<Result<_>>()?))
    }

    /// Serves the doors in this room that lead to `other`.
    fn open_doors(
        &self,
        other: &Room,
        [here, there]: [&Slots; 2],
        network: &Network,
    ) -> Result<Vec<AbortOnDropHandle<()>>> {
        let (pair, mut doors) = ((self.node, other.node), Vec::new());
        for &port in &other.ports {
            let shared = (other.namespace.clone(), network.links.clone(), network.relayed.clone());
            let admit = move |stream| {
                let (namespace, links, relayed) = shared.clone();
                async move {
                    let callee = namespace.connect(local(port)).await.ok()?;
                    relayed.store(true, Relaxed);
                    relay::relay(stream, callee, pair, &links).await;
                    Some(())
                }
            };
            doors.push(serve(self.namespace.listen(local(port))?, admit));
            let (links, relayed) = (network.links.clone(), network.relayed.clone());
            let (slot, exits) = (here[&port].clone(), there.clone());
            doors.push(AbortOnDropHandle::new(tokio::spawn(async move {
                if slot.readable().await.is_ok() {
                    relayed.store(true, Relaxed);
                }
                forward_datagrams(&slot, &exits, port, pair, &links).await
            })));
        }
        Ok(doors)
    }
}

/// A datagram comes out of the door that stands for its sender's port, so that a reply finds its
/// way back. One that a link would hold is lost, as any datagram may be.
async fn forward_datagrams(
    slot: &UdpSocket,
    exits: &Slots,
    port: u16,
    pair: (NodeId, NodeId),
    links: &Links,
) {
    let (mut buffer, mut in_flight) = (vec![0; 64 << 10], JoinSet::new());
    while let Ok((length, sender)) = slot.recv_from(&mut buffer).await {
        while in_flight.try_join_next().is_some() {}
        let exit = exits.get(&sender.port()).or(exits.values().next());
        let due = links.get(pair).arrival(Instant::now(), rand::random());
        if let Some((exit, due)) = exit.cloned().zip(due)
            && in_flight.len() < MAX_DELAYED_DATAGRAMS
        {
            let bytes = buffer[..length].to_vec();
            in_flight.spawn(async move {
                sleep_until(due).await;
                exit.send_to(&bytes, local(port)).await
            });
        }
    }
}
