//! The sockets of this machine and the processes that hold them, from proc(5).

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, SocketAddr};

use rustix::process::{Pid, test_kill_process};

/// Stopping one of these would stop something other than a node.
const GO_BETWEENS: &[&str] = &[
    "sshd-session",
    "stunnel",
    "pasta",
    "slirp4netns",
    "systemd",
    "docker-proxy",
    "rootlesskit",
    "rootlessport",
    "ssh",
    "sshd",
    "kubectl",
    "socat",
    "nginx",
    "haproxy",
    "envoy",
    "traefik",
    "caddy",
];
const LISTENING: &str = "0A";

#[derive(Clone, Copy, Debug)]
pub struct Socket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub listens: bool,
    /// Zero once its process has closed it.
    pub inode: u64,
}

/// The process that serves an address.
#[derive(Clone, Debug)]
pub struct Listener {
    pub pid: Pid,
    pub name: String,
    pub address: SocketAddr,
    inode: u64,
}

impl Listener {
    pub fn find(address: SocketAddr) -> Result<Listener, &'static str> {
        let all = sockets("self", "tcp");
        let fitting = all.iter().filter(|socket| socket.listens && covers(socket.local, address));
        // As the kernel chooses: an exact address before a wildcard, and IPv4 before IPv6.
        let best = fitting.min_by_key(|it| (it.local.ip().is_unspecified(), it.local.is_ipv6()));
        let inode = best.map_or(0, |socket| socket.inode);
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        let pids = processes.filter_map(|it| Pid::from_raw(it.file_name().to_str()?.parse().ok()?));
        let pid = match Vec::from_iter(pids.filter(|&pid| inodes(pid).contains(&inode)))[..] {
            [pid] if test_kill_process(pid).is_ok() && !pid.is_init() => pid,
            [] | [_] => {
                return Err("a node is no process or container that this user may control; run \
                            as its owner, or give commands in [attach]");
            }
            _ => return Err("several processes serve one endpoint; give commands in [attach]"),
        };
        Ok(Listener { pid, name: name_of_node(pid)?, address, inode })
    }

    /// Whether the process is still the one that was found. Its id alone could be another's by now.
    pub fn is_current(&self) -> bool {
        inodes(self.pid).contains(&self.inode)
    }
}

/// The name of a process, unless that shows it to be no node.
pub fn name_of_node(pid: impl std::fmt::Display) -> Result<String, &'static str> {
    let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
    match name.trim() {
        name if GO_BETWEENS.contains(&name) => {
            Err("an endpoint is a proxy or a tunnel; give commands in [attach]")
        }
        name => Ok(name.to_owned()),
    }
}

/// Whether a socket bound to `bound` gets what is sent to `address`.
pub fn covers(bound: SocketAddr, address: SocketAddr) -> bool {
    bound.port() == address.port() && (bound.ip().is_unspecified() || bound.ip() == address.ip())
}

/// The sockets that a process holds.
pub fn inodes(pid: Pid) -> HashSet<u64> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
    targets
        .filter_map(|to| to.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok())
        .collect()
}

/// The sockets of `protocol`, tcp or udp, in the network namespace of `process`.
pub fn sockets(process: &str, protocol: &str) -> Vec<Socket> {
    let table = |version| fs::read_to_string(format!("/proc/{process}/net/{protocol}{version}"));
    let tables = ["", "6"].map(|version| table(version).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(socket).collect()
}

fn socket(row: &str) -> Option<Socket> {
    let cells: Vec<&str> = row.split_whitespace().collect();
    let [_, local, remote, state, _, _, _, _, _, inode, ..] = cells[..] else { return None };
    let (local, remote) = (address(local)?, address(remote)?);
    Some(Socket { local, remote, listens: state == LISTENING, inode: inode.parse().ok()? })
}

/// The kernel prints each four bytes of an address as one number.
fn address(cell: &str) -> Option<SocketAddr> {
    let (ip, port) = cell.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(ip.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let ip = match ip.len() {
        8 => IpAddr::from(word(0)?),
        _ => IpAddr::from(*[word(0)?, word(8)?, word(16)?, word(24)?].concat().as_array::<16>()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_process_is_found_by_its_port_for_as_long_as_it_listens() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let found = Listener::find(server.local_addr().unwrap()).unwrap();
        assert_eq!(found.pid, rustix::process::getpid());
        assert!(found.is_current());
        drop(server);
        assert!(!found.is_current());
    }
}
