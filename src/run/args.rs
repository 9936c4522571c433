//! What a user may choose about a run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;
use humantime::{format_duration, parse_duration};
use linchpin_cluster::Target;
use linchpin_workloads::{Load, Workload};

use super::script::FaultArgs;
use crate::catalog::TargetArgs;

const NODES: u32 = 3;
const CLIENTS: u32 = 4;
const RATE: u32 = 600;

/// Test a cluster under faults, and check what its clients saw
#[derive(Clone, Debug, clap::Parser)]
#[command(after_help = "\
Examples:
  linchpin run etcd --time 5m
  linchpin run etcd --set reads=serializable --nemesis partition,pause
  linchpin run lab --set membership=single --seed 7 --out runs/single
  linchpin run my-store.toml --nodes 5
  linchpin run etcd --endpoints http://127.0.0.1:2379,http://127.0.0.1:22379,http://127.0.0.1:32379")]
pub struct Args {
    /// The store.
    #[command(flatten)]
    pub target: TargetArgs,
    /// The faults.
    #[command(flatten)]
    pub faults: FaultArgs,
    /// What clients do
    #[arg(long, value_name = "NAME", default_value = "mixed")]
    pub workload: Workload,
    /// How many nodes found the cluster
    #[arg(long, value_name = "N", default_value_t = NODES, value_parser = value_parser!(u32).range(1..=15))]
    pub nodes: u32,
    /// Clients on each node
    #[arg(long, value_name = "N", default_value_t = CLIENTS, value_parser = value_parser!(u32).range(1..=1000))]
    pub clients: u32,
    /// Operations a second over all clients, at most
    #[arg(long, value_name = "N", default_value_t = RATE, value_parser = value_parser!(u32).range(1..))]
    pub rate: u32,
    /// How long a client waits for a reply before it starts its next operation regardless
    /// [default: a small part of an election]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub patience: Option<Duration>,
    /// How long faults are injected
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub time: Duration,
    /// Draws the faults and the operations [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Where to keep the history, the report and the logs [default: a new folder in linchpin-runs]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Use the whole --time, rather than stop at the first violation
    #[arg(long)]
    pub keep_going: bool,
    /// Print each fault as it is applied
    #[arg(long, short)]
    pub verbose: bool,
    /// Print no progress
    #[arg(long, short, conflicts_with = "verbose")]
    pub quiet: bool,
}

impl Args {
    pub(super) fn load(&self, seed: u64) -> Load {
        let Args { workload, clients: clients_per_node, patience, .. } = *self;
        Load { workload, clients_per_node, rate: self.rate.into(), patience, seed }
    }

    /// The shell command for the same run. Secrets are left out.
    pub(super) fn command(&self, target: &Target, seed: u64) -> Result<String> {
        let public = target.public_variables();
        let settings = self.target.settings.iter().filter(|(name, _)| public.contains_key(name));
        let unusual = |value: u32, usual| (value != usual).then(|| value.to_string());
        let settings = settings.map(|(name, value)| ("--set", Some(format!("{name}={value}"))));
        let flags = settings.chain(self.faults.flags()).chain([
            ("--workload", (self.workload != Workload::Mixed).then(|| self.workload.to_string())),
            ("--nodes", unusual(self.nodes, NODES)),
            ("--clients", unusual(self.clients, CLIENTS)),
            ("--rate", unusual(self.rate, RATE)),
            ("--patience", self.patience.map(|time| format_duration(time).to_string())),
            ("--time", Some(format_duration(self.time).to_string().replace(' ', ""))),
            ("--seed", Some(seed.to_string())),
        ]);
        let mut words = vec!["linchpin".to_owned(), "run".to_owned(), self.target.target.clone()];
        words.extend(flags.filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten());
        words.extend(self.target.endpoint_flags());
        words.extend(self.keep_going.then(|| "--keep-going".to_owned()));
        Ok(shlex::try_join(words.iter().map(String::as_str))?)
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn the_stored_command_parses_to_the_same_run() {
        let line = "run lab --set 'bin=/a b/$x' --nemesis kill,pause --workload txn --nodes 5 \
                    --clients 2 --rate 9 --patience 1500ms --time 90s --seed 4 --keep-going";
        let parse = |line: &str| Args::parse_from(shlex::split(line).unwrap());
        let args = parse(line);
        let stored = args.command(&args.target.load().unwrap(), 4).unwrap();
        let again = parse(stored.strip_prefix("linchpin ").unwrap());
        assert_eq!(format!("{again:?}"), format!("{args:?}"));
    }
}
