//! The containers of this machine, as the `docker` command tells of them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::program::tool;

#[derive(Clone, Debug)]
pub struct Container {
    pub id: String,
    /// Its own, and then its Compose service's.
    pub names: Vec<String>,
    pub pid: u64,
    pub ips: Vec<IpAddr>,
    /// The path of its network namespace, which is new after each start.
    pub network: String,
    /// Whether Docker removes it, with its data, when it stops.
    pub is_disposable: bool,
    published: BTreeMap<u16, Vec<SocketAddr>>,
}

/// How we reach a port of a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    Published(u16),
    Direct(u16),
}

/// Those that run. There are none if Docker is absent, forbidden to us, or on another machine.
pub async fn containers() -> Vec<Container> {
    let all = async {
        let host = ["docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}"];
        tool(&host, "").await.ok().filter(|host| host.starts_with("unix://"))?;
        let ids = tool(&["docker", "ps", "--quiet"], "").await.ok()?;
        inspect(&Vec::from_iter(ids.lines())).await.ok()
    };
    all.await.unwrap_or_default()
}

pub async fn inspect(ids: &[&str]) -> Result<Vec<Container>> {
    let words = [&["docker", "container", "inspect"], ids].concat();
    // One that has just gone fails the command, but the others are still printed.
    let output = crate::program::run(
        crate::program::command(&words),
        "",
        std::time::Duration::from_secs(30),
    )
    .await?;
    let output = output.context("`docker container inspect` did not end")?;
    let all: Vec<Value> = serde_json::from_str(&output.stdout).context(output.stderr)?;
    Ok(all.iter().map(Container::from).collect())
}

impl From<&Value> for Container {
    fn from(json: &Value) -> Container {
        let text = |json: &Value| json.as_str().unwrap_or("").to_owned();
        let settings = &json["NetworkSettings"];
        let networks = settings["Networks"].as_object().into_iter().flat_map(|all| all.values());
        let ips = networks.flat_map(|it| [text(&it["IPAddress"]), text(&it["GlobalIPv6Address"])]);
        let ports = settings["Ports"].as_object().into_iter().flatten();
        let published = ports.filter_map(|(port, bindings)| {
            let outside = bindings.as_array()?.iter().filter_map(|it| {
                let (ip, port) = (text(&it["HostIp"]), text(&it["HostPort"]));
                Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
            });
            Some((port.strip_suffix("/tcp")?.parse().ok()?, outside.collect()))
        });
        let service = json["Config"]["Labels"]["com.docker.compose.service"].as_str();
        let name = text(&json["Name"]).replace('/', "");
        Container {
            id: text(&json["Id"]),
            names: [name].into_iter().chain(service.map(str::to_owned)).collect(),
            pid: json["State"]["Pid"].as_u64().unwrap_or(0),
            ips: ips.filter_map(|ip| ip.parse().ok()).collect(),
            network: text(&settings["SandboxKey"]),
            is_disposable: json["HostConfig"]["AutoRemove"] == true,
            published: published.collect(),
        }
    }
}

impl Container {
    /// The way to one of its own ports.
    pub fn door_to(&self, port: u16) -> Door {
        if self.published.contains_key(&port) { Door::Published(port) } else { Door::Direct(port) }
    }

    /// The door that `address` is, if it is one. `local` says that it is one of this machine's.
    pub fn door_at(&self, address: SocketAddr, local: bool) -> Option<Door> {
        let covers = |outside: &SocketAddr| {
            let any = outside.ip().is_unspecified() && outside.is_ipv4() == address.is_ipv4();
            *outside == address || local && any && outside.port() == address.port()
        };
        let published = self.published.iter().find(|(_, outside)| outside.iter().any(covers));
        let direct = self.ips.contains(&address.ip()).then_some(Door::Direct(address.port()));
        direct.or(published.map(|(&port, _)| Door::Published(port)))
    }

    pub fn address(&self, door: Door) -> Result<SocketAddr> {
        let address = match door {
            Door::Published(port) => self.published.get(&port).and_then(|all| all.first().copied()),
            Door::Direct(port) => self.ips.first().map(|&ip| SocketAddr::new(ip, port)),
        };
        let mut address = address.with_context(|| format!("{} has no address", self.names[0]))?;
        match address.ip() {
            ip if !ip.is_unspecified() => {}
            IpAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        Ok(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_found_only_at_its_own_doors() {
        let container = Container::from(&serde_json::json!({
            "Name": "/kv_n1_1",
            "Config": { "Labels": { "com.docker.compose.service": "n1" } },
            "NetworkSettings": {
                "Networks": { "kv": { "IPAddress": "172.18.0.2", "GlobalIPv6Address": "" } },
                "Ports": {
                    "2379/tcp": [{ "HostIp": "0.0.0.0", "HostPort": "12379" }],
                    "2380/tcp": null,
                    "2381/tcp": [{ "HostIp": "127.0.0.2", "HostPort": "12381" }],
                },
            },
        }));
        assert_eq!(container.names, ["kv_n1_1", "n1"]);
        let door = |address: &str, local| container.door_at(address.parse().unwrap(), local);
        assert_eq!(door("127.0.0.1:12379", true), Some(Door::Published(2379)));
        assert_eq!(door("172.18.0.2:2380", false), Some(Door::Direct(2380)));
        assert_eq!(door("172.18.0.9:12379", false), None);
        assert_eq!(door("127.0.0.1:12381", true), None);
        let address = |port| container.address(container.door_to(port)).unwrap().to_string();
        assert_eq!([address(2379), address(2380)], ["127.0.0.1:12379", "172.18.0.2:2380"]);
    }
}
