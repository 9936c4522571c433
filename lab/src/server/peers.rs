//! Packets over TCP: one connection for each direction, dialled by the sender.
//!
//! Delivery is not promised. What does not fit a queue, or meets a broken connection, is dropped.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::frame;
use crate::config::NodeId;
use crate::raft::Raft;
use crate::replica::Packet;

const QUEUED_BATCHES: usize = 1024;
const DIAL_TIMEOUT: Duration = Duration::from_secs(1);
const REDIAL_DELAY: Duration = Duration::from_millis(20);

/// Opens a connection. It lets a node answer a peer that is in none of its configurations.
#[derive(Serialize, Deserialize)]
struct Hello {
    from: NodeId,
    address: String,
    to: NodeId,
}

pub enum Arrival {
    Peer { id: NodeId, address: String },
    Packet { from: NodeId, packet: Packet },
}

/// Passes on all that peers send to node `id`.
pub async fn listen(listener: TcpListener, id: NodeId, arrivals: mpsc::Sender<Arrival>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => drop(tokio::spawn(receive(stream, id, arrivals.clone()))),
            Err(_) => sleep(REDIAL_DELAY).await,
        }
    }
}

async fn receive(stream: TcpStream, id: NodeId, arrivals: mpsc::Sender<Arrival>) -> io::Result<()> {
    let mut stream = BufReader::with_capacity(1 << 16, stream);
    let Hello { from, address, to } = frame::read(&mut stream).await?;
    // The caller may want an earlier holder of this address.
    if to == id {
        let mut arrival = Arrival::Peer { id: from, address };
        while arrivals.send(arrival).await.is_ok() {
            arrival = Arrival::Packet { from, packet: frame::read(&mut stream).await? };
        }
    }
    Ok(())
}

struct Link {
    address: String,
    queue: mpsc::Sender<Vec<u8>>,
}

/// The sending side.
pub struct Peers {
    own_address: String,
    /// The addresses that callers gave for themselves.
    callers: BTreeMap<NodeId, String>,
    links: BTreeMap<NodeId, Link>,
}

impl Peers {
    pub fn new(own_address: String) -> Peers {
        Peers { own_address, callers: BTreeMap::new(), links: BTreeMap::new() }
    }

    pub fn introduce(&mut self, id: NodeId, address: String) {
        self.callers.insert(id, address);
    }

    /// Queues the packets, as one write for each peer.
    pub fn send(&mut self, packets: &[(NodeId, Packet)], raft: &Raft) -> io::Result<()> {
        let mut batches = BTreeMap::<NodeId, Vec<u8>>::new();
        for (to, packet) in packets {
            frame::push(batches.entry(*to).or_default(), packet)?;
        }
        for (to, batch) in batches {
            let address = raft.address(to).or(self.callers.get(&to).map(String::as_str));
            if let Some(address) = address
                && self.links.get(&to).is_none_or(|link| link.address != address)
            {
                let mut hello = Vec::new();
                let own = self.own_address.clone();
                frame::push(&mut hello, &Hello { from: raft.id(), address: own, to })?;
                let (queue, batches) = mpsc::channel(QUEUED_BATCHES);
                tokio::spawn(keep_dialling(address.to_owned(), hello, batches));
                self.links.insert(to, Link { address: address.to_owned(), queue });
            }
            if let Some(link) = self.links.get(&to) {
                link.queue.try_send(batch).ok();
            }
        }
        Ok(())
    }
}

/// Dials whenever there is something to send and no connection.
async fn keep_dialling(address: String, hello: Vec<u8>, mut batches: mpsc::Receiver<Vec<u8>>) {
    while let Some(first) = batches.recv().await {
        if transmit(&address, &[&hello[..], &first].concat(), &mut batches).await.is_err() {
            while batches.try_recv().is_ok() {}
            sleep(REDIAL_DELAY).await;
        }
    }
}

async fn transmit(
    address: &str,
    opening: &[u8],
    batches: &mut mpsc::Receiver<Vec<u8>>,
) -> io::Result<()> {
    let mut stream = timeout(DIAL_TIMEOUT, TcpStream::connect(address)).await??;
    stream.set_nodelay(true)?;
    stream.write_all(opening).await?;
    loop {
        tokio::select! {
            biased;
            // Peers never write back, so this is the end. Seeing it now saves the next batch.
            _ = stream.read_u8() => return Err(io::ErrorKind::ConnectionReset.into()),
            batch = batches.recv() => match batch {
                Some(batch) => stream.write_all(&batch).await?,
                None => return Ok(()),
            },
        }
    }
}
