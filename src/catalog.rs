//! Finds the target that a command names: a built-in one, or a file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use linchpin_cluster::{BUILT_IN, Cluster, Endpoints, Target, own_program, suggest};

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A store, and values for its variables.
#[derive(Clone, Debug, clap::Args)]
pub struct TargetArgs {
    /// A built-in store (lab, etcd, consul or vault) or a target file
    #[arg(value_name = "TARGET")]
    pub target: String,
    /// A variable of the target, such as bin=PATH or reads=serializable
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// Use a cluster that is already running: the address of each node
    #[arg(long, value_name = "URL,...", value_delimiter = ',', conflicts_with = "nodes")]
    pub endpoints: Vec<String>,
    /// Let faults kill the nodes behind --endpoints, and start them again
    #[arg(long, requires = "endpoints")]
    pub allow_kill: bool,
    /// Let --endpoints name hosts other than this machine and its containers
    #[arg(long, requires = "endpoints")]
    pub allow_remote: bool,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl TargetArgs {
    /// Reads the target and gives its variables their values.
    pub fn load(&self) -> Result<Target> {
        let TargetArgs { target: name, settings, .. } = self;
        if name == "lab" {
            let own = [("bin".to_owned(), own_program().to_string_lossy().into_owned())];
            return Target::parse(name, linchpin_lab::TARGET_FILE, &[&own, &settings[..]].concat());
        }
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| known == name) {
            return Target::parse(name, text, settings);
        }
        let known = [&["lab"], &BUILT_IN.map(|(known, _)| known)[..]].concat();
        ensure!(
            Path::new(name).exists(),
            "`{name}` is neither a file nor a built-in target; {}",
            suggest(name, &known)
        );
        Target::parse(name, &read_text(Path::new(name))?, settings)
    }

    /// Attaches to the endpoints or, without any, starts `nodes` nodes that write into `logs`.
    pub async fn cluster(&self, target: Target, nodes: u32, logs: &Path) -> Result<Cluster> {
        let TargetArgs { allow_kill, allow_remote, .. } = *self;
        if self.endpoints.is_empty() {
            return Cluster::start(target, nodes, logs).await;
        }
        let urls = self.endpoints.clone();
        Cluster::attach(target, &Endpoints { urls, allow_kill, allow_remote }).await
    }

    /// The words of a command line that choose the same running cluster.
    pub fn endpoint_flags(&self) -> Vec<String> {
        let endpoints = format!("--endpoints={}", self.endpoints.join(","));
        let flags = [
            (!self.endpoints.is_empty(), endpoints),
            (self.allow_kill, "--allow-kill".to_owned()),
            (self.allow_remote, "--allow-remote".to_owned()),
        ];
        flags.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect()
    }
}

/// A file that a person wrote.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES)));
    let text = text.with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
    ensure!((text.len() as u64) < MAX_FILE_BYTES, "{} is over 64 MiB", path.display());
    Ok(text)
}
