//! Turns cut links into nftables rules for incoming packets. Pure.
//!
//! A container has addresses of its own, so one rule cuts it off. Local processes may share every
//! address, and a packet does not say who sent it. So each of their connections gets its own rule,
//! and a new one to a peer port carries no data until the next look has shown whose it is.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::net::{IpAddr, SocketAddr};

use super::process::{Socket, covers};
use crate::NodeId;

pub type Pairs = BTreeSet<(NodeId, NodeId)>;

/// One look at the sockets of local nodes.
pub struct Survey {
    pub tcp: Vec<Socket>,
    pub udp: Vec<Socket>,
    /// Each node's endpoint, and the sockets that it holds.
    pub nodes: BTreeMap<NodeId, (SocketAddr, HashSet<u64>)>,
}

/// For the namespace of a container that must not hear from `senders`.
pub fn deaf_to(senders: impl Iterator<Item = IpAddr>) -> Vec<String> {
    senders.map(|ip| format!("{} saddr {ip} drop", family(ip))).collect()
}

impl Survey {
    /// Whether one node has dialled another, or anyone a port of theirs other than its endpoint.
    pub fn has_peer_traffic(&self) -> bool {
        self.listeners().any(|(callee, door)| {
            self.callers(door).any(|it| {
                !self.is_endpoint(callee, door) || self.owner(it).is_some_and(|own| own != callee)
            })
        })
    }

    pub fn rules(&self, cuts: &Pairs) -> Vec<String> {
        // Sorted, so that the same connections give the same rules.
        let (mut known, mut unknown) = (BTreeSet::new(), Vec::new());
        let is_involved = |node| cuts.iter().any(|&(from, to)| from == node || to == node);
        for (callee, door) in self.listeners().filter(|&(callee, _)| is_involved(callee)) {
            let guarded = !self.is_endpoint(callee, door);
            for socket in self.callers(door).filter(|socket| socket.inode != 0) {
                let (caller, Socket { local, remote, .. }) = (self.owner(socket), *socket);
                if caller.is_some_and(|caller| cuts.contains(&(caller, callee))) {
                    known.insert(flow("tcp", local, remote) + " drop");
                } else if guarded {
                    known.insert(flow("tcp", local, remote) + " accept");
                }
                if caller.is_some_and(|caller| cuts.contains(&(callee, caller))) {
                    known.insert(flow("tcp", remote, local) + " drop");
                }
            }
            if guarded {
                unknown.push(format!("iif lo {} tcp flags & syn == 0 drop", end("tcp", 'd', door)));
            }
        }
        let owned = || self.udp.iter().filter_map(|it| Some((self.owner(it)?, it.local)));
        for (from, source) in owned() {
            let cut_off = owned().filter(|&(to, _)| cuts.contains(&(from, to)));
            known.extend(cut_off.map(|(_, sink)| flow("udp", source, sink) + " drop"));
        }
        known.into_iter().chain(unknown).collect()
    }

    fn listeners(&self) -> impl Iterator<Item = (NodeId, SocketAddr)> {
        self.tcp.iter().filter(|it| it.listens).filter_map(|it| Some((self.owner(it)?, it.local)))
    }

    fn callers(&self, door: SocketAddr) -> impl Iterator<Item = &Socket> {
        self.tcp.iter().filter(move |socket| covers(door, socket.remote))
    }

    fn is_endpoint(&self, node: NodeId, door: SocketAddr) -> bool {
        door.port() == self.nodes[&node].0.port()
    }

    fn owner(&self, socket: &Socket) -> Option<NodeId> {
        self.nodes.iter().find(|(_, (_, held))| held.contains(&socket.inode)).map(|(&node, _)| node)
    }
}

fn flow(protocol: &str, from: SocketAddr, to: SocketAddr) -> String {
    format!("iif lo {} {}", end(protocol, 's', from), end(protocol, 'd', to))
}

/// `side` is `s` for the source, or `d` for the destination.
fn end(protocol: &str, side: char, address: SocketAddr) -> String {
    let (ip, port) = (address.ip(), format!("{protocol} {side}port {}", address.port()));
    if ip.is_unspecified() { port } else { format!("{} {side}addr {ip} {port}", family(ip)) }
}

fn family(ip: IpAddr) -> &'static str {
    if ip.is_ipv4() { "ip" } else { "ip6" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_stops_its_own_direction_and_spares_clients_and_strangers() {
        let at = |port| SocketAddr::from(([127, 0, 0, 1], port));
        let socket = |local, remote, inode| Socket {
            local: at(local),
            remote: at(remote),
            listens: remote == 0,
            inode,
        };
        // Node N serves clients at N0 and peers at N1. Each dials the other, as do two strangers.
        let listeners = [(10, 0, 1), (11, 0, 2), (20, 0, 4), (21, 0, 5)];
        let callers = [(101, 21, 3), (201, 11, 6), (901, 20, 8), (902, 21, 9)];
        let survey = Survey {
            tcp: [listeners, callers].concat().iter().map(|s| socket(s.0, s.1, s.2)).collect(),
            udp: Vec::new(),
            nodes: BTreeMap::from([
                (NodeId(1), (at(10), [1, 2, 3].into())),
                (NodeId(2), (at(20), [4, 5, 6].into())),
            ]),
        };
        assert!(survey.has_peer_traffic());
        assert!(survey.rules(&Pairs::new()).is_empty());
        let rules = survey.rules(&[(NodeId(1), NodeId(2))].into()).join("\n");
        let brief = ["iif lo ", "ip saddr 127.0.0.1 tcp ", "ip daddr 127.0.0.1 tcp "];
        assert_eq!(
            brief.iter().fold(rules, |rules, words| rules.replace(words, "")),
            "sport 101 dport 21 drop\n\
             sport 11 dport 201 drop\n\
             sport 201 dport 11 accept\n\
             sport 902 dport 21 accept\n\
             dport 11 tcp flags & syn == 0 drop\n\
             dport 21 tcp flags & syn == 0 drop"
        );
    }
}
