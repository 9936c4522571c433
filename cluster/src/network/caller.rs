//! Tells who dialled a loopback connection. This is the one part that needs Linux.
//!
//! All peers of a node dial the same address, so the relay asks the kernel which socket is at the
//! other end (sock_diag(7)), and then which process group holds that socket (proc(5)).

use std::fs;
use std::net::SocketAddrV4;
use std::path::PathBuf;

use rustix::process::Pid;

/// Which of `groups` holds the connection from `client` to `server`.
pub fn find(client: SocketAddrV4, server: SocketAddrV4, groups: &[Pid]) -> Option<Pid> {
    let socket = PathBuf::from(format!("socket:[{}]", inode(client, server)?));
    let processes = fs::read_dir("/proc").ok()?.flatten();
    let mut pids: Vec<u32> =
        processes.filter_map(|p| p.file_name().to_str()?.parse().ok()).collect();
    // Ours are among the youngest.
    pids.reverse();
    pids.into_iter().find_map(|pid| {
        let group = group_of(pid).filter(|group| groups.contains(group))?;
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|to| to == socket)).then_some(group)
    })
}

fn group_of(pid: u32) -> Option<Pid> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // The name may hold anything; state, parent and group follow it.
    Pid::from_raw(stat.rsplit_once(") ")?.1.split(' ').nth(2)?.parse().ok()?)
}

/// One exact look-up; reading /proc/net/tcp would walk every socket on the machine.
#[cfg(target_os = "linux")]
fn inode(client: SocketAddrV4, server: SocketAddrV4) -> Option<u32> {
    use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink, socket_with};

    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const AF_INET: u8 = 2;
    const IPPROTO_TCP: u8 = 6;
    const INODE_OFFSET: usize = 84;

    // struct nlmsghdr, then struct inet_diag_req_v2.
    let request = [
        &72u32.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[AF_INET, IPPROTO_TCP, 0, 0],
        &[0xff; 4], // in any state
        &client.port().to_be_bytes(),
        &server.port().to_be_bytes(),
        &client.ip().octets(),
        &[0; 12],
        &server.ip().octets(),
        &[0; 16],
        &[0xff; 8], // with any cookie
    ]
    .concat();
    let protocol = Some(netlink::SOCK_DIAG);
    let kernel =
        socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol)
            .ok()?;
    rustix::io::write(&kernel, &request).ok()?;
    let mut reply = [0; 512];
    let length = rustix::io::read(&kernel, &mut reply).ok()?;
    let found = length >= INODE_OFFSET + 4 && reply[4..6] == SOCK_DIAG_BY_FAMILY.to_ne_bytes();
    found.then_some(u32::from_ne_bytes(*reply[INODE_OFFSET..].first_chunk()?))
}

#[cfg(not(target_os = "linux"))]
fn inode(_: SocketAddrV4, _: SocketAddrV4) -> Option<u32> {
    None
}
