//! Where a run's episodes come from: a planner, or the plan of an earlier run.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use linchpin_cluster::Cluster;
use linchpin_nemesis::{Episode, Kind, Nemesis, Plan, Planner};

use crate::catalog::read_text;
use crate::disk;

/// What a user may choose about the faults.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct FaultArgs {
    /// Faults, from partition, delay, pause, kill, member and transfer, or none [default: all that
    /// the target allows]
    #[arg(long, value_name = "KIND,...", value_parser = kinds)]
    pub nemesis: Option<BTreeSet<Kind>>,
    /// Draw from the episodes of this file instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    pub episodes: Option<PathBuf>,
    /// Play the episodes of this plan.json in their order, and then end the run
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nemesis", "episodes"])]
    pub plan: Option<PathBuf>,
}

fn kinds(list: &str) -> Result<BTreeSet<Kind>, String> {
    let unknown = |name| {
        format!("no fault `{name}`; choose from {}, or none alone", names(Kind::value_variants()))
    };
    let names = list.split(',').map(str::trim).filter(|_| list != "none");
    names.map(|name| Kind::from_str(name, true).map_err(|_| unknown(name))).collect()
}

/// As `--nemesis` takes them.
pub fn names<'a>(kinds: impl IntoIterator<Item = &'a Kind>) -> String {
    let names: Vec<String> = kinds.into_iter().map(Kind::to_string).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(",") }
}

/// The faults of one run.
pub enum Script {
    Drawn(Box<Planner>),
    Recorded(Plan),
}

impl FaultArgs {
    /// Each flag, with its value if it was given.
    pub(super) fn flags(&self) -> [(&'static str, Option<String>); 3] {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        [
            ("--nemesis", self.nemesis.as_ref().map(names)),
            ("--episodes", path(&self.episodes)),
            ("--plan", path(&self.plan)),
        ]
    }

    /// A fault that was asked for and cannot be injected is an error, not a quiet pass.
    pub(super) fn script(&self, cluster: &Cluster, seed: u64) -> Result<Script> {
        let script = match &self.plan {
            Some(path) => Script::Recorded(disk::load(path, Plan::FORMAT)?),
            None => Script::Drawn(self.planner(cluster, seed)?.into()),
        };
        require(&script.kinds(), cluster)?;
        Ok(script)
    }

    fn planner(&self, cluster: &Cluster, seed: u64) -> Result<Planner> {
        let episodes = match &self.episodes {
            Some(path) => Episode::parse(&path.to_string_lossy(), &read_text(path)?)?,
            None => Episode::parse("built-in episodes", linchpin_nemesis::BUILT_IN)?,
        };
        let allows = |capability| cluster.allows(capability).is_ok();
        let possible = Kind::value_variants().iter().filter(|kind| allows(kind.capability()));
        let kinds = self.nemesis.clone().unwrap_or_else(|| possible.copied().collect());
        require(&kinds, cluster)?;
        let voters = cluster.founders().len() as u32;
        let planner = Planner::new(&episodes, &kinds, allows, voters, seed);
        let unplanned = &kinds - &planner.kinds();
        if self.nemesis.is_some() && !unplanned.is_empty() {
            bail!(
                "no episode injects {} into {voters} nodes with only these faults; change \
                 --nemesis, --nodes or --episodes",
                names(&unplanned)
            );
        }
        ensure!(
            self.nemesis.is_some() || !planner.kinds().is_empty(),
            "no episode suits this cluster; pass --nemesis none to test it without faults"
        );
        Ok(planner)
    }
}

fn require(kinds: &BTreeSet<Kind>, cluster: &Cluster) -> Result<()> {
    kinds.iter().try_for_each(|kind| {
        let allowed = cluster.allows(kind.capability());
        allowed.map_err(|why| anyhow!("cannot inject {kind}: {why}"))
    })
}

impl Script {
    /// The faults that it holds.
    pub fn kinds(&self) -> BTreeSet<Kind> {
        match self {
            Script::Drawn(planner) => planner.kinds(),
            Script::Recorded(plan) => {
                plan.episodes.iter().flat_map(|played| played.planned.episode.kinds()).collect()
            }
        }
    }

    /// Returns at the end of a recorded plan, or when the cluster does not recover.
    pub async fn play(self, nemesis: &mut Nemesis) -> Result<()> {
        match self {
            Script::Drawn(mut planner) => {
                while let Some(planned) = planner.next() {
                    match nemesis.play(planned).await? {
                        Some(true) => {}
                        Some(false) => planner.missed(),
                        None => return Ok(()),
                    }
                }
                std::future::pending().await
            }
            Script::Recorded(plan) => {
                for played in plan.episodes {
                    nemesis
                        .assume_election_time(Duration::try_from_secs_f64(played.election_time)?);
                    if nemesis.play(played.planned).await?.is_none() {
                        break;
                    }
                }
                Ok(())
            }
        }
    }
}
