//! Finds what serves each endpoint, and refuses a host that is not this machine or a container of it.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, timeout_at};

use super::docker::{Container, Door};
use super::process::{Listener, name_of_node};

/// For a cluster that was started a moment ago.
const GRACE: Duration = Duration::from_secs(5);

/// What serves an endpoint.
#[derive(Clone, Debug)]
pub enum Place {
    Container(Container, Door),
    Process(Listener),
    /// Why it is out of our reach.
    Unknown(&'static str),
}

pub fn parse(text: &str, scheme: &str) -> Result<Url> {
    let text = text.trim();
    // Said first, since the other messages repeat the text.
    ensure!(
        !text.contains(['@', '?']),
        "an endpoint takes no password or query; use [http] headers"
    );
    let whole = if text.contains("://") { text.to_owned() } else { format!("{scheme}://{text}") };
    let url = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.filter(|url| url.fragment().is_none());
    url.with_context(|| format!("`{text}` is no endpoint; write one as http://HOST:PORT"))
}

/// `host:port`.
pub fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or(""), url.port_or_known_default().unwrap_or(0))
}

/// Nothing is sent to `url` before it is known to be allowed. The name of a container in it is
/// replaced by an address.
pub async fn locate(
    url: &mut Url,
    containers: &[Container],
    allow_remote: bool,
) -> Result<(SocketAddr, Place)> {
    let (host, port) = (url.host_str().unwrap_or(""), url.port_or_known_default().unwrap_or(0));
    let named = Vec::from_iter(containers.iter().filter(|it| it.names.iter().any(|n| n == host)));
    let is_ours = |ip| is_local(ip) || containers.iter().any(|it| it.ips.contains(&ip));
    let inside = |container: &Container, door| {
        let place = |_| Place::Container(container.clone(), door);
        name_of_node(container.pid).map_or_else(Place::Unknown, place)
    };
    if let [container] = named[..] {
        if allow_remote && let Ok(mut addresses) = lookup_host(authority(url)).await {
            let advice = "is both a container and another host; use an address or a full name";
            ensure!(addresses.all(|address| is_ours(address.ip())), "`{host}` {advice}");
        }
        let door = container.door_to(port);
        let address = container.address(door)?;
        aim(url, address);
        return Ok((reach(url, &[address]).await?, inside(container, door)));
    }
    ensure!(
        named.is_empty(),
        "{} containers go by the name `{host}`; use a full name",
        named.len()
    );
    let addresses = lookup_host(authority(url)).await;
    let mut addresses = Vec::from_iter(addresses.with_context(|| format!("no host `{host}`"))?);
    admit(&mut addresses, allow_remote, is_ours).with_context(|| url.to_string())?;
    let address = reach(url, &addresses).await?;
    let local = is_local(address.ip());
    let served = containers.iter().find_map(|it| Some((it, it.door_at(address, local)?)));
    let place = match served {
        Some((container, door)) => inside(container, door),
        None if local => Listener::find(address).map_or_else(Place::Unknown, Place::Process),
        None => Place::Unknown("a node is on another host; give commands in [attach]"),
    };
    Ok((address, place))
}

pub fn aim(url: &mut Url, address: SocketAddr) {
    let _ = (url.set_ip_host(address.ip()), url.set_port(Some(address.port())));
}

fn admit(addresses: &mut [SocketAddr], any: bool, is_ours: impl Fn(IpAddr) -> bool) -> Result<()> {
    addresses.sort_by_key(SocketAddr::is_ipv6);
    if let Some(foreign) = addresses.iter().find(|address| !any && !is_ours(address.ip())) {
        let host = foreign.ip();
        bail!(
            "{host} is neither this machine nor a container on it; to test it, pass --allow-remote"
        );
    }
    Ok(())
}

/// Connecting a datagram socket sends nothing: it only makes the kernel choose a source address.
fn is_local(ip: IpAddr) -> bool {
    let any = if ip.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" };
    let source = || UdpSocket::bind(any).and_then(|it| it.connect((ip, 9)).and(it.local_addr()));
    ip.is_loopback() || ip.is_unspecified() || source().is_ok_and(|source| source.ip() == ip)
}

/// The first of `addresses` that accepts a connection.
async fn reach(url: &Url, addresses: &[SocketAddr]) -> Result<SocketAddr> {
    let deadline = Instant::now() + GRACE;
    loop {
        let connected = timeout_at(deadline + GRACE, TcpStream::connect(addresses)).await;
        match connected.map_err(Into::into).and_then(|stream| stream?.peer_addr()) {
            Err(_) if Instant::now() < deadline => sleep(GRACE / 50).await,
            address => return address.with_context(|| format!("cannot connect to {url}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_is_not_ours_needs_the_flag() {
        let mut addresses = ["127.0.0.1:1", "127.0.0.2:1"].map(|it| it.parse().unwrap());
        let only_the_first = |ip: IpAddr| ip.to_string() == "127.0.0.1";
        let refusal = admit(&mut addresses, false, only_the_first).unwrap_err().to_string();
        assert!(refusal.contains("127.0.0.2") && refusal.contains("--allow-remote"), "{refusal}");
        admit(&mut addresses, true, only_the_first).unwrap();
        admit(&mut addresses[..1], false, only_the_first).unwrap();
    }

    #[test]
    fn endpoints_are_read_as_people_type_them() {
        let read = |text| parse(text, "http").map(String::from).map_err(|error| error.to_string());
        assert_eq!(read(" localhost:2379").unwrap(), "http://localhost:2379/");
        assert_eq!(read("HTTPS://[::1]:2379/api/").unwrap(), "https://[::1]:2379/api/");
        assert!(!read("http://me:hunter2@localhost").unwrap_err().contains("hunter2"));
        for wrong in ["", "grpc://localhost:1", "localhost:port", "localhost/#top"] {
            assert!(read(wrong).unwrap_err().contains("is no endpoint"), "{wrong}");
        }
    }
}
