//! Keeps the cuts of an attached cluster as its links say.
//!
//! Rules go into an nftables table of our own, which exists only while something is cut. No other
//! table is read or changed.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use minijinja::context;
use tokio::time::sleep;

use super::Attachment;
use super::docker::Container;
use super::endpoint::Place;
use super::process::{inodes, sockets};
use super::rules::{Pairs, Survey, deaf_to};
use crate::guard::Guard;
use crate::program::{tool, words};
use crate::{NodeId, Phase};

/// While something is cut, connections come and go, and containers restart.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How many looks the nodes get to be seen talking.
const FIRST_LOOKS: usize = 30;

/// The path of a network namespace, or none for our own.
type Namespace = Option<String>;

/// What is in force, each with the guard that would undo it.
#[derive(Debug, Default)]
pub struct Firewall {
    tables: BTreeMap<Namespace, (Vec<String>, Guard)>,
    commanded: BTreeMap<(NodeId, NodeId), Guard>,
}

impl Attachment {
    /// Says why not, if we could not cut these nodes from each other.
    pub(super) async fn can_cut(&self) -> Result<(), &'static str> {
        if !self.commands().cut.is_empty() {
            return Ok(());
        }
        let places = Vec::from_iter(self.seats.values().map(|seat| seat.place()));
        places.iter().try_for_each(Place::within_reach)?;
        let containers = self.containers();
        if !containers.is_empty() && containers.len() < places.len() {
            return Err("only some nodes are containers; give `cut` and `heal` in [attach]");
        }
        let namespace = containers.values().next().map(|it| it.network.clone());
        let trial = self.table_script(&["iif lo accept".to_owned()], true);
        if tool(&nft(&namespace, &["--check", "--file=-"]), &trial).await.is_err() {
            return Err("cuts need root and the nft program, or `cut` and `heal` in [attach]");
        }
        let hears_a_peer = |(node, container): (&NodeId, &Container)| {
            let all = sockets(&container.pid.to_string(), "tcp");
            let mut peers = containers.iter().filter(|(other, _)| *other != node);
            peers.any(|(_, peer)| all.iter().any(|it| peer.ips.contains(&it.remote.ip())))
        };
        for _ in 0..FIRST_LOOKS {
            if containers.iter().any(hears_a_peer) || self.survey().has_peer_traffic() {
                return Ok(());
            }
            sleep(LOOK_EVERY).await;
        }
        Err("no node was seen to dial another directly; give `cut` and `heal` in [attach]")
    }

    /// Follows the links until we leave, or fail to.
    pub(super) async fn enforce(&self) -> Result<()> {
        let (mut cuts, mut firewall) = (self.links.cuts(), Firewall::default());
        while !self.leaving.is_cancelled() {
            let now = cuts.now();
            self.apply(&mut firewall, &now).await?;
            self.enforced.send_replace(now.clone());
            tokio::select! {
                () = cuts.changed() => {}
                () = sleep(LOOK_EVERY), if !now.is_empty() => {}
                () = self.leaving.cancelled() => {}
            }
        }
        self.apply(&mut firewall, &Pairs::new()).await
    }

    /// Returns once the cuts in force are those that the links say.
    pub async fn await_cuts(&self) {
        let _ = self.enforced.subscribe().wait_for(|cuts| *cuts == self.links.cuts().now()).await;
    }

    async fn apply(&self, firewall: &mut Firewall, cuts: &Pairs) -> Result<()> {
        if !self.commands().cut.is_empty() {
            return self.command(firewall, cuts).await;
        }
        let mut wanted: BTreeMap<Namespace, Vec<String>> =
            firewall.tables.keys().map(|namespace| (namespace.clone(), Vec::new())).collect();
        let containers = self.containers();
        for (node, container) in &containers {
            let senders = containers.iter().filter(|(from, _)| cuts.contains(&(**from, *node)));
            let rules = deaf_to(senders.flat_map(|(_, sender)| sender.ips.iter().copied()));
            wanted.insert(Some(container.network.clone()), rules);
        }
        if containers.is_empty() && !cuts.is_empty() {
            wanted.insert(None, self.survey().rules(cuts));
        }
        for (namespace, rules) in wanted {
            let outcome = self.set_rules(firewall, &namespace, rules).await;
            // A container that was killed takes its rules along.
            if outcome.is_err() && self.has_vanished(&namespace) {
                firewall.tables.remove(&namespace).into_iter().for_each(|it| it.1.dismiss());
            } else {
                outcome?;
            }
        }
        Ok(())
    }

    async fn set_rules(
        &self,
        firewall: &mut Firewall,
        namespace: &Namespace,
        rules: Vec<String>,
    ) -> Result<()> {
        let present = firewall.tables.get(namespace).map(|(rules, _)| &rules[..]);
        let delete = nft(namespace, &["delete", "table", "inet", &self.courier.run]);
        if present.unwrap_or_default() == rules {
            return Ok(());
        } else if rules.is_empty() {
            tool(&delete, "").await?;
            firewall.tables.remove(namespace).into_iter().for_each(|(_, guard)| guard.dismiss());
            return Ok(());
        }
        let script = self.table_script(&rules, present.is_none());
        let guard = firewall.tables.remove(namespace).map(|(_, guard)| guard);
        let guard = guard.map_or_else(|| Guard::against(&delete, false), Ok)?;
        firewall.tables.insert(namespace.clone(), (rules, guard));
        tool(&nft(namespace, &["--file=-"]), &script).await.map(drop)
    }

    /// One transaction. An update cannot bring back a table that its guard has deleted.
    fn table_script(&self, rules: &[String], is_new: bool) -> String {
        let (table, hook) = (format!("inet {}", self.courier.run), "filter hook input priority 0");
        let first = match is_new {
            true => format!("add table {table}\nadd chain {table} cuts {{ type {hook}; }}\n"),
            false => format!("flush chain {table} cuts\n"),
        };
        first + &String::from_iter(rules.iter().map(|it| format!("add rule {table} cuts {it}\n")))
    }

    /// Runs the user's own commands, one directed link at a time.
    async fn command(&self, firewall: &mut Firewall, cuts: &Pairs) -> Result<()> {
        let present: Pairs = firewall.commanded.keys().copied().collect();
        for pair in cuts.difference(&present).chain(present.difference(cuts)) {
            let [from, to] = [pair.0, pair.1].map(|node| self.seats[&node].node.to_value());
            let scope = context! { from, to, ..self.courier.globals() };
            let heal = words(&self.commands().heal, &scope)?;
            if cuts.contains(pair) {
                firewall.commanded.insert(*pair, Guard::against(&heal, false)?);
                tool(&words(&self.commands().cut, &scope)?, "").await?;
            } else {
                tool(&heal, "").await?;
                firewall.commanded.remove(pair).into_iter().for_each(Guard::dismiss);
            }
        }
        Ok(())
    }

    fn has_vanished(&self, namespace: &Namespace) -> bool {
        let Some(path) = namespace else { return false };
        let is_down = |(node, it): (NodeId, Container)| {
            it.network == *path && self.phase(node) == Phase::Down
        };
        !Path::new(path).exists() || self.containers().into_iter().any(is_down)
    }

    fn containers(&self) -> BTreeMap<NodeId, Container> {
        let container = |(&node, seat): (&NodeId, &super::Seat)| match seat.place() {
            Place::Container(container, _) => Some((node, container)),
            _ => None,
        };
        self.seats.iter().filter_map(container).collect()
    }

    /// The tables are read first, so that each socket in them is already among its owner's files.
    fn survey(&self) -> Survey {
        let (tcp, udp) = (sockets("self", "tcp"), sockets("self", "udp"));
        let local = self.seats.iter().filter_map(|(&node, seat)| {
            let listener = seat.listener().ok()?;
            Some((node, (listener.address, inodes(listener.pid))))
        });
        Survey { tcp, udp, nodes: local.collect() }
    }
}

fn nft(namespace: &Namespace, arguments: &[&str]) -> Vec<String> {
    let enter = namespace.iter().flat_map(|path| ["nsenter".to_owned(), format!("--net={path}")]);
    enter.chain(["nft"].iter().chain(arguments).map(|word| word.to_string())).collect()
}
