//! Faults do to real processes what they say.

use std::time::Duration;

use linchpin_cluster::{Answer, BUILT_IN, Cluster, Command, Link, NodeId, Target};
use linchpin_workloads::await_service;
use tokio::time::{sleep, timeout};

const LONG: Duration = Duration::from_secs(60);
const MOMENT: Duration = Duration::from_millis(500);

/// A target whose reads show how far a node has come by itself.
fn local_reads(text: &str, settings: &[(&str, &str)]) -> Target {
    let settings =
        Vec::from_iter(settings.iter().map(|&(name, value)| (name.into(), value.into())));
    Target::parse("test", text, &settings).unwrap()
}

async fn look(cluster: &Cluster, node: NodeId) -> Answer {
    cluster.perform(node, &Command::Read { key: "k".into() }, LONG).await.unwrap().answer
}

async fn write(cluster: &Cluster, node: NodeId) {
    let command = Command::Write { key: "k".into(), value: "new".into() };
    while !matches!(cluster.perform(node, &command, LONG).await.unwrap().answer, Answer::Ok(_)) {
        sleep(MOMENT).await;
    }
}

async fn a_cut_stops_replication_and_a_pause_stops_a_node(target: Target) {
    let logs = tempfile::tempdir().unwrap();
    let cluster = Cluster::start(target, 3, logs.path()).await.unwrap();
    let leader = await_service(&cluster).await.unwrap();
    let lone = cluster.nodes().into_iter().find(|&node| node != leader).unwrap();
    while !matches!(look(&cluster, lone).await, Answer::Ok(_)) {
        sleep(MOMENT).await;
    }

    let both_ways = |node| [((node, lone), Link::Cut), ((lone, node), Link::Cut)];
    cluster.links().set(cluster.nodes().into_iter().flat_map(both_ways));
    sleep(2 * MOMENT).await;
    let before = look(&cluster, lone).await;
    write(&cluster, leader).await;
    sleep(MOMENT).await;
    assert_eq!(look(&cluster, lone).await, before);
    cluster.links().heal();
    while look(&cluster, lone).await == before {
        sleep(MOMENT / 10).await;
    }

    cluster.pause(lone).await.unwrap();
    sleep(MOMENT).await;
    let mut waiting = Box::pin(look(&cluster, lone));
    assert!(timeout(MOMENT, &mut waiting).await.is_err());
    cluster.resume(lone).await.unwrap();
    assert!(matches!(waiting.await, Answer::Ok(_)));
}

#[tokio::test(flavor = "multi_thread")]
async fn on_the_lab() {
    let text = linchpin_lab::TARGET_FILE.replacen("GET /kv/{{ key }}", "GET /status", 1);
    let text = text.replacen("json.value", "json.applied", 1);
    let target = local_reads(&text, &[("bin", env!("CARGO_BIN_EXE_linchpin"))]);
    timeout(2 * LONG, a_cut_stops_replication_and_a_pause_stops_a_node(target)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd"]
async fn on_etcd() {
    let (_, text) = BUILT_IN.iter().find(|(name, _)| *name == "etcd").unwrap();
    // With this header, a node that is cut off refuses even local reads once it misses its leader.
    let text = text.replacen(r#"Grpc-Metadata-Hasleader = "true", "#, "", 1);
    let target = local_reads(&text, &[("bin", &crate::run::etcd()), ("reads", "serializable")]);
    timeout(2 * LONG, a_cut_stops_replication_and_a_pause_stops_a_node(target)).await.unwrap();
}
