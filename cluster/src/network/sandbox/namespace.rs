//! A network namespace that needs no root, and sockets that belong to it.
//!
//! A process with threads cannot enter a user namespace. So a *keeper*, linchpin itself run under
//! unshare(1), lives inside, makes sockets on request and passes them out (`SCM_RIGHTS`, unix(7)).
//! A socket stays in the namespace that it was made in. The keeper ends when we do.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketType, recvmsg, sendmsg, socket,
};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

const TCP: u8 = b't';
const UDP: u8 = b'u';
const CURE: &str = "This store needs the sandbox, which needs Linux with util-linux and \
    unprivileged user namespaces. Ubuntu 24.04 blocks those; allow them with `sudo sysctl \
    kernel.apparmor_restrict_unprivileged_userns=0`. In Docker, pass `--security-opt \
    seccomp=unconfined`. Or do without partitions: set network = \"direct\" in [node]";

#[derive(Debug)]
pub struct Namespace {
    keeper: Child,
    line: Mutex<UnixStream>,
}

impl Namespace {
    pub fn create() -> Result<Namespace> {
        let (ours, theirs) = UnixStream::pair()?;
        let keeper = Command::new("unshare")
            .args(["--user", "--map-root-user", "--net"])
            .arg(crate::own_program())
            .arg("sandbox")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        let keeper = keeper.with_context(|| format!("{CURE}. Cannot run `unshare`"))?;
        let mut namespace = Namespace { keeper, line: Mutex::new(ours) };
        if namespace.socket(TCP).is_err() {
            let _ = namespace.keeper.kill();
            let words = namespace.keeper.stderr.take().map(io::read_to_string).transpose()?;
            bail!("cannot make a network namespace ({}). {CURE}", words.unwrap_or_default().trim());
        }
        Ok(namespace)
    }

    /// The words that make a command run inside.
    pub fn enter(&self) -> Vec<String> {
        let target = format!("--target={}", self.keeper.id());
        ["nsenter", &target, "--user", "--net", "--preserve-credentials", "--"]
            .map(Into::into)
            .into()
    }

    pub fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.tcp_socket()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(256)
    }

    pub async fn connect(self: Arc<Self>, address: SocketAddr) -> io::Result<TcpStream> {
        tokio::task::spawn_blocking(move || self.tcp_socket()).await??.connect(address).await
    }

    pub fn bind_udp(&self, address: SocketAddr) -> io::Result<UdpSocket> {
        let socket = self.socket(UDP)?;
        rustix::net::bind(&socket, &address)?;
        UdpSocket::from_std(socket.into())
    }

    fn tcp_socket(&self) -> io::Result<TcpSocket> {
        Ok(TcpSocket::from_std_stream(self.socket(TCP)?.into()))
    }

    fn socket(&self, kind: u8) -> io::Result<OwnedFd> {
        let mut line = self.line.lock().unwrap();
        line.write_all(&[kind])?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut parcel = RecvAncillaryBuffer::new(&mut space);
        // A node that is starting must not inherit the socket.
        #[cfg(target_os = "linux")]
        let flags = RecvFlags::CMSG_CLOEXEC;
        #[cfg(not(target_os = "linux"))]
        let flags = RecvFlags::empty();
        retry_on_intr(|| recvmsg(&*line, &mut [IoSliceMut::new(&mut [0])], &mut parcel, flags))?;
        let socket = parcel.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        let socket = socket.ok_or(io::ErrorKind::UnexpectedEof)?;
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(socket)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        let _ = (self.keeper.kill(), self.keeper.wait());
    }
}

/// The work of a sandbox's keeper: `linchpin sandbox`.
pub fn keep_sandbox() -> Result<()> {
    let line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    line.peer_addr().context("this command is for linchpin's own use")?;
    raise_loopback().context("cannot bring loopback up")?;
    let mut kind = [0];
    while (&line).read_exact(&mut kind).is_ok() {
        let kind = if kind == [UDP] { SocketType::DGRAM } else { SocketType::STREAM };
        let socket = socket(AddressFamily::INET, kind, None)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (sockets, mut parcel) = ([socket.as_fd()], SendAncillaryBuffer::new(&mut space));
        parcel.push(SendAncillaryMessage::ScmRights(&sockets));
        sendmsg(&line, &[IoSlice::new(&[0])], &mut parcel, SendFlags::empty())?;
    }
    Ok(())
}

/// `ip link set lo up`, without needing iproute2 (rtnetlink(7)).
fn raise_loopback() -> io::Result<()> {
    const AF_NETLINK: u16 = 16;
    const RTM_NEWLINK: u16 = 16;
    const NLM_F_REQUEST_AND_ACK: u16 = 5;
    const LOOPBACK_INDEX: u32 = 1;
    const IFF_UP: u32 = 1;

    // struct nlmsghdr, then struct ifinfomsg: family and type, index, flags, and their mask.
    let request = [
        &32u32.to_ne_bytes()[..],
        &RTM_NEWLINK.to_ne_bytes(),
        &NLM_F_REQUEST_AND_ACK.to_ne_bytes(),
        &[0; 12],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(),
        &IFF_UP.to_ne_bytes(),
    ];
    let kernel = socket(AddressFamily::from_raw(AF_NETLINK as _), SocketType::RAW, None)?;
    rustix::io::write(&kernel, &request.concat())?;
    let mut reply = [0; 256];
    rustix::io::read(&kernel, &mut reply)?;
    match i32::from_ne_bytes([reply[16], reply[17], reply[18], reply[19]]) {
        0 => Ok(()),
        negative => Err(io::Error::from_raw_os_error(-negative)),
    }
}
