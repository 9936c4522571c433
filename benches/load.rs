//! The harness's rate against a server that does nothing, beside a bare reqwest loop's.
//!
//! This program is that server too, when `benches/idle.toml` starts it.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Parser;
use tokio::task::JoinSet;

const TARGET: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/idle.toml");

/// Operations a second
#[derive(Parser)]
struct Args {
    /// Requests in flight
    #[arg(long, default_value_t = 32)]
    clients: u32,
    /// For each of the two, in each round
    #[arg(long, default_value = "3s")]
    time: humantime::Duration,
    /// Rounds. The two take turns, since a machine's speed drifts
    #[arg(long, default_value_t = 10)]
    rounds: u32,
    /// Be the server
    #[arg(long, hide = true)]
    serve: Option<SocketAddr>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(address) = args.serve {
        return serve(address);
    }
    let show = |name: &str, bare: f64, harness: f64| {
        let share = 100.0 * harness / bare;
        println!("{name}: reqwest {bare:.0}/s, linchpin {harness:.0}/s, {share:.0}%");
    };
    let (mut bares, mut harnesses) = (0.0, 0.0);
    for round in 1..=args.rounds {
        let (bare, harness) = (bare(&args)?, harness(&args)?);
        show(&format!("round {round}"), bare, harness);
        (bares, harnesses) = (bares + bare, harnesses + harness);
    }
    show("mean", bares / f64::from(args.rounds), harnesses / f64::from(args.rounds));
    Ok(())
}

/// Keeps values in memory, which is the least that passes the self-test.
#[tokio::main(flavor = "current_thread")]
async fn serve(address: SocketAddr) -> Result<()> {
    use axum::extract::{Path, State};
    type Values = std::sync::Arc<std::sync::Mutex<std::collections::HashMap<String, String>>>;
    let read = async |State(values): State<Values>, Path(key): Path<String>| {
        values.lock().unwrap().get(&key).cloned().ok_or(axum::http::StatusCode::NOT_FOUND)
    };
    let write = async |State(values): State<Values>, Path(key): Path<String>, value: String| {
        values.lock().unwrap().insert(key, value);
    };
    let router = axum::Router::new().route("/{key}", axum::routing::get(read).put(write));
    let listener = tokio::net::TcpListener::bind(address).await?;
    Ok(axum::serve(listener, router.with_state(Values::default())).await?)
}

#[tokio::main]
async fn bare(args: &Args) -> Result<f64> {
    let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let mut server = tokio::process::Command::new(std::env::current_exe()?);
    let _server = server.arg(format!("--serve={address}")).kill_on_drop(true).spawn()?;
    tokio::time::sleep(Duration::from_millis(500)).await;
    #[allow(deprecated)] // As in linchpin.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = reqwest::Client::builder().no_proxy().build()?;
    let url: reqwest::Url = format!("http://{address}/key").parse()?;
    let (end, mut loops) = (Instant::now() + *args.time, JoinSet::new());
    for _ in 0..args.clients {
        let (client, url) = (client.clone(), url.clone());
        loops.spawn(async move {
            let mut count = 0;
            while Instant::now() < end {
                let request = match count % 8 {
                    0..3 => client.put(url.clone()).body("12345"),
                    _ => client.get(url.clone()),
                };
                request.send().await?.bytes().await?;
                count += 1;
            }
            anyhow::Ok(count)
        });
    }
    let total: u32 = loops.join_all().await.into_iter().sum::<Result<_>>()?;
    Ok(f64::from(total) / args.time.as_secs_f64())
}

fn harness(args: &Args) -> Result<f64> {
    let out = tempfile::tempdir()?;
    let status = Command::new(env!("CARGO_BIN_EXE_linchpin"))
        .args(["run", TARGET, "--nodes=1", "--nemesis=none", "--rate=1000000000"])
        .arg(format!("--set=bin={}", std::env::current_exe()?.display()))
        .args([format!("--clients={}", args.clients), format!("--time={}", args.time)])
        .arg("--out")
        .arg(out.path())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()?;
    anyhow::ensure!(status.success(), "linchpin run ended with {status}");
    let result = std::fs::read(out.path().join("result.json"))?;
    let result: linchpin_report::RunResult = serde_json::from_slice(&result)?;
    Ok(result.operations.ok as f64 / result.seconds)
}
