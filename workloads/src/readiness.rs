//! Waits for a cluster that has just started, and gives up early on one that never will serve.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use linchpin_cluster::{Answer, Call, Capability, Claim, Cluster, Command, NodeId, Symptom};
use tokio::time::{Instant, sleep};

const LIMIT: Duration = Duration::from_secs(2);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(20);
/// While no node leads, a write is tried only this often: it may hang, and delay the next look.
const BETWEEN_BLIND_WRITES: Duration = Duration::from_secs(3);

/// Why a cluster does not serve.
struct Trouble {
    symptom: Symptom,
    text: String,
}

/// Sets the cluster up, and returns a node that has taken a write: the leader, where the store tells
/// which that is.
pub async fn await_service(cluster: &Cluster) -> Result<NodeId> {
    cluster.set_up().await?;
    let (mut vigil, mut troubles) = (cluster.vigil(), BTreeMap::new());
    let has_probe = cluster.allows(Capability::FindLeader).is_ok();
    // Each write has a value of its own, so that none looks like another sent again.
    let mut serial = 0;
    let mut last_blind = Instant::now();
    loop {
        let blind = last_blind.elapsed() > BETWEEN_BLIND_WRITES;
        cluster.ensure_none_ended()?;
        for &node in cluster.founders() {
            let leads = matches!(cluster.claim(node, LIMIT).await, Ok(Claim::Leads(_)));
            if has_probe && !leads && !blind {
                continue;
            }
            serial += 1;
            let write = Command::Write { key: key(cluster), value: serial.to_string() };
            let call = cluster.perform(node, &write, LIMIT).await?;
            match call.answer {
                Answer::Ok(_) if leads || !has_probe => return Ok(node),
                _ => troubles.insert(node, diagnose(node, leads, &call)),
            };
        }
        if blind {
            last_blind = Instant::now();
        }
        let worst = troubles.values().max_by_key(|trouble| trouble.symptom);
        if let Some(waited) = vigil.gives_up(worst.map_or(Symptom::Starting, |it| it.symptom)) {
            let text = worst.map_or("no node says that it leads", |trouble| &trouble.text);
            bail!("after {waited} s, {text}{}", cluster.start_up_advice());
        }
        sleep(BETWEEN_ROUNDS).await;
    }
}

/// Fails if a node keeps denying a key that `writer` has written. Nodes of different clusters would
/// look like one that loses every write.
pub async fn await_agreement(cluster: &Cluster, writer: NodeId) -> Result<()> {
    let (read, mut serial) = (Command::Read { key: key(cluster) }, 0);
    for &node in cluster.founders() {
        let mut vigil = cluster.vigil();
        // Not every store lets followers answer.
        while cluster.perform(node, &read, LIMIT).await?.answer == Answer::Ok(vec![None]) {
            cluster.ensure_none_ended()?;
            if let Some(waited) = vigil.gives_up(Symptom::Silent) {
                bail!(
                    "after {waited} s without faults, {node} still lacks a key that another node \
                     has; the nodes do not seem to form one cluster"
                );
            }
            // The node may have started too late for the first write, and never catch up on it.
            serial += 1;
            let write = Command::Write { key: key(cluster), value: format!("again{serial}") };
            cluster.perform(writer, &write, LIMIT).await?;
            sleep(LIMIT / 8).await;
        }
    }
    Ok(())
}

fn key(cluster: &Cluster) -> String {
    format!("{}-ready", cluster.run_name())
}

fn diagnose(node: NodeId, leads: bool, call: &Call) -> Trouble {
    let status = call.status();
    let misread = call.is_unmatched() && status.is_some_and(|status| leads || status < 300);
    let (symptom, text, advice) = match (&call.answer, Symptom::of(status)) {
        (Answer::Ok(_), _) => (
            Symptom::Wrong,
            "writes succeed but no node says that it leads".to_owned(),
            "Check [leader] in the target file, and that any --endpoints name every node.",
        ),
        (_, Symptom::Silent) if !leads => (
            Symptom::Silent,
            format!("{node} does not answer"),
            "Check that it serves HTTP at this address.",
        ),
        (_, symptom) => (
            if misread { Symptom::Wrong } else { symptom.max(Symptom::Starting) },
            match call.is_unmatched() {
                true => format!("no rule matches the reply of {node} to a write"),
                false => format!("{node} takes no write"),
            },
            "Check [write] in the target file.",
        ),
    };
    let Call { request, reply, .. } = call;
    Trouble { symptom, text: format!("{text}\n  request: {request}\n  reply:   {reply}\n{advice}") }
}
