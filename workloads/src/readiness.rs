//! Waits for a cluster that has just started.

use std::time::Duration;

use anyhow::{Result, bail};
use linchpin_cluster::{Answer, Claim, Cluster, Command, NodeId};
use tokio::time::{Instant, sleep};

const START_TIME: Duration = Duration::from_secs(60);
const LIMIT: Duration = Duration::from_secs(1);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(20);

/// Returns a node that has taken a write: the leader, where the store tells which that is.
pub async fn await_service(cluster: &Cluster) -> Result<NodeId> {
    let write = Command::Write { key: format!("{}-ready", cluster.run_name()), value: "1".into() };
    let (deadline, mut last) = (Instant::now() + START_TIME, None);
    while Instant::now() < deadline {
        if let Some(exit) = cluster.exits().first() {
            bail!("{exit}");
        }
        for &node in cluster.founders() {
            // A write to a node that does not lead yet may hang.
            if let Ok(Claim::Follows) = cluster.claim(node, LIMIT).await {
                continue;
            }
            let call = cluster.perform(node, &write, LIMIT).await?;
            if let Answer::Ok(_) = call.answer {
                return Ok(node);
            }
            last = Some(call);
        }
        sleep(BETWEEN_ROUNDS).await;
    }
    let last = last.map(|call| format!("\n  request: {}\n  reply:   {}", call.request, call.reply));
    bail!(
        "no node led and took a write within {} s{}\nSee the nodes' logs, and check [node], \
         [write] and [leader] in the target file.",
        START_TIME.as_secs(),
        last.unwrap_or_default()
    )
}
