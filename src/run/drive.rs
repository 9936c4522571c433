//! The part of a run in which the cluster lives: start, load and faults, recovery, last reads.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use linchpin_cluster::{Cluster, Target};
use linchpin_nemesis::{Findings, Kind, Nemesis};
use linchpin_report::printable;
use linchpin_workloads::{Clients, Recorder, Tally, await_agreement, await_service, self_test};
use tokio::task::block_in_place;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::args::Args;
use super::folder::Folder;
use super::live::LiveCheck;
use super::progress;
use super::script::names;
use crate::console;
use crate::probe::introduce;

/// How often the history is flushed and checked.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const INTERRUPTED: &str = "interrupted before the cluster was ready";

/// A run, ready to begin.
pub struct Run<'a> {
    pub args: &'a Args,
    pub target: Target,
    pub seed: u64,
    pub folder: Folder,
}

/// What is known of a run when its cluster is gone.
pub struct Trial {
    pub started: SystemTime,
    pub length: Duration,
    pub nodes: usize,
    pub version: Option<String>,
    /// The faults that were to be injected.
    pub kinds: BTreeSet<Kind>,
    pub tally: Tally,
    pub findings: Findings,
    /// What cut the run short, if the harness failed. The history so far is still true.
    pub failure: Option<anyhow::Error>,
}

impl Run<'_> {
    /// Reads the target, and takes the folder.
    pub fn new(args: &Args) -> Result<Run<'_>> {
        linchpin_cluster::allow_open_files()?;
        let target = args.target.load()?;
        let folder =
            args.out.as_deref().map_or_else(|| Folder::fresh(target.name()), Folder::claim)?;
        // Short enough to type.
        let seed = args.seed.unwrap_or_else(|| rand::random_range(0..1_000_000));
        Ok(Run { args, target, seed, folder })
    }

    /// No node that we started, and no fault, outlives this call.
    pub async fn drive(&self, interrupt: &CancellationToken) -> Result<Trial> {
        let recorder = Arc::new(Recorder::create(&self.folder.path)?);
        let logs = self.folder.path.join("logs");
        let cluster = self.args.target.cluster(self.target.clone(), self.args.nodes, &logs);
        let cluster = interrupt.run_until_cancelled(cluster).await.context(INTERRUPTED)?;
        let cluster = Arc::new(cluster?);
        let trial = self.exercise(&cluster, recorder, interrupt).await;
        let stopped = cluster.stop().await.map(console::warn);
        // What was recorded is worth a verdict, whatever went wrong afterwards.
        trial.map(|trial| Trial { failure: trial.failure.or(stopped.err()), ..trial })
    }

    async fn exercise(
        &self,
        cluster: &Arc<Cluster>,
        recorder: Arc<Recorder>,
        interrupt: &CancellationToken,
    ) -> Result<Trial> {
        let (args, nodes) = (self.args, cluster.founders().len());
        let script = args.faults.script(cluster, self.seed)?;
        let kinds = script.kinds();
        if !args.quiet {
            let (name, faults) = (printable(self.target.name()), names(&kinds));
            console::note(format_args!(
                "{name}: {nodes} nodes, seed {}, faults: {faults}",
                self.seed
            ));
            introduce(cluster).iter().for_each(|line| console::note(format_args!("  {line}")));
        }
        let ready = async {
            let leader = await_service(cluster).await?;
            self_test(cluster, leader).await?;
            await_agreement(cluster, leader).await?;
            let needs_links = kinds.contains(&Kind::Partition) || kinds.contains(&Kind::Delay);
            if needs_links { cluster.ensure_links_are_used() } else { Ok(()) }
        };
        let (ready, version) =
            tokio::join!(interrupt.run_until_cancelled(ready), cluster.version());
        ready.context(INTERRUPTED)??;

        let (started, began) = (SystemTime::now(), Instant::now());
        let clients = Clients::start(cluster.clone(), recorder.clone(), args.load(self.seed))?;
        let mut nemesis = Nemesis::new(cluster.clone(), clients.clone(), recorder.clone());
        let status = nemesis.status();
        let whole = async {
            tokio::time::timeout(args.time, script.play(&mut nemesis)).await.ok().transpose()?;
            if nemesis.recover().await?.is_none() {
                return Ok(0);
            }
            Ok(clients.read_every_key(&cluster.membership().voters).await)
        };
        let unread: Result<usize> = tokio::select! {
            unread = whole => unread,
            watched = watch(&recorder, args.keep_going) => watched.map(|()| 0),
            error = clients.failure() => Err(error),
            error = cluster.failure() => Err(error),
            () = interrupt.cancelled() => Ok(0),
            () = progress::show(&recorder, status, args.time, args.verbose), if !args.quiet => Ok(0),
        };
        let healed = nemesis.heal().await;
        clients.finish().await;
        let mut findings = nemesis.finish();
        if let Ok(unread @ 1..) = unread {
            findings.doubts.push(format!("at the end, no node would read {unread} of the keys"));
        }
        let failure = unread.and(healed).and(recorder.drain()).err();
        let (length, tally) = (began.elapsed(), recorder.tally());
        Ok(Trial { started, length, nodes, version, kinds, tally, findings, failure })
    }
}

/// Flushes the history as it grows, and returns at its first violation unless `keep_going`.
async fn watch(recorder: &Arc<Recorder>, keep_going: bool) -> Result<()> {
    let recorder = recorder.clone();
    // A task of its own, since a check must not hold up the nemesis.
    let task = tokio::spawn(async move {
        let mut live = LiveCheck::default();
        loop {
            sleep(LOOK_EVERY).await;
            let news = recorder.drain()?;
            if !keep_going && block_in_place(|| live.finds_violation(news))? {
                return Ok(());
            }
        }
    });
    tokio_util::task::AbortOnDropHandle::new(task).await?
}
